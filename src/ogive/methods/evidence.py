"""The input of a method: the responses, and the candidate models' fits and weights."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np

from ogive.arrays import as_read_only, iter_chunks
from ogive.averaging.mixture import Mixture
from ogive.averaging.weights import Weights
from ogive.errors import resolve_choice
from ogive.fitting.fit import Fit
from ogive.fitting.group_mixture import compute_ability_quantiles
from ogive.methods.estimate import Curves
from ogive.methods.kernel_smoothing import Ties
from ogive.methods.model_fitting import SharedFits
from ogive.models.items import Items, get_entry_indices
from ogive.models.model import Model
from ogive.responses.responses import Responses
from ogive.scoring.abilities import Abilities, sample_abilities
from ogive.seeds import create_rng
lazy from ogive.reader.groups import GROUP_KEYWORDS
lazy from ogive.scoring.fitted_model import FittedModel


def stack_elpd(fits: Mapping[str, Fit]) -> np.ndarray:
    """Return the pointwise elpd of `fits`, with shape (person, item, model)."""
    return np.stack([fit.loo().pointwise for fit in fits.values()], axis=-1)


def _as_read_only_mapping[K](arrays: Mapping[K, np.ndarray]) -> Mapping[K, np.ndarray]:
    return MappingProxyType({key: as_read_only(values) for key, values in arrays.items()})


def _compute_curve_draws(items: Items, theta: np.ndarray) -> np.ndarray:
    """Return `items.compute_curves(theta)` in single precision, computed in cache-sized chunks."""
    items = items.as_float32()
    theta = np.broadcast_to(theta.astype(np.float32), (len(items), theta.shape[-1]))
    chunks = iter_chunks(len(items), theta.shape[1] * items.d[0].size)
    return np.concatenate([items[chunk].compute_curves(theta[chunk]) for chunk in chunks])


@dataclass(frozen=True, eq=False)
class PosteriorCache:
    """The ability draws and curve mixtures of `fits`, computed on first use for all methods."""

    fits: Mapping[str, Fit]
    quantiles: np.ndarray
    seed: int

    def _sample_abilities(self, fit: Fit) -> Abilities:
        rng = create_rng(self.seed, fit.model.name)
        return sample_abilities(fit.items, fit.patterns, fit.grid, self.quantiles, rng)

    @cached_property
    def abilities(self) -> list[Abilities]:
        return [self._sample_abilities(fit) for fit in self.fits.values()]

    @cached_property
    def mixtures(self) -> dict[str, Mixture]:
        """The mixture of the fits' curves, by scale."""
        inputs_by_scale = {
            "theoretical": [
                (fit.items, compute_ability_quantiles(fit.mixture, self.quantiles))
                for fit in self.fits.values()
            ],
            "empirical": [(draws.items, draws.quantiles) for draws in self.abilities],
        }
        return {
            scale: Mixture([_compute_curve_draws(items, theta) for items, theta in inputs])
            for scale, inputs in inputs_by_scale.items()
        }


@dataclass(frozen=True, eq=False)
class Evidence:
    """The read-only input of a method. It never contains the true values.

    Attributes:
        responses: The data. `responses.codes` has shape (person, item) and values 0, 1, ..., or -1
            for missing. `responses.n_categories` has shape (item,).
        quantiles: Ability quantiles at which to estimate curves.
        ties: How kernel smoothing ranks tied people: `average` or `row-order`.
        rng: Random generator of this method, independent of other methods'.
        fits: The candidates' fits by model name. Empty if `needs_fits` is false, as are `weights`,
            `models` and `elpd`.
        weights: Model weights with shape (item, model), keyed by (`"item"` or `"test"`, `"bma+"` or
            `"stacking"`).
        covariates: The generator's named arrays, such as groups, response times or an item bank.
    """

    responses: Responses
    quantiles: np.ndarray
    ties: Ties = "average"
    rng: np.random.Generator = field(default_factory=create_rng)
    fits: Mapping[str, Fit] = field(default_factory=dict)
    weights: Mapping[tuple[str, str], np.ndarray] = field(default_factory=dict)
    _cache: PosteriorCache | None = None
    covariates: Mapping[str, np.ndarray] = field(default_factory=dict, kw_only=True)
    _shared_fits: SharedFits = field(default_factory=SharedFits, kw_only=True)

    @classmethod
    def from_cache(
        cls, responses: Responses, cache: PosteriorCache, weights: Weights, ties: Ties
    ) -> Evidence:
        return cls(responses, cache.quantiles, ties, create_rng(), cache.fits, weights, cache)

    def copy_for_method(self, rng: np.random.Generator) -> Evidence:
        """Return a read-only copy that uses `rng`, so that no method can affect another."""
        fits = {name: fit.as_read_only() for name, fit in self.fits.items()}
        return replace(
            self,
            responses=self.responses.as_read_only(),
            quantiles=as_read_only(self.quantiles),
            rng=rng,
            fits=MappingProxyType(fits),
            weights=_as_read_only_mapping(self.weights),
            covariates=_as_read_only_mapping(self.covariates),
        )

    def fit(
        self, model: str | Model = "2PL", estimator: str = "mcmc", **options: Any
    ) -> FittedModel:
        """Fit `responses` as `ogive.fit` does, once for all methods that pass these arguments.

        The fit is read-only, and its seed derives from the replication's. `group` may name a
        covariate. Data with no estimate raise `EstimationError`.
        """
        group = options.get("group")
        if isinstance(group, str) and (group in self.covariates or group not in GROUP_KEYWORDS):
            options["group"] = self.covariates[resolve_choice("covariate", group, self.covariates)]
        return self._shared_fits.get_fit(self.responses, model, estimator, options)

    @property
    def models(self) -> tuple[str, ...]:
        """The names of the candidate models."""
        return tuple(self.fits)

    @property
    def elpd(self) -> np.ndarray:
        """The leave-one-out log density of every response, with shape (person, item, model)."""
        return as_read_only(stack_elpd(self.fits) if self.fits else np.empty((0, 0, 0)))

    def average(self, weights: np.ndarray, kind: str = "", method: str = "") -> list[Curves]:
        """Return the weighted mixture of the candidates' curves, one `Curves` for each scale.

        `weights` has shape (item, model) or (model,). `kind` and `method` set the labels
        `Curves.weights` and `Curves.method`.
        """
        if np.min(weights) < 0 or not np.allclose(np.sum(weights, axis=-1), 1):
            raise ValueError(
                f"weights must be at least 0, and sum to 1 over the models (got {weights})."
            )
        if np.ndim(weights) == 2:
            weights = np.asarray(weights)[get_entry_indices(self.responses.n_categories)[0]]
        return [
            Curves(*mixture.summarize(weights), scale=scale, weights=kind, method=method)
            for scale, mixture in self._get_cache().mixtures.items()
        ]

    def compute_ability_moments(self, weights: np.ndarray) -> np.ndarray:
        """Return E[theta] and E[theta²], with shape (2, person), under `weights` (model,)."""
        return np.tensordot(weights, [draws.moments for draws in self._get_cache().abilities], 1)

    def _get_cache(self) -> PosteriorCache:
        if self._cache is None:
            raise ValueError("This method has needs_fits=False, so it has no fits to average.")
        return self._cache
