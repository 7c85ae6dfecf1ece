"""The theory of one point of the grid, which hands what its source and its model declare to the solvers.

Data far from the regime, such as images, is seen in the kernel's own feature space. There the kernel is linear, so no
expansion is needed. The top eigenvectors of a reference sample's kernel give the features, whose class means and
covariances make a mixture. The rest of its trace is a multiple of the identity.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import NotApplicableError
from rmtsweep.core.parameters import Values
from rmtsweep.data.draws import Draws
from rmtsweep.data.estimates import debiased
from rmtsweep.data.gaps import GAPS
from rmtsweep.data.mixture import Dense, Mixture
from rmtsweep.data.population import estimate_mixture
from rmtsweep.models import closed_forms
from rmtsweep.models.activations import ClosedForm
from rmtsweep.models.inner_product import InnerProductLayer
from rmtsweep.models.layers import Layer, expand
from rmtsweep.models.model import Model
from rmtsweep.theory import finite, regime
from rmtsweep.theory.accuracy import scores
from rmtsweep.theory.bounds import TOLERANCE, chance
from rmtsweep.theory.finite import OutsideTheoryError
from rmtsweep.theory.kernel import Kernel
from rmtsweep.theory.law import Law
from rmtsweep.theory.prediction import SampleCovariance
from rmtsweep.theory.spiked import top_pair
from rmtsweep.theory.terms import Terms, generic, terms
from rmtsweep.theory.thresholds import threshold

# Beyond this many times a limit of the regime, inner products are too far from Gaussian for any of the equations.
_TOO_FAR = 3.5
_NOT_GAUSSIAN = "the classes are too far from Gaussian along the top eigenvectors for an accuracy to be predicted"
_LOCAL = "the kernel is nearly diagonal or its graph nearly in pieces, so a sample's degrees are not the population's"
_TAILS = (
    "the top of the spectrum turns on the tails of the samples' norms, or on terms that are large outside the regime"
)
_CONCENTRATED = "an eigenvector rests on a few samples, so the eigenvalues are not those of Gaussian classes"
_MOVED = "terms that the limit leaves out move the {} by over 10 % at this size"
# Later features are weak enough to act as a multiple of the identity, and the cost grows as the cube of their number.
FEATURES = 150
# These leave the shape's effect a standard error of about one point.
_DRAWS = 16


@dataclass(frozen=True)
class FeatureSpace:
    """The `features` of each class's reference samples, their `mixture`, and the linear `layer` that acts on it."""

    features: list[Array]
    mixture: Mixture
    layer: Layer

    def carriers(self, count: int, n: int) -> float:
        """Return how many of n samples carry the most concentrated of so many top features: n over its kurtosis."""
        squares = np.vstack(self.features)[:, :count] ** 2
        return n * float(np.min(squares.mean(axis=0) ** 2 / np.mean(squares**2, axis=0), initial=1))

    def shape_effect(self, sizes: Array, vectors: int, method: str) -> float:
        """Return how much better the top features are clustered than Gaussians with the same class moments."""
        rng, labels = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
        real, gaussian = [], []
        for features, size in zip(self.features, sizes, strict=True):
            rows = features[:, :vectors]
            real.append(rng.choice(rows, (_DRAWS, size)))
            white = rng.standard_normal((_DRAWS, size, rows.shape[1]))
            gaussian.append(rows.mean(axis=0) + white @ Dense(np.atleast_2d(np.cov(rows.T, bias=True))).root)
        embeddings = (np.linalg.qr(np.hstack(classes))[0].swapaxes(1, 2) for classes in (real, gaussian))
        first, second = (scores(np.sqrt(len(labels)) * one, labels, method, rng).mean() for one in embeddings)
        return float(first - second)


