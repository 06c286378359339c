"""Seeds derived from names, so that no random stream depends on the use of another."""

import hashlib
import json

import numpy as np


def derive_seed(*names: object) -> int:
    """Return a 63-bit seed that depends only on the JSON-serialisable `names`."""
    text = json.dumps(names, sort_keys=True)
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8]) >> 1


def create_rng(*names: object) -> np.random.Generator:
    return np.random.default_rng(derive_seed(*names))
