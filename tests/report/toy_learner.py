"""A whole learner in one file: the vote of the training samples that are most like a test sample."""

import numpy as np

from rmtsweep.core.parameters import Parameter, real
from rmtsweep.core.variables import ERROR, Variable
from rmtsweep.learning.learner import Learner, one_by_one

# No name here follows a convention, so all that is shown of a variable comes from its declaration.
SHARE = Parameter("share", 0.5, "share of the training samples that vote", real(above=0), is_path=True)
CAVEAT = "A tied vote counts as a miss."
MISFIT = Variable("misfit", "squared error of the vote", ("share",), label="squared misfit", **ERROR)
HITS = Variable(
    "hits",
    "test samples that the vote gets right",
    ("share",),
    label="hit rate",
    unit="%",
    bounds=(0, 1),
    importance=1,
    on_test_set=True,
    caveat=CAVEAT,
)
GUESS = Variable("guess", "hits that the margins suggest", ("share",), unit="%", predicts="hits")


def fit(problem, shares):
    nearest = problem.y[0][np.argsort(-problem.kernels()[1], axis=0)]
    votes = np.array([nearest[: max(round(share * len(nearest)), 1)].mean(axis=0) for share in shares])
    return {
        "misfit": np.mean((votes - problem.y_test) ** 2, axis=1),
        "hits": np.mean(votes * problem.y_test > 0, axis=1),
        "guess": np.mean(1 + np.abs(votes), axis=1) / 2,
    }, []


VOTE = Learner("vote", "the vote of the nearest samples", SHARE, (MISFIT, HITS, GUESS), one_by_one(fit))
