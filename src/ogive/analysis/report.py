"""The results of `ogive analyze`, with their summary text and figures."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd

from ogive.analysis.fairness import describe_dif, describe_groups
from ogive.analysis.tables import select_primary_stability
from ogive.errors import UserError, format_list
from ogive.fitting.quadrature import MAX_GRID_ERROR
from ogive.fitting.sampling.sampler import MAX_PARETO_K
from ogive.metric_stability.summary_text import describe_stable_range
from ogive.responses.screening import parse_flags
from ogive.results.migration import has_calibration
from ogive.results.results import Figures, Results
from ogive.scoring import summary_text
from ogive.scoring.calibration import Calibration, describe_partial_tests
from ogive.scoring.calibration_file import (
    NO_CALIBRATION_MESSAGE,
    read_calibration,
    write_calibration,
)
lazy from ogive.analysis import figures
lazy from ogive.metric_stability.figures import DELTA_CAPTION, of_candidates

MIN_ELPD_DIFFERENCE = 4  # the SE of a smaller difference is unreliable
PROBLEM_DESCRIPTIONS = {
    "ess": "too few of its draws are independent, so its curves are less precise than they look",
    "rhat": "its chains disagree, so its estimates may change with the seed",
    "divergences": "the sampler could not follow part of its posterior, often a very steep item",
    "grid": "the integral over ability is not accurate, often because an item is very steep",
    "pareto_k": "a few responses sway it so much that its elpd, and so its weight, is uncertain",
}


@dataclass(frozen=True, eq=False, repr=False)
class AnalysisResults(Results):
    """The results of `ogive.analyze`."""

    command = "analyze"
    _calibration: Calibration | Path | None = None  # a directory is read on use

    @property
    def calibration(self) -> Calibration:
        """The calibration that scores new people."""
        calibration = self._calibration
        if isinstance(calibration, Path):
            calibration = read_calibration(calibration)
        if calibration is None:
            raise UserError(NO_CALIBRATION_MESSAGE)
        return self.annotate_calibration(calibration)

    def annotate_calibration(self, calibration: Calibration) -> Calibration:
        """Return `calibration` with the source and the failed checks of this analysis."""
        cautions = tuple(summary_text.describe_invalidating_failures(self.tables))
        return replace(calibration, source=self.metadata["source"], cautions=cautions)

    def write(self, directory: Path) -> list[Path]:
        paths = [write_calibration(self.calibration, directory)] if self._calibration else []
        return [*super().write(directory), *paths]

    @classmethod
    def load(cls, directory: Path) -> Self:
        results = super().load(directory)
        if not has_calibration(results.metadata):
            return results
        return replace(results, _calibration=directory.absolute())

    def get_overview(self) -> list[str]:
        """Return the sentences that open the report."""
        checks = summary_text.summarize_checks(self.tables)
        groups = self._describe_groups()
        return [*groups, *checks, *self._describe_sum_scores(), self.describe_stability()]

    def _describe_groups(self) -> list[str]:
        if "groups" not in self.tables:
            return []
        dif = [describe_dif(self.dif)] if "dif" in self.tables else self._describe_dif_error()
        return [*dif, describe_groups(self.groups)]

    def _describe_dif_error(self) -> list[str]:
        error = self.metadata.get("dif_error")
        return [f"The items could not be tested for fairness. {error}"] if error else []

    def describe_stability(self) -> str:
        """Return the stable range of the model that gives the scores."""
        reason = summary_text.get_invalidity_reason(self.tables)
        text = describe_stable_range(select_primary_stability(self.stability), reason)
        return text[0].upper() + text[1:]

    def _describe_sum_scores(self) -> list[str]:
        is_complete = self.metadata.get("input", {}).get("omitted") == "wrong"
        if "sum_scores" not in self.tables or is_complete:
            return []
        answered_counts = self.scores["n_answered"][self.scores["n_answered"] > 0]
        return describe_partial_tests(answered_counts.median(), self.items["item"].nunique())

    def get_summary(self) -> list[str]:
        return [*self.get_overview(), self.describe_comparison(), *self.describe_convergence()]

    def get_cautions(self) -> list[str]:
        cautions = summary_text.get_check_cautions(self.tables)
        return cautions + self._describe_dif_error() + self._describe_problems()

    def describe_comparison(self) -> str:
        """Name the model with the highest elpd, and any models that are not clearly worse."""
        models = self.models.sort_values("elpd_loo", ascending=False)
        best_model, other_models = models["model"].iloc[0], models.iloc[1:]
        indistinguishable = other_models["model"][
            -other_models["elpd_diff"] <= (2 * other_models["se_diff"]).clip(MIN_ELPD_DIFFERENCE)
        ]
        text = f"{best_model} predicts left-out responses best"
        if other_models.empty:
            return f"{best_model} is the only model, so there is none to compare it with."
        if indistinguishable.empty:
            return f"{text}, by more than two standard errors."
        return f"{text}, but the data cannot tell it from {format_list(indistinguishable)}."

    def _describe_problems(self) -> list[str]:
        models_by_problem = defaultdict(list)
        for row in self.models.itertuples():
            for problem in parse_flags(row.problems):
                models_by_problem[problem].append(row.model)
        return [
            f"Take care with {format_list(models)}: {PROBLEM_DESCRIPTIONS[problem]}."
            for problem, models in models_by_problem.items()
        ]

    def describe_convergence(self) -> list[str]:
        """Return the failed MCMC diagnostics, or a statement that all of them passed."""
        return self._describe_problems() or [
            f"The computation converged (R-hat up to {self.models['rhat'].max():.3f}, and at least "
            f"{self.models['ess'].min():,.0f} effective draws). That says nothing of how well the "
            "models suit the data."
        ]

    def describe_shapes(self) -> list[str]:
        """Describe FLEX's test-level guessing, slipping and asymmetry."""
        if "FLEX" not in set(self.models["model"]):
            return []
        test_parameters = self.parameters.query("model == 'FLEX' and item == ''").set_index(
            "parameter"
        )
        templates = {
            "guessing": "The weakest people score on {estimate:.0%} of the binary items "
            "(guessing; 95% interval {lower:.0%} to {upper:.0%}).",
            "slipping": "The ablest people miss {estimate:.0%} of the binary items (slipping; "
            "{lower:.0%} to {upper:.0%}).",
            "asymmetry": "The items' mean asymmetry is {estimate:.2f} ({lower:.2f} to "
            "{upper:.2f}). At 1 curves start slowly and level off sharply; at -1, the reverse.",
        }
        return [
            template.format(**test_parameters.loc[name])
            for name, template in templates.items()
            if name in test_parameters.index
        ]

    def get_template_context(self) -> dict[str, Any]:
        models = self.models.sort_values("elpd_loo", ascending=False)
        for kind, rows in self.weights.query("level == 'test'").groupby("weights"):
            models[kind] = models["model"].map(rows.set_index("model")["weight"])
        primary_model = self.metadata["lead"]
        choices = self.tables.get("choices", pd.DataFrame(columns=["item"]))
        flagged_items = self.items["item"][self.items["flag"] != ""]
        return {
            "models": models,
            "primary_model": primary_model,
            "items": self.items[self.items["model"] == primary_model],
            "choices": choices[choices["item"].isin(flagged_items)],
            "max_grid_error": MAX_GRID_ERROR,
            "max_pareto_k": MAX_PARETO_K,
            "flags": summary_text.describe_item_flags(self.tables),
        }

    def draw_figures(self) -> Figures:
        caption = "Each item's fitted curves, against kernel curves that assume no shape."
        yield "curves", caption, figures.curves(self)
        if "dif_curves" in self.tables:
            caption = "Each flagged item's curve in each group, over that group's mean ± 2 SDs."
            yield "dif", caption, figures.dif_curves(self)
        if "information" in self.tables:
            caption = "How precise a score is along the scale, and where the people are."
            yield "precision", caption, [figures.precision(self)]
        if len(self.weights):
            yield "weights", "The weight that each candidate earns.", figures.item_weights(self)
        if len(self.models) > 1:
            best_model = figures.get_best_model(self)
            caption = (
                f"Each model's and each average's curve, minus that of {best_model}, which has the "
                "best elpd"
            )
            yield "departures", f"{caption}.", figures.departures(self)
            item = self.metadata.get("focus") or self._find_max_disagreement_item()
            yield "departures_one_item", f"{caption}, for {item}.", figures.departures(self, [item])
        caption = (
            f"Metric stability of each model, and of the test-level average, TA. {DELTA_CAPTION}"
        )
        yield "stability", caption, [of_candidates(self)]

    def _find_max_disagreement_item(self) -> str:
        """Return the item with the largest SD of a probability across the models."""
        table = self.curves[self.curves["method"].isin(self.models["model"])]
        by_point = table.groupby(["item", "category", "scale", "quantile"])
        return by_point["probability"].std().fillna(0).idxmax()[0]
