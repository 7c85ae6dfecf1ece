"""`ds.rmt`. Matplotlib and the models are imported on use, so that opening an archive stays quick."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import xarray as xr

from rmtsweep.analysis import best, estimates, histograms
from rmtsweep.analysis.histograms import Bins
from rmtsweep.analysis.tables import Table, tabulate
from rmtsweep.core.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Tabulated = str | xr.Dataset
Labels = Mapping[Any, str] | None


@xr.register_dataset_accessor("rmt")
class Accessor:
    """The analysis of an archive's dataset, or of any selection from it, as `ds.rmt`.

    Only repeats are ever averaged, so a plot raises InputError if an axis that it does not show has several values.
    In the examples, `ds` comes from::

        grid = {"n": 32, "p": 16, "mean_gap": [0, 12], "activation": ["abs", "relu"], "ridge": [0.01, 1]}
        measures = ["spectrum", "clustering", "eigenvectors", "equivalent", "ridge"]
        ds = rmtsweep.run(grid=grid, repeats=3, measures=measures, output="example.zarr")
    """

    def __init__(self, dataset: xr.Dataset) -> None:
        self._given = dataset

    @property
    def _dataset(self) -> xr.Dataset:
        # Xarray keeps an accessor, and the dataset may have been given other variables since.
        return best.with_derived(self._given)

    def summary(self, variable: str = "accuracy", *, confidence: float = estimates.CONFIDENCE) -> xr.Dataset:
        """Estimate the mean of a variable over the repeats at each point, lazily.

        Repeats without a value are left out. Repeats that are one draw count as one, and have no error.

        Parameters
        ----------
        variable : str
            The name of a stored variable, or of a derived one such as `largest_eigenvalue`.
        confidence : float, default 0.95
            The level of the interval.

        Returns
        -------
        xarray.Dataset
            `mean`, `standard_deviation`, `standard_error`, Student's interval from `lower` to `upper`, and `count`.

        Examples
        --------
        >>> ds.rmt.summary("accuracy")["mean"].dims
        ('mean_gap', 'activation')
        """
        return estimates.summary(self._dataset, variable, confidence)

    def difference(
        self, variable: str = "accuracy", /, *, confidence: float = estimates.CONFIDENCE, **pair: Sequence[Any]
    ) -> xr.Dataset:
        """Estimate the difference between two values of an axis, pairing them repeat by repeat.

        Parameters
        ----------
        variable : str
            The name of a stored variable, or of a derived one such as `largest_eigenvalue`.
        confidence : float, default 0.95
            The level of the interval.
        **pair
            One axis and two of its values. The second is subtracted from the first.

        Returns
        -------
        xarray.Dataset
            The `summary` of the difference, over the repeats that both values have.

        Examples
        --------
        >>> ds.rmt.difference("accuracy", activation=("relu", "abs"))["count"].values.tolist()
        [3, 3]
        """
        match list(pair.items()):
            case [(axis, [first, second])]:
                return estimates.difference(self._dataset, variable, axis, (first, second), confidence)
        raise InputError('name one axis and two of its values, as in activation=("relu", "abs")')

    def crossing(
        self, variable: str, level: float, *, along: str, confidence: float = estimates.CONFIDENCE
    ) -> xr.Dataset:
        """Find where the means, joined by straight lines, first reach a level along an axis.

        Parameters
        ----------
        variable : str
            The name of a stored variable, or of a derived one such as `largest_eigenvalue`.
        level : float
            The value to reach, rising or falling.
        along : str
            The numeric axis to follow.
        confidence : float, default 0.95
            The level of the interval.

        Returns
        -------
        xarray.Dataset
            A `summary` of that place, which is NaN if there is none. `lower` and `upper` are where the confidence band
            reaches the level, and are infinite if that is beyond the grid.

        Examples
        --------
        >>> threshold = ds.rmt.crossing("accuracy", 0.9, along="mean_gap")
        >>> 0 < threshold["mean"].sel(activation="relu").item() < 12
        True
        """
        return estimates.crossing(self._dataset, variable, level, along, confidence)

    def best(self, variable: str) -> xr.Dataset:
        """Choose the value of a path at which a variable has its best mean, at each point, lazily.

        The variable's declaration says whether less is better. Where there are no trials, its prediction decides.

        Parameters
        ----------
        variable : str
            The name of a variable that lies along a path, as `test_error` does along `ridge`.

        Returns
        -------
        xarray.Dataset
            `best_PATH`, and `best_NAME` and `predicted_best_NAME` for each variable of that learner. The other methods
            take these names too, and then choose by the learner's most important variable.

        Examples
        --------
        >>> sorted(ds.rmt.best("test_accuracy"))
        ['best_ridge', 'best_test_accuracy', 'best_test_error', 'best_train_error']
        """
        return best.best(self._given, variable)

    def best_ridge(self) -> xr.Dataset:
        """Choose the ridge with the least mean test error, as `best("test_error")` does.

        The choice is made on the test set, so the results there are a little optimistic.

        Returns
        -------
        xarray.Dataset
            `best_ridge`, and the results there, such as `best_test_error`.

        Examples
        --------
        >>> ds.rmt.best_ridge()["best_ridge"].dims
        ('mean_gap', 'activation')
        """
        return self.best("test_error")

    def histogram(self, variable: str = "eigenvalues", *, bins: Bins = 50, log: bool = False) -> xr.DataArray:
        """Estimate the density of a spectrum, of your own vector or of any number over each point's repeats, lazily.

        Parameters
        ----------
        variable : str
            The name of a stored variable, or of a derived one such as `largest_eigenvalue`.
        bins : int or sequence of float, default 50
            A count of bins, or their edges. A count spans all values.
        log : bool, default False
            Whether a count spans only the positive values, in bins that widen in proportion.

        Returns
        -------
        xarray.DataArray
            The density at the bins' centres, with their edges in the coordinates `left` and `right`.

        Examples
        --------
        >>> ds.rmt.histogram("eigenvalues", bins=[0, 1, 2])["eigenvalue"].values.tolist()
        [0.5, 1.5]
        """
        return histograms.histogram(self._dataset, variable, bins, log=log)

    def table(
        self, variable: Tabulated | Sequence[Tabulated] = "accuracy", *more: Tabulated, columns: str | None = None
    ) -> Table:
        """Tabulate means ± standard errors, side by side.

        Parameters
        ----------
        variable, *more : str, xarray.Dataset, or a list of them
            Names of variables, or results of `summary`, `difference` or `crossing`.
        columns : str, optional
            The axis whose values head the columns. All other axes make rows.

        Returns
        -------
        Table
            The table, which can be written as Markdown, LaTeX or CSV.

        Examples
        --------
        >>> ds.rmt.table("accuracy", columns="activation").header
        ['mean_gap', 'activation=abs', 'activation=relu']
        """
        given = [*(variable if isinstance(variable, list | tuple) else [variable]), *more]
        return tabulate([self.summary(one) if isinstance(one, str) else one for one in given], columns)

    def trial(
        self, *supplied: str | os.PathLike[str], repeat: int | None = None, functions: Any = None, data: Any = None
    ) -> xr.Dataset:
        """Build one trial of the one point selected again, from its seed.

        No code that the archive names is run. All that is supplied is checked against the archive's hashes.

        Parameters
        ----------
        *supplied : str or path
            An experiment file, or overrides such as "data.path=…".
        repeat : int, optional
            The trial's repeat, unless one is selected.
        functions : list of callable, optional
            Your own functions that the trial used.
        data : array or tuple of arrays, optional
            The samples that were passed to `run`.

        Returns
        -------
        xarray.Dataset
            The samples `x`, their `labels`, and the `matrix` whose spectrum is stored.

        Examples
        --------
        >>> point = ds.sel(mean_gap=12, activation="relu")
        >>> point.rmt.trial(repeat=0)["x"].shape
        (32, 16)
        """
        from rmtsweep.analysis.trial import rebuild

        return rebuild(self._given, supplied, functions, repeat, data)

    def plot_curves(
        self,
        variable: str | Sequence[str] = "accuracy",
        *,
        x: str,
        hue: str | None = None,
        row: str | None = None,
        col: str | None = None,
        xscale: str | None = None,
        yscale: str | None = None,
        labels: Labels = None,
        title: bool = True,
        ax: "Axes | None" = None,
    ) -> "Axes | Figure":
        """Plot means along an axis, with their confidence bands and predictions.

        Parameters
        ----------
        variable : str or list of str
            The names of stored variables of one unit, or of derived ones such as `largest_eigenvalue`.
        x : str
            The axis to follow.
        hue : str, optional
            The axis whose values each get a colour.
        row, col : str, optional
            The axes whose values each get a row or a column of panels, on a new figure. The panels share their scales.
        xscale, yscale : {"linear", "log"}, optional
            By default the scales suit the numbers.
        labels : mapping, optional
            Text to stand for a variable, an axis, a value or an entry of the legend. It may hold mathematics.
        title : bool, default True
            Whether a title gives the settings and the notes. Without one, the caveats go to the legend.
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default on a new figure, 8.5 cm wide.

        Returns
        -------
        matplotlib.axes.Axes or matplotlib.figure.Figure
            The axis that was drawn on, or with `row` or `col` the figure.

        Examples
        --------
        >>> ax = ds.rmt.plot_curves("accuracy", x="mean_gap", hue="activation", labels={"relu": "ReLU"})
        >>> figure = ds.rmt.plot_curves(["train_error", "test_error"], x="ridge", hue="mean_gap", col="activation")
        """
        from rmtsweep.analysis.plots import curves, standalone

        names = [variable] if isinstance(variable, str) else variable
        draw = partial(curves.draw_curves, variables=names, x=x, hue=hue, xscale=xscale, yscale=yscale)
        plot = standalone.Plot(self._dataset, names, draw, labels, title)
        if not (row or col):
            return plot.on(ax)
        if ax is not None or {row, col} & {x, hue} - {None}:
            raise InputError("row and col take other axes than x and hue, and make a figure of their own, without ax")
        return plot.figure(row, col)

    def plot_heat_map(
        self,
        variable: str = "accuracy",
        *,
        x: str,
        y: str,
        labels: Labels = None,
        title: bool = True,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Plot means over two axes, with the predicted threshold if one of them is a gap.

        Parameters
        ----------
        variable : str
            The name of a stored variable, or of a derived one such as `largest_eigenvalue`.
        x, y : str
            The axes that run across and up.
        labels, title, ax
            As for `plot_curves`.

        Returns
        -------
        matplotlib.axes.Axes
            The axis that was drawn on.

        Examples
        --------
        >>> ax = ds.sel(activation="relu").rmt.plot_heat_map("test_error", x="ridge", y="mean_gap")
        """
        from rmtsweep.analysis.plots import heat_maps, standalone

        def draw(ax: "Axes", dataset: xr.Dataset) -> list[str]:
            said = heat_maps.draw_heat_map(ax, dataset, variable, x, y)
            heat_maps.colour_bar([ax], dataset, variable)
            return said

        return standalone.Plot(self._dataset, [variable], draw, labels, title).on(ax)

    def plot_spectrum(
        self,
        *,
        hue: str | None = None,
        bins: Bins | None = None,
        xscale: str | None = None,
        yscale: str | None = None,
        labels: Labels = None,
        title: bool = True,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Plot the histogram of the eigenvalues over the limiting law, and mark the isolated ones.

        Parameters
        ----------
        hue : str, optional
            The axis whose spectra are overlaid, such as "twin".
        bins : int or sequence of float, optional
            A count of bins, or their edges.
        xscale, yscale : {"linear", "log"}, optional
            By default the scales suit the spectrum.
        labels, title, ax
            As for `plot_curves`.

        Returns
        -------
        matplotlib.axes.Axes
            The axis that was drawn on.

        Examples
        --------
        >>> ax = ds.sel(mean_gap=12).rmt.plot_spectrum(hue="activation")
        """
        from rmtsweep.analysis.plots import spectra, standalone

        draw = partial(spectra.draw_spectrum, hue=hue, bins=bins, xscale=xscale, yscale=yscale)
        return standalone.Plot(self._dataset, ["eigenvalues"], draw, labels, title).on(ax)

    def plot_equivalent(self, *, labels: Labels = None, title: bool = True, ax: "Axes | None" = None) -> "Axes":
        """Plot the eigenvalues of the kernel and of its asymptotic equivalent, by rank.

        Parameters
        ----------
        labels, title, ax
            As for `plot_curves`.

        Returns
        -------
        matplotlib.axes.Axes
            The axis that was drawn on.

        Examples
        --------
        >>> point = ds.sel(mean_gap=12, activation="relu")
        >>> ax = point.rmt.plot_equivalent()
        """
        from rmtsweep.analysis.plots import spectra, standalone

        return standalone.Plot(self._dataset, spectra.PAIRED, spectra.draw_equivalent, labels, title).on(ax)

    def plot_eigenvector(
        self, rank: int = 1, *, labels: Labels = None, title: bool = True, ax: "Axes | None" = None
    ) -> "Axes":
        """Plot the entries of an eigenvector of the one trial selected, by class.

        Parameters
        ----------
        rank : int, default 1
            Which eigenvector to plot; 1 is the top one.
        labels, title, ax
            As for `plot_curves`.

        Returns
        -------
        matplotlib.axes.Axes
            The axis that was drawn on.

        Examples
        --------
        >>> point = ds.sel(mean_gap=12, activation="relu")
        >>> ax = point.sel(repeat=0).rmt.plot_eigenvector(1)
        """
        from rmtsweep.analysis.plots import standalone, vectors

        draw = partial(vectors.draw_eigenvector, rank=rank)
        return standalone.Plot(self._dataset, ["eigenvectors"], draw, labels, title).on(ax)

    def plot_scatter(
        self, ranks: tuple[int, int] = (1, 2), *, labels: Labels = None, title: bool = True, ax: "Axes | None" = None
    ) -> "Axes":
        """Plot one eigenvector of the one trial selected against another, by class.

        Parameters
        ----------
        ranks : (int, int), default (1, 2)
            The eigenvectors that run across and up; 1 is the top one.
        labels, title, ax
            As for `plot_curves`.

        Returns
        -------
        matplotlib.axes.Axes
            The axis that was drawn on.

        Examples
        --------
        >>> point = ds.sel(mean_gap=12, activation="relu")
        >>> ax = point.sel(repeat=0).rmt.plot_scatter((1, 2))
        """
        from rmtsweep.analysis.plots import standalone, vectors

        draw = partial(vectors.draw_scatter, ranks=ranks)
        return standalone.Plot(self._dataset, ["eigenvectors"], draw, labels, title).on(ax)
