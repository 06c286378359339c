"""What the Snakefile calls: it gets its schedule here, and reports the run's start and end."""

import atexit
import os
import signal
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any, ClassVar

from ogive.errors import UserError, format_list
from ogive.results.record import read_record
from ogive.study.config.yaml_reader import read_yaml
from ogive.study.execution.early_stopping import describe_stopped_methods
from ogive.study.execution.launch import (
    Executor,
    RunRequest,
    apply_snakemake_arguments,
    get_default_directory,
    plan_run,
    print_message,
)
from ogive.study.execution.progress import ProgressBar
from ogive.study.execution.schedule import Schedule
from ogive.study.execution.slurm import detect_purged_jobs
from ogive.study.execution.workers import kill_process_tree
from ogive.study.storage.layout import SCHEDULE_FILE

LOG_LINE_COUNT = 12  # shown from a failed job's log


class Run:
    """A schedule in the process that runs Snakemake on it."""

    active: ClassVar[Run | None] = None  # set by `ogive run`, which plans before Snakemake starts

    def __init__(self, schedule: Schedule, working_directory: Path) -> None:
        self.schedule, self.working_directory = schedule, working_directory
        self._progress = ExitStack()

    def start(self, workflow: Any) -> None:
        schedule = self.schedule
        detect_purged_jobs(workflow)
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            number = getattr(signal, name, None)
            if number and signal.getsignal(number) != signal.SIG_IGN:  # as it is under nohup
                signal.signal(number, self._interrupt)
        if jobs := {i: job for i, job in schedule.jobs.items() if job.call_count}:
            directory = schedule.root / schedule.directory
            self._progress.enter_context(
                ProgressBar(jobs, directory / "jobs", directory / "progress")
            )

    def succeed(self) -> None:
        self._progress.close()
        schedule, root = self.schedule, self.schedule.root
        if not schedule.is_last_round:
            return
        record = read_record(root)
        if skipped := format_list(record.get("skipped", {})):
            print_message(f"The outcome {skipped} scored no method. The report says why.")
        if unrepeatable := format_list(record.get("unrepeatable", [])):
            print_message(f"Identical calls of the {unrepeatable} gave different results.")
        snapshots = schedule.source.snapshots.values()
        if edited := sorted({path for s in snapshots for path in s.find_edited_paths()}):
            print_message(
                f"{format_list(edited)} changed during this run, whose results are all from the "
                "earlier version. Repeat the command to use the new one."
            )
        if schedule.plan.target and schedule.list_call_outputs():
            print_message(
                "Plain snakemake runs one round of target_mcse. Repeat the command until nothing "
                "is left to be done, or use `ogive run`, which runs every round."
            )
        for message in describe_stopped_methods(root, schedule.run_id):
            print_message(message)
        if error := schedule.find_first_error():
            sys.exit(
                f"Some replications failed, the first with\n    {error}\n"
                f"See {root / 'failures.csv'}. The tables hold what finished. Repeat the command "
                "to try these again."
            )
        if "failures" in record.get("tables", ()):
            print_message(f"Some estimates are missing. See {root / 'failures.csv'}.")
        print_message(f"Done. Open {root / 'report.html'}")

    def fail(self) -> None:
        self._progress.close()
        schedule, root = self.schedule, self.schedule.root
        unfinished = (i for i in schedule.jobs if not (root / schedule.get_output(i)).exists())
        logs = [root / schedule.get_log(job_id) for job_id in unfinished]
        if not schedule.workers.is_cancelled.is_set():
            for log in [log for log in logs if log.exists() and log.stat().st_size][:1]:
                lines = log.read_text(errors="replace").splitlines()[-LOG_LINE_COUNT:]
                print_message(
                    "\n    ".join([f"The end of {log}:", *(line[:500] for line in lines)])
                )
        print_message("Finished work is kept. Repeat the command to resume.")

    def _interrupt(self, *_: object) -> None:
        """Snakemake then cancels a cluster's jobs, but it would wait for local ones."""
        self.schedule.workers.is_cancelled.set()
        kill_process_tree(os.getpid(), include_root=False)
        raise KeyboardInterrupt


def load_run(workflow: Any) -> Run:
    """Return the run of `ogive run`, or plan one from Snakemake's config. A job loads its run."""
    if Run.active:
        return Run.active
    cleanup = ExitStack()
    atexit.register(cleanup.close)
    try:
        if workflow.is_main_process:
            schedule = plan_run(_read_request(workflow), cleanup)
        else:
            root = Path.cwd() if SCHEDULE_FILE.exists() else _read_request(workflow).root
            schedule = Schedule.load(root)
            cleanup.callback(schedule.workers.close)
    except (UserError, OSError) as error:
        print_message(f"Error: {error}")
        sys.exit(2)
    return Run(schedule, schedule.root)


def _read_request(workflow: Any) -> RunRequest:
    """Besides a study's own keys, Snakemake's config may hold out, only and force."""
    # The files are read again, because Snakemake would turn `no` and `yes` into booleans.
    files = list(map(Path, [*workflow.configfiles, *(workflow.overwrite_configfiles or [])]))
    values = {key: value for file in files for key, value in read_yaml(file).items()}
    values |= workflow.config_settings.config
    config_file = Path(files[-1] if files else "study.yaml").absolute()
    out, only, force = values.pop("out", None), values.pop("only", ""), values.pop("force", False)
    root = get_default_directory(config_file) if out is None else Path(str(out)).absolute()
    executor: Executor = "processes" if workflow.resource_settings.nodes is None else "cluster"
    is_dry_run = workflow.output_settings.dryrun
    request = RunRequest(values, config_file, root, executor, only, bool(force), is_dry_run)
    return apply_snakemake_arguments(request, sys.argv)
