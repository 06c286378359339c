"""Resolve a generator, model, method or outcome from its name: built in, or `file:object`."""

import inspect
import os
import re
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from subprocess import CalledProcessError
from typing import Any

from ogive.errors import EstimationError, UserError, resolve_choice
from ogive.fitting.link_validation import check_numpy_form
from ogive.fitting.two_tier import TwoTierPosterior
from ogive.methods.builtin import METHODS
from ogive.methods.dif import DIF_METHODS
from ogive.methods.method import Method
from ogive.models.catalogue import MODELS
from ogive.models.model import Model
from ogive.simulation.generation import AnyGenerator, draws_people, list_option_parameters
from ogive.simulation.generators import GENERATORS, draw_slopes_and_locations
from ogive.simulation.outcomes import OUTCOMES, Outcome
from ogive.simulation.population import Population
from ogive.study.plugins.namespace import Namespace
from ogive.study.plugins.r.installation import is_r_file
from ogive.study.plugins.snapshot import CALIBRATED, Snapshot, resolve_path, split_reference
lazy from ogive.study.plugins.r.functions import FUNCTION_CLASSES, RFile, RFunction
lazy from ogive.study.plugins.r.session import start_session

type Options = dict[str, inspect.Parameter]

MAX_MESSAGE_LENGTH = 1000
MISSING_FILE_TEXT = re.compile(r"(?i)no such file|not found|not exist|(cannot|unable to) open")
UNDEFINED_R_OBJECT_TEXT = re.compile(r"object '.*' not found")
INPUTS_ADVICE = (
    "A plug-in runs in a snapshot of its directory. If it reads a file that the snapshot lacks, "
    "such as one in ../data, list the files that it reads under `inputs` in its config entry."
)


@dataclass(frozen=True)
class Plugin[T]:
    name: str  # as the tables show it
    value: T
    source: str = ""  # the user's file, relative to the config's directory; empty for a built-in
    namespace: Namespace | None = None
    timeout: float | None = None  # in seconds per call
    is_bare_function: bool = False  # a method that is no `Method`, and so has no `needs_fits`

    def activate(self) -> AbstractContextManager[None]:
        return self.namespace.activate() if self.namespace else nullcontext()


