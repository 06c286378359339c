"""The sentences that summarize a study's results."""

import pandas as pd

from ogive.errors import format_list
from ogive.metric_stability.distance import DELTA_CUTOFF
from ogive.study.report.study_tables import StudyTables
from ogive.study.report.table_transforms import (
    BASELINES,
    add_condition_labels,
    add_labels,
    list_outcomes_by_priority,
    pool_differences,
    select_baseline_pairs,
    select_comparable_rows,
    select_main_outcomes,
    split_by_outcome_levels,
)
from ogive.study.summary.description import StudyDescription

MAX_RANKING_COUNT = 8  # of outcomes
MAX_RANKED_LEVEL_COUNT = 4  # of the categories or options of one outcome
# The curves' RMSE has separate sections, and the other measures are not better when lower.
UNRANKED_SUFFIXES = (
    "curves_rmse",
    "bias",
    "coverage",
    "correlation",
    "model_se",
    "se_ratio",
    "empirical_se",
)


def describe_completeness(results: StudyTables) -> list[str]:
    """Describe the fits' convergence, unfinished conditions, skipped outcomes and failures."""
    return [
        *_describe_convergence(results),
        *_describe_progress(results),
        *_describe_skipped_outcomes(results),
        *_describe_unrepeatable_plugins(results),
        *_describe_failures(results),
        *_describe_count(results, "nonconverged", "Not converged, but scored"),
        *_describe_count(results, "warned", "Replications with a warning (see warnings.csv)"),
        *_describe_missed_target(results),
    ]


def _describe_convergence(results: StudyTables) -> list[str]:
    if "diagnostics" not in results.tables:
        return []
    fit_count, passed_count, retried_count = results.diagnostics[
        ["fits", "passed", "retried"]
    ].sum()
    return [
        f"Of {fit_count:,} fits by mcmc, {passed_count:,} ({passed_count / fit_count:.2%}) passed "
        f"every check of the computation, and {retried_count:,} "
        f"({retried_count / fit_count:.1%}) needed a retry."
    ]


def _describe_progress(results: StudyTables) -> list[str]:
    table_names = [name for name in ("outcomes", "rmse", "stability") if name in results.tables]
    if not table_names:
        return []
    table = add_condition_labels(results, results.tables[table_names[0]])
    complete_count = (table.groupby("condition")["pending"].max() == 0).sum()
    condition_count = len(results.description.conditions)
    if complete_count >= condition_count:
        return []
    planned_count = "their" if results.description.target else results.description.replications
    return [
        f"This is a partial run: {complete_count} of {condition_count} conditions have all "
        f"{planned_count} replications. Each table states its counts."
    ]


def _describe_skipped_outcomes(results: StudyTables) -> list[str]:
    sentences = []
    for outcome, missing_fields in results.metadata["skipped"].items():
        sentence = f"In at least one condition the outcome {outcome} scored no method"
        if missing_fields:
            field_names = format_list(map(repr, missing_fields))
            sentence += f", as the estimates or the truth lack {field_names}"
        sentences.append(f"{sentence}.")
    return sentences


def _describe_unrepeatable_plugins(results: StudyTables) -> list[str]:
    return [
        f"The {name} gave different results in two identical calls, so a rerun may not reproduce "
        "them. It keeps state between calls, or has a random generator of its own, which can "
        "repeat the same draws in every process."
        for name in results.metadata["unrepeatable"]
    ]


def _describe_failures(results: StudyTables) -> list[str]:
    if "failures" not in results.tables:
        return []
    return [
        f"Failures (see failures.csv): {len(results.failures):,}.",
        *_describe_count(results, "failed", "Failed replications"),
    ]


def _describe_count(results: StudyTables, column: str, heading: str) -> list[str]:
    """Total the count `column` of every series, taking its worst outcome in each condition."""
    if "outcomes" not in results.tables:
        return []
    # The scales of a method share a label, so this also takes the worse scale.
    groups = add_labels(results, results.outcomes).groupby(["series", "condition"], sort=False)
    totals = groups[[column, "planned"]].max().groupby("series", sort=False).sum()
    totals = totals[totals[column] > 0].sort_values(column, ascending=False, kind="stable")
    counts = [
        f"{series} in {count:,.0f} of {planned_count:,}"
        for series, count, planned_count in totals.itertuples()
    ]
    return [f"{heading}: {format_list(counts, max_count=6, separator='; ')}."] if counts else []


def _describe_missed_target(results: StudyTables) -> list[str]:
    target = results.description.target
    if target is None or "outcomes" not in results.tables:
        return []
    table = add_condition_labels(results, results.outcomes)
    limits = table["outcome"].map(target.mcse).astype(float)
    is_missed = (table["mcse"] > limits) & (table["pending"] == 0)
    if not (count := table.loc[is_missed, "condition"].nunique()):
        return []
    return [
        f"{count} of {len(results.description.conditions)} conditions have not met target_mcse. "
        f"max_replications is {target.max_replications:,}."
    ]


