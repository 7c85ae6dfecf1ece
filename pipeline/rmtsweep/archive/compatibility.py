"""Which results may stand in one archive."""

from collections.abc import Collection, Mapping
from typing import Any

from rmtsweep.archive.manifest import Manifest
from rmtsweep.archive.version_1 import gained, is_comparable
from rmtsweep.core.errors import InputError
from rmtsweep.core.interface import options, step
from rmtsweep.core.text import printable

DIFFERENCES = {
    "name": "the data source",
    "checksum": "the contents of the data",
    "numerics": "the version of the draws",
    "streams": "NumPy's random streams",
}


def unlike(what: str, values: tuple[Any, Any], names: tuple[str, str], cure: str = "") -> InputError:
    # Of two hashes, the beginnings are enough.
    held, brought = (str(value)[: 16 if len(str(value)) >= 64 else None] for value in values)
    difference = f"{what}: {held} in {names[0]}, {brought} in {names[1]}{cure}"
    return InputError(printable(f"unlike results are not mixed, and these differ in {difference}"))


def another_archive(location: object = "OLD.zarr") -> str:
    return f"name a new archive, and reuse the finished trials: {options(output='NEW.zarr', reuse=str(location))}"


class OutdatedError(InputError):
    """The archive at `location` has results that today's functions, measures or data would not give.

    `names` has the functions and measures to blame, if only computing again has shown it.
    """

    def __init__(self, location: object, what: str, names: Collection[str] = ()) -> None:
        cure = f"To compute again what depends on it, add {options(replace=True)}. To keep the old results too"
        # An archive at a URL cannot be rebuilt.
        cure = f"{'To go on' if '://' in str(location) else cure}, {another_archive(location)}"
        super().__init__(printable(f"{what}, and unlike results are not mixed. {cure}"))
        self.location, self.names = str(location), set(names)


def outdated(location: object, changed: Collection[str]) -> OutdatedError:
    """Return the error for a run that would mix two definitions of these measures."""
    return OutdatedError(location, f"{location} holds {' and '.join(changed)} under an earlier definition", changed)


def check_same_measures(old: Manifest, new: Manifest, names: tuple[str, str]) -> None:
    """Refuse to merge two definitions of a measure."""
    if changed := changed_measures(old, new):
        kept = [name for name in new.measures if name not in changed]
        cure = f"; merge a copy that has the rest: {step('select', names[1], measures=kept, output='NEW.zarr')}"
        versions = old.measures[changed[0]].version, new.measures[changed[0]].version
        raise unlike(f"the definition of {' and '.join(changed)}", versions, names, cure * bool(kept))


def is_changed(held: object, brought: object) -> bool:
    """Say whether two versions or fingerprints are known to differ."""
    return held != brought and is_comparable(held, brought)


def changed_measures(old: Manifest, new: Manifest) -> list[str]:
    """Name the measures that two manifests have under different definitions."""
    both = [name for name in new.measures if name in old.measures]
    return [name for name in both if is_changed(old.measures[name].version, new.measures[name].version)]


def check_source(held: dict[str, Any], brought: dict[str, Any], names: tuple[str, str], cure: str = "") -> None:
    """Refuse two sources whose identities differ."""
    for key in held | brought:
        if held.get(key) != brought.get(key):
            raise unlike(DIFFERENCES.get(key, f"data.{key}"), (held.get(key), brought.get(key)), names, cure)


def rewritten_sources(old: Manifest, new: Manifest) -> dict[str, dict[str, Any]]:
    """Find the sources that have the settings of a stored one and other contents, by the label of the stored one."""
    before, after = ([one["identity"] for one in side.sources.values()] for side in (old, new))
    return {
        label: brought
        for label, held in old.sources.items()
        for brought in new.sources.values()
        if held["identity"] not in after and brought["identity"] not in before and brought["config"] == held["config"]
    }


def differing_inputs(held: Mapping[str, str], brought: Mapping[str, str]) -> list[str]:
    """Name the files and objects that a function has used in two versions."""
    return sorted(name for name in held.keys() & brought.keys() if held[name] != brought[name])


def _check_inputs(function: str, old: Manifest, new: Manifest, names: tuple[str, str]) -> None:
    """Refuse a function that has depended on different things in two archives.

    A merge cannot call it, so both must have a record.
    """
    cure = f"check each with {step('run', functions=f'FILE.py:{function}', output='ARCHIVE')}, and merge again"
    if function not in old.inputs or function not in new.inputs:
        raise InputError(f"{names[0]} and {names[1]} may hold two versions of your function {function}; {cure}")
    if differing := differing_inputs(old.inputs[function], new.inputs[function]):
        said = f"your function {function} used another {' and '.join(differing)} in {names[0]} than in {names[1]}"
        raise InputError(printable(f"unlike results are not mixed, and {said}. If that changes no result, {cure}"))


def check_compatible(old: Manifest, new: Manifest, names: tuple[str, str], *, merging: bool = False) -> None:
    """Refuse to mix unlike results, naming the difference. `names` says where each comes from.

    A run brings another source or model only by asking to compare them, since it may just have the wrong archive.
    """
    for key in old.identity | new.identity:
        if old.identity.get(key) != new.identity.get(key):
            raise unlike(DIFFERENCES.get(key, key), (old.identity.get(key), new.identity.get(key)), names)
    if old.grid.dim("data") or new.grid.dim("data"):
        for label, brought in rewritten_sources(old, new).items():
            check_source(old.sources[label]["identity"], brought["identity"], names)
    else:
        [held], [brought] = ([one["identity"] for one in side.sources.values()] for side in (old, new))
        if held["name"] == brought["name"]:
            check_source(held, brought, names)
        elif not merging:
            both = options(data=[held["name"], brought["name"]])
            check_source(held, brought, names, f"; to compare them, ask for {both}")
    models = old.names("model"), new.names("model")
    if not (merging or old.grid.dim("model") or new.grid.dim("model")) and models[0] != models[1]:
        raise unlike("the model", models, names, f"; to compare them, ask for {options(model=list(models))}")
    for name in old.functions.keys() & new.functions.keys():
        fingerprints = old.functions[name], new.functions[name]
        if name not in old.measures and is_changed(*fingerprints):
            raise unlike(f"the code of your function {name}", fingerprints, names)
        if merging and not is_changed(*fingerprints):
            _check_inputs(name, old, new, names)
    for one, other, name in ((old, new, names[0]), (new, old, names[1])):
        for dim in one.declared.keys() & other.path_values.keys():
            raise InputError(f"{dim} is an {one.declared[dim].long_name} in {name}, so it cannot be a measure's too")
        for key, value in gained(one).items():
            is_users = key in one.declared and one.declared[key].user and one.grid.values[key] != (value,)
            if is_users and key in other.declared and not other.declared[key].user:
                raise InputError(f"{key} is an {one.declared[key].long_name} in {name}, so it cannot be a built-in too")
