"""A study's CPU time by stage, over the paper's four sizes, beside the planner's estimate."""

import argparse
import tempfile
from pathlib import Path

import pandas as pd
from common import run_study, save_table

from ogive.study.planning.resources import estimate_call_seconds
from ogive.study.storage.formats import open_study

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=10)
    replication_count = parser.parse_args().replications
    with tempfile.TemporaryDirectory() as directory:
        _, total_seconds = run_study(
            Path(directory), "--cores", "1", generators="GLL_la", replications=replication_count
        )
        reader = open_study(Path(directory, "out"))
        calls = pd.DataFrame(
            {
                "stage": step.stage,
                "seconds": entry.header.cpu_seconds,
                "expected": estimate_call_seconds(reader.plan, step, condition, None),
            }
            for condition in reader.plan.conditions
            for step, entry in reader.list_entries(condition)
        )
    table = calls.groupby("stage").sum().sort_values("seconds", ascending=False)
    overhead_seconds = total_seconds - calls["seconds"].sum()
    table.loc["planning, Snakemake, tables and report", "seconds"] = overhead_seconds
    table = table.assign(share=table["seconds"] / total_seconds).reset_index()
    save_table(table, "stages")
    print(table.round(2))
