"""The theory's predictions at each point of the grid.

The solvers are imported on use: they need scipy.optimize, which most sweeps do without.
"""

import numpy as np

from rmtsweep.core.costs import PER_FLOP, Cost
from rmtsweep.core.errors import NotApplicableError
from rmtsweep.core.variables import Variable
from rmtsweep.data.gaps import GAPS
from rmtsweep.data.mixture import Mixture
from rmtsweep.measures.clustering import EMBEDDING, METHOD, embedding_size
from rmtsweep.measures.measure import Measure, PartlyApplicableError, Point, Results, register
from rmtsweep.models.activations import Coefficients
from rmtsweep.models.model import KernelModel, Model
from rmtsweep.models.sample_covariance import SampleCovarianceModel
from rmtsweep.theory.law import GRID_POINTS, Law
from rmtsweep.theory.regime import departures

# The archive is laid out before anything is computed, so longer lists of edges or isolated eigenvalues have no room.
MAX_LISTED = 256


def _has_gaps(point: Point) -> bool:
    return all(gap in point.population.source.parameters for gap in GAPS)


def _coefficients(point: Point, mixture: Mixture) -> Coefficients:
    return point.kernel_model.coefficients(mixture.tau(point.population.sizes), point.setting)


def gap_threshold(point: Point, gap: str, embedding: int | str) -> float:
    """The detection threshold in one gap, all else as it is; NaN where the classes cannot have that gap."""
    from rmtsweep.theory.thresholds import threshold

    population = point.population
    if not _has_gaps(point) or population.k == 1 or (gap == "mean_gap" and population.p < population.k):
        return np.nan

    def setting(value: float) -> tuple[Mixture, Coefficients]:
        mixture = population.source.population({**population.values, gap: value}).mixture
        return mixture, _coefficients(point, mixture)

    return threshold(setting, population.sizes, embedding_size(point, embedding))


def predict_clustering(point: Point, embedding: int | str, clustering: str) -> Results:
    """The top eigenvalues, their alignment and the accuracy, for a kernel that has the asymptotic equivalent."""
    from rmtsweep.theory.accuracy import accuracy
    from rmtsweep.theory.prediction import CentredKernel

    population = point.population
    kernel = CentredKernel.of(
        population.mixture, population.sizes, lambda tau: point.kernel_model.coefficients(tau, point.setting)
    )
    top = kernel.embedding(embedding_size(point, embedding))
    results = {"predicted_top_eigenvalues": top.eigenvalues, "predicted_alignment": top.alignment}
    clustered = population.k > 1 and len(top.eigenvalues) > 0
    try:
        return results | {"predicted_accuracy": np.array(accuracy(top, clustering) if clustered else np.nan)}
    except NotApplicableError as error:
        raise PartlyApplicableError(str(error), results) from error


def _law_results(law: Law) -> Results:
    return {
        "predicted_density": law.density,
        "density_abscissa": law.abscissa,
        "predicted_atoms": law.atoms,
        "predicted_atom_masses": law.atom_masses,
        "predicted_support": law.support.ravel(),
    }


def _predict(point: Point, embedding: int | str, clustering: str) -> tuple[Results, str | None]:
    """The predictions, and the reason why some are left out, if any are."""
    from rmtsweep.theory import prediction

    if isinstance(point.model, KernelModel):
        point.model.require_equivalent(point.setting)
    elif not isinstance(point.model, SampleCovarianceModel):
        raise NotApplicableError(f"there is no theory for the model {point.model.name}")
    mixture, sizes = point.population.mixture, point.population.sizes
    departure = max(one.value / one.limit for one in departures(mixture, sizes))
    heavy_tailed = not np.isfinite(mixture.phi_variances).all()
    if heavy_tailed:
        mixture = Mixture(mixture.means, mixture.covariances)
    spectrum = (
        prediction.CentredKernel(mixture, sizes, _coefficients(point, mixture))
        if isinstance(point.model, KernelModel)
        else prediction.SampleCovariance(mixture, sizes)
    )
    results, reason = _law_results(spectrum.law), None
    results["regime_departure"] = np.array(departure)
    if heavy_tailed:
        reason = "the noise has no fourth moment, so the top eigenvalues have no limit; only the density is predicted"
    else:
        results["predicted_isolated_eigenvalues"] = spectrum.isolated_eigenvalues
        if isinstance(point.model, KernelModel):
            try:
                results |= predict_clustering(point, embedding, clustering)
            except PartlyApplicableError as error:
                results, reason = results | error.results, str(error)
            results |= {f"{gap.name}_threshold": np.array(gap_threshold(point, gap.name, embedding)) for gap in GAPS}
    for name in ("predicted_support", "predicted_isolated_eigenvalues"):
        if len(results.get(name, ())) > MAX_LISTED:
            del results[name]
            reason = f"the spectrum is in too many pieces: a list of more than {MAX_LISTED} values is left out"
    return results, reason


def _compute(point: Point, embedding: int | str, clustering: str) -> Results:
    results, reason = _predict(point, embedding, clustering)
    batch = {name: values[None] for name, values in results.items()}
    if reason:
        raise PartlyApplicableError(reason, batch)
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
        Variable("regime_departure", "distance from the theory's regime; above 1, predictions may be far off"),
    )
    if not isinstance(model, KernelModel):
        return spectrum
    return (
        *spectrum,
        Variable("predicted_top_eigenvalues", "predicted eigenvalues of the embedding", ("embedding_index",)),
        Variable(
            "predicted_alignment",
            "predicted alignment with the classes of each vector of the embedding",
            ("embedding_index",),
            tolerance=1e-5,
            floor=1,
        ),
        Variable("predicted_accuracy", "predicted clustering accuracy", tolerance=1e-5, tippable=True),
        *(Variable(f"{gap.name}_threshold", f"least {gap.name} that is detected", tolerance=1e-5) for gap in GAPS),
    )


def _is_white(point: Point) -> bool:
    """Whether every covariance is a multiple of the identity, found without estimating any."""
    return point.population.source.name == "gmm" and point.population.values["correlation"] == 0


def _lengths(point: Point, embedding: int | str, clustering: str) -> dict[str, int]:
    k = point.population.k
    intervals = k if _is_white(point) else min(point.population.n, k * point.population.p)
    lengths = {
        "density_index": GRID_POINTS,
        "atom_index": 1,
        "edge_index": min(2 * intervals, MAX_LISTED),
        "isolated_index": min(k * (intervals + 1), MAX_LISTED),
    }
    return lengths | (
        {"embedding_index": embedding_size(point, embedding)} if isinstance(point.model, KernelModel) else {}
    )


def _cost(point: Point, embedding: int | str, clustering: str) -> Cost:
    n, p, k = point.population.n, point.population.p, point.population.k
    rows = max(2**14, 8 * n)
    sampled = Cost(1e-6 * k * rows, rows * (60 + 25 * k)) if k > 2 or embedding_size(point, embedding) > 1 else Cost()
    if point.population.source.name == "gmm":
        return sampled + (Cost(0.05, 4 * k * k * p) if _is_white(point) else Cost(0.1 + 1e-4 * p, 12 * k * k * p))
    return sampled + Cost(0.3 + 2000 * PER_FLOP * (k - 1) * p**3, (8 + 8 * k) * p**2)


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
)
register(THEORY)
