"""A digest of a user's function and of all of the user's that it reaches: helpers, constants and closures."""

import ast
import dis
import functools
import hashlib
import inspect
import site
import sys
import sysconfig
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from rmtsweep.core.errors import InputError

_INSTALLED = [
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    *site.getsitepackages(),
    site.getusersitepackages(),
    str(Path(__file__).parents[1]),
]


def is_users(module: ModuleType | None) -> bool:
    """Whether a module is the user's own, and no installed library. One that cannot be imported by name is."""
    if module is None or module.__name__ == "__main__":
        return True
    file = getattr(module, "__file__", None)
    return file is not None and not any(Path(file).is_relative_to(folder) for folder in _INSTALLED)


def fingerprint(function: object) -> tuple[str, list[ModuleType]]:
    """The digest, and the importable modules of the user's that were met. Comments and layout do not count."""
    walk = _Walk()
    digest = hashlib.sha256("\n".join(walk.describe(function)).encode()).hexdigest()
    return digest, walk.modules


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _text(function: FunctionType) -> str:
    """Its source, which is the same under every Python; for a lambda or typed-in function, its bytecode."""
    if function.__code__.co_name != "<lambda>":
        try:
            return ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(function.__code__))))
        except (OSError, SyntaxError):
            pass
    steps = [step for code in _codes(function.__code__) for step in dis.get_instructions(code)]
    return repr([(step.opname, step.argrepr) for step in steps if not isinstance(step.argval, CodeType)])


class _Walk:
    def __init__(self) -> None:
        self.modules: list[ModuleType] = []
        self._seen: list[object] = []

    def _owns(self, module: ModuleType | None) -> bool:
        if module is not None and is_users(module) and module.__name__ != "__main__":
            self.modules.append(module)
        return is_users(module)

    def describe(self, value: Any, names: frozenset[str] = frozenset()) -> Iterator[str]:
        """`names` are those that the code at hand uses, and so the only attributes of a module that matter."""
        if value is None or isinstance(value, bool | int | float | complex | str | bytes | range | np.generic):
            yield repr(value)
        elif isinstance(value, np.ndarray) and value.dtype.kind != "O":
            yield f"{value.dtype}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
        elif isinstance(value, set | frozenset):
            yield repr(sorted("".join(self.describe(item)) for item in value))
        elif isinstance(value, tuple):
            yield f"{len(value)} items"
            for item in value:
                yield from self.describe(item, names)
        elif isinstance(value, ModuleType):
            yield from self._module(value, names)
        elif any(value is other for other in self._seen):
            yield "seen"
        else:
            self._seen.append(value)
            yield from self._compound(value)

    def _module(self, module: ModuleType, names: frozenset[str]) -> Iterator[str]:
        if self._owns(module):
            for name in sorted(names & vars(module).keys()):
                yield from self.describe(vars(module)[name], names - {name})
        else:
            yield module.__name__

    def _compound(self, value: Any) -> Iterator[str]:
        if isinstance(value, list | Mapping):
            yield from self.describe(tuple(value.items() if isinstance(value, Mapping) else value))
        elif isinstance(value, functools.partial):
            yield from self.describe((value.func, value.args, value.keywords))
        elif isinstance(value, MethodType):
            yield from self.describe((value.__func__, value.__self__))
        elif isinstance(value, FunctionType) and self._owns(sys.modules.get(value.__globals__.get("__name__", ""))):
            yield from self._function(value)
        elif isinstance(value, type) and self._owns(sys.modules.get(value.__module__)):
            members = {
                name: member
                for name, member in vars(value).items()
                if name in ("__init__", "__call__") or not name.startswith("__")
            }
            yield from self.describe((members, value.__bases__))
        elif isinstance(value, property):
            yield from self.describe(value.fget)
        elif hasattr(value, "__wrapped__"):
            yield from self.describe(value.__wrapped__)
        elif isinstance(value, FunctionType | type | np.ufunc) or inspect.isbuiltin(value):
            yield f"{(getattr(value, '__module__', None) or '').partition('.')[0]}.{value.__name__}"
        elif hasattr(value, "__dict__") and self._owns(sys.modules.get(type(value).__module__)):
            yield from self.describe((type(value), vars(value)))
        else:
            yield hashlib.sha256(cloudpickle.dumps(value)).hexdigest()

    def _function(self, function: FunctionType) -> Iterator[str]:
        codes = list(_codes(function.__code__))
        names = frozenset(name for code in codes for name in code.co_names)
        used = {step.argval for code in codes for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"}
        reached = [function.__globals__[name] for name in sorted(used & function.__globals__.keys())]
        reached += [cell.cell_contents for cell in function.__closure__ or ()]
        if any(isinstance(value, np.random.Generator | np.random.RandomState) for value in reached):
            raise InputError(
                f"{function.__name__} uses a random generator of its own, so a trial would depend on those before it; "
                "a data source or a measure takes the argument rng"
            )
        yield _text(function)
        yield from self.describe((function.__defaults__, function.__kwdefaults__, *reached), names)
