"""The class statistics that the theory reads, and the kernel's coefficients."""

import numpy as np

from rmtsweep.core.costs import Cost
from rmtsweep.core.errors import NotApplicableError
from rmtsweep.core.variables import Variable
from rmtsweep.data.estimates import LEAST_SAMPLES, Contrast, contrasts
from rmtsweep.data.population import Population
from rmtsweep.measures.measure import Measure, PartlyApplicableError, Results, Trials, register
from rmtsweep.models.model import Model

COEFFICIENTS = {"d0": "the identity", "d1": "means", "d2": "covariances"}


def class_contrasts(population: Population) -> tuple[Contrast, Contrast] | None:
    """Return how far the classes differ in means and in covariances; None where there are too few samples to say."""
    counts = population.estimated_from
    if counts is not None and counts.min() < LEAST_SAMPLES:
        return None
    return contrasts(population.unbiased if counts is None else population.mixture, population.sizes, counts)


def class_statistics(population: Population) -> dict[str, float]:
    """Return τ, ‖MᵀM‖ and ‖ttᵀ + 2S‖ as the talk defines them, and the unbiased contrasts of those two matrices."""
    mixture, sizes = population.mixture, population.sizes
    information = mixture.covariance_information(sizes)
    if not np.isfinite(information).all():
        raise FloatingPointError("the products of the covariances overflow")
    statistics = {
        "tau": mixture.tau(sizes),
        "mean_information": float(np.linalg.norm(mixture.means @ mixture.means.T, 2)),
        "covariance_information": float(np.linalg.norm(information, 2)),
    }
    if found := class_contrasts(population):
        statistics |= {"mean_contrast": found[0].value, "covariance_contrast": found[1].value}
    return statistics


def _variables(model: Model) -> tuple[Variable, ...]:
    coefficients = COEFFICIENTS if model.embeds else {}
    return (
        Variable("tau", "τ, the mean squared norm of the noise", label="τ"),
        Variable("mean_information", "‖MᵀM‖", label="‖MᵀM‖", floor=1),
        Variable("covariance_information", "‖ttᵀ + 2S‖", label="‖ttᵀ + 2S‖"),
        Variable("mean_contrast", "‖MᵀM‖ centred over the classes, unbiased", floor=1),
        Variable("covariance_contrast", "‖ttᵀ + 2S‖ centred over the classes, unbiased", floor=1),
        *(
            Variable(name, f"weight of {what} in one layer's equivalent", floor=1)
            for name, what in coefficients.items()
        ),
    )


def _compute(trials: Trials) -> Results:
    values = dict(trials.draws.shared("statistics", lambda: class_statistics(trials.population)))
    reason = "" if "mean_contrast" in values else f"a contrast needs {LEAST_SAMPLES} samples of each class"
    if trials.model.embeds:
        try:
            first = trials.model.layers(trials.setting)[0]
            values |= zip(COEFFICIENTS, first.coefficients(values["tau"]), strict=True)
        except NotApplicableError as error:
            reason = str(error)
    results = {name: np.full(len(trials.draws), value) for name, value in values.items()}
    if reason:
        raise PartlyApplicableError(f"{reason}; the other statistics are stored", results)
    return results


STATISTICS = Measure(
    name="statistics",
    summary="τ, the information in means and in covariances, and d0, d1, d2",
    variables=_variables,
    compute=_compute,
    cost=lambda point: Cost(2e-5),
    needs="draw",
    position=4,
    version=2,
)
register(STATISTICS)
