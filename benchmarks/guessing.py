"""Coverage of the 3PL's 95% intervals for guessing, near its bound and away from it."""

import numpy as np
import pandas as pd
from common import save_table

import ogive
from ogive.seeds import create_rng
from ogive.simulation.generators import GENERATORS
from ogive.simulation.simulate import simulate_responses

PERSON_COUNT, REPLICATIONS = 2000, 100


def compute_coverage(estimator, guessing, n_items):
    """Return each replication's share of covered items, and the range of all limits."""
    shares, limits = [], []
    for seed in range(REPLICATIONS):
        items = GENERATORS["3PL"](create_rng("guessing", seed), n_items, guessing=guessing)
        responses, _ = simulate_responses(items, (PERSON_COUNT, n_items), np.array([0.5]), seed)
        try:
            rows = ogive.fit(responses, "3PL", estimator).parameters.query(
                "parameter == 'guessing'"
            )
        except ogive.UserError:
            continue
        shares.append(((rows["lower"] <= guessing) & (guessing <= rows["upper"])).mean())
        limits.append(rows[["lower", "upper"]].to_numpy())
    return {
        "fits": len(shares),
        "coverage": np.mean(shares),
        "mcse": np.std(shares, ddof=1) / np.sqrt(len(shares)),
        "lowest": np.min(limits),
        "highest": np.max(limits),
    }


if __name__ == "__main__":
    designs = [
        {"estimator": estimator, "guessing": guessing, "n_items": n_items}
        for estimator in ("mml", "map")
        for guessing in (0.02, 0.2)
        for n_items in (10, 20)
    ]
    table = pd.DataFrame(design | compute_coverage(**design) for design in designs)
    print(table.round(3).to_string(index=False))
    save_table(table, "guessing")
