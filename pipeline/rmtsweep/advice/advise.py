"""`rmtsweep advise`: which activation and how many eigenvectors suit labelled data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from threadpoolctl import threadpool_limits

from rmtsweep.core.errors import InputError, NotApplicableError, SweepError
from rmtsweep.core.parameters import Values, defaults
from rmtsweep.core.text import printable, table
from rmtsweep.data.draws import Draws
from rmtsweep.data.population import Population
from rmtsweep.measures.clustering import CLUSTERING
from rmtsweep.measures.measure import Trials
from rmtsweep.measures.statistics import class_statistics
from rmtsweep.models.random_features import RandomFeatures
from rmtsweep.theory.accuracy import accuracy
from rmtsweep.theory.fixed_point import ConvergenceError
from rmtsweep.theory.prediction import CentredKernel
from rmtsweep.theory.regime import departures
from rmtsweep.trial.study import Study

MAX_POINTS = 64
# From linear to abs, through relu. Other slopes give the same kernels up to a factor.
SLOPES = (1.0, 0.8, 0.6, 0.4, 0.2, 0.0, -0.2, -0.4, -0.6, -0.8, -1.0)
# Outside the theory's regime the ranking rests on this many draws, of at most this many samples.
DRAWS = 10
SAMPLES = 512
# Accuracies this close are a tie, which goes to the simpler choice.
TIE = 0.005

# The accuracy of a setting, for each number of eigenvectors.
Score = Callable[[Values, list[int]], list[float]]


@dataclass(frozen=True)
class Option:
    """An activation at its best number of eigenvectors."""

    setting: Values
    sees: str
    embedding: int
    accuracy: float

    @property
    def overrides(self) -> str:
        values = {name: self.setting[name] for name in ("activation", "slope_neg") if name in self.setting}
        return " ".join(f"grid.{name}={value}" for name, value in (values | {"embedding": self.embedding}).items())


def advise(studies: Sequence[Study]) -> str:
    """The advice for each population. Of the model, only the user's own activations are read."""
    [study] = studies
    points = study.populations
    if points.size > MAX_POINTS:
        raise InputError(f"the grid has {points.size:,} data points, and advise takes at most {MAX_POINTS}")
    populations = [study.source.population(points.point(index)) for index in range(points.size)]
    if any(population.k == 1 for population in populations):
        raise InputError("advise needs labelled data of at least two classes, and this has one")
    model = study.model if isinstance(study.model, RandomFeatures) else RandomFeatures({})
    own = {parameter.name for parameter in model.parameters if parameter.user}
    setting = defaults(model.parameters) | {name: study.grid.values[name][0] for name in own & study.grid.values.keys()}
    sections: list[str] = []
    with threadpool_limits(1):
        while populations:
            # Each is dropped once it is done, since it keeps its covariances.
            label, population = points.label(len(sections)), populations.pop(0)
            try:
                lines = _advice(population, model, setting, study.seed)
            except ConvergenceError as error:
                raise SweepError(f"no advice for {label or 'this data'}: {error}") from error
            sections.append("\n".join(map(printable, [f"== {label}", *lines] if label else lines)))
    return "\n\n".join(sections)


def _information(statistics: dict[str, float]) -> str:
    """Where the classes differ, from statistics of centred means. Both are put in units of the noise."""
    means, covariances = statistics["mean_information"] * statistics["tau"], statistics["covariance_contrast"]
    if max(means, covariances) <= 1e-9 * statistics["tau"] ** 2:
        return "neither"
    return "means" if means >= 2 * covariances else "covariances" if covariances >= 2 * means else "both"


class _Theory:
    """Predictions for one population."""

    def __init__(self, population: Population, model: RandomFeatures) -> None:
        self._mixture, self._sizes, self._model = population.mixture, population.sizes, model
        self._kernels: dict[float, CentredKernel] = {}
        self._accuracy = cache(lambda kernel, embedding: accuracy(kernel.embedding(embedding)))

    def _kernel(self, setting: Values) -> CentredKernel | None:
        coefficients = partial(self._model.coefficients, setting=setting)
        _, d1, d2 = coefficients(self._mixture.tau(self._sizes))
        if not np.isfinite(self._mixture.phi_variances).all() or d1 + d2 == 0:
            return None
        # Only d₂/d₁ shapes the isolated eigenvectors, so all odd activations share a prediction, as do all even ones.
        ratio = float(f"{d2 / d1:.9g}") if d1 else np.inf
        if ratio not in self._kernels:
            self._kernels[ratio] = CentredKernel.of(self._mixture, self._sizes, coefficients)
        return self._kernels[ratio]

    def accuracy(self, setting: Values, embedding: int) -> float:
        kernel = self._kernel(setting)
        try:
            return self._accuracy(kernel, embedding) if kernel else np.nan
        except NotApplicableError:
            return np.nan

    def aligned(self, setting: Values, embedding: int) -> bool:
        """Whether the last vector of the embedding says anything of the classes."""
        kernel = self._kernel(setting)
        return kernel is not None and kernel.embedding(embedding).alignment[embedding - 1 :].any().item()

    def score(self, setting: Values, embeddings: list[int]) -> list[float]:
        """An embedding that ends in pure noise gains from it only by chance, so it is no candidate."""
        return [
            self.accuracy(setting, size) if size == 1 or self.aligned(setting, size) else np.nan for size in embeddings
        ]


