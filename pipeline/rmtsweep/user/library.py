"""The user's functions of one sweep: loaded from references that the user gives, never from an archive."""

import functools
import importlib
import io
import pickle
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from rmtsweep.core.errors import InputError, describe, unknown
from rmtsweep.user.fingerprint import fingerprint
from rmtsweep.user.function import UserFunction
from rmtsweep.user.imports import LocalModules, is_users


def is_reference(value: object) -> bool:
    """Say whether a config value is a function, or names one as FILE.py:NAME or MODULE:NAME."""
    return callable(value) or (isinstance(value, str) and ":" in value)


def _is_file(reference: object) -> bool:
    return isinstance(reference, str) and reference.rpartition(":")[0].endswith(".py")


def _run_file(path: Path) -> ModuleType:
    """Run a file as a module that cannot be imported, so that its functions are pickled by value."""
    module = sys.modules["rmtsweep_user_file"] = ModuleType("rmtsweep_user_file")
    module.__file__ = str(path)
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    finally:
        del sys.modules[module.__name__]
    return module


def _folder(reference: object) -> Path:
    """Return the folder of a function's file or script, or for a notebook or a package the working directory."""
    origin = str(reference).rpartition(":")[0]
    if callable(reference):
        scope = getattr(reference, "__globals__", {})
        origin = "" if scope.get("__package__") else scope.get("__file__", "")
    return Path(origin).expanduser().absolute().parent if origin.endswith(".py") else Path.cwd()


def _cached(function: Any, options: dict[str, Any]) -> Any:
    return functools.lru_cache(**options)(function)


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Send a helper under `functools.cache` by value, since workers could not import it by its name."""
        if isinstance(value, functools._lru_cache_wrapper) and is_users(sys.modules.get(value.__module__)):
            return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


class Library:
    def __init__(self, declared: object = None) -> None:
        """Load the config's `functions`, which is a list of references, or a mapping from names to them."""
        self.functions: dict[str, UserFunction] = {}
        self._modules: dict[str, ModuleType] = {}
        self._neighbours: dict[Path, LocalModules] = {}
        # The names of the user's modules, which workers may lack.
        self._by_value: set[str] = set()
        if isinstance(declared, Mapping):
            for name, reference in declared.items():
                self.add(reference, str(name))
        elif declared is not None:
            for reference in declared if isinstance(declared, list) else [declared]:
                self.add(reference)

    def _load(self, reference: object, neighbours: LocalModules) -> tuple[str, Any]:
        if callable(reference):
            return getattr(reference, "__name__", ""), reference
        if not is_reference(reference):
            raise InputError(f"a function is named as FILE.py:NAME or MODULE:NAME, not {reference!r}")
        origin, _, name = str(reference).rpartition(":")
        if origin not in self._modules:
            try:
                if _is_file(reference):
                    with neighbours.loading():
                        self._modules[origin] = _run_file(Path(origin).expanduser().absolute())
                else:
                    self._modules[origin] = importlib.import_module(origin)
            except Exception as error:
                raise InputError(f"cannot load {origin}: {describe(error)}") from error
        members = {key: value for key, value in vars(self._modules[origin]).items() if callable(value)}
        if name not in members:
            raise unknown(f"function in {origin}", name, members)
        return name, members[name]

    def add(self, reference: object, name: str | None = None) -> str:
        """Load a function, and give the name that labels it."""
        folder = _folder(reference)
        neighbours = self._neighbours.setdefault(folder, LocalModules(folder))
        own_name, function = self._load(reference, neighbours)
        name = name or own_name
        if not name.isidentifier():
            raise InputError("a function needs a name: use def, or functions={'name': function}")
        try:
            with neighbours.loading() if _is_file(reference) else neighbours:
                digest, state, text, modules = fingerprint(function, neighbours)
            self._by_value.update(modules, neighbours.modules)
            self._keep_what_can_be_sent(neighbours)
            self.pickle(function)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"{name} cannot be sent to workers: {describe(error)}") from error
        if name in self.functions and self.functions[name].fingerprint != digest:
            raise InputError(f"two different functions are named {name}")
        self.functions[name] = UserFunction(name, function, digest, neighbours, state, text)
        return name

    def _keep_what_can_be_sent(self, neighbours: LocalModules) -> None:
        """Leave modules that cannot be pickled, as one with an open file, for workers to load from their folder."""
        try:
            self.pickle(neighbours)
        except (pickle.PicklingError, TypeError):
            neighbours.sent.clear()

    def name(self, value: Any) -> Any:
        """Return a config value, with a reference replaced by its function's name."""
        return self.add(value) if is_reference(value) else value

    def pickle(self, value: object) -> bytes:
        """Pickle something that holds these functions, for workers that cannot import the user's modules."""
        with ExitStack() as stack, io.BytesIO() as file:
            for neighbours in self._neighbours.values():
                stack.enter_context(neighbours)
            for name in (self._by_value & sys.modules.keys()) - cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(sys.modules[name])
                stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
            _Pickler(file).dump(value)
            return file.getvalue()
