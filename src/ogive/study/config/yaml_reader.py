"""Read a config's YAML, preserving the source text of names that look like numbers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from ogive.errors import UserError

MAX_BYTES = 100_000
MAX_VALUES = 50_000  # after anchors are expanded
TEXT_KEYS = ("datasets", "name")  # under these keys, 0101 and 1.10 are text and not numbers


@dataclass(frozen=True)
class _Scalar:
    """A parsed number or boolean, with its source text."""

    value: object
    text: str


class _Constructor(SafeConstructor):
    def construct_document(self, node: Any) -> Any:
        """Check the size first: construction copies the entries of every merge key (`<<`)."""
        _check_expanded_size(node, count())
        return super().construct_document(node)

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        tag = str(node.tag).rpartition(":")[2]
        if tag == "timestamp":
            return node.value
        value = super().construct_object(node, deep)
        return _Scalar(value, node.value) if tag in ("int", "float", "bool") else value


def _check_expanded_size(node: Node, counter: Iterator[int]) -> None:
    """Count the nodes under `node`, once for each alias, and raise past `MAX_VALUES`."""
    if next(counter) > MAX_VALUES:
        raise ValueError(f"Its anchors expand beyond the limit of {MAX_VALUES:,} values.")
    if not isinstance(node, ScalarNode):
        for child in chain(*node.value) if isinstance(node, MappingNode) else node.value:
            _check_expanded_size(child, counter)


def read_yaml(path: Path) -> Mapping[str, Any]:
    """Return the top-level mapping of the file at `path`, or raise `UserError`."""
    if (size := path.stat().st_size) > MAX_BYTES:
        raise UserError(
            f"{path} has {size:,} bytes, above the limit of {MAX_BYTES:,} for a config."
        )
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    try:
        with path.open("rb") as file:
            values = _unwrap_scalars(yaml.load(file), keep_text=False)
    except (YAMLError, ValueError, TypeError, KeyError, AssertionError, RecursionError) as error:
        cause = "It is nested too deeply." if isinstance(error, RecursionError) else str(error)
        message = f"{path} is not valid YAML in UTF-8 or UTF-16.\n{cause}"
        # Drop ruamel.yaml's advice to programmers on allowing duplicate keys.
        raise UserError(message.split("\nTo suppress")[0]) from None
    if not isinstance(values, Mapping | None):
        raise UserError(f"{path} must hold `key: value` lines, such as `replications: 100`.")
    return values or {}


def _unwrap_scalars(node: Any, keep_text: bool) -> Any:
    """Replace every `_Scalar` under `node` by its value, or by its text if `keep_text`."""
    if isinstance(node, Mapping):
        return {
            str(_unwrap_scalars(key, keep_text=True)): _unwrap_scalars(
                value, keep_text or key in TEXT_KEYS
            )
            for key, value in node.items()
        }
    if isinstance(node, list | tuple | set):
        return [_unwrap_scalars(child, keep_text) for child in node]
    if isinstance(node, _Scalar):
        return node.text if keep_text else node.value
    return node