def _trial_draws(population: Population, seed: int) -> Draws:
    if population.n > SAMPLES:
        sizes = np.maximum(population.sizes * SAMPLES // population.n, 1)
        population = Population(population.source, {**population.values, "n": int(sizes.sum())}, sizes)
    return Draws(population, seed, range(1 if population.fixed else DRAWS))


def _measure(draws: Draws, model: RandomFeatures, setting: Values, embeddings: list[int]) -> list[float]:
    # Far from the regime a numerical kernel can take minutes a draw.
    if model.activations[setting["activation"]].kernel is None:
        return [np.nan] * len(embeddings)
    trials = Trials(draws.population, model, setting, False, draws)
    try:
        with np.errstate(all="ignore"):
            return [float(CLUSTERING.compute(trials, size, "kmeans")["accuracy"].mean()) for size in embeddings]
    except NotApplicableError:
        return [np.nan] * len(embeddings)


def _ranked(options: list[Option], information: str) -> list[Option]:
    """Best first. A tie goes to what sees where the information is, then to fewer eigenvectors, then to the order."""
    left = [option for option in options if np.isfinite(option.accuracy)]
    ranked = []
    while left:
        best = max(option.accuracy for option in left)
        tied = [option for option in left if option.accuracy >= best - TIE]
        ranked.append(min(tied, key=lambda one: (one.sees != information, one.sees != "both", one.embedding)))
        left.remove(ranked[-1])
    return ranked


def _options(population: Population, model: RandomFeatures, base: Values, score: Score, where: str) -> list[Option]:
    """Every activation at its best, ranked."""
    k, tau = population.k, population.mixture.tau(population.sizes)
    # Traces order any number of classes along one vector; φ may take a place ahead of the k − 1 contrasts.
    embeddings = sorted({min(size, population.n - 1) for size in (1, k - 1, k, k + 1)})
    options = []
    for name, activation in model.activations.items():
        if any(parameter.name not in base for parameter in activation.parameters):
            continue
        variants = []
        for slope in SLOPES if name == "leaky_relu" else SLOPES[:1]:
            setting = model.resolve({**base, "activation": name, "slope_neg": slope}, population)
            sees, scores = activation.sees(tau, setting), score(setting, embeddings)
            variants += [Option(setting, sees, *pair) for pair in zip(embeddings, scores, strict=True)]
        options += _ranked(variants, where)[:1]
    return _ranked(options, where)


def _advice(population: Population, model: RandomFeatures, base: Values, seed: int) -> list[str]:
    mixture, sizes = population.mixture, population.sizes
    if not mixture.tau(sizes) > 0:
        raise InputError("the samples of each class are all equal, so there is no noise for the theory to describe")
    # Centring the kernel removes whatever mean the classes share.
    statistics = class_statistics(replace(mixture, means=mixture.means - mixture.means.mean(axis=0)), sizes)
    where = _information(statistics)
    verdict = {
        "neither": "The classes have the same means and covariances, so the theory sees nothing to find.",
        "both": "The information lies in both means and covariances.",
    }.get(where, f"The information lies mostly in the {where}.")
    lines = [
        f"{population.k} classes, n = {population.n}, p = {population.p}, τ = {statistics['tau']:.3g}",
        f"mean information {statistics['mean_information']:.4g}, "
        f"covariance contrast {statistics['covariance_contrast']:.4g}",
        verdict,
        "",
    ]
    theory = _Theory(population, model)
    score: Score = theory.score
    if far := [one for one in departures(mixture, sizes) if one.value > one.limit]:
        draws = _trial_draws(population, seed)
        score = partial(_measure, draws, model)
        lines += [
            "This data is too far from the theory's regime for the predicted figures to be trusted:",
            *(f"  {one.meaning} is {one.value:.2g} (trusted up to {one.limit:g})" for one in far),
            f"So the ranking is by measurement, on {len(draws)} draw{'s' * (len(draws) > 1)} of "
            f"{draws.population.n} samples.",
        ]
    else:
        lines.append("This data is within the theory's regime, so the ranking is by prediction.")
    options = _options(population, model, base, score, where)
    ranked = {option.setting["activation"] for option in options}
    if unranked := [name for name in model.activations if name not in ranked]:
        lines.append(f"Not ranked, so compare them in a sweep: {', '.join(unranked)}.")
    return lines + _ranking(options, theory, measured=bool(far))


def _ranking(options: list[Option], theory: _Theory, *, measured: bool) -> list[str]:
    rows = []
    for option in options:
        slope = f" (slope_neg {option.setting['slope_neg']:g})" if "slope_neg" in option.setting else ""
        figures = [theory.accuracy(option.setting, option.embedding)] + [option.accuracy] * measured
        shown = [f"{100 * figure:.1f}" if np.isfinite(figure) else "none" for figure in figures]
        rows.append([option.setting["activation"] + slope, option.sees, str(option.embedding), *shown])
    header = ["activation", "sees", "eigenvectors", "predicted %"] + ["measured %"] * measured
    found = measured or any(theory.aligned(option.setting, option.embedding) for option in options)
    return [
        "",
        "Accuracy of k-means on the centred kernel, at infinite width and depth 1 (within half a point is a tie):",
        *table(header, rows, align="<"),
        "",
        f"First choice: {options[0].overrides}" if found else "No activation finds the classes at this n and p.",
    ]
