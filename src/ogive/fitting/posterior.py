"""The interface through which the estimators use a model, its data and its priors."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from ogive.fitting.draws import Values
from ogive.fitting.sampling.cmdstan import Program
from ogive.models.items import Items
from ogive.models.model import Model

UNTRANSFORMED_COORDINATE_DATA: dict[str, object] = {"sampling": 0, "centre": [], "factor": []}


class Posterior(ABC):
    """A posterior of item parameters, with abilities integrated out on a refinable grid."""

    model: Model
    n_categories: np.ndarray
    dimension: int  # the number of Stan's free parameters
    is_too_steep = False  # whether the items need more nodes than sampling allows

    @abstractmethod
    def build_program(self) -> Program:
        """Return the Stan program with data for the current grid and coordinates."""

    @abstractmethod
    def convert_stan_draws(self, stan_draws: np.ndarray) -> Values:
        """Convert Stan's parameters, as (draw, parameter), to the reported parameters."""

    @property
    @abstractmethod
    def n_nodes(self) -> int:
        """The number of nodes in the current grid."""

    @abstractmethod
    def compute_grid_error(self, values: Values) -> float:
        """Return the largest change in any draw's log-likelihood when the nodes are doubled."""

    @abstractmethod
    def adapt_grid(self, values: Values, refine: bool) -> None:
        """Select a grid for `values`. If `refine` is True, it is finer than the current grid."""

    @abstractmethod
    def compute_log_lik(self, values: Values) -> float:
        """Return the mean log-likelihood over the draws in `values`."""

    def build_items(self, values: Values) -> Items:
        return Items.from_values(self.model, self.n_categories, values)


class OptimizablePosterior(Posterior):
    """A non-hierarchical posterior, whose mode lies in its bulk and is a valid estimate."""

    point: np.ndarray  # Stan's free vector: the initial values, and after optimization the mode
    factor: np.ndarray | None = None  # once set, Stan samples point + factor @ x

    @abstractmethod
    def move_to_mode(self, item_names: Sequence[str]) -> None:
        """Set `point` to the mode, and select a grid that is accurate there.

        Raises:
            EstimationError: If there is no finite mode. The message names any item at fault.
        """

    @abstractmethod
    def compute_values(self, points: np.ndarray) -> Values:
        """Return the reported parameters at `points`, which is (draw, coordinate)."""

    def convert_stan_draws(self, stan_draws: np.ndarray) -> Values:
        if self.factor is None:
            return self.compute_values(stan_draws)
        return self.compute_values(self.point + stan_draws @ self.factor.T)

    def build_coordinate_data(self) -> dict[str, object]:
        """Return the Stan data that map the parameter x to the free vector."""
        if self.factor is None:
            return {"n_free": self.dimension, **UNTRANSFORMED_COORDINATE_DATA}
        return {
            "n_free": self.dimension,
            "sampling": 1,
            "centre": self.point,
            "factor": self.factor,
        }
