"""SHA-256 digests of values, bytes and files."""

import hashlib
import json
from pathlib import Path


def hash_values(*values: object) -> str:
    """Return a 12-digit hexadecimal digest of JSON-serialisable `values`."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:12]


def hash_bytes(content: bytes) -> str:
    """Return a 16-digit hexadecimal digest of `content`."""
    return hashlib.sha256(content).hexdigest()[:16]


def hash_file(path: Path) -> str:
    """Return the full hexadecimal digest of the file at `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
