"""The theory's predictions at each point of the grid.

The solvers are imported on use: they need scipy.optimize, which most sweeps do without.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from rmtsweep.core.costs import PER_FLOP, Cost
from rmtsweep.core.errors import NotApplicableError
from rmtsweep.core.variables import Variable
from rmtsweep.data.gaps import GAPS
from rmtsweep.data.principal import principal_floats
from rmtsweep.measures.clustering import (
    ALIGNMENT,
    CLUSTERING_ACCURACY,
    EMBEDDING,
    METHOD,
    TOP_EIGENVALUES,
    embedding_size,
)
from rmtsweep.measures.measure import Measure, PartlyApplicableError, Point, Results, Trials, register
from rmtsweep.measures.overlap import COSINE
from rmtsweep.models.model import Model
from rmtsweep.theory.law import FEW, GRID_POINTS, Law
from rmtsweep.theory.regime import departure

if TYPE_CHECKING:
    from rmtsweep.theory.finite import Prediction
    from rmtsweep.theory.forecast import Forecast

# The archive is laid out before anything is computed, so longer lists of edges or isolated eigenvalues have no room.
MAX_LISTED = 256
STANDARD_ERROR = "_stderr"
DRAWN = (
    TOP_EIGENVALUES.prediction(long_name="predicted eigenvalues of the embedding"),
    ALIGNMENT.prediction(),
    CLUSTERING_ACCURACY.prediction(tolerance=1e-5),
)


def standard_error(variable: Variable) -> Variable:
    """Return the variable that says whether a prediction rests on random draws, and how exact they leave it."""
    meaning = f"standard error of {variable.name} from the random draws that it rests on; 0 if there are none"
    return Variable(
        variable.name + STANDARD_ERROR, meaning, variable.dims, tolerance=1e-3, unit=variable.unit, importance=-1
    )


def _law_results(law: Law) -> Results:
    return {
        "predicted_density": law.density,
        "density_abscissa": law.abscissa,
        "predicted_atoms": law.atoms,
        "predicted_atom_masses": law.atom_masses,
        "predicted_support": law.support.ravel(),
    }


@contextmanager
def _noting(reasons: list[str], *errors: type[Exception]) -> Iterator[None]:
    """Keep the reason why a prediction is left out, which may be one of these `errors` too, and go on to the next."""
    from rmtsweep.theory.finite import OutsideTheoryError

    noted: tuple[type[Exception], ...] = NotApplicableError, *errors
    try:
        yield
    except OutsideTheoryError:
        raise
    except noted as error:
        reasons.append(str(error))


def _clustering(forecast: "Forecast", found: "Prediction", vectors: int, reasons: list[str]) -> Results:
    """Return the predictions that need an embedding."""
    results = {}
    for variable, estimate in zip(DRAWN, (found.eigenvalues, found.alignment, found.accuracy), strict=True):
        if estimate is not None:
            results[variable.name], results[variable.name + STANDARD_ERROR] = map(np.asarray, estimate)
    reasons += [found.reason] if found.reason else []
    for gap in () if found.is_contradicted else GAPS:
        with _noting(reasons):
            results[f"{gap.name}_threshold"] = np.asarray(forecast.threshold(gap.name, vectors, found.seen))
    return results


def _predictions(forecast: "Forecast", trials: Trials, vectors: int, method: str, reasons: list[str]) -> Results:
    from rmtsweep.theory.fixed_point import ConvergenceError

    results: Results = {}
    spectrum: Results = {}
    found = None
    if forecast.heavy_tailed:
        reasons += [
            "the noise has no fourth moment, so the top eigenvalues have no limit; only the density is predicted"
        ]
        with _noting(reasons):
            forecast.require_bulk()
            results |= _law_results(forecast.law())
        return results
    forecast.require_regime()
    if trials.model.embeds:
        with _noting(reasons):
            found = forecast.clustering(vectors, method)
            results = _clustering(forecast, found, vectors, reasons)
    # The law of data in a few dimensions may be in more pieces than the solver can follow.
    with _noting(reasons, ConvergenceError):
        spectrum |= _law_results(law := forecast.law())
        spectrum["predicted_isolated_eigenvalues"] = isolated = forecast.isolated(found)
        if not trials.model.embeds:
            largest, overlap = forecast.top_pair()
            if np.isnan(largest):
                largest = np.concatenate([isolated, law.support.ravel(), law.atoms]).max()
            results |= {"predicted_largest_eigenvalue": np.array(largest), "predicted_overlap": np.array(overlap)}
    if spectrum:
        with _noting(reasons):
            forecast.require_bulk()
            results |= spectrum
    return results


def _compute(trials: Trials, embedding: int | str, clustering: str) -> Results:
    from rmtsweep.theory.bounds import checked
    from rmtsweep.theory.finite import OutsideTheoryError
    from rmtsweep.theory.forecast import Forecast

    forecast, reasons = Forecast(trials.model, trials.setting, trials.draws), list[str]()
    # This raises for a matrix that has no theory at all.
    _ = forecast.spectrum
    results = {"regime_departure": np.array(departure(forecast.departures))}
    try:
        results |= _predictions(forecast, trials, embedding_size(trials, embedding), clustering, reasons)
    except OutsideTheoryError as error:
        reasons = [str(error)]
    if len(results) > 1:
        results, breaches = checked(results, trials.population, largest=forecast.largest)
        reasons += breaches
    for name in ("predicted_support", "predicted_isolated_eigenvalues"):
        if len(results.get(name, ())) > MAX_LISTED:
            del results[name]
            reasons.append(f"the spectrum is in too many pieces: a list of more than {MAX_LISTED} values is left out")
    batch = {name: values[None] for name, values in results.items()}
    if reasons:
        raise PartlyApplicableError("; ".join(dict.fromkeys(reasons)), batch)
    return batch


def _variables(model: Model) -> tuple[Variable, ...]:
    # The grid adapts to the density, so it magnifies rounding.
    spectrum = (
        Variable("predicted_density", "limiting spectral density", ("density_index",), tolerance=1e-3),
        Variable("density_abscissa", "eigenvalue at which the density is given", ("density_index",), tolerance=1e-3),
        Variable("predicted_atoms", "position of each atom of the limiting law", ("atom_index",)),
        Variable("predicted_atom_masses", "mass of each atom of the limiting law", ("atom_index",)),
        Variable("predicted_support", "lower and upper edge of each interval of the bulk", ("edge_index",)),
        Variable("predicted_isolated_eigenvalues", "predicted isolated eigenvalues", ("isolated_index",)),
        Variable("regime_departure", "distance from the theory's regime; above 1, predictions must pass a probe"),
    )
    if not model.embeds:
        return (
            *spectrum,
            Variable("predicted_largest_eigenvalue", "predicted largest eigenvalue", predicts="largest_eigenvalue"),
            COSINE.prediction(tolerance=1e-9),
        )
    return (
        *spectrum,
        *DRAWN,
        *map(standard_error, DRAWN),
        *(Variable(f"{gap.name}_threshold", f"least {gap.name} that is detected", tolerance=1e-5) for gap in GAPS),
    )


def _widths(point: Point) -> list[int]:
    """List the widths of the finite layers."""
    try:
        return [int(layer.width) for layer in point.model.layers(point.setting) if np.isfinite(layer.width)]
    except NotApplicableError:
        return []


def _lengths(point: Point, embedding: int | str, clustering: str) -> dict[str, int]:
    population, k = point.population, point.population.k
    white = population.source.structure(population.values) == "white"
    # Each finite layer can spread an atom into an interval, and so can the noise in an inner-product kernel.
    intervals = len(_widths(point)) + (not point.model.definite) + (k if white else population.n)
    lengths = {
        "density_index": GRID_POINTS,
        "atom_index": 1,
        "edge_index": min(2 * intervals, MAX_LISTED),
        "isolated_index": min(k * (intervals + 1) + 1 + FEW * (k - 1), MAX_LISTED),
    }
    return lengths | ({"embedding_index": embedding_size(point, embedding)} if point.model.embeds else {})


def limit_cost(point: Point) -> Cost:
    """Estimate the cost of solving for the limit."""
    population, p, k = point.population, point.population.p, point.population.k
    return {
        "white": Cost(0.05, 4 * k * k * p),
        "diagonal": Cost(0.1 + 1e-4 * p, 12 * k * k * p),
        "toeplitz": Cost(0.1 + 1e-4 * p, 12 * k * k * p),
        "dense": Cost(0.3 + 2000 * PER_FLOP * (k - 1) * p**3, (8 + 8 * k) * p**2),
    }[population.source.structure(population.values)]


def _cost(point: Point, embedding: int | str, clustering: str) -> Cost:
    from rmtsweep.theory.probe import MOST_SAMPLES

    population = point.population
    # Whether the point needs a probe is known only once its moments are, so there is always room for one.
    probed = point.model.footprint(population.resized(min(population.n, MOST_SAMPLES)), point.setting)
    floats = sum(probed.shared.values(), probed.own).floats + 2 * probed.order**2
    limit = limit_cost(point) + Cost(0, floats)
    n, p, k, structure = population.n, population.p, population.k, population.source.structure(population.values)
    if not point.model.embeds:
        floats = principal_floats(population)
        return limit + Cost(2 * PER_FLOP * p * floats, floats)
    vectors, widths, rows = embedding_size(point, embedding), _widths(point), max(2**14, 18 * n)
    entries = rows / n * (n * (4 + len(widths)) + k * p + 2 * sum(widths))
    cavity = Cost(0.1 * len(widths) + 5e-7 * vectors * entries, (8 + 3 * vectors) * entries + 2e4 * k**2)
    # Whether the data needs a feature space is known only once its moments are.
    reference = Cost(2, 4 * min(8 * n, 2048) ** 2) if structure == "dense" else Cost()
    return limit + cavity + reference + Cost(1e-6 * k * rows, rows * (60 + 25 * k))


THEORY = Measure(
    name="theory",
    summary="predicted spectrum, alignment, accuracy and detection thresholds, once a point",
    variables=_variables,
    compute=_compute,
    cost=_cost,
    lengths=_lengths,
    parameters=(EMBEDDING, METHOD),
    per_point=True,
    position=9,
    version=4,
)
register(THEORY)
