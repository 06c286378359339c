"""Plan one run of a study: check its config and directory, find its pending work, and record it."""

import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, Literal

from ogive.digests import hash_values
from ogive.errors import UserError, format_list
from ogive.fitting.link_validation import check_link
from ogive.fitting.sampling.compiler import is_compiled
from ogive.fitting.sampling.toolchain import detect_toolchain
from ogive.results.record import check_output_directory, read_existing_record, write_record
from ogive.study.config.design import select_conditions
from ogive.study.config.files import get_presets, get_study_directory, serialize_study
from ogive.study.config.schema import Study
from ogive.study.config.variants import build_variants
from ogive.study.execution import publishing
from ogive.study.execution.call_job import JobOutput
from ogive.study.execution.datasets import describe_analysis
from ogive.study.execution.probe import Probe
from ogive.study.execution.schedule import Schedule, describe_environment
from ogive.study.execution.trials import run_trial_in_worker, run_trials
from ogive.study.execution.workers import MAX_REPEATED_SECONDS, StudySource, WorkerPool
from ogive.study.planning.builder import build_plan, get_installed_versions
from ogive.study.planning.jobs import Job, pack_jobs
from ogive.study.planning.keys import KeyRegistry
from ogive.study.planning.pending import PendingWorkFinder
from ogive.study.planning.resources import LARGE_JOB_MEGABYTES, Timing
from ogive.study.plugins.snapshot import create_snapshots
from ogive.study.storage import layout
from ogive.study.storage.archive import archive_study
from ogive.study.storage.formats import open_study
from ogive.study.storage.locking import acquire_lock
from ogive.study.storage.publication import Publication
lazy from ogive.study.summary.replication_counts import ReplicationCounter

type Executor = Literal["threads", "processes", "cluster"]

# The duration of a job, which is long beside the time that the executor takes to start one.
JOB_SECONDS: dict[Executor, float] = {"threads": 3, "processes": 30, "cluster": 300}
DRY_RUN_OPTIONS = {"-n", "--dry-run", "--dryrun"}
QUERY_OPTIONS = ("--rulegraph", "--dag", "--filegraph", "--d3dag", "--lint", "--list", "--unlock")
ANALYSIS_SECONDS = 600
REPORT_SECONDS = 60
AGGREGATE_SECONDS_PER_CALL = 0.0005


@dataclass(frozen=True)
class RunRequest:
    values: dict[str, Any]  # the config
    config_file: Path
    root: Path
    executor: Executor
    only: str = ""
    force: bool = False
    is_dry_run: bool = False
    is_query: bool = False  # such as --rulegraph, which times no plug-in and announces nothing


def apply_snakemake_arguments(request: RunRequest, arguments: Sequence[str]) -> RunRequest:
    """Make `request` a dry run if `arguments` run no job. A query sees every job of the study."""
    if any(argument.startswith(QUERY_OPTIONS) for argument in arguments):
        return replace(request, force=True, is_dry_run=True, is_query=True)
    return replace(request, is_dry_run=True) if DRY_RUN_OPTIONS & set(arguments) else request


def get_default_directory(config_file: Path) -> Path:
    """Return results/NAME for NAME.yaml, unless another config of that name has results there."""
    root = Path("results", config_file.stem).absolute()
    name = (read_existing_record(root, "run", layout.PLAN_FILE) or {}).get("config", "")
    other_file = get_presets().get(name) or root / name
    if other_file.is_file() and other_file.resolve() != config_file.resolve():
        raise UserError(
            f"{root} holds the results of {other_file.resolve()}. Name a directory with --out: a "
            "new one, or that one to replace them."
        )
    return root


