"""No change to what a plug-in reads leaves a stale result, and no other change recomputes one."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from engine_helpers import count_records, plan_jobs, run_jobs, write_files
from helpers import write_config

import ogive

HEADER = """
import importlib, os, sqlite3, subprocess, sys
from pathlib import Path
import numpy as np
import ogive
HERE = Path(__file__).parent
def run(*command, **options):
    return float(subprocess.check_output(*command, **options))
"""
# The probe before a run calls replication 1, which does not take the branch that reads the value.
RARE_METHOD = """
def read_value():
    {statement}
    return float(value)

def estimate(evidence):
    is_rare = evidence.responses.codes.sum() == {rare_sum}
    return ogive.Estimate(values={{"x": read_value() if is_rare else 0}})

{name} = ogive.Method(estimate, needs_fits=False)
"""
OUTCOME = "def get_x(estimate, truth):\n    return {'x': estimate.values['x']}\n"
# For each way to read a value: a module-level statement, a statement in the call, and text files.
READERS = {
    "helper": ("from h import A", "value = A", {"h.py": "A = VALUE"}),
    "package": ("import lib.c", "value = lib.A", {"lib/__init__.py": "A = VALUE", "lib/c.py": ""}),
    "computed_import": ("", "value = importlib.import_module('h').A", {"h.py": "A = VALUE"}),
    "search_path": (
        "sys.path.insert(0, str(HERE / 'x'))",
        "from h import A as value",
        {"x/h.py": "A = VALUE"},
    ),
    "lazy_import": ("lazy from h import A", "value = A", {"h.py": "A = VALUE"}),
    "glob": ("", "value = next(HERE.glob('*.n')).read_text()", {"a.n": "VALUE"}),
    "parquet": (
        "import pyarrow.parquet as pq",
        "value = pq.read_table(f'bank_{1}.parquet')['x'][0].as_py()",
        {},
    ),
    "memmap": ("", "value = np.memmap(HERE / f'bank_{1}.bin', float, 'r')[199]", {}),
    "sqlite": (
        "",
        "db = sqlite3.connect(f'file:bank_{1}.db?mode=ro', uri=True)"
        "; (value,) = db.execute('select x from t').fetchone()",
        {},
    ),
    "child_cwd": ("", "value = run(['sh', 'a' + '.sh'], cwd='x')", {"x/a.sh": "echo VALUE"}),
    "child_shell": ("", "value = run('cat <*.n', shell=True, executable='bash')", {"a.n": "VALUE"}),
    "child_option": (
        "",
        "value = run(['sed', '--file=a' + '.sed'], input=b'x')",
        {"a.sed": "s/x/VALUE/"},
    ),
    "child_source": (
        "",
        "value = run(['sh', 'a.sh'])",
        {"a.sh": ". ./b.*; echo $A", "b.conf": "A=VALUE"},
    ),
    "created_later": ("", "value = 1 + (HERE / f'flag_{1}').exists()", {}),
}
REPLICATION_COUNT = 6


def write_study(directory, methods, **changes):
    write_files(directory, {"outcome.py": OUTCOME})
    config = {"methods": methods, "outcomes": ["outcome.py:get_x"], "block_size": None}
    return write_config(directory, **config | {"replications": REPLICATION_COUNT} | changes)


def create_method(expression, name="mine", setup=""):
    function = f'lambda evidence: ogive.Estimate(values={{"x": {expression}}})'
    return f"{HEADER}{setup}\n{name} = ogive.Method({function}, needs_fits=False)\n"


def read_values(root):
    return ogive.load(root).replications.pivot(
        index="replication", columns="method", values="value"
    )


def write_binary_files(directory, value):
    pd.DataFrame({"x": [value]}).to_parquet(directory / "parquet/bank_1.parquet")
    np.r_[np.zeros(199), value].tofile(directory / "memmap/bank_1.bin")
    (directory / "sqlite/bank_1.db").unlink(missing_ok=True)
    with closing(sqlite3.connect(directory / "sqlite/bank_1.db")) as database:
        database.execute(f"create table t as select {value} as x")
    if value == 2:
        (directory / "created_later/flag_1").touch()


def test_every_way_to_read_a_value_in_a_rare_branch_is_keyed(tmp_path):
    run_jobs(write_config(tmp_path, methods="KS", replications=REPLICATION_COUNT), tmp_path / "out")
    rare_sum = ogive.replay(tmp_path / "out", REPLICATION_COUNT).responses.codes.sum()
    config = write_study(tmp_path, [f"{name}/mine.py:{name}" for name in READERS])
    for value in (1, 2):
        for name, (setup, statement, files) in READERS.items():
            method = RARE_METHOD.format(statement=statement, rare_sum=rare_sum, name=name)
            texts = {file: text.replace("VALUE", str(value)) for file, text in files.items()}
            write_files(tmp_path / name, texts | {"mine.py": f"{HEADER}{setup}\n{method}"})
        write_binary_files(tmp_path, value)
        run_jobs(config, tmp_path / "out")
        values = read_values(tmp_path / "out")
        assert values.loc[1].to_dict() == dict.fromkeys(READERS, 0)
        assert values.loc[REPLICATION_COUNT].to_dict() == dict.fromkeys(READERS, value)


BANK_GENERATOR = """
def draw(rng, n_items):
    b = rng.choice(np.loadtxt("bank" + ".csv"), n_items)
    return ogive.TrueItems(lambda theta: 1 / (1 + np.exp(b - theta)), parameters={"b": b})
