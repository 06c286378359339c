"""Store a calibration as one file of arrays and JSON, without pickle."""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from ogive.atomic import write_atomically
from ogive.errors import UserError
from ogive.fitting.group_mixture import GroupMixture
from ogive.models.catalogue import MODELS
from ogive.models.items import Items
from ogive.responses.coding import Coding
from ogive.results.migration import has_calibration, upgrade_calibration
from ogive.results.record import CALIBRATION_FILE, read_record
from ogive.scoring.calibration import Calibration
from ogive.scoring.component import Component

PARAMETER_NAMES = ("a", "d", "extra")
NO_CALIBRATION_MESSAGE = (
    "These results are of format 1, which has no calibration. Run `ogive analyze` on the "
    "calibration sample again."
)


@dataclass(frozen=True)
class StoredComponent:
    """The JSON record of a component. Its field names are part of the file format."""

    model: str  # a built-in model's name, or "" if the log probabilities are stored
    prefix: str  # of the names of the component's arrays
    n_nodes: int
    weight: float


def write_calibration(calibration: Calibration, directory: Path) -> Path:
    """Write `calibration` into `directory`, and return the file's path."""
    arrays: dict[str, Any] = {
        "n_categories": calibration.n_categories,
        "directions": calibration.directions,
    }
    scorers = defaultdict(list)
    for name, components in calibration.scorers.items():
        for component in components:
            model_name, component_arrays = _serialize_component(component)
            component_arrays |= _serialize_mixture(component.mixture)
            stored = StoredComponent(
                model_name, f"{len(arrays)}_", component.n_nodes, component.weight
            )
            arrays |= {stored.prefix + key: array for key, array in component_arrays.items()}
            scorers[name].append(asdict(stored))
    metadata = {
        "items": calibration.item_names,
        "coding": asdict(calibration.coding),
        "scorers": scorers,
        "median_answered_count": calibration.median_answered_count,
        "group_labels": calibration.group_labels,
    }
    path = directory / CALIBRATION_FILE
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez_compressed(file, about=json.dumps(metadata), **arrays)
    return path


def _serialize_component(component: Component) -> tuple[str, dict[str, np.ndarray]]:
    """Return a built-in model's name and parameters, or else "" and the log probabilities."""
    draws = component.draws
    if isinstance(draws, Items) and MODELS.get(draws.model.name) is draws.model:
        return draws.model.name, {name: getattr(draws, name) for name in PARAMETER_NAMES}
    return "", {"table": component.table}


def _serialize_mixture(mixture: GroupMixture | None) -> dict[str, np.ndarray]:
    arrays = asdict(mixture) if mixture else {}
    return {name: array for name, array in arrays.items() if array is not None}


def _deserialize_mixture(arrays: Mapping[str, np.ndarray], prefix: str) -> GroupMixture | None:
    names = [field.name for field in fields(GroupMixture) if prefix + field.name in arrays]
    return GroupMixture(**{name: arrays[prefix + name] for name in names}) if names else None


def read_calibration(directory: Path) -> Calibration:
    """Read the calibration that `ogive analyze` wrote into `directory`."""
    record = read_record(directory)
    if record["command"] != "analyze":
        raise UserError(f"{directory} has no calibration. Only `ogive analyze` makes one.")
    if not has_calibration(record):
        raise UserError(f"{directory}: {NO_CALIBRATION_MESSAGE}")
    path = directory / CALIBRATION_FILE
    try:
        with np.load(path, allow_pickle=False) as arrays:
            return _deserialize_calibration(arrays)
    except OSError, ValueError, KeyError, EOFError, BadZipFile:
        raise UserError(f"{path} is missing or damaged. Run `ogive analyze` again.") from None


def _deserialize_calibration(arrays: Mapping[str, np.ndarray]) -> Calibration:
    metadata = json.loads(arrays["about"].item())
    upgrade_calibration(metadata)
    scorers = {
        name: [_deserialize_component(arrays, StoredComponent(**record)) for record in records]
        for name, records in metadata["scorers"].items()
    }
    return Calibration(
        item_names=tuple(metadata["items"]),
        n_categories=arrays["n_categories"],
        directions=arrays["directions"],
        coding=Coding(**metadata["coding"]),
        scorers=scorers,
        median_answered_count=metadata["median_answered_count"],
        group_labels=tuple(metadata["group_labels"]),
    )


def _deserialize_component(arrays: Mapping[str, np.ndarray], stored: StoredComponent) -> Component:
    mixture = _deserialize_mixture(arrays, stored.prefix)
    if not stored.model:
        table = arrays[f"{stored.prefix}table"]
        return Component(table, stored.n_nodes, stored.weight, mixture=mixture)
    a, d, extra = (arrays[stored.prefix + name] for name in PARAMETER_NAMES)
    items = Items(MODELS[stored.model], arrays["n_categories"], a, d, extra)
    return Component(items, stored.n_nodes, stored.weight, mixture=mixture)
