"""Publish tables, reports and archives into a results directory. Only ogive's files change."""

import json
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ogive.atomic import write_text
from ogive.digests import hash_file
from ogive.errors import UserError
from ogive.results import record
from ogive.study.storage.layout import MANIFESTS_DIRECTORY, STAGING_DIRECTORY


@dataclass(frozen=True)
class Publication:
    """A set of files that are built together. Its manifest holds their key and their checksums."""

    root: Path
    name: str

    @property
    def manifest_file(self) -> Path:
        return self.root / MANIFESTS_DIRECTORY / f"{self.name}.json"

    def read_manifest(self) -> tuple[str | None, dict[str, str]]:
        """Return the key, and the checksums by path relative to `root`."""
        try:
            manifest = json.loads(self.manifest_file.read_bytes())
        except FileNotFoundError, ValueError:
            return None, {}
        return manifest["key"], manifest["files"]

    def is_current(self, key: str) -> bool:
        stored_key, checksums = self.read_manifest()
        return stored_key == key and len(self.list_unchanged_files()) == len(checksums)

    def list_unchanged_files(self) -> list[Path]:
        files = {self.root / path: checksum for path, checksum in self.read_manifest()[1].items()}
        return [file for file in files if file.is_file() and hash_file(file) == files[file]]

    @contextmanager
    def replace(self, key: str, directory: Path, owned: Collection[Path] = ()) -> Iterator[Path]:
        """Yield a staging directory, and then move its files into `directory`.

        They replace the earlier files of this publication and those in `owned`. If a file would
        replace any other, UserError is raised before anything is moved.
        """
        (self.root / STAGING_DIRECTORY).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.root / STAGING_DIRECTORY) as staging:
            yield Path(staging)
            files = sorted(Path(staging).rglob("*"), key=lambda f: f.name == record.RECORD_FILE)
            moves = {directory / f.relative_to(staging): f for f in files if f.is_file()}
            previous = self.read_manifest()[1]
            replaceable = {*owned, *(self.root / path for path in previous)}
            for target in moves.keys() - replaceable:
                if target.exists():
                    raise UserError(
                        f"{target} would be replaced, and no record shows that ogive wrote it. "
                        "Move it, and run again."
                    )
            obsolete = {*owned, *self.list_unchanged_files()} - moves.keys()
            checksums = {
                t.relative_to(self.root).as_posix(): hash_file(f) for t, f in moves.items()
            }
            self._write_manifest(None, previous | checksums)  # claims the files, in case of a kill
            for target, file in moves.items():
                target.parent.mkdir(parents=True, exist_ok=True)
                file.replace(target)
            for file in obsolete:
                file.unlink(missing_ok=True)
            self._write_manifest(key, checksums)

    def _write_manifest(self, key: str | None, checksums: dict[str, str]) -> None:
        write_text(self.manifest_file, json.dumps({"key": key, "files": checksums}, indent=1))


def list_table_files(directory: Path) -> list[Path]:
    """List the tables that the run.json in `directory` accounts for, and that file itself."""
    files = [record.RECORD_FILE]
    if values := record.read_existing_record(directory, None):
        tables = record.TABLES[values["command"]]
        files += [f"{name}.csv" for name in tables if name in values.get("tables", tables)]
        files.append(
            record.REPLICATIONS_FILE if values["command"] == "run" else record.CALIBRATION_FILE
        )
    return [directory / name for name in files]


def list_report_files(directory: Path) -> list[Path]:
    """List the report and figures that the captions in `directory` account for."""
    with suppress(FileNotFoundError, ValueError):
        names = json.loads((directory / record.CAPTIONS_FILE).read_bytes())
        files = [file for name in names for file in record.get_figure_files(Path(name).name)]
        files += [record.CAPTIONS_FILE, record.REPORT_FILE, record.LATEX_FILE]
        return [directory / file for file in files]
    return []
