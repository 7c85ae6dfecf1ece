"""Turn whatever goes wrong while a file is read into an InputError that names the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rmtsweep.core.errors import InputError


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        if not path.is_file():
            cause = "is not a file" if path.exists() else "does not exist"
            raise InputError(f"this path {cause}; check data.path")
        if path.stat().st_size == 0:
            raise InputError("the file is empty")
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except PermissionError as error:
        raise InputError(f"{path}: no permission to read it") from error
    except MemoryError as error:
        raise InputError(f"{path}: its data does not fit in memory") from error
    except Exception as error:
        # The parsers of zip, gzip, MAT and HDF5 raise a dozen unrelated types on damaged bytes.
        detail = f"{type(error).__name__}: {error}".splitlines()[0][:120]
        raise InputError(f"{path}: the file is truncated, corrupt or in another format ({detail})") from error
