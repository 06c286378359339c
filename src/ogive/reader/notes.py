"""Notes that tell the user how the input was interpreted."""

from collections import defaultdict

from ogive.errors import format_list
from ogive.reader.cells import CellTable
from ogive.reader.column_roles import ColumnRoles
from ogive.reader.columns import Columns
from ogive.responses.coding import Coding
from ogive.responses.responses import Responses


def describe_columns(table: CellTable, roles: ColumnRoles) -> list[str]:
    offset = table.index_level_count
    names = [
        name or ("the index" if column < offset else f"column {column + 1 - offset}")
        for column, name in enumerate(table.names)
    ]
    assigned = {"Ids": roles.id, "Times": roles.time, "Frequencies": roles.frequency}
    assigned |= {"Groups": roles.group}
    if roles.item is not None:
        assigned |= {"Item names": roles.item, "Responses": roles.items[0]}
    notes = [f"{role}: {names[column]}." for role, column in assigned.items() if column is not None]
    return notes + describe_list("Columns left out", [names[column] for column in roles.excluded])


def describe_coding(coding: Coding, scale_labels: list[str]) -> list[str]:
    if coding.key:
        return ["Codes: the key's choice → 1; other choices → 0."]
    mapping = "; ".join(f"{label} → {category}" for category, label in enumerate(coding.labels))
    items_by_labels = defaultdict(list)
    for item, labels in coding.item_labels.items():
        if coding.labels == scale_labels and len(labels) < len(scale_labels):
            items_by_labels[format_list(labels)].append(item)
    groups = [f"{format_list(items, 6)} ({labels})" for labels, items in items_by_labels.items()]
    notes = [f"Codes: {mapping}.", *describe_list("Reversed, from high to low", coding.reverse)]
    if groups:
        notes.append(f"Items with unused categories keep those they show: {'; '.join(groups)}.")
    return notes


def describe_match(coding: Coding, present_items: list[str]) -> list[str]:
    absent = [item for item in coding.categories if item not in present_items]
    absent_notes = describe_list("Items that are absent, and count as missing", absent)
    return describe_list("Items", present_items) + absent_notes


def describe_value_labels(columns: Columns, response_columns: list[int]) -> list[str]:
    labels = columns.get_value_labels(response_columns)
    values = sorted(labels, key=lambda value: (len(value), value))
    return describe_list("Value labels", [f"{value} = {labels[value]}" for value in values])


def describe_rows(responses: Responses) -> list[str]:
    notes = describe_list("Times, in order", list(responses.occasions))
    if responses.n_answered is not None:
        count = responses.observed.sum() - responses.n_answered.sum()
        notes.append(f"Omitted answers scored as wrong, or in the lowest category: {count:,}.")
    return notes


def describe_list(title: str, names: list[str]) -> list[str]:
    """Return one note that lists `names`, or no note if there are none."""
    return [f"{title}: {format_list(names, 40)}."] if names else []
