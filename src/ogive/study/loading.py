"""Load the results of any command. This module is in `study`, which imports all their classes."""

from pathlib import Path

from ogive.analysis.report import AnalysisResults
from ogive.analysis.score import ScoreResults
from ogive.metric_stability.report import StabilityResults
from ogive.results.record import read_record
from ogive.results.results import Results
from ogive.study.report.results import StudyResults

RESULTS_CLASSES: dict[str, type[Results]] = {
    results_class.command: results_class
    for results_class in (AnalysisResults, StabilityResults, ScoreResults, StudyResults)
}


def load_results(directory: Path) -> Results:
    """Load `directory` with the class of the command that wrote it."""
    return RESULTS_CLASSES[read_record(directory)["command"]].load(directory)
