"""Which stored samples a trial trains and tests on, and what belongs to them: targets, or a matrix's columns."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from rmtsweep import readers
from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError, NotApplicableError
from rmtsweep.core.parameters import Values
from rmtsweep.data.draws import Draws
from rmtsweep.data.mixture import Mixture
from rmtsweep.data.pools import MomentPool, SamplePool
from rmtsweep.data.population import Population, join_rows
from rmtsweep.data.stored import Stored


def _stored(population: Population) -> tuple[Stored, SamplePool]:
    source = population.source
    assert isinstance(source, Stored)
    pool = source.prepared(population.values)
    assert isinstance(pool, SamplePool)
    return source, pool


def _training_rows(population: Population, pool: SamplePool, rng: np.random.Generator) -> list[Array]:
    """Return the rows of each class that a draw from this stream takes."""
    chooser = None if population.fixed else rng
    return [pool.rows(label, size, chooser) for label, size in enumerate(population.sizes.tolist())]


def _split(draws: Draws, index: int, test: Population | None) -> tuple[list[Array], list[Array]]:
    """Return the rows of each class that one draw takes, and those among the others that it is tested on."""
    population, (_, pool) = draws.population, _stored(draws.population)
    training = _training_rows(population, pool, draws.stream(index, "data", **population.stream_key))
    if test is None:
        return training, [rows[:0] for rows in training]
    rng = draws.stream(index, "test", **population.stream_key)
    classes = zip(pool.classes, training, test.sizes, strict=True)
    return training, [rng.choice(np.delete(np.arange(len(x)), rows), size, replace=False) for x, rows, size in classes]


def fill_test_samples(stack: Array, draws: Draws, test: Population) -> None:
    """Put the test samples of each draw in a stack. A stored sample is never in both."""
    population = draws.population
    if population.source.pool_sizes(population.values) is None:
        test.fill(stack, draws.streams("test", **population.stream_key))
        return
    for index, out in enumerate(stack):
        training, testing = _split(draws, index, test)
        if isinstance(population, _MatrixPopulation):
            join_rows(population.entries(testing, training), out)
        else:
            join_rows((x[rows] for x, rows in zip(_stored(population)[1].classes, testing, strict=True)), out)


def given_targets(draws: Draws, index: int, test: Population | None = None) -> Array:
    """Return the stored targets of one draw's samples, followed by those of its test samples if `test` is given."""
    source, values = draws.population.source, draws.population.values
    if not isinstance(source, Stored) or source.targets is None:
        raise NotApplicableError("target=given needs stored data with real targets; set data.task=regression")
    if values["twin"]:
        raise NotApplicableError("a Gaussian twin has no stored targets; set grid.target=linear")
    return source.targets[np.concatenate([source.positions(values, rows) for rows in _split(draws, index, test)])]


@dataclass(frozen=True, eq=False)
class _MatrixPopulation(Population):
    @cached_property
    def _own(self) -> tuple[Stored, SamplePool]:
        return _stored(self)

    def entries(self, rows: list[Array], columns: list[Array]) -> Iterator[Array]:
        """Yield the matrix between two choices of samples from each class, in blocks of rows."""
        source, pool = self._own
        positions = source.positions(self.values, columns)
        return (x.take(own, axis=0).take(positions, axis=1) for x, own in zip(pool.classes, rows, strict=True))

    def blocks(self, rng: np.random.Generator) -> Iterator[Array]:
        rows = _training_rows(self, self._own[1], rng)
        return self.entries(rows, rows)


class StoredMatrix(Stored):
    """A stored symmetric matrix, of which a draw is the rows and the columns of its samples, unscaled. So p is n."""

    def __init__(self, stored: Stored) -> None:
        vars(self).update(vars(stored), name=stored.name, preprocess="none")
        self._stored = stored

    def read(self, path: Path | None, options: Values) -> readers.Samples | readers.Moments:
        return self._stored.read(path, options)

    def stream_key(self, values: Values) -> dict[str, Any]:
        return self._stored.stream_key({**values, "p": self.p})

    def with_sizes(self, values: Values, sizes: Array) -> Population:
        return _MatrixPopulation(self, {**values, "p": int(sizes.sum())}, sizes)

    def sizes(self, values: Values) -> Array:
        sizes = super().sizes(values)
        if values["twin"] or values["p"] not in (self.p, sizes.sum()):
            raise InputError("a stored symmetric matrix has no features, so leave out grid.p, grid.ratio and grid.twin")
        return sizes

    def working_floats(self, values: Values) -> float:
        return 2 * self.nbytes / 8

    def prepared(self, values: Values) -> SamplePool | MomentPool:
        return super().prepared({"classes": values["classes"], "p": self.p})

    def mixture(self, values: Values) -> Mixture:
        raise NotApplicableError("a stored symmetric matrix has no features, and so no class means or covariances")
