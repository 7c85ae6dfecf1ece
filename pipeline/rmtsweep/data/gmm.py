"""The synthetic mixture."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from rmtsweep.arrays import Array
from rmtsweep.data.gaps import GAPS, check_gaps, class_means, class_scales
from rmtsweep.data.mixture import Mixture, Toeplitz
from rmtsweep.data.noise import NOISES
from rmtsweep.data.population import CLASS_COUNT, Source, block_lengths, common_parameters, shape_noise
from rmtsweep.errors import InputError
from rmtsweep.parameters import Parameter, Values, choice, real


class Gmm(Source):
    name = "gmm"
    summary = "a mixture whose classes differ in mean, trace or correlation"
    options = ("layout",)

    def __init__(self, options: Values, seed: int) -> None:
        layout = choice(["simplex", "crossed"])("data.layout", options.get("layout", "simplex"))
        self.crossed = layout == "crossed"
        self.identity = {"layout": layout}
        self.embedding = 2 if self.crossed else None
        self.parameters = (
            *common_parameters(),
            replace(CLASS_COUNT, default=4) if self.crossed else CLASS_COUNT,
            *GAPS,
            Parameter("correlation", 0.0, "Toeplitz correlation of the last class", real(above=-1, below=1)),
            Parameter("noise", "gaussian", "law of the noise", choice(NOISES)),
            Parameter("dof", 5.0, "degrees of freedom of student noise", real(above=2)),
        )

    def sizes(self, point: Values) -> Array:
        if self.crossed and point["k"] != 4:
            raise InputError(f"data.layout=crossed has four classes; grid.k is {point['k']}")
        sizes = super().sizes(point)
        check_gaps(point, 2 if self.crossed else point["k"])
        return sizes

    def stream_key(self, point: Values) -> dict[str, Any]:
        key = super().stream_key(point)
        if point["noise"] != "student":
            key.pop("dof", None)
        return key | (self.identity if self.crossed else {})

    def mixture(self, point: Values) -> Mixture:
        return _mixture(tuple(point.items()), self.crossed)

    def draw(self, point: Values, label: int, size: int, rng: np.random.Generator) -> Iterator[Array]:
        mixture, noise = self.mixture(point), NOISES[point["noise"]]
        for length in block_lengths(size):
            yield shape_noise(mixture, label, noise.draw(rng, (length, point["p"]), point["dof"]))


@lru_cache(maxsize=4)
def _mixture(items: tuple[tuple[str, Any], ...], crossed: bool) -> Mixture:
    point = dict(items)
    k = 2 if crossed else point["k"]
    means = class_means(point, k)
    steps = np.arange(k) / (k - 1) if k > 1 else np.ones(1)
    covariances = [
        Toeplitz(point["p"], float(scale), float(point["correlation"] * step))
        for scale, step in zip(class_scales(point, k), steps, strict=True)
    ]
    if crossed:
        means, covariances = means.repeat(2, axis=0), covariances * 2
    variances = [NOISES[point["noise"]].norm_variance(covariance, point["dof"]) for covariance in covariances]
    return Mixture(means, tuple(covariances), np.array(variances))