def print_message(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def plan_run(request: RunRequest, cleanup: ExitStack) -> Schedule:
    """Return a run's only schedule. `cleanup` gets its lock, its snapshots and its workers."""
    return _Planner(request, cleanup).plan_first_round(can_continue=False)


def plan_rounds(request: RunRequest, cleanup: ExitStack) -> Iterator[Schedule]:
    """Yield the schedules that target_mcse needs, or one without it. Run each before the next."""
    planner = _Planner(request, cleanup)
    schedule = planner.plan_first_round(can_continue=not request.is_dry_run)
    yield schedule
    # An option such as `--until fit` leaves jobs undone, and so ends the run.
    while not schedule.is_last_round and all(map(Path.exists, schedule.list_call_outputs())):
        schedule = planner.plan_next_round(schedule)
        yield schedule


def check_stan(study: Study) -> None:
    """Refuse a missing compiler or an inconsistent link, which would fail every fit."""
    detect_toolchain()
    if not is_compiled("items"):
        print_message("The first fit waits a minute or two, once, while Stan compiles.")
    specs = (spec for variant in build_variants(study) for spec in variant.fits)
    for model in {spec.model for spec in specs if spec.settings.estimator == "mcmc"}:
        check_link(model)


class _Planner:
    def __init__(self, request: RunRequest, cleanup: ExitStack) -> None:
        """Load the study, and refuse a mistake in the request before anything is written."""
        self.request, self.root, self.cleanup = request, request.root, cleanup
        self.run_id = datetime.now(UTC).strftime("%Y%m%dT%H%M%S_%f")
        temporary = tempfile.TemporaryDirectory(prefix="ogive-", ignore_cleanup_errors=True)
        values, config_file = request.values, request.config_file
        directory = get_study_directory(values, config_file)
        destination = Path(cleanup.enter_context(temporary)).resolve()
        snapshots = create_snapshots(values, config_file, directory, destination)
        self.source = StudySource(values, config_file, snapshots)
        self.study, self.registry = self.source.load_study(), KeyRegistry(self.root)
        self.plan = build_plan(self.study, self.registry)
        self.conditions = select_conditions(self.plan.conditions, request.only)
        # By the key of each selected condition: the replications that earlier rounds covered.
        self.attempted_counts = {condition.key: 0 for condition in self.conditions}
        self.dataset_names = [] if request.only else list(self.plan.datasets)
        check_output_directory(self.root, "run")
        for name in self.dataset_names:
            if not Publication(self.root, f"dataset.{name}").manifest_file.exists():
                is_averaging = self.study.datasets[name].analysis == "averaging"
                directory = self.root / layout.DATASETS_DIRECTORY / name
                check_output_directory(directory, "analyze" if is_averaging else "stability")

    def plan_first_round(self, can_continue: bool) -> Schedule:
        request = self.request
        if not request.is_dry_run:
            self.cleanup.callback(acquire_lock(self.root).release)
        self._plan_bare_functions()
        schedule = Schedule(
            self.root,
            self.run_id,
            self.plan,
            self.source,
            jobs={},
            force=request.force,
            has_all_conditions=not request.only,
            environment=describe_environment(self.plan),
        )
        self.cleanup.callback(schedule.workers.close)
        self.timings = {} if request.is_query else self._probe_plugins(schedule)
        self._announce_old_format()
        return self._add_jobs(schedule, can_continue)

    def plan_next_round(self, finished: Schedule) -> Schedule:
        finished.workers.close()
        JobOutput.merge(finished.list_call_outputs()).check_visible(self.root)
        for condition in self.conditions:
            count = len(self.plan.get_replications(condition))
            self.attempted_counts[condition.key] = max(count, self.attempted_counts[condition.key])
        schedule = replace(
            finished,
            jobs={},
            round_number=finished.round_number + 1,
            earlier_error=finished.find_first_error(),
        )
        return self._add_jobs(schedule, can_continue=True)

    def _add_jobs(self, schedule: Schedule, can_continue: bool) -> Schedule:
        request, is_first_round = self.request, schedule.round_number == 1
        self._apply_target()
        plan_key = self._compute_plan_key()
        jobs = self._plan_study_jobs(plan_key)
        if self.plan.target:
            has_calls = any(job.blocks for job in jobs.values())
            is_last_round = not (can_continue and has_calls)
            schedule = replace(schedule, plan=self.plan, is_last_round=is_last_round)
            self.cleanup.callback(schedule.workers.close)
            if not is_last_round:
                del jobs["report"]
            elif not is_first_round:  # its success reports the end of the run
                jobs.setdefault("report", Job("report", REPORT_SECONDS))
        schedule.jobs.update(jobs)
        if is_first_round:
            schedule.jobs.update(self._plan_dataset_jobs())
        if request.is_dry_run:
            return schedule
        if any(job.uses_stan for job in schedule.jobs.values()):
            check_stan(self.study)
        self._write_records(plan_key, has_jobs=bool(schedule.jobs))
        if request.executor == "cluster" and schedule.jobs and is_first_round:
            schedule.workers.close()
            schedule = replace(schedule, source=self._share_snapshots())
        schedule.save()
        self.cleanup.callback((self.root / layout.SCHEDULE_FILE).unlink, missing_ok=True)
        return schedule

    def _apply_target(self) -> None:
        """Set each condition's replication count from the results that are stored so far."""
        if not (target := self.plan.target):
            return
        counter, counts = ReplicationCounter(self.root, self.plan, target), {}
        for condition in self.plan.conditions:
            is_forced = self.request.force and condition.key in self.attempted_counts
            attempted_count = self.attempted_counts.get(condition.key, 0)
            counts[condition.key] = counter.find_count(condition, attempted_count, not is_forced)
        self.plan = replace(self.plan, replication_counts=counts)
        added = [n for key, done in self.attempted_counts.items() if (n := counts[key]) > done > 0]
        if added:
            print_message(
                f"{len(added):,} of {len(self.conditions):,} conditions have not met target_mcse. "
                f"Continuing to {format_list(f'{n:,}' for n in sorted(set(added)))} replications."
            )
        elif counter.outcome_names and (unknown := target["mcse"].keys() - counter.outcome_names):
            print_message(
                f"target_mcse: no method gave {format_list(sorted(unknown))}, so it had no effect. "
                f"The outcomes are {format_list(sorted(counter.outcome_names), 30)}."
            )

    def _plan_bare_functions(self) -> None:
        """Plan the candidates' fits as inputs of the bare functions that read them."""
        record = read_existing_record(self.root, "run", layout.PLAN_FILE) or {}
        previous = record.get("plan", {}).get("trials", {})
        with closing(WorkerPool(self.source)) as workers, workers.acquire() as worker:
            trial = partial(run_trial_in_worker, worker)
            readers, trials = run_trials(self.study, self.plan, previous, trial)
        if readers:
            self.source = replace(self.source, candidate_readers=tuple(readers))
            self.study = self.study.with_candidate_readers(readers)
            self.plan = build_plan(self.study, self.registry)
        self.plan = replace(self.plan, trials=trials)

    def _probe_plugins(self, schedule: Schedule) -> dict[str, Timing]:
        request = self.request
        with schedule.workers.acquire() as worker:
            probe = Probe(
                self.root,
                self.plan,
                self.registry,
                worker,
                run_id=None if request.is_dry_run else self.run_id,
                timing_timeout=min(JOB_SECONDS[request.executor], MAX_REPEATED_SECONDS),
                checks_stored=not request.force,
            )
            probe.run(self.conditions)
        return probe.timings

    def _compute_plan_key(self) -> str:
        values = self.study.model_dump(mode="json", exclude={"folder", "block_size"})
        # A list keeps the order of factors, which is the order of the tables' columns.
        columns = [list(self.plan.conditions[0].factors), self.plan.method_factors]
        return hash_values(asdict(self.plan), values, columns)

    def _plan_study_jobs(self, plan_key: str) -> dict[str, Job]:
        request, root, jobs = self.request, self.root, {}
        tables = Publication(root, "tables")
        is_current = tables.is_current(publishing.compute_tables_key(root, plan_key, True))
        if request.force or not is_current:
            finder = PendingWorkFinder(
                root, self.plan, self.registry, self.timings, self.run_id, request.force
            )
            first_replications = {
                index: self.attempted_counts[condition.key] + 1
                for index, condition in enumerate(self.plan.conditions)
                if condition.key in self.attempted_counts
            }
            work = finder.find(first_replications)
            for message in [] if request.is_query else work.describe_recomputations():
                print_message(message)
            jobs = pack_jobs(self.plan, work, JOB_SECONDS[request.executor], self.study.block_size)
            if jobs or not tables.is_current(publishing.compute_tables_key(root, plan_key, False)):
                ranges = map(self.plan.get_replications, self.plan.conditions)
                call_count = sum(map(len, ranges)) * len(self.plan.steps)
                seconds = REPORT_SECONDS + AGGREGATE_SECONDS_PER_CALL * call_count
                jobs["aggregate"] = Job("aggregate", seconds, inputs=list(jobs))
        report_key = publishing.compute_report_key(tables)
        if jobs or not Publication(root, "report").is_current(report_key):
            jobs["report"] = Job("report", REPORT_SECONDS + len(self.plan.conditions))
        return jobs

    def _plan_dataset_jobs(self) -> Iterator[tuple[str, Job]]:
        for name in self.dataset_names:
            key, inputs = self.plan.datasets[name], []
            analysis = publishing.get_analysis(self.root, name, key)
            if self.request.force or not analysis.is_current(key):
                self._announce_reanalysis(name, key)
                job = Job("analyze", ANALYSIS_SECONDS, 0, LARGE_JOB_MEGABYTES, dataset=name)
                job.uses_stan = name in self.plan.sampled_datasets
                job.dataset_digest = describe_analysis(self.study, name)[1]["file"]
                inputs.append(f"analyze-{name}")
                yield inputs[0], job
            report_key = publishing.compute_report_key(analysis)
            if inputs or not Publication(self.root, f"dataset.{name}").is_current(report_key):
                yield f"publish-{name}", Job("publish", REPORT_SECONDS, inputs=inputs, dataset=name)

    def _announce_reanalysis(self, name: str, key: str) -> None:
        record = read_existing_record(self.root, "run", layout.PLAN_FILE) or {"format": 0}
        old_key = record["plan"]["datasets"].get(name, key) if record["format"] >= 3 else key
        if old_key != key and publishing.get_analysis(self.root, name, old_key).is_current(old_key):
            changes = self.registry.describe_changes(old_key, key)
            print_message(
                f"The data set {name} will be analysed again, after a change to {changes}."
            )

    def _announce_old_format(self) -> None:
        record = read_existing_record(self.root, "run", layout.PLAN_FILE)
        if record and record["format"] < 3:
            reader = open_study(self.root)
            counts = list(map(reader.count_replications, reader.plan.conditions))
            print_message(
                f"{sum(c.done for c in counts):,} finished replications, with "
                f"{sum(c.fits for c in counts):,} fits, will be computed again, because they are "
                f"stored in format {record['format']}."
            )

    def _write_records(self, plan_key: str, has_jobs: bool) -> None:
        root, config_file = self.root, self.request.config_file.resolve()
        self.registry.save()
        previous = read_existing_record(root, "run", layout.PLAN_FILE) or {}
        if has_jobs or previous.get("key") != plan_key:
            values = serialize_study(self.study, root)
            config = os.path.relpath(config_file, root.resolve())
            if get_presets().get(config_file.stem) == config_file:
                config, values["folder"] = config_file.stem, "."  # wherever ogive is installed
            packages = get_installed_versions(self.plan)
            record = {"seed": self.study.seed, "config": config, "packages": packages}
            record |= {"key": plan_key, "plan": asdict(self.plan), "study": values}
            if not read_existing_record(root, "run"):
                write_record(root, "run", record | {"tables": []})
            write_record(root, "run", record, layout.PLAN_FILE)
        archive_study(self.study, root)

    def _share_snapshots(self) -> StudySource:
        """Copy the snapshots to the results' file system, for as long as the run lasts."""
        parent = self.root / layout.SNAPSHOTS_DIRECTORY
        parent.mkdir(exist_ok=True)
        temporary = tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True)
        directory = Path(self.cleanup.enter_context(temporary)).resolve()
        snapshots = self.source.snapshots.items()
        copies = {file: s.copy_to(directory / s.root.name) for file, s in snapshots}
        return replace(self.source, snapshots=copies)
