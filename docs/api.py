"""Write docs/api.md from the docstrings: `python docs/api.py`. A test checks that it is current."""

import inspect
import re
from pathlib import Path

import ogive
from ogive.scoring.fitted_model import FittedModel
from ogive.study.report.results import StudyResults

FUNCTIONS = ["read", "fit", "analyze", "stability", "score", "load", "replay"]
CLASSES = ["TrueItems", "Dataset", "Evidence", "Method", "Estimate", "Curves", "EstimationError"]
CLASSES += ["Truth", "Model", "Link", "Parameter", "Priors"]
CLASSES_WITHOUT_SIGNATURE = {"Evidence", "EstimationError", "Truth"}
FIT_MEMBERS = ["parameters", "scores", "n_parameters", "aic", "bic", "probabilities", "loo"]
FIT_MEMBERS += ["groups", "test_dif", "checks", "calibration", "to_arviz"]


def format_signature(name, function):
    """Format a signature without annotations. Defaults with no short literal repr become `...`."""
    parameters = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.name == "self":
            continue
        default = parameter.default
        if default is parameter.empty or re.fullmatch(r"[^<]{1,60}", repr(default)):
            parameters.append(str(parameter.replace(annotation=parameter.empty)))
        else:
            parameters.append(f"{parameter.name}=...")
    return f"{name}({', '.join(parameters)})"


def format_docstring(value):
    """Convert the Google-style docstring of `value` to Markdown."""
    text = re.sub(r"\n {8}", " ", inspect.getdoc(value))
    text = re.sub(r"^(Args|Attributes):\n", "", text, flags=re.M)
    text = re.sub(r"^ {4}(\*{0,2}\w+): ", r"- `\1`: ", text, flags=re.M)
    text = re.sub(r"^(Returns|Raises):\n(?: {4}|- )", r"**\1:** ", text, flags=re.M)
    return text.replace("\n    ", "\n")


def format_members(cls, names):
    for name in names:
        value = getattr(cls, name)
        title = format_signature(name, value) if inspect.isfunction(value) else name
        yield f"**`.{title}`** {format_docstring(value)}"


def format_section(name, value):
    yield f"## {name}"
    if name not in CLASSES_WITHOUT_SIGNATURE:
        yield f"`{format_signature(f'ogive.{name}', value)}`"
    yield format_docstring(value)


def iter_paragraphs():
    yield "# API reference\n\n`python docs/api.py` writes this page from the docstrings."
    for name in FUNCTIONS + CLASSES:
        yield from format_section(name, getattr(ogive, name))
        if name == "fit":
            yield "### What it returns"
            yield format_docstring(FittedModel.__base__)
            yield from format_members(FittedModel, FIT_MEMBERS)
        if name == "load":
            yield "The results of a study also have:"
            yield from format_members(StudyResults, ["tabulate"])
        if name == "Evidence":
            yield from format_members(ogive.Evidence, ["fit", "models", "elpd", "average"])
    yield from format_section("plots.outcome", ogive.plots.outcome)
    yield "[Outputs](outputs.md#plots) lists the other plots."
    yield "## Calibration"
    yield format_docstring(ogive.Calibration)
    yield from format_members(ogive.Calibration, ["score", "sum_scores"])


def render_page():
    return "\n\n".join(iter_paragraphs()) + "\n"


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(render_page(), encoding="utf-8")
