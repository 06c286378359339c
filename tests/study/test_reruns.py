"""A change recomputes what it affects and nothing else, and only `ogive clean` deletes results."""

import os
import shutil
from collections import Counter

import pandas as pd
import pytest
from engine_helpers import count_records, plan_jobs, run_jobs, write_files
from helpers import ROOT, read_csv_texts, run_cli, write_config

import ogive
from ogive.study.config.design import RESERVED_COLUMNS
from ogive.study.planning import builder, keys
from ogive.study.storage.cache import list_segments
from ogive.study.storage.cleaning import clean_study


def rerun(root, force=False, only="", **changes):
    """Run the tiny config with `changes`, and count the calls that it computed, by stage."""
    initial_counts = count_records(root)
    run_jobs(write_config(root.parent, **changes), root, force=force, only=only)
    return Counter(
        step_id.split()[0] for step_id in (count_records(root) - initial_counts).elements()
    )


def test_a_finished_run_has_its_tables_and_figures(completed_study_directory):
    rmse = pd.read_csv(completed_study_directory / "out/rmse.csv")
    assert len(rmse) == (2 * (3 * 2 + 1 + 2) + 1) * 9
    assert set(rmse["replications"]) == {3}
    assert rmse["rmse"].between(0.01, 0.2).all()
    assert (rmse["coverage"].isna() == (rmse["method"] == "KS")).all()
    assert (completed_study_directory / "out/figures/rmse_i6.pdf").exists()
    columns = {
        name
        for table in ogive.load(completed_study_directory / "out").tables.values()
        for name in table
    }
    assert all(map(RESERVED_COLUMNS.fullmatch, columns))
    assert "3 done, 0 pending, 0 failed" in run_cli("status", completed_study_directory / "out")


def test_a_moved_directory_is_finished_and_stays_unchanged(copied_results_directory):
    mtimes = {path: path.stat().st_mtime_ns for path in copied_results_directory.glob("*.*")}
    assert "Nothing to be done" in run_cli(
        "run", write_config(copied_results_directory.parent), "--out", copied_results_directory
    )
    assert mtimes == {path: path.stat().st_mtime_ns for path in mtimes}


def test_block_size_changes_no_table(completed_study_directory, tmp_path):
    run_jobs(write_config(tmp_path, block_size=1), tmp_path / "out")
    assert read_csv_texts(tmp_path / "out") == read_csv_texts(completed_study_directory / "out")


def test_more_replications_and_a_new_method_fit_only_what_is_new(copied_results_directory):
    shutil.copy(ROOT / "config/starter/plugin.py", copied_results_directory.parent)
    computed = rerun(
        copied_results_directory, replications=4, block_size=4, methods=["IA", "plugin.py:shrunk"]
    )
    assert computed == {"generate": 1, "fit": 2, "weigh": 1, "average": 1 + 4, "score": 1 + 4}
    assert set(pd.read_csv(copied_results_directory / "rmse.csv")["replications"]) == {4}


def test_a_changed_prior_is_announced_and_can_be_undone(
    completed_study_directory, copied_results_directory, capsys
):
    assert rerun(copied_results_directory, priors={"mu_b": [0.5, 1]}, replications=1)["fit"] == 2
    first_line = capsys.readouterr().err.splitlines()[0]
    assert first_line.startswith("2 finished fits")
    assert first_line.endswith("will be computed again, after a change to the config's priors.")
    old, new = (
        ogive.load(d).replications.query("replication == 1")
        for d in (completed_study_directory / "out", copied_results_directory)
    )
    changed_methods = new["method"][old["value"].to_numpy() != new["value"]]
    assert set(changed_methods) == set(old["method"]) - {"KS"}
    assert not rerun(copied_results_directory)
    assert read_csv_texts(copied_results_directory) == read_csv_texts(
        completed_study_directory / "out"
    )


