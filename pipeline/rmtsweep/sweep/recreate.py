"""The sweeps behind an archive's trials, from its manifest and from the data and functions that the user supplies."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from rmtsweep.archive.compatibility import check_compatible, check_source
from rmtsweep.archive.configs import FILE_KEYS, Section, config_of, with_path, with_sources
from rmtsweep.archive.location import Location
from rmtsweep.archive.manifest import Manifest, Request
from rmtsweep.checks.process import CheckProcess
from rmtsweep.checks.shapes import Probing
from rmtsweep.config.arguments import Arguments
from rmtsweep.core.errors import InputError
from rmtsweep.core.grid import Grid
from rmtsweep.core.interface import either, options
from rmtsweep.core.parameters import listed
from rmtsweep.sweep.definition import Inherited, Sweep, build_sweep
from rmtsweep.sweep.manifest import manifest_of
from rmtsweep.sweep.parts import FUNCTION_KEYS, Sources, function_parameters, identity_of
from rmtsweep.user.library import Library, is_reference

Config = Mapping[str, Any]
SUPPLIED = (*FILE_KEYS, *FUNCTION_KEYS, "samples")


def only_resupplies(arguments: Arguments) -> bool:
    """Say whether the overrides give no more than where to run, and where the data and the functions are."""
    rest = arguments.keys - {f"data.{key}" for key in SUPPLIED}
    return all(key.partition(".")[0] in ("cluster", "functions") for key in rest)


def _sections(config: Config, group: str = "data") -> list[Section]:
    holders = (config, *(config.get("cases") or ()))
    return [section for holder in holders if group in holder for section in listed(holder[group])]


def function_slots(config: Config) -> list[Any]:
    """Return every value of a config that may name a function."""
    slots = [
        values.get(name) for values in (config["grid"], *(config.get("cases") or ())) for name in function_parameters()
    ]
    sections = [*_sections(config), *_sections(config, "model")]
    slots += [config["measures"], *(section.get(key) for section in sections for key in FUNCTION_KEYS)]
    return [value for slot in slots for value in listed(slot)]


def check_harmless(config: Config, location: Location) -> None:
    """Refuse an archive's config that names code to load. It may only name functions."""
    if any(map(is_reference, function_slots(config))):
        raise InputError(f"{location} names code to load, which no archive written by rmtsweep does")


def located(config: Config, location: Location) -> dict[str, Any]:
    """Return an archive's config with paths that can be opened."""
    check_harmless(config, location)
    kept = {
        key: config[key] for key in ("data", "model", "cases", "grid", "repeats", "seed", "measures") if key in config
    }
    return with_sources(kept, lambda section: with_path(section, location.locate))


def check_supplied(config: Config, library: Library, manifest: Manifest, location: Location) -> None:
    names = [library.name(value) for value in function_slots(config)]
    if missing := [name for name in manifest.functions if name in names and name not in library.functions]:
        references = [f"FILE.py:{name}" for name in missing]
        typed = options(functions=references if len(missing) > 1 else references[0])
        supplied = either(typed, f"functions=[{', '.join(missing)}]")
        cure = f"supply {'them' if len(missing) > 1 else 'it'} again with {supplied}"
        raise InputError(f"{location} uses your function {' and '.join(missing)}; {cure}")


class Recreator:
    """A builder of an archive's sweeps. Of a supplied experiment file it takes only the data and the functions.

    They must be the archive's, unless it is `for_run`, since a run deals with edits itself.
    """

    def __init__(
        self,
        manifest: Manifest,
        location: Location,
        supplied: Arguments,
        process: CheckProcess | None = None,
        *,
        for_run: bool = False,
    ) -> None:
        if not only_resupplies(supplied):
            raise InputError(
                "only the data's files and function, and functions, can be supplied; the rest is the archive's"
            )
        self._manifest, self._location, self._process, self._for_run = manifest, location, process, for_run
        stand_in = {"data": {"name": "array" if "data.samples" in supplied.keys else "gmm"}, "grid": {}, "measures": []}
        self.config = supplied.compose(None if supplied.file else stand_in | {"model": {"name": "random_features"}})
        self.sources = Sources(Library(self.config.get("functions")))
        for value in function_slots(self.config):
            self.sources.library.name(value)

    def _candidates(self, stored: Section) -> Iterator[Section]:
        """Yield a stored source with what each supplied one offers it. Among several, it may need none of that."""
        offers = [{key: one[key] for key in SUPPLIED if one.get(key) is not None} for one in _sections(self.config)]
        offers = [offer for offer in offers if offer]
        yield from (stored | offer for offer in offers)
        if not offers or len(self._manifest.sources) > 1:
            yield stored

    def _section(self, stored: Section, identity: dict[str, Any]) -> Section:
        """Return the section that says where a stored source is now. One with the archive's contents comes first."""
        errors, is_rewritten = [], False
        for section in self._candidates(stored):
            try:
                check_supplied(
                    {"data": section, "grid": {}, "measures": []}, self.sources.library, self._manifest, self._location
                )
                found = identity_of(self.sources.get(section, self._manifest.identity["seed"])[0])
                is_rewritten = section == stored
                check_source(identity, found, (str(self._location), "what is supplied"))
                return section
            except InputError as error:
                errors.append(error)
        if is_rewritten and self._for_run:
            return stored
        raise errors[-1]

    def sweep(self, request: Request, *, lengths: bool = True) -> Sweep:
        """Return a request's sweep."""
        manifest, location = self._manifest, self._location
        check_harmless(config_of(manifest, request), location)
        own, sources = with_sources(manifest.config, lambda section: with_path(section, location.locate)), {}
        for label in set(request.grid.values["data"]):
            stored = with_path(manifest.sources[label]["config"], location.locate)
            sources[label] = {"config": self._section(stored, manifest.sources[label]["identity"])}
        config = config_of(replace(manifest, sources=sources, config=own), request)
        check_supplied(config, self.sources.library, manifest, location)
        inherited, probing = Inherited([*config["grid"], "cases"]), Probing(manifest.measures, lengths, self._process)
        sweep = build_sweep(
            config | {"cluster": self.config["cluster"]}, self.sources, inherited, manifest.grid.values, probing
        )
        if not self._for_run:
            check_compatible(manifest, manifest_of(sweep, location), (str(location), "what is supplied"))
        return sweep

    def at(self, values: Mapping[str, Any], measures: tuple[str, ...]) -> Sweep:
        """Return the sweep of the one point that has these values."""
        own = {
            name: (value,) for name, value in values.items() if name != "case" or not self._manifest.is_labelled(name)
        }
        return self.sweep(Request(Grid(own, ()), 1, measures), lengths=False)
