"""Import a plug-in file with its own working directory, search path and local modules."""

import importlib.util
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

from ogive.bundled import PACKAGE
from ogive.digests import hash_values


class Namespace:
    """The import state of one plug-in, so that two plug-ins can each have a module `helpers`.

    Its modules and search path stay installed until another namespace is activated.
    """

    _installed: ClassVar[Namespace | None] = None

    def __init__(self, directory: Path, root: Path) -> None:
        """Run in `directory`, and treat the modules under `root` as local."""
        self.directory, self.root = directory, root
        self._search_path = [str(directory)]
        self._local_modules: dict[str, ModuleType] = {}
        self._known_names: set[str] = set()
        self._module_count = 0
        self._main_module: ModuleType | None = None

    @contextmanager
    def activate(self) -> Iterator[None]:
        if Namespace._installed is not self:
            self._install()
        previous_path = set(sys.path)
        try:
            with chdir(self.directory):
                yield
        finally:
            self._search_path += [entry for entry in sys.path if entry not in previous_path]

    def import_object(self, filename: str, name: str) -> Any:
        """Return the object `name` of the plug-in file `filename`, or None if it has none."""
        with self.activate():
            if not self._main_module:
                file = self.directory / filename
                loader = SourceFileLoader(f"ogive_plugin_{hash_values(str(file))}", str(file))
                spec = ModuleSpec(loader.name, loader, origin=str(file))
                spec.has_location = True
                module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
                self._known_names.add(spec.name)
                # The bytecode cache is bypassed, as it misses an edit within the same second.
                exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
                self._main_module = module
            return getattr(self._main_module, name, None)

    def _install(self) -> None:
        if Namespace._installed:
            Namespace._installed._uninstall()
        self._known_names = self._known_names or set(sys.modules)
        sys.modules.update(self._local_modules)
        sys.path += self._search_path  # last, so that a user's file never hides a library
        self._module_count, Namespace._installed = len(sys.modules), self

    def _uninstall(self) -> None:
        if len(sys.modules) != self._module_count:
            for name in sys.modules.keys() - self._known_names:
                if self._is_local(sys.modules[name]):
                    self._local_modules[name] = sys.modules[name]
                else:
                    self._known_names.add(name)
        for name in self._local_modules:
            sys.modules.pop(name, None)
        sys.path[:] = [entry for entry in sys.path if entry not in self._search_path]

    def _is_local(self, module: ModuleType) -> bool:
        spec = getattr(module, "__spec__", None)
        locations = spec and ([spec.origin] if spec.origin else spec.submodule_search_locations)
        return any(
            Path(location).is_relative_to(self.root)
            and not location.startswith((sys.prefix, sys.base_prefix, str(PACKAGE)))
            for location in locations or ()
        )
