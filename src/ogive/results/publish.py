"""Draw a results directory's figures and write its report, using only its tables."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from matplotlib.figure import Figure

from ogive.atomic import write_atomically, write_text
from ogive.errors import UserError
from ogive.results.pages import RenderedFigure, render_template
from ogive.results.record import (
    CAPTIONS_FILE,
    REPORT_FILE,
    TABLES,
    check_output_directory,
    get_figure_files,
    read_existing_record,
    write_json,
)
from ogive.results.results import Results
from ogive.results.style import render_pdf, render_png
from ogive.results.tables import get_table_path


def publish_report(results: Results, directory: Path) -> list[Path]:
    """Write the figures and report of `results`, as loaded from `directory`. Return their paths."""
    previous_figures = _list_figure_paths(directory)
    if not results.tables:
        raise UserError(f"{directory} has no tables yet. `ogive summarize` writes them.")
    figures = []
    for name, caption, figure in _iterate_pages(results):
        png = render_png(figure)
        for file, content in zip(get_figure_files(name), (render_pdf(figure), png), strict=True):
            with write_atomically(directory / file) as temporary:
                temporary.write_bytes(content)
        figures.append(RenderedFigure(name, caption, png))
    write_json(directory / CAPTIONS_FILE, {name: caption for name, caption, _ in figures})
    report = render_template(f"{results.command}.html", results, figures)
    write_text(directory / REPORT_FILE, report)
    _remove_stale_figures(directory, previous_figures)
    return [
        directory / REPORT_FILE,
        directory / CAPTIONS_FILE,
        *_list_figure_paths(directory),
        *results.write_extra_files(directory),
    ]


def save_results(results: Results, output_directory: Path) -> None:
    """Write all files to a staging directory and then move them to `output_directory`.

    A failure before the move leaves the previous output intact.
    """
    check_output_directory(output_directory, results.command)
    output_directory.mkdir(parents=True, exist_ok=True)
    previous_figures = _list_figure_paths(output_directory)
    previous_record = read_existing_record(output_directory, results.command) or {}
    previous_tables = set(TABLES[results.command]).intersection(previous_record.get("tables", ()))
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=output_directory) as temporary:
        staging_directory = Path(temporary)
        paths = results.write(staging_directory)
        paths += publish_report(results.load(staging_directory), staging_directory)
        for path in paths:
            target = output_directory / path.relative_to(staging_directory)
            target.parent.mkdir(exist_ok=True)
            path.replace(target)
    for name in previous_tables - set(results.tables):
        get_table_path(output_directory, name).unlink(missing_ok=True)
    _remove_stale_figures(output_directory, previous_figures)


def _iterate_pages(results: Results) -> Iterator[tuple[str, str, Figure]]:
    """Yield the name, caption and figure of every page. Pages after the first are numbered."""
    for name, caption, pages in results.draw_figures():
        for page_number, figure in enumerate(pages, 1):
            if page_number == 1:
                yield name, caption, figure
            else:
                yield f"{name}_page{page_number}", f"{caption} Page {page_number}.", figure


def _list_figure_paths(directory: Path) -> list[Path]:
    """Return the figures that the captions file lists, which excludes files that a user added."""
    try:
        names = json.loads((directory / CAPTIONS_FILE).read_bytes())
    except FileNotFoundError, ValueError:
        return []
    return [directory / file for name in names for file in get_figure_files(Path(name).name)]


def _remove_stale_figures(directory: Path, previous_figures: list[Path]) -> None:
    for path in set(previous_figures) - set(_list_figure_paths(directory)):
        path.unlink(missing_ok=True)
