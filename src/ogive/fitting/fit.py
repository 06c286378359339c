"""The result of an estimator."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, Literal

import numpy as np
lazy from arviz_base import from_dict

from ogive.arrays import as_read_only, compute_matrix_square_root
from ogive.errors import EstimationError, UserError
from ogive.fitting.draws import Draws, pool_chains, select_parameters
from ogive.fitting.group_mixture import GroupMixture
from ogive.fitting.groups import GroupEstimates
from ogive.fitting.loo import Loo
from ogive.fitting.patterns import Patterns
from ogive.fitting.quadrature import Grid
from ogive.fitting.sampling.sampler import Diagnostics
from ogive.fitting.summaries import (
    HIERARCHY_NAMES,
    rescale_draws,
    rescale_mode_summaries,
    summarize_draws,
    summarize_mode,
)
from ogive.models.items import Items, get_entry_indices
from ogive.models.model import Model
from ogive.responses.responses import Responses

type Estimator = Literal["mml", "map", "mcmc"]

MAX_PROPOSALS_PER_DRAW = 1000  # in the rejection sampling of ordered thresholds


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """The estimate of one model. It can be pickled.

    Attributes:
        model: The model that was fitted.
        responses: The data that the model was fitted to.
        draws: Parameters by name, as (chain, draw, element): the slopes `a`, the intercepts `d`
            ordered by item, and any others. A mode is stored as one draw. Theta is standard normal
            here, so under the Rasch model `a` holds the SD of theta.
        n_nodes: The number of quadrature nodes over ability.
        estimator: The estimator: mml, map or mcmc.
        log_lik: The log-likelihood at the mode, or its posterior mean; NaN for a hierarchical fit.
        diagnostics: The convergence diagnostics, under mcmc.
        covariance: The covariance of all parameters in the order of `draws`, under mml and map.
        elpd: Each response's leave-one-out log density, as (person, item), under mcmc.
        group_estimates: The groups' ability distributions, if there are two or more groups.
    """

    model: Model
    responses: Responses
    draws: Draws
    n_nodes: int
    estimator: Estimator = "mcmc"
    log_lik: float = np.nan
    diagnostics: Diagnostics | None = None
    covariance: np.ndarray | None = None
    elpd: np.ndarray | None = None
    group_estimates: GroupEstimates | None = None

    @cached_property
    def items(self) -> Items:
        return Items.from_values(self.model, self.responses.n_categories, pool_chains(self.draws))

    @cached_property
    def mixture(self) -> GroupMixture | None:
        """The groups' distributions of ability, or None if it is standard normal."""
        if self.group_estimates is None:
            return None
        # The scores of mml and map treat all parameters as known.
        return self.group_estimates.build_mixture(has_error=self.estimator == "mcmc")

    @cached_property
    def patterns(self) -> Patterns:
        patterns = Patterns.from_codes(self.responses.codes, self.responses.n_categories)
        return patterns.split_by_group(self.mixture, self.responses.group_indices)

    @property
    def grid(self) -> Grid:
        return Grid.from_size(self.n_nodes)

    @property
    def theta_sd(self) -> float:
        """The SD of theta in reported results: estimated under the Rasch model, and otherwise 1."""
        return float(np.abs(self.draws["a"]).mean()) if self.model.unit_slopes else 1.0

    @property
    def n_parameters(self) -> int:
        """The number of free parameters, not counting those of hierarchical priors."""
        n_categories = self.responses.n_categories
        counts = {name: array.shape[2] for name, array in select_parameters(self.draws).items()}
        counts |= {extra.name: extra.applies_to(n_categories).sum() for extra in self.model.extra}
        counts["a"] = len(n_categories) if self.model.free_slopes else 1
        counts["groups"] = 2 * (self.responses.group_count - 1) if self.group_estimates else 0
        return int(sum(count for name, count in counts.items() if name not in HIERARCHY_NAMES))

    @property
    def aic(self) -> float:
        """Akaike's information criterion at the mml or map estimate; NaN under mcmc."""
        return self._compute_information_criterion(penalty=2)

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, with N the people who answered; NaN under mcmc."""
        ids = list(compress(self.responses.ids, self.responses.observed.any(axis=1)))
        person_count = len(set(ids) if self.responses.times else ids)
        return self._compute_information_criterion(penalty=math.log(person_count))

    def _compute_information_criterion(self, penalty: float) -> float:
        if self.estimator == "mcmc":
            return np.nan
        return penalty * self.n_parameters - 2 * self.log_lik

    def get_group_estimates(self) -> GroupEstimates:
        """Return `group_estimates`, or raise a `UserError` if the fit has one group."""
        if self.group_estimates is None:
            raise UserError("This fit has one group. Set `group` to a column with two or more.")
        return self.group_estimates

    def as_read_only(self) -> Fit:
        """Return a read-only view, which shares no cached property with this fit."""
        draws = {name: as_read_only(values) for name, values in self.draws.items()}
        elpd = None if self.elpd is None else as_read_only(self.elpd)
        covariance = None if self.covariance is None else as_read_only(self.covariance)
        responses = self.responses.as_read_only()
        return replace(self, responses=responses, draws=draws, covariance=covariance, elpd=elpd)

    def probabilities(self, theta: Sequence[float] | np.ndarray) -> np.ndarray:
        """Evaluate the response curves at the abilities `theta`.

        Returns:
            For binary data, P(y = 1) as (chain, draw, item, theta). Otherwise P(y >= category) as
            (chain, draw, item, category, theta), from category 1; it is 0 above an item's highest.
        """
        item, category = get_entry_indices(self.responses.n_categories)
        theta = np.ravel(theta).astype(float)
        if self.model.unit_slopes:
            theta = theta / np.abs(self.items.a[:, :1])
        curves = self.items.compute_curves(theta).swapaxes(1, 2)
        p = np.zeros((len(curves), item.max() + 1, category.max(), curves.shape[2]))
        p[:, item, category - 1] = curves
        p = p.reshape(*self.draws["a"].shape[:2], *p.shape[1:])
        return p[:, :, :, 0] if category.max() == 1 else p

    def loo(self) -> Loo:
        """Return the expected log predictive density, leaving out one response at a time."""
        if self.elpd is None:
            raise self._create_missing_draws_error("LOO")
        return Loo.from_pointwise(self.elpd)

    def _create_missing_draws_error(self, feature: str) -> UserError:
        return UserError(
            f"{feature} needs posterior draws, and this fit has estimator={self.estimator!r}. "
            "Use the estimator mcmc."
        )

    def summarize_parameters(self, standardized: bool = False) -> dict[str, np.ndarray]:
        """Return every parameter's estimate, SE and 95% limits by name, as (4, element).

        The names are those of R's mirt: a; d, or d1, d2, ...; and any others. An item that lacks a
        parameter has NaN. The Rasch model has unit slopes and the `variance` of theta, unless
        `standardized` is True.
        """
        values = select_parameters(pool_chains(self.draws))
        has_unit_slopes = self.model.unit_slopes and not standardized
        if self.covariance is None:
            summaries = summarize_draws(rescale_draws(values) if has_unit_slopes else values)
        else:
            summaries = summarize_mode(values, self.covariance, self.model)
            if has_unit_slopes:
                summaries = rescale_mode_summaries(summaries)
        return {"a": summaries.pop("a"), **self._split_intercepts(summaries.pop("d")), **summaries}

    def _split_intercepts(self, d: np.ndarray) -> dict[str, np.ndarray]:
        """Split `d`, as (statistic, entry), into one (statistic, item) array per category."""
        item, category = get_entry_indices(self.responses.n_categories)
        if category.max() == 1 and self.model.name not in ("GRM", "GPCM"):
            return {"d": d}
        padded = np.full((category.max(), len(d), item.max() + 1), np.nan)
        padded[category - 1, :, item] = d.T
        return {f"d{number}": values for number, values in enumerate(padded, 1)}

    def sample_item_parameters(
        self, draw_count: int, rng: np.random.Generator
    ) -> tuple[Items, int]:
        """Return up to `draw_count` posterior draws, or that many normal draws around the mode.

        Normal draws with disordered thresholds are rejected, and the second result counts them.
        Extra parameters stay at the mode, since their bounds make them far from normal.
        """
        if self.covariance is None:
            return self.items.thin(draw_count), 0
        dimension = int(self.responses.n_categories.sum())  # slopes and intercepts
        factor = compute_matrix_square_root(self.covariance[:dimension, :dimension])

        accepted_offsets, is_accepted = np.empty((0, dimension)), np.empty(0, dtype=bool)
        while len(accepted_offsets) < draw_count:
            if len(is_accepted) >= MAX_PROPOSALS_PER_DRAW * draw_count:
                raise EstimationError(
                    f"Only {len(accepted_offsets):,} of {len(is_accepted):,} imputed draws are "
                    "free of disordered thresholds, because some categories are rarely used. "
                    "Merge those categories, or use the estimator mcmc."
                )
            offsets = rng.standard_normal((draw_count, dimension)) @ factor
            is_ordered = self._perturb_mode(offsets).has_ordered_thresholds()
            is_accepted = np.append(is_accepted, is_ordered)
            accepted_offsets = np.vstack([accepted_offsets, offsets[is_ordered]])
        proposal_count = int(np.flatnonzero(is_accepted)[draw_count - 1]) + 1
        return self._perturb_mode(accepted_offsets[:draw_count]), proposal_count - draw_count

    def _perturb_mode(self, offsets: np.ndarray) -> Items:
        """Add `offsets`, as (draw, slopes and then intercepts), to the mode."""
        a_offsets, d_offsets = np.split(offsets, [len(self.responses.items)], axis=1)
        offsets_by_name, no_offset = {"a": a_offsets, "d": d_offsets}, np.zeros((len(offsets), 1))
        values = {
            name: mode + offsets_by_name.get(name, no_offset)
            for name, mode in self.items.to_values().items()
        }
        return Items.from_values(self.model, self.responses.n_categories, values)

    def to_arviz(self) -> Any:
        """Return an ArviZ DataTree of the posterior, the divergences and the responses."""
        if self.diagnostics is None:
            raise self._create_missing_draws_error("ArviZ")
        posterior = {
            name: array if array.shape[2] > 1 else array[..., 0]
            for name, array in self.draws.items()
        }
        groups = {
            "sample_stats": {"diverging": posterior.pop("divergent__") > 0},
            "posterior": posterior,
            "observed_data": {"y": np.where(self.responses.observed, self.responses.codes, np.nan)},
        }
        dims = {name: ["item"] for name in posterior if posterior[name].ndim == 3}
        if self.responses.n_categories.max() > 2:
            dims["d"] = ["threshold"]
        coords = {"item": list(self.responses.items), "person": list(self.responses.ids)}
        return from_dict(groups, coords=coords, dims=dims | {"y": ["person", "item"]})

    def __repr__(self) -> str:
        if not (diagnostics := self.diagnostics):
            return f"{self.model.name}: log-likelihood {self.log_lik:.2f} at the estimate"
        loo_text = ""
        if self.elpd is not None:
            loo = self.loo()
            loo_text = f"elpd_loo {loo.elpd_loo:.1f} (SE {loo.se:.1f}); "
        status = f"falls short on {diagnostics.problems}" if diagnostics.problems else "converged"
        return (
            f"{self.model.name}: {loo_text}{diagnostics.n_draws:,} draws, "
            f"ESS {diagnostics.ess:.0f}, R-hat {diagnostics.rhat:.3f}; the computation {status}"
        )
