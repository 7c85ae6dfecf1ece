import pytest
from matplotlib.figure import Figure

import rmtsweep
from tests.support import sweep


@pytest.fixture(scope="package")
def archive(tmp_path_factory):
    path = tmp_path_factory.mktemp("analysis") / "a.zarr"
    grid = {"n": 48, "p": [24, 96], "mean_gap": [0, 3, 12], "activation": ["linear", "relu"]}
    sweep(path, grid=grid, repeats=5, measures=["spectrum", "clustering", "eigenvectors", "equivalent", "theory"])
    return path


@pytest.fixture(scope="package")
def loaded(archive):
    return rmtsweep.open(archive).load()


@pytest.fixture
def ds(loaded):
    return loaded.copy(deep=True)


@pytest.fixture
def ax():
    return Figure().add_subplot()
