"""Compare results/paper with the published values, and draw docs/replication.png."""

import argparse

import numpy as np
import pandas as pd
from common import BENCHMARK_DIRECTORY, PROJECT_ROOT

import ogive
from ogive.averaging.weights import format_series_name
from ogive.results import style
from ogive.study.report import figures
from ogive.study.report.table_transforms import add_reversed_pairs, pool_differences

FACTORS = ["generator", "n_persons", "n_items"]
# The published claims, as (method, weights, versus_method, versus_weights).
COMPARISONS = [
    ("IA", "bma+", "TA", "stacking"),
    ("IA", "bma+", "TA", "bma+"),
    ("TA", "stacking", "MS", "stacking"),
    ("TA", "stacking", "KS", ""),
    ("IA", "bma+", "IA", "stacking"),
    ("TA", "bma+", "TA", "stacking"),
    *((method, "bma+", baseline, "") for baseline in ("2PL", "EQ") for method in ("IA", "TA")),
]


def join_published(table, name, column):
    """Add to `table` the `column` of published/`name`.csv, and the difference from it."""
    published = pd.read_csv(BENCHMARK_DIRECTORY / "published" / f"{name}.csv")
    joined = table.merge(published.fillna({"weights": ""}).rename(columns={column: "published"}))
    difference = joined[column] - joined["published"]
    tolerance = 3 * np.sqrt(2) * joined["mcse"]  # both values have the same Monte Carlo error
    return joined.assign(difference=difference, agrees=difference.abs() <= tolerance)


def compute_symmetry_z_scores(joined, column):
    """Return z for GLL_ua at quantile q minus GLL_la at 1 - q, which are equal by symmetry."""
    keys = ["n_persons", "n_items", "method", "weights", "quantile"]
    lower, upper = (joined[joined["generator"] == name] for name in ("GLL_la", "GLL_ua"))
    lower = lower.assign(quantile=(1 - lower["quantile"]).round(1)).set_index(keys)
    upper = upper.set_index(keys)
    return (upper[column] - lower[column]) / np.hypot(upper["mcse"], lower["mcse"])


@style.apply_style()
def write_overlay_figure(results, joined):
    def draw_panel(ax, table):
        legend = figures.draw_quantile_panel(results, "rmse", ax, table)
        for (method, weights), rows in table.groupby(["method", "weights"]):
            (legend[f"{format_series_name(method, weights)}, published"],) = ax.plot(
                rows["quantile"], rows["published"], ":", color=style.COLORS[method]
            )
        return dict(sorted(legend.items()))

    (figure,) = figures.draw_by_condition(results, joined, draw_panel, style.QUANTILE_LABEL, "RMSE")
    (PROJECT_ROOT / "docs/replication.png").write_bytes(style.render_png(figure))


def print_rmse_differences(joined):
    print(f"{joined['agrees'].sum()} of {len(joined)} values are within tolerance.")
    print(f"Mean difference: {joined['difference'].mean():+.5f}")
    for key in ("method", "generator"):
        print(joined.groupby(key)[["rmse", "published", "difference", "agrees"]].mean().round(4))
    mismatches = joined.loc[
        ~joined["agrees"], [*FACTORS, "method", "quantile", "difference", "mcse"]
    ]
    print(mismatches.round(4).to_string())
    for column in ("rmse", "published"):
        z = compute_symmetry_z_scores(joined, column).abs()
        print(f"{column}: {(z > 3).sum()} of {len(z)} symmetry |z| exceed 3; maximum {z.max():.1f}")


def print_weight_differences(weights):
    joined = join_published(weights, "weights", "mean_weight")
    groups = joined.assign(error=joined["difference"].abs()).groupby(["level", "weights"])
    summary = groups.agg(mean=("error", "mean"), max=("error", "max"), agrees=("agrees", "mean"))
    print(summary.round(3))


def print_method_comparisons(results):
    pairs = pool_differences(results, add_reversed_pairs(results.differences))
    pairs = pairs.query("scale == versus_scale == 'theoretical'")
    pairs = pairs.set_index(["method", "weights", "versus_method", "versus_weights"])
    print(pairs.loc[COMPARISONS, ["difference", "mcse", "lower", "higher"]].round(5).to_string())


def report_sampled_loo(results):
    outcomes = results.outcomes.rename(columns={"value": "mean_weight"})
    outcomes[["level", "model"]] = outcomes["outcome"].str.split(expand=True)
    for method, weights in outcomes.groupby("method"):
        print(f"With ability {method}")
        print_weight_differences(weights)


def report_paper_study(results):
    joined = join_published(results.rmse, "rmse", "rmse")
    print_rmse_differences(joined)
    print_weight_differences(results.weights)
    print_method_comparisons(results)
    write_overlay_figure(results, joined)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", nargs="?", default=PROJECT_ROOT / "results/paper")
    parser.add_argument("--sampled-loo", action="store_true", help="for sampled-loo/study.yaml")
    arguments = parser.parse_args()
    report = report_sampled_loo if arguments.sampled_loo else report_paper_study
    report(ogive.load(arguments.directory))


if __name__ == "__main__":
    main()
