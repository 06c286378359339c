"""A table of interned cell texts, and the normalization of a text to a value."""

import itertools
import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ogive.responses.limits import check_file_cell_count

BLANK_ID = 0  # the index of "" in `CellTable.texts`
MISSING_VALUES = {"", "na", ".", "nan", "n/a", "#n/a", "<na>", "null", "#null!"}
NO_WORDS = {"no", "n", "false", "f", "wrong", "incorrect", "nein", "falsch", "non", "faux"}
YES_WORDS = {"yes", "y", "true", "t", "right", "correct", "ja", "wahr", "richtig", "oui", "vrai"}
BOOLEAN_WORDS = NO_WORDS | YES_WORDS
BINARY_VALUES = BOOLEAN_WORDS | {"0", "1"}
INTEGER = re.compile(r"([+-]?[0-9]{1,15})(?:[.,]0*)?(?:e\+00)?")
DECIMAL = re.compile(r"[+-]?[0-9]{0,15}[.,][0-9]{1,20}")
ZERO_WIDTH_CHARACTERS = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff"))
UNCOMPUTED_FORMULA = "a formula with no stored value"


def normalize_value(text: str) -> str:
    """Return the canonical form of `text`: "1" for "1.0" and "1,0", and "yes" for "YES"."""
    text = unicodedata.normalize("NFKC", text).strip().casefold().replace("−", "-")
    if match := INTEGER.fullmatch(text):
        return str(int(match[1]))
    return str(float(text.replace(",", "."))) if DECIMAL.fullmatch(text) else text


def is_integer(value: str) -> bool:
    return bool(INTEGER.fullmatch(value))


def is_number(value: str) -> bool:
    return is_integer(value) or bool(DECIMAL.fullmatch(value))


def format_cell(cell: object) -> str:
    """Convert `cell` to text with normalized whitespace. An integral float has no decimals."""
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    if not (text := str(cell)).isascii():
        text = unicodedata.normalize("NFC", text.translate(ZERO_WIDTH_CHARACTERS))
    return " ".join(text.split())


@dataclass(frozen=True, eq=False)
class CellTable:
    """Cells are indices into `texts`, so that each distinct text is processed once."""

    text_ids: np.ndarray  # (row, column)
    texts: list[str]
    row_numbers: np.ndarray  # (row,): 1-based in the source, for messages
    row_lengths: np.ndarray  # (row,): cell counts, which can vary only in a text file
    names: tuple[str, ...] = ()  # column names; empty until the header is detected
    notes: list[str] = field(default_factory=list)
    questions: tuple[str, ...] = ()  # each column's question text, if the source has it
    value_labels: dict[str, dict[str, str]] = field(default_factory=dict)  # by column, then value
    category_order: tuple[str, ...] = ()  # of a DataFrame's ordered categoricals
    index_level_count: int = 0  # the number of leading columns that are a DataFrame's index
    renamed_columns: frozenset[int] = frozenset()  # columns that had a duplicate name
    known_values: frozenset[str] = frozenset()  # values that mark a row as data, not a header

    @classmethod
    def from_rows(cls, rows: Iterable[Sequence[object]]) -> CellTable:
        ids: dict[object, int] = defaultdict(itertools.count(1).__next__, {"": BLANK_ID})
        flat_ids, lengths, width = array("i"), array("i"), 0
        for row in rows:
            flat_ids.extend(map(ids.__getitem__, row))
            lengths.append(len(row))
            width = max(width, len(row))
            check_file_cell_count(width * len(lengths))
        indices = np.zeros((len(lengths), width), np.int32)
        indices[np.arange(width) < np.array(lengths, int)[:, None]] = flat_ids
        return replace(cls.from_indices(indices, list(ids)), row_lengths=np.array(lengths, int))

    @classmethod
    def from_indices(cls, indices: np.ndarray, cells: Sequence[object]) -> CellTable:
        """Build a table from (row, column) `indices` into `cells`, which may have duplicates."""
        ids = {"": BLANK_ID}
        text_ids = np.array([ids.setdefault(format_cell(cell), len(ids)) for cell in cells], "i4")
        lengths = np.full(len(indices), indices.shape[1])
        return cls(text_ids[indices], list(ids), np.arange(1, len(indices) + 1), lengths)

    @cached_property
    def values(self) -> np.ndarray:
        """(text,): the normalized value of each text."""
        return np.array([normalize_value(text) for text in self.texts], dtype=object)

    def take_rows(self, rows: np.ndarray) -> CellTable:
        numbers, lengths = self.row_numbers[rows], self.row_lengths[rows]
        return replace(self, text_ids=self.text_ids[rows], row_numbers=numbers, row_lengths=lengths)

    def get_texts(self, text_ids: np.ndarray) -> list[str]:
        return [self.texts[text_id] for text_id in text_ids.tolist()]

    def find_empty_rows(self, column: int) -> np.ndarray:
        """Return a (row,) mask of the blank or NA cells in `column`."""
        return np.isin(self.values, ["", "na"])[self.text_ids[:, column]]

    def describe_first_cell(self, columns: Sequence[int], values: Iterable[str]) -> str:
        """Name the first cell in `columns` that has one of `values`, for an error message."""
        targets = set(values)
        matches = np.array([value in targets for value in self.values])[self.text_ids[:, columns]]
        row, index = np.unravel_index(matches.argmax(), matches.shape)
        name, text = self.names[columns[index]], self.texts[self.text_ids[row, columns[index]]]
        return f"Column '{name}' has '{text[:40]}' in row {self.row_numbers[row]}"
