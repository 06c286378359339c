"""The CPU time of a fit to degenerate data, relative to a fit to ordinary data of the same size.

Usage: python benchmarks/degenerate_data.py [MODEL ...]
"""

import itertools
import sys

import numpy as np
import pandas as pd
from common import generate_codes, get_cpu_seconds

import ogive

SIZES = [(100, 10), (200, 11), (500, 20)]
DEFAULT_MODELS = ["1PL", "2PL", "2CLL", "FLEX"]


def create_datasets(person_count, item_count):
    """Return ordinary codes, and variants with a duplicate item or a perfect Guttman pattern."""
    ordinary = generate_codes("2PL", person_count, item_count, seed=1)
    copied = np.column_stack([ordinary[:, :-1], ordinary[:, 0]])
    nearly_copied = np.vstack([ordinary[: person_count // 10], copied[person_count // 10 :]])
    guttman = (ordinary.sum(axis=1)[:, None] > np.arange(item_count)).astype(int)
    return {
        "ordinary": ordinary,
        "copied": copied,
        "nearly copied": nearly_copied,
        "ordered": guttman,
    }


def main(models):
    ogive.fit(generate_codes("2PL", 50, 5, 0))  # excludes compilation and imports from the timings
    rows = []
    for size in SIZES:
        for (dataset, codes), model in itertools.product(create_datasets(*size).items(), models):
            start = get_cpu_seconds()
            diagnostics = ogive.fit(codes, model).diagnostics
            rows.append((size, model, dataset, get_cpu_seconds() - start))
            print(*rows[-1], diagnostics.problems, flush=True)
    table = pd.DataFrame(rows, columns=["size", "model", "data", "seconds"])
    seconds = table.pivot_table("seconds", ["size", "model"], "data")
    print(seconds.div(seconds.pop("ordinary"), axis=0).round(1))


if __name__ == "__main__":
    main(sys.argv[1:] or DEFAULT_MODELS)