def test_a_failed_run_leaves_the_earlier_tables_with_their_record(
    completed_study_directory, copied_results_directory
):
    config = write_config(copied_results_directory.parent, seed=7)
    (copied_results_directory.parent / "a file").touch()
    environment = os.environ | {
        "OGIVE_CACHE": str(copied_results_directory.parent / "a file")
    }  # fails every fit job
    output = run_cli("run", config, "--out", copied_results_directory, status=1, env=environment)
    assert "File exists" in output
    assert ogive.load(copied_results_directory).metadata["seed"] == 2024
    assert read_csv_texts(copied_results_directory) == read_csv_texts(
        completed_study_directory / "out"
    )
    run_cli("summarize", copied_results_directory)
    assert ogive.load(copied_results_directory).metadata["seed"] == 7
    assert set(ogive.load(copied_results_directory).rmse["method"]) == {"KS"}


def test_damaged_files_are_recomputed(completed_study_directory, copied_results_directory):
    fit_segment = next(copied_results_directory.glob("_ogive/cache/*/fit/*.3-3.*"))
    os.truncate(fit_segment, fit_segment.stat().st_size - 1)
    os.truncate(copied_results_directory / "rmse.csv", 300)
    weight_segment = next(copied_results_directory.glob("_ogive/cache/*/weigh/*"))
    content = weight_segment.read_bytes()
    weight_segment.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    assert rerun(copied_results_directory) == {"fit": 1, "weigh": 1}
    assert read_csv_texts(copied_results_directory) == read_csv_texts(
        completed_study_directory / "out"
    )


def test_only_and_force_recompute_one_condition(copied_results_directory, capsys):
    computed = rerun(
        copied_results_directory, True, "generator=2PL", generators=["2PL", "CLL"], methods="KS"
    )
    assert computed == {"generate": 3, "smooth": 3, "score": 3}
    assert "will be computed again, because of --force" in capsys.readouterr().err
    assert "partial run" in repr(ogive.load(copied_results_directory))


@pytest.fixture
def edit_library(tmp_path, monkeypatch):
    """Make the keys hash a copy of ogive's source, with one replacement."""
    package = shutil.copytree(
        ROOT / "src/ogive", tmp_path / "ogive", ignore=lambda *_: ["__pycache__"]
    )
    monkeypatch.setattr(keys, "PACKAGE", package)

    def edit(file, old, new):
        text = (package / file).read_text()
        assert old in text
        (package / file).write_text(text.replace(old, new, 1))
        keys.hash_installation.cache_clear()

    yield edit
    keys.hash_installation.cache_clear()


@pytest.mark.parametrize(
    ("file", "old", "new", "expected_rule"),
    [
        ("fitting/loo.py", '"""', '# A comment.\n"""Another docstring. ', None),
        ("results/style.py", "DPI = 200", "DPI = 300", None),
        ("methods/kernel_smoothing.py", "1.06", "1.1", "smooth"),
        ("fitting/fit.py", "(self.n_nodes)", "(self.n_nodes + 1)", "fit"),
        ("study/execution/replication.py", 'seed("fit")', 'seed("refit")', "fit"),
        ("study/storage/serialization.py", "float32", "float16", "fit"),
    ],
)
def test_an_edit_to_ogive_supersedes_what_it_computes(
    copied_results_directory, edit_library, capsys, file, old, new, expected_rule
):
    edit_library(file, old, new)
    rules = {
        job.rule
        for job in plan_jobs(
            write_config(copied_results_directory.parent), copied_results_directory
        ).values()
    }
    assert expected_rule in rules if expected_rule else rules == {"aggregate", "report"}
    lines = capsys.readouterr().err.splitlines()
    assert any(line.startswith("6 finished fits") for line in lines) == (expected_rule == "fit")


def test_a_new_package_version_and_a_new_stan_program_are_announced(
    copied_results_directory, monkeypatch, capsys
):
    versions = builder.get_numerical_versions
    monkeypatch.setattr(builder, "read_stan_source", lambda name: "edited")
    monkeypatch.setattr(
        builder,
        "get_numerical_versions",
        lambda uses_stan: versions(uses_stan) | ({"arviz-stats": "99"} if uses_stan else {}),
    )
    plan_jobs(write_config(copied_results_directory.parent), copied_results_directory)
    assert (
        "to the version of arviz-stats; and to ogive's code in items.stan."
        in capsys.readouterr().err
    )


