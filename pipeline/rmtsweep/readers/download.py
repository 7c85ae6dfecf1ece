"""Fetch a published file once, into the user's cache."""

from pathlib import Path

from rmtsweep.core.errors import InputError


def download(url: str, checksum: str, by_hand: str) -> Path:
    """The cached copy of the file. `by_hand` tells a user who is offline what to do."""
    import pooch

    name = url.rpartition("/")[2]
    try:
        return Path(pooch.retrieve(url, checksum, fname=name, path=pooch.os_cache("rmtsweep")))
    except OSError as error:
        raise InputError(f"could not download {name} ({type(error).__name__}). {by_hand}") from error
    except ValueError as error:
        raise InputError(f"the download of {name} does not have the published checksum. {by_hand}") from error
