"""Stop calling a user's method in a condition where its first calls have all failed.

The skipped calls stay pending. A marker file tells the run's other jobs, and holds the
text for the console.
"""

import textwrap
from dataclasses import dataclass, field
from pathlib import Path

from ogive.atomic import PARTIAL_SUFFIX, write_text
from ogive.study.config.design import Condition
from ogive.study.planning.plan import Step
from ogive.study.storage.cache import ConditionCache
from ogive.study.storage.layout import RUNS_DIRECTORY
from ogive.study.storage.records import Record

MAX_INITIAL_FAILURES = 20


def _get_marker_directory(root: Path, run_id: str) -> Path:
    return root / RUNS_DIRECTORY / run_id / "stopped"


@dataclass
class EarlyStopper:
    """Counts the failures in one block."""

    root: Path
    run_id: str
    condition: Condition
    replications: range  # all of the condition's
    _is_stopped: dict[str, bool] = field(default_factory=dict)  # by step key, as are these:
    _failure_counts: dict[str, int] = field(default_factory=dict)
    _succeeded_keys: set[str] = field(default_factory=set)

    def is_stopped(self, step: Step) -> bool:
        if step.key not in self._is_stopped:
            self._is_stopped[step.key] = (
                step.is_user_method and self._get_marker_path(step).exists()
            )
        return self._is_stopped[step.key]

    def add_result(self, step: Step, record: Record) -> None:
        """Count `record`, which is already in the cache."""
        if not record.header.is_retryable:
            self._succeeded_keys.add(step.key)
        if not step.is_user_method or step.key in self._succeeded_keys:
            return
        if step.key in self._failure_counts:
            self._failure_counts[step.key] += 1
        # Other jobs may have made calls as well, before this block and during it.
        if self._failure_counts.get(step.key, MAX_INITIAL_FAILURES) >= MAX_INITIAL_FAILURES:
            self._count_stored_results(step)
        has_only_failed = step.key not in self._succeeded_keys
        if has_only_failed and self._failure_counts[step.key] >= MAX_INITIAL_FAILURES:
            self._stop(step, record)

    def _count_stored_results(self, step: Step) -> None:
        with ConditionCache(self.root, self.condition, self.replications, False) as cache:
            entries = [
                e for e in cache.get_index(step.stage).values() if e.header.step_key == step.key
            ]
        if not all(entry.header.is_retryable for entry in entries):
            self._succeeded_keys.add(step.key)
        self._failure_counts[step.key] = sum(entry.run_id == self.run_id for entry in entries)

    def _stop(self, step: Step, record: Record) -> None:
        self._is_stopped[step.key], row = True, record.decode()
        details = textwrap.indent(row.metadata.get("traceback", row.error).rstrip(), "    ")
        text = (
            f"The {step} was stopped in {self.condition}, as its first {MAX_INITIAL_FAILURES} "
            f"calls failed. Replication {row.replication} ended with\n{details}"
        )
        write_text(self._get_marker_path(step), text.encode(errors="replace").decode())

    def _get_marker_path(self, step: Step) -> Path:
        return _get_marker_directory(self.root, self.run_id) / step.key / self.condition.key


def describe_stopped_methods(root: Path, run_id: str) -> list[str]:
    """Return one message for each method that the run stopped in any condition."""
    messages = []
    for directory in sorted(_get_marker_directory(root, run_id).glob("*")):
        # A job that was killed while it wrote its marker leaves a partial file, or none.
        markers = sorted(path for path in directory.iterdir() if path.suffix != PARTIAL_SUFFIX)
        if markers:
            other_count = len(markers) - 1
            suffix = f"\nIt was also stopped in {other_count:,} other conditions."
            messages.append(
                markers[0].read_text(encoding="utf-8") + (suffix if other_count else "")
            )
    if messages:
        messages.append(
            "A stopped method's other replications are pending. Debug it with `ogive check CONFIG "
            "--pdb`. If such data have no estimate, raise ogive.EstimationError instead."
        )
    return messages
