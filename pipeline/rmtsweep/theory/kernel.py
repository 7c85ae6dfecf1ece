"""The limit of a kernel at any width, depth and normalisation."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, reduce

import numpy as np
import scipy

from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import NotApplicableError, unknown
from rmtsweep.data.mixture import Mixture
from rmtsweep.models.inner_product import InnerProductLayer
from rmtsweep.models.layers import NORMALIZATIONS, Layer, differentiate, expand
from rmtsweep.theory.features import features
from rmtsweep.theory.fixed_point import Solution
from rmtsweep.theory.law import Law, point_masses
from rmtsweep.theory.prediction import Embedding, Equivalent, checked_sizes, drift
from rmtsweep.theory.support import Node
from rmtsweep.theory.width import Widening, add_wigner, widen, widened_spike, wigner_spike


# The search for a threshold in the means comes back to one τ a dozen times.
@lru_cache(maxsize=1)
def _widenings(layers: tuple[Layer, ...], tau: float, n: int) -> list[Widening]:
    """List the steps by which the finite layers move the spectrum.

    Each finite layer acts on the matrix before it as a multiple and a shift (Fan and Wang, 2020).
    """
    widenings, norm, product = [], tau, 0.0
    for index, layer in enumerate(layers if np.isfinite(layers[0].width) else ()):
        local = differentiate([layer], norm, product)
        if index and local.d1 <= 0:
            raise NotApplicableError("a layer after the first has no linear part, so the layers have no joint limit")
        widenings.append(Widening(n / layer.width, local.d1, local.d0) if index else Widening(n / layer.width))
        # Features of unequal variance act as one more layer, whose eigenvalues spread as much as those variances.
        if (spread := features(layer, norm, product).variances.var()) > 1e-3:
            widenings.append(Widening(min(spread, 1) * n / layer.width))
        norm, product = local.level + local.d0 + local.d1 * (norm - product), local.level
    return widenings


class Kernel:
    """The limit of the kernel of any layers, after normalisation.

    Without centring, a kernel with a positive mean has one more eigenvalue, far above the rest, whose vector is nearly
    constant. It is among the isolated eigenvalues and first in the embedding.

    A kernel with d₁ < 0 is solved through its negative. It has a law and isolated eigenvalues, and no embedding.

    Parameters
    ----------
    mixture : Mixture
        The means and covariances of the k classes.
    sizes : array_like of shape (k,)
        The number of samples in each class.
    layers : sequence of Layer
        The network, as `rmtsweep.kernels.layers` gives it.
    normalize : {"center", "none", "laplacian"}, default "center"
        The normalisation of the layers' kernel.
    plain : bool, default False
        Whether to follow the papers in two things that vanish in the limit: the diagonal then has no part in a row's
        sum, and an isolated eigenvalue is listed however weak it is.

    Attributes
    ----------
    law : Law
        The limiting spectral law.
    isolated_eigenvalues : ndarray
        The eigenvalues outside the bulk, in descending order.

    Examples
    --------
    >>> from rmtsweep import kernels
    >>> from rmtsweep.data.mixture import Mixture, Toeplitz
    >>> mixture = Mixture(np.outer([1.5, -1.5], np.eye(512)[0]), (Toeplitz(512), Toeplitz(512)))
    >>> kernel = Kernel(mixture, [512, 512], kernels.layers("linear"))
    >>> kernel.isolated_eigenvalues.round(3)
    array([7.944])
    """

    def __init__(
        self, mixture: Mixture, sizes: Array, layers: Sequence[Layer], normalize: str = "center", *, plain: bool = False
    ) -> None:
        if normalize not in NORMALIZATIONS:
            raise unknown("normalize", normalize, NORMALIZATIONS)
        self._mixture, self._sizes = mixture, np.array(checked_sizes(mixture, sizes))
        self._layers, self._laplacian = layers, normalize == "laplacian"
        n, self._tau = int(self._sizes.sum()), mixture.tau(self._sizes)
        if isinstance(layers[0], InnerProductLayer):
            expansion = layers[0].expansion(mixture, self._sizes, normalize)
        else:
            expansion = expand(layers, self._tau, n, normalize)
        if layers[0].separable:
            # Features make a definite kernel, so a negative coefficient is an error of the differences.
            expansion = replace(expansion, d1=max(expansion.d1, 0), d2=max(expansion.d2, 0), d3=max(expansion.d3, 0))
        self.expansion = expansion = expansion.significant(self._tau or 1.0)
        self._widenings = _widenings(tuple(layers), self._tau, n)
        if len(layers) > 1 and self._widenings:
            # The terms of low rank of all layers are put into the first, so that one chain carries everything.
            d0, d1, _ = layers[0].coefficients(self._tau)
            gain = np.prod([step.scale for step in self._widenings])
            expansion = replace(expansion, d0=d0, d1=d1, d2=expansion.d2 / gain, d3=expansion.d3 / gain)
        self._sign = -1 if (expansion.d1 or expansion.d3) < 0 else 1
        self._moved = bool(self._widenings or expansion.rest)
        self._expected = Equivalent(mixture, self._sizes, expansion if self._sign > 0 else expansion.negated())
        if plain:
            self._expected.perturbation.hidden = 0.0
        degree = n * expansion.level + (0 if plain else self.expansion.d0 + self.expansion.d1 * self._tau)
        self._leading = [degree] if expansion.leads else []
        self.divisor = degree if self._laplacian else 1.0

    def _moved_spike(self, node: Node) -> tuple[float, float]:
        if not isinstance(node, Solution):
            return np.nan, -1.0
        shares, scale = self._sizes / self._sizes.sum(), self._expected.scale
        transform, slope = -shares @ (1 / node.h) / scale, shares @ (node.slope / node.h**2) / scale**2
        return self._move(self._expected.shift + scale * node.x, transform, slope)

    def _move(self, place: float, transform: float, slope: float) -> tuple[float, float]:
        if self.expansion.rest:
            return wigner_spike(self.expansion.rest, place, transform, slope)
        return widened_spike(self._widenings, place, transform, slope)

    def _moved_law(self, law: Law) -> Law:
        return add_wigner(law, self.expansion.rest) if self.expansion.rest else reduce(widen, self._widenings, law)

    @cached_property
    def _law(self) -> Law:
        return self._moved_law(self._expected.law)

    @property
    def law(self) -> Law:
        """The limiting spectral law."""
        return self._law.scaled(self._sign / self.divisor)

    @cached_property
    def isolated_eigenvalues(self) -> Array:
        """The eigenvalues outside the bulk, in descending order."""
        places = self._expected.isolated_eigenvalues
        if self._moved:
            places = np.array([self._moved_spike(spike.node)[0] for spike in self._expected.spikes()])
        return self._listed(places[~np.isnan(places)])

    def _listed(self, places: Array) -> Array:
        return np.sort(np.append(self._leading, self._sign * places))[::-1] / self.divisor

    def separated(self) -> tuple[Law, Array]:
        """Return the law and the isolated eigenvalues, with those isolated in the population among the latter.

        Returns
        -------
        law : Law
            The law without its intervals of a few eigenvalues.
        isolated : ndarray
            The isolated eigenvalues and those of such intervals, in descending order.

        Examples
        --------
        >>> from rmtsweep import kernels
        >>> from rmtsweep.data.mixture import Mixture, Toeplitz
        >>> mixture = Mixture(np.outer([1.5, -1.5], np.eye(512)[0]), (Toeplitz(512), Toeplitz(512)))
        >>> kernel = Kernel(mixture, [512, 512], kernels.layers("linear"))
        >>> law, isolated = kernel.separated()
        >>> isolated.round(3)
        array([7.944])
        """
        law, places = self._expected.separated()
        if self._moved and len(places) == len(self._expected.spikes()):
            return self.law, self.isolated_eigenvalues
        if self._moved:
            law, places = self._moved_apart(law, places)
        return law.scaled(self._sign / self.divisor), self._listed(places)

    def _moved_apart(self, law: Law, places: Array) -> tuple[Law, Array]:
        """Move a law, and the descending eigenvalues that have been taken out of it, by the width or the rest."""
        ends, masses = point_masses(law)
        ends, lacking, moved = np.append(ends, 0), 1 - masses.sum(), []
        for rank, place in enumerate(places):
            # Seen from one of them, the smaller ones lie near zero, and the larger ones far away.
            own = np.append(masses, lacking - rank / self._sizes.sum())
            moved.append(self._move(place, own @ (1 / (place - ends)), -own @ (place - ends) ** -2.0)[0])
        whole = replace(law, density=law.density / masses.sum(), atom_masses=law.atom_masses / masses.sum())
        law = self._moved_law(whole)
        law = replace(law, density=law.density * masses.sum(), atom_masses=law.atom_masses * masses.sum())
        return law, np.array([place for place in moved if not np.isnan(place)])

    def _require_information_on_top(self) -> None:
        if self._sign < 0:
            raise NotApplicableError(
                f"the kernel holds its information on the {'means' if self.expansion.d1 else 'covariances'} at the "
                "bottom of the spectrum, so only the spectrum is predicted; negate it to bring that to the top"
            )

    def embedding(self, vectors: int) -> Embedding:
        """Predict the top eigenvectors.

        Parameters
        ----------
        vectors : int
            How many are wanted.

        Returns
        -------
        Embedding
            As many vectors as are wanted, or as there are that are not null.

        Examples
        --------
        >>> from rmtsweep import kernels
        >>> from rmtsweep.data.mixture import Mixture, Toeplitz
        >>> mixture = Mixture(np.outer([1.5, -1.5], np.eye(512)[0]), (Toeplitz(512), Toeplitz(512)))
        >>> kernel = Kernel(mixture, [512, 512], kernels.layers("linear"))
        >>> kernel.embedding(1).alignment.round(3)
        array([0.624])
        """
        self._require_information_on_top()
        vectors -= len(self._leading)
        if self._moved:
            top = self._widened(int(min(vectors, self._layers[-1].width - len(self._leading))))
        elif isinstance(self._layers[0], InnerProductLayer):
            top = self._expected.embedding(vectors)
        else:
            rate = drift(lambda tau: expand(self._layers, tau, 0, "center").d0, self._tau)
            top = self._expected.embedding(vectors, rate)
        is_negative = top.eigenvalues.size and top.eigenvalues[0] < 0
        if is_negative and self.expansion.centred and not self._leading:
            raise NotApplicableError("no eigenvalue is positive, so the largest is the zero that centring makes")
        top = self._with_constant(top) if self._leading else top
        return replace(top, eigenvalues=top.eigenvalues / self.divisor)

    def _widened(self, vectors: int) -> Embedding:
        """Return the embedding at a finite width, where what a vector loses goes to noise common to all classes."""
        top = self._expected.embedding(vectors)
        count = len(top.eigenvalues)
        places, kept = np.full(count, self._law.support.max(initial=0)), np.zeros(count)
        for index, spike in enumerate(self._expected.spikes()[: min([*top.noise, count])]):
            place, share = self._moved_spike(spike.node)
            if place > places[index]:
                places[index], kept[index] = place, share
        covariances = top.covariances * np.sqrt(np.outer(kept, kept)) + np.diag(1 - kept)
        return Embedding(self._sizes, places, top.means * np.sqrt(kept), covariances, tuple(np.flatnonzero(kept == 0)))

    def _with_constant(self, top: Embedding) -> Embedding:
        """Put the nearly constant vector first in an embedding.

        It follows the degrees, or their roots, and they follow the norms.
        """
        tilt = self.expansion.tilt / self.expansion.level / (2 if self._laplacian else 1)
        means = 1 + tilt * (self._mixture.traces / self._mixture.p - self._tau)
        covariances = map(scipy.linalg.block_diag, tilt**2 * self._mixture.phi_variances, top.covariances)
        return replace(
            top,
            eigenvalues=np.append(self._leading, top.eigenvalues),
            means=np.column_stack([means, top.means]),
            covariances=np.array(list(covariances)),
            noise=tuple(index + 1 for index in top.noise),
            constant=True,
        )

    def detection(self, embedding: int) -> float:
        """Return a continuous number that is positive exactly when one of the top eigenvectors is aligned.

        Parameters
        ----------
        embedding : int
            The number of top eigenvectors. The vector that is nearly constant does not count as aligned.

        Returns
        -------
        float
            The number, whose root in a gap between the classes is the detection threshold.

        Examples
        --------
        >>> from rmtsweep import kernels
        >>> from rmtsweep.data.mixture import Mixture, Toeplitz
        >>> mixture = Mixture(np.outer([1.5, -1.5], np.eye(512)[0]), (Toeplitz(512), Toeplitz(512)))
        >>> kernel = Kernel(mixture, [512, 512], kernels.layers("linear"))
        >>> kernel.detection(1) > 0
        True
        """
        self._require_information_on_top()
        if embedding <= len(self._leading):
            return -1.0
        survival = (lambda node: self._moved_spike(node)[1]) if self._moved else None
        return self._expected.perturbation.detection(embedding - len(self._leading), survival)
