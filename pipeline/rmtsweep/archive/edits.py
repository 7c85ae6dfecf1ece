"""What has been edited since an archive was written, and which of its cells depend on that."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rmtsweep.archive.audit import Findings
from rmtsweep.archive.compatibility import changed_measures, is_changed, rewritten_sources
from rmtsweep.archive.configs import FILE_KEYS
from rmtsweep.archive.manifest import Manifest
from rmtsweep.core.arrays import Array
from rmtsweep.core.variables import PENDING, finished


def points_using(manifest: Manifest, function: str, ignored: Collection[str] = ()) -> Array:
    """Mark the points whose source, model or parameters name a function, but for the `ignored` parameters."""
    grid = manifest.grid
    marks = np.zeros(grid.shape or 1, bool)
    for name in grid.values.keys() - set(ignored):
        own = [manifest.sources[one]["identity"].values() if name == "data" else [one] for one in grid.values[name]]
        marks |= grid.spread(name, np.array([function in words for words in own]))
    return marks.ravel()


@dataclass(frozen=True)
class Policy:
    """How a run treats edits.

    It `replaces` the results that they have outdated, or else is refused. `differing` has, for each archive's location,
    the functions and measures that have not given its stored results again. `ignores` has, for a measure, the
    parameters that take a function and that it is known not to depend on.
    """

    replaces: bool = False
    differing: dict[str, set[str]] = field(default_factory=dict)
    ignores: Mapping[str, Collection[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Edits:
    """The functions and measures, by their `names`, and the `sources` that a run has in another version than `held`."""

    held: Manifest
    asked: Sequence[Manifest]
    names: frozenset[str]
    sources: dict[str, dict[str, Any]]
    policy: Policy

    @classmethod
    def between(cls, held: Manifest, asked: Sequence[Manifest], policy: Policy, location: object) -> "Edits":
        names, sources = set(policy.differing.get(str(location), ())), dict[str, Any]()
        for new in asked:
            both = held.functions.keys() & new.functions.keys()
            names.update(name for name in both if is_changed(held.functions[name], new.functions[name]))
            names.update(changed_measures(held, new))
            sources |= rewritten_sources(held, new)
        return cls(held, asked, frozenset(names), sources, policy)

    def __bool__(self) -> bool:
        return bool(self.names or self.sources)

    def __str__(self) -> str:
        configs = [one["config"] for one in self.sources.values()]
        files = [" or ".join(one[key].rpartition("/")[2] for key in FILE_KEYS if key in one) for one in configs]
        return " and ".join([*sorted(self.names), *(names or "the data" for names in files)])

    def points(self, measure: str) -> Array:
        """Mark the points of the archive at which a measure depends on something that was edited."""
        grid = self.held.grid
        marks = np.full(grid.shape or 1, measure in self.names)
        marks = (marks | grid.spread("data", np.isin(grid.values["data"], list(self.sources)))).ravel()
        for name in self.names & self.held.functions.keys():
            marks |= points_using(self.held, name, self.policy.ignores.get(measure, ()))
        return marks

    def _cells(self, measure: str) -> Array:
        return self.points(measure).repeat(self.held.columns(measure))

    def lost(self, findings: Findings) -> dict[str, int]:
        """Count, for each measure that has some, the cells whose results no longer hold."""
        counts = {}
        for name, statuses in findings.statuses.items() if self else ():
            has_values = finished(statuses) | (name in findings.held and findings.held[name].any(axis=1))
            counts[name] = int((has_values & self._cells(name)).sum())
        return {name: count for name, count in counts.items() if count}

    def remaining(self, findings: Findings) -> Findings:
        """Return the findings of an audit, with those cells pending."""
        statuses, held = dict(findings.statuses), dict(findings.held)
        for name in statuses if self else ():
            statuses[name] = np.where(cells := self._cells(name), np.uint8(PENDING), statuses[name])
            if name in held:
                held[name] = held[name] & ~cells[:, None]
        return replace(findings, statuses=statuses, held=held)

    def renewed(self) -> Manifest:
        """Return the archive's manifest under the run's definitions, which holds once those cells are gone."""
        held = self.held
        if not self:
            return held
        newest = {name: stored for one in self.asked for name, stored in one.measures.items() if name in self.names}
        measures = {name: newest.get(name, stored) for name, stored in held.measures.items()}
        kept = [stored for name, stored in held.measures.items() if name not in newest]
        dims = {dim for stored in kept for variable in stored.variables for dim in variable.dims}
        fingerprints = {name: digest for one in self.asked for name, digest in one.functions.items()}
        # A request for an argument that the function has lost could never be finished. Its other results stay.
        arguments = {
            name for name, one in held.declared.items() if one.user and one.long_name.split()[-1] in self.names
        }
        gone = arguments.difference(*(one.declared for one in self.asked))
        requests = [
            one for one in held.requests if all(one.grid.values[key] == (held.declared[key].fill,) for key in gone)
        ]
        return replace(
            held,
            sources=held.sources | self.sources,
            functions=held.functions | {name: fingerprints[name] for name in self.names & fingerprints.keys()},
            inputs={name: own for name, own in held.inputs.items() if name not in self.names},
            measures=measures,
            lengths={dim: bounds for dim, bounds in held.lengths.items() if dim in dims},
            requests=tuple(requests),
        )
