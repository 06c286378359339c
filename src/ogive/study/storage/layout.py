"""The paths of the engine's files, relative to a study's results directory."""

from pathlib import Path

# The latest run's record. It becomes run.json with that run's tables, so that an unfinished run
# never relabels the tables of an earlier one.
PLAN_FILE = "planned.json"
ARCHIVE_DIRECTORY = "inputs"
DATASETS_DIRECTORY = "datasets"

# Everything else is under one name that a user's own files are unlikely to have.
ENGINE_DIRECTORY = "_ogive"
LOCK_FILE = Path(ENGINE_DIRECTORY, "lock")
SCHEDULE_FILE = Path(ENGINE_DIRECTORY, "schedule.json")  # the jobs, during a run
CACHE_DIRECTORY = Path(ENGINE_DIRECTORY, "cache")  # the result of every call
ANALYSES_DIRECTORY = Path(ENGINE_DIRECTORY, "analyses")  # real data sets' tables, by key
KEYS_DIRECTORY = Path(ENGINE_DIRECTORY, "keys")  # what each key covers
MANIFESTS_DIRECTORY = Path(ENGINE_DIRECTORY, "manifests")  # checksums of the published files
RUNS_DIRECTORY = Path(ENGINE_DIRECTORY, "runs")  # each run's logs and job outputs
SNAPSHOTS_DIRECTORY = Path(ENGINE_DIRECTORY, "snapshots")  # for cluster nodes, during a run
STAGING_DIRECTORY = Path(ENGINE_DIRECTORY, "staging")
