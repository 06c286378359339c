"""Apply the input option `group`: a column, one label per row, `form` or `none`."""

from dataclasses import replace

import numpy as np

from ogive.errors import UserError
from ogive.reader.cells import MISSING_VALUES, CellTable, normalize_value
from ogive.reader.options import InputOptions
from ogive.responses.forms import detect_forms
from ogive.responses.responses import POOLED_LABEL, Responses

GROUP_KEYWORDS = ("form", "none")  # a column with such a name takes precedence


def get_row_labels(table: CellTable, column: int | None, options: InputOptions) -> list[str]:
    """Return the group of each row of `table`; or [] if `group` is unset or a keyword."""
    if column is not None:
        return table.get_texts(table.text_ids[:, column])
    if not isinstance(options.group, tuple):
        return []
    _check_label_count(options.group, len(table.text_ids))
    return list(options.group)


def assign_groups(responses: Responses, group: str | tuple[str, ...] | None) -> Responses:
    """Return `responses` with the groups that `group`, a keyword or a label per row, defines."""
    if group is None:
        return responses
    if group == "none":
        group = (POOLED_LABEL,) * len(responses.ids)
    elif group == "form":
        group = tuple((detect_forms(responses.observed) + 1).astype(str).tolist())
    elif isinstance(group, str):
        raise UserError(f"These responses are already read. Pass group='{group}' to `read`.")
    _check_label_count(group, len(responses.ids))
    missing_labels = [label for label in set(group) if normalize_value(label) in MISSING_VALUES]
    if len(rows := np.flatnonzero(np.isin(group, missing_labels))):
        raise UserError(
            f"--group: the label is missing for {len(rows):,} of {len(group):,} people, first for "
            f"id {responses.ids[rows[0]]}. Remove them, or give them a label such as 'unknown'."
        )
    return replace(responses, groups=group)


def _check_label_count(labels: tuple[str, ...], row_count: int) -> None:
    if len(labels) != row_count:
        raise UserError(
            f"group must have one label per row: got {len(labels):,} labels for {row_count:,} rows."
        )
