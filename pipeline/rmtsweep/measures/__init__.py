"""Measures: what is computed from each trial, by the name that `measures` takes."""

from rmtsweep.measures.bayes import BAYES
from rmtsweep.measures.clustering import CLUSTERING
from rmtsweep.measures.distances import DISTANCES
from rmtsweep.measures.eigenvectors import EIGENVECTORS
from rmtsweep.measures.equivalent import EQUIVALENT
from rmtsweep.measures.spectrum import SPECTRUM
from rmtsweep.measures.statistics import STATISTICS
from rmtsweep.measures.theory import THEORY
from rmtsweep.measures.width import WIDTH

MEASURES = {
    measure.name: measure
    for measure in (
        SPECTRUM,
        CLUSTERING,
        EIGENVECTORS,
        STATISTICS,
        BAYES,
        DISTANCES,
        EQUIVALENT,
        WIDTH,
        THEORY,
    )
}
