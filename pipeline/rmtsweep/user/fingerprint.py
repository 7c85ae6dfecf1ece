"""A digest of the source of a user's function, and of the helpers and constants of the user's that it names.

It is the same in every process and under every Python. What it cannot see is left to the test of behaviour.
"""

import ast
import dis
import enum
import functools
import hashlib
import inspect
import itertools
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.util import resolve_name
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from rmtsweep.core.errors import InputError
from rmtsweep.user.imports import LocalModules, is_users
from rmtsweep.user.text import syntax_of, text_of

# Parts of the syntax that change no result.
_IDLE = ("annotation", "returns", "type_comment", "kind", "ctx")


def fingerprint(function: object, neighbours: LocalModules) -> tuple[str, str, str, set[str]]:
    """Return the digest, another of what it leaves out, the text, and the names of the user's modules that were met.

    The second covers the plain attributes of libraries' objects, and code that has no source. It may differ between
    versions of Python or of a library, so it only casts doubt.
    """
    walk = _Walk(neighbours)
    digest = hashlib.sha256("\n".join(walk.describe(function)).encode()).hexdigest()
    return digest, hashlib.sha256(repr(walk.state).encode()).hexdigest()[:16], text_of(walk.functions), walk.modules


def _plain(value: Any, depth: int = 3) -> object:
    """Reduce a value to the numbers, text and arrays near its surface, and to the types of all else."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind != "O":
        return hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, list | tuple | dict) and depth:
        return [_plain(item, depth - 1) for item in (value.items() if isinstance(value, dict) else value)]
    return value if isinstance(value, bool | int | float | complex | str | bytes) else type(value).__name__


def _definitions(code: CodeType) -> list[ast.AST]:
    """Return the syntax of a function, or of the lambdas on its line. One typed at a prompt has none."""
    return [
        node
        for node in syntax_of(code)
        if isinstance(node, ast.FunctionDef | ast.Lambda)
        and getattr(node, "name", "<lambda>") == code.co_name
        and [*getattr(node, "decorator_list", ()), node][0].lineno == code.co_firstlineno
    ]


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _outline(node: object) -> object:
    """Strip syntax of its docstrings, and of the empty fields that new versions of Python add."""
    if isinstance(node, list):
        return [_outline(one) for one in node if not _is_docstring(one)]
    if not isinstance(node, ast.AST):
        return node
    fields = {name: _outline(value) for name, value in ast.iter_fields(node) if name not in _IDLE}
    return type(node).__name__, sorted((name, value) for name, value in fields.items() if value not in (None, []))


def _codes(code: CodeType) -> list[CodeType]:
    return [code, *(one for inner in code.co_consts if isinstance(inner, CodeType) for one in _codes(inner))]


def _imported(definitions: list[ast.AST], package: str | None) -> Iterator[str]:
    """Yield what a function's body may import: each module that it names, and the packages above."""
    for node in itertools.chain.from_iterable(map(ast.walk, definitions)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = []
            if isinstance(node, ast.ImportFrom):
                start = [resolve_name("." * node.level + (node.module or ""), package)]
            for alias in node.names:
                yield from itertools.accumulate(".".join([*start, alias.name]).split("."), "{}.{}".format)


def _is_written(name: str, member: Any) -> bool:
    """Say whether a member of a class is the user's.

    Python and dataclasses add others, which differ between versions.
    """
    if not name.startswith(("__", "_abc_")):
        return True
    code = getattr(inspect.unwrap(member), "__code__", None)
    return code is not None and code.co_name == name and bool(_definitions(code))


class _Walk:
    def __init__(self, neighbours: LocalModules) -> None:
        self.modules: set[str] = set()
        self.state: list[object] = []
        self.functions: list[tuple[CodeType, list[ast.AST], dict[str, object]]] = []
        self._neighbours = neighbours
        self._seen: list[object] = []

    def _owns(self, name: str | None) -> bool:
        module = sys.modules.get(name or "")
        if module is not None and is_users(module) and name != "__main__":
            self.modules.add(module.__name__)
        return is_users(module)

    def describe(self, value: Any, names: frozenset[str] = frozenset()) -> Iterator[str]:
        """Yield the text that stands for a value.

        Of a module, only the attributes among `names`, which the code uses, matter.
        """
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, bool | int | float | complex | str | bytes | range):
            yield repr(value)
        elif isinstance(value, set | frozenset):
            yield repr(sorted("".join(self.describe(item)) for item in value))
        elif isinstance(value, tuple):
            yield f"{len(value)} items"
            for item in value:
                yield from self.describe(item, names)
        elif isinstance(value, ModuleType) and self._owns(value.__name__):
            for name in sorted(names & vars(value).keys()):
                yield from self.describe(vars(value)[name], names - {name})
        elif not any(value is other for other in self._seen):
            self._seen.append(value)
            yield from self.describe(self._parts(value))

    def _parts(self, value: Any) -> object:
        if isinstance(value, list | Mapping):
            return tuple(value.items() if isinstance(value, Mapping) else value)
        if isinstance(value, enum.EnumType):
            return {name: member.value for name, member in dict[str, Any](value.__members__).items()}
        if isinstance(value, enum.Enum):
            return value.value
        if isinstance(value, functools.partial):
            return value.func, value.args, value.keywords
        if isinstance(value, MethodType):
            return value.__func__, value.__self__
        if isinstance(value, property | functools.cached_property):
            return value.fget if isinstance(value, property) else value.func
        if isinstance(value, FunctionType) and self._owns(value.__globals__.get("__name__")):
            return tuple(self._function(value))
        if isinstance(value, type) and self._owns(value.__module__):
            return value.__bases__, {name: one for name, one in vars(value).items() if _is_written(name, one)}
        if hasattr(value, "__wrapped__"):
            return value.__wrapped__
        if hasattr(value, "__dict__") and self._owns(type(value).__module__):
            return type(value), vars(value)
        if hasattr(type(value), "__array__") and (array := np.asarray(value)).dtype.kind != "O":
            return array.dtype.str, array.shape, hashlib.sha256(array.tobytes()).hexdigest()
        # Of an installed library's objects only the name counts, since their state differs between processes.
        if not hasattr(value, "__name__"):
            self.state += [_plain(one) for name, one in getattr(value, "__dict__", {}).items() if name[0] != "_"]
        return getattr(value, "__name__", type(value).__name__)

    def _function(self, function: FunctionType) -> Iterator[str]:
        definitions, codes, scope = _definitions(function.__code__), _codes(function.__code__), function.__globals__
        names = frozenset(name for code in codes for name in code.co_names)
        used = {step.argval for code in codes for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"}
        # A project may be moved.
        outer = {name: scope[name] for name in sorted(used & scope.keys() - {"__file__"})}
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
        reached = [*outer.values(), *closure]
        self.functions.append((codes[0], definitions, outer | dict(zip(codes[0].co_freevars, closure, strict=True))))
        if any(isinstance(value, np.random.Generator | np.random.RandomState) for value in reached):
            raise InputError(
                f"{function.__name__} uses a random generator of its own, so a trial would depend on those before it; "
                "a data source or a measure takes the argument rng"
            )
        with suppress(ImportError):
            reached += filter(None, map(self._neighbours.fetch, _imported(definitions, scope.get("__package__"))))
        if not definitions:
            self.state += [(code.co_code, _plain(code.co_consts)) for code in codes]
        yield repr(_outline(definitions) or sorted(names))
        yield from self.describe((function.__defaults__, function.__kwdefaults__, *reached), names)
