"""Apply a calibration's stored coding to new responses, with no detection of items or codes."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ogive.errors import UserError, format_list
from ogive.reader.ambiguity import AmbiguousInputError
from ogive.reader.cells import BINARY_VALUES, NO_WORDS, YES_WORDS, normalize_value
from ogive.reader.columns import Columns
from ogive.reader.layouts import WideTable
from ogive.reader.name_lookup import NameLookup
from ogive.reader.options import InputOptions
from ogive.responses.coding import Coding
from ogive.responses.responses import MISSING, Responses

CODING_OPTIONS = ("key", "categories", "reverse", "dichotomize", "items")


def reject_coding_options(options: InputOptions) -> None:
    if flags := [f"--{name}" for name in CODING_OPTIONS if getattr(options, name)]:
        raise UserError(f"Remove {format_list(flags)}: new responses use the calibration's coding.")


def get_scale_values(coding: Coding) -> set[str]:
    return {value for item in coding.categories for value in coding.get_scale_categories(item)}


def merge_options(options: InputOptions, coding: Coding, names: tuple[str, ...]) -> InputOptions:
    """Add to `options` the codes of `coding`, and its layout columns that are among `names`."""
    lookup = NameLookup(names)
    layout = {key: name for key, name in coding.layout.items() if len(lookup.find_all(name)) == 1}
    if "item_column" not in layout:
        layout.pop("response_column", None)
    reserved = {getattr(options, option) for option in coding.layout} | set(options.ignore)
    unset = [option for option in layout if getattr(options, option) is None]
    layout = {option: layout[option] for option in unset if layout[option] not in reserved}
    missing, categories = (*coding.missing, *options.missing), tuple(get_scale_values(coding))
    return options.model_copy(update=layout | {"missing": missing, "categories": categories})


def add_synonyms(coding: Coding) -> Coding:
    """Extend a yes/no `coding` to synonyms such as Y/N and TRUE/FALSE."""
    if coding.key or not get_scale_values(coding) <= BINARY_VALUES:
        return coding
    synonyms = {word: words for words in (NO_WORDS, YES_WORDS) for word in words}
    categories = {
        item: {word: codes[value] for value in codes for word in synonyms.get(value, ())} | codes
        for item, codes in coding.categories.items()
    }
    return replace(coding, categories=categories)


def check_values(columns: Columns, sources: list[int], wide: WideTable, coding: Coding) -> None:
    """Raise if `wide` has a value outside the scale of `coding`. `sources` hold the responses."""
    values = get_scale_values(coding)
    if invalid := sorted(columns.count_values(wide.text_ids).keys() - values):
        raise AmbiguousInputError(
            f"{columns.table.describe_first_cell(sources, invalid)}, and the calibration's codes "
            f"are {format_list(sorted(values) if coding.key else coding.labels)}. "
            f"Correct the data, unless {format_list(invalid, 4)} means no answer.",
            missing=invalid,
        )


def recode_responses(source: Responses, coding: Coding) -> tuple[Responses, list[str]]:
    """Return `source` with the items and codes of `coding`, and the items that it has."""
    columns = NameLookup(source.items, "item").match(list(coding.categories))
    codes = np.full((len(source.codes), len(coding.categories)), MISSING, np.int8)
    has_choices = coding.key and source.choices is not None
    choices = np.full(codes.shape, "", dtype=object) if has_choices else None
    for index, item in enumerate(coding.categories):
        if (column := columns.get(item)) is not None:
            codes[:, index] = _recode_item(source, column, item, coding)
            if choices is not None and source.choices is not None:
                choices[:, index] = source.choices[:, column]
    return replace(source, codes=codes, choices=choices), list(columns)


def _recode_item(source: Responses, column: int, item: str, coding: Coding) -> np.ndarray:
    """Map each code back to the file values that it stands for, which must share a category."""
    cells = source.codes if source.choices is None else source.choices
    inverse, distinct_cells = pd.factorize(cells[:, column])
    old_name = source.items[column] if source.coding else item
    old_codes = (source.coding or coding).categories[old_name]
    mapping, codes = coding.get_scale_categories(item), []
    for index, cell in enumerate(distinct_cells.tolist()):
        if isinstance(cell, str):
            group = [normalize_value(cell)] if cell else []
        else:
            group = [value for value, code in old_codes.items() if code == cell]
            group = group or [f"category {cell}"]
        group = [value for value in group if cell != MISSING and value not in coding.missing]
        categories = {mapping[value] for value in group if value in mapping}
        if group and len(categories) != 1:
            person_id = source.ids[np.argmax(inverse == index)]
            raise UserError(
                f"Item '{item}' has '{'/'.join(group)}' for id {person_id}, "
                f"which is not one of the calibration's categories ({format_list(mapping)})."
            )
        codes.append(categories.pop() if group else MISSING)
    return np.array(codes)[inverse]
