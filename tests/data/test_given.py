"""Real targets, a file of labels and a stored graph, through whole sweeps."""

import shutil

import numpy as np
import pytest
from scipy import io, sparse
from sklearn.cluster import SpectralClustering
from sklearn.datasets import load_diabetes
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import rbf_kernel

from rmtsweep.core.errors import InputError
from tests.support import assert_same_bits, defined, sweep

X, Y = load_diabetes(return_X_y=True)
DIABETES = {"samples": (X, Y), "task": "regression"}
RIDGES = [0.01, 1.0]


def block_model(seed, n=120):
    """Return a graph of two to four unequal blocks, with its nodes in random order, and their blocks."""
    rng = np.random.default_rng(seed)
    k = rng.integers(2, 5)
    blocks = rng.choice(k, n, p=rng.dirichlet(np.full(k, 30)))
    edges = np.triu(rng.random((n, n)) < np.where(blocks[:, None] == blocks, 0.7, 0.08), 1)
    return 1.0 * (edges + edges.T), blocks


def split(x, x_test):
    return {"train": x[:, 0], "test": x_test[:, 0]}


def splits(folder, labels, **grid):
    """Return the rows that each repeat trains and tests on, from a sweep whose samples are their own numbers."""
    rows = np.zeros((len(labels), grid.pop("p")))
    rows[:, 0] = np.arange(len(labels))
    data = {"samples": (rows, labels), "preprocess": "none", "samples_in": "rows"}
    found = sweep(folder / "split.zarr", data=data, grid=grid, measures=split, repeats=3)
    return list(zip(found.train.values.astype(int), found.test.values.astype(int), strict=True))


def assert_errors(results, repeat, kernel, y, train, test):
    for at, ridge in enumerate(RIDGES):
        fit = KernelRidge(alpha=ridge, kernel="precomputed").fit(kernel[np.ix_(train, train)], y[train])
        for name, rows in (("train_error", train), ("test_error", test)):
            error = np.mean((fit.predict(kernel[np.ix_(rows, train)]) - y[rows]) ** 2)
            assert results[name].values[repeat, at] == pytest.approx(error, rel=1e-9)


def test_ridge_on_diabetes_is_kernel_ridge_on_the_same_split(tmp_path):
    sizes = {"n": 300, "n_test": 142}
    grid = sizes | {"ridge": RIDGES, "normalize": "none"}
    results = sweep(tmp_path / "a.zarr", data=DIABETES, model="distance_kernel", grid=grid, measures="ridge", repeats=3)
    kernel = rbf_kernel((X - X.mean(axis=0)) / np.sqrt(X.var(axis=0).sum()), gamma=0.5)
    for repeat, (train, test) in enumerate(splits(tmp_path, np.zeros(442), p=10, **sizes)):
        assert sorted([*train, *test]) == list(range(442))
        assert_errors(results, repeat, kernel, Y, train, test)
    assert results.test_accuracy.isnull().all()


@pytest.mark.parametrize("task", ["classes", "regression"])
def test_ridge_on_a_precomputed_kernel_is_kernel_ridge(tmp_path, task):
    kernel, sizes = rbf_kernel(X[:90], gamma=20), {"n": 50, "n_test": 20}
    y = Y[:90] if task == "regression" else np.where(Y[:90] > 140, 1.0, -1.0)
    data, grid = {"samples": (kernel, y), "task": task}, sizes | {"ridge": RIDGES}
    results = sweep(tmp_path / "a.zarr", data=data, model="precomputed", grid=grid, measures="ridge", repeats=3)
    for repeat, rows in enumerate(splits(tmp_path, y * (task == "classes"), p=90, **sizes)):
        assert_errors(results, repeat, kernel, y, *rows)


def test_what_needs_classes_or_targets_says_so(tmp_path):
    grid = {"n": 40, "twin": [False, True], "target": ["given", "classes"]}
    results = sweep(tmp_path / "a.zarr", data=DIABETES, grid=grid, measures=["clustering", "bayes", "ridge"], repeats=1)
    for name in ("clustering", "bayes"):
        assert all("two classes" in note for note in results[f"{name}_note"].values.flat)
    notes = results.ridge_note.isel(repeat=0)
    assert "two classes" in notes.sel(twin=False, target="classes").item()
    assert "twin has no stored targets" in notes.sel(twin=True, target="given").item()
    with pytest.raises(InputError, match="needs targets"):
        defined(data={"samples": X, "task": "regression", "label_column": "none"})


def test_other_targets_are_other_data(tmp_path):
    sweep(tmp_path / "a.zarr", data=DIABETES, grid={"n": 8}, repeats=1)
    with pytest.raises(InputError, match="changed since"):
        sweep(tmp_path / "a.zarr", data=DIABETES | {"samples": (X, Y[::-1])}, grid={"n": 8}, repeats=2)


