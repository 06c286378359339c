"""The names of a table's columns, and statistics of their non-missing values."""

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd

from ogive.arrays import count_indices
from ogive.reader.cells import (
    BOOLEAN_WORDS,
    MISSING_VALUES,
    CellTable,
    is_integer,
    is_number,
    normalize_value,
)
from ogive.reader.name_lookup import NameLookup, normalize_name, rejoin_parts
from ogive.reader.options import InputOptions
from ogive.responses.limits import MAX_CATEGORY_COUNT

SAMPLE_ROW_COUNT = 5000  # for statistics that do not need every row


class Columns:
    """The columns of `table` under `options`. A `column` argument is a column index."""

    def __init__(self, table: CellTable, options: InputOptions) -> None:
        self.table, self.options = table, options
        self.names = [name.casefold() for name in table.names]
        self.lookup = NameLookup(table.names)
        labels = (value for value in table.values if "," in value and not is_number(value))
        labels_with_commas = {normalize_name(label): label for label in labels}

        def parse_values(parts: tuple[str, ...]) -> list[str]:
            texts = rejoin_parts(parts, lambda text: normalize_value(text) in labels_with_commas)
            return [labels_with_commas.get(normalize_value(text), text) for text in texts]

        categories = map(normalize_value, parse_values(options.categories))
        self.categories = list(dict.fromkeys(categories))
        self.key = list(options.key[0]) if len(options.key) == 1 else parse_values(options.key)
        self.declared_values = {*self.categories, *map(normalize_value, self.key)}
        self.declared_missing = set(map(normalize_value, parse_values(options.missing)))
        missing = (MISSING_VALUES - set(self.categories)) | self.declared_missing
        self.is_answer = np.array([value not in missing for value in table.values])  # (text,)
        self.counts = [self.count_values(text_ids) for text_ids in table.text_ids.T]

    def count_values(self, text_ids: np.ndarray) -> Counter[str]:
        """Count the non-missing values of the cells `text_ids`."""
        counts: Counter[str] = Counter()
        for text_id, count in count_indices(text_ids, len(self.is_answer)).items():
            if self.is_answer[text_id]:
                counts[self.table.values[text_id]] += count
        return counts

    def count_distinct(self, column: int) -> int:
        return len(self.counts[column])

    def get_option_column(self, option: str) -> int | None:
        """Return the column that the input option `option` names, or None if it is unset."""
        name = getattr(self.options, option)
        return None if name is None else self.lookup.find(name, f"--{option.replace('_', '-')}")

    def match_names(self, pattern: re.Pattern[str], columns: Iterable[int]) -> list[int]:
        return [column for column in columns if pattern.fullmatch(self.names[column])]

    def get_values(self, columns: Iterable[int]) -> set[str]:
        return set().union(*(self.counts[column] for column in columns))

    def get_shared_values(self, columns: list[int]) -> set[str]:
        """Return the values that occur in at least two of `columns`, or in the only one."""
        column_counts = Counter(value for column in columns for value in self.counts[column])
        return {value for value, count in column_counts.items() if count >= min(2, len(columns))}

    def get_value_labels(self, columns: list[int]) -> dict[str, str]:
        """Return the SPSS or Stata labels of the values that occur in `columns`."""
        return {
            value: label
            for column in columns
            for value, label in self.table.value_labels.get(self.table.names[column], {}).items()
            if value in self.counts[column]
        }

    def get_share(self, column: int, values: set[str]) -> float:
        """Return the proportion of the non-missing cells of `column` that are in `values`."""
        counts = self.counts[column]
        return sum(counts[value] for value in counts if value in values) / max(counts.total(), 1)

    def filter_by_values(
        self, columns: Iterable[int], values: set[str], min_share: float = 0
    ) -> list[int]:
        """Return the `columns` in which `values` occur, in at least `min_share` of the cells."""
        shares = {column: self.get_share(column, values) for column in columns}
        return [column for column, share in shares.items() if share > 0 and share >= min_share]

    def parse_numbers(self, columns: list[int], row_count: int) -> np.ndarray:
        """Return the first rows of `columns` as floats, with NaN for non-numeric cells."""
        ids, inverse = np.unique(self.table.text_ids[:row_count, columns], return_inverse=True)
        values = np.where(self.is_answer[ids], self.table.values[ids], "")
        return np.array([float(value) if is_number(value) else np.nan for value in values])[inverse]

    def determines(self, source: int, target: int) -> bool:
        """Return True if column `target` is a function of column `source` in the sampled rows."""
        pairs = self.table.text_ids[:SAMPLE_ROW_COUNT, [source, target]]
        pairs = pairs[self.is_answer[pairs].all(axis=1)]
        mapping = np.zeros(len(self.is_answer), pairs.dtype)
        mapping[pairs[:, 0]] = pairs[:, 1]
        return len(pairs) > 0 and bool((mapping[pairs[:, 0]] == pairs[:, 1]).all())

    def is_unique(self, column: int) -> bool:
        return self.count_distinct(column) == self.counts[column].total()

    def has_unique_rows(self, columns: list[int]) -> bool:
        """Return True if no non-blank row of `columns` repeats. The sample is checked first."""
        text_ids = self.table.text_ids
        parts = (rows[:, columns] for rows in (text_ids[:SAMPLE_ROW_COUNT], text_ids))
        return not any(pd.DataFrame(rows[rows.any(axis=1)]).duplicated().any() for rows in parts)

    def has_only_counts(self, column: int) -> bool:
        return all(value.isdecimal() for value in self.counts[column])

    def drop_wide_range(self, columns: Iterable[int]) -> list[int]:
        """Return the `columns` for which `is_wide_range` is False."""
        return [column for column in columns if not self.is_wide_range(column)]

    def is_wide_range(self, column: int) -> bool:
        """Return True if `column` has more distinct values than an item can, or larger ones."""
        counts = self.counts[column]
        large_count = sum(is_integer(value) and int(value) > MAX_CATEGORY_COUNT for value in counts)
        return len(counts) > MAX_CATEGORY_COUNT or (large_count > 3 and not self.options.key)

    def is_numeric(self, column: int) -> bool:
        return self.get_share(column, set(filter(is_number, self.counts[column]))) >= 0.2

    def is_free_text(self, column: int) -> bool:
        counts = self.counts[column]
        codes = {value for value in counts if is_number(value) or value in BOOLEAN_WORDS}
        has_words = any(len(value) > (3 if len(counts) > 1 else 1) for value in counts)
        return has_words and self.get_share(column, codes) < 0.2
