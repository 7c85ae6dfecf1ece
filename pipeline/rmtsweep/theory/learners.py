"""Gradient flow, logistic regression and semi-supervised learning, from the sums of ridge regression.

The mean score of each is a ridge regression on the whole population, of one target u_a for each class. With D the
classes' shares, and B₁ and B₂ the sums Σ b_j·b_jᵀ·e_j and Σ b_j·b_jᵀ·e_j² of their indicators, it misses the targets
by D⁻¹B₁u on average, and uᵀB₂u in the square. Within a class the scores are taken as Gaussian.
"""

from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np
from scipy import linalg, optimize, special, stats

from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import NotApplicableError
from rmtsweep.theory.ridge import (
    LEAST_ROOM,
    gaussian_accuracy,
    least_ridge,
    shift_of,
    trusted_leverages,
    with_width,
)
from rmtsweep.theory.sums import Operator, Reference, Spectrum, Sums

# A variance of the scores below this is lost in the rounding of the sums.
LEAST_VARIANCE = 1e-12
# A reference sample's own scores may change an accuracy by so much, and a loss by such a share, from Gaussian ones.
MOST_POINTS, MOST_LOSS = 0.02, 0.1
# One direction may carry this share of the scores' variance, and chance may move a spike's gain by this share.
MOST_SINGLE, MOST_WOBBLE = 0.15, 0.5
# The scores at weight 0 are a limit, and are as good as those at this weight.
LEAST_WEIGHT = 0.01
# Logistic regression is followed down so many ridges, each a fifth of the last. Ridge 0 needs this training loss.
RUNGS, LEAST_LOSS = 16, 0.15
# Along a negative eigenvalue gradient flow grows, and is predicted until the exponent reaches this.
MOST_GROWTH = 3
# Scores of a larger variance belong to a fit that all but separates the samples.
LONG_FIT = 30
NOT_GAUSSIAN = "the scores of a reference sample are not Gaussian with one variance in all classes"
_NODES = np.linspace(-6, 6, 241)
_WEIGHTS = special.softmax(-(_NODES**2) / 2)


@cache
def _normals(count: int) -> Array:
    return special.ndtri(stats.qmc.Sobol(count, rng=0).random(2**13))


def _accuracy(means: Array, covariance: Array, shares: Array, notes: list[str]) -> float:
    """Return the accuracy of Gaussian scores with one covariance, whose `means` have a column for each class."""
    # Among several outputs only the differences count.
    contrasts = linalg.helmert(len(means)) if len(means) > 1 else np.ones((1, 1))
    values, vectors = np.linalg.eigh(contrasts @ covariance @ contrasts.T)
    if not values[0] > LEAST_VARIANCE:
        notes.append("the scores vary too little for the theory to give their accuracy")
        return np.nan
    if len(means) == 1:
        return float(special.ndtr(means[0] * [-1, 1] / np.sqrt(values)) @ shares)
    noise = _normals(len(values)) @ (vectors * np.sqrt(values)) @ vectors.T @ contrasts
    return float(shares @ [np.mean((noise + own).argmax(axis=1) == label) for label, own in enumerate(means.T)])


def _departures(
    operator: Operator, shift: float, targets: Array, means: Array, variances: Array, codes: Array
) -> Array:
    """Return by how much the accuracy and the mean logistic loss change if the scores scatter as a reference's do.

    The arguments have a row for each output. The reference's scatter is scaled to the `means`, and noise in proportion
    to the leverages fills it up to the `variances`.
    """
    if not (isinstance(operator, Reference) and variances.min() > 0):
        return np.zeros(2)
    centres, noises, leverages = [], [], operator.leverages(shift)
    for own, mean, variance in zip(targets, means, variances, strict=True):
        labels, found, scatter = operator.scatter(shift, own)
        scatter *= min(np.ptp(mean) / np.ptp(found), np.sqrt(variance) / scatter.std())
        centres.append(mean[labels] + scatter)
        noises.append(max(variance - scatter.var(), 0) * leverages)

    def scored(centres: Array, noises: Array, signs: Array, weights: Array) -> Array:
        margins = (centres * signs)[..., None] + np.sqrt(noises)[..., None] * _NODES[::4]
        loss = np.logaddexp(0, -margins).mean(axis=0) @ _WEIGHTS[::4] @ weights / _WEIGHTS[::4].sum()
        # k outputs have a fixed sum, so they differ as independent ones of a larger variance would.
        return np.array(
            [gaussian_accuracy(centres, noises * len(means) / max(len(means) - 1, 1), signs, weights), loss]
        )

    real = scored(np.array(centres), np.array(noises), codes[:, labels], np.full(len(labels), 1 / len(labels)))
    return np.abs(real - scored(means, variances[:, None], codes, operator.shares))


