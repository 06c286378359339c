"""`ogive run`: plan a study, and hand its jobs to Snakemake."""

import gc
import logging
import os
import tempfile
from contextlib import ExitStack, chdir
from pathlib import Path
from typing import Any

lazy from snakemake.cli import get_profile_dir, main
lazy from snakemake.profiles import ProfileConfigFileParser

from ogive import bundled
from ogive.errors import UserError, format_list
from ogive.study.config.files import locate_config
from ogive.study.config.yaml_reader import read_yaml
from ogive.study.execution.launch import (
    RunRequest,
    apply_snakemake_arguments,
    get_default_directory,
    plan_rounds,
    print_message,
)
from ogive.study.execution.schedule import Schedule
from ogive.study.execution.workflow import Run

# Every run has new output paths and holds ogive's lock, so it needs no metadata or locks of
# Snakemake's. With threads, a local job starts no Snakemake process of its own.
COMMON_ARGUMENTS = (
    *("--scheduler", "greedy", "--keep-going", "--workflow-profile", "none"),
    *("--drop-metadata", "--nolock", "--force-use-threads", "--snakefile", str(bundled.SNAKEFILE)),
)
GC_THRESHOLD = 100_000  # at Python's default, collections take a tenth of a small study's time


def run_study(
    config: str,
    output_directory: Path | None,
    cores: int | None,
    profile: str,
    account: str | None,
    partition: str | None,
    only: str | None,
    force: bool,
    dry_run: bool,
    snakemake_args: tuple[str, ...],
) -> None:
    config_file = locate_config(config).absolute()
    root = (output_directory or get_default_directory(config_file)).absolute()
    resources = {"slurm_account": account, "slurm_partition": partition}
    arguments, is_local = _build_executor_arguments(profile, cores, resources)
    arguments += [*COMMON_ARGUMENTS, *["--dry-run"] * dry_run, *snakemake_args]
    values = dict(read_yaml(config_file))
    request = RunRequest(
        values, config_file, root, "threads" if is_local else "cluster", only or "", force
    )
    request = apply_snakemake_arguments(request, arguments)
    with ExitStack() as cleanup:
        for schedule in plan_rounds(request, cleanup):
            if not schedule.jobs:
                print_message(f"Nothing to be done. Open {root / 'report.html'}")
                return
            directory = root
            if not request.is_dry_run:
                _filter_log(schedule)
            elif not root.exists():
                directory = Path(
                    cleanup.enter_context(tempfile.TemporaryDirectory(prefix="ogive-"))
                )
            gc.set_threshold(GC_THRESHOLD)
            Run.active = Run(schedule, directory)
            _run_snakemake(["--directory", str(directory), *arguments])


def _run_snakemake(arguments: list[str]) -> None:
    """Return if Snakemake succeeds, and otherwise exit with its status."""
    try:
        with chdir(Path.cwd()):  # restores the working directory for the next round
            main(arguments)
    except SystemExit as exit_request:
        if exit_request.code:
            raise


def _filter_log(schedule: Schedule) -> None:
    """Show only warnings, errors and submissions. `--quiet` would hide the errors too."""

    def is_shown(record: logging.LogRecord) -> bool:
        text = str(record.msg)
        if text.startswith("RuleException"):
            return False  # a traceback through the Snakefile; the job's log has the error
        is_relevant = record.levelno > logging.INFO or "has been submitted" in text
        return is_relevant and not schedule.workers.is_cancelled.is_set()

    logging.getLogger("snakemake.logging").addFilter(is_shown)


def _build_executor_arguments(
    profile: str, cores: int | None, resources: dict[str, str | None]
) -> tuple[list[str], bool]:
    """Return Snakemake's arguments for `profile`, and whether its jobs run on this machine."""
    builtins = {path.name: path for path in sorted(bundled.PROFILES.iterdir())}
    path, core_count = (
        builtins.get(profile, Path(profile)),
        str(cores or os.process_cpu_count() or 1),
    )
    if not path.exists():
        raise UserError(f"--profile: '{path}' is not a path, or one of {format_list(builtins)}.")
    settings = {} if profile == "local" else _read_profile(path)
    is_local = settings.get("executor", "local") == "local"
    arguments = ["--local-cores", core_count, "--profile", str(path.absolute())]
    if assignments := [f"{name}={value!r}" for name, value in resources.items() if value]:
        if profile == "local":
            raise UserError("--account and --partition need --profile slurm.")
        # This option replaces the profile's whole list, so that list goes first.
        arguments = [
            "--default-resources",
            *settings.get("default-resources", []),
            *assignments,
            *arguments,
        ]
    if profile == "local" or (cores and profile not in builtins):
        arguments += ["--cores", core_count]
    return arguments, is_local


def _read_profile(path: Path) -> dict[str, Any]:
    if not (location := get_profile_dir(str(path.absolute()))):
        raise UserError(f"--profile: {path} holds no config.yaml.")
    with Path(location[1]).open(encoding="utf-8") as file:
        return ProfileConfigFileParser().parse(file)
