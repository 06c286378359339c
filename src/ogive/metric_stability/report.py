"""The results of `ogive stability`, with their summary text and figures."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import pandas as pd

from ogive.metric_stability.distance import DELTA_CUTOFF
from ogive.metric_stability.summary_text import describe_stable_range, summarize_ranges
from ogive.results.results import Figures, Results
from ogive.scoring import summary_text
lazy from ogive.metric_stability import figures

KEY_COLUMNS = ["model", "estimator", "time", "strategy"]
MAX_OVERVIEW_ANALYSES = 4  # with more, the report shows the stable ranges as a table


@dataclass(frozen=True, eq=False)
class StrategyAnalysis:
    """The rows of the `stability` table for one fit and one strategy."""

    model: str
    estimator: str
    time: str
    strategy: str
    rows: pd.DataFrame
    invalidity_reason: str  # empty unless a failed check rules out any stable range

    def describe_range(self) -> str:
        label = _format_fit_label(self.model, self.estimator, self.time)
        return (
            f"{label} ({self.strategy}): {describe_stable_range(self.rows, self.invalidity_reason)}"
        )

    def build_table_row(self) -> dict[str, str]:
        ranges = summarize_ranges(self.rows)
        if self.invalidity_reason:
            ranges = replace(
                ranges, stable=f"not claimed: {self.invalidity_reason}", flat="", coverage=""
            )
        return {name: getattr(self, name) for name in KEY_COLUMNS} | asdict(ranges)


class StabilityResults(Results):
    """The results of `ogive.stability`."""

    command = "stability"

    def get_summary(self) -> list[str]:
        ranges = [analysis.describe_range() for analysis in self._iter_analyses()]
        return [
            *summary_text.summarize_checks(self.tables),
            *ranges,
            *self._describe_fit_problems(),
        ]

    def get_cautions(self) -> list[str]:
        return summary_text.get_check_cautions(self.tables) + self._describe_fit_problems()

    def _describe_fit_problems(self) -> list[str]:
        fits = self.fits.query("message != ''").itertuples()
        return [
            f"{_format_fit_label(fit.model, fit.estimator, fit.time)}: {fit.message}"
            for fit in fits
        ]

    def _iter_analyses(self) -> Iterator[StrategyAnalysis]:
        two_tier_times = self.metadata["settings"]["two_tier_times"]
        for key, rows in self.stability.groupby(KEY_COLUMNS, sort=False):
            model, estimator, time, strategy = key
            times = two_tier_times[time] if model == "two-tier" else [time]
            reason = summary_text.get_invalidity_reason(self.tables, times)
            yield StrategyAnalysis(model, estimator, time, strategy, rows, reason)

    def get_template_context(self) -> dict[str, Any]:
        ranges = pd.DataFrame(analysis.build_table_row() for analysis in self._iter_analyses())
        has_range_table = len(ranges) > MAX_OVERVIEW_ANALYSES
        if has_range_table:
            overview = [*summary_text.summarize_checks(self.tables), *self._describe_fit_problems()]
        else:
            overview = self.get_summary()
        return {
            "ranges": ranges,
            "has_range_table": has_range_table,
            "overview": overview,
            "cutoff": DELTA_CUTOFF,
            "flags": summary_text.describe_item_flags(self.tables),
        }

    def draw_figures(self) -> Figures:
        yield (
            "stability",
            f"Median Δ over the trait. {figures.DELTA_CAPTION}",
            figures.by_time(self),
        )
        caption = (
            "Median Δ measures error in the metric, and the expected standard error measures error "
            "in one person's score. Read them together."
        )
        name = "longitudinal" if "two-tier" in set(self.stability["model"]) else "standard_error"
        yield name, caption, [figures.with_standard_error(self)]


def _format_fit_label(model: str, estimator: str, time: str) -> str:
    return f"{model} by {estimator}" + (f" at time {time}" if time else "")
