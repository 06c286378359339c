JOB_OUTPUT = schedule.get_output("{job}")
JOB_LOG = schedule.get_log("{job}")


def list_job_inputs(wildcards):
    return schedule.list_inputs(wildcards.job)


def get_job_blocks(wildcards):
    return schedule.jobs[wildcards.job].blocks


def get_job_dataset(wildcards):
    return schedule.jobs[wildcards.job].dataset


def get_resources(job_id="{job}"):
    """Return a rule's resources. `job_id` may hold the rule's wildcards."""
    return {
        "runtime": lambda wildcards, attempt: schedule.get_minutes(job_id.format(**wildcards), attempt),
        "mem_mb": lambda wildcards, attempt: schedule.get_megabytes(job_id.format(**wildcards), attempt),
    }
