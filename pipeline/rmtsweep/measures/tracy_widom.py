"""The top eigenvalue of a sample covariance, on the scale on which that of white noise follows the Tracy–Widom law."""

from rmtsweep.core.errors import NotApplicableError
from rmtsweep.core.variables import Variable
from rmtsweep.linalg.matrices import vectors_cost
from rmtsweep.measures.measure import Measure, Results, Trials, register
from rmtsweep.measures.overlap import require_covariance
from rmtsweep.theory.tracy_widom import edge

SCALED = "scaled_top_eigenvalue"


def _compute(trials: Trials) -> Results:
    require_covariance(trials)
    population = trials.population
    tau = population.mixture.tau(population.sizes)
    if tau == 0:
        raise NotApplicableError("no class has any variance, so there is no noise to scale by")
    centre, scale = edge(population.n, population.p)
    return {SCALED: (trials.matrices.largest(trials.streams, spectrum=trials.spectrum) / tau - centre) / scale}


TRACY_WIDOM = Measure(
    name="tracy_widom",
    summary="the top eigenvalue of the sample covariance, centred and scaled as that of white noise",
    variables=lambda model: (
        Variable(
            SCALED,
            "top eigenvalue on the Tracy–Widom scale of white noise",
            label="scaled top eigenvalue",
            tolerance=1e-5,
            floor=1,
        ),
    ),
    compute=_compute,
    cost=lambda point: vectors_cost(point.order, 1, spectrum=point.spectrum),
    needs="covariance",
    position=10,
)
register(TRACY_WIDOM)
