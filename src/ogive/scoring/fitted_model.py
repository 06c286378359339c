"""The return value of `ogive.fit`."""

from collections.abc import Sequence
from dataclasses import fields, replace
from functools import cached_property

import pandas as pd

from ogive.dif.detection import detect_dif
from ogive.fitting.fit import Fit
from ogive.scoring.assessment import run_model_checks
from ogive.scoring.calibration import Calibration, build_score_columns
from ogive.scoring.component import Component
from ogive.scoring.parameter_table import build_parameter_table
from ogive.seeds import create_rng


class FittedModel(Fit):
    """A fit of real responses, with model checks and a calibration for scoring."""

    @classmethod
    def from_fit(cls, fit: Fit) -> FittedModel:
        return cls(**{field.name: getattr(fit, field.name) for field in fields(Fit)})

    @cached_property
    def calibration(self) -> Calibration:
        """The calibration that scores new people.

        Under mml and map, their `sd` treats the item parameters as known.
        """
        return replace(Calibration.from_fit(self), theta_sd=self.theta_sd)

    @cached_property
    def checks(self) -> pd.DataFrame:
        """The model checks, with the columns of the `checks` table of `ogive.analyze`."""
        return run_model_checks(self.responses, self, create_rng("checks")).checks

    @cached_property
    def parameters(self) -> pd.DataFrame:
        """A row for each item and parameter: `estimate`, `se`, and a 95% `lower` and `upper`."""
        return build_parameter_table(self)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row for each person in the sample: `id`, `theta` (EAP) and its posterior `sd`."""
        moments = Component.from_draws(self).compute_moments(self.patterns)
        table = pd.DataFrame(
            {"id": self.responses.ids, **build_score_columns(moments, theta_sd=self.theta_sd)}
        )
        return table.assign(group=self.responses.groups) if self.group_estimates else table

    @cached_property
    def groups(self) -> pd.DataFrame:
        """A row for each group: `group`, `n_persons`, `mean`, `mean_se`, `sd` and `sd_se`.

        The first group in sorted order is N(0, 1). Under the Rasch model its SD is estimated.
        """
        return self.get_group_estimates().build_table(self.responses)

    def test_dif(
        self, test: str = "score", anchors: str | Sequence[str] = "purified"
    ) -> pd.DataFrame:
        """Test each item for differential item functioning between the groups.

        Args:
            test: `score`, `lrt`, or for two groups and binary items `mantel_haenszel`.
            anchors: The items that put the groups on one scale: `purified`, `all` (every other
                item), or a list of item names, which are then not tested.

        Returns:
            A row for each item: `statistic`, `df`, `p_value`, `p_adjusted` (Benjamini-Hochberg),
            `effect_size`, the focal `group` that has it, and whether the item is an `anchor`.
        """
        return detect_dif(self, test, anchors)

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n{self.responses!r}"
