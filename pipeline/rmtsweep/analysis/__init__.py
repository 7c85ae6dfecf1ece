"""Analysis in xarray. Importing this gives every dataset the accessor `ds.rmt`."""

from rmtsweep.analysis.accessor import Accessor
from rmtsweep.analysis.tables import Table

__all__ = ["Accessor", "Table"]
