"""Rank the activations and the numbers of eigenvectors on labelled data, for `rmtsweep advise`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from rmtsweep.advice.results import Advice, Candidate, Finding
from rmtsweep.core.errors import InputError, NotApplicableError, SweepError
from rmtsweep.core.parameters import Values, defaults
from rmtsweep.data.draws import Draws
from rmtsweep.data.estimates import LEAST_SAMPLES, Contrast
from rmtsweep.data.population import Population
from rmtsweep.measures.clustering import CLUSTERING
from rmtsweep.measures.measure import Trials
from rmtsweep.measures.statistics import class_contrasts
from rmtsweep.models.random_features import RandomFeatures
from rmtsweep.theory import regime
from rmtsweep.theory.fixed_point import ConvergenceError
from rmtsweep.theory.forecast import Forecast
from rmtsweep.trial.study import Study
from rmtsweep.trial.worker import one_blas_thread

MAX_POINTS = 64
# From linear to abs, through relu. Other slopes give the same kernels up to a factor.
SLOPES = (1.0, 0.8, 0.6, 0.4, 0.2, 0.0, -0.2, -0.4, -0.6, -0.8, -1.0)
# What is measured rests on this many draws, of at most this many samples.
DRAWS = 10
SAMPLES = 512
# Accuracies this close are a tie, which goes to the simpler choice.
TIE = 0.005
# A contrast counts from this many standard errors on. Its law has a long tail where few directions hold the variance.
SIGNIFICANT = 5


def advise(studies: Sequence[Study]) -> Advice:
    """Return the advice for each population of each study. Of a model, only the user's own activations are read."""
    points = [(study, index) for study in studies for index in range(study.populations.size)]
    if len(points) > MAX_POINTS:
        raise InputError(f"the grid has {len(points):,} data points, and advise takes at most {MAX_POINTS}")
    if any(study.population(index).k == 1 for study, index in points):
        raise InputError("advise needs labelled data of at least two classes, and this has one")
    findings = []
    with one_blas_thread(), np.errstate(all="ignore"):
        for study, index in points:
            label = " ".join(part for part in (study.label, study.populations.label(index)) if part)
            try:
                findings.append(_finding(study, study.population(index), label))
            except ConvergenceError as error:
                raise SweepError(f"no advice for {label or 'this data'}: {error}") from error
    return Advice(tuple(findings))


def _information(tau: float, *contrasts: Contrast) -> str:
    """Say where the classes differ by more than chance. Both contrasts are put in units of the noise."""
    means, covariances = (one.value if one.value > SIGNIFICANT * one.error else 0.0 for one in contrasts)
    means *= tau
    if max(means, covariances) <= 1e-9 * tau**2:
        return "neither"
    if means >= 2 * covariances:
        return "means"
    return "covariances" if covariances >= 2 * means else "both"


def _variants(study: Study, model: RandomFeatures, name: str) -> Iterator[dict[str, Any]]:
    """Yield the values to try for an activation's parameters: the slopes, or those that the grid gives a user's."""
    axes: dict[str, Sequence[Any]] = {"slope_neg": SLOPES} if name == "leaky_relu" else {}
    for parameter in model.activations[name].parameters:
        if parameter.user and parameter.name in study.grid.values:
            axes[parameter.name] = study.grid.values[parameter.name]
    return (dict(zip(axes, values, strict=True)) for values in product(*axes.values()))