"""


def test_one_item_of_a_bank_recomputes_only_the_replications_that_draw_it(tmp_path, capsys):
    write_files(tmp_path, {"mine.py": HEADER + BANK_GENERATOR})
    config = write_config(tmp_path, generators="mine.py:draw", methods="KS", replications=8)
    bank, root = np.linspace(-1, 1, 200), tmp_path / "out"
    np.savetxt(tmp_path / "bank.csv", bank)
    run_jobs(config, root)
    drawn = [ogive.replay(root, number).parameters["b"] for number in range(1, 9)]
    item = next(b for b in drawn[-1] if not np.isin(b, drawn[:-1]))
    np.savetxt(tmp_path / "bank.csv", np.where(bank == item, 5, bank))
    run_jobs(config, root)
    assert 5 in ogive.replay(root, 8).parameters["b"]
    assert count_records(root)["smooth KS"] == 8 + 1
    messages = capsys.readouterr().err
    assert (
        "8 finished data sets (under 1 s) will be computed again, after a change to bank.csv"
        in messages
    )


def test_an_edit_during_a_run_does_not_reach_it(tmp_path):
    write_files(tmp_path, {"mine.py": create_method("VALUE", setup="VALUE = 1")})

    def edit_and_run(job):
        write_files(tmp_path, {"mine.py": create_method("VALUE", setup="VALUE = 100")})
        return True

    config = write_study(tmp_path, "mine.py:mine", block_size=2)
    schedule = run_jobs(config, tmp_path / "out", edit_and_run, executor="cluster")
    assert set(read_values(tmp_path / "out")["mine"]) == {1}
    assert schedule.source.snapshots["mine.py"].find_edited_paths() == ["mine.py"]
    run_jobs(config, tmp_path / "out")
    assert set(read_values(tmp_path / "out")["mine"]) == {100}


def test_an_environment_variable_recomputes_a_plugin_only_if_it_changes_a_result(
    tmp_path, monkeypatch, capsys
):
    expression = "run('echo $LEVEL', shell=True, env={**os.environ, 'OTHER': '1'})"
    write_files(tmp_path, {"mine.py": create_method(expression)})
    config, root = write_study(tmp_path, "mine.py:mine"), tmp_path / "out"
    monkeypatch.setenv("LEVEL", "1")
    run_jobs(config, root)
    monkeypatch.setenv("UNRELATED", "1")
    assert list(plan_jobs(config, root)) == ["report"]
    monkeypatch.setenv("LEVEL", "2")
    run_jobs(config, root)
    assert set(read_values(root)["mine"]) == {2}
    assert "6 finished estimates of mine" in capsys.readouterr().err
    assert list(plan_jobs(config, root)) == ["report"]
    monkeypatch.setenv("LEVEL", "not a number")
    with pytest.raises(ogive.UserError, match="method mine now fails on replication 1"):
        plan_jobs(config, root)


def test_config_changes_and_unrelated_files_recompute_no_estimate(tmp_path):
    write_files(tmp_path, {"mine.py": create_method("evidence.rng.random()"), "data.csv": "1"})
    root = tmp_path / "out"
    run_jobs(write_study(tmp_path, "mine.py:mine"), root)
    expected = read_values(root)
    write_files(tmp_path, {"paper.tex": "draft", "new.py": create_method("1", "new")})
    write_files(tmp_path, {"more.py": "def get_y(estimate, truth):\n    return {'y': 1}"})
    outcomes = ["outcome.py:get_x", "more.py:get_y"]
    run_jobs(
        write_study(tmp_path, ["mine.py:mine", "new.py:new"], outcomes=outcomes, replications=2),
        root,
    )
    run_jobs(write_study(tmp_path, "KS", seed=7, outcomes="curves"), root)
    narrowed = {"name": "mine.py:mine", "inputs": []}
    run_jobs(write_study(tmp_path, [narrowed], block_size=4), root)
    assert count_records(root)["smooth mine"] == REPLICATION_COUNT
    pd.testing.assert_frame_equal(read_values(root), expected)


def test_an_upgraded_package_recomputes_a_plugin_and_a_new_one_does_not(
    tmp_path, monkeypatch, capsys
):
    write_files(tmp_path, {"mine.py": create_method("1")})
    config, root = write_study(tmp_path, "mine.py:mine"), tmp_path / "out"
    versions = {"first": "1"}
    monkeypatch.setattr("ogive.study.planning.builder.get_package_versions", versions.copy)
    run_jobs(config, root)
    versions["second"] = "1"
    assert not any(job.blocks for job in run_jobs(config, root).jobs.values())
    versions["second"] = "2"
    plan_jobs(config, root)
    assert "after a change to the version of second" in capsys.readouterr().err


def test_an_upgraded_cmdstan_recomputes_a_plugin_and_a_new_one_does_not(
    tmp_path, monkeypatch, capsys
):
    def install_cmdstan(version):
        write_files(tmp_path, {".cmdstan/makefile": f"CMDSTAN_VERSION := {version}"})
        monkeypatch.setenv("CMDSTAN", str(tmp_path / ".cmdstan"))

    write_files(tmp_path, {"mine.py": create_method("1")})
    config, root = write_study(tmp_path, "mine.py:mine"), tmp_path / "out"
    with monkeypatch.context() as patch:
        patch.setattr("ogive.study.planning.builder.find_cmdstan_version", lambda: None)
        run_jobs(config, root)
    install_cmdstan("2.39.0")
    assert not any(job.blocks for job in run_jobs(config, root).jobs.values())
    install_cmdstan("2.40.0")
    plan_jobs(config, root)
    assert "after a change to the version of CmdStan" in capsys.readouterr().err


def test_a_file_outside_the_directory_needs_inputs(tmp_path):
    directory, root = tmp_path / "study", tmp_path / "out"
    expression = "sum(float(file.read_text()) for file in Path('../data').iterdir())"
    write_files(
        directory, {"mine.py": create_method(expression), "../data/a": "1", "../data/b": "2"}
    )
    error = run_jobs(write_study(directory, "mine.py:mine"), root).find_first_error()
    assert "../data'. A plug-in runs in a snapshot" in error
    assert "under `inputs`" in error
    config = write_study(directory, [{"name": "mine.py:mine", "inputs": ["../data"]}])
    run_jobs(config, root)
    assert set(read_values(root)["mine"]) == {3}
    (tmp_path / "data/b").unlink()
    run_jobs(config, root)
    assert set(read_values(root)["mine"]) == {1}

    moved = shutil.move(root, tmp_path / "moved")
    for original in (directory, tmp_path / "data"):
        shutil.rmtree(original)
    run_jobs(moved / "resolved.yaml", moved, force=True)
    assert set(read_values(moved)["mine"]) == {1}


def test_results_keep_no_unrelated_file_and_a_rerun_names_what_they_lack(tmp_path):
    source = create_method("len(os.listdir('bank')) + float(open('level.txt').read())")
    files = {"mine.py": source, "level.txt": "1", "bank/a.csv": "", "students.csv": "private"}
    write_files(tmp_path, files)
    root = tmp_path / "out"
    run_jobs(write_study(tmp_path, "mine.py:mine"), root, executor="cluster")
    assert {file.name for file in root.glob("inputs/[!.]*")} == {
        "mine.py",
        "outcome.py",
        "level.txt",
    }
    assert not list(root.rglob("students.csv"))
    with pytest.raises(ogive.UserError, match=r"do not keep: bank/a\.csv, students\.csv"):
        plan_jobs(root / "resolved.yaml", root)