def _if_gaussian(value: float, holds: bool, notes: list[str]) -> float:
    if not holds:
        notes.append(NOT_GAUSSIAN)
    return value if holds else np.nan


def _within(sums: Sums, share: float, shares: Array) -> Array:
    """Return the form in u of the scores' variance within the classes, with what the features' own noise adds."""
    return share * sums.bias2 + (1 - share) * sums.bias1 - sums.bias1 / shares @ sums.bias1


def _along(sums: Sums, shares: Array) -> Array:
    """Return each class's share of the degrees of freedom that lie along its mean.

    Every draw has the same class sizes, so the mean miss of a class adds no noise there.
    """
    return 1 - (2 * sums.bias1 - sums.bias2).diagonal() / shares


def _contour(spectrum: Spectrum, count: int, width: float, nodes: int, time: float) -> tuple[Array, ...]:
    """Return Talbot's nodes s and weights for the inverse Laplace transform at a time, and κ, ν and B₁ at each node."""
    angle = (np.arange(nodes // 2) + 0.5) * 2 * np.pi / nodes
    cotangent = 1 / np.tan(0.6407 * angle)
    ridges = nodes / time * (0.5017 * angle * cotangent - 0.6122 + 0.2645j * angle)
    slopes = 0.5017 * (cotangent - 0.6407 * angle * (1 + cotangent**2)) + 0.2645j
    # Newton's method follows each shift from the real axis, along an arc that keeps away from the spectrum.
    start, (centre, _) = abs(ridges[0]), least_ridge(spectrum, count)
    shifts = np.full(len(angle), shift_of(spectrum, count, width, centre + start), complex)
    for part in [*np.linspace(0, 1, 11)[1:].repeat(2), 1, 1, 1, 1]:
        kappa, df1, rise, fall = spectrum.first(shifts)
        a, b = count - df1, 1 - df1 / width
        miss = kappa * a * b - centre - start * (ridges / start) ** part
        shifts = shifts - miss / (rise * a * b - kappa * fall * (b + a / width))
    if not np.abs(miss).max() < 1e-7 * start:
        raise NotApplicableError("at so long a time, rounding hides the solution of the theory")
    ridges += centre
    found = ridges, np.exp(ridges * time) * slopes / (1j * time), kappa, kappa * b, spectrum.bias(shifts)
    return tuple(np.concatenate([half, half.conj()]) for half in found)


def flow(
    operator: Operator, n: int, width: float, time: float, noise: float, codes: Array | None, notes: list[str]
) -> Sequence[float]:
    """Predict gradient flow's training error, test error and, given the classes' targets `codes`, accuracy.

    Its Laplace transform in time is ridge regression at r = s, over s. With ν = κ·(1 − df₁/N) and C = Σ b_j²·e_j +
    noise², the errors at two ridges have the mean product n·(ν′C − νC′)/(s′ − s).
    """
    spectrum, count, shares = operator.spectrum(of_classes=codes is not None), n - operator.intercept, operator.shares
    time = max(time, 1e-12 * spectrum.counts.sum() / spectrum.trace / n)
    rate, _ = least_ridge(operator, count)
    if rate * time > MOST_GROWTH:
        raise NotApplicableError("the kernel has negative eigenvalues, and at the longest times the least one decides")
    # The assumptions are tested on ridge regression at r = 1/t, which has learnt about as much.
    shift = shift_of(operator, count, width, rate + 1 / time)
    trusted_leverages(operator, shift, n, width)
    targets = np.ones((1, 1)) if codes is None else codes
    noises = noise**2 * np.eye(len(targets))
    _, weights, _, nu, bias = _contour(spectrum, count, width, 24, 2 * time)
    train = np.tensordot(weights / nu, targets @ bias @ targets.T + noises, 1).real.diagonal().mean() / n

    # The two contours lie along the first two axes.
    s, u, kappa, nu, bias = (
        one.reshape(20, 1, *(one.shape[1:] or (1, 1))) for one in _contour(spectrum, count, width, 20, time)
    )
    z, v, kappa2, nu2, bias2 = (
        one.reshape(28, *(one.shape[1:] or (1, 1))) for one in _contour(spectrum, count, width, 28, time)
    )
    both = count * (nu2 * (targets @ bias @ targets.T + noises) - nu * (targets @ bias2 @ targets.T + noises)) / (z - s)
    if codes is None:
        return max(train, 0), float(np.sum(both * u / s * v / z).real) * n / count, np.nan
    misses, misses2 = codes @ bias / shares, codes @ bias2 / shares
    # Every draw has the same class sizes, so the mean miss of a class adds no noise along that class's mean.
    squares = np.diag(shares) - bias - bias2 + (kappa2 * bias - kappa * bias2) / (kappa2 - kappa)
    along = squares.diagonal(axis1=2, axis2=3)[..., None, :] / shares**2 - operator.intercept
    # The fit amplifies that noise as it does any other.
    varying = both - noises - misses * shares * (1 + along * (nu2 - nu) / (z - s)) @ misses2.mT
    covariance, miss = np.sum(varying * u / s * v / z, axis=(0, 1)).real, np.sum(misses * u / s, axis=(0, 1)).real
    covariance += operator.intercept * (covariance + noises) / count
    test = np.mean(covariance.diagonal() + miss**2 @ shares) + noise**2
    points, _ = _departures(operator, shift, codes, codes - miss, covariance.diagonal(), codes)
    accuracy = _accuracy(codes - miss, covariance, shares, notes)
    return max(train, 0), test, _if_gaussian(accuracy, points <= MOST_POINTS, notes)


def _proximal(margins: Array, step: float | Array) -> Array:
    """Solve t − step/(1 + eᵗ) = margin. From 0, where the curvature changes sign, Newton's method cannot overshoot."""
    fitted = np.clip(0, margins, margins + step)
    for _ in range(60):
        pull = special.expit(-fitted)
        change = (margins + step * pull - fitted) / (1 + step * pull * (1 - pull))
        fitted += change
        if not np.abs(change).max() > 1e-7:
            break
    return fitted


def _variance(stretched: Array) -> Array:
    """Undo arcsinh(100·variance), on which scale both small and large variances are easy to solve for."""
    return np.maximum(np.sinh(stretched) / 100, 0)


class Logistic:
    """Logistic regression of the classes that have these `signs`, at any ridge.

    The margin of a training sample is the proximal point of a new one's. With g the loss's slope there, h its mean
    curvature and m the mean scores, u = m + E g/h in each class, and κ·(1 − df₁/N) = r/(nh).
    A state is u, followed by the logarithms of h and the shift, and by the scores' variance as `_variance` reads it.
    """

    def __init__(self, operator: Operator, n: int, width: float, signs: Array) -> None:
        self._operator, self._n, self._width, self._signs = operator, n, width, signs
        self._spectrum = operator.spectrum(of_classes=True)
        self._unit = n * self._spectrum.trace / self._spectrum.counts.sum()
        self._states: dict[int, Array] = {}

    def _scores(self, state: Array) -> tuple[Sums, Array, Array, float]:
        """Return the sums, the mean score of each class, its margins at the nodes, and the proximal step."""
        targets, (bend, shift), variance = state[:-3], np.exp(state[-3:-1]), _variance(state[-1])
        sums = self._spectrum.sums(shift)
        means = targets - sums.bias1 @ targets / self._operator.shares
        margins = (means * self._signs)[:, None] + np.sqrt(variance) * _NODES
        return sums, means, margins, (sums.df1 + self._operator.intercept) / (self._n * bend)

    def _misses(self, state: Array, ridge: float) -> Array:
        targets, bend, shares, n = state[:-3], np.exp(state[-3]), self._operator.shares, self._n
        sums, means, margins, step = self._scores(state)
        pulls = special.expit(-_proximal(margins, step))
        curvatures, slopes = pulls * (1 - pulls), pulls @ _WEIGHTS / bend
        share, used = with_width(sums, max(self._width, sums.df1 + 1e-9))
        noise = shares @ pulls**2 @ _WEIGHTS / bend**2 * (used + self._operator.intercept) - slopes**2 @ _along(
            sums, shares
        )
        variance = targets @ _within(sums, share, shares) @ targets + noise / n
        return np.array(
            [
                *(targets - means - self._signs * slopes),
                np.log(shares @ (curvatures / (1 + step * curvatures)) @ _WEIGHTS / bend),
                1 - sums.df1 / self._width - ridge / (n * bend * sums.kappa),
                np.arcsinh(100 * variance) - state[-1],
            ]
        )

    def _solved(self, state: Array | None, ridge: float) -> Array:
        if state is None:
            shift = shift_of(self._spectrum, self._n, self._width, 4 * ridge)
            state = np.array([*2 * self._signs, np.log(0.2), np.log(shift), 0])
            state[-1] += self._misses(state, ridge)[-1]
        try:
            found = optimize.root(self._misses, state, (ridge,), options={"xtol": 1e-10, "factor": 0.1})
        except ArithmeticError:
            found = None
        if found is None or not np.abs(found.fun).max() < 1e-4:
            raise NotApplicableError("the equations of logistic regression have no solution at the smallest ridges")
        return found.x

    def _state(self, ridge: float) -> Array:
        """Follow the solution down a fixed ladder of ridges, from one at which the fit is nearly linear."""
        rung, state = 0, None
        while (above := self._unit / 5**rung) > ridge and rung < RUNGS:
            if rung > 1:
                state = 2 * self._states[rung - 1] - self._states[rung - 2]
            if rung not in self._states:
                self._states[rung] = self._solved(state, above)
            rung, state = rung + 1, self._states[rung]
        return self._solved(state, max(ridge, self._unit / 5**RUNGS))

    @cached_property
    def _neighbours(self) -> list["Logistic"]:
        step = round(np.sqrt(self._n))
        return [Logistic(self._operator, self._n + change, self._width, self._signs) for change in (-step, step)]

    def _losses(self, state: Array) -> Array:
        *_, margins, step = self._scores(state)
        return np.logaddexp(0, -np.array([_proximal(margins, step), margins])) @ _WEIGHTS @ self._operator.shares

    def at(self, ridge: float) -> tuple[Array, Array, Array]:
        """Return the training and the test loss, the mean score of each class, and the state."""
        state = self._state(ridge)
        losses = self._losses(state)
        if ridge < self._unit / 5**RUNGS and losses[0] < LEAST_LOSS:
            raise NotApplicableError("at ridge 0 some draws are separable, and have no best fit")
        # The number of samples that a draw can separate varies by about √n, and so long a fit may turn on it.
        if _variance(state[-1]) > LONG_FIT:
            mean = np.mean([one._losses(one._state(ridge)) for one in self._neighbours], axis=0)
            if not np.allclose(mean, losses, rtol=MOST_LOSS / 2, atol=1e-3):
                raise NotApplicableError("so near to where the samples become separable, a few draws decide the loss")
        return losses, self._scores(state)[1], state

    def covariance(self, targets: Array, shift: float) -> Array:
        """Return the covariance of the scores of ridge regression, for these targets of each class in rows."""
        sums, shares = self._spectrum.sums(shift), self._operator.shares
        share, used = with_width(sums, self._width)
        within, misses = targets @ _within(sums, share, shares) @ targets.T, targets @ sums.bias1 / shares
        used += self._operator.intercept
        return within + (within * used + misses * (shares * used - _along(sums, shares)) @ misses.T) / (self._n - used)


def logistic(
    operator: Operator, outputs: Sequence[Logistic], codes: Array, ridge: float, notes: list[str]
) -> Sequence[float]:
    """Predict the training loss, the test loss and the accuracy. Outputs are correlated as in ridge regression."""
    both, means, states = map(np.array, zip(*(one.at(ridge) for one in outputs), strict=True))
    (train, test), shift, variances = both.T, np.exp(states[:, -2].mean()), _variance(states[:, -1])
    covariance = outputs[0].covariance(states[:, :-3], shift) if len(codes) > 1 else np.ones((1, 1))
    scales = np.sqrt(variances / np.maximum(covariance.diagonal(), LEAST_VARIANCE))
    accuracy = _accuracy(means, covariance * np.outer(scales, scales), operator.shares, notes)
    points, loss = _departures(operator, shift, states[:, :-3], means, variances, codes)
    holds = loss <= MOST_LOSS * test.mean()
    losses = (_if_gaussian(one.mean(), holds, notes) for one in (train, test))
    # Scores that are far from Gaussian may pass the test of the accuracy by chance.
    return *losses, _if_gaussian(accuracy, holds and points <= MOST_POINTS, notes)


def semi_supervised(
    operator: Operator,
    labelled: Array,
    n: int,
    width: float,
    weight: float,
    codes: Array,
    notes: list[str],
    is_probed: bool = False,
) -> float:
    """Predict the accuracy on n unlabelled samples, given so many `labelled` ones of each class.

    It is ridge regression on the former at r = −α, where κ lies below minus every eigenvalue. The top k − 1 stand
    apart, as spikes, and so count in no sum over the bulk. Where they decide the scores, a prediction needs a probe.
    """
    spectrum, shares = operator.spectrum(of_classes=True), operator.shares
    spikes = np.argsort(-spectrum.values)[: len(shares) - 1]
    top, counts = spectrum.values[spikes[0]], spectrum.counts.copy()
    counts[spikes] -= 1
    # A typical eigenvalue takes the place of each, since the sums need one for every sample.
    values = np.append(spectrum.values, np.average(spectrum.values, weights=counts))
    spectrum = Spectrum(values, np.append(counts, len(spikes)), np.pad(spectrum.powers, [(0, 1), (0, 0), (0, 0)]))
    if n < LEAST_ROOM or not top > 0:
        raise NotApplicableError("there are too few samples, or too few features, for the theory of learning")

    def alpha(place: float) -> float:
        kappa, df1, *_ = spectrum.first(-top * (1 + np.exp(place)))
        return float(-kappa * (n - df1) * (1 - df1 / width))

    edge = optimize.minimize_scalar(alpha, bounds=(-20, 20), method="bounded")
    shift = -top * (
        1 + np.exp(optimize.brentq(lambda place: alpha(place) * max(weight, LEAST_WEIGHT) - edge.fun, edge.x, 40))
    )
    sums, gains = spectrum.sums(shift), spectrum.values / (spectrum.values + shift)
    share, used = with_width(sums, width)
    known = labelled / labelled.sum()
    y = codes - codes @ known[:, None]
    targets = y * known / shares
    means = targets @ sums.bias1 / shares - targets
    # The labels' noise along a spike is that within the classes.
    between = spectrum.powers[spikes].diagonal(axis1=1, axis2=2) @ (1 / shares) / spectrum.counts.sum()
    of_labels = y * known @ y.T / labelled.sum()
    of_spikes = (gains[spikes] * (1 - between)) ** 2
    covariance = targets @ _within(sums, share, shares) @ targets.T + (used + of_spikes.sum()) * of_labels
    covariance = (covariance + used / n * means * shares @ means.T) / (1 - used / n)
    largest = max(of_spikes.max(), np.max(gains[spectrum.counts > 0] ** 2))
    is_few = largest * np.trace(of_labels) > MOST_SINGLE * np.trace(covariance)
    if not (used < n and sums.df2 < width) or (is_few and not is_probed):
        raise NotApplicableError("a few directions decide the scores, which are then not Gaussian")
    # One spike only scales the scores, but several set the outputs against each other.
    if (
        len(spikes) > 1
        and not is_probed
        and -gains[spikes[0]] * np.sqrt(len(spikes) * (0.5 / n + 1 / width)) > MOST_WOBBLE
    ):
        raise NotApplicableError("at so large a weight, chance decides which of the top eigenvectors leads")
    points, _ = _departures(operator, max(-shift, -2 * operator.least), targets, means, covariance.diagonal(), codes)
    return _if_gaussian(_accuracy(means, covariance, shares, notes), points <= MOST_POINTS, notes)
