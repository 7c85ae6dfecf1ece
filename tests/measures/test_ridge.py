import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import erf

from rmtsweep.core.errors import InputError
from rmtsweep.data.draws import Draws
from rmtsweep.learning.problems import held_out, with_test_samples
from tests import reference
from tests.support import assert_same_bits, defined, sweep

RIDGES = [0.003, 0.5]
SCORED = ["train_error", "test_error", "test_accuracy"]


def learn(path, grid, **settings):
    return sweep(path, grid={"ridge": RIDGES} | grid, **{"measures": ["ridge"], "repeats": 2} | settings)


def drawn(grid, repeat=1, **settings):
    """The draws of one trial, its training and test samples, and their labels."""
    [study] = defined(grid=grid, measures=["ridge"], **settings).studies
    population = study.population(0)
    draws, test = Draws(population, 0, [repeat]), held_out(population, grid.get("n_test", "n"))
    return draws, with_test_samples(draws, test).x[0], np.concatenate([population.labels, test.labels])


def plain_kernel(grid, draws, x):
    if "profile" in grid:
        return 1 / (1 + cdist(x, x, "sqeuclidean"))
    if grid.get("activation") == "tanh":
        return np.tanh(np.sqrt(grid["p"]) * x @ x.T) / np.sqrt(grid["p"]) * (1 - np.eye(len(x)))
    if "bandwidth" in grid:
        return np.exp(-cdist(x, x, "sqeuclidean") / (2 * grid["bandwidth"] ** 2))
    kernel, hidden, scale = x @ x.T, x.T, grid.get("weight_scale", 1)
    for layer in range(grid.get("depth", 1)):
        if "width" in grid:
            rng = draws.stream(0, "weights", layer=layer, fan_in=len(hidden))
            weighted = scale * rng.standard_normal((grid["width"], len(hidden))) @ hidden
            hidden = reference.ACTIVATIONS[grid["activation"]](weighted) / np.sqrt(grid["width"])
            kernel = hidden.T @ hidden
        else:
            kernel = reference.kernel(grid["activation"], scale**2 * kernel)
    return kernel


@pytest.mark.parametrize("normalize", ["center", "none"])
@pytest.mark.parametrize(
    ("model", "own"),
    [
        ("random_features", {"activation": "relu", "width": 11}),
        ("random_features", {"activation": "relu", "width": 30, "k": 3, "imbalance": 2}),
        ("random_features", {"activation": "erf", "width": 300, "weight_scale": 1.5, "n_test": 17}),
        ("random_features", {"activation": "relu", "width": 50, "depth": 3, "weight_scale": 1.5}),
        ("random_features", {"activation": "erf", "depth": 2, "n_test": 700}),
        ("random_features", {"activation": "linear", "k": 4}),
        ("distance_kernel", {"bandwidth": 0.8, "n_test": 45}),
        ("distance_kernel", {"profile": "cauchy"}),
        ("inner_product", {"activation": "tanh"}),
    ],
)
def test_errors_are_those_of_the_plain_method(tmp_path, model, own, normalize):
    grid, n = {"n": 30, "p": 12, "normalize": normalize} | own, 30
    found = learn(tmp_path / "a.zarr", grid, model=model).sel(repeat=1)
    draws, x, labels = drawn(grid, model=model)
    kernel = plain_kernel(grid, draws, x)
    targets = 2.0 * (labels == np.arange(labels.max() + 1)[:, None]) - 1
    for ridge in RIDGES:
        scores = np.array(
            [
                reference.ridge_scores(kernel[:n, :n], kernel[:, :n], y[:n], ridge, intercept=normalize == "center")
                for y in targets
            ]
        )
        squares = (scores - targets) ** 2
        expected = squares[:, :n].mean(), squares[:, n:].mean(), np.mean(scores.argmax(axis=0)[n:] == labels[n:])
        np.testing.assert_allclose([found[name].sel(ridge=ridge) for name in SCORED], expected, rtol=1e-8)