class PluginLoader:
    """Loads each file once: from its snapshot if it has one, and otherwise in place."""

    def __init__(self, directory: Path, snapshots: Mapping[str, Snapshot] | None = None) -> None:
        self.directory, self.snapshots = directory.absolute(), dict(snapshots or {})
        self._namespaces: dict[str, Namespace] = {}
        self._r_files: dict[str, RFile] = {}

    def load_generator(self, reference: str) -> Plugin[AnyGenerator]:
        plugin = self._load("generator", reference, GENERATORS)
        if not callable(plugin.value):
            raise UserError(f"{reference} must be a function that returns TrueItems or a Dataset.")
        names = list(inspect.signature(plugin.value).parameters)
        if names[:1] in (["n_persons"], ["n_items"]):
            raise UserError(f"{reference} must take rng as its first argument, before {names[0]}.")
        if "skew" in names and not draws_people(plugin.value):
            raise UserError(
                f"{reference} must rename its option skew, which is the skewness of ability for "
                "every generator."
            )
        if plugin.value is GENERATORS[CALIBRATED]:
            return replace(plugin, source=CALIBRATED, namespace=self._get_namespace(CALIBRATED))
        return plugin

    def load_model(self, reference: str, builtins: Mapping[str, Model] = MODELS) -> Plugin[Model]:
        plugin = self._load("model", reference, builtins)
        if not isinstance(plugin.value, Model):
            raise UserError(f"{reference} must be an ogive.Model.")
        if plugin.source:
            with plugin.activate():
                check_numpy_form(plugin.value)
        return replace(plugin, name=plugin.value.name)

    def load_stability_model(self, reference: str) -> Plugin[Model]:
        return self.load_model(reference, MODELS | {"two-tier": TwoTierPosterior.model})

    def load_method(self, reference: str) -> Plugin[Method] | Plugin[Model]:
        """Load a method, or a model that is to be scored as one."""
        plugin = self._load("method", reference, METHODS | DIF_METHODS | MODELS)
        if isinstance(plugin.value, Model):
            return self.load_model(reference)
        if not (callable(plugin.value) or isinstance(plugin.value, Method)):
            raise UserError(
                f"{reference} must be a function of the evidence, an ogive.Method or a model."
            )
        if callable(plugin.value):
            is_python = not is_r_file(plugin.source)
            method = Method(plugin.value, needs_fits=is_python)
            return replace(plugin, value=method, is_bare_function=is_python)
        return plugin

    def load_outcome(self, reference: str) -> Plugin[Outcome]:
        plugin = self._load("outcome", reference, OUTCOMES)
        if not callable(plugin.value):
            raise UserError(
                f"{reference} must be a function (estimate, truth) that returns numbers."
            )
        return plugin

    def format_error(self, error: BaseException, source: str) -> str:
        """Describe an error of the plug-in file `source`, in text that is the same in every run."""
        message = self.remove_snapshot_paths(f"{type(error).__name__}: {error}", source)
        if len(message) > MAX_MESSAGE_LENGTH:
            message = f"{message[:MAX_MESSAGE_LENGTH]}... (truncated)"
        lacks_file = isinstance(error, FileNotFoundError | ImportError | CalledProcessError)
        if not isinstance(error, EstimationError):
            lacks_file |= bool(MISSING_FILE_TEXT.search(UNDEFINED_R_OBJECT_TEXT.sub("", message)))
        if lacks_file and source in self.snapshots:
            message = f"{message.rstrip('.')}. {INPUTS_ADVICE}"
        return message

    def remove_snapshot_paths(self, text: str, source: str) -> str:
        """Make the paths in `text` relative to the snapshot of `source`, which is temporary."""
        if snapshot := self.snapshots.get(source):
            text = text.replace(str(snapshot.directory), ".")
            text = text.replace(str(snapshot.directory.parent), "..")
        return text

    def _get_namespace(self, source: str) -> Namespace:
        if source not in self._namespaces:
            snapshot, directory = self.snapshots.get(source), resolve_path(source, self.directory)
            self._namespaces[source] = (
                Namespace(snapshot.directory, snapshot.root)
                if snapshot
                else Namespace(directory.parent, directory.parent)
            )
        return self._namespaces[source]

    def _load(self, kind: str, reference: str, builtins: Mapping[str, Any]) -> Plugin[Any]:
        file, name = split_reference(reference)
        if not file:
            try:
                name = resolve_choice(kind, name, builtins)
            except UserError as error:
                raise UserError(
                    f"{error} For your own, write file.py:object or file.R:function."
                ) from None
            return Plugin(name, builtins[name])
        path = resolve_path(file, self.directory)
        source = os.path.relpath(path, self.directory)
        if source not in self.snapshots and not path.is_file():
            raise UserError(f"There is no {'R' if is_r_file(path) else 'Python'} file {path}.")
        namespace = self._get_namespace(source)
        if is_r_file(path):
            if kind not in FUNCTION_CLASSES:
                raise UserError(f"{reference}: a {kind} must be written in Python.")
            start_session()
        try:
            if is_r_file(path):
                value = self._load_r_function(source, name, kind)
            else:
                value = namespace.import_object(path.name, name)
        except (Exception, SystemExit) as error:
            raise UserError(f"{path} failed to load: {self.format_error(error, source)}") from None
        if value is None:
            raise UserError(f"{file} defines no '{name}'.")
        return Plugin(name, value, source, namespace)

    def _load_r_function(self, source: str, name: str, kind: str) -> RFunction | None:
        if source not in self._r_files:
            with self._get_namespace(source).activate():
                self._r_files[source] = RFile(Path(source).name)
        return self._r_files[source].load_function(name, kind)


def get_options(function: Callable[..., Any], positional_count: int) -> Options:
    """Return the parameters of `function` that follow its first `positional_count`."""
    return _index_options(list(inspect.signature(function).parameters.values())[positional_count:])


def get_outcome_options(outcome: Outcome) -> Options:
    return get_options(outcome, 2)


def get_declared_generator_options(generator: AnyGenerator) -> Options:
    return _index_options(list_option_parameters(generator))


def _index_options(parameters: list[inspect.Parameter]) -> Options:
    if parameters and (parameters[-1].name, parameters[-1].kind.name) == ("shape", "VAR_KEYWORD"):
        parameters[-1:] = get_options(draw_slopes_and_locations, 2).values()
    return {p.name: p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}


def get_generator_options(generator: AnyGenerator) -> Options:
    """Return the options of `generator`, then the population options that it does not shadow."""
    options, population_options = (
        get_declared_generator_options(generator),
        get_options(Population, 0),
    )
    if draws_people(generator):
        population_options = {name: population_options[name] for name in ("missing", "missing_by")}
    return options | {name: p for name, p in population_options.items() if name not in options}
