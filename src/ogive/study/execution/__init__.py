"""Run a study: Snakemake jobs, the worker processes that compute their calls, and progress."""