def test_arbitrary_labels_are_memorised_and_predict_nothing(tmp_path):
    grid = {"n": 60, "p": 30, "mean_gap": 0, "k": [2, 4], "width": [59, 200, "inf"], "ridge": 0, "n_test": 200}
    found = learn(tmp_path / "a.zarr", grid, repeats=20)
    assert found.train_error.max() < 1e-18
    excess = found.test_accuracy - 1 / found.k
    assert (abs(excess.mean("repeat")) < 3.5 * excess.std("repeat") / np.sqrt(20)).all()


def test_least_squares_on_a_linear_teacher_has_the_error_of_the_textbook(tmp_path):
    n, p, noise = 40, 10, 0.5
    grid = {"n": n, "p": p, "k": 1, "activation": "linear", "normalize": "none", "ridge": [0, 1e9], "n_test": 100}
    found = learn(tmp_path / "a.zarr", grid | {"target": "linear", "target_noise": [0, noise]}, repeats=300)
    means = found[SCORED].mean("repeat")
    assert means.test_error.sel(ridge=0, target_noise=0) < 1e-20 and found.test_accuracy.isnull().all()
    noisy = means.sel(target_noise=noise)
    np.testing.assert_allclose(noisy.test_error, [noise**2 * (1 + p / (n - p - 1)), 1 + noise**2], rtol=0.03)
    np.testing.assert_allclose(noisy.train_error, [noise**2 * (1 - p / n), 1 + noise**2], rtol=0.04)


def side(x, axis=0):
    return np.sign(x[:, axis])


def test_a_target_may_be_a_function_with_parameters(tmp_path):
    grid = {"n": 30, "p": 5, "k": 1, "activation": "erf", "target": side, "axis": 2}
    found = learn(tmp_path / "a.zarr", grid).sel(repeat=1, ridge=0.5)
    x = drawn(grid)[1]
    kernel = reference.kernel("erf", x @ x.T)
    scores = reference.ridge_scores(kernel[:30, :30], kernel[30:, :30], side(x[:30], 2), 0.5, intercept=True)
    assert found.target == "side" and found.test_accuracy == np.mean(np.sign(scores) == side(x[30:], 2))
    assert found.test_error == pytest.approx(np.mean((scores - side(x[30:], 2)) ** 2), rel=1e-9)


def test_stored_test_samples_are_the_ones_that_training_left():
    x, labels = np.random.default_rng(0).standard_normal((50, 4)), np.repeat([0, 1], 25)
    for repeat in range(5):
        samples = drawn({"n": 20, "n_test": 30}, repeat, data=(x, labels))[1]
        assert len(np.unique(samples, axis=0)) == 50
    with pytest.raises(InputError, match=r"n_test=32 needs 16 test samples from a class of 25, .* leaves 15"):
        drawn({"n": 20, "n_test": 32}, data=(x, labels))
    with pytest.raises(InputError, match="n=all leaves 0"):
        drawn({}, data=(x, labels))


def test_too_few_test_samples_in_any_class_are_refused_before_the_run(tmp_path):
    x, labels = np.random.default_rng(0).standard_normal((52, 4)), np.repeat([0, 1, 2], [20, 20, 12])
    with pytest.raises(InputError, match="from a class of 12"):
        learn(tmp_path / "a.zarr", {"n": 20, "classes": ["0+1", "0+2"]}, data=(x, labels))


def blobs(rng, n, p, label):
    return (rng.standard_normal((n, p)) + 2 * label) / np.sqrt(p)


@pytest.mark.parametrize(
    ("data", "grid"),
    [
        ("generator", {"p": 8, "mean_gap": 8}),
        ({"name": "function", "function": blobs}, {"p": 8}),
        ("digits", {"classes": "0+1+4"}),
        ("digits", {"classes": "0+1", "twin": True, "p": 20}),
    ],
)
def test_every_source_has_test_samples_of_its_classes(tmp_path, data, grid):
    found = learn(tmp_path / "a.zarr", {"n": 60} | grid, data=data)
    assert found.test_accuracy.min() > 0.9 and (found.test_error > 2 * found.train_error).isel(ridge=0).all()


