"""Each group's own item response curves, and the size of the difference between them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ogive.fitting.optimization.objective import Objective
from ogive.fitting.quadrature import Grid
from ogive.models.items import Items

EFFECT_NODE_COUNT = 40


@dataclass(frozen=True, eq=False)
class GroupCurves:
    """The items of each group. Abilities are on the scale on which the first group is N(0, 1)."""

    items: Sequence[Items]  # by group, each on the scale on which that group is standard normal
    means: np.ndarray  # (group,)
    sds: np.ndarray  # (group,)

    @classmethod
    def from_point(cls, objective: Objective, point: np.ndarray) -> GroupCurves:
        means, log_sds = np.vstack([[0, 0], objective.parameterization.get_group_values(point)]).T
        return cls(objective.build_group_items(point), means, np.exp(log_sds))

    def compute_expected_scores(self, item: int, theta: np.ndarray) -> np.ndarray:
        """Return the expected score on `item` as a share of its range, as (group, theta)."""
        return np.array([self._compute_share(group, item, theta) for group in range(len(self.sds))])

    def compute_effect_size(self, item: int, reference_group: int, focal_group: int) -> float:
        """Return the focal minus the reference share, averaged over the focal abilities."""
        grid = Grid.from_size(EFFECT_NODE_COUNT)
        theta = self.means[focal_group] + self.sds[focal_group] * grid.nodes
        focal, reference = (
            self._compute_share(group, item, theta) for group in (focal_group, reference_group)
        )
        return float((focal - reference) @ np.exp(grid.log_weights))

    def _compute_share(self, group: int, item: int, theta: np.ndarray) -> np.ndarray:
        items, column = self.items[group], [item]
        single_item = Items(
            items.model,
            items.n_categories[column],
            items.a[:, column],
            items.d[:, : items.n_categories[item] - 1, column],
            items.extra[..., column],
        )
        z = (theta - self.means[group]) / self.sds[group]
        return single_item.compute_curves(z)[0].mean(axis=1)
