"""Data that comes as samples or moments: MNIST, EEG, scikit-learn's digits, and the user's files and arrays."""

import hashlib
import json
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from rmtsweep import readers
from rmtsweep.core.arrays import Array
from rmtsweep.core.errors import InputError, unknown
from rmtsweep.core.parameters import Parameter, Values, choice
from rmtsweep.core.streams import stream
from rmtsweep.data.memo import Memo
from rmtsweep.data.mixture import Mixture
from rmtsweep.data.pools import MomentPool, SamplePool
from rmtsweep.data.population import Source, class_sizes, common_parameters

CLASSES = Parameter("classes", "all", "labels kept, joined by +", lambda key, raw: str(raw))


def _label_order(label: str) -> tuple[bool, int, str]:
    """Return a key that sorts whole numbers in numeric order, and then text."""
    numeric = label.removeprefix("-").isdecimal()
    return not numeric, int(label) if numeric else 0, label


def _checksum(names: list[str], arrays: list[Array]) -> str:
    """Hash the contents as read, so that a file that is only saved another way is the same data."""
    digest = hashlib.sha256(json.dumps([names, [array.shape for array in arrays]]).encode())
    for array in arrays:
        digest.update((array + 0.0).astype("<f8", order="C").data)
    return digest.hexdigest()


class Stored(Source):
    options: ClassVar[tuple[str, ...]] = ("path", "preprocess")
    default_classes = "all"
    is_symmetric = False
    # The real target of each sample, for regression.
    targets: Array | None = None

    @abstractmethod
    def read(self, path: Path | None, options: Values) -> readers.Samples | readers.Moments: ...

    def __init__(self, options: Values, seed: int) -> None:
        self.seed = seed
        self.preprocess = choice(["standard", "none"])("data.preprocess", options.get("preprocess", "standard"))
        contents = self.read(Path(options["path"]) if "path" in options else None, options)
        self.pool: SamplePool | MomentPool
        if isinstance(contents, readers.Moments):
            self.names = [str(label) for label in range(len(contents.means))]
            arrays = [contents.means, contents.covariances]
            self.pool, self.counts = MomentPool(contents.means, contents.covariances), None
        else:
            labels = contents.labels
            if options.get("task") == "regression":
                if labels is None:
                    raise InputError("data.task=regression needs targets, and the data has no labels")
                self.targets, self.defaults, labels = labels, {"target": "given"}, None
            labels = np.full(len(contents.x), "0") if labels is None else labels
            self.names = sorted(set(labels.tolist()), key=_label_order)
            self._positions = [np.flatnonzero(labels == name) for name in self.names]
            arrays = [contents.x[rows] for rows in self._positions]
            self.pool, self.counts = SamplePool(arrays), np.array([len(x) for x in arrays])
            self.is_symmetric = len(labels) > 1 and readers.is_symmetric(contents.x)
        self.p = arrays[0].shape[1]
        self.nbytes = sum(array.nbytes for array in arrays)
        hashed = [*arrays, *(() if self.targets is None else [self.targets])]
        if self.is_symmetric and (np.diff(order := np.concatenate(self._positions)) < 0).any():
            # The order of the rows says which column is whose.
            hashed.append(order)
        self.identity = {"preprocess": self.preprocess, "checksum": _checksum(self.names, hashed)}
        self.parameters = (
            *common_parameters(stored=self.counts is not None, p=self.p),
            replace(CLASSES, default=self.default_classes, parse=self._parse_classes),
        )
        self._memo = Memo()

    @classmethod
    def declared(cls) -> tuple[Parameter, ...]:
        return *common_parameters(), CLASSES

    def _parse_classes(self, key: str, raw: object) -> str:
        if not isinstance(raw, str | int) or isinstance(raw, bool):
            raise InputError(f'{key} must be labels joined by +, such as 6+8, not {raw!r}; quote a label such as "no"')
        return "all" if raw == "all" else "+".join(self.names[index] for index in self._chosen(str(raw)))

    def _chosen(self, classes: str) -> list[int]:
        if classes == "all":
            return list(range(len(self.names)))
        chosen: list[int] = []
        # A label may itself hold a +, so the longest run of pieces that is a label is taken each time.
        pieces = classes.split("+")
        while pieces:
            runs = {"+".join(pieces[:end]).strip(): end for end in range(1, len(pieces) + 1)}
            name = next((run for run in reversed(runs) if run in self.names), None)
            if name is None:
                raise unknown("label in grid.classes", pieces[0], self.names)
            if self.names.index(name) in chosen:
                raise InputError(f"grid.classes={classes} names {name} twice")
            chosen.append(self.names.index(name))
            pieces = pieces[runs[name] :]
        return chosen

    def positions(self, values: Values, rows: Sequence[Array]) -> Array:
        """Return where these rows of each chosen class stand in the data as it was given."""
        chosen = zip(self._chosen(values["classes"]), rows, strict=True)
        return np.concatenate([self._positions[index][own] for index, own in chosen])

    def class_count(self, values: Values) -> int:
        return len(self._chosen(values["classes"]))

    def sizes(self, values: Values) -> Array:
        chosen = self._chosen(values["classes"])
        if values["p"] > self.p:
            raise InputError(f"p = {values['p']} is more than the data's {self.p} dimensions")
        if self.preprocess == "standard" and not self._memo.get(
            "varies", tuple(chosen), self.pool.select(chosen).varies
        ):
            raise InputError(f"all samples of grid.classes={values['classes']} are equal, so they cannot be scaled")
        if self.counts is not None and values["n"] == "all":
            if values["imbalance"] != 1:
                raise InputError("grid.n=all keeps the natural proportions; grid.imbalance needs a number for grid.n")
            return self.counts[chosen]
        sizes = class_sizes(values["n"], len(chosen), values["imbalance"])
        for index, size in zip(chosen, sizes, strict=True):
            if self.counts is not None and not values["twin"] and size > self.counts[index]:
                raise InputError(
                    f"grid.n={values['n']} needs {size} samples of class {self.names[index]}, "
                    f"which has {self.counts[index]}"
                )
        return sizes

    def pool_sizes(self, values: Values) -> Array | None:
        return None if self.counts is None or values["twin"] else self.counts[self._chosen(values["classes"])]

    def sample_seconds(self, p: int) -> float:
        return 2e-9 * p

    def working_floats(self, values: Values) -> float:
        """Count the pool as it arrives, as it is held and as it is prepared, and the class moments with their roots."""
        return 3 * self.nbytes / 8 + (4 + 2 * self.class_count(values)) * values["p"] ** 2

    def _prepare(self, classes: str, p: int) -> SamplePool | MomentPool:
        pool = self.pool.select(self._chosen(classes))
        if p < self.p:
            # Orthonormal directions add no spectrum of their own; the factor keeps norms on average.
            directions = np.linalg.qr(stream(self.seed, 0, "projection", {}).standard_normal((p, self.p)).T)[0]
            pool = pool.project(directions * np.sqrt(self.p / p))
        return pool.standardise() if self.preprocess == "standard" else pool

    def prepared(self, values: Values) -> SamplePool | MomentPool:
        key = values["classes"], values["p"]
        return self._memo.get("pool", key, lambda: self._prepare(*key))

    def scale(self, values: Values) -> float | None:
        # The driver asks, and has no use for the pool afterwards.
        return self._prepare(values["classes"], values["p"]).factor if self.preprocess == "standard" else None

    def mixture(self, values: Values) -> Mixture:
        return self.prepared(values).mixture

    def draw(self, values: Values, label: int, size: int, rng: np.random.Generator) -> Iterator[Array]:
        return self.prepared(values).draw(label, size, None if values["n"] == "all" else rng)