def feature_space(matrix: Array, sizes: Array, width: float) -> FeatureSpace:
    """Build the feature space of one layer of this width from the expected kernel of a reference sample.

    `sizes` are those of that sample's classes.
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
    tail = d0 * size / (np.vdot(features, features) or 1)
    layer = Layer(lambda norms: ClosedForm(closed_forms.linear, norms, 1 + tail), lambda tau: (d0, 1.0, 0.0), width)
    return FeatureSpace(classes, debiased(estimate_mixture(iter(classes)), sizes), layer)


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
        self._mixture = Mixture(moments.means, moments.covariances) if self.heavy_tailed else moments

    @cached_property
    def _linear(self) -> bool:
        """Whether the matrix is a plain product of the samples, whose theory expands nothing."""
        tau = self._mixture.tau(self._sizes)
        if self._inner_product:
            return False
        return all(layer.coefficients(tau)[0] <= 0 == layer.coefficients(tau)[2] for layer in self._layers)

    @cached_property
    def _space(self) -> FeatureSpace | None:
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
            return self._space.mixture, (self._space.layer,), "center" if self._normalize == "center" else "none"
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
            return regime.of_linear(self._space.mixture, self._sizes)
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
        if self._normalize != "laplacian" or not len(eigenvalues):
            return eigenvalues
        if abs(eigenvalues[0] - 1) > TOLERANCE or np.any(eigenvalues[1:] > 1):
            raise OutsideTheoryError(_LOCAL)
        return np.append(1.0, eigenvalues[1:])

    def _is_concentrated(self, count: int) -> bool:
        """Say whether one of so many top features rests on too few samples for its variance to be typical."""
        return bool(self._space and self._space.carriers(count, self._population.n) < max(1 / TOLERANCE, count))

    def law(self) -> tuple[Law, Array]:
        """Return the limit's law and isolated eigenvalues, if they hold at the real size."""
        law, isolated = self.spectrum.separated()
        if self._layers and not self._linear:
            error = finite.law_error(self._kernel, self._terms, self._sizes, self._kernel_inputs[0].tau(self._sizes))
            # The terms have no negative slope, so only the regime can vouch for such a kernel.
            if regime.departure(self.departures) > 1 if self._kernel.expansion.d1 < 0 else error > TOLERANCE:
                raise NotApplicableError(_MOVED.format("law"))
        if self._layers and self._is_concentrated(len(isolated) + 1):
            raise NotApplicableError(_CONCENTRATED)
        return law, self._normalised(isolated)

    def top_pair(self) -> tuple[float, float]:
        """Return the largest eigenvalue of the sample covariance, and its overlap."""
        return top_pair(self._mixture, self._sizes)

    def aligned(self, vectors: int) -> bool:
        """Return whether, in the limit, the last of this many top eigenvectors says anything of the classes."""
        return bool(self._kernel.embedding(vectors).alignment[vectors - 1 :].any())

    def clustering(self, vectors: int, method: str) -> finite.Prediction:
        """Predict this many top eigenvectors, and the accuracy of clustering them."""
        self.require_regime()
        mixture, _, normalize = self._kernel_inputs
        top = self._kernel.embedding(vectors)
        found = finite.predict(mixture, self._terms, normalize, top, method)
        assert found.eigenvalues is not None
        values, errors = np.asarray(found.eigenvalues[0]), np.asarray(found.eigenvalues[1])
        found = replace(found, eigenvalues=(self._normalised(values), errors * (self._normalised(values) == values)))
        # Eigenvalues scale with every term, so they stand half the departure that eigenvectors do. Beyond that, what
        # the equations add rests on their law of the norms, and decides the vectors too if it doubles the top value.
        is_far = regime.departure(one for one in self.departures if one.meaning != regime.SMALL_CLASS) > _TOO_FAR / 2
        if is_far and np.any(values[:1] > top.eigenvalues[:1] + np.abs(top.eigenvalues[:1])):
            raise OutsideTheoryError(_TAILS)
        if not self._space and np.any(mixture.phi_variances > 2 * mixture.gaussian_phi_variances):
            # Most of the norms' variance lies in tails, which n samples may not reach.
            gaussian = Kernel(Mixture(mixture.means, mixture.covariances), self._sizes, self._layers, normalize)
            lighter = gaussian.embedding(vectors).eigenvalues[: len(values)]
            is_far |= bool(np.any(values[: len(lighter)] - lighter > 2 * TOLERANCE * np.abs(lighter)))
        if is_far or np.any(errors > TOLERANCE * np.abs(values)):
            found = replace(found, eigenvalues=None, reason=found.reason or _TAILS)
        elif self._is_concentrated(len(values)):
            found = replace(found, eigenvalues=None, reason=found.reason or _CONCENTRATED)
        has_accuracy = found.accuracy is not None and not np.isnan(found.accuracy[0])
        # The shape may take half of the tolerance, and the equations the rest.
        if (
            self._space
            and has_accuracy
            and abs(self._space.shape_effect(self._sizes, len(values), method)) > TOLERANCE / 2
        ):
            return replace(found, accuracy=None, reason=_NOT_GAUSSIAN)
        return found

    def confirm(self, law: Law, isolated: Array, found: finite.Prediction) -> None:
        """Raise unless the isolated eigenvalues that are in the embedding agree with those at the real size."""
        if found.eigenvalues is None:
            raise NotApplicableError(found.reason)
        top = np.asarray(found.eigenvalues[0])
        above = isolated[isolated > law.support.max(initial=-np.inf)][: len(top)]
        if np.any(np.abs(above - top[: len(above)]) > TOLERANCE * np.abs(above)):
            raise NotApplicableError(_MOVED.format("isolated eigenvalues"))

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
