"""What the checks ask of their process. It loads this module, so nothing here may import Zarr or Hydra."""

from collections.abc import Sequence

import numpy as np

from rmtsweep.core.coordinates import Axis
from rmtsweep.core.errors import NotApplicableError
from rmtsweep.data.draws import Draws
from rmtsweep.measures.custom import Shapes, UserMeasure
from rmtsweep.measures.measure import Trials
from rmtsweep.trial.study import Study
from rmtsweep.trial.unit import Outcome, Task
from rmtsweep.trial.worker import run_units

MATRIX = "matrix"


def shapes_of(studies: Sequence[Study], task: Task) -> Shapes | None:
    """Return the shapes of the results of a unit's measure, or of its matrix if the measure is a built-in one.

    The dict is empty where they have no meaning, and None if the call fails.
    """
    [unit] = task
    study, [setting] = studies[unit.study], unit.settings
    try:
        with np.errstate(all="ignore"):
            population = study.source.population(unit.values)
            point, draws = study.point(population, setting), Draws(population, study.seed, unit.repeats)
            measure = study.measures.get(unit.measures[0])
            if isinstance(measure, UserMeasure):
                return measure.calls.shapes(Trials(**vars(point), draws=draws), measure.arguments(setting))
            return {MATRIX: (Axis(study.model.matrices(draws, {**point.setting, "normalize": "none"}).size),)}
    except NotApplicableError:
        return {}
    except (Exception, SystemExit):
        return None


def run_afresh(studies: Sequence[Study], task: Task) -> list[Outcome]:
    """Run a task without the covariances and the moments that earlier ones have had from a user's function."""
    studies[task[0].study].source.forget()
    return run_units(studies, task)