class Mnist(Stored):
    name = "mnist"
    summary = "handwritten digits, p = 784; downloaded once, or from the folder data.path"
    default_classes = "6+8"

    def read(self, path: Path | None, options: Values) -> readers.Samples:
        return readers.read_mnist(path)


class Eeg(Stored):
    name = "eeg"
    summary = "the Bonn epilepsy recordings, p = 100; downloaded once, or from data.path"
    default_classes = "2+5"

    def read(self, path: Path | None, options: Values) -> readers.Samples:
        return readers.read_eeg(path)


class Digits(Stored):
    name = "digits"
    summary = "scikit-learn's 8 × 8 digits, p = 64"
    options = ("preprocess",)

    def read(self, path: Path | None, options: Values) -> readers.Samples:
        return readers.read_digits()


class File(Stored):
    name = "file"
    summary = "your own file at data.path: text, NumPy, MATLAB, HDF5, svmlight, ARFF, Parquet, Excel or Matrix Market"
    options = (*Stored.options, *(field.name for field in fields(readers.FileOptions)))

    def read(self, path: Path | None, options: Values) -> readers.Samples | readers.Moments:
        if path is None:
            raise InputError("data=file needs data.path")
        reading = {name: value for name, value in options.items() if name not in Stored.options}
        return readers.read_file(path, readers.FileOptions(**reading))


class InMemory(Stored):
    name = "array"
    summary = "(X, y), an array or a DataFrame, passed from Python as data="
    options = (
        "samples",
        "preprocess",
        "label_column",
        "ignore_columns",
        "keep_columns",
        "samples_in",
        "decimal",
        "task",
    )
    transient = ("samples",)

    def read(self, path: Path | None, options: Values) -> readers.Samples:
        if "samples" not in options:
            raise InputError(
                "data=array takes its samples from Python, and an archive does not keep them; "
                "pass data= again, as in rmtsweep.run(data=(X, y), ...)"
            )
        reading = {name: value for name, value in options.items() if name not in ("samples", "preprocess")}
        return readers.read_memory(options["samples"], readers.FileOptions(**reading))

    def stream_key(self, values: Values) -> dict[str, Any]:
        """Return a file's key, so that a sweep moves from a notebook to the command line with the same numbers."""
        return super().stream_key(values) | {"data": File.name}
