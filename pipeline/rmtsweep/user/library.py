"""The user's functions of one sweep: loaded from references that the user gives, never from an archive."""

import importlib
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from rmtsweep.core.errors import InputError, describe, unknown
from rmtsweep.user.fingerprint import fingerprint
from rmtsweep.user.function import UserFunction


def is_reference(value: object) -> bool:
    """Whether a config value is a function, or names one as FILE.py:NAME or MODULE:NAME."""
    return callable(value) or (isinstance(value, str) and ":" in value)


def _run_file(path: Path) -> ModuleType:
    """Run a file as a module that cannot be imported, so that its functions are pickled by value."""
    module = sys.modules["rmtsweep_user_file"] = ModuleType("rmtsweep_user_file")
    module.__file__ = str(path)
    sys.path.insert(0, str(path.parent))
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    finally:
        sys.path.remove(str(path.parent))
        del sys.modules[module.__name__]
    return module


class Library:
    def __init__(self, declared: object = None) -> None:
        """`declared` is the config's `functions`: a list of references, or a mapping from names to them."""
        self.functions: dict[str, UserFunction] = {}
        self._modules: dict[str, ModuleType] = {}
        self._by_value: set[ModuleType] = set()
        if isinstance(declared, Mapping):
            for name, reference in declared.items():
                self.add(reference, str(name))
        elif declared is not None:
            for reference in declared if isinstance(declared, list) else [declared]:
                self.add(reference)

    def _load(self, reference: object) -> tuple[str, Any]:
        if callable(reference):
            return getattr(reference, "__name__", ""), reference
        if not is_reference(reference):
            raise InputError(f"a function is named as FILE.py:NAME or MODULE:NAME, not {reference!r}")
        origin, _, name = str(reference).rpartition(":")
        if origin not in self._modules:
            try:
                self._modules[origin] = (
                    _run_file(Path(origin).expanduser().absolute())
                    if origin.endswith(".py")
                    else importlib.import_module(origin)
                )
            except Exception as error:
                raise InputError(f"cannot load {origin}: {describe(error)}") from error
        members = {key: value for key, value in vars(self._modules[origin]).items() if callable(value)}
        if name not in members:
            raise unknown(f"function in {origin}", name, members)
        return name, members[name]

    def add(self, reference: object, name: str | None = None) -> str:
        """Load a function, and give the name that labels it."""
        own_name, function = self._load(reference)
        name = name or own_name
        if not name.isidentifier():
            raise InputError("a function needs a name: use def, or functions={'name': function}")
        try:
            digest, modules = fingerprint(function)
            self._by_value.update(modules)
            self.pickle(function)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"{name} cannot be sent to workers: {describe(error)}") from error
        if name in self.functions and self.functions[name].fingerprint != digest:
            raise InputError(f"two different functions are named {name}")
        self.functions[name] = UserFunction(name, function, digest)
        return name

    def name(self, value: Any) -> Any:
        """A config value, with a reference replaced by its function's name."""
        return self.add(value) if is_reference(value) else value

    def pickle(self, value: object) -> bytes:
        """Pickle something that holds these functions, for workers that cannot import the user's modules."""
        registered = cloudpickle.list_registry_pickle_by_value()
        added = [module for module in self._by_value if module.__name__ not in registered]
        for module in added:
            cloudpickle.register_pickle_by_value(module)
        try:
            return cloudpickle.dumps(value)
        finally:
            for module in added:
                cloudpickle.unregister_pickle_by_value(module)
