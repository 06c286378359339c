# A study: its conditions' replications, and its real data sets.
#
#     snakemake --cores 2 --configfile config/paper.yaml
#
# ogive packs the calls that its result cache lacks into jobs, such as `fit-3`. A job appends each
# result to the cache under the key of all that went into it, and its output lists the files that
# it wrote. Outputs are new in each run, so Snakemake never has to judge or delete a result.
#
# The rules name no conda environment or container: jobs must run in the environment that planned
# them, as its versions are in the keys, and the user's plug-ins need it.

from ogive.study.execution.workflow import load_run

study_run = load_run(workflow)
schedule = study_run.schedule


workdir: study_run.working_directory


rule all:
    input:
        schedule.list_targets(),


include: "workflow/rules/common.smk"
include: "workflow/rules/calls.smk"
include: "workflow/rules/results.smk"


onstart:
    study_run.start(workflow)


onsuccess:
    study_run.succeed()


onerror:
    study_run.fail()