def list_rankings(results: StudyTables) -> dict[str, pd.DataFrame]:
    """Return the comparable rows of each headline outcome, by its label with its levels.

    These are the user-defined outcomes, rejection rates, and every RMSE but that of the curves.
    """
    if "outcomes" not in results.tables:
        return {}
    table = select_main_outcomes(results).dropna(subset="value")
    outcome_rows = dict(list(table.groupby("outcome")))
    outcomes = [
        outcome
        for outcome in list_outcomes_by_priority(results)
        if outcome in outcome_rows and not outcome.endswith(UNRANKED_SUFFIXES)
    ]
    return {
        label: select_comparable_rows(rows, "common_value")
        for outcome in outcomes[:MAX_RANKING_COUNT]
        for label, rows in _select_levels(results, outcome_rows[outcome]).items()
    }


def _select_levels(results: StudyTables, rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Split one outcome by its levels, and keep those with the largest mean, in their order."""
    parts = split_by_outcome_levels(results, rows)
    labels = sorted(parts, key=lambda label: -parts[label]["value"].mean())[:MAX_RANKED_LEVEL_COUNT]
    return {label: part for label, part in parts.items() if label in labels}


def describe_rankings(results: StudyTables) -> list[str]:
    """Order the series on each headline outcome."""
    return [
        _describe_ranking(results.description, label, rows)
        for label, rows in list_rankings(results).items()
    ]


def describe_unranked_outcomes(results: StudyTables) -> list[str]:
    """Return those sentences of `describe_rankings` that say why there is no ranking."""
    return [
        _describe_ranking(results.description, label, rows)
        for label, rows in list_rankings(results).items()
        if rows.empty
    ]


def _describe_ranking(description: StudyDescription, outcome: str, rows: pd.DataFrame) -> str:
    if rows.empty:
        return (
            f"Methods are not ranked on {outcome}, as the tables have no replications that are "
            "common to all of them."
        )
    means = rows.groupby("series")["common_value"].mean().sort_values()
    order = ", lowest first" if len(means) > 1 else ""
    entries = (f"{series}: {mean:.3g}" for series, mean in means.items())
    ranking = format_list(entries, max_count=4, separator="; ")
    return f"Mean {outcome}{_describe_ranking_scope(description, rows)}{order}. {ranking}."


def _describe_ranking_scope(description: StudyDescription, rows: pd.DataFrame) -> str:
    """Return the clause that states which replications or conditions a ranking is based on."""
    counts = rows.groupby("condition")[["common_replications", "planned"]].first()
    condition_count = len(description.conditions)
    if (counts["common_replications"] == counts["planned"]).all():
        if len(counts) < condition_count:
            return f" over the {len(counts)} of {condition_count} conditions that all methods have"
        return f" over the {len(counts)} conditions" if len(counts) > 1 else ""
    scope = f" over the {counts['common_replications'].sum():,} replications that all methods have"
    if condition_count > 1:
        scope += f", in {len(counts)} of {condition_count} conditions"
    return scope


def pool_baseline_differences(results: StudyTables) -> pd.DataFrame:
    """Return the averaging methods' pooled difference from each `baseline` in the curves' RMSE."""
    if "differences" not in results.tables:
        return pd.DataFrame()
    tables = []
    for baseline, baseline_description in BASELINES.items():
        pairs = select_baseline_pairs(results, results.differences, baseline)
        table = pool_differences(results, pairs).dropna()  # a single replication has no SE
        table = table.query("method in ['IA', 'TA', 'FLEX'] and weights != 'stacking'")
        tables.append(table.assign(baseline=baseline_description))
    return pd.concat(tables, ignore_index=True)


def describe_baseline_differences(results: StudyTables) -> list[str]:
    """Compare the averaging methods' RMSE with that of the baselines, on the theoretical scale."""
    return [
        f"{row.series} against {row.baseline}: mean RMSE is "
        f"{abs(row.difference):.4f} {'lower' if row.difference < 0 else 'higher'} "
        f"(SE {row.mcse:.5f}). Of {row.conditions} conditions it is better in {row.lower} "
        f"and worse in {row.higher}, by over two SEs."
        for row in pool_baseline_differences(results).itertuples()
    ]


def describe_required_sample_sizes(results: StudyTables) -> list[str]:
    """State the smallest `n_persons` from which most replications meet the stability cutoff.

    A replication with no estimate counts as unstable, or only easy samples would be judged.
    """
    if "stability" not in results.tables:
        return []
    table = add_condition_labels(results, results.stability).query("abs(theta) <= 2")
    sentences = []
    for (variant, n_items), rows in table.groupby(["variant", "n_items"], sort=False):
        is_stable = rows.groupby("n_persons")["share_stable"].min() > 0.5
        max_unstable_size = max(is_stable.index[~is_stable], default=0)
        sufficient_sizes = is_stable.index[is_stable.index > max_unstable_size]
        if sufficient_sizes.empty:
            size_range = f"only above N = {max_unstable_size:,}, if at all"
        else:
            size_range = f"from N = {sufficient_sizes[0]:,}, among the sizes tried"
        sentences.append(
            f"{variant}, {n_items} items: at each θ from -2 to 2, most replications meet the "
            f"{DELTA_CUTOFF} cutoff {size_range}."
        )
    estimated_count, total_count = table.query("theta == 0")[["estimated", "replications"]].sum()
    if estimated_count < total_count:
        sentences.append(
            f"{total_count - estimated_count:,} of {total_count:,} data sets could not be "
            "estimated. They count as not meeting the cutoff, and are left out of mean Δ."
        )
    return sentences
