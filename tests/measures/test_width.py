import numpy as np
import pytest

from tests import reference
from tests.data.direct import assert_not_applicable, draw, matrices, measure, population


@pytest.mark.parametrize("normalize", ["center", "none", "laplacian"])
@pytest.mark.parametrize(("name", "width", "depth"), [("relu", 6, 1), ("erf", 50, 3), ("linear", 6, 2)])
def test_both_matrices_are_centred_whatever_normalize_is(name, width, depth, normalize):
    data, setting = population(n=20, p=10, mean_gap=2.0), {"activation": name, "width": width, "depth": depth}
    expected = draw(data) @ draw(data).T
    for _ in range(depth):
        expected = reference.kernel(name, expected)
    difference = matrices(data, normalize="none", **setting)[0] - expected
    error = np.linalg.norm(reference.centre(difference)) / np.linalg.norm(reference.centre(expected))
    assert measure("width", data, normalize=normalize, **setting).width_error == pytest.approx(error)


def test_infinite_width_has_no_error():
    assert measure("width", population(n=8)).width_error == 0


@pytest.mark.parametrize(
    ("n", "setting", "reason"),
    [
        (8, {"model": "distance_kernel"}, "no width"),
        (1, {"width": 4}, "is zero"),
        (8, {"width": 4, "activation": "sigmoid", "depth": 12}, "nearly constant"),
    ],
)
def test_where_the_error_has_no_meaning(n, setting, reason):
    assert_not_applicable(measure("width", population(n=n, k=1), **setting), reason)


@pytest.mark.parametrize("weight_scale", [1e-25, 1e50])
def test_the_error_of_relu_does_not_depend_on_the_scale(weight_scale):
    data = population(n=8)
    scaled = measure("width", data, width=16, depth=2, weight_scale=weight_scale)
    assert scaled.width_error == pytest.approx(measure("width", data, width=16, depth=2).width_error)
