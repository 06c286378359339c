import csv
import json
import re
from fnmatch import fnmatch

import pandas as pd
import pytest
from helpers import ROOT
from hypothesis import example, given
from hypothesis import strategies as st

from ogive import UserError, atomic
from ogive.results.migration import upgrade_metadata
from ogive.results.record import FIGURES, check_output_directory, read_record
from ogive.results.tables import read_table, write_tables


@given(st.lists(st.text("=+-@' 1aß,\"\n", max_size=5), min_size=1, max_size=4))
@example(["NA", "007", "-5", "'=1", "=1+1"])
def test_text_round_trips_and_formulas_are_escaped(tmp_path_factory, names):
    directory = tmp_path_factory.mktemp("tables")
    (path,) = write_tables(directory, {"items": pd.DataFrame({"item": names, "b": -1.5})})
    assert read_table(directory, "items")["item"].tolist() == names
    with path.open(encoding="utf-8-sig", newline="") as file:
        for text, number in list(csv.reader(file))[1:]:
            assert number == "-1.5"
            assert not re.match(r"[=@]|[+-](?!\d+\Z)", text)


def test_failed_write_keeps_previous_file(tmp_path):
    atomic.write_text(tmp_path / "a", "complete")
    with pytest.raises(OSError), atomic.write_atomically(tmp_path / "a") as temporary:
        temporary.write_text("partial")
        raise OSError("No space left on device")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["complete"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("scores.csv", "user content", "scores.csv would be replaced"),
        ("figures/curves.pdf", "user content", "curves.pdf would be replaced"),
        ("run.json", {"format": 1, "command": "run"}, "results of `ogive run`"),
        ("run.json", {"format": 99, "command": "analyze"}, "newer ogive"),
    ],
)
def test_output_directory_with_foreign_files_is_rejected(tmp_path, name, content, message):
    atomic.write_text(tmp_path / name, json.dumps(content))
    with pytest.raises(UserError, match=message):
        check_output_directory(tmp_path, "analyze")


def test_truncated_record_is_distinguished_from_user_file(tmp_path):
    for name in ("scores.csv", "figures/user.png"):
        atomic.write_text(tmp_path / name, "text")
    (tmp_path / "run.json").write_text('{\n "format": 1,\n "comm')
    check_output_directory(tmp_path, "analyze")
    (tmp_path / "run.json").write_text('{"step": 1}\n{"step": 2}\n')
    with pytest.raises(UserError, match=r"run\.json would be replaced"):
        check_output_directory(tmp_path, "analyze")


def test_figure_patterns_match_all_paper_figures():
    captions_paths = list((ROOT / "results/paper").glob("**/figures/captions.json"))
    assert captions_paths
    for captions_path in captions_paths:
        patterns = FIGURES[read_record(captions_path.parents[1])["command"]]
        for name in json.loads(captions_path.read_bytes()):
            assert any(fnmatch(name, pattern) for pattern in patterns)


def test_upgrade_marks_the_builtin_generators_of_a_format_2_plan():
    curves = "logistic(a (θ − b))", "as plugin.py:2PL defines it"
    generators = [{"name": "2PL", "curve": curve} for curve in curves]
    upgrade_metadata("run", {"format": 2, "plan": {"design": {"generators": generators}}})
    assert [generator["is_builtin"] for generator in generators] == [True, False]
