"""The jobs that publish a study's tables, its real data sets' analyses, and the reports of both."""

import shutil
from pathlib import Path

from ogive.digests import hash_values
from ogive.study.execution.calls import CallEvaluator
from ogive.study.execution.datasets import analyze_dataset
from ogive.study.planning.keys import hash_installation
from ogive.study.storage import layout
from ogive.study.storage.cache import list_segments
from ogive.study.storage.formats import open_study
from ogive.study.storage.publication import Publication, list_report_files, list_table_files
lazy from ogive.results.publish import publish_report
lazy from ogive.study.loading import load_results
lazy from ogive.study.summary.aggregation import summarize_study


def compute_tables_key(root: Path, plan_key: str, is_complete: bool) -> str:
    """Key the tables by the plan and by the cache's segments, which only ever grow.

    `is_complete` says that every call is finished, so that a rerun need not read the cache.
    """
    segments = [(path.name, path.stat().st_size) for path in list_segments(root)]
    return hash_values(plan_key, hash_installation(), segments, is_complete)


def compute_report_key(source: Publication) -> str:
    return hash_values(hash_installation(), source.read_manifest()[1])


def get_analysis(root: Path, name: str, key: str) -> Publication:
    return Publication(root, f"analysis.{name}.{key}")


def publish_tables(root: Path, is_complete: bool = False) -> None:
    reader = open_study(root)
    key = compute_tables_key(root, reader.record.get("key", ""), is_complete)
    with Publication(root, "tables").replace(key, root, list_table_files(root)) as staging:
        summarize_study(reader, staging)


def publish_study_report(root: Path) -> None:
    key = compute_report_key(Publication(root, "tables"))
    with Publication(root, "report").replace(key, root, list_report_files(root)) as staging:
        publish_report(load_results(root), staging)


def store_analysis(evaluator: CallEvaluator, root: Path, name: str, key: str, digest: str) -> None:
    """Analyse a real data set into a directory named by its key, which no other config replaces."""
    directory = root / layout.ANALYSES_DIRECTORY / f"{name}.{key}"
    with get_analysis(root, name, key).replace(
        key, directory, list(directory.glob("*"))
    ) as staging:
        analyze_dataset(evaluator.study, name, digest, staging)


def publish_dataset(_evaluator: CallEvaluator, root: Path, name: str, key: str) -> None:
    directory = root / layout.DATASETS_DIRECTORY / name
    report_key = compute_report_key(get_analysis(root, name, key))
    owned = list_table_files(directory) + list_report_files(directory)
    with Publication(root, f"dataset.{name}").replace(report_key, directory, owned) as staging:
        shutil.copytree(
            root / layout.ANALYSES_DIRECTORY / f"{name}.{key}", staging, dirs_exist_ok=True
        )
        publish_report(load_results(staging), staging)
