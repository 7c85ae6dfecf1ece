"""The class statistics that the theory reads, and the kernel's coefficients."""

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.costs import Cost
from rmtsweep.core.errors import NotApplicableError
from rmtsweep.core.variables import Variable
from rmtsweep.data.mixture import Mixture
from rmtsweep.measures.measure import Measure, PartlyApplicableError, Results, Trials, register
from rmtsweep.models.model import KernelModel, Model

COEFFICIENTS = {"d0": "the identity", "d1": "means", "d2": "covariances"}


def class_statistics(mixture: Mixture, sizes: Array) -> dict[str, float]:
    """τ, ‖MᵀM‖, ‖ttᵀ + 2S‖, and the norm of that last matrix once it is centred over the classes."""
    information = mixture.covariance_information(sizes)
    if not np.isfinite(information).all():
        raise FloatingPointError("the products of the covariances overflow")
    centring = np.eye(mixture.k) - 1 / mixture.k
    return {
        "tau": mixture.tau(sizes),
        "mean_information": float(np.linalg.norm(mixture.means @ mixture.means.T, 2)),
        "covariance_information": float(np.linalg.norm(information, 2)),
        "covariance_contrast": float(np.linalg.norm(centring @ information @ centring, 2)),
    }


def _variables(model: Model) -> tuple[Variable, ...]:
    coefficients = COEFFICIENTS if isinstance(model, KernelModel) else {}
    return (
        Variable("tau", "τ, the mean squared norm of the noise"),
        Variable("mean_information", "‖MᵀM‖", floor=1),
        Variable("covariance_information", "‖ttᵀ + 2S‖"),
        Variable("covariance_contrast", "‖ttᵀ + 2S‖ centred over the classes", floor=1),
        *(
            Variable(name, f"weight of {what} in one layer's equivalent", floor=1)
            for name, what in coefficients.items()
        ),
    )


def _compute(trials: Trials) -> Results:
    population = trials.population
    values = trials.draws.shared("statistics", lambda: class_statistics(population.mixture, population.sizes))
    results = {name: np.full(len(trials.draws), value) for name, value in values.items()}
    if not isinstance(trials.model, KernelModel):
        return results
    try:
        coefficients = trials.model.coefficients(values["tau"], trials.setting)
    except NotApplicableError as error:
        raise PartlyApplicableError(f"{error}; the other statistics are stored", results) from error
    return results | {name: np.full(len(trials.draws), d) for name, d in zip(COEFFICIENTS, coefficients, strict=True)}


STATISTICS = Measure(
    name="statistics",
    summary="τ, the information in means and in covariances, and d0, d1, d2",
    variables=_variables,
    compute=_compute,
    cost=lambda point: Cost(2e-5),
    needs="draw",
    position=4,
)
register(STATISTICS)
