"""Read and write a study's config file, and format its validation errors."""

import dataclasses
import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML

from ogive import bundled
from ogive.errors import UserError, format_list
from ogive.fitting.sampling.sampler import Sampler
from ogive.study.config.entries import GeneratorSpec, MethodSpec, ModelSpec, OutcomeSpec
from ogive.study.config.schema import DatasetSpec, NamedPriors, StabilitySpec, Study
from ogive.study.config.yaml_reader import read_yaml
from ogive.study.plugins.loader import PluginLoader
from ogive.study.plugins.snapshot import Snapshot, resolve_path

MAX_REPORTED_ERRORS = 20
SECTION_SCHEMAS: dict[str, Any] = {
    "generators": GeneratorSpec,
    "methods": MethodSpec,
    "models": ModelSpec,
    "outcomes": OutcomeSpec,
    "priors": NamedPriors,
    "sampler": Sampler,
    "stability": StabilitySpec,
    "datasets": DatasetSpec,
}


def get_presets() -> dict[str, Path]:
    """Return the bundled config files by preset name."""
    return {path.stem: path for path in sorted(bundled.CONFIG.glob("*.yaml"))}


def locate_config(config: str | Path) -> Path:
    """Return the file for `config`, which is a path or the name of a preset."""
    path = Path(config) if Path(config).is_file() else get_presets().get(str(config))
    if path is None:
        raise UserError(
            f"'{config}' is neither a file nor a preset ({format_list(get_presets())})."
        )
    return path


def load_study(path: Path) -> Study:
    return parse_study(read_yaml(path), path)


def get_study_directory(values: Mapping[str, Any], config_file: Path) -> Path:
    """Return the base directory of the relative paths in the config `values`."""
    return resolve_path(str(values.get("folder", ".")), config_file.absolute().parent)


def parse_study(
    values: Mapping[str, Any], path: Path, snapshots: Mapping[str, Snapshot] | None = None
) -> Study:
    """Validate the `values` of the config file at `path`. Raise `UserError` if any is invalid.

    A plug-in file that has no entry in `snapshots` is loaded in place.
    """
    loader = PluginLoader(get_study_directory(values, path), snapshots)
    try:
        return Study.model_validate({**values, "folder": loader.directory}, context=loader)
    except ValidationError as error:
        # A list whose only entry is invalid would also be reported as too short.
        specific_errors = [details for details in error.errors() if details["type"] != "too_short"]
        messages = map(_format_error, (specific_errors or error.errors())[:MAX_REPORTED_ERRORS])
        raise UserError("\n  ".join([f"{path} has errors:", *messages])) from None


def serialize_study(
    study: Study, output_directory: Path, base_directory: Path | None = None
) -> dict[str, Any]:
    """Return the config with every default filled in, for a file in `output_directory`.

    Its paths are relative to `base_directory`, which defaults to `study.folder`.
    """
    values = study.model_dump(mode="json")
    base_directory = base_directory or study.folder
    values["folder"] = os.path.relpath(base_directory.resolve(), output_directory.resolve())
    if [priors.name for priors in study.priors] == [""]:
        values["priors"] = study.priors[0].model_dump(mode="json", exclude={"name"})
    for name, dataset in study.datasets.items():
        values["datasets"][name] = dataset.model_dump(mode="json", exclude_defaults=True)
    return values


def format_yaml(values: Mapping[str, Any]) -> str:
    """Format `values` as YAML, with the keys in insertion order."""
    yaml, stream = YAML(typ="safe", pure=True), io.StringIO()
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.dump(values, stream)
    return stream.getvalue()


def _format_error(details: ErrorDetails) -> str:
    location = details["loc"]
    key_path = ".".join(part for part in location if isinstance(part, str))
    match details["type"]:
        case "extra_forbidden" | "unexpected_keyword_argument":
            schema = SECTION_SCHEMAS[str(location[0])] if len(location) > 1 else Study
            keys = format_list(_get_keys(schema), max_count=30)
            return f"{key_path}: unknown key. Valid keys: {keys}."
        case "value_error":
            message = str(details["ctx"]["error"])
            return f"{key_path}: {message}" if key_path else message
        case "missing":
            return f"{key_path}: {details['msg']}"
        case _:
            return f"{key_path}: {details['msg']} (got {details['input']!r:.200})"


def _get_keys(schema: Any) -> list[str]:
    """Return the keys of a dataclass or Pydantic model, with the rarely used `folder` last."""
    if dataclasses.is_dataclass(schema):
        return [field.name for field in dataclasses.fields(schema)]
    return sorted(schema.model_fields, key=lambda key: key == "folder")
