"""A study's tables with its typed description, which is all that text and figures read."""

from functools import cached_property
from typing import Any

from ogive.results.results import Results
from ogive.study.summary.description import StudyDescription


class StudyTables(Results):
    """The tables and description of a study. `StudyResults` adds the report."""

    command = "run"

    @cached_property
    def description(self) -> StudyDescription:
        return StudyDescription.model_validate(self.metadata["plan"])

    @cached_property
    def outcome_factors(self) -> list[str]:
        """The columns that distinguish the rows of one outcome: its options and its category."""
        has_categories = "category" in self.tables.get("outcomes", ())
        other_factors = self.description.condition_factors + self.description.method_factors
        extra = ["category"] if has_categories and "category" not in other_factors else []
        return self.description.outcome_factors + extra

    @staticmethod
    def get_text_columns(metadata: dict[str, Any]) -> list[str]:
        """Return the factors that have text levels, so that "01" and "1" remain distinct."""
        description = StudyDescription.model_validate(metadata["plan"])
        all_levels = [condition.shown for condition in description.conditions]
        all_levels += [variant.levels for variant in description.variants.values()]
        all_levels += [outcome.levels for outcome in description.outcomes.values()]
        names = {
            name
            for levels in all_levels
            for name, level in levels.items()
            if isinstance(level, str)
        }
        if not any("category" in levels for levels in all_levels):
            names.add("category")
        return [*names, *(f"versus_{name}" for name in names)]
