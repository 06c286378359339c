# These rules differ only in the steps that they compute, so each inherits from the first.
# A rule that runs methods also scores them. The slowest rules have the lowest priority, so that
# replications finish one after another, and a partial run has results to summarise.


rule generate:
    """Draw items, people and responses, and keep the truth."""
    input:
        list_job_inputs,
    output:
        JOB_OUTPUT,
    log:
        JOB_LOG,
    wildcard_constraints:
        job=r"generate-\d+",
    params:
        blocks=get_job_blocks,
    priority: 1
    resources:
        **get_resources(),
    run:
        schedule.compute_calls(wildcards.job, params.blocks, input, output[0], log[0])


# Fit every model.
use rule generate as fit with:
    wildcard_constraints:
        job=r"fit-\d+",
    priority: 0


# Weigh the candidates by their LOO, for the test and for each item.
use rule generate as weigh with:
    wildcard_constraints:
        job=r"weigh-\d+",


# Run the built-in methods that use the candidates' fits, such as IA and TA.
use rule generate as average with:
    wildcard_constraints:
        job=r"average-\d+",


# Take the estimates of each model that is named as a method.
use rule generate as estimate with:
    wildcard_constraints:
        job=r"estimate-\d+",


# Run the built-in methods that need no fits, such as kernel smoothing.
use rule generate as smooth with:
    wildcard_constraints:
        job=r"smooth-\d+",


# Measure the stability of each data set's metric.
use rule generate as stability with:
    wildcard_constraints:
        job=r"stability-\d+",


# Run the methods that are plug-ins.
use rule generate as user_method with:
    wildcard_constraints:
        job=r"user_method-\d+",
    priority: 0
