"""Sort the occasions of repeated measures."""

import re
from collections.abc import Iterable

import numpy as np

from ogive.responses.responses import Responses

PHASE_PREFIXES = ("base", "pre", "before", "test", "mid", "post", "after", "retest", "follow")


def sort_times(times: Iterable[str]) -> list[str]:
    """Sort the distinct `times` by phase (pre, post), number or ISO date, or keep their order."""
    labels = _sort_by_number(list(dict.fromkeys(times)))
    return sorted(labels, key=_match_phases) if all(map(_match_phases, labels)) else labels


def _match_phases(label: str) -> list[int]:
    word = re.sub(r"[\W_]", "", label.lower())
    return [index for index, prefix in enumerate(PHASE_PREFIXES) if word.startswith(prefix)]


def _sort_by_number(labels: list[str]) -> list[str]:
    if all(re.match(r"\d{4}-\d\d", label) for label in labels):
        return sorted(labels)
    # Numbers are comparable only within one template: 3 months is not before 6 weeks.
    tokens = {label: re.split(r"((?:^-)?\d+(?:\.\d+)?)", label) for label in labels}
    templates = {tuple(parts[::2]) for parts in tokens.values()}
    if len(templates) == 1 and len(templates.pop()) == 2:
        return sorted(labels, key=lambda label: float(tokens[label][1]))
    return labels


def split_by_time(responses: Responses) -> dict[str, Responses]:
    """Return the responses at each time, in order. Without times, the only key is ""."""
    times = np.array(responses.times)
    present = set(responses.times)
    order = [time for time in responses.occasions if time in present] or sort_times(responses.times)
    return {time: responses.take(times == time) for time in order} or {"": responses}
