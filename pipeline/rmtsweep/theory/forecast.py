"""The theory of one point of the grid, which hands what its source and its model declare to the solvers.

Data far from the regime, such as images, is seen in the kernel's own feature space. There the kernel is linear, so no
expansion is needed. The top eigenvectors of a reference sample's kernel give the features, whose class means and
covariances make a mixture. The rest of its trace is a multiple of the identity.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy

from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import NotApplicableError
from rmtsweep.core.parameters import Values
from rmtsweep.data.draws import Draws
from rmtsweep.data.estimates import debiased
from rmtsweep.data.gaps import GAPS
from rmtsweep.data.mixture import Mixture
from rmtsweep.data.population import estimate_mixture
from rmtsweep.models.inner_product import InnerProductLayer
from rmtsweep.models.layers import Layer, expand
from rmtsweep.models.model import Model
from rmtsweep.theory import finite, regime
from rmtsweep.theory.bounds import TOLERANCE, chance
from rmtsweep.theory.finite import OutsideTheoryError
from rmtsweep.theory.kernel import Kernel
from rmtsweep.theory.law import Law, upper_edge
from rmtsweep.theory.prediction import SampleCovariance
from rmtsweep.theory.probe import (
    ACCURACY_RANGE,
    CONTRADICTED,
    LONGER,
    MOST_SAMPLES,
    Probe,
    contradicts,
    is_undecided,
    law_miss,
)
from rmtsweep.theory.spiked import top_pair
from rmtsweep.theory.terms import Terms, generic, terms
from rmtsweep.theory.thresholds import threshold

# Beyond this many times a limit of the regime, the equations are so often wrong that a probe would pass some by chance.
_TOO_FAR = 6
# The limit's law takes the isolated eigenvalues to be no share of all, and they may be this one.
_MOST_ISOLATED = 0.2
# The top eigenvalues of a layer of up to so many features are often over 10 % off.
_NARROW = 128
# The equations draw a sample's norm apart from its coordinates, and one of those may make this share of its variance.
_MOST_COUPLING = 0.15
# Beyond this n/p², a kernel's second degree is no longer small noise, and the law is often over 10 % off.
_MOST_CROWDING = 0.05
_LOCAL = "the kernel is nearly diagonal or its graph nearly in pieces, so a sample's degrees are not the population's"
_MOVED = "terms that the limit leaves out move the {} by over 10 % at this size"
# Later features are weak enough to act as a multiple of the identity, and the cost grows as the cube of their number.
FEATURES = 150


@dataclass(frozen=True)
class _Linear:
    """The entries of a kernel that is linear, but for a diagonal of `base` + `slope`·‖x‖²."""

    base: float
    slope: float
    squared_norms: Array

    def block(self, gram: Array, rows: slice, columns: slice) -> Array:
        return gram

    def diagonal(self) -> Array:
        return self.base + self.slope * self.squared_norms


def feature_space(matrix: Array, sizes: Array, width: float) -> tuple[Mixture, Layer]:
    """Return the mixture in a kernel's feature space, and the linear layer of this width that acts on it.

    `matrix` is the expected kernel of a reference sample, and `sizes` are those of that sample's classes.
    """
    size = len(matrix)
    count = min(FEATURES, max(size // 2, 1))
    values, vectors = scipy.linalg.eigh(matrix, subset_by_index=(size - count, size - 1))
    d0 = max(np.trace(matrix) - values.sum(), 0) / max(size - count, 1)
    kept = values - d0 > 1e-10 * values[-1]
    kept[-1] = True
    features = (vectors * np.sqrt(np.maximum(values - d0, 0)))[:, kept][:, ::-1]
    features *= np.sign(generic(1, size) @ features)
    d0 *= d0 > 1e-10 * values[-1]
    classes = np.split(features, np.cumsum(sizes)[:-1])
    # The diagonal follows the features' norms in an arc-cosine kernel, and not at all in one of distances.
    norms = np.vecdot(features, features)
    slope = np.cov(norms, matrix.diagonal(), bias=True)[0, 1] / (norms.var() or 1) if d0 else 1.0
    slope = float(np.clip(slope, 0, 1 + d0 / (norms.mean() or 1)))
    layer = Layer(partial(_Linear, d0 + (1 - slope) * norms.mean(), slope), lambda tau: (d0, 1.0, 0.0), width)
    return debiased(estimate_mixture(iter(classes)), sizes), layer


def reference_size(n: int) -> int:
    """Return the number of reference samples that span a feature space."""
    return min(max(8 * n, 512), 2048)


class Forecast:
    """The predictions at one point. Its methods raise NotApplicableError where there are none."""

    def __init__(self, model: Model, setting: Values, draws: Draws) -> None:
        self._model, self._setting, self._draws, self._population = model, setting, draws, draws.population
        self._layers, self._sizes = model.layers(setting), draws.population.sizes
        self._normalize = setting.get("normalize", "center")
        self._inner_product = any(isinstance(layer, InnerProductLayer) for layer in self._layers)
        self._moments = moments = self._population.unbiased
        self.heavy_tailed = not np.isfinite(moments.phi_variances).all()
        self._probes: dict[int, Probe] = {}
        self._mixture = Mixture(moments.means, moments.covariances) if self.heavy_tailed else moments

    @cached_property
    def _linear(self) -> bool:
        """Whether the matrix is a plain product of the samples, whose theory expands nothing."""
        tau = self._mixture.tau(self._sizes)
        if self._inner_product:
            return False
        return all(layer.coefficients(tau)[0] <= 0 == layer.coefficients(tau)[2] for layer in self._layers)

    @cached_property
    def _space(self) -> tuple[Mixture, Layer] | None:
        """The feature space of data that is too far from the regime, or None.

        Covariances of a form that the theory knows need none.
        """
        population = self._population
        structured = population.source.structure(population.values) != "dense"
        if structured or not self._layers or regime.departure(regime.of_expansion(self._moments, self._sizes)) <= 1:
            return None
        if len(self._layers) > 1 and np.isfinite(self._layers[0].width):
            if self._linear:
                return None
            raise NotApplicableError("on data so far from the regime, the theory covers a finite width at depth 1 only")
        reference = population.resized(reference_size(population.n))
        draws = self._draws.shared("reference", lambda: Draws(reference, self._draws.seed, [0]))
        matrices = self._model.matrices(draws, self._model.expected(self._setting, draws))
        if not matrices.definite and matrices.spectrum().min() < 0:
            # It has no feature space.
            return None
        matrix = matrices.dense()[0]
        # A Laplacian's entries fall as one over the number of samples.
        scale = reference.n / population.n if self._normalize == "laplacian" else 1
        return feature_space(scale * matrix, reference.sizes, self._layers[0].width)

    @cached_property
    def _kernel_inputs(self) -> tuple[Mixture, tuple[Layer, ...], str]:
        """The mixture, the layers and the normalisation that stand for the kernel."""
        if self._space:
            return self._space[0], self._space[1:], "center" if self._normalize == "center" else "none"
        return self._mixture, self._layers, self._normalize

    @cached_property
    def _kernel(self) -> Kernel:
        mixture, layers, normalize = self._kernel_inputs
        return Kernel(mixture, self._sizes, layers, normalize)

    @cached_property
    def _terms(self) -> Terms:
        return terms(self._kernel_inputs[0], self._sizes, self._kernel_inputs[1])

    @cached_property
    def spectrum(self) -> Kernel | SampleCovariance:
        """The limit that has the law and the isolated eigenvalues."""
        if not self._layers:
            return SampleCovariance(self._mixture, self._sizes)
        if self._linear and self._space:
            return Kernel(self._mixture, self._sizes, self._layers, self._normalize)
        return self._kernel

    @property
    def departures(self) -> tuple[regime.Departure, ...]:
        """The data's departures from the assumptions of the theory that is used at this point."""
        if self._linear:
            return regime.of_linear(self._moments, self._sizes)
        if self._space:
            return regime.of_linear(self._space[0], self._sizes)
        more = regime.of_inner_product(self._moments, self._sizes) if self._inner_product else ()
        return regime.of_expansion(self._moments, self._sizes) + regime.of_linear(self._moments, self._sizes) + more

    @property
    def largest(self) -> float:
        """The bound on the eigenvalues: 1 for a Laplacian, and otherwise the trace of a definite matrix."""
        if self._normalize == "laplacian":
            return 1.0
        if not self._layers:
            return float(np.max(self._mixture.traces + np.sum(self._mixture.means**2, axis=1)))
        return float(self._sizes.sum() * self._terms.height) if self._model.definite else np.inf

    def require_regime(self) -> None:
        """Raise OutsideTheoryError for data that is too far from the regime."""
        worst = max(self.departures, key=lambda one: one.excess)
        if worst.excess > _TOO_FAR:
            raise OutsideTheoryError(f"the data is too far from the regime: {worst.meaning} is {worst.value:.2g}")

    def _normalised(self, eigenvalues: Array) -> Array:
        """Return descending eigenvalues, of which a Laplacian's first is exactly 1."""
        if self._normalize == "center" or not (len(eigenvalues) and self._layers):
            return eigenvalues
        if self._normalize == "none":
            # The limit takes all norms as τ, which may put a nearly constant kernel's first just above its trace.
            return np.where(
                eigenvalues < (1 + TOLERANCE) * self.largest, np.minimum(eigenvalues, self.largest), eigenvalues
            )
        if abs(eigenvalues[0] - 1) > TOLERANCE or np.any(eigenvalues[1:] > 1):
            raise OutsideTheoryError(_LOCAL)
        return np.append(1.0, eigenvalues[1:])

    @cached_property
    def _is_doubtful(self) -> bool:
        """Whether predictions must pass a probe, since the data or the features are not those that the theory assumes.

        It takes finite features for Gaussian. A narrow layer, further layers or a Laplacian magnify what that misses.
        Such features also mix the close eigenvalues of several classes, which the cavity equations then put too high.
        """
        population, width = self._population, self._layers[0].width if self._layers else np.inf
        if not (population.values["twin"] or population.source.is_plain_gaussian(population.values)):
            return True
        is_magnified = width <= _NARROW or len(self._layers) > 1 or self._normalize == "laplacian"
        if np.isfinite(width) and (is_magnified or population.k > 2):
            return True
        is_crowded = population.n > _MOST_CROWDING * population.p**2
        if not self._linear and (is_crowded or regime.norm_coupling(self._mixture) > _MOST_COUPLING):
            return True
        return bool(self._space or regime.departure(self.departures) > 1)

    @cached_property
    def _probed(self) -> "Forecast":
        """This forecast, or that of the same data at the largest size that is probed."""
        if self._population.n <= MOST_SAMPLES:
            return self
        smaller = partial(Draws, self._population.resized(MOST_SAMPLES), self._draws.seed, [0])
        return Forecast(self._model, self._setting, self._draws.shared("probed", smaller))

    def _probe(self, vectors: int = 0) -> Probe:
        if max(self._probes, default=-1) < vectors:
            self._probes[vectors] = Probe(self._model, self._setting, self._draws, vectors)
        return self._probes[max(self._probes)]

    @cached_property
    def _separated(self) -> tuple[Law, Array]:
        law, isolated = self.spectrum.separated()
        return law, self._normalised(isolated)

    def law(self) -> Law:
        """Return the limit's law, if it holds at the real size."""
        if self._layers and not self._linear:
            error = finite.law_error(self._kernel, self._terms, self._sizes, self._kernel_inputs[0].tau(self._sizes))
            # The terms have no negative slope, so only the regime can vouch for such a kernel.
            if regime.departure(self.departures) > 1 if self._kernel.expansion.d1 < 0 else error > TOLERANCE:
                raise NotApplicableError(_MOVED.format("law"))
        if self._is_doubtful:
            probed = self._probed
            if law_miss(*probed._separated, probed._probe().spectra, len(self._sizes)) > 1.5 * TOLERANCE:
                raise NotApplicableError(CONTRADICTED.format("law"))
        return self._separated[0]

    def require_bulk(self) -> None:
        """Raise NotApplicableError in so few dimensions that the law's mass belongs largely to isolated eigenvalues."""
        if not self._layers and len(self.spectrum.isolated_eigenvalues) > _MOST_ISOLATED * self._mixture.p:
            raise NotApplicableError("over a fifth of the eigenvalues are isolated, which leaves too few for a law")

    def _above_the_bulk(self) -> Array:
        law, isolated = self._separated
        return isolated[isolated > upper_edge(law)]

    def isolated(self, found: finite.Prediction | None) -> Array:
        """Return the limit's isolated eigenvalues, if they agree with the top ones `found` at the real size."""
        if found and found.eigenvalues is None:
            raise NotApplicableError(found.reason)
        top = np.asarray(found.eigenvalues[0]) if found and found.eigenvalues else np.empty(0)
        above = self._above_the_bulk()[: len(top)]
        if np.any(np.abs(above - top[: len(above)]) > TOLERANCE * np.abs(above)):
            raise NotApplicableError(_MOVED.format("isolated eigenvalues"))
        if self._is_doubtful:
            above = self._probed._above_the_bulk()
            if contradicts(self._probed._probe().spectra[:, : len(above)], above).any():
                raise NotApplicableError(CONTRADICTED.format("isolated eigenvalues"))
        return self._separated[1]

    def top_pair(self) -> tuple[float, float]:
        """Return the largest eigenvalue of the sample covariance, and its overlap."""
        return top_pair(self._mixture, self._sizes)

    def aligned(self, vectors: int) -> bool:
        """Return whether, in the limit, the last of this many top eigenvectors says anything of the classes."""
        return bool(self._kernel.embedding(vectors).alignment[vectors - 1 :].any())

    def _solved(self, vectors: int, method: str) -> finite.Prediction:
        mixture, _, normalize = self._kernel_inputs
        found = finite.predict(mixture, self._terms, normalize, self._kernel.embedding(vectors), method)
        assert found.eigenvalues is not None
        values, errors = map(np.asarray, found.eigenvalues)
        return replace(found, eigenvalues=(self._normalised(values), errors * (self._normalised(values) == values)))

    def _rests_on_neglected_terms(self, found: finite.Prediction, vectors: int) -> bool:
        """Say whether the classes are found through the terms that the limit leaves out, which are known roughly."""
        is_found = found.seen > chance(self._sizes) and self._terms.neglected > 0.5
        return is_found and self._kernel.embedding(vectors).alignment.sum() < TOLERANCE

    def clustering(self, vectors: int, method: str) -> finite.Prediction:
        """Predict this many top eigenvectors, and the accuracy of clustering them."""
        self.require_regime()
        found = self._solved(vectors, method)
        if not (self._is_doubtful or found.needs_probe or self._rests_on_neglected_terms(found, vectors)):
            return found
        tested = found if self._probed is self else self._probed._solved(vectors, method)
        assert tested.eigenvalues is not None
        if not (count := np.size(tested.eigenvalues[0])):
            return found
        probe = self._probed._probe(count)
        accuracies = probe.accuracies(count, method) if len(self._sizes) > 1 else np.zeros(2)
        if len(self._sizes) > 1 and tested.accuracy and is_undecided(accuracies, tested.accuracy[0]):
            probe = Probe(self._model, self._setting, self._probed._draws, count, LONGER)
            accuracies = probe.accuracies(count, method)
        seen = {"eigenvalues": (probe.spectra[:, :count], None), "alignment": (probe.alignments(count), 1.0)}
        seen["accuracy"] = accuracies, ACCURACY_RANGE
        wrong: dict[str, Any] = {
            name: None
            for name, (rows, unit) in seen.items()
            if (estimate := getattr(tested, name)) and contradicts(rows, estimate[0], unit).any()
        }
        reason = "; ".join(filter(None, [found.reason, CONTRADICTED.format(" and ".join(wrong)) * bool(wrong)]))
        reached = max(found.seen, accuracies.mean() * (tested is found))
        return replace(found, **wrong, reason=reason, seen=reached, is_contradicted=bool(wrong))

    def threshold(self, gap: str, vectors: int, seen: float) -> float:
        """Return the detection threshold in one gap, all else as it is, or NaN if the classes cannot have that gap.

        `seen` is the accuracy that clustering may reach at the point itself.
        """
        population = self._population
        if not all(one in population.source.parameters for one in GAPS):
            return np.nan
        if population.k == 1 or (gap == "mean_gap" and population.p < population.k):
            return np.nan

        def setting(value: float) -> tuple[Mixture, tuple[Layer, ...]]:
            return population.source.population({**population.values, gap: value}).unbiased, self._layers

        found = threshold(setting, self._sizes, vectors, self._normalize)
        if abs(population.values[gap]) < found and seen > chance(self._sizes) + TOLERANCE:
            raise NotApplicableError("at this size the classes are found below the limit's threshold")
        # The limit of an inner-product kernel leaves out none of those terms.
        if 0 < found < np.inf and not self._inner_product:
            mixture = setting(found)[0]
            d1 = expand(self._layers, mixture.tau(self._sizes), population.n, self._normalize).d1
            if d1 > 0 and terms(mixture, self._sizes, self._layers).neglected > 0.5:
                raise NotApplicableError("at this size the thresholds are set by terms that the limit leaves out")
        return found
