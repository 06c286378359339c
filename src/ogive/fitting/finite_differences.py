"""First and second derivatives of elementwise functions, by central differences."""

from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np

STEP = 1e-4  # balances truncation against rounding: both errors are near 1e-8


@dataclass(frozen=True, eq=False)
class Stencil:
    """The points at which to evaluate a function of several variables, and their weights."""

    offsets: np.ndarray  # (point, variable), in steps; the first point is the centre
    first_weights: np.ndarray  # (variable, point)
    second_weights: np.ndarray  # (variable, variable, point)

    def differentiate(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (variable, ...) and (variable, variable, ...), from `values` as (point, ...).

        The derivatives are per step, so the caller divides by its step sizes.
        """
        count, flat = len(self.first_weights), values.reshape(len(values), -1)
        first = self.first_weights @ flat
        second = self.second_weights.reshape(count**2, -1) @ flat
        shape = values.shape[1:]
        return first.reshape(count, *shape), second.reshape(count, count, *shape)


@cache
def build_stencil(variable_count: int) -> Stencil:
    """Step each variable, and each pair of variables together, up and down."""
    identity, pairs = np.eye(variable_count), list(combinations(range(variable_count), 2))
    directions = np.vstack([identity, *(identity[j] + identity[k] for j, k in pairs)])
    offsets = np.vstack([np.zeros(variable_count), directions, -directions])
    centre, *shifted = np.eye(len(offsets))
    forward, backward = np.split(np.array(shifted), 2)
    curvature = forward + backward - 2 * centre  # along each direction
    second = identity[:, :, None] * curvature[:variable_count]
    for direction, (j, k) in enumerate(pairs, variable_count):
        second[j, k] = second[k, j] = (curvature[direction] - curvature[j] - curvature[k]) / 2
    return Stencil(offsets, (forward - backward)[:variable_count] / 2, second)
