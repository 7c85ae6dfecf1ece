from pathlib import Path

import numpy as np
import pytest

import rmtsweep
from rmtsweep.user.library import Library
from tests.support import sweep

SMALL = {"n": 16, "p": 6}

OWN = """
import numpy as np
from {helper} import shift

SCALE = 2.0

def inner(t):
    return SCALE * np.tanh(t)

def act(t, beta=1.0):
    return inner(beta * t) + shift(t)
"""


def fingerprint(folder, text, helper="def shift(t):\n    return 0\n"):
    folder.mkdir()
    (folder / "own.py").write_text(text.format(helper="own_helper"))
    (folder / "own_helper.py").write_text(helper)
    library = Library(f"{folder}/own.py:act")
    return library.functions["act"].fingerprint


def test_the_fingerprint_follows_all_that_a_function_reaches_and_nothing_else(tmp_path):
    original = fingerprint(tmp_path / "a", OWN)
    assert original == fingerprint(tmp_path / "b", f"# A comment\n{OWN}\ndef unrelated():\n    pass\n")
    changed = [
        fingerprint(tmp_path / "c", OWN.replace("2.0", "2.5")),
        fingerprint(tmp_path / "d", OWN.replace("tanh", "sin")),
        fingerprint(tmp_path / "e", OWN.replace("beta *", "beta /")),
        fingerprint(tmp_path / "f", OWN, helper="def shift(t):\n    return 1\n"),
    ]
    assert len({original, *changed}) == 5


def test_closures_and_lambdas_are_told_apart():
    def scaled(factor):
        return lambda t: factor * t

    functions = {
        "a": scaled(1),
        "b": scaled(np.ones(2)),
        "c": scaled(np.zeros(2)),
        "d": lambda t: t + 1,
        "e": lambda t: t + 2,
    }
    assert len({function.fingerprint for function in Library(functions).functions.values()}) == 5


def test_a_function_from_a_file_reaches_workers_with_its_helper_module(cli):
    Path("own.py").write_text(OWN.format(helper="far_helper"))
    Path("far_helper.py").write_text("def shift(t):\n    return 0\n")
    grid = SMALL | {"activation": ["tanh", "own.py:act"], "beta": [1, 2], "weight_scale": [1, 2], "width": [5, "inf"]}
    values = sweep("a", grid=grid, repeats=2, cluster={"workers": 2}).eigenvalues
    ours, tanh = (
        values.sel(activation="act", beta=2, weight_scale=1),
        values.sel(activation="tanh", beta=1, weight_scale=2),
    )
    np.testing.assert_allclose(ours, 4 * tanh, atol=1e-5)


def rank(eigenvalues, floor=0.0):
    return np.sum(eigenvalues > floor)


def trace(matrix, x, labels):
    assert x.shape == (16, 6) and labels.tolist() == [0] * 8 + [1] * 8
    total = np.trace(matrix)
    matrix[:] = x[:] = 0
    return total


def test_measures_take_what_they_name_and_cannot_spoil_others(tmp_path):
    grid = SMALL | {"activation": ["linear", "relu"], "floor": [0, 1e9]}
    stored = sweep(tmp_path / "a", grid=grid, measures=["spectrum", trace, rank], repeats=3)
    np.testing.assert_allclose(stored["trace"], stored.eigenvalues.sum("eigen_index"))
    assert stored["rank"].isel(repeat=0).values.tolist() == [[6, 0], [15, 0]]


def test_an_activation_that_writes_to_its_argument_spoils_no_other(tmp_path):
    def clipped(t):
        t[t < 0] = 0
        return t

    grid = SMALL | {"width": 4, "activation": ["linear", "relu"]}
    plain = sweep(tmp_path / "a", grid=grid, repeats=2).eigenvalues
    mixed = sweep(tmp_path / "b", grid=grid | {"activation": [clipped, "linear"]}, repeats=2).eigenvalues
    np.testing.assert_array_equal(mixed.values, plain.values[::-1])


def test_a_data_source_with_a_parameter_as_an_axis(tmp_path):
    def rings(rng, n, p, label, radius=2.0):
        x = rng.standard_normal((n, p))
        return x / np.linalg.norm(x, axis=1, keepdims=True) * (radius if label else 1)

    grid = {"n": 200, "p": 50, "radius": [1, 2], "activation": "abs"}
    accuracy = sweep(tmp_path / "a", data=rings, grid=grid, repeats=3).accuracy.mean("repeat")
    assert accuracy.sel(radius=1) < 0.6 and accuracy.sel(radius=2) == 1


GENERATOR = np.random.default_rng(0)


def relu(t):
    return t


def accuracy(x):
    return 1


def clashing(t, n=3):
    return t


def needy(t, beta):
    return t


def own_stream(x):
    return GENERATOR.random()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"grid": {"activation": relu}}, "built-in"),
        ({"grid": {"activation": clashing}}, "n, an argument of clashing, is taken"),
        ({"grid": {"activation": needy}}, "set grid.beta"),
        ({"grid": {"activation": lambda t: t}}, "needs a name"),
        ({"measures": accuracy}, "keeps the name 'accuracy'"),
        ({"measures": needy}, "takes none of"),
        ({"measures": own_stream}, "random generator of its own"),
        ({"data": needy}, "'rng'"),
    ],
)
def test_unusable_functions_are_refused(tmp_path, settings, cause):
    with pytest.raises(rmtsweep.InputError, match=cause):
        sweep(tmp_path / "a", **settings)


def global_stream(rng, n, p):
    return np.random.standard_normal((n, p))  # noqa: NPY002


def not_a_number(x):
    return np.nan


def summed(t):
    return t.sum()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"measures": not_a_number}, "returned NaN"),
        ({"grid": {"activation": summed}}, "same shape"),
        ({"data": global_stream}, "global random"),
    ],
)
def test_a_wrong_first_result_stops_the_run(tmp_path, settings, cause):
    with pytest.raises(rmtsweep.InputError, match=cause):
        sweep(tmp_path / "a", "grid.n=8", repeats=2, **settings)
    assert not (tmp_path / "a").exists()
