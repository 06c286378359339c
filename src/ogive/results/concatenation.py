"""Concatenation of tables that are keyed by a label."""

import pandas as pd


def concat_with_key(tables: dict[str, pd.DataFrame], key_column: str) -> pd.DataFrame:
    """Concatenate `tables`, with their keys in a new first column named `key_column`."""
    return pd.concat(tables, names=[key_column]).reset_index(0).reset_index(drop=True)
