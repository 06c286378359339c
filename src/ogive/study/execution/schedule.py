"""One run's jobs: what the rules ask about them, and how each is executed."""

import shutil
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import TypeAdapter

from ogive.atomic import write_text
from ogive.digests import hash_values
from ogive.errors import UserError, format_list
from ogive.study.execution import publishing
from ogive.study.execution.call_job import CallJob, JobOutput
from ogive.study.execution.progress import ProgressWriter
from ogive.study.execution.workers import StudySource, WorkerPool, append_to_log
from ogive.study.planning.builder import get_installed_versions, get_numerical_versions
from ogive.study.planning.jobs import CALL_RULES, Job
from ogive.study.planning.keys import ANALYSIS_CODE, SIMULATION_CODE, hash_code
from ogive.study.planning.plan import Block, Plan
from ogive.study.planning.resources import compute_time_limit
from ogive.study.storage.layout import RUNS_DIRECTORY, SCHEDULE_FILE


@dataclass(frozen=True)
class Schedule:
    """It is stored in the results directory, where a cluster node's Snakemake process reads it."""

    root: Path
    run_id: str  # sorts by the time of planning
    plan: Plan
    source: StudySource
    jobs: dict[str, Job]  # by id; only those with work to do
    force: bool
    has_all_conditions: bool
    environment: dict[str, str]  # from describe_environment
    round_number: int = 1  # under target_mcse, a run has a schedule for each round
    is_last_round: bool = True
    earlier_error: str = ""  # the first error of the earlier rounds

    @classmethod
    def load(cls, root: Path) -> Schedule:
        return TypeAdapter(cls).validate_json((root / SCHEDULE_FILE).read_bytes())

    def save(self) -> None:
        write_text(self.root / SCHEDULE_FILE, TypeAdapter(Schedule).dump_json(self).decode())

    @cached_property
    def workers(self) -> WorkerPool:
        return WorkerPool(self.source)

    @property
    def directory(self) -> Path:
        """The run's directory, relative to `root`. No run overwrites another's outputs."""
        directory = RUNS_DIRECTORY / self.run_id
        return directory / f"round-{self.round_number}" if self.round_number > 1 else directory

    def get_output(self, job_id: str) -> Path:
        return self.directory / "jobs" / f"{job_id}.json"

    def get_log(self, job_id: str) -> Path:
        return self.directory / "logs" / f"{job_id}.log"

    @property
    def outcomes_file(self) -> Path:
        """The table for users' rules. Snakemake deletes a pending output, so that one is a copy."""
        return (self.directory if "aggregate" in self.jobs else Path()) / "outcomes.csv"

    def list_targets(self) -> list[Path]:
        ids = [job_id for job_id, job in self.jobs.items() if job.rule in ("report", "publish")]
        targets = list(map(self.get_output, ids)) + [self.outcomes_file] * (not self.is_last_round)
        return targets or [Path("report.html")]

    def get_job(self, job_id: str) -> Job:
        return self.jobs.get(job_id) or Job(job_id)

    def list_inputs(self, job_id: str) -> list[Path]:
        return list(map(self.get_output, self.get_job(job_id).inputs))

    def get_minutes(self, job_id: str, attempt: int) -> int:
        job = self.get_job(job_id)
        return compute_time_limit(job.seconds, job.uses_stan) * 2 ** (attempt - 1)

    def get_megabytes(self, job_id: str, attempt: int) -> int:
        return self.get_job(job_id).megabytes * 2 ** (attempt - 1)

    def compute_calls(
        self, job_id: str, blocks: list[Block], inputs: Iterable[str], output: str, log: str
    ) -> None:
        rule = self.jobs[job_id].rule
        progress = ProgressWriter(self.root / self.directory / "progress" / f"{job_id}.json")
        with self._log_errors(log), self.workers.acquire(self.root / log) as worker, progress:
            self._check_environment()
            is_first = job_id == next(i for i, job in self.jobs.items() if job.rule == rule)
            job = CallJob(
                self.root, self.plan, rule, self.run_id, self.force, is_first, worker, progress
            )
            self._read_inputs(inputs)
            job.run(blocks).write(self.root / output)

    def aggregate(self, inputs: Iterable[str], outcomes_file: str, log: str) -> None:
        with self._log_errors(log):
            has_errors = bool(self._read_inputs(inputs).first_error or self.earlier_error)
            publishing.publish_tables(self.root, self.has_all_conditions and not has_errors)
            if Path(outcomes_file).parent.name:
                shutil.copy(self.root / "outcomes.csv", self.root / outcomes_file)

    def report(self, output: str, log: str) -> None:
        with self._log_errors(log):
            publishing.publish_study_report(self.root)
            JobOutput().write(self.root / output)

    def analyze(self, name: str, output: str, log: str) -> None:
        arguments = name, self.plan.datasets[name], self.jobs[f"analyze-{name}"].dataset_digest
        with self._log_errors(log), self.workers.acquire(self.root / log) as worker:
            self._check_environment()
            worker.run_function(publishing.store_analysis, self.root, *arguments)
            JobOutput().write(self.root / output)

    def publish(self, name: str, output: str, log: str) -> None:
        with self._log_errors(log), self.workers.acquire(self.root / log) as worker:
            worker.run_function(
                publishing.publish_dataset, self.root, name, self.plan.datasets[name]
            )
            JobOutput().write(self.root / output)

    def find_first_error(self) -> str:
        """Return the first error of a call that the next run retries, or the empty string."""
        outputs = filter(Path.exists, self.list_call_outputs())
        return self.earlier_error or JobOutput.merge(outputs).first_error

    def list_call_outputs(self) -> list[Path]:
        ids = (job_id for job_id, job in self.jobs.items() if job.rule in CALL_RULES)
        return [self.root / self.get_output(job_id) for job_id in ids]

    def _read_inputs(self, files: Iterable[str]) -> JobOutput:
        inputs = JobOutput.merge(map(self.root.joinpath, files))
        inputs.check_visible(self.root)
        return inputs

    def _check_environment(self) -> None:
        environment = describe_environment(self.plan)
        if changed := [
            name for name, value in self.environment.items() if environment.get(name) != value
        ]:
            raise UserError(
                f"{format_list(changed)} changed after this run was planned, or differs on this "
                "node. Run again, with the same environment on every node."
            )

    @contextmanager
    def _log_errors(self, log: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            is_expected = isinstance(error, UserError | OSError)
            text = f"Error: {error}\n" if is_expected else traceback.format_exc()
            append_to_log(self.root / log, text.encode(errors="replace"))
            raise


def describe_environment(plan: Plan) -> dict[str, str]:
    """Return the versions and the code digests that the keys of `plan` cover."""
    uses_stan = bool(plan.sampled_datasets) or any(step.uses_stan for step in plan.steps)
    code = hash_code(SIMULATION_CODE + ANALYSIS_CODE * bool(plan.datasets))
    packages = get_installed_versions(plan) if any(step.plugin for step in plan.steps) else {}
    return {"ogive's code": hash_values(code)} | packages | get_numerical_versions(uses_stan)
