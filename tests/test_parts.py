"""A source, a model and a measure, each added by one definition."""

import pkgutil

import numpy as np
import pytest

import rmtsweep
from rmtsweep.core.costs import Cost, Footprint
from rmtsweep.core.parameters import Parameter, real
from rmtsweep.core.variables import Variable
from rmtsweep.data.mixture import Mixture, Toeplitz
from rmtsweep.data.population import CLASS_COUNT, Source, common_parameters
from rmtsweep.linalg.matrices import Whole
from rmtsweep.measures.measure import Measure, register
from rmtsweep.models.model import Model
from rmtsweep.trial.catalogue import MEASURES, MODELS, SOURCES
from tests.support import sweep


@pytest.fixture
def parts():
    class Cube(Source):
        name, summary = "cube", "corners of a cube"

        def __init__(self, options, seed):
            self.identity = {}
            self.parameters = (*common_parameters(), CLASS_COUNT, Parameter("side", 2.0, "its side", real(above=0)))

        def mixture(self, values):
            covariance = Toeplitz(values["p"], values["side"] ** 2 / 4)
            return Mixture(np.zeros((values["k"], values["p"])), (covariance,) * values["k"])

        def draw(self, values, label, size, rng):
            yield rng.choice([-0.5, 0.5], (size, values["p"])) * values["side"] / np.sqrt(values["p"])

    class Shifted(Model):
        name, summary = "shifted", "the Gram matrix plus a multiple of the identity"
        parameters = (Parameter("shift", 0.0, "that multiple", real(least=0)),)

        def size(self, population, setting):
            return population.n

        def matrices(self, draws, setting):
            return Whole(draws.x @ draws.x.swapaxes(1, 2) + setting["shift"] * np.eye(draws.population.n))

        def footprint(self, population, setting):
            return Footprint(population.n, Cost(1e-4, population.n**2))

    register(
        Measure(
            name="level",
            summary="the mean eigenvalue",
            variables=lambda model: (Variable("mean_eigenvalue", "mean eigenvalue"),),
            compute=lambda trials, factor: {"mean_eigenvalue": factor * trials.matrices.spectrum().mean(axis=1)},
            cost=lambda point, factor: Cost(1e-4),
            parameters=(Parameter("factor", 1.0, "multiplies the mean eigenvalue", real()),),
        )
    )
    yield
    del SOURCES["cube"], MODELS["shifted"], MEASURES["level"]


def test_each_appears_in_the_list_the_archive_and_the_report(parts, cli):
    assert {"cube", "side", "shifted", "shift", "level", "mean_eigenvalue", "factor"} <= set(cli("list").out.split())
    assert rmtsweep.list()["parameters"]["side"]["of"] == "data=cube"
    grid = {"n": 6, "p": 4, "side": [2, 4], "shift": [0, 1, 2], "factor": 3}
    stored = sweep("a.zarr", "data=cube", "model=shifted", grid=grid, measures=["spectrum", "level"], repeats=2)
    # Every corner has the squared norm side²/4, which is the Gram matrix's diagonal.
    expected = 3 * (stored.side**2 / 4 + stored["shift"])
    np.testing.assert_allclose(stored.mean_eigenvalue, expected.broadcast_like(stored.mean_eigenvalue))
    assert rmtsweep.verify("a.zarr", recompute=3)
    page = rmtsweep.report("a.zarr").read_text(encoding="utf-8")
    assert all(word in page for word in ("cube", "shifted", "mean eigenvalue", "side"))
    assert "belongs to data=cube" in cli("run", "grid.side=2").err


def test_the_root_of_the_package_stays_small():
    assert len([module for module in pkgutil.iter_modules(rmtsweep.__path__) if not module.ispkg]) + 1 <= 5
