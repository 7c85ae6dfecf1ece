"""The arrays of a .npz or .npy file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rmtsweep.core.errors import InputError
from rmtsweep.readers.variables import Variables


@contextmanager
def numpy_variables(path: Path) -> Iterator[Variables]:
    with path.open("rb") as stream:
        loaded = _without_pickles("the file", partial(np.load, stream, allow_pickle=False))
        if isinstance(loaded, np.ndarray):
            yield {"X": lambda: loaded}
            return
        with loaded:
            # NumPy stops at the length that an array's header gives, so a damaged header escapes the checksum.
            if damaged := loaded.zip.testzip():
                raise InputError(f"the file is corrupt: {damaged} fails its checksum")
            yield {name: partial(_without_pickles, name, partial(loaded.get, name)) for name in loaded.files}


def _without_pickles(name: str, load: Callable[[], Any]) -> Any:
    try:
        return load()
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        # NumPy's own message advises unpickling, which runs whatever code the file holds.
        raise InputError(
            f"{name} is not a plain NumPy array, and pickled objects are never loaded; "
            "save numbers with .astype(float) and text with .astype(str)"
        ) from None
