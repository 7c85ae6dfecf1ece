"""The sweep behind stored trials, for computing them again."""

from collections.abc import Sequence

from rmtsweep.archive.location import Location
from rmtsweep.archive.manifest import Manifest
from rmtsweep.archive.union import check_alike
from rmtsweep.config.invocation import Layer, archived_sweep
from rmtsweep.config.sweep import Sweep
from rmtsweep.sweep.survey import Survey


def recreated_sweep(manifest: Manifest, location: Location, config: Layer, supplied: Sequence[Layer]) -> Sweep:
    """Raises InputError unless the data and the functions supplied match the archive's hashes."""
    sweep = archived_sweep(manifest, location, config, supplied)
    check_alike(manifest, Survey(sweep).manifest(location), (str(location), "what is supplied"))
    return sweep
