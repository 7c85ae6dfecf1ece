"""Users' measures that return vectors or dicts, and what they may ask for."""

import numpy as np
import pandas as pd
import pytest

import rmtsweep
from tests.support import sweep


def decomposed(matrix, eigenvalues, eigenvectors):
    return {
        "residual": np.abs(matrix @ eigenvectors - eigenvectors * eigenvalues).max(),
        "leading": eigenvectors[:, 0],
        "predicted_leading": np.ones(len(matrix)),
        "predicted_eigenvalues": eigenvalues,
    }


def test_a_dict_of_numbers_and_vectors_whose_lengths_follow_the_grid(tmp_path):
    settings = {"measures": ["spectrum", "eigenvectors", decomposed], "repeats": 2}
    sweep(tmp_path / "a", grid={"n": [8], "p": 5}, **settings)
    stored = sweep(tmp_path / "a", grid={"n": [8, 14], "p": 5}, **settings)
    assert stored.residual.dims == ("n", "repeat") and stored.residual.max() < 1e-13
    assert stored.leading.dims == stored.predicted_leading.dims == ("n", "repeat", "leading_index")
    np.testing.assert_allclose(stored.leading, stored.eigenvectors.sel(vector_index=0), atol=1e-10)
    assert stored.leading.count("leading_index").values.tolist() == [[8, 8], [14, 14]]
    assert stored.predicted_eigenvalues.variable.equals(stored.eigenvalues.variable)
    assert rmtsweep.verify(tmp_path / "a", functions=decomposed, recompute=4)
    rmtsweep.export(tmp_path / "a", tmp_path / "a.csv")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "a.csv").leading_13, stored.leading[..., 13].values.ravel())


def place(n, p, ratio, width, k, activation, weight_scale, mean_gap):
    return [n, p, ratio, width, k, len(activation), weight_scale, *range(int(mean_gap))]


def mismatch(features, matrix):
    return np.abs(features @ features.T / features.shape[1] - matrix).max()


def test_parameters_of_the_grid_and_the_features(tmp_path):
    grid = {"n": 10, "ratio": 0.5, "mean_gap": [0, 2], "width_ratio": 2, "activation": ["abs", "relu"]}
    stored = sweep(tmp_path / "a", grid=grid | {"weight_scale": 3}, measures=place, repeats=1).place.sel(repeat=0)
    assert stored.sel(mean_gap=2, activation="relu").values.tolist() == [10, 5, 0.5, 20, 2, 4, 3, 0, 1]
    assert stored.sel(mean_gap=0, activation="abs").dropna("place_index").values.tolist() == [10, 5, 0.5, 20, 2, 3, 3]

    grid = {"n": 10, "p": 5, "width": [4, 30, "inf"], "depth": [1, 2], "weight_scale": 1.5, "normalize": "none"}
    stored = sweep(tmp_path / "b", grid=grid, measures=mismatch, repeats=2)
    assert (stored.mismatch.sel(width=[4, 30]) < 1e-13).all()
    assert "finite width" in stored.mismatch_note.sel(width=np.inf, depth=1, repeat=0).item()


def positive(x):
    return x[x[:, 0] > 0, 0]


def test_a_length_that_changes_between_repeats_fails_its_trial(tmp_path):
    with pytest.warns(UserWarning, match="must not change between repeats"):
        stored = sweep(tmp_path / "a", grid={"n": 12, "p": 3}, measures=positive, repeats=12)
    counts = np.array([len(positive(stored.rmt.trial(repeat=repeat).x.values)) for repeat in range(12)])
    np.testing.assert_array_equal(stored.status, np.where(counts == counts[0], 1, 2))
    assert 1 < (counts == counts[0]).sum() < 12


def returning(x, what=""):
    return {"matrix": x, "spaced": {"top gap": 1}, "taken": {"accuracy": 1}, "empty": []}[what]


@pytest.mark.parametrize(
    ("what", "cause"),
    [
        ("taken", "keeps the name 'accuracy'"),
        pytest.param("matrix", "a real number, vector, Series or DataArray, or a dict", marks=pytest.mark.slow),
        pytest.param("empty", r"shape \(0,\)", marks=pytest.mark.slow),
        pytest.param("spaced", "each must be a name", marks=pytest.mark.slow),
    ],
)
def test_what_cannot_be_stored_is_refused(tmp_path, what, cause):
    with pytest.raises(rmtsweep.InputError, match=cause):
        sweep(tmp_path / "a", grid={"n": 12, "p": 3, "what": what}, measures=returning)
    assert not (tmp_path / "a").exists()
