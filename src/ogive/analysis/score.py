"""`ogive score`: apply a calibration to a new group, and summarize the result."""

from typing import Any

import numpy as np

from ogive.reader.options import parse_input_options
from ogive.results.results import Results
from ogive.scoring.calibration import Calibration
from ogive.scoring.summary_text import (
    GROUP_FIT_CHECKS,
    describe_group_misfit,
    format_time_prefix,
    get_failed_checks,
    get_times,
)


class ScoreResults(Results):
    """The results of `ogive.score`. Every table except `scores` is optional."""

    command = "score"

    def get_summary(self) -> list[str]:
        return [*self.get_cautions(), self._describe_scores(), *self._describe_populations()]

    def get_cautions(self) -> list[str]:
        return [*describe_group_misfit(self.tables), *self.metadata["cautions"]]

    def _describe_scores(self) -> str:
        sds = self.scores["sd"][self.scores["n_answered"] > 0]
        if "time" in self.scores:
            subject = "row is" if len(sds) == 1 else "rows are"
        else:
            subject = "person is" if len(sds) == 1 else "people are"
        source = self.metadata["calibration"]
        text = f"{len(sds):,} {subject} scored under the calibration of {source}."
        if len(sds):
            text += f" A typical score has an SD of {sds.median():.2f}."
        if empty_count := len(self.scores) - len(sds):
            text += f" Rows with no responses, which do not count: {empty_count:,}."
        return text

    def _describe_populations(self) -> list[str]:
        if "population" not in self.tables:
            return []
        label = self.metadata.get("reference_group")
        reference = f"the calibration's group '{label}'" if label else "the calibration sample"
        misfit_times = get_times(get_failed_checks(self.tables, *GROUP_FIT_CHECKS))
        return [
            format_time_prefix(time)
            + _describe_population(row, time not in misfit_times, reference)
            for time, row in zip(
                get_times(self.population), self.population.itertuples(), strict=True
            )
        ]


def _describe_population(row: Any, fits_calibration: bool, reference: str) -> str:
    if np.isnan(row.mean):
        if row.n_persons > 1:
            cause = "all or nearly all responses are at an end of the scale"
        else:
            cause = "fewer than two people responded"
        return f"The group's mean and SD cannot be estimated, as {cause}."
    estimate = f"is {row.mean:.2f} (SE {row.mean_se:.2f}), with an SD of {row.sd:.2f}"
    if not fits_calibration:
        return f"Do not use the scores or the group's mean θ, which {estimate}, until they fit."
    return f"The group's mean θ {estimate}, where {reference} has 0 and 1."


def run_scoring(calibration: Calibration, data: Any, **options: Any) -> ScoreResults:
    """Score `data`, read with the input `options`, without issuing warnings."""
    input_options = parse_input_options(options)
    group = calibration.score_group(data, input_options)
    metadata = {
        "read": repr(group.responses).splitlines(),
        "cautions": group.cautions,
        "calibration": calibration.source,
        **input_options.to_metadata(data),
    }
    if calibration.group_labels:
        metadata["reference_group"] = calibration.group_labels[0]
    return ScoreResults(group.tables, metadata)
