"""What a table or a figure says of the data and the settings behind it, so that it can stand alone."""

from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath

import xarray as xr

from rmtsweep.analysis.ownership import foreign
from rmtsweep.analysis.points import Labelled, axes_of, carried, is_numeric, manifest_of, setting, spelled

# These are named even at their defaults.
_ALWAYS = ("n", "p", "classes", "activation", "target", "target_noise", "n_test")


def origin(dataset: xr.Dataset) -> dict[str, str]:
    """The data and the model, where the archive has one of each, and the seed."""
    manifest = manifest_of(dataset)
    single = [key for key in ("data", "model") if len(set(manifest.grid.values[key])) == 1]
    named = {key: manifest.names(key) for key in single if key not in dataset.coords}
    if "data" in named:
        options = {key: value for key, value in manifest.sources[named["data"]]["config"].items() if key != "name"}
        if "path" in options:
            options["path"] = PurePosixPath(options["path"]).name
        named |= {f"data.{key}": str(value) for key, value in options.items()}
    return dict(sorted(named.items())) | {"seed": str(manifest.identity["seed"])}


def notable(dataset: xr.Dataset) -> list[str]:
    """The coordinates that are named where they have one value: all but those that the archive left at its default."""
    manifest = manifest_of(dataset)
    defaults = {name for name, values in manifest.grid.values.items() if values == (manifest.declared[name].fill,)}
    plain = defaults - {*manifest.grid.axes, *_ALWAYS}
    return [name for name in map(str, dataset.coords) if name not in plain]


def fixed(data: Labelled, names: Iterable[str]) -> dict[str, str]:
    """The word for each of these that has been narrowed to one value."""
    words = {name: spelled(data, name)[0] for name in names if name in data.coords and not data[name].ndim}
    return {name: word for name, word in words.items() if word}


def stated(source: Mapping[str, str], data: Labelled, names: Iterable[str]) -> dict[str, str]:
    """An `origin` and the `fixed` settings, without those that its one source or its one model does not have."""
    settings = {**source, **fixed(data, names)}
    # The label of a source starts with its name.
    others = foreign(settings.get("data", "").split()[:1], settings.get("model", "").split()[:1])
    order = sorted(settings, key=lambda name: (name != "case", not name.startswith(("data", "model"))))
    return {name: settings[name] for name in order if name not in others}


def listed(settings: Mapping[str, str]) -> str:
    """Without what a case's label has said already."""
    said = settings.get("case", "").split()
    texts = {name: setting(name, word) for name, word in settings.items()}
    return ", ".join(text for name, text in texts.items() if name == "case" or text not in said)


def caption(dataset: xr.Dataset) -> str:
    return listed(stated(origin(dataset), dataset, notable(dataset)))


def meanings(data: Labelled) -> list[str]:
    """What each label of a dimension such as `case` stands for, unless it says so itself."""
    sentences = []
    for dim in axes_of(data):
        names = [] if is_numeric(data, dim) else carried(data, dim)
        for position, label in enumerate(spelled(data, dim) if names else ()):
            own = stated({}, data.isel({dim: position}), [dim, *names])
            settings = [setting(name, word) for name, word in own.items() if name != dim]
            if not set(settings) <= set(label.split()):
                sentences.append(f"{setting(dim, label)} has {', '.join(settings)}.")
    return sentences
