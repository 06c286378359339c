"""Keep a run from waiting forever for a job that SLURM has purged from its queue.

squeue forgets a job MinJobAge after it ends. The executor plug-in polls up to three minutes apart,
never asks another cluster, and takes a job that it cannot find for a pending one. It has no public
hook, so this module is the one use of Snakemake's private API.
"""

import subprocess
from collections.abc import AsyncIterator
from functools import cache
from typing import Any

CLUSTER_RESOURCES = ("clusters", "cluster", "slurm_cluster")


def detect_purged_jobs(workflow: Any) -> None:
    executor = workflow.scheduler._executor
    if type(executor).__module__ != "snakemake_executor_plugin_slurm":
        return
    check_active_jobs = executor.check_active_jobs

    async def check_and_detect(active_jobs: list[Any]) -> AsyncIterator[Any]:
        list_jobs = cache(_list_queued_jobs)
        for info in [info async for info in check_active_jobs(active_jobs)]:
            cluster = next(filter(None, map(info.job.resources.get, CLUSTER_RESOURCES)), None)
            queued_ids = list_jobs(cluster)
            if queued_ids is None or str(info.external_jobid).partition("_")[0] in queued_ids:
                yield info
            else:
                executor.report_job_success(info)  # Snakemake then fails it if it left no output

    executor.check_active_jobs = check_and_detect


def _list_queued_jobs(cluster: str | None) -> set[str] | None:
    """Return the ids of the user's unfinished jobs, or None if SLURM does not answer."""
    command = ["squeue", "--me", "--all", "--noheader", "--format=%F"]
    command += [f"--clusters={cluster}"] if cluster else []
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    return None if result.returncode else set(result.stdout.split())
