"""Simulation studies, model averaging and metric stability for item response theory."""

# Imports are lazy, here and elsewhere, so that `ogive --help` and short jobs start quickly.
lazy from ogive import plots
lazy from ogive.api import analyze, fit, load, read, replay, score, stability
lazy from ogive.errors import Caution, EstimationError, UserError
lazy from ogive.methods.estimate import Curves, Estimate
lazy from ogive.methods.evidence import Evidence
lazy from ogive.methods.method import Method
lazy from ogive.models.links import Link
lazy from ogive.models.model import Model
lazy from ogive.models.parameters import Parameter
lazy from ogive.models.priors import Priors
lazy from ogive.scoring.calibration import Calibration
lazy from ogive.simulation.dataset import Dataset
lazy from ogive.simulation.generators import TrueItems
lazy from ogive.simulation.simulate import Truth

__all__ = [
    "Calibration",
    "Caution",
    "Curves",
    "Dataset",
    "Estimate",
    "EstimationError",
    "Evidence",
    "Link",
    "Method",
    "Model",
    "Parameter",
    "Priors",
    "TrueItems",
    "Truth",
    "UserError",
    "analyze",
    "fit",
    "load",
    "plots",
    "read",
    "replay",
    "score",
    "stability",
]
