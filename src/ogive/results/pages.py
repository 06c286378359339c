"""Render the reports' templates. Jinja escapes every value, so user text is never markup."""

import base64
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import pandas as pd

from ogive.results.results import Results


class RenderedFigure(NamedTuple):
    name: str
    caption: str
    png: bytes


def render_template(name: str, results: Results, figures: Sequence[RenderedFigure] = ()) -> str:
    """Return the HTML of the template `name` for `results`, with `figures` embedded."""
    template = _create_environment().get_template(name)
    return template.render(
        metadata=results.metadata,
        results=results,
        figures=figures,
        **results.get_template_context(),
    )


@cache
def _create_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["format_cell"] = _format_cell
    environment.filters["encode_base64"] = lambda content: base64.b64encode(content).decode()
    return environment


def _format_cell(value: Any, format_spec: str) -> str:
    """Format a number by `format_spec`, or text if it is empty. A missing value is blank."""
    if pd.isna(value):
        return ""
    return format(value, format_spec).replace("-", "−") if format_spec else str(value)
