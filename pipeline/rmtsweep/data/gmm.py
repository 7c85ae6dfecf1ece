"""The synthetic mixture."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError
from rmtsweep.core.parameters import Parameter, Values, choice, real
from rmtsweep.data.gaps import GAPS, check_gaps, class_means, class_scales
from rmtsweep.data.mixture import Mixture, Toeplitz
from rmtsweep.data.noise import NOISES
from rmtsweep.data.population import CLASS_COUNT, Source, Structure, block_lengths, common_parameters, shape_noise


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

    def sizes(self, values: Values) -> Array:
        if self.crossed and values["k"] != 4:
            raise InputError(f"data.layout=crossed has four classes; grid.k is {values['k']}")
        sizes = super().sizes(values)
        check_gaps(values, 2 if self.crossed else values["k"])
        return sizes

    def stream_key(self, values: Values) -> dict[str, Any]:
        key = super().stream_key(values)
        if values["noise"] != "student":
            key.pop("dof", None)
        return key | (self.identity if self.crossed else {})

    def structure(self, values: Values) -> Structure:
        return "toeplitz" if values["correlation"] else "white"

    def mixture(self, values: Values) -> Mixture:
        return _mixture(tuple(values.items()), self.crossed)

    def draw(self, values: Values, label: int, size: int, rng: np.random.Generator) -> Iterator[Array]:
        mixture, noise = self.mixture(values), NOISES[values["noise"]]
        for length in block_lengths(size):
            yield shape_noise(mixture, label, noise.draw(rng, (length, values["p"]), values["dof"]))


@lru_cache(maxsize=4)
def _mixture(items: tuple[tuple[str, Any], ...], crossed: bool) -> Mixture:
    values = dict(items)
    k = 2 if crossed else values["k"]
    means = class_means(values, k)
    steps = np.arange(k) / (k - 1) if k > 1 else np.ones(1)
    covariances = [
        Toeplitz(values["p"], float(scale), float(values["correlation"] * step))
        for scale, step in zip(class_scales(values, k), steps, strict=True)
    ]
    if crossed:
        means, covariances = means.repeat(2, axis=0), covariances * 2
    variances = [NOISES[values["noise"]].norm_variance(covariance, values["dof"]) for covariance in covariances]
    return Mixture(means, tuple(covariances), np.array(variances))
