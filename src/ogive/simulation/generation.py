"""Call a generator of either kind: one that returns `TrueItems`, or one that returns a `Dataset`.

A generator's first parameter is `rng`. It gets each of `DESIGN_PARAMETERS` that it names, and a
second parameter of any other name gets `n_items`. The remaining parameters are its options.
"""

import inspect
import warnings
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ogive.responses.responses import Responses
from ogive.seeds import create_rng, derive_seed
from ogive.simulation.dataset import Dataset, unpack_dataset
from ogive.simulation.generators import TrueItems
from ogive.simulation.population import Population
from ogive.simulation.simulate import DEFAULT_POPULATION, Truth, TruthReference, simulate_responses

type AnyGenerator = Callable[..., TrueItems | Dataset]
type Activator = Callable[[int], AbstractContextManager[object]]

DESIGN_PARAMETERS = ("n_persons", "n_items", "item_rng")
# If a tenth of a generator's data sets use code 0, all of these miss it with probability 3e-5.
MAX_REDRAW_COUNT = 100

# Whether a generator ever draws code 0, by generator and condition.
_draws_code_zero: dict[tuple[AnyGenerator, str], bool] = {}


class SimulatedData(NamedTuple):
    responses: Responses
    covariates: Mapping[str, np.ndarray]
    truth: Truth


@dataclass(frozen=True, eq=False)
class DataRequest:
    """The arguments of one replication's data."""

    n_persons: int
    n_items: int
    quantiles: np.ndarray
    seed: int
    _: KW_ONLY
    fixed_item_seed: int | None = None  # None if every replication draws new items
    options: Mapping[str, Any] = field(default_factory=dict)  # the generator's keyword arguments
    population: Population = DEFAULT_POPULATION
    truth_reference: TruthReference = "population"

    @property
    def item_seed(self) -> int:
        return self.seed if self.fixed_item_seed is None else self.fixed_item_seed


def list_option_parameters(generator: AnyGenerator) -> list[inspect.Parameter]:
    """Return the parameters of `generator` that a config may set, including any `**` parameter."""
    names = _list_parameter_names(generator)
    parameters = list(inspect.signature(generator).parameters.values())
    return [
        parameter
        for parameter in parameters[_count_positional_arguments(names) :]
        if parameter.name not in DESIGN_PARAMETERS
    ]


def draws_people(generator: AnyGenerator) -> bool:
    """Return True if the signature of `generator` indicates that it returns a `Dataset`."""
    return not {"n_persons", "item_rng"}.isdisjoint(_list_parameter_names(generator))


def generate_data(
    generator: AnyGenerator, request: DataRequest, activate: Activator = nullcontext
) -> SimulatedData:
    """Return one replication's data and true values.

    Args:
        generator: A function that returns `TrueItems` or a `Dataset`.
        request: Its arguments.
        activate: A function of a seed. The generator's code runs in the context that it returns.
    """
    result, data = _draw_data(generator, request, activate)
    if isinstance(result, Dataset) and request.fixed_item_seed is not None:
        _require_fixed_items(generator, request, activate, data.truth)
    declares_categories = result.curve or getattr(result, "n_categories", None) is not None
    if not declares_categories and _lacks_code_zero(data.responses):
        _require_code_zero(generator, request, activate)
    return data


def _draw_data(
    generator: AnyGenerator, request: DataRequest, activate: Activator
) -> tuple[TrueItems | Dataset, SimulatedData]:
    expects_dataset = draws_people(generator)
    result = _call_generator(generator, request, activate, expects_dataset)
    if isinstance(result, Dataset) != expects_dataset:  # so `rng` was the other kind's stream
        result = _call_generator(generator, request, activate, not expects_dataset)
    shape = request.n_persons, request.n_items
    settings = shape, request.quantiles, request.seed, request.population, request.truth_reference
    with activate(request.seed):
        if isinstance(result, Dataset):
            responses, truth = unpack_dataset(result, *settings)
        else:
            responses, truth = simulate_responses(result, *settings)
    return result, SimulatedData(responses, truth.covariates, truth)


def _list_parameter_names(generator: AnyGenerator) -> list[str]:
    return list(inspect.signature(generator).parameters)


def _count_positional_arguments(names: list[str]) -> int:
    return 1 if len(names) > 1 and names[1] in ("n_persons", "item_rng") else 2


def _call_generator(
    generator: AnyGenerator, request: DataRequest, activate: Activator, is_dataset: bool
) -> TrueItems | Dataset:
    """Call `generator`. Its `rng` is specific to the replication only if `is_dataset`."""
    names = _list_parameter_names(generator)
    positional_count = _count_positional_arguments(names)
    item_rng = create_rng(request.item_seed, "items")
    rng = create_rng(request.seed, "dataset") if is_dataset else item_rng
    design = {"n_persons": request.n_persons, "n_items": request.n_items, "item_rng": item_rng}
    keywords = {name: design[name] for name in names[positional_count:] if name in design}
    with activate(request.seed if is_dataset else request.item_seed):
        result = generator(
            *(rng, request.n_items)[:positional_count], **keywords, **request.options
        )
    if not isinstance(result, TrueItems | Dataset):
        raise TypeError(
            f"a generator must return ogive.TrueItems or ogive.Dataset, not {type(result).__name__}"
        )
    return result


def _require_fixed_items(
    generator: AnyGenerator, request: DataRequest, activate: Activator, truth: Truth
) -> None:
    """Raise if a generator without `item_rng` gives other item parameters under another seed."""
    if "item_rng" in _list_parameter_names(generator):
        return
    other_request = replace(request, seed=derive_seed(request.seed, "fixed items check"))
    other = _call_generator(generator, other_request, activate, is_dataset=True)
    for name, values in truth.parameters.items():
        if values.shape[:1] == (request.n_items,) and not np.array_equal(
            values, other.parameters.get(name, values), equal_nan=values.dtype.kind == "f"
        ):
            raise ValueError(
                f"fixed_items is set, but the parameter {name} differs between replications. "
                "Add the argument item_rng to the generator, and draw the items from it"
            )


def _lacks_code_zero(responses: Responses) -> bool:
    """Return True if no ordered item has code 0, or no item at all if they are all binary."""
    is_ordered = responses.n_categories > 2
    codes = responses.codes[:, is_ordered] if is_ordered.any() else responses.codes
    return bool(codes.max() > 0 and not (codes == 0).any())


def _require_code_zero(generator: AnyGenerator, request: DataRequest, activate: Activator) -> None:
    """Raise if other data sets of the condition also lack code 0.

    One data set cannot distinguish codes that start at 1 from a rare lowest category. The seeds of
    the others are fixed, so that every replication and process gets the same result.
    """

    def has_code_zero(index: int) -> bool:
        other_request = replace(request, seed=derive_seed(index, "code zero check"))
        # These data sets belong to no replication, so their errors and warnings are not reported.
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            return not _lacks_code_zero(_draw_data(generator, other_request, activate)[1].responses)
        return False

    key = generator, repr(replace(request, seed=0))
    if key not in _draws_code_zero:
        _draws_code_zero[key] = any(map(has_code_zero, range(MAX_REDRAW_COUNT)))
    if not _draws_code_zero[key]:
        raise ValueError(
            f"response codes must start at 0, but the generator's lowest code was above 0 in "
            f"{MAX_REDRAW_COUNT} data sets. Subtract 1 from codes that start at 1; -1 means "
            "missing. If category 0 is only rare, declare it with n_categories or curve"
        )
