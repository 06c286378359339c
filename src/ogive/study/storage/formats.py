"""Open a study's results directory in any released format."""

from pathlib import Path

from ogive.results.record import read_record
from ogive.study.storage.layout import PLAN_FILE
from ogive.study.storage.reader import CacheReader, StudyReader
lazy from ogive.study.storage.legacy import Format1Reader, Format2Reader


def open_study(root: Path) -> StudyReader:
    read_record(root, "run")
    record = read_record(root, "run", PLAN_FILE)
    if record["format"] == 1:
        return Format1Reader(root, record)
    return Format2Reader(root, record) if record["format"] == 2 else CacheReader(root, record)
