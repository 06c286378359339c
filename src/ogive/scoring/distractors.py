"""Distractor analysis of multiple-choice items, which detects a wrong key."""

import numpy as np
import pandas as pd

from ogive.responses.screening import MIN_ITEM_REST, Screening

MIN_KEY_Z = 3.0  # standard errors above 0; strict because each item has several distractors


def build_choice_table(screening: Screening, choices: np.ndarray) -> pd.DataFrame:
    """Return the `choices` table, from the raw `choices` as (person, item).

    Ability is the rest score, which does not depend on the item's key.
    """
    responses = screening.responses
    oriented_scores = screening.factor.scores * screening.factor.directions
    total_scores, tables = oriented_scores.sum(axis=1), []
    for index, name in enumerate(responses.items):
        is_answered = choices[:, index] != ""
        rest_scores = pd.Series((total_scores - oriented_scores[:, index])[is_answered])
        is_correct = responses.codes[is_answered, index] == 1
        table = _summarize_choices(choices[is_answered, index], is_correct, rest_scores)
        table.insert(0, "item", name)
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def _summarize_choices(
    choices: np.ndarray, is_correct: np.ndarray, rest_scores: pd.Series
) -> pd.DataFrame:
    """Return a row for each choice of one item. The arguments have one element per respondent."""
    indicators = pd.get_dummies(choices, dtype=float)
    terciles = (3 * (rest_scores.rank() - 0.5) // len(rest_scores)).astype(int)
    shares = indicators.groupby(terciles).mean().reindex(range(3))
    with np.errstate(invalid="ignore", divide="ignore"):
        correlations = indicators.corrwith(rest_scores)
    is_key = indicators.mul(is_correct, axis=0).any()
    is_key_valid = correlations[is_key].max() >= MIN_ITEM_REST
    is_better = (correlations == correlations.max()) & ~is_key & (not is_key_valid)
    is_better &= correlations > max(MIN_KEY_Z / np.sqrt(len(rest_scores)), MIN_ITEM_REST)
    return pd.DataFrame(
        {
            "choice": indicators.columns,
            "key": is_key,
            "n": indicators.sum().astype(int),
            "share_low": shares.loc[0],
            "share_middle": shares.loc[1],
            "share_high": shares.loc[2],
            "choice_rest": correlations,
            "flag": np.where(is_better & (is_better.cumsum() == 1), "likely key", ""),
        }
    )
