import os
import re
import shlex
import subprocess
import sys

import pandas as pd
import pytest
from engine_helpers import count_records, write_files
from helpers import ROOT, TABLES_ONLY, read_csv_texts, run_cli, write_config


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run nothing", "neither a file nor a preset"),
        ("run quick --only generator=9PL", "Valid values: 2PL"),
        ("run quick --profile nowhere", "local, slurm"),
        ("analyze absent.csv --out out", "absent.csv: There is no such file"),
        ("analyze blot --out out --models 5PL", "1PL, 2PL, 1CLL"),
        ("analyze blot --out out --models=", "at least one model"),
        ("analyze blot --out out --items=", "No column is named ''"),
        ("analyze blot --out out --id pupil", "No column is named 'pupil'"),
        ("stability sai --out out --model 2PL", "sai: These models need right-or-wrong"),
        ("status .", "holds no results"),
    ],
)
def test_user_error_exits_with_2_and_writes_nothing(tmp_path, arguments, message):
    output = run_cli(*arguments.split(), status=2, cwd=tmp_path)
    assert message in output
    assert "Traceback" not in output
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("arguments", ["run quick", "analyze blot --out out"])
@pytest.mark.parametrize("variable", ["CMDSTAN", "CXX"])
def test_missing_toolchain_is_reported_once(tmp_path, arguments, variable):
    environment = os.environ | {variable: str(tmp_path / "absent")}
    output = run_cli(*arguments.split(), status=2, cwd=tmp_path, env=environment)
    assert output.count("conda install") == 1
    assert "Traceback" not in output


def test_help_imports_no_heavy_library():
    code = "import sys, ogive.cli; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "pandas", "pydantic", "snakemake"} & set(modules)


def test_snakemake_with_custom_rule_matches_cli(completed_study_directory, tmp_path):
    snakemake = ["snakemake", "-s", ROOT / "Snakefile", "--configfile", write_config(tmp_path)]
    subprocess.run([*snakemake, "--lint"], cwd=tmp_path, check=True)

    # The Snakefile in docs/cluster.md adds a rule to the study's workflow.
    (text,) = re.findall(r"```snakemake\n(.*?)```", (ROOT / "docs/cluster.md").read_text(), re.S)
    (tmp_path / "Snakefile").write_text(text)
    subprocess.run(["snakemake", "best", "--cores", "2"], cwd=tmp_path, check=True)
    best = pd.read_csv(tmp_path / "results/study/mine/best.csv")
    outcomes = pd.read_csv(completed_study_directory / "out/outcomes.csv")
    assert best["value"].item() == outcomes.query("outcome == 'curves_rmse'")["value"].min()
    assert read_csv_texts(tmp_path / "results/study") == read_csv_texts(
        completed_study_directory / "out"
    )


def test_documented_rule_graph_matches_workflow(tmp_path):
    write_files(tmp_path, {"mine.py": "def method(evidence): return evidence.average([0.5, 0.5])"})
    methods, datasets = ["IA", "KS", "3PL", "mine.py:method"], {"x": {"file": "blot"}}
    config = write_config(tmp_path, methods=methods, stability={}, datasets=datasets)
    output = run_cli("run", config, "--", "--rulegraph", "mermaid-js", cwd=tmp_path)
    names = dict(re.findall(r"(id\d+)\[(\w+)\]", output))
    edges = {
        (names[source], names[target])
        for source, target in re.findall(r"(id\d+) --> (id\d+)", output)
    }
    implied = {(a, d) for a, b in edges for c, d in edges if b == c}
    documented_edges = re.findall(r"^ +(.*) --> (.*)", (ROOT / "docs/cluster.md").read_text(), re.M)
    assert edges - implied == {
        (source, target)
        for sources, targets in documented_edges
        for source in sources.split(" & ")
        for target in targets.split(" & ")
    }


def test_account_option_preserves_profile_resources(tmp_path):
    (tmp_path / "config.yaml").write_text("default-resources: {licence: 3, site: \"'north'\"}\n")
    arguments = "--profile", tmp_path, "--account", "lab", "--cores", 1, "-n"
    output = run_cli("run", write_config(tmp_path), *arguments, cwd=tmp_path)
    for resource in ("licence=3", "site=north", "slurm_account=lab"):
        assert resource in output


