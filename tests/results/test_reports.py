import os
import shutil
import subprocess
import warnings
from dataclasses import replace

import pandas as pd
import pytest
from bs4 import BeautifulSoup
from helpers import ROOT, run_cli, simulate_binary_responses
from matplotlib.font_manager import FontProperties, findfont
from matplotlib.ft2font import FT2Font

import ogive
from ogive.results import fonts, pages, publish, style

pytestmark = pytest.mark.xdist_group("reports")
ITEM_NAMES = [
    "<b>x</b>",
    "=1+1",
    "$a_1",
    "a/b",
    "Größe",
    r"$\frac{$",
    "<script>document.write(1)</script>",
]


@pytest.fixture(scope="module", params=["analyze", "stability"])
def output_directory(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("names")
    path = directory / "it's <i> & $HOME.csv"
    responses = simulate_binary_responses(80, len(ITEM_NAMES))
    pd.DataFrame(responses, columns=ITEM_NAMES).to_csv(path, index=False)
    options = ["--models", "1PL,2CLL"] if request.param == "analyze" else []
    output = run_cli(request.param, path, "--out", directory / "out", *options)
    assert output.count("80 people, 7 items, 0 missing cells") == 1
    return directory / "out"


def assert_escaped_and_self_contained(html):
    page = BeautifulSoup(html, "html.parser")
    urls = [tag.get("src") or tag["href"] for tag in page.select("[src], [href]")]
    url_types = {url.partition(";")[0] for url in urls if not url.startswith("#")}
    assert set(ITEM_NAMES) <= set(page.strings)
    assert page.select("b, script") == []
    assert url_types == {"data:image/png"}


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_item_names_are_escaped_in_report_and_tables(output_directory):
    assert_escaped_and_self_contained((output_directory / "report.html").read_text())
    assert "'=1+1" in (output_directory / "items.csv").read_text()
    assert list(ogive.load(output_directory).items["item"].unique()) == ITEM_NAMES


def test_every_figure_is_written_as_pdf_and_png(output_directory):
    pdf_names = {path.stem for path in output_directory.glob("figures/*.pdf")}
    assert "stability" in pdf_names
    assert {path.stem for path in output_directory.glob("figures/*.png")} == pdf_names


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_item_names_are_escaped_in_chromium(output_directory, tmp_path):
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --dump-dom"
    if os.geteuid() == 0:
        flags += " --no-sandbox"
    url = (output_directory / "report.html").as_uri()
    command = ["chromium", *flags.split(), f"--user-data-dir={tmp_path}", url]
    assert_escaped_and_self_contained(subprocess.check_output(command, text=True, timeout=120))


def test_failed_save_keeps_previous_output(output_directory, monkeypatch):
    expected, results = read_files(output_directory), ogive.load(output_directory)
    results.stability["delta"] *= 2
    monkeypatch.setattr(publish, "render_template", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        results.save(output_directory)
    assert read_files(output_directory) == expected


def test_figures_show_item_names_and_stored_values(output_directory):
    results = ogive.load(output_directory)
    if results.command == "analyze":
        (figure,) = ogive.plots.curves(results, ITEM_NAMES[:6])
        assert [ax.get_title().replace(r"\$", "$") for ax in figure.axes] == ITEM_NAMES[:6]
    else:
        (figure,) = ogive.plots.by_time(results)
        drawn_values = {y for ax in figure.axes for line in ax.lines for y in line.get_ydata()}
        assert set(results.stability["delta"]) <= drawn_values


def test_baseline_cell_is_empty_where_condition_lacks_method():
    results = ogive.load(ROOT / "results/paper")
    differences = results.differences.query("not (n_persons == 250 and method == 'IA')")
    results = replace(results, tables=results.tables | {"differences": differences})
    page = BeautifulSoup(pages.render_template("run.html", results), "html.parser")
    table = page.find("h3", string="Against the plain 2PL").find_next("table")
    header, *rows = ([cell.text for cell in row(["th", "td"])] for row in table("tr"))
    cells = pd.DataFrame(rows, columns=header)
    assert list(cells["IA (BMA+)"] == "") == list(cells["n_persons"] == "250")
    assert (cells["IA (BMA+)"] == "").sum() == 8
    assert (cells["TA (BMA+)"] != "").all()


@pytest.mark.faults
def test_paper_figures_redraw_from_committed_tables(tmp_path):
    def list_figures(directory):
        return {path.relative_to(directory) for path in directory.glob("**/figures/*")}

    ignored = shutil.ignore_patterns("figures", "blocks", "draws", "logs", ".*", "report.html")
    directory = shutil.copytree(ROOT / "results/paper", tmp_path / "paper", ignore=ignored)
    run_cli("plot", directory)
    assert (directory / "figures/rmse_i10.pdf").exists()
    assert list_figures(directory) == list_figures(ROOT / "results/paper")


@pytest.mark.parametrize(
    ("character", "family"), [("設", "Noto Sans CJK"), ("\U00013000", "Noto Sans Egyptian")]
)
def test_character_has_fallback_font_or_single_warning(character, family):
    fonts._warn_missing_font.cache_clear()
    figure, (ax,) = style.create_panels(1, 1, 2)
    ax.set_title(character)
    with warnings.catch_warnings(record=True, action="always") as caught_warnings:
        for _ in range(2):
            style.render_png(style.label_figure(figure, "", "", {}))
    font_paths = [findfont(FontProperties(family=[name])) for name in ax.title.get_fontfamily()]
    has_font = any(FT2Font(path).get_char_index(ord(character)) for path in font_paths)
    warning_count = sum(family in str(warning.message) for warning in caught_warnings)
    assert warning_count == (0 if has_font else 1)
