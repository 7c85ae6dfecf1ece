"""Random features σ(WX)ᵀσ(WX)/N at any depth, and their expected kernel."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache, partial
from typing import Any

import numpy as np

from rmtsweep.core.arrays import Array
from rmtsweep.core.costs import PER_ENTRY, PER_FLOP, PER_NORMAL, Cost, Footprint
from rmtsweep.core.errors import NotApplicableError
from rmtsweep.core.parameters import Parameter, Values, real, resolve_proportion, whole
from rmtsweep.data.draws import Draws
from rmtsweep.data.population import Population
from rmtsweep.linalg import device
from rmtsweep.linalg.matrices import Matrices, factors_cost, from_factors
from rmtsweep.linalg.threads import for_each
from rmtsweep.linalg.tiled import entrywise, product, spans
from rmtsweep.models.activations import Activation, Coefficients, activation_parameters, all_activations
from rmtsweep.models.layers import Layer
from rmtsweep.models.model import NORMALIZE, KernelModel, gram_footprint
from rmtsweep.models.near_zero import CHUNK
from rmtsweep.user.function import UserFunction

FEATURE_ROWS, FEATURE_COLUMNS = 128, 2048
# Weights are drawn this many rows at a time, so a wide layer is never held whole.
WEIGHT_ROWS = 512
KEPT_FLOATS = 4 * 2**20
# What Python takes to hold one layer, in floats.
OVERHEAD = 64


class Weights:
    """The weights of one layer, by repeat. They are kept as they are drawn, while they fit in `room` floats."""

    def __init__(self, layer: int, room: int = 0) -> None:
        self._layer, self._room = layer, room
        self._kept: dict[tuple[int, ...], list[Array]] = {}

    def _blocks(self, draws: Draws, width: int, fan_in: int) -> Iterator[Iterable[Array]]:
        """Yield the weights of each draw, in blocks of rows."""
        keys, size = [(draws.seed, repeat, width, fan_in) for repeat in draws.repeats], width * fan_in + OVERHEAD
        kept = list(map(self._kept.get, keys))
        new = Draws(draws.population, draws.seed, [key[1] for key, own in zip(keys, kept, strict=True) if not own])
        rngs = iter(new.streams("weights", layer=self._layer, fan_in=fan_in))
        shapes = [(rows.stop - rows.start, fan_in) for rows in spans(0, width, WEIGHT_ROWS)]
        for key, own in zip(keys, kept, strict=True):
            blocks = own or map(next(rngs).standard_normal, shapes)
            if not own and size <= self._room:
                self._room -= size
                blocks = self._kept[key] = list(blocks)
            yield blocks

    def times(self, draws: Draws, inputs: Array, width: int) -> Array:
        """Return W·inputs, for inputs of shape (draws, fan-in, n) and W of `width` rows."""
        fan_in, n = inputs.shape[1:]
        each = self._blocks(draws, width, fan_in)
        if device.takes(n):
            inputs = device.put(inputs)
            rows = [device.put(block) @ own for blocks, own in zip(each, inputs, strict=True) for block in blocks]
            return device.namespace(inputs).concat(rows).reshape(len(draws), width, n)
        outputs = np.empty((len(draws), width, n))
        for blocks, own, output in zip(each, inputs, outputs, strict=True):
            for number, block in enumerate(blocks):
                product(block, own, output[number * WEIGHT_ROWS :][:WEIGHT_ROWS])
        return outputs


@lru_cache(maxsize=1)
def first_layer(seed: int, p: int) -> Weights:
    """Return the first layer's weights for this seed and dimension.

    A process keeps the latest, which the next point of a grid is likely to share.
    """
    return Weights(0, KEPT_FLOATS)


class _Scaled:
    """An activation's expected kernel, for weights of this variance."""

    def __init__(self, activation: Activation, setting: Values, variance: float, squared_norms: Array) -> None:
        self._variance = variance
        self._entries = activation.entries(variance * squared_norms, setting)

    def block(self, gram: Array, rows: slice, columns: slice) -> Array:
        return self._entries.block(gram if self._variance == 1 else self._variance * gram, rows, columns)

    def diagonal(self) -> Array:
        return self._entries.diagonal()


def network(activation: Activation, setting: Values) -> tuple[Layer, ...]:
    """Return the layers for a setting with `width`, `depth`, `weight_scale` and the activation's parameters."""
    scale, function = setting["weight_scale"], activation.bind(setting)
    variance = scale**2

    def coefficients(tau: float) -> Coefficients:
        if tau == 0:
            raise NotApplicableError("no class has any variance, and d0, d1 and d2 need τ > 0")
        d0, d1, d2 = activation.coefficients(variance * tau, setting)
        return d0, variance * d1, variance**2 * d2

    entries = partial(_Scaled, activation, setting, variance)
    return (Layer(entries, coefficients, float(setting["width"]), lambda t: function(scale * t)),) * setting["depth"]