def test_a_trial_has_the_same_bits_whatever_else_is_asked_for(tmp_path):
    grid = {"n": 40, "p": 9, "activation": ["relu", "erf"], "width": [7, 40, 130, 300, 600, "inf"], "depth": [1, 2]}
    others = ["spectrum", "clustering"]
    every = learn(tmp_path / "all.zarr", grid | {"ridge": [0, *RIDGES]}, measures=[*others, "ridge"])
    without = sweep(tmp_path / "without.zarr", grid=grid, measures=others, repeats=2)
    assert not {"ridge", "target", "target_noise", "n_test"} & set(without.variables)
    for name in ("eigenvalues", "accuracy", "spectrum_digest", "clustering_digest"):
        np.testing.assert_array_equal(every[name], without[name])
    for width in (300, 600, "inf"):
        at = {"activation": "relu", "width": width, "depth": 1, "ridge": [0.5]}
        alone = learn(tmp_path / f"{width}.zarr", grid | at | {"n_test": 40})[SCORED]
        assert_same_bits(
            every[SCORED].sel(at | {"width": float(width)}).reset_coords(drop=True), alone.reset_coords(drop=True)
        )


def test_what_cannot_be_learnt_says_why(tmp_path):
    grid = {"n": 12, "p": 6, "k": [1, 2], "normalize": ["center", "laplacian"]}
    found = learn(tmp_path / "a.zarr", grid, model=["random_features", "sample_covariance"]).isel(repeat=0)
    notes = found.ridge_note.sel(model="random_features")
    assert "set grid.target=linear" in notes.sel(k=1, normalize="center").item()
    assert "a Laplacian has no values at new samples" in notes.sel(k=2, normalize="laplacian").item()
    assert "values at new samples" in found.ridge_note.sel(model="sample_covariance").values.flat[0]
    assert found.test_error.notnull().sum() == len(RIDGES) and (found.ridge_computed == 1).all()


def gram(x):
    return x @ x.T


def test_a_matrix_of_the_user_has_no_values_at_new_samples(tmp_path):
    found = learn(tmp_path / "a.zarr", {"n": 12, "p": 6}, model=["inner_product", gram])
    assert found.ridge_status.values.tolist() == [[1, 1], [3, 3]]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["grid.ridge=-1"], "grid.ridge must be at least 0"),
        (["grid.ridge=[1,1]"], "duplicate"),
        (["grid.target=classs"], "Did you mean"),
        (["grid.n_test=1"], "leaves one of the 2 classes without a test sample"),
        (["cases=[{ridge:1}]"], "a case cannot set ridge"),
        (["measures=[spectrum]", "grid.ridge=1"], "it belongs to the measure ridge"),
    ],
)
def test_bad_input_is_named(words, said):
    with pytest.raises(InputError, match=said):
        defined("measures=[ridge]", *words)


def test_a_function_of_the_user_may_have_these_names_in_a_sweep_without_the_measure(tmp_path):
    def test_error(eigenvalues, ridge=0.1, target=1):
        return target * np.mean(1 / (eigenvalues + ridge))

    found = sweep(tmp_path / "a.zarr", grid={"n": 8, "ridge": [1, 2]}, measures=[test_error], repeats=1)
    assert found.test_error.dims == ("ridge", "repeat") and found.test_error.notnull().all()
    with pytest.raises(InputError, match="argument of test_error"):
        sweep(tmp_path / "a.zarr", "grid.target=classes", measures=["ridge"])


SEPARATE = {"n": 64, "p": 32, "mean_gap": 8}