class _Scorer:
    """The scorer of activations on one population.

    It predicts their accuracies, or measures them if the population is `outside_regime`.
    """

    def __init__(self, population: Population, model: RandomFeatures, seed: int, outside_regime: bool) -> None:
        self._model, self._outside_regime = model, outside_regime
        self._whole = Draws(population, seed, [0])
        smaller = population.resized(SAMPLES) if population.n > SAMPLES else population
        self.draws = Draws(smaller, seed, range(1 if smaller.fixed else DRAWS))
        # Traces order any number of classes along one vector; φ may take a place ahead of the k − 1 contrasts.
        k = population.k
        self._embeddings = sorted({min(size, population.n - 1) for size in (1, k - 1, k, k + 1)})
        self._alignments: dict[tuple[str, ...], float] = {}

    def _trials(self, draws: Draws, name: str, parameters: Values) -> Trials:
        setting = defaults(self._model.parameters) | {"activation": name, **parameters}
        return Trials(draws.population, self._model, self._model.resolve(setting, draws.population), False, draws)

    def _forecast(self, name: str, parameters: Values) -> Forecast:
        return Forecast(self._model, self._trials(self._whole, name, parameters).setting, self._whole)

    def _predicted(self, forecast: Forecast, candidate: Candidate) -> Candidate:
        with suppress(NotApplicableError, ConvergenceError):
            found = None if forecast.heavy_tailed else forecast.clustering(candidate.embedding, "kmeans")
            if found and found.accuracy is not None and found.alignment is not None:
                self._alignments.setdefault(candidate.overrides, float(np.sum(found.alignment[0])))
                return replace(candidate, predicted=float(found.accuracy[0]))
        return candidate

    def _measured(self, trials: Trials, candidate: Candidate) -> Candidate:
        results = CLUSTERING.compute(trials, candidate.embedding, "kmeans")
        self._alignments[candidate.overrides] = np.nansum(results["alignment"], axis=1).mean()
        return replace(candidate, measured=float(results["accuracy"].mean()))

    def candidates(self, name: str, parameters: Mapping[str, Any]) -> Iterator[Candidate]:
        """Yield a candidate for each number of eigenvectors that is worth trying."""
        if self._outside_regime:
            # A kernel that would be slow gives way to finite features, and the advice is then for those.
            expected = self._model.expected(self._trials(self.draws, name, parameters).setting, self.draws)
            if expected["width"] != "inf":
                parameters = {**parameters, "width": expected["width"]}
        trials, forecast = self._trials(self.draws, name, parameters), self._forecast(name, parameters)
        population = self._whole.population
        sees = self._model.activations[name].sees(population.mixture.tau(population.sizes), trials.setting)
        for size in self._embeddings:
            candidate = Candidate(name, parameters, sees, size, np.nan, np.nan)
            if not self._outside_regime:
                # An embedding that ends in pure noise gains from it only by chance.
                if size > 1 and not forecast.aligned(size):
                    continue
                candidate = self._predicted(forecast, candidate)
            yield self._measured(trials, candidate) if np.isnan(candidate.predicted) else candidate

    def with_prediction(self, candidate: Candidate) -> Candidate:
        if not self._outside_regime:
            return candidate
        return self._predicted(self._forecast(candidate.activation, candidate.parameters), candidate)

    def beats_chance(self, candidate: Candidate) -> bool:
        """Return whether a candidate does better than the best of many would on labels that mean nothing."""
        population = (self._whole if np.isnan(candidate.measured) else self.draws).population
        k, n = population.k, population.n
        # Uneven clusters match uneven classes by themselves, so the accuracy alone does not tell.
        aligned = self._alignments[candidate.overrides] > min(12 * k / n, 0.5)
        return bool(aligned and candidate.accuracy > min(1 / k + 2 / np.sqrt(n), 0.95))


def _ranked(candidates: list[Candidate], information: str, scorer: _Scorer) -> list[Candidate]:
    """Sort the candidates, best first. Those that do not beat chance come last, whatever their accuracy.

    A tie goes to what sees where the information is, then to fewer eigenvectors, then to the given order.
    """
    left, ranked = list(candidates), []
    while left:
        rivals = list(filter(scorer.beats_chance, left)) or left
        best = max(candidate.accuracy for candidate in rivals)
        tied = [candidate for candidate in rivals if candidate.accuracy >= best - TIE]
        ranked.append(min(tied, key=lambda one: (one.sees != information, one.sees != "both", one.embedding)))
        left.remove(ranked[-1])
    return ranked


def _finding(study: Study, population: Population, label: str) -> Finding:
    tau, contrasts = population.mixture.tau(population.sizes), class_contrasts(population)
    if contrasts is None:
        raise InputError(f"advise needs at least {LEAST_SAMPLES} samples of each class")
    if not tau > 0:
        raise InputError("the samples of each class are all equal, so there is no noise for the theory to describe")
    information = _information(tau, *contrasts)
    moments = population.unbiased, population.sizes
    departures = [one for one in regime.of_expansion(*moments) + regime.of_linear(*moments) if one.excess > 1]
    model = study.model if isinstance(study.model, RandomFeatures) else RandomFeatures({})
    scorer, best, unranked = _Scorer(population, model, study.seed, bool(departures)), [], {}
    for name in model.activations:
        try:
            tried = [one for values in _variants(study, model, name) for one in scorer.candidates(name, values)]
            best.append(scorer.with_prediction(_ranked(tried, information, scorer)[0]))
        except (NotApplicableError, FloatingPointError, ValueError) as error:
            unranked[name] = str(error)
    ranking = _ranked(best, information, scorer)
    # A prediction rests on the moments, so it cannot find what they do not hold.
    found = ranking and scorer.beats_chance(ranking[0]) and (departures or information != "neither")
    return Finding(
        label=label,
        k=population.k,
        n=population.n,
        p=population.p,
        tau=tau,
        mean_contrast=contrasts[0].value,
        covariance_contrast=contrasts[1].value,
        information=information,
        departures=tuple(f"{one.meaning} is {one.value:.2g} (trusted up to {one.limit:g})" for one in departures),
        draws=len(scorer.draws),
        samples=scorer.draws.population.n,
        ranking=tuple(ranking),
        unranked=unranked,
        choice=ranking[0] if found else None,
    )
