"""What an archive holds at each point, from which the report picks what it shows."""

from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

import numpy as np
import xarray as xr

from rmtsweep.analysis.best import with_derived
from rmtsweep.analysis.estimates import summary
from rmtsweep.analysis.plots.spectra import LAW, PAIRED
from rmtsweep.analysis.points import axes_of, declaration, is_numeric, manifest_of, measure_of
from rmtsweep.core.variables import DONE, PENDING, Variable
from rmtsweep.report.excerpts import Excerpt, choose, varying_axes

# These act after the matrix is built, so no spectrum or eigenvector depends on them.
AFTER_THE_MATRIX = ("embedding", "clustering", "target", "target_noise", "n_test")
# The variables that have a figure of their own, with the axes along which the theory has something to say of them.
NATURAL_AXES = {"width_error": ("width", "width_ratio"), "equivalent_error": ("n", "p"), "distance_spread": ("p", "n")}
# A vector of at most this length has a table.
SHORT = 16


class Results:
    """An archive's results. `numbers` names the variables with a few numbers a point, and `vectors` the longer ones.

    Only the summaries of `numbers` are held whole. All else stays in the archive until an excerpt of it is loaded.
    """

    def __init__(self, dataset: xr.Dataset, measures: Collection[str]) -> None:
        self.manifest = manifest_of(dataset)
        unasked = [name for one in self.manifest.measures.keys() - measures for name in self.manifest.arrays_of(one)]
        dataset = with_derived(dataset.drop_vars(unasked))
        self.axes = axes_of(dataset["status"])
        names = [one.name for name in measures for one in self.manifest.measures[name].variables]
        names += [str(name) for name, one in dataset.data_vars.variables.items() if "source" in one.attrs]
        self.measures = {name: measure_of(dataset, name) for name in names}
        self.variables = {name: declaration(dataset, name) for name in names}
        self.numbers, self.vectors = list[str](), list[str]()
        # What is measured comes before what is predicted.
        for name in sorted(self.measures, key=lambda name: "repeat" not in dataset[name].coords):
            inner = [size for dim, size in dataset[name].sizes.items() if str(dim).endswith("_index")]
            if dataset[name].dtype.kind == "f" and name not in (*LAW, *PAIRED) and len(inner) < 2:
                (self.numbers if sum(inner) <= SHORT else self.vectors).append(name)
        # Most figures show predictions, so these are read once.
        predictors = [name for name in measures if self.manifest.measures[name].per_point]
        self.reasons = ["regime_departure", *(f"{name}_{part}" for name in predictors for part in ("status", "note"))]
        small = [name for name in [*self.numbers, *self.reasons] if name in dataset]
        per_point = [name for name in dict.fromkeys(small) if "repeat" not in dataset[name].dims]
        self.dataset = dataset.assign(dataset[per_point].compute().data_vars.variables)

    @cached_property
    def summaries(self) -> dict[str, xr.Dataset]:
        """The summary of each of the `numbers` that has some result."""
        found = {name: summary(self.dataset, name).compute() for name in self.numbers}
        return {name: one for name, one in found.items() if one["count"].any()}

    def means(self, variable: str) -> xr.DataArray:
        return self.summaries[variable]["mean"].reset_coords(drop=True)

    @cached_property
    def filled(self) -> xr.DataArray:
        """The points that have some result."""
        filled = xr.DataArray(False).broadcast_like(xr.Dataset(coords={dim: self.dataset[dim] for dim in self.axes}))
        for name in self.summaries:
            filled = filled | self.anywhere(self.means(name).notnull())
        for measure in {self.measures[name] for name in self.vectors}:
            filled = filled | self.done(measure)
        return filled.reset_coords(drop=True).transpose(*self.axes)

    @cached_property
    def tried(self) -> xr.DataArray:
        """The points that have some result, or a reason for having none."""
        tried = self.filled
        for measure in set() if tried.all() else set(self.measures.values()):
            tried = tried | self.anywhere(self.dataset[f"{measure}_status"] != PENDING).reset_coords(drop=True)
        return tried.compute()

    def anywhere(self, marks: xr.DataArray) -> xr.DataArray:
        """Mark the points at which some entry is marked."""
        return marks.any([dim for dim in marks.dims if dim not in self.axes])

    @cached_property
    def leading(self) -> list[Variable]:
        """The variables along a path, then users' curves and the other important ones, each in order of importance."""
        held = [self.variables[name] for name in self.summaries]
        leading = [one for one in held if self.manifest.is_curve(one) or one.importance > 0]
        return sorted(
            leading, key=lambda one: (not self.manifest.path_of(one), not self.manifest.is_curve(one), -one.importance)
        )

    @cached_property
    def headline(self) -> str | None:
        """The variable that the sweep is most likely about."""
        names = [*(one.name for one in self.leading if not one.predicts), *NATURAL_AXES]
        names += [*(one.name for one in self.leading if one.role == "predicted"), *self.numbers]
        return next((name for name in names if name in self.summaries), None)

    def done(self, measure: str) -> xr.DataArray:
        """Mark the points where some repeat of a measure is done."""
        return self.anywhere(self.dataset[f"{measure}_status"] == DONE).reset_coords(drop=True).compute()

    def constant_axes(self, variable: str) -> list[str]:
        """List the axes that make no difference to a variable here, as the activation makes none to τ."""
        means, names = self.means(variable), []
        for name in varying_axes(means.notnull()):
            values = np.moveaxis(means.values, means.get_axis_num(name), 0)
            low, high = np.fmin.reduce(values), np.fmax.reduce(values)
            complete = (np.isnan(values) == np.isnan(values[0])).all()
            if complete and np.allclose(low, high, rtol=1e-9, atol=0, equal_nan=True):
                names.append(name)
        return names

    def excerpt(
        self, present: xr.DataArray, shown: Mapping[str, int], panels: int, constant: Collection[str] = ()
    ) -> Excerpt:
        defaults = {name: declared.fill for name, declared in self.manifest.declared.items()}
        return choose(present, shown, panels, defaults, [name for name in constant if name in varying_axes(present)])

    def load(self, excerpt: Excerpt, variables: Iterable[str], *, predicted: bool = False) -> xr.Dataset:
        """Load those of these variables that the archive has, within an excerpt."""
        names = [name for name in [*variables, *(self.reasons if predicted else ())] if name in self.dataset]
        chosen = self.dataset[list(dict.fromkeys(names))]
        return chosen.isel(excerpt.selection, missing_dims="ignore").compute()

    def long_name(self, variable: str) -> str:
        return self.dataset[variable].attrs["long_name"]


def numeric_axes(present: xr.DataArray, constant: Collection[str] = ()) -> list[str]:
    """Return the parameters that are numbers and have results at several values, longest first."""
    names = (name for name in varying_axes(present) if name not in constant and not name.endswith("_index"))
    return [name for name in names if is_numeric(present, name)]
