"""k-means on a stack of embeddings, all starts at once. No embedding's result depends on the others."""

import numpy as np

from rmtsweep.core.arrays import Array

STARTS = 10
ITERATIONS = 300


def seeding_draws(rng: np.random.Generator, k: int) -> Array:
    """The uniform numbers that seed the ten starts on one embedding, of shape (k, candidates, starts)."""
    return rng.random((k, 2 + int(np.log(k)), STARTS))


def kmeans(samples: Array, draws: Array) -> Array:
    """The clusters (stack, n) of the best of ten greedy k-means++ starts (Arthur and Vassilvitskii, 2007).

    `samples` has shape (stack, dimensions, n), and `draws` stacks one `seeding_draws` for each embedding.
    """
    lifted = _lift(samples)
    return _lloyd(lifted, _seed(lifted, draws))


def kmeans_oracle(samples: Array, labels: Array) -> Array:
    """The clusters that k-means reaches from the true class means. It uses the labels."""
    lifted = _lift(samples)
    members = labels == np.arange(labels.max() + 1)[:, None]
    sums = members.astype(float) @ lifted.swapaxes(1, 2)
    return _lloyd(lifted, (sums[..., :-1] / sums[..., -1:])[:, :, None])


def _lift(samples: Array) -> Array:
    """Centred samples with a last coordinate of one, which turns distances and counts into matrix products."""
    stack, dimensions, n = samples.shape
    lifted = np.ones((stack, dimensions + 1, n))
    lifted[:, :-1] = samples
    lifted[:, :-1] -= lifted[:, :-1].mean(axis=2, keepdims=True)
    return lifted


def _planes(centres: Array) -> Array:
    """For each centre c, the row whose product with a lifted x is ‖x − c‖² − ‖x‖²."""
    planes = np.empty((*centres.shape[:-1], centres.shape[-1] + 1))
    planes[..., :-1] = -2 * centres
    planes[..., -1] = sum(centres[..., axis] ** 2 for axis in range(centres.shape[-1]))
    return planes


def _heights(lifted: Array, planes: Array) -> Array:
    """Planes of shape (stack, centres, starts, d + 1) at every sample: (stack, centres, starts, n)."""
    return (planes.reshape(len(planes), -1, planes.shape[-1]) @ lifted).reshape(*planes.shape[:-1], -1)


def _excess(lifted: Array, centres: Array) -> Array:
    return _heights(lifted, _planes(centres))


def _seed(lifted: Array, draws: Array) -> Array:
    stack, k = draws.shape[:2]
    n = lifted.shape[2]
    rows, embedding, start = lifted[:, :-1].swapaxes(1, 2), np.arange(stack)[:, None], np.arange(STARTS)
    squares = sum(lifted[:, axis] ** 2 for axis in range(rows.shape[2]))[:, None]  # type: ignore[index]
    centres = np.empty((stack, k, STARTS, rows.shape[2]))
    centres[:, 0] = rows[embedding, (draws[:, 0, 0] * n).astype(int)]
    nearest = _excess(lifted, centres[:, :1])[:, 0]
    for index in range(1, k):
        cumulative = np.maximum(nearest + squares, 0).cumsum(axis=2)
        targets = draws[:, index] * cumulative[:, None, :, -1]
        picks = (cumulative[:, None] >= targets[..., None]).argmax(axis=3)
        candidates = rows[embedding[..., None], picks]
        improved = np.minimum(_excess(lifted, candidates), nearest[:, None])
        best = improved.sum(axis=3).argmin(axis=1)
        centres[:, index] = candidates[embedding, best, start]
        nearest = improved[embedding, best, start]
    return centres


def _members(relative: Array) -> Array:
    """Which centre after the first each sample is nearest to, one-hot along axis 1. A tie goes to the earlier."""
    members = np.empty(relative.shape, bool)
    nearest: Array | float = 0.0
    for index in range(relative.shape[1]):
        closer = np.less(relative[:, index], nearest, out=members[:, index])
        if index:
            members[:, :index] &= ~closer[:, None]
        if index + 1 < relative.shape[1]:
            nearest = np.minimum(nearest, relative[:, index])
    return members


def _cluster_sums(lifted: Array, totals: Array, centres: Array) -> Array:
    """The sum of the lifted samples nearest to each centre. The first cluster is what the others leave, which for two
    clusters halves the work."""
    stack, k, starts, _ = centres.shape
    planes = _planes(centres)
    members = _members(_heights(lifted, planes[:, 1:] - planes[:, :1])).reshape(stack, (k - 1) * starts, -1)
    sums = np.empty_like(planes)
    sums[:, 1:] = (members.astype(float) @ lifted.swapaxes(1, 2)).reshape(stack, k - 1, starts, -1)
    sums[:, 0] = totals[:, None] - sum(sums[:, index] for index in range(1, k))
    return sums


def _lloyd(lifted: Array, centres: Array) -> Array:
    """Iterate each embedding until no centre of any start moves, then keep the start of least inertia."""
    stack, totals = len(lifted), lifted.sum(axis=2)
    active, samples, moving = np.arange(stack), lifted, centres
    for _ in range(ITERATIONS if centres.shape[1] > 1 else 0):
        sums = _cluster_sums(samples, totals[active], moving)
        moved = np.divide(sums[..., :-1], sums[..., -1:], out=moving.copy(), where=sums[..., -1:] > 0)
        unsettled = (moved != moving).any(axis=(1, 2, 3))
        centres[active] = moving = moved
        if not unsettled.all():
            active, samples, moving = active[unsettled], samples[unsettled], moved[unsettled]
            if not len(active):
                break
    excess = _excess(lifted, centres)
    best = excess.min(axis=1).sum(axis=2).argmin(axis=1)
    return excess[np.arange(stack), :, best].argmin(axis=1)
