"""Parameter draws by name, and conversions between their shapes."""

from collections.abc import Mapping

import numpy as np

from ogive.arrays import get_evenly_spaced_indices

type Draws = dict[str, np.ndarray]  # by variable name: (chain, draw, element)
type Values = dict[str, np.ndarray]  # by variable name: (draw, element)


def pool_chains(draws: Draws) -> Values:
    """Convert `draws` from (chain, draw, element) to (draw, element)."""
    return {name: np.concatenate(array) for name, array in draws.items()}


def split_chains(values: Values, chain_count: int) -> Draws:
    """Convert `values` from (draw, element) to (chain, draw, element)."""
    return {
        name: array.reshape(chain_count, len(array) // chain_count, -1)
        for name, array in values.items()
    }


def thin_values(values: Values, max_draw_count: int) -> Values:
    """Return at most `max_draw_count` evenly spaced draws of every variable."""
    return {
        name: array[get_evenly_spaced_indices(len(array), max_draw_count)]
        for name, array in values.items()
    }


def select_parameters(variables: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Drop the internal variables, whose names end in two underscores by Stan's convention."""
    return {name: array for name, array in variables.items() if not name.endswith("__")}
