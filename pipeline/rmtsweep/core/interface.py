"""The next step that a message gives, written for the interface that is in use: the command line, or Python."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager

_FLAGS = {"output": "-o", "reuse": "--from"}
_in_command = False


@contextmanager
def in_command() -> Iterator[None]:
    """Write steps as commands within this block, in every thread."""
    global _in_command
    _in_command = True
    try:
        yield
    finally:
        _in_command = False


def options(**values: object) -> str:
    """Write keyword arguments of a function, or the options and overrides that its command takes for them."""
    if not _in_command:
        return ", ".join(f"{name}={value!r}" for name, value in values.items())
    words = []
    for name, value in values.items():
        text = f"[{','.join(value)}]" if isinstance(value, list) else str(value)
        if name in ("output", "reuse", "replace", "recompute"):
            words += [_FLAGS.get(name, f"--{name}"), *([] if value is True else [text])]
        else:
            words.append(f"{name}={text}")
    return shlex.join(words)


def step(command: str, *archives: object, **values: object) -> str:
    """Write a whole command, or the call of its function."""
    if _in_command:
        return f"{shlex.join(['rmtsweep', command, *map(str, archives)])} {options(**values)}".strip()
    arguments = [*(repr(str(one)) for one in archives), *([options(**values)] if values else [])]
    return f"rmtsweep.{command}({', '.join(arguments)})"


def either(command: str, python: str) -> str:
    return command if _in_command else python
