"""Every model, by the name that `model=` takes."""

from rmtsweep.models.distance_kernel import DistanceKernel
from rmtsweep.models.model import Model
from rmtsweep.models.random_features import RandomFeatures
from rmtsweep.models.sample_covariance import SampleCovariance

MODELS: dict[str, type[Model]] = {model.name: model for model in (RandomFeatures, DistanceKernel, SampleCovariance)}
