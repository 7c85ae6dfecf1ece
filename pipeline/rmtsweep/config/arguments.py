"""What a user gave a command: an experiment file, overrides and keyword settings. Layers above use only this."""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from rmtsweep.config import overrides, packaged, user_file
from rmtsweep.config.layers import experiment_of, from_python, interpolated, merge
from rmtsweep.core.errors import InputError


def _is_file(word: str) -> bool:
    return word.lower().endswith(user_file.SUFFIXES) and ("=" not in word or Path(word).is_file())


class Arguments:
    """`options` has the built-in names in the groups `data` and `model`; `parameters` has those under `grid`.

    `file` is the experiment file and `experiment` the packaged experiment, if one is named. `keys` has the dotted
    keys that the overrides and the settings set, such as "grid.n", "data.path" and "repeats".
    """

    def __init__(
        self,
        words: Sequence[str],
        settings: Mapping[str, Any],
        config_dir: str | os.PathLike[str] | None,
        options: Mapping[str, Collection[str]],
        parameters: Collection[str],
    ) -> None:
        files = [word for word in words if _is_file(word)]
        if len(files) > 1:
            raise InputError(f"give one experiment file, not {len(files)}; one can name the other in its defaults list")
        self.words, self.file, self._parameters = list(words), Path(files[0]) if files else None, list(parameters)
        typed = [overrides.parse([word for word in words if word not in files]), from_python(settings)]
        self._layers = [*(user_file.layers(self.file) if self.file else ()), *typed]
        self.experiment: str | None = experiment_of(self._layers)
        self.keys = {
            dotted
            for layer in typed
            for key, value in layer.items()
            for dotted in ([f"{key}.{inner}" for inner in value] if isinstance(value, dict) else [key])
        }

    def compose(self, archived: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """The config, over the packaged base or over an archive's config. That one is never interpolated."""
        if archived is None:
            return interpolated(merge(packaged.composed(self.experiment), self._layers, self._parameters))
        return merge({"cluster": packaged.section("cluster", "local"), **archived}, self._layers, self._parameters)
