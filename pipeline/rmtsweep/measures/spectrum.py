"""All eigenvalues."""

from rmtsweep.linalg.matrices import reduction_cost
from rmtsweep.measures.measure import Measure
from rmtsweep.variables import Variable

SPECTRUM = Measure(
    name="spectrum",
    summary="all eigenvalues",
    variables=lambda model: (Variable("eigenvalues", "eigenvalues, descending", ("eigen_index",)),),
    compute=lambda trials: {"eigenvalues": trials.matrices.spectrum()},
    cost=lambda case: reduction_cost(case.order),
    lengths=lambda case: {"eigen_index": case.model.size(case.population)},
)
