"""A results directory's file names, and its run.json: the command, settings and versions."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ogive.atomic import write_text
from ogive.errors import UserError
from ogive.installed import get_main_versions

FORMAT_VERSION = 3  # shared by all stored files

RECORD_FILE = "run.json"
REPORT_FILE = "report.html"
LATEX_FILE = "tables.tex"
RESOLVED_CONFIG_FILE = "resolved.yaml"
CAPTIONS_FILE = "figures/captions.json"
CALIBRATION_FILE = "calibration.npz"
REPLICATIONS_FILE = "replications.parquet"

# The files that each command may write. Figure names are glob patterns.
TABLES = {
    "run": (
        *("outcomes", "comparisons", "item_bias", "rmse", "differences", "differences_by_quantile"),
        *("weights", "elpd_gaps", "diagnostics", "shortfalls", "stability", "failures"),
        *("item_outcomes", "warnings", "timings"),
    ),
    "analyze": (
        *("checks", "items", "scores", "sum_scores", "information", "choices", "curves"),
        *("weights", "models", "parameters", "stability", "groups", "dif", "dif_curves"),
    ),
    "stability": ("checks", "stability", "parameters", "fits", "items", "choices", "groups"),
    "score": ("scores", "population", "checks", "items"),
}
FIGURES = {
    "run": (
        *(f"{name}_i[0-9]*" for name in ("rmse", "against_2pl", "bias", "coverage", "elpd_gaps")),
        *("scales_?a_n[0-9]*", "bma_against_stacking", "weights", "links", "stability"),
        "outcome_*",
    ),
    "analyze": (
        *("curves", "precision", "weights", "departures", "departures_one_item", "stability"),
        "dif",
    ),
    "stability": ("stability", "standard_error", "longitudinal"),
    "score": (),
}
OTHER_FILES = {
    "run": (RESOLVED_CONFIG_FILE, REPLICATIONS_FILE, LATEX_FILE, "planned.json", "inputs"),
    "analyze": (CALIBRATION_FILE,),
}


def get_figure_files(name: str) -> list[str]:
    """Return the PDF and PNG paths of the figure `name`, relative to the results directory."""
    return [f"figures/{name}.pdf", f"figures/{name}.png"]


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(content, indent=1, ensure_ascii=False) + "\n")


def write_record(
    directory: Path, command: str, content: Mapping[str, Any], name: str = RECORD_FILE
) -> Path:
    """Write `content` to the file `name`, with the format version and package versions."""
    header = {"format": FORMAT_VERSION, "command": command, "versions": get_main_versions()}
    write_json(directory / name, {**header, **content})
    return directory / name


def read_record(
    directory: Path, command: str | None = None, name: str = RECORD_FILE
) -> dict[str, Any]:
    """Return the record as `read_existing_record` does, but raise UserError if there is none."""
    record = read_existing_record(directory, command, name)
    if record is None:
        raise UserError(f"{directory} holds no results: it has no readable {name}.")
    return record


def read_existing_record(
    directory: Path, command: str | None, name: str = RECORD_FILE
) -> dict[str, Any] | None:
    """Return the record in the file `name`, or None if that file is absent or not valid JSON.

    Raises:
        UserError: If another program or a newer ogive wrote the record, or if `command` is not
            None and differs from the recorded command.
    """
    if directory.exists() and not directory.is_dir():
        raise UserError(f"{directory} is a file, not a directory.")
    try:
        record = json.loads((directory / name).read_bytes())
    except FileNotFoundError, ValueError:
        return None
    if not isinstance(record, dict) or not {"format", "command"} <= record.keys():
        raise UserError(f"{directory / name} is not ogive's. Choose another directory.")
    if record["format"] > FORMAT_VERSION:
        raise UserError(
            f"{directory} has format {record['format']}, from a newer ogive. This version reads "
            f"formats up to {FORMAT_VERSION}: upgrade ogive."
        )
    if command and record["command"] != command:
        raise UserError(
            f"{directory} holds the results of `ogive {record['command']}`, not of "
            f"`ogive {command}`. Choose another directory."
        )
    return record


def check_output_directory(directory: Path, command: str) -> None:
    """Raise UserError if `directory` is read-only, or if `command` would replace a user's file."""
    record = read_existing_record(directory, command)
    has_record = record is not None or _is_truncated_record(directory / RECORD_FILE)
    if not has_record and (conflicts := _find_conflicting_files(directory, command)):
        raise UserError(
            f"{conflicts[0]} would be replaced, and no record shows that ogive wrote it. Move it, "
            "or choose another directory."
        )
    ancestors = directory.absolute(), *directory.absolute().parents
    existing_path = next(path for path in ancestors if path.exists())
    if not (existing_path.is_dir() and os.access(existing_path, os.W_OK)):
        raise UserError(
            f"{existing_path} is not a directory that you can write to. Choose another."
        )


def _is_truncated_record(path: Path) -> bool:
    """Return True if `path` starts like a record, as it does after an interrupted copy."""
    prefix = b'{\n "format"'
    return path.is_file() and prefix.startswith(path.read_bytes()[: len(prefix)])


def _find_conflicting_files(directory: Path, command: str) -> list[Path]:
    patterns = [RECORD_FILE, REPORT_FILE, CAPTIONS_FILE, *OTHER_FILES.get(command, ())]
    patterns += [f"{table}.csv" for table in TABLES[command]]
    patterns += [file for name in FIGURES[command] for file in get_figure_files(name)]
    return [path for pattern in patterns for path in directory.glob(pattern)]
