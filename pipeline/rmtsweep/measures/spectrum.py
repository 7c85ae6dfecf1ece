"""All eigenvalues."""

from rmtsweep.core.variables import Variable
from rmtsweep.linalg.matrices import reduction_cost
from rmtsweep.measures.measure import Measure, register

SPECTRUM = Measure(
    name="spectrum",
    summary="all eigenvalues",
    variables=lambda model: (Variable("eigenvalues", "eigenvalues, descending", ("eigen_index",)),),
    compute=lambda trials: {"eigenvalues": trials.matrices.spectrum()},
    cost=lambda point: reduction_cost(point.order),
    lengths=lambda point: {"eigen_index": point.size},
    position=1,
)
register(SPECTRUM)
