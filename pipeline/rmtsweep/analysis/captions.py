"""What a table or a figure says of the data and the settings behind it, so that it can stand alone."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import PurePosixPath

import xarray as xr

from rmtsweep.analysis.points import Labelled, axes_of, is_numeric, manifest_of, measure_of, setting, spelled, tied_to

# These are named even at their defaults.
_ALWAYS = ("n", "p", "classes", "activation", "target", "target_noise", "n_test", "labelled")


def unused_parameters(sources: Collection[str], models: Collection[str]) -> set[str]:
    """Return the parameters of the other built-in sources and models. Where a name is unknown, its group has none."""
    # The catalogue imports every model, which opening an archive has no need of.
    from rmtsweep.trial.catalogue import MODELS, SOURCES

    of_sources = {name: source.declared() for name, source in SOURCES.items()}
    of_models = {name: model({}).parameters for name, model in MODELS.items()}
    names: set[str] = set()
    for given, declared in ((sources, of_sources), (models, of_models)):
        if given and set(given) <= declared.keys():
            own = {parameter.name for name in given for parameter in declared[name]}
            names |= {parameter.name for each in declared.values() for parameter in each} - own
    return names


def origin(dataset: xr.Dataset) -> dict[str, str]:
    """Return the seed, and the data and the model where the archive has one of each."""
    manifest = manifest_of(dataset)
    single = [key for key in ("data", "model") if len(set(manifest.grid.values[key])) == 1]
    named = {key: manifest.names(key) for key in single if key not in dataset.coords}
    if "data" in named:
        options = {key: value for key, value in manifest.sources[named["data"]]["config"].items() if key != "name"}
        options |= {key: PurePosixPath(options[key]).name for key in ("path", "labels") if key in options}
        named |= {f"data.{key}": str(value) for key, value in options.items()}
    return dict(sorted(named.items())) | {"seed": str(manifest.identity["seed"])}


def notable_names(dataset: xr.Dataset) -> list[str]:
    """List the coordinates that a caption names: all but those that the archive left at their default."""
    manifest = manifest_of(dataset)
    defaults = {name for name, values in manifest.grid.values.items() if values == (manifest.declared[name].fill,)}
    plain = defaults - {*manifest.grid.axes, *_ALWAYS}
    return [name for name in map(str, dataset.coords) if name not in plain]


def fixed_settings(data: Labelled, names: Iterable[str]) -> dict[str, str]:
    """Return the word for each of these coordinates that has been narrowed to one value."""
    words = {name: spelled(data, name)[0] for name in names if name in data.coords and not data[name].ndim}
    return {name: word for name, word in words.items() if word}


def own_settings(source: Mapping[str, str], data: Labelled, names: Iterable[str]) -> dict[str, str]:
    """Return the origin and the fixed settings, without those that its one source or its one model does not have."""
    settings = {**source, **fixed_settings(data, names)}
    # The label of a source starts with its name.
    others = unused_parameters(settings.get("data", "").split()[:1], settings.get("model", "").split()[:1])
    order = sorted(settings, key=lambda name: (name != "case", not name.startswith(("data", "model"))))
    return {name: settings[name] for name in order if name not in others}


def settings_text(settings: Mapping[str, str]) -> str:
    """Join settings into one line, leaving out what a case's label has said already."""
    said = settings.get("case", "").split()
    texts = {name: setting(name, word) for name, word in settings.items()}
    return ", ".join(text for name, text in texts.items() if name == "case" or text not in said)


def settings_of(dataset: xr.Dataset, variables: Iterable[str]) -> dict[str, str]:
    """Return the origin and the fixed settings, without the parameters of measures that these variables are not of."""
    from rmtsweep.trial.catalogue import MEASURES

    shown, idle = {measure_of(dataset, name) for name in variables if name in dataset}, set[str]()
    if shown and shown <= MEASURES.keys():
        idle = {one.name for measure in MEASURES.values() for one in measure.parameters}
        idle -= {one.name for name in shown for one in MEASURES[name].parameters}
        idle -= {name for name, declared in manifest_of(dataset).declared.items() if declared.user}
    return own_settings(origin(dataset), dataset, [name for name in notable_names(dataset) if name not in idle])


def meanings(data: Labelled, dim: str) -> list[str]:
    """Say what each label of a dimension such as `case` stands for. That is empty where the label says so itself."""
    sentences, names = [], [] if is_numeric(data, dim) else tied_to(data, dim)
    for position, label in enumerate(spelled(data, dim) if names else ()):
        own = own_settings({}, data.isel({dim: position}), [dim, *names])
        settings = [setting(name, word) for name, word in own.items() if name != dim]
        sentences.append(
            "" if set(settings) <= set(label.split()) else f"{setting(dim, label)} has {', '.join(settings)}."
        )
    return sentences


def explain_labels(data: Labelled) -> list[str]:
    return [sentence for dim in axes_of(data) for sentence in meanings(data, dim) if sentence]
