"""The text of a user's function and its helpers, as an archive keeps it for people to read. It is never run."""

import ast
import linecache
import sys
import textwrap
from collections.abc import Mapping, Sequence
from types import CodeType, ModuleType

from rmtsweep.user.imports import is_users


def syntax_of(code: CodeType) -> list[ast.AST]:
    """Return every node of the file or the notebook's cell that some code is from. A prompt has none."""
    # inspect would first search every loaded module, which takes a fifth of a second.
    linecache.checkcache(code.co_filename)
    try:
        return list(ast.walk(ast.parse("".join(linecache.getlines(code.co_filename)))))
    except SyntaxError:
        return []


def _definition(code: CodeType, node: ast.AST) -> str:
    """Return the lines of a function, or of the whole class if it is a method."""
    if isinstance(node, ast.Lambda):
        assigned = (one for one in syntax_of(code) if isinstance(one, ast.Assign))
        return ast.unparse(next((one for one in assigned if ast.dump(one.value) == ast.dump(node)), node))
    classes = (one for one in syntax_of(code) if isinstance(one, ast.ClassDef))
    whole = next((one for one in classes if one.lineno < code.co_firstlineno <= (one.end_lineno or 0)), node)
    assert isinstance(whole, ast.FunctionDef | ast.ClassDef)
    first = [*whole.decorator_list, whole][0].lineno
    return textwrap.dedent("".join(linecache.getlines(code.co_filename)[first - 1 : whole.end_lineno])).rstrip()


def _binding(name: str, value: object) -> str:
    """Return the line that imports a global name, or says that its value is left out. A helper needs none."""
    if isinstance(value, ModuleType):
        return f"import {name}" if name == value.__name__ else f"import {value.__name__} as {name}"
    # SciPy's ufuncs do not name their module.
    module, own = getattr(value, "__module__", "scipy.special"), getattr(value, "__name__", "")
    if callable(value) and own and is_users(sys.modules.get(module)):
        return "" if own in (name, "<lambda>") else f"# {name} is {own}."
    if own and getattr(sys.modules.get(module), own, None) is value:
        return f"from {module} import {own}" + f" as {name}" * (name != own)
    return f"# The value of {name} ({type(value).__name__}) is not kept."


def text_of(functions: Sequence[tuple[CodeType, Sequence[ast.AST], Mapping[str, object]]]) -> str:
    """Join the text of functions, each given as its code, its syntax and the outer names that it uses."""
    bindings = {_binding(*item) for _, _, outer in functions for item in outer.items()} - {""}
    definitions = []
    for code, nodes, _ in reversed(functions):
        definitions += [_definition(code, node) for node in nodes] or [f"# The text of {code.co_name} was not found."]
    return "\n\n\n".join(filter(None, ["\n".join(sorted(bindings, reverse=True)), *dict.fromkeys(definitions)])) + "\n"
