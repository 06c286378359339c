"""The results of `ogive run`, with their summary, report and figures."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd

from ogive.atomic import write_text
from ogive.results.record import LATEX_FILE, REPLICATIONS_FILE
from ogive.results.results import Figures
from ogive.study.report import ademp, headline, report_tables, summary_text, table_transforms
from ogive.study.report.study_tables import StudyTables
from ogive.study.report.tabulation import Factors, tabulate_outcome
from ogive.study.report.text_table import TextTable
lazy from ogive.study.report.report_figures import draw_report_figures


@dataclass(frozen=True, eq=False, repr=False)
class StudyResults(StudyTables):
    """The results of a study."""

    _directory: Path = Path()

    @classmethod
    def load(cls, directory: Path) -> Self:
        return replace(super().load(directory), _directory=directory.absolute())

    @property
    def replications(self) -> pd.DataFrame:
        """Every score of every replication. It is read on access, as it may be large."""
        path = self._directory / REPLICATIONS_FILE
        if not path.exists():
            raise AttributeError("replications")
        return pd.read_parquet(path)

    def tabulate(
        self,
        outcome: str,
        rows: Factors | None = None,
        columns: Factors = "method",
        cells: str = "text",
        digits: int | None = None,
    ) -> pd.DataFrame:
        """Return one outcome as a table, for pandas' `to_latex` or `to_markdown`.

        A factor of the data that is not named is averaged over, in the conditions where all methods
        have a value. Methods, items, categories and outcomes' options are never averaged over: they
        are added to the table if they vary. The scale is the theoretical one.

        Args:
            outcome: A name in the table `outcomes` or `item_outcomes`.
            rows: A factor or a list of them, which may include `item`. By default, all that vary.
            columns: Likewise. `method` is labeled with any of its options that are not named.
            cells: `text`, such as `0.051 (0.005)`, which ends with the `[count]` of replications
                if they are fewer than planned; or the numbers `value` or `mcse`. The factors'
                levels are likewise text or numbers.
            digits: Decimals of the text. By default, those that the Monte Carlo SEs support.
        """
        return tabulate_outcome(self, outcome, rows, columns, cells, digits)

    @cached_property
    def _outcome_tables(self) -> dict[str, TextTable]:
        """The tables that both the report and tables.tex show."""
        return report_tables.format_outcome_tables(self)

    def get_summary(self) -> list[str]:
        return [
            *summary_text.describe_completeness(self),
            *summary_text.describe_baseline_differences(self),
            *summary_text.describe_rankings(self),
            *summary_text.describe_required_sample_sizes(self),
        ]

    def draw_figures(self) -> Figures:
        return draw_report_figures(self)

    def write_extra_files(self, directory: Path) -> list[Path]:
        if "outcomes" not in self.tables:
            return []
        text = report_tables.format_latex_tables(self, self._outcome_tables)
        write_text(directory / LATEX_FILE, text)
        return [directory / LATEX_FILE]

    def get_template_context(self) -> dict[str, Any]:
        """Return the variables of run.html. Those derived from an absent table are undefined."""
        context: dict[str, Any] = {
            "description": self.description,
            "headline_sentences": [
                *summary_text.describe_completeness(self),
                *summary_text.describe_unranked_outcomes(self),
                *summary_text.describe_required_sample_sizes(self),
            ],
            "headline_tables": headline.build_headline_tables(self),
            "design_sections": ademp.describe_study(self),
            "design_table": ademp.build_factor_table(self.description),
            "sample_size_sentences": summary_text.describe_required_sample_sizes(self),
        }
        if "outcomes" in self.tables:
            context["outcome_tables"] = self._outcome_tables
            context["variance_shares"] = table_transforms.build_variance_shares_table(self)
            context["count_table"] = ademp.build_count_table(self)
            context["precision_text"] = ademp.describe_precision(self)
        if "rmse" in self.tables:
            context["accuracy"] = report_tables.build_accuracy_table(self)
        if "differences" in self.tables:
            context["pairs"] = table_transforms.pool_differences(self, self.differences)
            context["baseline_tables"] = report_tables.build_baseline_tables(self)
        if "diagnostics" in self.tables:
            context["convergence"] = report_tables.build_convergence_table(self)
        for name in {"failures", "shortfalls", "warnings"}.intersection(self.tables):
            context[name] = table_transforms.add_condition_labels(
                self, self.tables[name], include_method_factors=True
            )
        return context
