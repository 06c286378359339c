"""Run a study's jobs in this process, without Snakemake or the report, and inspect its cache."""

from collections import Counter
from contextlib import ExitStack

from ogive.study.config.yaml_reader import read_yaml
from ogive.study.execution.launch import RunRequest, plan_rounds, plan_run
from ogive.study.storage.cache import list_segments
from ogive.study.storage.records import scan_segment


def create_request(config_file, root, executor="threads", **options):
    return RunRequest(dict(read_yaml(config_file)), config_file, root, executor, **options)


def plan_jobs(config_file, root, executor="threads", **options):
    """Return the jobs of a dry run, by id."""
    with ExitStack() as cleanup:
        request = create_request(config_file, root, executor, is_dry_run=True, **options)
        return plan_run(request, cleanup).jobs


def run_jobs(config_file, root, should_run=lambda job: True, **options):
    """Run the jobs for which `should_run` is true, up to `aggregate`. Return the last schedule."""
    with ExitStack() as cleanup:
        for schedule in plan_rounds(create_request(config_file, root, **options), cleanup):
            run_schedule(schedule, should_run)
        return schedule


def run_schedule(schedule, should_run):
    root = schedule.root
    (root / schedule.get_log("")).parent.mkdir(parents=True)
    for job_id, job in schedule.jobs.items():
        inputs = [path for path in schedule.list_inputs(job_id) if (root / path).exists()]
        log = schedule.get_log(job_id)
        if job.blocks and should_run(job):
            schedule.compute_calls(job_id, job.blocks, inputs, schedule.get_output(job_id), log)
        elif job.rule == "aggregate" and should_run(job):
            schedule.aggregate(inputs, schedule.outcomes_file, log)


def count_records(root):
    """Count the stored calls by step id, such as `fit 2PL`."""
    scans = (scan_segment(segment, range(10**6), False) for segment in list_segments(root))
    return Counter(header.step_id for scan in scans for header, _ in scan)


def write_files(directory, texts):
    for name, text in texts.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
