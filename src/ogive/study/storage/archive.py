"""Keep a study's config, plug-ins and inputs with its results, so that a copy reruns anywhere."""

import json
import os
import shutil
from pathlib import Path

from ogive import bundled
from ogive.atomic import write_text
from ogive.digests import hash_file, hash_values
from ogive.results.record import RESOLVED_CONFIG_FILE
from ogive.study.config.files import format_yaml, serialize_study
from ogive.study.config.schema import Study
from ogive.study.plugins.snapshot import CALIBRATED, get_omissions_file, resolve_path
from ogive.study.storage.layout import ARCHIVE_DIRECTORY
from ogive.study.storage.publication import Publication

MAX_FILE_BYTES = 500_000_000


def archive_study(study: Study, root: Path) -> None:
    """Write resolved.yaml and inputs/, in which the files keep their relative positions."""
    archive = root / ARCHIVE_DIRECTORY
    if study.folder.resolve().is_relative_to(archive.resolve()):
        return  # the study runs from its archive
    sources, omissions = _list_files(study)
    top = Path(os.path.commonpath([study.folder, *sources]))
    study_directory = archive / study.folder.relative_to(top) if sources else root
    config = format_yaml(serialize_study(study, root, study_directory))
    copies = {Path(ARCHIVE_DIRECTORY, f.relative_to(top)): source for f, source in sources.items()}
    digests = {path.as_posix(): hash_file(source) for path, source in copies.items()}
    key, publication = (
        hash_values(config, digests, [*omissions.values()]),
        Publication(root, "archive"),
    )
    if publication.is_current(key):
        return
    owned = [root / RESOLVED_CONFIG_FILE, *(root / path for path in copies)]
    with publication.replace(key, root, owned) as staging:
        write_text(staging / RESOLVED_CONFIG_FILE, config)
        for path, source in copies.items():
            (staging / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, staging / path)
        for file, paths in omissions.items():
            write_text(staging / ARCHIVE_DIRECTORY / file.relative_to(top), json.dumps(paths))


def _list_files(study: Study) -> tuple[dict[Path, Path], dict[Path, list[str]]]:
    """Return the file to copy for each original, and the content of each list of omissions."""
    names = (spec.file for spec in study.datasets.values() if spec.file not in bundled.EXAMPLES)
    files = (resolve_path(name, study.folder) for name in names)
    sources = {file: file for file in files if _is_archivable(file, file, study.folder)}
    omissions = {}
    for source, snapshot in study.loader.snapshots.items():
        omitted_paths = []
        for path in snapshot.digests:
            original = resolve_path(f"./{path}", snapshot.original_directory)
            copy = snapshot.directory / path
            if path in snapshot.archived_paths and _is_archivable(original, copy, study.folder):
                sources[original] = copy
            else:
                omitted_paths.append(path)
        plugin_file = resolve_path(source, study.folder)
        if omitted_paths and source != CALIBRATED and plugin_file in sources:
            omissions[get_omissions_file(plugin_file)] = omitted_paths
    return sources, omissions


def _is_archivable(original: Path, copy: Path, study_directory: Path) -> bool:
    """Hidden files are often credentials, which shared results must not contain."""
    parts = Path(os.path.relpath(original, study_directory)).parts
    is_hidden = any(part.startswith(".") and part != ".." for part in parts)
    return not is_hidden and copy.is_file() and copy.stat().st_size <= MAX_FILE_BYTES
