"""Copy each plug-in's files into a snapshot. The plug-in runs there, and is keyed by its files."""

import json
import os
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ogive.digests import hash_file, hash_values
from ogive.errors import UserError, format_list
from ogive.results.record import CALIBRATION_FILE, RECORD_FILE
from ogive.study.plugins.file_selection import (
    FileSelection,
    is_source_file,
    select_default_files,
    select_listed_files,
)

CALIBRATED = "calibrated"  # the built-in generator that reads files, and so has a snapshot

type Entry = Mapping[str, Any]


@dataclass(frozen=True)
class Snapshot:
    """A copy of a plug-in's files. The paths in its fields are relative to `directory`."""

    original_directory: Path
    root: Path  # contains every copied file
    directory: Path  # the copy of `original_directory`
    digests: dict[str, str]  # by path
    archived_paths: list[str]  # source files, and files that the config or the source names
    listed_paths: list[str] | None  # the plug-in's file and its `inputs`, if it has no other files

    def copy_to(self, root: Path) -> Snapshot:
        directory = root / self.directory.relative_to(self.root)
        _copy_files(self.digests, self.directory, directory)
        return replace(self, root=root, directory=directory)

    def find_edited_paths(self) -> list[str]:
        """Return the paths whose original has changed since the snapshot was taken."""
        originals = {path: resolve_path(path, self.original_directory) for path in self.digests}
        return [
            path
            for path, file in originals.items()
            if not file.is_file() or hash_file(file) != self.digests[path]
        ]


def resolve_path(path: str | Path, directory: Path) -> Path:
    """Return `path` as a normalized absolute path, without resolving symbolic links."""
    return Path(os.path.abspath(directory / os.path.expanduser(path)))  # noqa: PTH100, PTH111


def split_reference(reference: str) -> tuple[str, str]:
    """Split `file.py:name`. The file is empty for a built-in."""
    file, _, name = reference.rpartition(":")
    return file, name


def get_omissions_file(plugin_file: Path) -> Path:
    """Return the file that lists what an archived plug-in's snapshot had and its archive lacks."""
    return plugin_file.with_name(f".{plugin_file.name}.omitted")


def group_entries(values: Mapping[str, Any], directory: Path) -> dict[str, list[Entry]]:
    """Group a config's plug-in entries by file, relative to `directory`.

    `values` cannot be validated before its plug-ins are loaded, so this skips malformed entries.
    """
    sections = [values.get(key) for key in ("generators", "models", "methods", "outcomes")]
    if isinstance(datasets := values.get("datasets"), dict):
        sections += [spec.get("model") for spec in datasets.values() if isinstance(spec, dict)]
    entries: dict[str, list[Entry]] = defaultdict(list)
    for item in (item for section in sections for item in _as_list(section)):
        entry = item if isinstance(item, dict) else {"name": item}
        file, name = split_reference(str(entry.get("name")))
        if file:
            entries[os.path.relpath(resolve_path(file, directory), directory)].append(entry)
        elif name.casefold() == CALIBRATED and isinstance(entry.get("options"), dict):
            entries[CALIBRATED].append(entry)
    return entries


def create_snapshots(
    values: Mapping[str, Any], config_file: Path, directory: Path, destination: Path
) -> dict[str, Snapshot]:
    """Snapshot the plug-ins of the config `values`, whose paths start at `directory`."""
    entries_by_file = group_entries(values, directory)
    reserved_files = {resolve_path(file, directory) for file in entries_by_file}
    reserved_files.add(resolve_path(config_file, directory))
    snapshots = {}
    for file, entries in entries_by_file.items():
        root, plugin_file = destination / hash_values(file), resolve_path(file, directory)
        if file == CALIBRATED:
            selection = select_listed_files(list(_list_calibration_files(entries, directory)))
            snapshots[file] = _create_snapshot(directory, root, selection, None)
        elif plugin_file.is_file():
            inputs = (path for entry in entries for path in _as_list(entry.get("inputs")))
            listed = [plugin_file, *(resolve_path(str(path), directory) for path in inputs)]
            selection = select_listed_files(listed)
            if uses_defaults := any(entry.get("inputs") is None for entry in entries):
                _check_omissions(plugin_file)
                options_text = json.dumps([entry.get("options") for entry in entries], default=str)
                selection |= select_default_files(plugin_file, reserved_files, options_text)
            snapshots[file] = _create_snapshot(
                plugin_file.parent, root, selection, None if uses_defaults else listed
            )
    return snapshots


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


def _list_calibration_files(entries: list[Entry], directory: Path) -> Iterator[Path]:
    for path in (path for entry in entries for path in _as_list(entry["options"].get("path"))):
        files = (resolve_path(str(path), directory) / n for n in (RECORD_FILE, CALIBRATION_FILE))
        yield from filter(Path.is_file, files)


def _check_omissions(plugin_file: Path) -> None:
    if (omissions_file := get_omissions_file(plugin_file)).is_file():
        paths = json.loads(omissions_file.read_bytes())
        if missing := [path for path in paths if not (plugin_file.parent / path).exists()]:
            raise UserError(
                f"{plugin_file} ran beside files that these results do not keep: "
                f"{format_list(missing)}. Copy them into {plugin_file.parent}, or list the files "
                "that it reads under `inputs` in its config entry: `inputs: []` for none."
            )


def _create_snapshot(
    original_directory: Path, root: Path, selection: FileSelection, listed: list[Path] | None
) -> Snapshot:
    def get_relative_paths(files: Iterable[Path]) -> list[str]:
        return sorted(Path(os.path.relpath(file, original_directory)).as_posix() for file in files)

    # The extra level keeps an unlisted `../data` inside the snapshot, where it does not exist.
    top = Path(os.path.commonpath([original_directory, *selection.files])).parent
    directory = root / original_directory.relative_to(top)
    paths = get_relative_paths(selection.files)
    _copy_files(paths, original_directory, directory)
    archived_files = selection.named_files | set(filter(is_source_file, selection.files))
    return Snapshot(
        original_directory,
        root,
        directory,
        digests={path: hash_file(directory / path) for path in paths},
        archived_paths=get_relative_paths(archived_files),
        listed_paths=None if listed is None else get_relative_paths(listed),
    )


def _copy_files(paths: Iterable[str], source: Path, destination: Path) -> None:
    destination.mkdir(parents=True, exist_ok=True)
    for path in paths:
        target = resolve_path(f"./{path}", destination)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(resolve_path(f"./{path}", source), target)
