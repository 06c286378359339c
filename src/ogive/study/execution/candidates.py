"""Decide whether a bare function, which declares no `needs_fits`, gets the candidates' fits.

One trial call decides whether they are planned as its inputs. The decision affects only cost: if
a function that was planned without them reads them after all, they are fitted during its call.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache

from ogive.methods.evidence import Evidence, PosteriorCache

TRIAL_TIMEOUT = 10  # seconds; a function that has not read the fits by then is planned without
LATE_FITS_WARNING = (
    "The candidates were fitted inside this call, and are not stored. Declare the function as "
    "ogive.Method(function, needs_fits=True)."
)


class CandidatesRequested(BaseException):
    """Ends a trial call. It is no Exception, so that a plug-in's own handlers let it through."""


class _LazyMapping[K, V](Mapping[K, V]):
    def __init__(self, load: Callable[[], Mapping[K, V]]) -> None:
        self._load = load

    def __getitem__(self, key: K) -> V:
        return self._load()[key]

    def __iter__(self) -> Iterator[K]:
        return iter(self._load())

    def __len__(self) -> int:
        return len(self._load())


def add_lazy_candidates(evidence: Evidence, load: Callable[[], Evidence], seed: int) -> Evidence:
    """Return `evidence` with the fits and weights of `load()`, which is called on first use."""
    load_once = cache(lambda: load().copy_for_method(evidence.rng))
    fits, weights = (
        _LazyMapping(lambda: load_once().fits),
        _LazyMapping(lambda: load_once().weights),
    )
    posterior_cache = PosteriorCache(fits, evidence.quantiles, seed)
    return replace(evidence, fits=fits, weights=weights, _cache=posterior_cache)
