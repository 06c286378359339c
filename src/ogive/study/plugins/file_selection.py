"""Select the files that a plug-in's snapshot contains.

A wrong omission cannot make a result stale, because the plug-in cannot read the omitted file.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from itertools import islice
from pathlib import Path

from ogive.errors import UserError
from ogive.results.record import OTHER_FILES, RECORD_FILE, REPORT_FILE, TABLES
from ogive.study.storage.layout import ENGINE_DIRECTORY, PLAN_FILE

MAX_FILE_COUNT = 1000
MAX_TOTAL_BYTES = 200_000_000
MAX_SCANNED_COUNT = 20_000

SOURCE_SUFFIXES = {".py", ".r", ".sh", ".jl", ".stan", ".m", ".c", ".cpp", ".h", ".sql"}
# Documents, figures, logs and editors' files. These are selected only if the source names them.
IGNORED_SUFFIXES = {
    *(".md", ".rst", ".tex", ".bib", ".typ", ".qmd", ".rmd", ".ipynb", ".html", ".pdf"),
    *(".doc", ".docx", ".odt", ".rtf", ".pptx", ".cls", ".sty", ".bst", ".smk", ".bak"),
    *(".aux", ".bbl", ".bcf", ".blg", ".fls", ".fdb_latexmk", ".toc", ".dvi", ".xdv"),
    *(".png", ".jpg", ".jpeg", ".svg", ".eps", ".tif", ".tiff", ".log", ".out", ".err", ".rout"),
}
IGNORED_NAMES = (
    *(".*", "*~", "~$*", "#*#", "*.synctex.gz", "nohup.out", "slurm-*.out"),
    *("Snakefile", "README*", "LICENSE*"),
)
STUDY_OUTPUTS = {
    RECORD_FILE,
    REPORT_FILE,
    *OTHER_FILES["run"],
    *(f"{name}.csv" for name in TABLES["run"]),
}
CONFIG_TEXT = re.compile(r"\b(generators|methods|replications)\"?\s*:")
PLUGIN_TEXT = re.compile(r"\bogive\b|\(\s*(evidence\b|estimate\b[^,]*,\s*truth|rng\b[^,]*,\s*n_i)")


@dataclass(frozen=True)
class FileSelection:
    files: set[Path]
    named_files: set[Path]  # those that the config or the plug-in's source names

    def __or__(self, other: FileSelection) -> FileSelection:
        return FileSelection(self.files | other.files, self.named_files | other.named_files)


def select_listed_files(paths: Collection[Path]) -> FileSelection:
    """Expand the directories in `paths` to the files under them, except hidden files."""
    if missing := [path for path in paths if not path.exists()]:
        raise UserError(f"inputs: {missing[0]} does not exist.")
    files = {path for path in paths if path.is_file()}
    for directory in (path for path in paths if path.is_dir()):
        files.update(file for file in _walk(directory) if not file.name.startswith("."))
    return FileSelection(files, files)


def select_default_files(
    plugin_file: Path, reserved_files: Collection[Path], options_text: str
) -> FileSelection:
    """Select the files under the directory of `plugin_file` that it may read.

    Args:
        plugin_file: The plug-in's source file.
        reserved_files: The config and the other plug-ins' files.
        options_text: The values of the plug-in's options, which may name files.
    """
    directory = plugin_file.parent
    candidates = list(islice(_walk(directory), MAX_SCANNED_COUNT + 1))
    _check_size(plugin_file, len(candidates) > MAX_SCANNED_COUNT)
    named_files, source_text = _find_named_files(plugin_file, candidates, options_text)
    records = (file for file in candidates if file.name == RECORD_FILE and file.parent != directory)
    unnamed_results = [
        file.parent
        for file in records
        if not re.search(rf"['\"/]{re.escape(file.parent.name)}['\"/]", source_text)
    ]
    files = {plugin_file} | {
        file
        for file in candidates
        if not any(map(file.is_relative_to, unnamed_results))
        and (file in named_files or not (file in reserved_files or _is_ignored(file, source_text)))
    }
    total_bytes = sum(file.stat().st_size for file in files)
    _check_size(plugin_file, len(files) > MAX_FILE_COUNT or total_bytes > MAX_TOTAL_BYTES)
    return FileSelection(files, named_files & files)


def is_source_file(file: Path) -> bool:
    return file.suffix.lower() in SOURCE_SUFFIXES


def _check_size(plugin_file: Path, is_too_large: bool) -> None:
    if is_too_large:
        raise UserError(
            f"{plugin_file.parent} holds over {MAX_FILE_COUNT:,} files or "
            f"{MAX_TOTAL_BYTES // 10**6} MB, too much to copy into a snapshot. List the files that "
            f"{plugin_file.name} reads under `inputs` in its config entry: `inputs: []` for none."
        )


def _walk(top: Path) -> Iterator[Path]:
    """Yield the files under `top`, except those of studies, environments and hidden directories."""
    for directory, subdirectories, names in top.walk(follow_symlinks=True):
        is_study = PLAN_FILE in names or ENGINE_DIRECTORY in subdirectories
        is_environment = "pyvenv.cfg" in names or "conda-meta" in subdirectories
        is_cycle = directory.is_symlink() and directory.parent.resolve().is_relative_to(
            directory.resolve()
        )
        if directory != top and (is_study or is_environment or is_cycle):
            subdirectories.clear()
            continue
        skipped = {"__pycache__", ENGINE_DIRECTORY, *(STUDY_OUTPUTS if is_study else ())}
        subdirectories[:] = [n for n in subdirectories if n not in skipped and n[0] != "."]
        yield from filter(Path.is_file, (directory / n for n in names if n not in skipped))


def _is_ignored(file: Path, source_text: str) -> bool:
    suffix = file.suffix.lower()
    if suffix in (".py", ".r"):
        return file.name != "__init__.py" and bool(PLUGIN_TEXT.search(_read_text(file)))
    if suffix in (".yaml", ".yml"):
        return bool(CONFIG_TEXT.search(_read_text(file)))
    computed_name = rf"""[*}}'"]{re.escape(file.suffix)}['"]"""  # as in "*.out" or f"{name}.out"
    return (
        (suffix in IGNORED_SUFFIXES and not re.search(computed_name, source_text))
        or file.match("figures/captions.json")
        or any(fnmatch(file.name, pattern) for pattern in IGNORED_NAMES)
    )


