# These jobs build their files in a staging directory, and then move them among the results.


rule aggregate:
    """Summarise every replication, as outcomes.csv and the other top-level tables."""
    input:
        schedule.list_inputs("aggregate"),
    output:
        outcomes=schedule.outcomes_file,
    log:
        schedule.get_log("aggregate"),
    resources:
        **get_resources("aggregate"),
    run:
        schedule.aggregate(input, output.outcomes, log[0])


rule report:
    """Draw figures/ and write report.html, from the tables alone."""
    input:
        rules.aggregate.output.outcomes,
    output:
        schedule.get_output("report"),
    log:
        schedule.get_log("report"),
    resources:
        **get_resources("report"),
    run:
        schedule.report(output[0], log[0])


rule analyze:
    """Analyse a real data set."""
    output:
        JOB_OUTPUT,
    log:
        JOB_LOG,
    wildcard_constraints:
        job=r"analyze-.+",
    params:
        dataset=get_job_dataset,
    priority: 100  # long, so it starts early
    resources:
        **get_resources(),
    run:
        schedule.analyze(params.dataset, output[0], log[0])


rule publish:
    """Put a real data set's tables, figures and report into datasets/."""
    input:
        list_job_inputs,
    output:
        JOB_OUTPUT,
    log:
        JOB_LOG,
    wildcard_constraints:
        job=r"publish-.+",
    params:
        dataset=get_job_dataset,
    resources:
        **get_resources(),
    run:
        schedule.publish(params.dataset, output[0], log[0])
