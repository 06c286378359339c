"""`ogive clean`: delete the stored results that the latest run's config does not use."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ogive.atomic import write_atomically
from ogive.errors import UserError
from ogive.study.storage import layout
from ogive.study.storage.cache import list_segments
from ogive.study.storage.formats import open_study
from ogive.study.storage.locking import acquire_lock
from ogive.study.storage.publication import Publication
from ogive.study.storage.reader import CacheReader
from ogive.study.storage.records import read_record_at, scan_segment
lazy from ogive.study.storage.legacy import read_parquet_metadata


def clean_study(root: Path, is_dry_run: bool = False) -> int:
    """Return the number of bytes that were freed, or that would be."""
    reader = open_study(root)
    if not isinstance(reader, CacheReader):
        raise UserError(f"{root} has format {reader.record['format']}, which needs no cleaning.")
    lock = acquire_lock(root)
    try:
        used_offsets, freed_bytes = _find_used_offsets(reader), 0
        for segment, offsets in used_offsets.items():
            freed_bytes += _compact_segment(segment, offsets, is_dry_run)
        unused_segments = (path for path in list_segments(root) if path not in used_offsets)
        for file in [*unused_segments, *_list_unused_files(reader)]:
            freed_bytes += file.stat().st_size
            if not is_dry_run:
                file.unlink()
                _remove_empty_parents(file, root)
        return freed_bytes
    finally:
        lock.release()


def _find_used_offsets(reader: CacheReader) -> dict[Path, list[int]]:
    plan, offsets = reader.plan, defaultdict(list)
    for condition in plan.conditions:
        entries = [entry for _, entry in reader.list_entries(condition)]
        for entry in entries:
            offsets[entry.segment].append(entry.offset)
        # After an unfinished run, a record may be used again once its inputs are recomputed, or
        # once target_mcse has extended the condition.
        resolved = {(entry.header.step_key, entry.header.replication) for entry in entries}
        step_keys = {step.key for step in plan.get_steps(condition)}
        if len(entries) < len(step_keys) * len(plan.possible_replications):
            for segment in list_segments(reader.root, condition.key):
                for header, offset in scan_segment(segment, plan.possible_replications, False):
                    is_resolved = (header.step_key, header.replication) in resolved
                    if header.step_key in step_keys and not is_resolved:
                        offsets[segment].append(offset)
    return offsets


def _compact_segment(segment: Path, offsets: list[int], is_dry_run: bool) -> int:
    with segment.open("rb") as file:
        size = sum(len(read_record_at(file, offset).to_frame()) for offset in offsets)
        freed_bytes = segment.stat().st_size - size
        if freed_bytes and not is_dry_run:
            with write_atomically(segment) as temporary, temporary.open("wb") as output:
                output.writelines(read_record_at(file, at).to_frame() for at in sorted(offsets))
    return freed_bytes


def _list_unused_files(reader: CacheReader) -> Iterator[Path]:
    root, datasets = reader.root, reader.plan.datasets
    old_runs = sorted((root / layout.RUNS_DIRECTORY).glob("*"))[:-1]
    for directory in (
        root / layout.SNAPSHOTS_DIRECTORY,
        root / layout.STAGING_DIRECTORY,
        *old_runs,
    ):
        yield from filter(Path.is_file, directory.rglob("*"))
    used_names = {f"dataset.{name}" for name in datasets}
    used_names |= {f"analysis.{name}.{key}" for name, key in datasets.items()}
    for manifest in (root / layout.MANIFESTS_DIRECTORY).glob("*.*.json"):
        if manifest.stem not in used_names:
            yield from [*Publication(root, manifest.stem).list_unchanged_files(), manifest]
    for name in ("blocks", "draws"):  # formats 1 and 2
        yield from (
            file for file in (root / name).rglob("*.parquet") if read_parquet_metadata(file)
        )


def _remove_empty_parents(file: Path, root: Path) -> None:
    with suppress(OSError):
        for parent in file.relative_to(root).parents[:-1]:
            (root / parent).rmdir()
