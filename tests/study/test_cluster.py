"""Studies on a real SLURM, which local-slurm.sh starts and stops."""

import os
import shutil

import pytest
from engine_helpers import plan_jobs, run_jobs, write_files
from helpers import ROOT, read_csv_texts, run_cli, write_config

import ogive
from ogive.study.planning.resources import compute_time_limit

requires_slurm = pytest.mark.skipif(
    not shutil.which("slurmd") or os.geteuid() != 0, reason="needs SLURM, and root"
)
SLURM_SCRIPT = ROOT / "tests/local-slurm.sh"
SLOW_METHOD = """
import time
import numpy as np
import ogive

def estimate(evidence, seconds: float):
    time.sleep(seconds)
    return ogive.Curves(np.full((9, 6), float(open("level" + ".txt").read())))

slow = ogive.Method(estimate, needs_fits=False)
"""
# Cancel the first fit job that runs, and cut the time limit of the next to a minute.
DISRUPTING_SCRIPT = """
"$@" & run=$!
wait_for_fit() {
    until squeue -h -t R -o '%i %k' | awk -v seen="${1:-}" '/rule_fit/ && $1 != seen {print $1}' |
        grep -m 1 .; do sleep 0.1; done
}
first=$(wait_for_fit); scancel "$first"
second=$(wait_for_fit "$first"); scancel --full --signal=STOP "$second"
scontrol update JobId="$second" TimeLimit=1
wait $run && scontrol show job "$first" && scontrol show job "$second"
"""


def run_on_slurm(config, root, *snakemake_arguments, partition="main", script='"$@"', **options):
    arguments = ["--profile", "slurm", "--partition", partition, "--"]
    arguments += ["--seconds-between-status-checks=1", *snakemake_arguments]
    prefix = [SLURM_SCRIPT, "bash", "-c", script, "-"]
    return run_cli("run", config, "--out", root, *arguments, prefix=prefix, timeout=1200, **options)


def write_slow_study(directory, seconds, replications):
    write_files(directory, {"mine.py": SLOW_METHOD, "level.txt": "0.4"})
    method = {"name": "mine.py:slow", "options": {"seconds": seconds}}
    return write_config(directory, methods=[method], replications=replications, block_size=None)


def wrap_command(directory, name, script):
    """Return an environment in which `name` runs `script`. In that, REAL is the real command."""
    write_files(directory, {name: f"#!/bin/bash\n{script.replace('REAL', shutil.which(name))}\n"})
    (directory / name).chmod(0o755)
    return os.environ | {"PATH": f"{directory}:{os.environ['PATH']}"}


def test_cluster_jobs_are_sized_by_a_plugins_measured_time(tmp_path):
    jobs = plan_jobs(write_slow_study(tmp_path, 0.6, 5000), tmp_path / "out", "cluster")
    method_jobs = [job for job in jobs.values() if job.rule == "user_method"]
    assert 10 <= len(method_jobs) <= 30
    for job in method_jobs:
        assert compute_time_limit(job.seconds, job.uses_stan) * 60 > 3 * 0.6 * len(
            job.blocks[0].replications
        )


@requires_slurm
@pytest.mark.xdist_group("cluster")
def test_slurm_gives_the_tables_of_a_local_run(tmp_path):
    config = write_slow_study(tmp_path, 0, 3)
    output = run_on_slurm(config, tmp_path / "out", "--until", "aggregate")
    assert output.count("submitted with SLURM jobid") == 3
    run_jobs(config, tmp_path / "local")
    assert read_csv_texts(tmp_path / "out") == read_csv_texts(tmp_path / "local")
    assert not list(tmp_path.glob("out/_ogive/snapshots/*"))


@requires_slurm
@pytest.mark.faults
def test_a_method_of_8_seconds_finishes_with_no_timeout(tmp_path):
    config = write_slow_study(tmp_path, 8, 10)
    output = run_on_slurm(config, tmp_path / "out", script='"$@" && scontrol show job')
    assert output.count("JobState=COMPLETED") == output.count("JobState=") == 4
    assert set(ogive.load(tmp_path / "out").outcomes["replications"]) == {10}


@requires_slurm
@pytest.mark.faults
def test_an_invalid_partition_shows_slurms_message_and_removes_nothing(copied_results_directory):
    files = {
        path: path.read_bytes()
        for path in [
            *copied_results_directory.glob("*.csv"),
            copied_results_directory / "replications.parquet",
        ]
    }
    # Only the tables and the report are pending.
    config = write_config(copied_results_directory.parent, methods="KS")
    assert "Invalid partition name" in run_on_slurm(
        config, copied_results_directory, partition="absent", status=1
    )
    assert files == {path: path.read_bytes() for path in files}


@requires_slurm
@pytest.mark.faults
def test_a_cancelled_job_and_a_time_limit_change_no_table(completed_study_directory, tmp_path):
    output = run_on_slurm(write_config(tmp_path), tmp_path / "out", script=DISRUPTING_SCRIPT)
    assert "JobState=CANCELLED" in output
    assert "JobState=TIMEOUT" in output
    assert read_csv_texts(tmp_path / "out") == read_csv_texts(completed_study_directory / "out")


@requires_slurm
@pytest.mark.faults
def test_a_job_that_slurm_purges_between_polls_does_not_hang_the_run(tmp_path):
    environment = wrap_command(tmp_path / "bin", "squeue", 'REAL "$@" --states=PD,R,CG')
    config = write_config(tmp_path, replications=1, methods="KS")
    run_on_slurm(config, tmp_path / "out", env=environment)
    assert (tmp_path / "out/report.html").exists()


@requires_slurm
@pytest.mark.faults
def test_a_job_on_another_cluster_is_submitted_once(tmp_path):
    # `--clusters` needs a database, so these wrappers show the jobs only to commands that pass it.
    script = (
        'for a; do shift; [[ $a =~ ^(--clusters|other$) ]] && named=1 || set -- "$@" "$a"; done\n'
    )
    wrap_command(tmp_path / "bin", "sbatch", f'{script}REAL "$@"')
    environment = wrap_command(tmp_path / "bin", "squeue", f'{script}[ -z "$named" ] || REAL "$@"')
    config = write_slow_study(tmp_path / "study", 8, 3)
    resources = [f"{rule}:clusters=other" for rule in ("generate", "user_method", "aggregate")]
    arguments = "--set-resources", *resources, "--until", "aggregate"
    output = run_on_slurm(config, tmp_path / "out", *arguments, env=environment)
    assert output.count("submitted with SLURM jobid") == 3
