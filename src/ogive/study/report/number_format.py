"""Format estimates with as many digits as their Monte Carlo errors support."""

import math

import numpy as np
import pandas as pd

MAX_DECIMAL_COUNT = 10
EXACT_DIGIT_COUNT = 3  # significant digits of values that have no Monte Carlo error


def choose_decimal_count(values: pd.Series, errors: pd.Series) -> int:
    """Return the decimals at which the lower quartile of `errors` is from 2 to 19 last digits."""
    positive_errors = errors[np.isfinite(errors) & (errors > 1e-9 * values.abs())]
    if len(positive_errors):
        count = math.ceil(-math.log10(positive_errors.quantile(0.25) / 2))
    else:
        magnitude = values[np.isfinite(values)].abs().max()
        count = EXACT_DIGIT_COUNT - 1 - math.floor(math.log10(magnitude if magnitude > 0 else 1))
    return min(max(count, 0), MAX_DECIMAL_COUNT)


def format_estimates(
    values: pd.Series, errors: pd.Series, decimal_count: int | None = None
) -> pd.Series:
    """Return "value (error)" strings with the same number of decimals. NaN is omitted."""
    if decimal_count is None:
        decimal_count = choose_decimal_count(values, errors)
    template = f"{{:z.{decimal_count}f}}"
    return format_numbers(values, template) + format_numbers(errors, f" ({template})")


def format_numbers(numbers: pd.Series, template: str) -> pd.Series:
    """Format every number with `template`. NaN becomes an empty string."""
    texts = [template.format(number) if pd.notna(number) else "" for number in numbers]
    return pd.Series(texts, numbers.index, dtype=object)
