"""The result cache, and the jobs that pending calls are packed into."""

import os
from collections import Counter

import numpy as np
import pytest
from engine_helpers import plan_jobs
from helpers import write_config
from hypothesis import given
from hypothesis import strategies as st

from ogive.study.config.design import Condition
from ogive.study.config.files import get_presets, parse_study
from ogive.study.planning.builder import build_plan, get_numerical_versions
from ogive.study.planning.jobs import pack_jobs
from ogive.study.planning.pending import Cost, PendingWork
from ogive.study.storage.cache import ConditionCache, list_segments
from ogive.study.storage.records import Header, Record, Status

CONDITION = Condition("2PL", 10, 2, {}, {})
REPLICATIONS = range(1, 4)


def create_values(replication):
    return np.arange(200.0).reshape(2, -1) ** (1 / (1 + replication))


def append_records(root, run_id="a", status=Status.SUCCEEDED):
    with ConditionCache(root, CONDITION, REPLICATIONS) as cache:
        for number in REPLICATIONS:
            header = Header(number, "fit", "step", f"key{number}", status)
            cache.append(run_id, "fit", Record.encode(header, {}, {"x": create_values(number)}))


def read_rows(root):
    with ConditionCache(root, CONDITION, REPLICATIONS) as cache:
        return [cache.read(entry).decode() for entry in cache.get_index("fit").values()]


@given(st.integers(0, 10_000), st.integers(0, 7))
def test_a_flipped_bit_loses_records_and_changes_none(tmp_path_factory, offset, bit):
    append_records(root := tmp_path_factory.mktemp("cache"))
    (segment,) = list_segments(root)
    content = bytearray(segment.read_bytes())
    content[offset % len(content)] ^= 1 << bit
    segment.write_bytes(content)
    rows = read_rows(root)
    assert len(rows) < len(REPLICATIONS)
    assert all(np.array_equal(row.arrays["x"], create_values(row.replication)) for row in rows)


@given(st.integers(1, 1000))
def test_a_truncated_segment_keeps_its_earlier_records(tmp_path_factory, lost_bytes):
    append_records(root := tmp_path_factory.mktemp("cache"))
    (segment,) = list_segments(root)
    os.truncate(segment, segment.stat().st_size - lost_bytes)
    assert [row.replication for row in read_rows(root)] == [1, 2]


def test_the_latest_run_wins_and_within_it_the_success(tmp_path):
    for run_id, status in (("a", Status.SUCCEEDED), ("b", Status.SUCCEEDED), ("b", Status.FAILED)):
        append_records(tmp_path, run_id, status)
    entry = ConditionCache(tmp_path, CONDITION, REPLICATIONS).get_index("fit")["key1"]
    assert (entry.run_id, entry.header.status) == ("b", Status.SUCCEEDED)


@given(
    st.dictionaries(
        st.tuples(st.sampled_from(["generate", "smooth"]), st.integers(0, 3)),
        st.dictionaries(st.integers(1, 30), st.floats(0.001, 20), min_size=1),
    ),
    st.none() | st.integers(1, 10),
)
def test_each_pending_call_is_in_one_job_that_follows_its_inputs(
    tmp_path_factory, seconds, block_size
):
    config = {"generators": "2PL", "methods": "KS", "replications": 30}
    plan = build_plan(parse_study(config, tmp_path_factory.getbasetemp() / "s.yaml"))
    costs = {key: {r: Cost(1, s) for r, s in sorted(by_r.items())} for key, by_r in seconds.items()}
    jobs = pack_jobs(plan, PendingWork(costs), 30, block_size)
    owners = [
        ((job.rule, block.condition_index, replication), job_id)
        for job_id, job in jobs.items()
        for block in job.blocks
        for replication in block.replications
        if replication in costs[job.rule, block.condition_index]
    ]
    expected = [(*key, replication) for key in costs for replication in costs[key]]
    assert sorted(call for call, _ in owners) == sorted(expected)
    owner = dict(owners)
    for (rule, *call), job_id in owners:
        if rule != "generate" and (input_id := owner.get(("generate", *call))):
            assert input_id in jobs[job_id].inputs
    assert all(job.seconds <= 30 for job in jobs.values() if not block_size)


def test_the_papers_study_needs_few_cluster_jobs(tmp_path):
    jobs = plan_jobs(get_presets()["paper"], tmp_path / "out", "cluster")
    assert len(jobs) <= 150
    assert sum(job.call_count for job in jobs.values() if job.rule == "fit") == 9600
    assert not (tmp_path / "out").exists()


def test_cheap_conditions_share_one_job_in_each_rule(tmp_path):
    sizes = list(range(50, 70))
    config = write_config(tmp_path, methods="KS", n_persons=sizes, replications=25, block_size=None)
    rules = Counter(job.rule for job in plan_jobs(config, tmp_path / "out").values())
    assert rules == dict.fromkeys(["generate", "smooth", "aggregate", "report"], 1)


@pytest.mark.parametrize(
    ("method", "rule", "n_persons", "n_items", "measured_seconds"),
    [
        ({"name": "2PL", "options": {"estimator": "mml"}}, "fit", 500, 10, 0.007),
        ({"name": "2PL", "options": {"estimator": "mml"}}, "fit", 2000, 40, 0.026),
        ({"name": "2PL", "options": {"estimator": "mml"}}, "estimate", 1000, 20, 0.005),
        ({"name": "FLEX", "options": {"estimator": "map"}}, "fit", 1000, 20, 0.105),
        ("MH", "smooth", 1000, 20, 0.009),
        ("DIF", "smooth", 1000, 20, 0.188),
    ],
)
def test_default_duration_is_within_a_factor_of_two_of_the_measured_one(
    tmp_path, method, rule, n_persons, n_items, measured_seconds
):
    sizes = {"n_persons": n_persons, "n_items": n_items, "replications": 1}
    jobs = plan_jobs(write_config(tmp_path, methods=[method], **sizes), tmp_path / "out")
    assert 0.5 < jobs[f"{rule}-1"].seconds / measured_seconds < 2


@pytest.mark.parametrize("estimator", ["mml", "map"])
def test_a_study_without_mcmc_is_planned_without_cmdstan(tmp_path, monkeypatch, estimator):
    get_numerical_versions.cache_clear()
    monkeypatch.setattr("ogive.study.planning.builder.get_cmdstan_version", None)
    config = write_config(tmp_path, methods=[{"name": "2PL", "options": {"estimator": estimator}}])
    assert not any(job.uses_stan for job in plan_jobs(config, tmp_path / "out").values())