@pytest.mark.parametrize(
    ("model", "grid"),
    [
        ("distance_kernel", {"bandwidth": [1e3, 1e8]}),
        ("random_features", {"activation": "sigmoid", "depth": 14}),
        ("random_features", {"activation": "sigmoid", "depth": 30, "width": [16, 100]}),
        ("random_features", {"activation": "erf", "weight_scale": 1e-4}),
    ],
)
@pytest.mark.parametrize("normalize", ["center", "none"])
def test_a_solution_that_rounding_decides_is_left_out(tmp_path, model, grid, normalize):
    found = learn(tmp_path / "a.zarr", SEPARATE | grid | {"ridge": [0, 1], "normalize": normalize}, model=model)
    assert all(found[name].sel(ridge=0).isnull().all() for name in SCORED)
    assert all("rounding hides eigenvalues" in note for note in found.ridge_note.values.flat)
    # At a large ridge the scores of these kernels are near zero.
    np.testing.assert_allclose(found.test_error.sel(ridge=1), 1, atol=1e-3)


@pytest.mark.parametrize("k", [2, 3])
def test_an_accuracy_is_right_or_left_out_at_any_bandwidth(tmp_path, k):
    bandwidths = [1e-3, 0.03, 0.1, 0.3, 1, 10, 1e2, 1e4, 1e6, 1e8, 1e10]
    grid = {"n": 60, "p": 32, "k": k, "mean_gap": 14, "bandwidth": bandwidths, "normalize": ["center", "none"]}
    found = learn(tmp_path / "a.zarr", grid | {"ridge": [1e-6, 1]}, model="distance_kernel").test_accuracy
    assert found.sel(bandwidth=[0.3, 1, 10, 1e2, 1e4]).notnull().all() and found.sel(bandwidth=1e10).isnull().all()
    assert found.sel(bandwidth=1e-3).isnull().all() and not (found.sel(normalize="none") < 0.95).any()


@pytest.mark.parametrize("normalize", ["center", "none"])
@pytest.mark.parametrize("activation", ["linear", "quadratic", "erf"])
def test_a_kernel_of_low_rank_has_the_solution_of_least_norm(tmp_path, activation, normalize):
    # There are 14 distinct samples, and the polynomials have ranks of 3 and 10.
    data = np.tile(np.random.default_rng(0).standard_normal((14, 3)), (7, 1)), np.arange(98) % 3 > 0
    grid = {"n": 40, "n_test": 10, "activation": activation, "normalize": normalize}
    found = learn(tmp_path / "a.zarr", grid | {"ridge": 0}, data=data).sel(repeat=1, ridge=0)
    _, x, labels = drawn(grid, data=data)
    kernel, y = reference.kernel(grid["activation"], x @ x.T)[:, :40], 2.0 * labels - 1
    if normalize == "center":
        kernel = kernel - kernel[:40].mean(axis=0)
        kernel -= kernel.mean(axis=1, keepdims=True)
    scores = kernel @ np.linalg.pinv(kernel[:40], 1e-12, hermitian=True) @ y[:40]
    assert found.test_error == pytest.approx(np.mean((scores - y)[40:] ** 2), rel=1e-6)


def numerical_erf(t):
    return erf(t)


def test_a_numerical_kernel_gives_what_its_closed_form_does_or_nothing(tmp_path):
    grid = {
        "n": 100,
        "p": 2,
        "mean_gap": 2,
        "activation": ["erf", numerical_erf],
        "ridge": np.geomspace(1e-10, 1e-4, 7),
    }
    closed, numerical = learn(tmp_path / "a.zarr", grid).test_error
    assert not (abs(numerical / closed - 1) > 1e-3).any() and numerical.sel(ridge=slice(1e-6, None)).notnull().all()


@pytest.mark.parametrize("data", ["gmm", "generator"])
def test_the_training_samples_are_the_same_whether_they_are_drawn_alone_or_with_test_samples(data):
    [study] = defined(grid={"n": 12, "p": 5, "mean_gap": 3}, data=data, measures=["ridge"]).studies
    population = study.population(0)
    alone, joined = (Draws(population, 0, [0, 1, 2]) for _ in range(2))
    expected = alone.x.copy()
    for n_test in (7, 20):
        test = held_out(population, n_test)
        first, second = (with_test_samples(draws, test).x for draws in (alone, joined))
        np.testing.assert_array_equal(first, second)
        for samples in (second[:, :12], joined.x, alone.x):
            np.testing.assert_array_equal(samples, expected)
