"""The `ogive` command. Imports are lazy, so that --help starts quickly."""

import atexit
import gc
import logging
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
lazy import pandas as pd

from ogive.errors import Caution, DataError, StanError, UserError
lazy from ogive import api
lazy from ogive.bundled import STARTER
lazy from ogive.results.publish import publish_report
lazy from ogive.results.record import check_output_directory
lazy from ogive.results.results import Results
lazy from ogive.study.execution.check import check_study
lazy from ogive.study.execution.command import run_study
lazy from ogive.study.execution.publishing import publish_tables
lazy from ogive.study.storage.cleaning import clean_study
lazy from ogive.study.storage.formats import open_study

PATH_TYPE = click.Path(path_type=Path)
# The name, metavar and help text of every input option.
INPUT_OPTIONS = [
    ("--items", "A,B,C", "The item columns, or a range such as Q1:Q20. Default: detected."),
    ("--ignore", "A,B", "Columns, or items of a long file, to leave out."),
    ("--id", "COL", "The column of people's ids."),
    ("--time", "COL", "The column of occasions."),
    ("--occasion", "TIME", "Keep this one occasion."),
    ("--times", "pre,post", "The occasions, in order."),
    (
        "--group",
        "COL|form|none",
        "The column of groups; each set of presented items; or one group.",
    ),
    ("--frequency", "COL", "The column that counts the people with each pattern."),
    ("--item-column", "COL", "Long form: the column of item names."),
    ("--response-column", "COL", "Long form: the column of responses."),
    ("--missing", "8,99", "Codes for no answer, beside blank, NA and a full stop."),
    ("--categories", "no,perhaps,yes", "Every code, from the lowest."),
    ("--key", "1,4,5", "Each item's right choice, to score raw choices."),
    ("--dichotomize", "CODE", "Score this code and those above it as 1."),
    ("--reverse", "A,B", "Items to recode from high to low."),
    ("--omitted", "missing|wrong", "What no answer counts as. Default: missing."),
    ("--sheet", "NAME", "The sheet of a workbook."),
    ("--encoding", "NAME", "The encoding of text that is not Unicode or Windows-1252."),
]
cores_option = click.option(
    "--cores", type=click.IntRange(1), metavar="N", help="CPU cores. Default: all."
)
seed_option = click.option("--seed", type=int, default=1, show_default=True)


def build_option(name: str, metavar: str, help_text: str) -> Callable[[Any], Any]:
    """Build a Click option. If `metavar` has commas, it takes a list, which repeats extend."""
    if "," not in metavar:
        return click.option(name, metavar=metavar, help=help_text)
    return click.option(name, metavar=metavar, help=help_text, multiple=True, callback=_join_values)


def _join_values(_context: object, _option: object, values: tuple[str, ...]) -> str | None:
    return ",".join(values) if values else None


def add_input_options(function: Callable[..., None]) -> Callable[..., None]:
    """Add FILE, --out and the input options to a command that reads a response file."""
    decorators = [
        click.argument("file"),
        click.option(
            "--out",
            "output_directory",
            type=PATH_TYPE,
            required=True,
            metavar="DIR",
            help="The output directory.",
        ),
        *(build_option(name, metavar, text) for name, metavar, text in INPUT_OPTIONS),
        click.option("--header/--no-header", default=None, help="Whether the columns are named."),
    ]
    for decorator in reversed(decorators):
        function = decorator(function)
    return function


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="ogive", prog_name="ogive")
def ogive() -> None:
    """Simulation studies, model averaging and metric stability for item response theory."""


@ogive.command()
@click.argument("config")
@click.argument("snakemake_args", nargs=-1, metavar="[-- SNAKEMAKE ARGS]")
@click.option(
    "--out",
    "output_directory",
    type=PATH_TYPE,
    metavar="DIR",
    help="Default: results/NAME here, for NAME.yaml.",
)
@cores_option
@click.option("--profile", default="local", metavar="slurm|PATH", help="The Snakemake profile.")
@click.option("--account", help="The SLURM account.")
@click.option("--partition", help="The SLURM partition.")
@build_option("--only", "generator=2MPL,n_persons=100", "Run only these conditions.")
@click.option("--force", is_flag=True, help="Recompute finished work.")
@click.option("--dry-run", "-n", is_flag=True, help="Snakemake's dry run.")
def run(**options: Any) -> None:
    """Run or resume a study. CONFIG is a YAML file, or quick, paper, shapes, dif or stability."""
    run_study(**options)


@ogive.command()
@click.argument("config")
@build_option("--only", "generator=2MPL,n_persons=100", "Check only these conditions.")
@click.option("--pdb", "uses_debugger", is_flag=True, help="Open the debugger at the first error.")
def check(config: str, only: str | None, uses_debugger: bool) -> None:
    """Try one replication of every generator, method and outcome, and estimate the study's time."""
    if not check_study(config, only or "", uses_debugger):
        sys.exit(1)


