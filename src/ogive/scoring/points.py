"""Sum scores in the points of the response file, rather than in category indices."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import reduce

import numpy as np

from ogive.responses.coding import Coding
from ogive.responses.responses import MISSING
lazy from ogive.reader.cells import is_number

MAX_DENOMINATOR = 100  # of a partial mark
DECIMALS = 6  # to which totals are rounded, so that equal totals compare equal


@dataclass(frozen=True, eq=False)
class ItemPoints:
    """One item's points."""

    points: np.ndarray  # by category; then those of the codes not observed in the calibration
    category_count: int  # in the calibration
    scale: np.ndarray  # the sorted points that the item could be given
    direction: int

    def orient_points(self, points: np.ndarray) -> np.ndarray:
        """Mirror `points` within the scale if the item's `direction` is negative."""
        return points if self.direction > 0 else self.scale[0] + self.scale[-1] - points


def expand_coding(coding: Coding) -> Coding:
    """Append a category for each code not observed for an item, after the calibrated ones.

    Responses that are read with the result keep their points, although they are scored as the
    nearest calibrated category.
    """
    categories, points = dict(coding.categories), dict(coding.points)
    labels = dict(coding.item_labels)
    for item, nearest in coding.nearest.items():
        new_categories = {value: len(points[item]) + index for index, value in enumerate(nearest)}
        categories[item] = categories[item] | new_categories
        points[item] = [
            *points[item],
            *(_get_value_points(coding, item, value) for value in nearest),
        ]
        labels[item] = [*labels[item], *nearest]
    return replace(coding, categories=categories, points=points, item_labels=labels, nearest={})


def _get_value_points(coding: Coding, item: str, value: str) -> float:
    """Return the points of a code on the file's scale, relative to the item's first category."""
    codes = coding.get_scale_categories(item)
    synonyms = [[label] if label in codes else label.split("/") for label in coding.labels]
    numbers = [float(code) for group in synonyms for code in group if is_number(code)]
    scale = numbers if len(numbers) == len(synonyms) else range(len(synonyms))
    by_code = {code: point for group, point in zip(synonyms, scale, strict=True) for code in group}
    first_code = next(code for code, category in coding.categories[item].items() if category == 0)
    sign = -1 if item in coding.reverse else 1
    return coding.points[item][0] + sign * (by_code[value] - by_code[first_code])


def list_item_points(coding: Coding, directions: np.ndarray) -> list[ItemPoints]:
    """Return the points and the scale of each item in `coding`.

    If only the lowest code and one other were observed, the item is binary, and those codes are its
    scale. Any other item has the scale of the whole file.
    """
    expanded, items = expand_coding(coding), []
    for item, direction in zip(coding.categories, directions, strict=True):
        calibrated, points = np.array(coding.points[item]), np.array(expanded.points[item])
        is_binary = len(calibrated) == 2 and calibrated[0] == points.min()
        scale = calibrated if is_binary else np.unique(points)
        items.append(ItemPoints(points, len(calibrated), scale, direction))
    return items


def sum_points(items: list[ItemPoints], codes: np.ndarray) -> dict[str, np.ndarray]:
    """Return the columns `n_correct`, as coded, and `sum_score`, the key to the sum-score table.

    `sum_score` mirrors the items with a negative direction, and is NaN if any response is missing.
    """
    totals = np.zeros((2, len(codes)))
    for item, column in zip(items, codes.T, strict=True):
        points = item.points[column]
        totals += np.where(column == MISSING, [[0], [np.nan]], [points, item.orient_points(points)])
    n_correct, sum_score = totals.round(DECIMALS)
    return {"n_correct": _cast_if_integer(items, n_correct), "sum_score": sum_score}


def list_totals(items: list[ItemPoints]) -> np.ndarray:
    """Return every sum score that the items' scales allow, in ascending order.

    If the lowest code is unobserved in most items, the scale may go lower, so the sums start at 0.
    """
    denominator = _find_denominator(items)
    units = [np.rint(item.orient_points(item.scale) * denominator) for item in items]
    totals = reduce(lambda left, right: np.unique(np.add.outer(left, right)), units)
    if 2 * sum(item.points[0] > item.scale[0] for item in items) > len(items):
        totals = np.append(np.arange(0, totals[0], denominator), totals)
    return _cast_if_integer(items, (totals / denominator).round(DECIMALS))


def compute_sum_likelihood(
    items: list[ItemPoints], log_p: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the attainable sum scores and their likelihood, by Lord and Wingersky's recursion.

    `log_p` is (draw, node, category, item), and the likelihood is (sum score, draw, node).
    """
    denominator = _find_denominator(items)
    totals, likelihood = np.zeros(1), np.ones((1, *log_p.shape[:2]))
    for index, item in enumerate(items):
        units = np.rint(item.orient_points(item.points[: item.category_count]) * denominator)
        totals, targets = np.unique(np.add.outer(units, totals), return_inverse=True)
        previous, likelihood = likelihood, np.zeros((len(totals), *log_p.shape[:2]))
        for category, rows in enumerate(targets):
            likelihood[rows] += previous * np.exp(log_p[:, :, category, index], dtype=float)
    return totals / denominator, likelihood


def _find_denominator(items: list[ItemPoints]) -> int:
    """Return the smallest multiplier that makes all points integers."""
    points = {float(point) for item in items for point in item.points}
    return math.lcm(*(Fraction(p).limit_denominator(MAX_DENOMINATOR).denominator for p in points))


def _cast_if_integer(items: list[ItemPoints], totals: np.ndarray) -> np.ndarray:
    return totals.astype(int) if _find_denominator(items) == 1 else totals