class _FirstLayer:
    """The first layer σ(WX) of a batch of draws.

    A narrow layer is the beginning of a wide one, so whole blocks of rows are computed once for all widths. The rest is
    computed for its width alone, and so no feature's bits depend on the other widths. A large WX is kept only from the
    second activation on, since fresh memory for it takes a fifth as long as the product.
    """

    def __init__(self, draws: Draws) -> None:
        self._inputs, self._rngs = draws.x.mT, draws.streams("weights", layer=0, fan_in=draws.population.p)
        self._weights: dict[int, Array] = {}
        # The rows and WX of each tile, by its first row and column. Those of the latest rest are under the row −1.
        self._weighted: dict[tuple[int, int], tuple[slice, Array]] = {}
        # What each block of `_features` holds.
        self._features, self._held = np.empty((len(draws), 0, draws.population.n)), dict[int, object]()
        self._activations = set[object]()
        # BLAS packs the samples again for each block, which is slow once they are out of the cache.
        self._height = FEATURE_ROWS * (2 if draws.population.n > FEATURE_COLUMNS else 1)

    def _drawn(self, rows: slice) -> Array:
        """Return the weights of a block. All blocks before it have been drawn whole."""
        (count, p, _), height = self._inputs.shape, rows.stop - rows.start
        known = self._weights.get(rows.start, np.empty((count, 0, p)))
        if known.shape[1] < height:
            self._weights[rows.start] = np.empty((count, height, p))
            self._weights[rows.start][:, : known.shape[1]] = known
            for own, rng in zip(self._weights[rows.start], self._rngs, strict=True):
                rng.standard_normal(out=own[known.shape[1] :])
        return self._weights[rows.start][:, :height]

    def features(self, function: Callable[[Array], Array], scale: float, width: int) -> Array:
        count, known, n = self._features.shape
        if known < width:
            longer = np.empty((count, max(width, 2 * known), n))
            longer[:, :known] = self._features
            self._features = longer
        self._activations.add((function, scale))
        keeps = len(self._activations) > 1 or width * n <= KEPT_FLOATS // 2
        blocks = spans(0, width, self._height)
        stale = [(rows, self._drawn(rows)) for rows in blocks if self._held.get(rows.start) != (function, scale, rows)]

        def activate(tile: tuple[slice, tuple[slice, Array]]) -> None:
            columns, (rows, weights) = tile
            place = rows.start if weights.shape[1] == self._height else -1, columns.start
            out, (held, weighted) = self._features[:, rows, columns], self._weighted.get(place, (None, weights))
            if held != rows:
                weighted = np.matmul(weights, self._inputs[..., columns], out=None if keeps else out)
            if keeps:
                self._weighted[place] = rows, weighted
            for few in spans(0, out.shape[1], CHUNK // out.shape[2]):
                out[:, few] = function(weighted[:, few] if scale == 1 else scale * weighted[:, few])

        # A tile's samples stay in the cache for all blocks of weights.
        for_each(activate, list(itertools.product(spans(0, n, FEATURE_COLUMNS), stale)))
        self._held |= {rows.start: (function, scale, rows) for rows, _ in stale}
        return self._features[:, :width]


def _forward(draws: Draws, hidden: Array, depth: int, activate: Callable[[Array], Array]) -> Array:
    """Pass the first layer's output, of shape (draws, width, n), through the remaining layers."""
    for layer in range(1, depth):
        hidden = Weights(layer).times(draws, hidden, hidden.shape[1])
        hidden = entrywise(activate, hidden)
    return hidden


def _has_low_rank(population: Population, setting: Values) -> bool:
    return setting["activation"] == "linear" and population.p < population.n


class RandomFeatures(KernelModel):
    name = "random_features"
    summary = "σ(WX)ᵀσ(WX)/N for Gaussian W, or its limit at infinite width"

    def __init__(self, activations: Mapping[str, UserFunction]) -> None:
        self.activations = all_activations(activations)
        self.parameters = (
            *activation_parameters(self.activations),
            Parameter("width", "inf", "number of random features", whole(1, "inf"), label="width", symbol="N"),
            Parameter(
                "width_ratio",
                None,
                "features over samples, N/n",
                real(above=0),
                instead_of="width",
                label="width ratio",
                symbol="N/n",
            ),
            Parameter(
                "weight_scale", 1.0, "factor on every layer's weights", real(above=0), label="weight scale", symbol="s"
            ),
            Parameter("depth", 1, "number of layers", whole(1, most=10**4)),
            NORMALIZE,
        )

    def resolve(self, setting: Values, population: Population) -> dict[str, Any]:
        return {
            "activation": setting["activation"],
            **self.activations[setting["activation"]].arguments(setting),
            "width": resolve_proportion({**setting, "n": population.values["n"]}, "width", "width_ratio"),
            **{name: setting[name] for name in ("weight_scale", "depth", "normalize")},
        }

    def is_random(self, setting: Values) -> bool:
        return setting["width"] != "inf"

    def features(self, draws: Draws, setting: Values) -> Array:
        """Return the last layer's σ(·) at a finite width, of shape (draws, width, n).

        The array is valid until the next call, and must not be written to.
        """
        width, scale = setting["width"], setting["weight_scale"]
        function = self.activations[setting["activation"]].bind(setting)
        if device.takes(draws.population.n):
            first = function(scale * Weights(0).times(draws, draws.x.mT, width))
        else:
            first = draws.shared("first layer", lambda: _FirstLayer(draws)).features(function, scale, width)
        return device.host(_forward(draws, first, setting["depth"], lambda t: function(t * (scale / np.sqrt(width)))))

    def kernel(self, draws: Draws, setting: Values) -> Matrices:
        width, scale = setting["width"], setting["weight_scale"]
        if self.needs_gram(draws.population, setting):
            return super().kernel(draws, setting)
        if not self.is_random(setting):
            return from_factors((scale ** setting["depth"] * draws.x).mT)
        function = self.activations[setting["activation"]].bind(setting)

        # `features` divides by √N before σ and not after. The two round differently, and both are in stored numbers.
        def activate(weighted: Array) -> Array:
            return function(weighted if scale == 1 else scale * weighted) * (1 / np.sqrt(width))

        weights = first_layer(draws.seed, draws.population.p)
        weighted = draws.shared(("weighted", width), lambda: weights.times(draws, draws.x.swapaxes(1, 2), width))
        return from_factors(_forward(draws, entrywise(activate, weighted), setting["depth"], activate))

    def is_numerical(self, setting: Values) -> bool:
        return self.activations[setting["activation"]].kernel is None

    def rank(self, x: Array, setting: Values) -> int:
        """Count the monomials of a polynomial kernel, where they are fewer than the distinct samples."""
        if setting["activation"] == "linear":
            return int(np.linalg.matrix_rank(x))
        if setting["activation"] != "quadratic" or setting["depth"] > 1:
            return super().rank(x, setting)
        dimensions = int(np.linalg.matrix_rank(x))
        monomials = {"c2": dimensions * (dimensions + 1) // 2, "c1": dimensions, "c0": 1}
        return min(sum(count for name, count in monomials.items() if setting[name]), super().rank(x, setting))

    def needs_gram(self, population: Population, setting: Values) -> bool:
        return not (self.is_random(setting) or _has_low_rank(population, setting))

    def expected(self, setting: Values, draws: Draws) -> Values:
        """Return the setting at infinite width, or at a large one if the kernel would be slow to compute.

        In a numerical kernel, each pair of nearly parallel samples needs a quadrature.
        """
        if self.is_numerical(setting):
            x = draws.x[0, :: max(draws.population.n // 128, 1)]
            gram = x @ x.T
            parallel = np.triu(gram**2 > 0.96 * np.outer(gram.diagonal(), gram.diagonal()), 1)
            if parallel.mean() > 1e-3:
                return {**setting, "width": 4096}
        return {**setting, "width": "inf"}

    def layers(self, setting: Values) -> tuple[Layer, ...]:
        return network(self.activations[setting["activation"]], setting)

    def footprint(self, population: Population, setting: Values) -> Footprint:
        n, p, width, depth = population.n, population.p, setting["width"], setting["depth"]
        shared = {"draw": population.cost()}
        if self.is_random(setting):

            def layer(fan_in: int) -> Cost:
                seconds = 3e-5 + width * fan_in * (PER_NORMAL + 2 * PER_FLOP * n)
                return Cost(seconds, width * n + min(width, WEIGHT_ROWS) * fan_in)

            shared[f"weighted {width}"] = layer(p)
            later = Cost((depth - 1) * layer(width).seconds, layer(width).floats * (depth > 1))
            features = Cost(depth * width * n * PER_ENTRY / 2, 3 * width * n)
            return Footprint(min(width, n), later + features + factors_cost(width, n), shared, KEPT_FLOATS)
        if _has_low_rank(population, setting):
            return Footprint(p, factors_cost(p, n), shared)
        return gram_footprint(population, depth * PER_ENTRY * (3 if self.is_numerical(setting) else 1))
