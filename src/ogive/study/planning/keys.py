"""What each step's key covers, and the registry that says why two keys differ."""

import json
import tokenize
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path, PurePosixPath

from ogive.atomic import write_text
from ogive.bundled import PACKAGE
from ogive.digests import hash_bytes, hash_file, hash_values
from ogive.errors import format_list
from ogive.study.storage.layout import KEYS_DIRECTORY

# The packages and modules whose code determines each kind of stored result.
_MODEL_CODE = ("fitting", "models", "responses", "arrays.py", "seeds.py")
_METHOD_CODE = ("averaging", "methods", "dif", "metric_stability", "scoring")
FITTING_CODE = (*_MODEL_CODE, "study/execution/replication.py", "study/storage/serialization.py")
SIMULATION_CODE = (
    *FITTING_CODE,
    *_METHOD_CODE,
    "reader/groups.py",
    "simulation",
    "study/config",
    "study/execution/calls.py",
    "study/execution/candidates.py",
)
R_CODE = "study/plugins/r"
ANALYSIS_CODE = (*_MODEL_CODE, *_METHOD_CODE, "analysis", "results/tables.py")


@dataclass(frozen=True)
class Dependencies:
    """All that determines a step's results, apart from its inputs. Each value is a digest."""

    settings: dict[str, str]  # by config key
    code: dict[str, str]  # ogive's own, by package
    packages: dict[str, str]  # versions, by name
    files: dict[str, str] = field(default_factory=dict)  # the plug-in's snapshot, by path
    revision: int = 0  # counts the times that a stored result was not reproduced

    @cached_property
    def key(self) -> str:
        return hash_values(self.settings, self.code, self.packages, self.files, self.revision)

    def narrow(self, listed_paths: list[str] | None) -> Dependencies:
        """Drop the files that are not under one of `listed_paths`, if there are any."""
        files = {
            path: digest
            for path, digest in self.files.items()
            if not listed_paths or any(map(PurePosixPath(path).is_relative_to, listed_paths))
        }
        return replace(self, files=files)

    def describe_changes(self, other: Dependencies) -> str:
        labels = {
            "settings": "the config's {}",
            "files": "{}",
            "packages": "the version of {}",
            "code": "ogive's code in {}",
        }
        differences = []
        for group, label in labels.items():
            self_entries, other_entries = getattr(self, group), getattr(other, group)
            if names := [
                name
                for name in self_entries | other_entries
                if self_entries.get(name) != other_entries.get(name)
            ]:
                differences.append(label.format(format_list(names, 5)))
        if not differences and self.revision != other.revision:
            return "something outside the plug-in's snapshot, as a stored result did not recur"
        return "; and to ".join(differences)


class KeyRegistry:
    """Stores each key's dependencies, and the key that supersedes it, if any."""

    def __init__(self, root: Path | None = None) -> None:
        self._directory = root and root / KEYS_DIRECTORY
        self._unsaved_keys: list[str] = []
        self._entries: dict[str, tuple[Dependencies, str | None]] = {}

    def register(self, dependencies: Dependencies, listed_paths: list[str] | None = None) -> str:
        """Return the key under which a step with these `dependencies` stores its results.

        A plug-in keeps an earlier key if the only changes are that more packages are installed, or
        that its snapshot was narrowed to `listed_paths`.
        """
        if not self._load(dependencies.key):
            self._add(dependencies, self._find_equivalent_key(dependencies, listed_paths))
        return self._follow_successors(dependencies.key)

    def invalidate(self, key: str) -> str:
        """Supersede the registered `key`, and return its successor."""
        dependencies = self._entries[key][0]
        successor = replace(dependencies, revision=dependencies.revision + 1)
        self._add(successor, None)
        self._add(dependencies, successor.key)
        return successor.key

    def describe_changes(self, old_key: str, new_key: str) -> str:
        old, new = self._load(old_key), self._load(new_key)
        return new[0].describe_changes(old[0]) if old and new else "settings or code"

    def save(self) -> None:
        while self._directory and self._unsaved_keys:
            dependencies, successor = self._entries[self._unsaved_keys.pop(0)]
            values = {"dependencies": asdict(dependencies), "successor": successor}
            write_text(self._directory / f"{dependencies.key}.json", json.dumps(values))

    def _follow_successors(self, key: str) -> str:
        while (entry := self._load(key)) and entry[1]:
            key = entry[1]
        return key

    def _find_equivalent_key(self, new: Dependencies, listed_paths: list[str] | None) -> str | None:
        """Return a key whose results were all computed with package versions that `new` has."""
        files = self._directory.glob("*.json") if self._directory and new.files else ()
        is_usable: dict[str, bool] = {}
        for file in sorted(files, key=lambda file: -file.stat().st_mtime_ns):
            old = (self._load(file.stem) or (None,))[0]
            if old and replace(old.narrow(listed_paths), packages=new.packages) == new:
                key = self._follow_successors(file.stem)
                has_same_versions = old.packages.items() <= new.packages.items()
                is_usable[key] = is_usable.get(key, True) and has_same_versions
        return next(filter(is_usable.get, is_usable), None)

    def _load(self, key: str) -> tuple[Dependencies, str | None] | None:
        if key not in self._entries and self._directory:
            try:
                values = json.loads((self._directory / f"{key}.json").read_bytes())
                self._entries[key] = Dependencies(**values["dependencies"]), values["successor"]
            except FileNotFoundError, ValueError:
                return None
        return self._entries.get(key)

    def _add(self, dependencies: Dependencies, successor: str | None) -> None:
        self._entries[dependencies.key] = dependencies, successor
        self._unsaved_keys.append(dependencies.key)


def hash_code(names: Iterable[str]) -> dict[str, str]:
    """Hash each of ogive's packages or modules in `names`, without comments and docstrings."""
    return {name: _hash_tokens(PACKAGE / name) for name in names}


def hash_r_code() -> dict[str, str]:
    """Hash the Python and R code through which plug-ins in R are called."""
    files = sorted((PACKAGE / R_CODE).glob("*.R"))
    return hash_code([R_CODE]) | {f"{R_CODE}/{file.name}": hash_file(file) for file in files}


@cache
def hash_installation() -> str:
    """Hash all of ogive's code and templates. This keys the tables and reports, which are cheap."""
    files = sorted([*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.html")])
    return hash_bytes(b"".join(file.read_bytes() for file in files))


@cache
def _hash_tokens(path: Path) -> str:
    files = sorted(path.rglob("*.py")) if path.is_dir() else [path]
    return hash_bytes("\0".join(token for file in files for token in _read_tokens(file)).encode())


def _read_tokens(file: Path) -> list[str]:
    tokens: list[str] = []
    statement: list[tokenize.TokenInfo] = []
    with file.open(encoding="utf-8") as source:
        for token in tokenize.generate_tokens(source.readline):
            if token.type in (tokenize.INDENT, tokenize.DEDENT):
                tokens.append(tokenize.tok_name[token.type])
            elif token.type == tokenize.NEWLINE:
                if any(part.type != tokenize.STRING for part in statement):  # not a docstring
                    tokens += [*(part.string for part in statement), "\n"]
                statement = []
            elif token.type not in (tokenize.COMMENT, tokenize.NL):
                statement.append(token)
    return tokens
