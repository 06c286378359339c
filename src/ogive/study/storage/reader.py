"""Read a study's per-replication results. This is all that summaries and replay see of storage."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from ogive.study.config.design import Condition
from ogive.study.planning.plan import Plan, Step
from ogive.study.storage.cache import ConditionCache, Entry
from ogive.study.storage.records import Header, Row, Status


class ReplicationCounts(NamedTuple):
    done: int  # with every step finished and none failed
    failed: int
    fits: int


class StudyReader(ABC):
    """The results that match the latest run's plan. `record` is that run's planned.json."""

    def __init__(self, root: Path, record: dict[str, Any]) -> None:
        self.root, self.record = root, record

    @cached_property
    def plan(self) -> Plan:
        return Plan.from_record(self.record["plan"])

    @abstractmethod
    def read_rows(
        self, condition: Condition, stage: str, only_failed: bool = False
    ) -> Iterator[Row]:
        """Yield the rows of one of STAGES, or those with an error. Fits come without arrays."""

    @abstractmethod
    def find_row(self, condition: Condition, stage: str, name: str, replication: int) -> Row | None:
        """Return one row with its arrays, or None if it is not stored."""

    @abstractmethod
    def count_replications(self, condition: Condition) -> ReplicationCounts: ...

    def find_unrepeatable_steps(self, condition: Condition) -> set[str]:
        """Describe the plug-ins that returned different results from two identical calls."""
        return set()

    def read_headers(self, condition: Condition) -> Iterator[tuple[Step, Header]]:
        """Yield the header of every stored call. Formats 1 and 2 have none."""
        yield from ()


class CacheReader(StudyReader):
    """Reads format 3."""

    _entries: tuple[Condition, list[tuple[Step, Entry]]] | None = None  # of the latest condition

    def read_rows(
        self, condition: Condition, stage: str, only_failed: bool = False
    ) -> Iterator[Row]:
        with_arrays = stage != "fit"
        with ConditionCache(self.root, condition, self.plan.get_replications(condition)) as cache:
            for step, entry in self.list_entries(condition):
                if step.stage == stage and (entry.header.status or not only_failed):
                    row = cache.read(entry, with_arrays).decode(
                        step.name, step.outcome, with_arrays
                    )
                    if row.error or not only_failed:
                        yield row

    def find_row(self, condition: Condition, stage: str, name: str, replication: int) -> Row | None:
        with ConditionCache(self.root, condition, range(replication, replication + 1)) as cache:
            for call in cache.iter_calls(self.plan.get_steps(condition), replication):
                if (call.step.stage, call.step.name) == (stage, name) and call.entry:
                    return cache.read(call.entry).decode(name)
        return None

    def count_replications(self, condition: Condition) -> ReplicationCounts:
        step_count, fit_count = len(self.plan.get_steps(condition)), 0
        success_counts, failed = [0] * self.plan.get_replications(condition).stop, set()
        for step, entry in self.list_entries(condition):
            if entry.header.status == Status.SUCCEEDED:
                success_counts[entry.header.replication] += 1
                fit_count += step.stage == "fit"
            else:
                failed.add(entry.header.replication)
        return ReplicationCounts(success_counts.count(step_count), len(failed), fit_count)

    def find_unrepeatable_steps(self, condition: Condition) -> set[str]:
        entries = self.list_entries(condition)
        return {str(step) for step, entry in entries if not entry.header.is_repeatable}

    def read_headers(self, condition: Condition) -> Iterator[tuple[Step, Header]]:
        return ((step, entry.header) for step, entry in self.list_entries(condition))

    def list_entries(self, condition: Condition) -> list[tuple[Step, Entry]]:
        """List the stored calls of the plan, by replication and then in dependency order."""
        if not (self._entries and self._entries[0] == condition):
            steps, replications = (
                self.plan.get_steps(condition),
                self.plan.get_replications(condition),
            )
            with ConditionCache(self.root, condition, replications, verify_data=False) as cache:
                calls = (c for r in replications for c in cache.iter_calls(steps, r))
                self._entries = condition, [(call.step, call.entry) for call in calls if call.entry]
        return self._entries[1]
