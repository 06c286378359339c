"""Resolve lists of names from the input options, including ranges such as Q1:Q20."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby

from ogive.errors import UserError, format_list
from ogive.reader.cells import format_cell
from ogive.reader.options import parse_list

DUPLICATE_SUFFIX = re.compile(r" \(\d+\)$")  # appended to duplicate column names


def normalize_name(name: str) -> str:
    """Remove the spaces around commas in `name`, as parsing a list option does."""
    return ",".join(parse_list(format_cell(name)))


def rejoin_parts(parts: Sequence[str], is_known: Callable[[str], object]) -> list[str]:
    """Rejoin consecutive `parts` that form a known name with commas; the longest match first."""
    names, start = [], 0
    while start < len(parts):
        stops = range(min(start + 20, len(parts)), start + 1, -1)
        stop = next((stop for stop in stops if is_known(",".join(parts[start:stop]))), start + 1)
        names.append(",".join(parts[start:stop]))
        start = stop
    return names


class NameLookup:
    """Map names to indices into `names`. `kind` is the noun for error messages."""

    def __init__(self, names: Sequence[str], kind: str = "column") -> None:
        self.names, self.kind = names, kind
        self._exact: dict[str, list[int]] = {}
        self._caseless: dict[str, list[int]] = {}
        self._unsuffixed: dict[str, list[int]] = {}
        for index, name in enumerate(map(normalize_name, names)):
            if name:
                unsuffixed = DUPLICATE_SUFFIX.sub("", name).casefold()
                self._exact.setdefault(name, []).append(index)
                self._caseless.setdefault(name.casefold(), []).append(index)
                self._unsuffixed.setdefault(unsuffixed, []).append(index)

    def find_all(self, name: str) -> list[int]:
        """Match `name` exactly; or else ignoring case; or else ignoring DUPLICATE_SUFFIX too."""
        name = normalize_name(name)
        key = name.casefold()
        return self._exact.get(name) or self._caseless.get(key) or self._unsuffixed.get(key, [])

    def find(self, name: str, option: str) -> int:
        if len(indices := self.find_all(name)) != 1:
            raise self._create_lookup_error(name, option)
        return indices[0]

    def match(self, stored_items: Sequence[str]) -> dict[str, int]:
        """Return the index of each of `stored_items` that is present."""
        matches, reserved = {}, set(stored_items)
        for item in stored_items:
            # A name that equals one stored item exactly cannot match another.
            indices = [
                index
                for index in self.find_all(item)
                if self.names[index] == item or self.names[index] not in reserved
            ]
            if len(indices) > 1:
                raise UserError(f"Several {self.kind}s are named '{item}'. Keep one of them.")
            if indices:
                matches[item] = indices[0]
        if not matches:
            raise UserError(
                f"The data has none of the calibration's items ({format_list(stored_items)}). "
                f"Its {self.kind}s are {format_list(filter(None, self.names))}."
            )
        return matches

    def select(self, parts: Sequence[str], option: str) -> list[int]:
        """Return the indices of the names and ranges in `parts`, the value of `option`."""
        selected = []
        for part in rejoin_parts(parts, self._resolve_part):
            if not (indices := self._resolve_part(part)):
                raise self._create_lookup_error(part, option)
            selected += indices
        return list(dict.fromkeys(selected))

    def has_any(self, parts: Sequence[str]) -> bool:
        return any(map(self._resolve_part, rejoin_parts(parts, self._resolve_part)))

    def format_selection(self, indices: Iterable[int]) -> str:
        """Return an option value that selects `indices`, with ranges where possible."""
        parts = []
        for _, pairs in groupby(enumerate(indices), lambda pair: pair[1] - pair[0]):
            run = [index for _, index in pairs]
            name_range = f"{self.names[run[0]]}:{self.names[run[-1]]}"
            is_range = len(run) > 2 and self._resolve_part(name_range) == run
            parts += [name_range] if is_range else [self.names[index] for index in run]
        return ",".join(parts)

    def _resolve_part(self, part: str) -> list[int]:
        if indices := self.find_all(part):
            return indices
        for colon in re.finditer(":", part):
            first, last = self.find_all(part[: colon.start()]), self.find_all(part[colon.end() :])
            if first and last:
                span = range(min(first + last), max(first + last) + 1)
                return [index for index in span if self.names[index]]
        return []

    def _create_lookup_error(self, name: str, option: str) -> UserError:
        problem = f"Several {self.kind}s are" if self.find_all(name) else f"No {self.kind} is"
        names = format_list(filter(None, self.names), 40)
        return UserError(f"{option}: {problem} named '{name}'. The {self.kind}s are {names}.")
