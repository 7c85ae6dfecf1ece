"""Creating, resuming, growing and merging archives: one routine."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from rmtsweep.archive import chunks, path_cells, schema, status, swap
from rmtsweep.archive.audit import Findings, audit
from rmtsweep.archive.building import Hold, anchored, building
from rmtsweep.archive.compatibility import OutdatedError, another_archive, check_compatible, check_same_measures
from rmtsweep.archive.configs import moved
from rmtsweep.archive.copying import Origin, matching_points
from rmtsweep.archive.edits import Edits, Policy
from rmtsweep.archive.location import Location
from rmtsweep.archive.manifest import Manifest, Request
from rmtsweep.archive.reader import Archive, find
from rmtsweep.archive.union import Union, latest_of_each
from rmtsweep.archive.withdrawal import withdrawn
from rmtsweep.archive.writer import Writer
from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError, SweepError
from rmtsweep.core.grid import Grid, check_size
from rmtsweep.core.interface import step
from rmtsweep.core.variables import finished


def _others(location: Location, archives: Sequence[Archive]) -> list[Archive]:
    return [one for one in archives if (one.location.path or one.location) != (location.path or location)]


def _wanted(manifest: Manifest, requests: Sequence[Request], held: Mapping[str, Array]) -> dict[str, Array]:
    """Return the cells that these requests ask for and that are not finished."""
    asked = status.asked(replace(manifest, requests=tuple(requests)))
    return {name: mask & ~finished(held[name]) for name, mask in asked.items()}


def _without_defaults(grid: Grid, new: Manifest, old: Manifest) -> Grid:
    """Drop the parameters that a later release has brought, where they have their default and so change nothing."""
    unknown = {name for name in grid.values if name not in old.declared and not grid.dim(name)}
    idle = {name for name in unknown if grid.values[name] == (new.declared[name].fill,)}
    return replace(grid, values={name: values for name, values in grid.values.items() if name not in idle})


class Update:
    """The state that a location will have once it takes in sweeps, or other archives. Making one writes nothing.

    `asked` has the manifest of each sweep. All of a `merged` archive is taken in, and of a `reused` one only the
    results that are asked for and that no edit has outdated. A `nearby` one is reused if it suits and has some that
    are lacking. With the lock's `hold`, the update can begin.
    """

    def __init__(
        self,
        location: Location,
        asked: Sequence[Manifest] = (),
        *,
        merged: Sequence[Archive] = (),
        reused: Sequence[Archive] = (),
        nearby: Sequence[Archive] = (),
        policy: Policy | None = None,
        hold: Hold | None = None,
    ) -> None:
        self.location, self.existing, self.tipped = location, find(location), 0
        self._hold = anchored(location, hold) if hold and self.existing else hold
        self._lock, self._merged, self._named = hold, _others(location, merged), _others(location, reused)
        self._asked, self._nearby, self._policy = asked, _others(location, nearby), policy or Policy()
        self.archives = [*([self.existing] if self.existing else []), *self._merged]
        parts = [moved(one.manifest, one.location, location) for one in self.archives]
        names = [str(one.location) for one in self.archives]
        # The measures whose cells stay under another definition than the one asked for, and the cells of each that go.
        self.outdated, self.replaced = list[str](), dict[str, int]()
        if self.existing and (edits := self.edits(self.existing)):
            parts[0] = self._take_in(edits, parts[0])
        for index, part in enumerate(parts):
            for earlier, name in zip(parts[:index], names, strict=False):
                check_compatible(earlier, part, (name, names[index]), merging=True)
                check_same_measures(earlier, part, (name, names[index]))
        lent = [(self.edits(one).renewed(), str(one.location)) for one in self._named]
        for part, name in [*zip(parts, names, strict=True), *lent]:
            self._check_suits(part, name)
        self._union = Union([*parts, *asked], [*names, *["this run"] * len(asked)])
        union, own = self._union.manifest, [request for [request] in self._union.requests[len(parts) :]]
        if self.existing and own and union.repeats > own[-1].repeats:
            union = withdrawn(union, parts[0], self.findings[0], self._union.requests[0], own)
        if any(values != union.path_values[dim] for one in asked for dim, values in one.path_values.items()):
            raise SweepError(f"another run has just changed {location}; run the same command again")
        self.manifest = self._laid_out(union)
        # Those of the sweeps, in the archive's terms, with the counts that a rule `until` has reached.
        self.requests = [latest_of_each([*union.requests, request])[-1] for request in own]

    def edits(self, archive: Archive) -> Edits:
        held = moved(archive.manifest, archive.location, self.location)
        return Edits.between(held, self._asked, self._policy, archive.location)

    def _check_suits(self, part: Manifest, name: str) -> None:
        for sweep in self._asked:
            check_compatible(part, sweep, (name, "this run"))

    def _take_in(self, edits: Edits, part: Manifest) -> Manifest:
        """Return the existing archive's manifest after the edits. What has never given a result may change freely."""
        lost = edits.lost(self.findings[0])
        if lost and self._policy.replaces and self.location.path:
            self.replaced, self.findings[0] = lost, edits.remaining(self.findings[0])
        elif lost:
            # The old values of a measure can stay beside the new ones of others.
            self.outdated = sorted(edits.names & lost.keys())
            edits = replace(edits, names=edits.names.difference(self.outdated))
            if edits.lost(self.findings[0]):
                self._check_suits(edits.renewed(), str(self.location))
                raise OutdatedError(self.location, f"{edits} changed since {self.location} was computed")
        return edits.renewed()

    def _laid_out(self, union: Manifest) -> Manifest:
        old, is_local = self.existing.manifest if self.existing else None, self.location.path is not None
        fewer = step("select", self.location, repeats=10, output="NEW.zarr")
        cure = f"split the sweep, or leave out repeats, as in {fewer}"
        longest = max(map(len, union.path_values.values()), default=1)
        check_size(union.grid.size * max(union.repeats, 1) * longest, "the union of these grids", cure)
        # A local merge is built aside, so that a refusal leaves nothing behind, and a replacement so that a kill leaves
        # all of the old cells or none. Fewer repeats need other chunks.
        prefers_new = old is None or (is_local and bool(self._merged or self.replaced or union.repeats < old.repeats))
        self.in_place = old is not None and not prefers_new and chunks.is_appendable(old, union)
        if old is not None and not self.in_place and not is_local:
            raise InputError(
                f"{self.location} is no local folder, so only repeats, measures and like cases can be added to it; "
                + another_archive(self.location)
            )
        manifest = chunks.appended(union, old) if old is not None and self.in_place else chunks.laid_out(union, old)
        names, held = schema.arrays(manifest).keys(), self.existing.specs.keys() if self.existing else set()
        schema.check_case(names, held)
        if is_local:
            swap.check_room(self.location, names - held)
        return manifest

    @cached_property
    def findings(self) -> list[Findings]:
        """The audit of each of `archives`."""
        return [audit(archive) for archive in self.archives]

    @cached_property
    def _origins(self) -> list[Origin]:
        origins = []
        for archive, findings, grid in zip(self.archives, self.findings, self._union.grids, strict=False):
            points = np.full(self.manifest.grid.size, -1)
            points[self.manifest.grid.offsets(grid)] = np.arange(grid.size)
            origins.append(Origin(archive, findings, points))
        return origins

    def _lender(self, archive: Archive) -> Origin:
        found = self.edits(archive).remaining(audit(archive))
        return Origin(archive, found, matching_points(archive.manifest, found.statuses, self.manifest))

    def _suitable(self) -> Iterator[Archive]:
        """Yield the nearby archives that share a point with this one, which is known without reading their results."""
        for archive in self._nearby:
            with suppress(InputError):
                self._check_suits(self.edits(archive).renewed(), "")
                if (matching_points(archive.manifest, {}, self.manifest) >= 0).any():
                    yield archive

    @cached_property
    def _gathered(self) -> tuple[dict[str, Array], list[Origin]]:
        """The statuses that the cells will have before anything is computed, and the archives that lend some."""
        manifest, statuses = self.manifest, status.blank(self.manifest)
        held = {name: path_cells.none_held(manifest, name) for name in statuses if manifest.path_dims([name])}

        def take(origin: Origin, wanted: Mapping[str, Array]) -> bool:
            is_useful = False
            for name, cells in statuses.items():
                for here, there in origin.pairs(manifest, name, wanted[name]):
                    cells[there] = origin.findings.statuses[name][here]
                    if name in held:
                        held[name][there] |= origin.held(manifest, name, here)
                        cells[there] = path_cells.settled(
                            cells[there], held[name][there], path_cells.asked(manifest, name, there)
                        )
                    is_useful = True
            return is_useful

        for origin in self._origins:
            take(origin, {name: ~finished(cells) for name, cells in statuses.items()})
        lenders = [self._lender(archive) for archive in self._named]
        for lender in lenders:
            take(lender, _wanted(manifest, self.requests, statuses))
        for archive in self._suitable():
            wanted = _wanted(manifest, self.requests, statuses)
            if not any(mask.any() for mask in wanted.values()):
                break
            if take(lender := self._lender(archive), wanted):
                lenders.append(lender)
        return statuses, lenders

    def statuses(self) -> dict[str, Array]:
        """Return the statuses that the cells will have before anything is computed."""
        return self._gathered[0]

    @property
    def reused(self) -> list[Archive]:
        return [lender.archive for lender in self._gathered[1]]

    @property
    def needed(self) -> bool:
        """Whether there is something to write even if there is nothing to compute."""
        if not (self.existing and self.in_place) or self._merged or self.reused:
            return True
        old, new = self.existing.manifest, self.manifest
        new = replace(new, grid=_without_defaults(new.grid, new, old))
        if not (old.closed and self.findings[0].sound) or self.existing.specs != schema.arrays(new):
            return True
        asked_before, asked_now = status.asked(old), status.asked(new)
        is_withdrawn = any((mask & ~asked_now[name]).any() for name, mask in asked_before.items())
        # Where a request for further inner values is withdrawn, cells that lacked them are finished.
        is_withdrawn |= any(own.path_values and own not in new.requests for own in old.requests)
        return is_withdrawn or any(
            getattr(old, name) != getattr(new, name) for name in ("functions", "inputs", "measures", "grid")
        )

    def note_inputs(self, inputs: Mapping[str, dict[str, str]]) -> None:
        """Record what the user's functions have been seen to depend on, once they have passed their check."""
        self.manifest = replace(self.manifest, inputs=self.manifest.inputs | dict(inputs))

    def as_held(self, request: Request) -> Request:
        """Return a request in the terms of the archive as it is, where no update is `needed`."""
        assert self.existing
        return replace(request, grid=_without_defaults(request.grid, self.manifest, self.existing.manifest))

    def begin(self, run: dict[str, Any]) -> Writer:
        """Bring the archive to its new shape, with all that is finished in it, and record the run."""
        assert self._lock and self._hold
        lent = [one for archive in self.reused for one in archive.manifest.runs if one not in self.manifest.runs]
        manifest = replace(self.manifest, runs=(*self.manifest.runs, *lent, run))
        if self.existing and self.in_place:
            archive = Archive(self.location, self.location.store(), self.existing.manifest)
            writer = Writer(archive, dict(self.findings[0].statuses), self._hold)
            writer.append(manifest, self.findings[0])
            self.tipped = sum(origin.copy(writer) for origin in self._origins[1:])
        else:
            self._hold()
            with building(self.location, manifest, self._lock, self.existing) as writer:
                self.tipped = sum(origin.copy(writer) for origin in self._origins)
        self.reuse(writer, self.requests)
        return writer

    def reuse(self, writer: Writer, requests: Sequence[Request]) -> None:
        """Copy what these requests lack from the reused archives."""
        for lender in self._gathered[1]:
            lender.copy(writer, _wanted(writer.manifest, requests, writer.statuses))
