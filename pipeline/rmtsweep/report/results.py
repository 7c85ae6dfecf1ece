"""What an archive holds at each point, from which the report picks its figures."""

from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

import numpy as np
import xarray as xr

from rmtsweep.analysis.estimates import estimate, one_draw
from rmtsweep.analysis.plots import predictions
from rmtsweep.analysis.points import is_numeric, manifest_of
from rmtsweep.core.variables import DONE
from rmtsweep.report.views import View, choose, varied

# These act after the matrix is built, so no spectrum or eigenvector depends on them.
AFTER_THE_MATRIX = ("embedding", "clustering")


class Results:
    """`means` has a few numbers for each point. All else stays in the archive until a view of it is loaded."""

    def __init__(self, dataset: xr.Dataset) -> None:
        self.manifest = manifest_of(dataset)
        self.numbers = [
            variable.name
            for stored in self.manifest.measures.values()
            for variable in stored.variables
            if variable.dims in ((), ("embedding_index",))
        ]
        # Most figures show predictions, and each read of one checks the long densities that are stored with it.
        small = [name for name in [*self.numbers, *predictions.VARIABLES] if name in dataset]
        per_point = [name for name in dict.fromkeys(small) if "repeat" not in dataset[name].dims]
        self.dataset = dataset.assign(dataset[per_point].compute().data_vars.variables)

    @cached_property
    def means(self) -> xr.Dataset:
        single = one_draw(self.dataset)
        means = {name: estimate(self.dataset[name], single)["mean"] for name in self.numbers}
        return xr.Dataset(means).reset_coords(drop=True).compute()

    def has(self, variable: str) -> bool:
        return variable in self.means and bool(self.means[variable].notnull().any())

    def done(self, measure: str) -> xr.DataArray:
        """Where some repeat of a measure is done."""
        if measure not in self.manifest.measures:
            return xr.DataArray(False)
        return (self.dataset[f"{measure}_status"] == DONE).any("repeat").reset_coords(drop=True).compute()

    def idle(self, variable: str) -> list[str]:
        """The axes that have been seen to make no difference to a variable, as the activation makes none to τ."""
        means, names = self.means[variable], []
        for name in varied(means.notnull()):
            values = np.moveaxis(means.values, means.get_axis_num(name), 0)
            low, high = np.fmin.reduce(values), np.fmax.reduce(values)
            complete = (np.isnan(values) == np.isnan(values[0])).all()
            if complete and np.allclose(low, high, rtol=1e-9, atol=0, equal_nan=True):
                names.append(name)
        return names

    def view(self, present: xr.DataArray, shown: Mapping[str, int], panels: int, idle: Collection[str] = ()) -> View:
        defaults = {name: declared.fill for name, declared in self.manifest.declared.items()}
        return choose(present, shown, panels, defaults, [name for name in idle if name in varied(present)])

    def load(self, view: View, variables: Iterable[str], *, predicted: bool = False) -> xr.Dataset:
        """Those of these variables that the archive has, within a view."""
        names = [name for name in [*variables, *(predictions.VARIABLES if predicted else ())] if name in self.dataset]
        chosen = self.dataset[list(dict.fromkeys(names))]
        return chosen.isel(view.selection, missing_dims="ignore").compute()

    def long_name(self, variable: str) -> str:
        stored = (one for measure in self.manifest.measures.values() for one in measure.variables)
        return next(one.long_name for one in stored if one.name == variable)


def numeric_axes(present: xr.DataArray, idle: Collection[str] = ()) -> list[str]:
    """The parameters that are numbers and have results at several values, longest first."""
    names = (name for name in varied(present) if name not in idle and not name.endswith("_index"))
    return [name for name in names if is_numeric(present, name)]
