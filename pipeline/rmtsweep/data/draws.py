"""A batch of draws from one population, shared by every model setting."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.streams import stream, streams
from rmtsweep.data.population import Population

Shared = TypeVar("Shared")


@dataclass(eq=False)
class Draws:
    """One draw for each of `repeats`, made when first needed."""

    population: Population
    seed: int
    repeats: Sequence[int]
    _shared: dict[Hashable, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.repeats)

    def stream(self, index: int, purpose: str, /, **parameters: Any) -> np.random.Generator:
        """Return the random stream of one repeat in the batch, for one purpose and the parameters that it uses."""
        return stream(self.seed, self.repeats[index], purpose, parameters)

    def streams(self, purpose: str, /, **parameters: Any) -> list[np.random.Generator]:
        """Return that stream for each repeat."""
        return streams(self.seed, self.repeats, purpose, parameters)

    def blocks(self, index: int) -> Iterator[Array]:
        """Yield one draw in blocks of rows, without holding it whole."""
        return self.population.blocks(self.stream(index, "data", **self.population.stream_key))

    @cached_property
    def x(self) -> Array:
        """Return the samples, of shape (draws, n, p)."""
        return self.write_to(np.empty((len(self), self.population.n, self.population.p)))

    def write_to(self, stack: Array) -> Array:
        """Put the samples in a stack, and return it. Unless they have been drawn already, it becomes `x`."""
        if "x" in vars(self):
            stack[:] = self.x
        else:
            self.population.fill(stack, self.streams("data", **self.population.stream_key))
            self.x = stack
        return stack

    def shared(self, key: Hashable, make: Callable[[], Shared]) -> Shared:
        """Return something derived from the draws, which is made once for all settings."""
        if key not in self._shared:
            self._shared[key] = make()
        return self._shared[key]