def _find_named_files(
    plugin_file: Path, candidates: list[Path], options_text: str
) -> tuple[set[Path], str]:
    """Follow names from `plugin_file` through source files. Also return those files' text."""
    named_files, unread, texts = {plugin_file}, [plugin_file], [options_text]
    while unread:
        texts += map(_read_text, unread)
        text = "\n".join(texts)
        added = {file for file in candidates if file not in named_files and _is_named(file, text)}
        named_files |= added
        unread = list(filter(is_source_file, added))
    return named_files, text


def _is_named(file: Path, text: str) -> bool:
    if file.name in text and re.search(rf"(?<![\w-]){re.escape(file.name)}\b", text):
        return True
    if file.suffix.lower() == ".r":  # as in lapply(list.files("R"), source)
        return bool(re.search(r"\b(list\.files|dir|sourceDirectory)\(", text))
    if file.suffix != ".py":
        return False
    module = re.escape(file.parent.name if file.stem == "__init__" else file.stem)
    static_import = rf"^\s*(lazy\s+)?(import|from)\s.*\b{module}\b"
    computed_import = r"import_module|__import__|[}*]\.py\b"
    return bool(re.search(f"{static_import}|{computed_import}", text, re.MULTILINE))


def _read_text(file: Path) -> str:
    return file.read_text(encoding="utf-8", errors="replace")
