import numpy as np
from scipy.special import expit

import ogive


def generate_forms(rng, n_persons, n_items, item_rng, link_count: int = 6):
    """Give half of the people the odd items and half the even, and all the central items."""
    a, b = item_rng.normal(1, 0.1, n_items), np.linspace(-2, 2, n_items)
    theta = rng.standard_normal(n_persons)
    codes = rng.binomial(1, expit(a * (theta[:, None] - b)))

    form = np.arange(n_persons) % 2
    is_presented = form[:, None] == np.arange(n_items) % 2  # (person, item)
    first_link = (n_items - link_count) // 2
    is_presented[:, first_link : first_link + link_count] = True
    return ogive.Dataset(np.where(is_presented, codes, -1), theta=theta, parameters={"b": b})
