"""Which files a plug-in's snapshot contains."""

import pytest
from engine_helpers import write_files

from ogive import UserError
from ogive.study.config.files import parse_study
from ogive.study.plugins import file_selection
from ogive.study.plugins.snapshot import create_snapshots

METHOD = "import ogive\ndef method(evidence): ...\n"


@pytest.fixture
def take_snapshot(tmp_path):
    def take(files, entry=None, **config):
        directory = tmp_path / "project/study"
        write_files(directory, {"mine.py": METHOD} | files)
        config["methods"] = [{"name": "mine.py:method"} | (entry or {})]
        return create_snapshots(config, directory / "s.yaml", directory, tmp_path / "copy")[
            "mine.py"
        ]

    return take


@pytest.mark.parametrize(
    "name", ["bank.csv", "forms/a.parquet", "level.txt", "helper.py", "fit.R", "settings.yaml"]
)
def test_data_and_helpers_are_included(take_snapshot, name):
    snapshot = take_snapshot({name: "x = 1"})
    assert (snapshot.directory / name).read_text() == "x = 1"


@pytest.mark.parametrize(
    "files",
    [
        {"paper.tex": "", "paper.md": "", "paper.docx": "", "figures/a.png": "", "README.txt": ""},
        {"nohup.out": "", "slurm-1.out": "", "run.log": "", "mine.py~": "", "Snakefile": ""},
        {".env": "", ".git/config": "", "venv/pyvenv.cfg": "", "venv/x.csv": ""},
        {"s.yaml": "seed: 1", "other.yaml": "methods: [KS]"},
        {"results/s/planned.json": "", "results/s/mine/best.csv": ""},
        {"analysis/run.json": "", "analysis/items.csv": ""},
        {"planned.json": "", "outcomes.csv": "", "inputs/mine.py": "", "_ogive/lock": ""},
        {"scores.py": "def hit(estimate, truth): ...", "unused_method.py": METHOD},
    ],
)
def test_documents_results_and_other_plugins_are_excluded(take_snapshot, files):
    assert list(take_snapshot(files).digests) == ["mine.py"]


def test_another_plugin_of_the_config_is_excluded(take_snapshot):
    snapshot = take_snapshot({"other.py": "def f(a, b): ..."}, outcomes=["other.py:f"])
    assert list(snapshot.digests) == ["mine.py"]


def test_an_excluded_file_is_included_if_the_source_or_an_option_names_it(take_snapshot):
    files = {"mine.py": f"from other import f\n{METHOD}", "other.py": f"{METHOD}open('model.out')"}
    files |= {"model.out": "", "template.md": "", "notes.md": ""}
    snapshot = take_snapshot(files, {"options": {"template": "template.md"}})
    assert list(snapshot.digests) == ["mine.py", "model.out", "other.py", "template.md"]


def test_a_computed_name_includes_the_files_with_its_suffix(take_snapshot):
    files = {"mine.py": f"{METHOD}glob('*.out')", "runs/a.out": "", "nohup.out": "", "a.log": ""}
    assert list(take_snapshot(files).digests) == ["mine.py", "runs/a.out"]


def test_inputs_replace_the_default_files_and_may_lie_outside(take_snapshot):
    files = {"unrelated.csv": "", "settings.R": "", "../bank/a.csv": "1", "../bank/.hidden": ""}
    snapshot = take_snapshot(files, {"inputs": ["settings.R", "../bank/"]})
    assert list(snapshot.digests) == ["../bank/a.csv", "mine.py", "settings.R"]
    assert (snapshot.directory / "../bank/a.csv").resolve().is_relative_to(snapshot.root)


def test_an_absent_input_is_named(take_snapshot):
    with pytest.raises(UserError, match=r"inputs: .*bank does not exist"):
        take_snapshot({}, {"inputs": ["bank"]})


@pytest.mark.parametrize("limit", ["MAX_FILE_COUNT", "MAX_TOTAL_BYTES", "MAX_SCANNED_COUNT"])
def test_a_large_directory_is_refused_with_advice(take_snapshot, monkeypatch, limit):
    monkeypatch.setattr(file_selection, limit, 3)
    with pytest.raises(UserError, match="under `inputs`"):
        take_snapshot({f"{index}.csv": "1" for index in range(4)})


def test_a_symbolic_link_to_an_ancestor_is_not_followed(take_snapshot, tmp_path):
    (tmp_path / "project/study").mkdir(parents=True)
    (tmp_path / "project/study/loop").symlink_to(tmp_path / "project/study")
    assert list(take_snapshot({}).digests) == ["mine.py"]


@pytest.mark.parametrize(
    ("entry", "message"),
    [({"name": "KS", "inputs": []}, "KS is built in"), ({"name": "KS", "timeout": 0}, "timeout")],
)
def test_an_invalid_entry_is_refused(tmp_path, entry, message):
    with pytest.raises(UserError, match=message):
        parse_study({"methods": [entry]}, tmp_path / "s.yaml")