def test_snakemakes_own_error_is_shown_and_removes_nothing(
    completed_study_directory, copied_results_directory
):
    arguments = "--force", "--", "--set-resources", "fit:runtime=two"
    output = run_cli(
        "run",
        write_config(copied_results_directory.parent),
        "--out",
        copied_results_directory,
        *arguments,
        status=1,
    )
    assert "two" in output
    assert read_csv_texts(copied_results_directory) == read_csv_texts(
        completed_study_directory / "out"
    )


def test_replay_returns_what_the_study_scored(copied_results_directory):
    next(copied_results_directory.glob("_ogive/cache/*/fit/*.3-3.*")).unlink()
    replays = [
        ogive.replay(copied_results_directory, number, generator="2PL") for number in (1, 2, 3)
    ]
    errors = [((r.curves[0].probability - r.truth) ** 2).mean(axis=1) for r in replays]
    expected = ogive.load(copied_results_directory).rmse["rmse"][:9].to_numpy()
    assert (sum(errors) / 3) ** 0.5 == pytest.approx(expected, rel=1e-4)


def test_another_config_of_the_same_name_does_not_get_the_default_directory(
    completed_study_directory, tmp_path
):
    shutil.copytree(completed_study_directory / "out", tmp_path / "results/study")
    shutil.copy(
        completed_study_directory / "study.yaml", tmp_path / "results"
    )  # where the record locates it
    assert "Nothing to be done" in run_cli("run", "results/study.yaml", "-n", cwd=tmp_path)
    other_config = write_config(tmp_path, seed=7)
    assert "holds the results of" in run_cli("run", other_config, cwd=tmp_path, status=2)


def test_clean_deletes_only_what_the_config_does_not_use(
    completed_study_directory, copied_results_directory
):
    rerun(copied_results_directory, methods="KS", seed=7)
    rerun(copied_results_directory, methods="IA", replications=2)
    size = sum(segment.stat().st_size for segment in list_segments(copied_results_directory))
    expected_bytes = clean_study(copied_results_directory, is_dry_run=True)
    assert (
        sum(segment.stat().st_size for segment in list_segments(copied_results_directory)) == size
    )
    assert clean_study(copied_results_directory) == expected_bytes
    steps = ["generate", "fit 1PL", "fit 2CLL", "weigh", "average IA", "score curves IA"]
    assert count_records(copied_results_directory) == dict.fromkeys(steps, 2)
    assert not rerun(copied_results_directory, methods="IA", replications=2)


def test_no_command_changes_a_users_files_in_the_results_directory(tmp_path):
    names = ["datasets/anxiety/items.csv", "logs/report.log", "stamps/a/b.json", "draws/a.parquet"]
    user_files = dict.fromkeys([*names, ".lock", "figures/mine.png"], "mine")
    write_files(tmp_path, user_files)
    datasets = {"anxiety": {"file": "sai", "analysis": "stability", "occasion": 1}}
    with pytest.raises(ogive.UserError, match=r"items\.csv would be replaced"):
        plan_jobs(write_config(tmp_path, methods="KS", datasets=datasets), tmp_path)
    run_cli("run", write_config(tmp_path, methods="KS"), "--out", ".", cwd=tmp_path)
    user_files["weights.csv"] = user_files["comparisons.csv"] = "mine"
    write_files(tmp_path, user_files)
    run_jobs(write_config(tmp_path, methods="KS", replications=2), tmp_path)
    assert "weights" not in ogive.load(tmp_path).tables
    methods = [{"name": "2PL", "options": {"estimator": "map"}}, "KS"]
    with pytest.raises(ogive.UserError, match=r"comparisons\.csv would be replaced"):
        run_jobs(write_config(tmp_path, methods=methods, replications=1), tmp_path)
    clean_study(tmp_path)
    assert {name: (tmp_path / name).read_text() for name in user_files} == user_files