@pytest.mark.faults  # a custom link takes minutes to compile
def test_starter_runs_and_plugin_edit_invalidates_only_dependent_fits(tmp_path):
    run_cli("init", tmp_path)
    config, plugin = tmp_path / "study.yaml", tmp_path / "plugin.py"
    config.write_text(config.read_text().replace("replications: 10", "replications: 2"))
    run_cli("run", config, *TABLES_ONLY, cwd=tmp_path)
    rmse = pd.read_csv(tmp_path / "results/study/rmse.csv")
    assert set(rmse["exponent"].dropna()) == {0.5, 2}
    means = rmse.groupby("method")["rmse"].mean()
    assert means[["probit", "shrunk"]].to_numpy() == pytest.approx(means["2PL"], rel=0.15)

    plugin.write_text(plugin.read_text() + "\n# A comment.\nagain = shrunk\n")
    config.write_text(config.read_text().replace("methods: [", "methods: [plugin.py:again, "))
    run_cli("run", config, *TABLES_ONLY, cwd=tmp_path)
    assert (
        count_records(tmp_path / "results/study")["fit 2PL"] == 3 * 2
    )  # conditions x replications

    plugin.write_text(plugin.read_text().replace("1.5, 0.5", "1.2, 0.5"))
    output = run_cli("run", config, "--dry-run", cwd=tmp_path)
    assert "will be computed again, after a change to plugin.py" in output
    assert "exists" in run_cli("init", tmp_path, status=2)


def test_stability_delta_scales_with_inverse_root_of_sample_size(tmp_path):
    config = write_config(tmp_path, n_persons=[100, 1600], block_size=3, methods=[], stability={})
    run_cli("run", config, "--out", tmp_path / "out")
    small_sample_delta, large_sample_delta = pd.read_csv(tmp_path / "out/stability.csv").query(
        "theta == 0"
    )["delta"]
    assert small_sample_delta / large_sample_delta == pytest.approx(4, rel=0.3)
    assert (tmp_path / "out/figures/stability.png").exists()


def test_missing_stability_estimate_is_not_a_failure(tmp_path):
    overrides = {"n_persons": 12, "block_size": 3, "methods": [], "stability": {"estimator": "mml"}}
    run_cli("run", write_config(tmp_path, **overrides), "--out", tmp_path / "out", *TABLES_ONLY)
    assert pd.read_csv(tmp_path / "out/stability.csv")["estimated"].max() < 3
    assert "3 done, 0 pending, 0 failed" in run_cli("status", tmp_path / "out")


@pytest.mark.faults
def test_wheel_runs_quick_preset_in_empty_directory(tmp_path):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "wheel", *offline, "--wheel-dir", tmp_path, ROOT], check=True)
    wheel, site = next(tmp_path.glob("*.whl")), tmp_path / "site"
    subprocess.run([*pip, "install", *offline, "--target", site, wheel], check=True)
    working_directory = tmp_path / "empty"
    working_directory.mkdir()
    output = run_cli(
        "run", "quick", cwd=working_directory, env=os.environ | {"PYTHONPATH": str(site)}
    )
    assert str(site) in output
    for file in ("rmse.csv", "figures/rmse_i10.png", "datasets/blot/curves.csv", "report.html"):
        assert (working_directory / "results/quick" / file).exists()


@pytest.mark.faults
def test_tutorial_code_runs(tmp_path):
    text = (ROOT / "docs/tutorial.md").read_text()
    (config,) = re.findall(r"```yaml\n(.*?)```", text, re.S)
    (tmp_path / "size.yaml").write_text(re.sub(r"replications: \d+", "replications: 2", config))
    (tmp_path / "tutorial.py").write_text("".join(re.findall(r"```python\n(.*?)```", text, re.S)))
    subprocess.run([sys.executable, "tutorial.py"], cwd=tmp_path, check=True)
    for line in re.findall(r"^ogive (.*)", text, re.M):
        run_cli(*shlex.split(line), cwd=tmp_path)
    assert len(list(tmp_path.glob("*/report.html"))) >= 3


def test_repeated_list_option_and_summary_on_ascii_terminal(tmp_path):
    ignore_arguments = ["--ignore", "V 1,V 2", "--ignore", "V 3"]
    output = run_cli(
        "stability",
        "blot",
        "--out",
        tmp_path,
        *ignore_arguments,
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
    )
    assert "Traceback" not in output
    assert "150 people, 32 items" in output
    assert "mostly reflects flat curves" in output
