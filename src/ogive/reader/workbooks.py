"""Load the sheet of a workbook that holds the responses."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
lazy import openpyxl
lazy from python_calamine import CalamineWorkbook, CellError

from ogive.errors import format_list, resolve_choice
from ogive.reader.ambiguity import AmbiguousInputError
from ogive.reader.cells import UNCOMPUTED_FORMULA, CellTable
from ogive.reader.options import InputOptions

FORMULA_TAG = re.compile(rb"<(\w+:)?f[ >]")


def load_workbook(path: Path, options: InputOptions) -> CellTable:
    with CalamineWorkbook.from_path(path) as workbook:
        names = workbook.sheet_names
        names = [resolve_choice("sheet", options.sheet, names)] if options.sheet else names
        # Calamine reads an uncomputed formula as blank; openpyxl is too slow for every file.
        if _has_formulas(path):
            sheets = {name: CellTable.from_rows(_read_formula_rows(path, name)) for name in names}
        else:
            sheets = {name: CellTable.from_rows(_read_rows(workbook, name)) for name in names}
    sizes = {name: np.count_nonzero(sheet.text_ids) for name, sheet in sheets.items()}
    # Responses repeat a few values, whereas notes and codebooks do not.
    candidates = [name for name in names if sizes[name] > 2 * len(sheets[name].texts)]
    candidates = candidates or [name for name in names if sizes[name]] or names[:1]
    if len(candidates) > 1:
        largest_sheet = max(candidates, key=sizes.__getitem__)
        raise AmbiguousInputError(
            f"The sheets {format_list(candidates)} could hold responses. Select one with --sheet; "
            f"'{largest_sheet}' has the most cells.",
            sheet=largest_sheet,
        )
    notes = [f"Sheet: {candidates[0]}."] if len(names) > 1 else []
    sheet = sheets[candidates[0]]
    return replace(CellTable.from_indices(sheet.text_ids, sheet.texts), notes=notes)


def _read_rows(workbook: CalamineWorkbook, sheet_name: str) -> Iterator[list[object]]:
    sheet = workbook.get_sheet_by_name(sheet_name, load_merged_cells=False)
    for row in sheet.to_python(skip_empty_area=False, preserve_errors=True):
        yield [cell.value if isinstance(cell, CellError) else cell for cell in row]


def _has_formulas(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if name.startswith("xl/worksheets/")]
        return any(FORMULA_TAG.search(archive.read(name)) for name in members)


def _read_formula_rows(path: Path, sheet_name: str) -> Iterator[list[object]]:
    """Yield each row's stored values, with UNCOMPUTED_FORMULA for a formula that has none."""
    with (
        closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as values,
        closing(openpyxl.load_workbook(path, read_only=True)) as formulas,
    ):
        sheets = [values[sheet_name], formulas[sheet_name]]
        if not hasattr(sheets[0], "iter_rows"):  # a chart sheet
            return
        for sheet in sheets:
            sheet.reset_dimensions()
        for rows in zip(*sheets, strict=True):
            yield [
                UNCOMPUTED_FORMULA
                if (source.data_type, stored.data_type, stored.value) == ("f", "n", None)
                else ("" if stored.value is None else stored.value)
                for stored, source in zip(*rows, strict=True)
            ]
