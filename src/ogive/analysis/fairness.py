"""The DIF tables of `ogive analyze --group`, and the sentences that summarize groups and DIF."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ogive.dif.detection import detect_dif, estimate_group_curves
from ogive.errors import EstimationError, format_list
from ogive.fitting.estimators import FitSettings, fit_model
from ogive.fitting.fit import Fit
from ogive.fitting.groups import get_presented_mask
from ogive.models.catalogue import FLEX
from ogive.responses.screening import format_flags, parse_flags
from ogive.scoring.summary_text import Tables

FALSE_DISCOVERY_RATE = 0.05
CURVE_Z = np.linspace(-2, 2, 21)  # each group's curve spans its mean ± 2 SDs


@dataclass(frozen=True, eq=False)
class DifAnalysis:
    tables: Tables  # `dif`, and `dif_curves` if an item is flagged
    error: str = ""  # why there are no tables

    def flag_items(self, items: pd.DataFrame) -> pd.DataFrame:
        """Return `items`, which has a row for each item, with the flag `dif` added."""
        if "dif" not in self.tables:
            return items
        cells = zip(items["flag"], self.tables["dif"]["flag"], strict=True)
        flags = [format_flags(parse_flags(old) + parse_flags(new)) for old, new in cells]
        return items.assign(flag=flags)


def analyze_dif(primary_fit: Fit) -> DifAnalysis:
    """Test every item under FLEX. A failure is returned, so that it costs no other result."""
    if primary_fit.group_estimates is None:
        return DifAnalysis({})
    fit = primary_fit
    try:
        if fit.model is not FLEX:
            fit = fit_model(fit.responses, FLEX, FitSettings("map"), seed=0)
        table = detect_dif(fit)
        is_flagged = (table["p_adjusted"] <= FALSE_DISCOVERY_RATE).to_numpy()
        tables = {"dif": table.assign(flag=np.where(is_flagged, "dif", ""))}
        if is_flagged.any():
            tables["dif_curves"] = _build_curve_table(fit, table, np.flatnonzero(is_flagged))
    except EstimationError as error:
        return DifAnalysis({}, str(error))
    return DifAnalysis(tables)


def _build_curve_table(fit: Fit, dif: pd.DataFrame, item_indices: np.ndarray) -> pd.DataFrame:
    """Return the expected score of each of `item_indices`, in each group that answered it."""
    responses, tables = fit.responses, []
    presented_mask = get_presented_mask(responses)
    is_freed = dif["p_value"].notna() & ~dif["anchor"]
    curves = estimate_group_curves(fit, sorted({*np.flatnonzero(is_freed), *item_indices}))
    for item in item_indices:
        for group in np.flatnonzero(presented_mask[:, item]):
            theta = curves.means[group] + curves.sds[group] * CURVE_Z
            scores = curves.compute_expected_scores(item, theta)[group]
            labels = {"item": responses.items[item], "group": responses.group_labels[group]}
            tables.append(pd.DataFrame({**labels, "theta": theta, "expected_score": scores}))
    return pd.concat(tables, ignore_index=True)


def describe_groups(groups: pd.DataFrame) -> str:
    reference, *focal_groups = groups.itertuples()
    means = (f"'{row.group}' {row.mean:.2f} (SE {row.mean_se:.2f})" for row in focal_groups)
    return (
        f"Group '{reference.group}' has a mean θ of 0 and an SD of 1. "
        f"The other groups' means: {format_list(means)}."
    )


def describe_dif(dif: pd.DataFrame) -> str:
    """Say whether any item is unfair, and how many could be tested."""
    tested_count, flagged = int(dif["p_value"].notna().sum()), dif[dif["flag"] != ""]
    if not tested_count:
        return "No item could be tested for fairness: too few are common to the groups."
    scope = (
        ""
        if tested_count == len(dif)
        else f" Only {tested_count} of the {len(dif)} items could be tested."
    )
    if flagged.empty:
        return f"No item is shown to be unfair between the groups.{scope}"
    entries = (
        f"{row.item} ({row.effect_size:+.0%} for '{row.group}')"
        for row in flagged.sort_values("effect_size", key=abs, ascending=False).itertuples()
    )
    return (
        "These items are unfair: at equal ability, the expected score differs between the groups "
        f"by this share of the item's range: {format_list(entries)}.{scope}"
    )