def test_a_file_of_labels_moves_with_the_archive_and_counts_in_the_checksum(cli, tmp_path):
    graph, blocks = block_model(0, 40)
    (tmp_path / "old").mkdir()
    io.mmwrite(tmp_path / "old/graph.mtx", sparse.coo_array(graph), symmetry="symmetric", field="pattern")
    np.savetxt(tmp_path / "old/é blocks.txt", blocks, "%d")
    files = "data.path=old/graph.mtx", "data.labels=old/é blocks.txt"
    done = cli("run", "data=file", *files, "model=precomputed", "repeats=1", "cluster=serial", "-o", "old/a.zarr")
    assert done.code == 0, done.err
    shutil.move(tmp_path / "old", tmp_path / "new")
    assert cli("run", "repeats=2", "cluster=serial", "-o", "new/a.zarr").code == 0
    np.savetxt(tmp_path / "new/é blocks.txt", np.roll(blocks, 1), "%d")
    refused = cli("run", "repeats=3", "cluster=serial", "-o", "new/a.zarr")
    assert (refused.code, "changed since" in refused.err) == (2, True), refused.err


@pytest.mark.parametrize("seed", range(4))
def test_a_shuffled_block_model_is_clustered_as_by_scikit_learn(tmp_path, seed):
    graph, blocks = block_model(seed)
    grid = {"normalize": ["none", "laplacian"]}
    results = sweep(tmp_path / "a.zarr", data=(graph, blocks), model="precomputed", grid=grid, repeats=1).squeeze()
    clusters = SpectralClustering(blocks.max() + 1, affinity="precomputed", random_state=0).fit_predict(graph)
    np.testing.assert_allclose(results.ari, adjusted_rand_score(blocks, clusters))
    assert (results.accuracy == 1).all()
    expected = {"none": graph, "laplacian": np.eye(120) - sparse.csgraph.laplacian(graph, normed=True)}
    for name, matrix in expected.items():
        np.testing.assert_allclose(
            results.eigenvalues.sel(normalize=name), np.linalg.eigvalsh(matrix)[::-1], atol=1e-11
        )


def symmetrised(x):
    return (x + x.T) / 2


def test_a_trial_takes_the_rows_and_columns_of_its_samples_for_a_users_matrix_too(tmp_path):
    graph, blocks = block_model(4)
    settings = {"data": (graph, blocks), "grid": {"n": 30, "classes": "1+0", "imbalance": 2}, "repeats": 3}
    built_in = sweep(tmp_path / "a.zarr", model="precomputed", **settings)
    own = sweep(tmp_path / "b.zarr", model=symmetrised, **settings)
    assert_same_bits(
        built_in[["eigenvalues", "accuracy"]].reset_coords(drop=True),
        own[["eigenvalues", "accuracy"]].reset_coords(drop=True),
    )
    for repeat, (rows, _) in enumerate(splits(tmp_path, blocks, p=120, n_test=3, **settings["grid"])):
        expected = np.linalg.eigvalsh(graph[np.ix_(rows, rows)])[::-1]
        np.testing.assert_allclose(built_in.eigenvalues[repeat], expected, atol=1e-11)


def test_graphs_with_the_same_rows_in_another_order_are_other_data():
    cliques, blocks = np.kron(np.eye(2), np.ones((2, 2))), np.array([0, 0, 1, 1])
    first, second = (defined(data=data).sources["array"] for data in ((cliques, blocks), (1 - cliques, 1 - blocks)))
    assert first["identity"] != second["identity"]


def test_what_a_graph_cannot_give(tmp_path):
    graph, blocks = block_model(0, 40)
    for data, grid, message in [
        ((np.triu(graph), blocks), {}, "needs data that is a symmetric"),
        ("gmm", {}, "needs data that is a symmetric"),
        ((graph, blocks), {"twin": True}, "has no features"),
        ((graph, blocks), {"p": 7}, "has no features"),
    ]:
        with pytest.raises(InputError, match=message):
            sweep(tmp_path / "a.zarr", data=data, model="precomputed", grid=grid)
    measures = ["bayes", "distances", "equivalent", "statistics", "theory", "width"]
    results = sweep(tmp_path / "a.zarr", data=(graph, blocks), model="precomputed", measures=measures, repeats=1)
    assert {name: results[f"{name}_status"].item() for name in measures} == dict.fromkeys(measures, 3)


def test_the_prediction_for_real_targets_is_near_and_the_same_beside_the_other_theory(tmp_path):
    settings = {"data": DIABETES, "grid": {"n": 100, "n_test": 342, "ridge": 1}}
    alone = sweep(tmp_path / "a.zarr", measures=["ridge", "ridge_theory"], repeats=10, **settings)
    beside = sweep(tmp_path / "b.zarr", measures=["ridge", "theory"], repeats=1, **settings)
    assert beside.predicted_test_error.item() == alone.predicted_test_error.item()
    assert alone.predicted_test_error.item() == pytest.approx(alone.test_error.mean().item(), rel=0.05)
