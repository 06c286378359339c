"""The progress bar of a run."""

import pytest

from ogive.study.execution.progress import ProgressBar
from ogive.study.planning.jobs import Job


@pytest.mark.parametrize(("finished_seconds", "has_remaining_time"), [(0.01, False), (50, True)])
def test_remaining_time_needs_enough_finished_work(tmp_path, finished_seconds, has_remaining_time):
    jobs = {"generate": Job("generate", finished_seconds, 1), "fit": Job("fit", 100, 1)}
    (tmp_path / "generate.json").touch()
    with ProgressBar(jobs, tmp_path, tmp_path / "progress") as progress:
        progress.tick()
        assert ("<" in str(progress._bar)) == has_remaining_time
