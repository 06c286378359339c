"""The tables of `ogive analyze`. docs/outputs.md lists their columns."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import pandas as pd

from ogive.fitting.fit import Fit
from ogive.fitting.loo import compute_elpd_gaps
from ogive.methods.estimate import Estimate
from ogive.methods.evidence import Evidence, stack_elpd
from ogive.models.catalogue import FLEX
from ogive.models.items import get_entry_indices
from ogive.results.concatenation import concat_with_key
from ogive.scoring.information import find_half_probability_points
from ogive.scoring.parameter_table import build_parameter_table


def build_curve_table(estimates: Sequence[Estimate], evidence: Evidence) -> pd.DataFrame:
    """Return a row for each estimate, item, category and ability quantile."""
    item_indices, categories = get_entry_indices(evidence.responses.n_categories)
    quantile_count = len(evidence.quantiles)
    index_columns = {
        "item": np.repeat(np.array(evidence.responses.items)[item_indices], quantile_count),
        "category": np.repeat(categories, quantile_count),
        "quantile": np.tile(evidence.quantiles, len(item_indices)),
    }
    tables = []
    for estimate in estimates:
        series_columns = dict(zip(("method", "weights", "scale"), estimate.series, strict=True))
        table = pd.DataFrame(series_columns | index_columns)
        for name in ("probability", "lower", "upper"):
            values = getattr(estimate.curves, name)
            table[name] = np.nan if values is None else values.T.ravel().astype(float)
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def build_weight_table(evidence: Evidence) -> pd.DataFrame:
    """Return each candidate's weights. Test-level rows have an empty `item`."""
    rows = [
        (level, item, kind, model, weight)
        for (level, kind), matrix in evidence.weights.items()
        for item, row in zip(
            evidence.responses.items if level == "item" else [""], matrix, strict=False
        )
        for model, weight in zip(evidence.models, row, strict=True)
    ]
    return pd.DataFrame(rows, columns=["level", "item", "weights", "model", "weight"])


def build_model_table(fits: dict[str, Fit]) -> pd.DataFrame:
    """Return each model's elpd, sample size and MCMC diagnostics."""
    rows = []
    gaps, gap_ses = compute_elpd_gaps(stack_elpd(fits))
    for (name, fit), gap, gap_se in zip(fits.items(), gaps, gap_ses, strict=True):
        if fit.diagnostics is None:
            raise ValueError(f"fits[{name!r}] has estimator {fit.estimator!r}; expected 'mcmc'.")
        loo, observed = fit.loo(), fit.responses.observed
        rows.append(
            {
                "model": name,
                "elpd_loo": loo.elpd_loo,
                "se": loo.se,
                "elpd_diff": 0 - gap,  # -gap would be -0.0 for the best model
                "se_diff": gap_se,
                "n_persons": observed.shape[0],
                "n_items": observed.shape[1],
                "n_responses": observed.sum(),
                **asdict(fit.diagnostics),
            }
        )
    return pd.DataFrame(rows)


def build_item_table(
    fits: dict[str, Fit], weights: np.ndarray | None, item_checks: pd.DataFrame
) -> pd.DataFrame:
    """Return a row for each item and model.

    `weights` is (item, candidate), where the candidates are `fits` without FLEX. `item_checks` is
    `Assessment.items`.
    """
    responses = next(iter(fits.values())).responses
    item_columns = {}  # the same under every model
    if weights is not None:
        links = np.array([fit.model.link.name for name, fit in fits.items() if name != FLEX.name])
        for link in dict.fromkeys(["CLL", "logistic", "NLL", *links]):
            item_columns[f"weight_{link}"] = weights[:, links == link].sum(axis=1)
    mean_codes = responses.codes.mean(axis=0, where=responses.observed)
    item_columns |= {
        "n_categories": responses.n_categories,
        "n_answered": responses.observed.sum(axis=0),
        "proportion_correct": mean_codes / (responses.n_categories - 1),
    }
    table = pd.concat(_summarize_items(fit) for fit in fits.values())
    table = table.join(pd.DataFrame(item_columns)).join(item_checks.drop(columns="item"))
    return table.fillna({"shape": ""}).sort_index(kind="stable").reset_index(drop=True)


def _summarize_items(fit: Fit) -> pd.DataFrame:
    """Return each item's location, and its parameters with their 95% intervals."""
    lower, upper = fit.mixture.compute_range(6) if fit.mixture else (-6, 6)
    theta, max_codes = np.linspace(lower, upper, 61), fit.responses.n_categories - 1
    curves = fit.items.thin(100).as_float32().compute_curves(theta.astype(np.float32))
    expected_scores = np.add.reduceat(curves.mean(axis=0), max_codes.cumsum() - max_codes, axis=1)
    table = pd.DataFrame({"item": fit.responses.items, "model": fit.model.name})
    table["location"] = find_half_probability_points(theta, expected_scores / max_codes)
    summaries = fit.summarize_parameters(standardized=True)
    for name in ("a", "b", *(parameter.name for parameter in fit.model.extra)):
        estimate, _, lower, upper = summaries[name]
        table[name], table[f"{name}_lower"], table[f"{name}_upper"] = estimate, lower, upper
    if "asymmetry" in summaries:
        table["shape"] = list(
            map(describe_shape, table["asymmetry_lower"], table["asymmetry_upper"], strict=True)
        )
    return table


def describe_shape(lower: float, upper: float) -> str:
    """Classify the 95% interval of FLEX's asymmetry, which is 1 for CLL and -1 for NLL."""
    if lower > 0:
        return "slow start, sharp top"
    if upper < 0:
        return "sharp start, slow top"
    return "symmetric" if max(-lower, upper) < 0.5 else "unclear"


def combine_parameter_tables(fits: dict[str, Fit]) -> pd.DataFrame:
    """Return every model's parameters, and the mean over items of each extra parameter.

    Test-level parameters and means have an empty `item`.
    """
    tables = {}
    for name, fit in fits.items():
        table, mean_rows = build_parameter_table(fit), []
        for parameter in fit.model.extra:
            is_applicable = parameter.applies_to(fit.responses.n_categories)
            if is_applicable.any():
                means = fit.draws[parameter.name][..., is_applicable].mean(axis=2)
                lower, upper = np.quantile(means, [0.025, 0.975])
                mean_rows.append(("", parameter.name, means.mean(), means.std(), lower, upper))
        if mean_rows:
            table = pd.concat([table, pd.DataFrame(mean_rows, columns=table.columns)])
        tables[name] = table
    return concat_with_key(tables, "model")


def select_primary_stability(stability: pd.DataFrame) -> pd.DataFrame:
    """Return the optimization-strategy rows of the first model, which gives the scores."""
    rows = stability.query("strategy == 'optimization'")
    return rows[rows["model"] == rows["model"].iloc[0]]


def build_information_table(stability: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    """Return the standard error at each theta, and the number of people nearest to that theta."""
    rows = select_primary_stability(stability)
    theta = rows["theta"].to_numpy()
    person_theta = scores["theta"][scores["n_answered"] > 0]
    bin_indices = np.digitize(person_theta, (theta[1:] + theta[:-1]) / 2)
    person_counts = np.bincount(bin_indices, minlength=len(theta))
    return pd.DataFrame(
        {"theta": theta, "se": rows["expected_se"].to_numpy(), "people": person_counts}
    )
