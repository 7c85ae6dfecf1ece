"""Each kind of cluster is the class `Cluster` of its module, imported when it is chosen."""

import importlib
from collections.abc import Mapping
from typing import Any

from rmtsweep.clusters.base import BaseCluster
from rmtsweep.config import packaged
from rmtsweep.core.errors import unknown


def choose(section: Mapping[str, Any], client: Any = None) -> BaseCluster:
    """The cluster of a config's section, whose keys are those of its file in conf/; or the user's own Dask client."""
    declared = packaged.section("cluster", section["name"])
    for key in section.keys() - declared.keys():
        raise unknown(f"key of cluster={section['name']}:", key, declared.keys() - {"name"})
    if client is not None:
        return importlib.import_module(f"{__package__}.borrowed").Cluster(section, client)
    return importlib.import_module(f"{__package__}.{section['name']}").Cluster(section)
