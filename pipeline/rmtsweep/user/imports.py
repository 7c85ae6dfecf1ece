"""The modules beside a user's file, which its functions can import wherever they run."""

import importlib
import pkgutil
import site
import sys
import sysconfig
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

INSTALLED = [
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    *site.getsitepackages(),
    site.getusersitepackages(),
    str(Path(__file__).parents[1]),
]
_turn = threading.RLock()


def _place(module: ModuleType | None) -> Path | None:
    """Return a module's file, or the folder of a package that has none."""
    names = getattr(module, "__dict__", {})
    places = [names["__file__"]] if names.get("__file__") else list(names.get("__path__", ()))
    return Path(places[0]) if places else None


def is_users(module: ModuleType | None) -> bool:
    """Say whether a module is the user's own, and no installed library. One that cannot be imported by name is."""
    if module is None or module.__name__ == "__main__":
        return True
    place = _place(module)
    return place is not None and not any(place.is_relative_to(folder) for folder in INSTALLED)


class LocalModules:
    """The modules of one folder. They are in `sys.modules` only while they are in use, within a `with` block.

    So the next run loads them afresh, and two folders may each have a `helper`. Those that a function imports in its
    body are `sent` along with it. Any other is loaded from the folder, if the worker can see that.
    """

    def __init__(self, folder: Path, sent: dict[str, ModuleType] | None = None) -> None:
        self.folder, self.sent = folder, sent or {}
        self.modules = dict(self.sent)
        self._users = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return LocalModules, (self.folder, self.sent)

    def _holds(self, name: str, module: ModuleType | None) -> bool:
        place, top = _place(module), name.partition(".")[0]
        if place is None or not place.is_relative_to(self.folder):
            return False
        return place.relative_to(self.folder).parts[0].partition(".")[0] == top and is_users(module)

    def __enter__(self) -> None:
        with _turn:
            if not self._users:
                self._hidden = {name: sys.modules.pop(name) for name in self.modules.keys() & sys.modules.keys()}
                sys.modules.update(self.modules)
                self._count = len(sys.modules)
                sys.path.append(str(self.folder))
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with _turn:
            self._users -= 1
            if not self._users:
                self._withdraw()

    def _withdraw(self) -> None:
        del sys.path[len(sys.path) - 1 - sys.path[::-1].index(str(self.folder))]
        added = list(sys.modules.items())[self._count :] if len(sys.modules) > self._count else []
        self.modules.update({name: module for name, module in added if self._holds(name, module)})
        for name in self.modules:
            sys.modules.pop(name, None)
        sys.modules.update(self._hidden)

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Put the modules in use ahead of others of the same names, as for a script in the folder."""
        importlib.invalidate_caches()
        own = {module.name for module in pkgutil.iter_modules([str(self.folder)])} - {"__main__"}
        namesakes = {
            name: sys.modules.pop(name)
            for name, module in list(sys.modules.items())
            if name.partition(".")[0] in own and is_users(module) and not self._holds(name, module)
        }
        # Cached bytecode would hide an edit that is made within the second.
        writes, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        sys.path.insert(0, str(self.folder))
        try:
            with self:
                yield
        finally:
            sys.path.remove(str(self.folder))
            sys.dont_write_bytecode = writes
            sys.modules.update(namesakes)

    def fetch(self, name: str) -> ModuleType | None:
        """Import a module that a function's body will, if it is one of these. A failure is left for that moment."""
        with suppress(Exception):
            is_here = PathFinder.find_spec(name.partition(".")[0], [str(self.folder)])
            if is_here and self._holds(name, module := importlib.import_module(name)):
                self.sent[name] = module
                return module
        return None
