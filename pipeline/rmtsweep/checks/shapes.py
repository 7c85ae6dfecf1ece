"""Calling users' functions ahead of a run, since an archive is laid out from the shapes of their results.

The errors of these calls are left for the trials to report.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from rmtsweep.archive.manifest import StoredMeasure
from rmtsweep.checks.jobs import MATRIX, shapes_of
from rmtsweep.checks.process import CheckProcess
from rmtsweep.clusters.base import trial_timeout
from rmtsweep.clusters.forking import FOR_CHECKS, FOR_WORKERS, can_fork_checks, warm_up
from rmtsweep.core.coordinates import Axis
from rmtsweep.core.errors import SweepError
from rmtsweep.data.population import Population
from rmtsweep.measures.custom import Shapes, UserMeasure
from rmtsweep.measures.measure import Measure, Point
from rmtsweep.measures.spectrum import SPECTRUM
from rmtsweep.models.function import FunctionModel
from rmtsweep.models.model import GivenKernel
from rmtsweep.trial.study import Study
from rmtsweep.trial.unit import Unit
from rmtsweep.user.library import Library

# So many repeats are tried at a point, and so many points of each study for a measure's variables.
REPEATS, POINTS = 3, 4
# It calls the measure in a unit's trial. For SPECTRUM it calls the model alone.
Ask = Callable[[Unit, Measure], Shapes]


@dataclass(frozen=True)
class Probing:
    """The options of `probe`.

    `held` are the measures of an archive, whose variables need no call. Without `lengths`, no function is called for
    the size of its result, and a trial may give any. Without a `process`, one is started and ended if a call needs it.
    """

    held: Mapping[str, StoredMeasure] = field(default_factory=dict)
    lengths: bool = True
    process: CheckProcess | None = None


def _points(study: Study, number: int) -> Iterator[tuple[Unit, Point]]:
    """Yield every setting of a study with one population of each shape, as a unit and as a point."""
    examples: dict[object, Population] = {}
    for population in map(study.population, range(study.populations.size)):
        if examples.setdefault(study.shape(population), population) is population:
            for setting in map(study.settings.point, range(study.settings.size)):
                yield Unit(dict(population.values), [setting], [0], (), study=number), study.point(population, setting)


def _probe_measure(measure: UserMeasure, studies: Sequence[Study], probing: Probing, ask: Ask) -> None:
    """Find a measure's variables, unless an archive has them, and then the lengths of its vectors at every point."""
    calls, held = measure.calls, probing.held.get(measure.name)

    if held and (held.version == measure.version or not probing.lengths):
        own = {dim: Axis(len(values), dim, tuple(values)) for dim, values in held.coordinates.items()}
        calls.layout = {one.name: tuple(own.get(dim, Axis(1)) for dim in one.dims) for one in held.variables}
    else:
        for unit, point in _first_points(
            studies, needs_features="features" in calls.wanted or calls.further.needs_features
        ):
            if found := ask(unit, measure):
                calls.layout = calls.probed[calls.key(point, measure.arguments(unit.settings[0]))] = found
                break
    if any(calls.layout.values()) and probing.lengths:
        for unit, point in itertools.chain(*map(_points, studies, itertools.count())):
            if (key := calls.key(point, measure.arguments(unit.settings[0]))) not in calls.probed:
                calls.probed[key] = ask(unit, measure)


def _first_points(studies: Sequence[Study], *, needs_features: bool) -> Iterator[tuple[Unit, Point]]:
    for number, study in enumerate(studies):
        points = _points(study, number)
        if needs_features:
            points = ((unit, point) for unit, point in points if point.model.is_random(point.setting))
        yield from itertools.islice(points, POINTS)


def probe(studies: Sequence[Study], library: Library, probing: Probing, cluster: Mapping[str, Any]) -> None:
    """Tell the user's models and measures in these studies the shapes that they give."""
    seconds = trial_timeout(cluster) or math.inf
    if probing.process and library.functions and can_fork_checks():
        # The first to start the fork server decides what it loads.
        warm_up(FOR_WORKERS if cluster.get("name") == "local" else FOR_CHECKS)

    def ask(unit: Unit, measure: Measure) -> Shapes:
        study = replace(studies[unit.study], measures={measure.name: measure})
        function = study.model.name if measure is SPECTRUM else measure.name
        # A login node may have no room for a trial that its compute nodes can hold.
        with suppress(TimeoutError, SweepError, MemoryError):
            for repeat in range(REPEATS):
                trial = replace(unit, repeats=[repeat], measures=(measure.name,))
                with suppress(ChildProcessError):
                    if (found := process.call(function, shapes_of, trial, study, seconds)) is not None:
                        return found
        return {}

    with nullcontext(probing.process) if probing.process else closing(CheckProcess()) as process:
        process.use(studies, library)
        for number, study in enumerate(studies):
            # A kernel's matrix is n × n, or else refused.
            needs_size = probing.lengths and not isinstance(study.model, GivenKernel)
            if needs_size and isinstance(model := study.model, FunctionModel):
                for unit, point in _points(study, number):
                    if (key := model.key(point.population, unit.settings[0])) not in model.sizes:
                        model.sizes[key] = ask(unit, SPECTRUM).get(MATRIX, [Axis(point.population.n)])[0].length
        for measure in studies[0].measures.values():
            if isinstance(measure, UserMeasure):
                _probe_measure(measure, studies, probing, ask)
