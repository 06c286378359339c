"""Paths of the files that are distributed with ogive."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
# A wheel includes the repository's top-level directories inside the package.
ROOT = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parents[1]

SNAKEFILE = ROOT / "Snakefile"
STAN = ROOT / "stan"
CONFIG = ROOT / "config"
PROFILES = ROOT / "workflow" / "profiles"
STARTER = CONFIG / "starter"
EXAMPLES = {"blot": PACKAGE / "examples" / "blot.csv", "sai": PACKAGE / "examples" / "sai.csv"}
FOCUS_ITEMS = {"blot": "V 14"}  # the item that the paper shows
TIME_COLUMNS = {EXAMPLES["sai"]: "time"}


def locate_data(name: str) -> Path:
    """Resolve a file path or an example name. Only a file, not a directory, shadows an example."""
    path = Path(name).expanduser()
    return path if path.is_file() else EXAMPLES.get(name, path)
