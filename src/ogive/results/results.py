"""The base class of a command's tables and metadata, in memory and on disk."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import pandas as pd
lazy from matplotlib.figure import Figure

from ogive.results.migration import upgrade_metadata, upgrade_results
from ogive.results.record import TABLES, read_record, write_record
from ogive.results.tables import get_table_path, read_table, write_tables
lazy from ogive.results.pages import render_template
lazy from ogive.results.publish import save_results

type Figures = Iterator[tuple[str, str, list[Figure]]]  # the name, caption and pages of a figure


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """The return value of a call or of `ogive.load`. Each table is an attribute, such as `.items`.

    Printing it shows the command's summary, and `ogive.plots` draws it.
    """

    command: ClassVar[str]
    tables: dict[str, pd.DataFrame]
    metadata: dict[str, Any]  # the settings, the seed and a description of the input

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name not in vars(self).get("tables", {}):
            raise AttributeError(f"These results have no table '{name}'.")
        return self.tables[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.tables]

    def get_summary(self) -> list[str]:
        """Return the findings as sentences, in decreasing order of importance."""
        return []

    def get_cautions(self) -> list[str]:
        """Return the sentences of the summary without which the tables would be misleading."""
        return []

    def draw_figures(self) -> Figures:
        """Yield the report's figures. Subclasses import plotting code lazily, as it is slow."""
        yield from ()

    def get_template_context(self) -> dict[str, Any]:
        """Return the variables that the report's template needs in addition to the tables."""
        return {}

    def write_extra_files(self, directory: Path) -> list[Path]:
        """Write the files that accompany the report, and return their paths."""
        return []

    def save(self, folder: str | Path) -> None:
        """Write the tables, the figures and report.html to `folder`, as the command does."""
        save_results(self, Path(folder))

    def write(self, directory: Path) -> list[Path]:
        """Write run.json and the tables, and return their paths."""
        content = self.metadata | {"tables": list(self.tables)}
        record_path = write_record(directory, self.command, content)
        return [record_path, *write_tables(directory, self.tables)]

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Read the results in `directory`, and upgrade them to the current format."""
        metadata = read_record(directory, cls.command)
        del metadata["command"]
        upgrade_metadata(cls.command, metadata)
        names = TABLES[cls.command]
        existing_names = [name for name in names if get_table_path(directory, name).exists()]
        stored_names = metadata.get("tables", existing_names)
        text_columns = cls.get_text_columns(metadata)
        tables = {
            name: read_table(directory, name, text_columns)
            for name in names
            if name in stored_names
        }
        upgrade_results(cls.command, metadata, tables)
        return cls(tables, metadata)

    @staticmethod
    def get_text_columns(metadata: dict[str, Any]) -> list[str]:
        """Return the names of additional columns that must not be parsed as numbers."""
        return []

    def __repr__(self) -> str:
        lines = [*self.get_summary(), "", *self.metadata.get("read", [])]
        return "\n".join([*lines, f"Tables: {', '.join(self.tables)}."])

    def _repr_html_(self) -> str:
        return render_template("notebook.html", self)
