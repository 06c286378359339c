"""Pack pending calls into jobs of about equal duration."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from ogive.study.planning.pending import Cost, PendingWork
from ogive.study.planning.plan import METHOD_STAGES, Block, Plan, select_with_inputs
from ogive.study.planning.resources import count_responses, estimate_megabytes

# By rule and condition index: each block, in order, with the id of its job.
type BlockOwners = dict[tuple[str, int], list[tuple[Block, str]]]

# The rules that compute calls, in dependency order.
CALL_RULES = ("generate", "fit", "weigh", *METHOD_STAGES, "user_method")
# `block_size` does not apply to these, whose calls are short.
LIGHT_RULES = ("generate", "weigh")
MAX_JOBS_PER_RULE = 500


@dataclass
class Job:
    rule: str
    seconds: float = 0.0  # its expected duration
    call_count: int = 0
    megabytes: int = 2000
    uses_stan: bool = False
    inputs: list[str] = field(default_factory=list)  # the ids of the jobs that must precede it
    blocks: list[Block] = field(default_factory=list)
    dataset: str = ""
    dataset_digest: str = ""  # of its responses when the run was planned


def pack_jobs(
    plan: Plan, work: PendingWork, target_seconds: float, block_size: int | None
) -> dict[str, Job]:
    """Return jobs by id, such as `fit-3`. Cheap conditions share a job."""
    jobs: dict[str, Job] = {}
    owners: BlockOwners = defaultdict(list)
    for rule in CALL_RULES:
        size = None if rule in LIGHT_RULES else block_size
        for number, batch in enumerate(_split_work(plan, work, rule, target_seconds, size), 1):
            job_id = f"{rule}-{number}"
            jobs[job_id] = _build_job(plan, rule, batch, owners)
            for block in jobs[job_id].blocks:
                owners[rule, block.condition_index].append((block, job_id))
    return jobs


def _split_work(
    plan: Plan, work: PendingWork, rule: str, target_seconds: float, block_size: int | None
) -> Iterator[dict[int, dict[int, Cost]]]:
    """Yield each job's costs, by condition index and replication. The largest data come first."""
    indices = [index for name, index in work.costs if name == rule]
    indices.sort(key=lambda index: -count_responses(plan.conditions[index]))
    total_seconds = sum(cost.seconds for i in indices for cost in work.costs[rule, i].values())
    max_seconds = math.inf if block_size else max(target_seconds, total_seconds / MAX_JOBS_PER_RULE)
    batch: dict[int, dict[int, Cost]] = {}
    seconds, replication_count = 0.0, 0
    for index in indices:
        for replication, cost in work.costs[rule, index].items():
            if batch and (seconds + cost.seconds > max_seconds or replication_count == block_size):
                yield batch
                batch, seconds, replication_count = {}, 0.0, 0
            batch.setdefault(index, {})[replication] = cost
            seconds, replication_count = seconds + cost.seconds, replication_count + 1
    if batch:
        yield batch


def _build_job(
    plan: Plan,
    rule: str,
    batch: dict[int, dict[int, Cost]],
    owners: BlockOwners,
) -> Job:
    job = Job(rule, megabytes=0)
    inputs: set[str] = set()
    for index, costs in batch.items():
        steps = plan.get_steps(plan.conditions[index])
        rule_steps = [step for step in steps if step.rule == rule]
        input_rules = {step.rule for step in select_with_inputs(steps, rule_steps)} - {rule}
        job.blocks.append(block := Block(index, min(costs), max(costs)))
        for name in input_rules:
            candidates = owners[name, index]
            start = bisect_left(candidates, block.first, key=lambda owner: owner[0].last)
            stop = bisect_right(candidates, block.last, key=lambda owner: owner[0].first)
            inputs.update(job_id for _, job_id in candidates[start:stop])
        job.seconds += sum(cost.seconds for cost in costs.values())
        job.call_count += sum(cost.call_count for cost in costs.values())
        job.megabytes = max(job.megabytes, estimate_megabytes(plan.conditions[index], rule_steps))
        job.uses_stan |= any(step.uses_stan for step in rule_steps)
    job.inputs = sorted(inputs)
    return job