@ogive.command()
@build_option(
    "--models", "2PL,2CLL", "Default: the six candidates, and FLEX. Also 3PL, 4PL and GPCM."
)
@click.option(
    "--ties",
    default="average",
    metavar="average|row-order",
    help="Tie handling in kernel smoothing.",
)
@click.option(
    "--weights",
    default="bma+",
    metavar="bma+|stacking",
    help="Model weights for scores and stability.",
)
@click.option("--focus", metavar="ITEM", help="The item to plot in a separate figure.")
@click.option(
    "--draws", type=int, metavar="N", help="Minimum draws in each of 4 chains. Default: 600."
)
@seed_option
@cores_option
@add_input_options
def analyze(file: str, output_directory: Path, **options: Any) -> None:
    """Check a test, estimate its curves and score its people. FILE is a response file, or the
    example blot."""
    _run_analysis(api.analyze, file, output_directory, options)


@ogive.command()
@build_option("--model", "2PL,GRM,GPCM,two-tier", "The models to fit. Default: 2PL or GRM.")
@build_option("--estimator", "mml,map,mcmc", "The estimators. Default: map.")
@click.option("--priors", default="weak", metavar="weak|paper", help="Priors for map and mcmc.")
@seed_option
@cores_option
@add_input_options
def stability(file: str, output_directory: Path, **options: Any) -> None:
    """Find where the metric is stable. FILE is a response file, or the example sai."""
    _run_analysis(api.stability, file, output_directory, options)


@ogive.command()
@click.argument("directory", type=PATH_TYPE, metavar="DIR")
@add_input_options
def score(directory: Path, file: str, output_directory: Path, **options: Any) -> None:
    """Score the people in FILE, under the calibration that `analyze` saved in DIR."""
    _run_analysis(api.score, file, output_directory, options | {"calibration": directory})


def _run_analysis(
    analysis: Callable[..., Results], file: str, output_directory: Path, options: dict[str, Any]
) -> None:
    """Call the API function `analysis` on `file`, save its results and print their summary."""
    check_output_directory(output_directory, analysis.__name__)
    warnings.simplefilter("ignore", Caution)  # the printed summary includes every caution
    logging.getLogger("ogive").addHandler(logging.StreamHandler(sys.stdout))
    logging.getLogger("ogive").setLevel(logging.INFO)
    arguments = {name: value for name, value in options.items() if value is not None}
    try:
        results = analysis(data=file, **arguments)
    except DataError as error:
        raise UserError(f"{file}: {error}") from None
    results.save(output_directory)
    click.echo("\n".join(["", *results.get_summary(), f"Open {output_directory / 'report.html'}"]))


@ogive.command()
@click.argument("directory", type=PATH_TYPE, metavar="DIR")
def init(directory: Path) -> None:
    """Write a commented config and an example plug-in to start from."""
    files = [STARTER / "study.yaml", STARTER / "plugin.py"]
    if existing_files := [
        directory / file.name for file in files if (directory / file.name).exists()
    ]:
        raise UserError(f"{existing_files[0]} exists. Choose another directory.")
    directory.mkdir(parents=True, exist_ok=True)
    for file in files:
        (directory / file.name).write_bytes(file.read_bytes())
    click.echo("Wrote study.yaml and plugin.py. The study fits by MCMC, which needs CmdStan.")
    click.echo(f"Try: ogive run {directory / 'study.yaml'}")


@ogive.command()
@click.argument("directory", type=PATH_TYPE, metavar="DIR")
def status(directory: Path) -> None:
    """Count each condition's done, pending and failed replications."""
    reader, rows = open_study(directory), []
    for condition in reader.plan.conditions:
        done, failed, fits = reader.count_replications(condition)
        pending = len(reader.plan.get_replications(condition)) - done - failed
        rows.append(
            condition.factors | {"done": done, "pending": pending, "failed": failed, "fits": fits}
        )
    table = pd.DataFrame(rows)
    click.echo(table.to_string(index=False, na_rep=""))
    done, pending, failed = table[["done", "pending", "failed"]].sum().astype(int)
    click.echo(f"{done:,} done, {pending:,} pending, {failed:,} failed.")


@ogive.command()
@click.argument("directory", type=PATH_TYPE, metavar="DIR")
@click.pass_context
def summarize(context: click.Context, directory: Path) -> None:
    """Build a study's tables, figures and report from its finished replications."""
    publish_tables(directory)
    context.invoke(plot, directory=directory)


@ogive.command()
@click.argument("directory", type=PATH_TYPE, metavar="DIR")
def plot(directory: Path) -> None:
    """Redraw every figure and report of a results directory from its tables, with no fitting."""
    dataset_directories = sorted(file.parent for file in directory.glob("datasets/*/run.json"))
    for path in [directory, *dataset_directories]:
        click.echo(f"Wrote {publish_report(api.load(path), path)[0]}")


@ogive.command()
@click.argument("directory", type=PATH_TYPE, metavar="DIR")
@click.option("--dry-run", "-n", is_flag=True, help="Delete nothing.")
def clean(directory: Path, dry_run: bool) -> None:
    """Delete the stored results that the config of a study's latest run does not use."""
    megabytes = clean_study(directory, dry_run) / 1e6
    click.echo(f"{'Would free' if dry_run else 'Freed'} {megabytes:,.2f} MB.")


def main() -> None:
    atexit.register(gc.freeze)  # the final garbage collection can outlast a short command
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]  # not every terminal has θ
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        ogive(prog_name="ogive")
    except (UserError, OSError) as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(2)
    except StanError as error:
        sys.exit(f"Error: {error}")
