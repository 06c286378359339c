# `ogive run CONFIG --profile slurm --account A --partition P`. See docs/cluster.md.
executor: slurm
jobs: 200
retries: 2 # each doubles the time and the memory
latency-wait: 60 # for shared file systems
slurm-status-command: squeue # with sacct, a cancelled job hangs the run
slurm-init-seconds-before-status-checks: 10
