"""Summary sentences for the `checks` and `items` tables. The `checks` table is optional."""

from collections.abc import Sequence

import pandas as pd

from ogive.errors import format_list
from ogive.responses.screening import describe_flags, parse_flags

type Tables = dict[str, pd.DataFrame]

OVERVIEW_CHECKS = ("signal", "unidimensional", "reliability")
GROUP_FIT_CHECKS = ("item_fit", "code_use")
# The checks whose failure invalidates every score, in the order of reporting, with the reason.
INVALIDATING_CHECKS = {
    "zero_rows": "too many rows are all zero",
    "signal": "the items measure nothing in common",
    "unidimensional": "the items do not measure one trait",
}


def get_times(table: pd.DataFrame) -> list[str]:
    """Return the time of each row, or empty strings if `table` has no `time` column."""
    return list(table["time"]) if "time" in table else [""] * len(table)


def format_time_prefix(time: str) -> str:
    return f"Time {time}: " if time else ""


def _format_messages(checks: pd.DataFrame) -> list[str]:
    return [
        format_time_prefix(time) + message
        for time, message in zip(get_times(checks), checks["message"], strict=True)
    ]


def get_failed_checks(tables: Tables, *names: str) -> pd.DataFrame:
    """Return the failed rows of the `checks` table whose `check` is in `names`."""
    checks = tables.get("checks", pd.DataFrame(columns=["check", "passed", "message"]))
    return checks[checks["check"].isin(names) & checks["passed"].isin([False])]


def summarize_checks(tables: Tables) -> list[str]:
    """Return any excess of all-zero rows, then OVERVIEW_CHECKS, then the flagged items.

    With several times, a check reports the times at which it failed, or else only the first time.
    """
    if "checks" not in tables:
        return []
    sentences = _format_messages(get_failed_checks(tables, "zero_rows"))
    for name in OVERVIEW_CHECKS:
        rows = get_failed_checks(tables, name)
        if rows.empty:
            rows = tables["checks"].query("check == @name").head(1)
        sentences += _format_messages(rows)
    return [*sentences, _list_flagged_items(tables)]


def _list_flagged_items(tables: Tables) -> str:
    signal_checks = tables["checks"].query("check == 'signal'")
    if len(get_failed_checks(tables, "signal")) == len(signal_checks):
        return "Every item needs a look: check the coding, the key, and that the rows are people."
    entries = []
    for item, rows in tables["items"].query("flag != ''").groupby("item", sort=False):
        flags = dict.fromkeys(flag for cell in rows["flag"] for flag in parse_flags(cell))
        details = ", ".join(flags)
        if "likely_key" in rows and (likely_key := rows["likely_key"].iloc[0]):
            details += f"; the likely key is {likely_key}"
        entries.append(f"{item} ({details})")
    if not entries:
        return "No item is flagged."
    return f"These items need a look: {format_list(entries)}."


def describe_invalidating_failures(tables: Tables) -> list[str]:
    """Return the messages of the failed INVALIDATING_CHECKS."""
    return [
        message
        for name in INVALIDATING_CHECKS
        for message in _format_messages(get_failed_checks(tables, name))
    ]


def describe_group_misfit(tables: Tables) -> list[str]:
    """Return the messages of the failed GROUP_FIT_CHECKS of a scored group."""
    return _format_messages(get_failed_checks(tables, *GROUP_FIT_CHECKS))


def get_check_cautions(tables: Tables) -> list[str]:
    """Return the invalidating failures, and the item flags unless the `signal` check failed."""
    cautions = describe_invalidating_failures(tables)
    if get_failed_checks(tables, "signal").empty:
        cautions += describe_item_flags(tables)
    return cautions


def get_invalidity_reason(tables: Tables, times: Sequence[str] = ()) -> str:
    """Return why no stable range can be claimed at `times` (by default, any time), or ""."""
    for name, reason in INVALIDATING_CHECKS.items():
        failed_times = get_times(get_failed_checks(tables, name))
        if any(not times or time in times for time in failed_times):
            return reason
    return ""


def describe_item_flags(tables: Tables) -> list[str]:
    """Return one sentence for each flag that occurs in the `items` table."""
    items = tables["items"]
    return describe_flags(list(items["item"]), [parse_flags(cell) for cell in items["flag"]])
