"""The result cache: the record of every call, found by the key of all that went into the call.

Each job appends to segments of its own, `CONDITION/STAGE/RUN.FIRST-LAST.TOKEN.records`, so jobs
need no locks, and no run changes a stored record. Of two records with one key, the later wins.
"""

import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ogive.digests import hash_values
from ogive.study.config.design import Condition
from ogive.study.planning.plan import Step
from ogive.study.storage.layout import CACHE_DIRECTORY
from ogive.study.storage.records import Header, Record, Status, read_record_at, scan_segment

SEGMENT_NAME = re.compile(r"(?P<run_id>\w+)\.(?P<first>\d+)-(?P<last>\d+)\.\w+\.records")
MAX_OPEN_FILES = 8


class Entry(NamedTuple):
    """A record's header, and the record's location."""

    header: Header
    run_id: str
    segment: Path
    offset: int


class Call(NamedTuple):
    """One step in one replication."""

    step: Step
    key: str | None  # None unless every input has succeeded
    inputs: list[Entry]
    entry: Entry | None

    @property
    def is_runnable(self) -> bool:
        """Whether its inputs exist, and its result is absent or should be retried."""
        return self.key is not None and (not self.entry or self.entry.header.is_retryable)


def compute_call_key(step: Step, replication: int, inputs: Iterable[Header]) -> str:
    """Only scores depend on the truth, so new true values alone cause no refits."""
    digests = [header.digest if step.outcome else header.observed_digest for header in inputs]
    return hash_values(step.key, replication, digests)


def list_segments(root: Path, condition_key: str = "*") -> list[Path]:
    return sorted((root / CACHE_DIRECTORY).glob(f"{condition_key}/*/*.records"))


class ConditionCache(AbstractContextManager["ConditionCache"]):
    """The records of one condition that cover `replications`. Each stage is indexed on first use.

    Args:
        root: The results directory.
        condition: The condition to read and write.
        replications: Segments outside this range are not read.
        verify_data: Whether indexing verifies the arrays' checksums, which reads every byte.
    """

    def __init__(
        self,
        root: Path,
        condition: Condition,
        replications: range,
        verify_data: bool = True,
    ) -> None:
        self.directory = root / CACHE_DIRECTORY / condition.key
        self.written_segments: dict[str, Path] = {}  # by stage
        self._replications, self._verify_data = replications, verify_data
        self._indexes: dict[str, dict[str, Entry]] = {}
        self._files: dict[tuple[Path, str], BinaryIO] = {}

    def __exit__(self, *_: object) -> None:
        while self._files:
            self._files.popitem()[1].close()

    def get_index(self, stage: str) -> dict[str, Entry]:
        """Return the stage's entries by call key. Later writes of other processes are not seen."""
        if stage not in self._indexes:
            self._indexes[stage] = {}
            for run_id, segment in self._find_segments(stage):
                for header, offset in scan_segment(segment, self._replications, self._verify_data):
                    self._add_entry(stage, Entry(header, run_id, segment, offset))
        return self._indexes[stage]

    def iter_calls(self, steps: Iterable[Step], replication: int) -> Iterator[Call]:
        """Look up one replication of `steps`, which are in dependency order.

        A result that is appended during the iteration is an input of the calls that follow it.
        """
        succeeded: dict[str, Entry] = {}
        for step in steps:
            if not all(step_id in succeeded for step_id in step.inputs):
                yield Call(step, None, [], None)
                continue
            inputs, index = (
                [succeeded[step_id] for step_id in step.inputs],
                self.get_index(step.stage),
            )
            key = compute_call_key(step, replication, (entry.header for entry in inputs))
            yield Call(step, key, inputs, index.get(key))
            if key in index and index[key].header.status == Status.SUCCEEDED:
                succeeded[step.id] = index[key]

    def read(self, entry: Entry, with_data: bool = True) -> Record:
        return read_record_at(self._open(entry.segment, "rb"), entry.offset, with_data)

    def append(self, run_id: str, stage: str, record: Record) -> None:
        """Hand `record` to the operating system at once, so that it survives a kill."""
        if stage not in self.written_segments:
            span = f"{self._replications[0]}-{self._replications[-1]}"
            name = f"{run_id}.{span}.{secrets.token_hex(4)}.records"
            (self.directory / stage).mkdir(parents=True, exist_ok=True)
            self.written_segments[stage] = self.directory / stage / name
        file = self._open(self.written_segments[stage], "ab")
        entry = Entry(record.header, run_id, self.written_segments[stage], file.tell())
        file.write(record.to_frame())
        file.flush()
        self._add_entry(stage, entry)

    def _add_entry(self, stage: str, entry: Entry) -> None:
        index, key = self.get_index(stage), entry.header.key
        if key not in index or _get_rank(entry) > _get_rank(index[key]):
            index[key] = entry

    def _open(self, segment: Path, mode: str) -> BinaryIO:
        if (segment, mode) not in self._files:
            if len(self._files) >= MAX_OPEN_FILES:
                self._files.pop(next(iter(self._files))).close()
            self._files[segment, mode] = segment.open(mode)  # type: ignore[assignment]
        return self._files[segment, mode]

    def _find_segments(self, stage: str) -> Iterable[tuple[str, Path]]:
        for segment in sorted((self.directory / stage).glob("*.records")):
            if (name := SEGMENT_NAME.fullmatch(segment.name)) and (
                int(name["first"]) <= self._replications[-1]
                and int(name["last"]) >= self._replications[0]
            ):
                yield name["run_id"], segment


def _get_rank(entry: Entry) -> tuple[str, int, bool]:
    """Rank by run. Within a run, prefer the retry that succeeded, and then a marked copy."""
    return entry.run_id, -entry.header.status, not entry.header.is_repeatable
