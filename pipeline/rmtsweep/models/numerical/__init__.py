"""The kernel and the coefficients d0, d1, d2 of an activation that has no closed form."""

from rmtsweep.models.numerical.equivalent import coefficients
from rmtsweep.models.numerical.kernel import NumericalKernel

__all__ = ["NumericalKernel", "coefficients"]
