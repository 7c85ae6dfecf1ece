"""What the tests of archives share."""

import json
import time
import zipfile
from pathlib import Path

import numpy as np

import rmtsweep
from rmtsweep.archive import status
from rmtsweep.archive.location import Location
from rmtsweep.archive.reader import Archive, read
from rmtsweep.archive.schema import is_own_file
from rmtsweep.archive.writer import Writer
from rmtsweep.cli import main
from tests.archive import plain

KERNEL = ["grid.p=4", "grid.mean_gap=3", "repeats=2"]
# The model with the fewest parameters, and so the fewest files. `bayes` is a second measure of one variable.
SMALL = ["model=sample_covariance", "grid.p=3", "grid.mean_gap=1", "measures=[spectrum,bayes]"]


def command(path, *words):
    return ["run", "cluster=serial", *map(str, words), "-o", str(path)]


def run(path, *words):
    assert main(command(path, *words)) == 0
    return path


def unpack(name, path):
    """An archive as the first release wrote it. The zips are never written again."""
    with zipfile.ZipFile(Path(__file__).with_name(name)) as zipped:
        zipped.extractall(path)
    return path


def load(path):
    return rmtsweep.open(path).load(scheduler="synchronous")


def files(folder):
    return {
        file.relative_to(folder).as_posix(): file.read_bytes() for file in sorted(folder.rglob("*")) if file.is_file()
    }


def results(path):
    """The dimensions, long name and values of every array but the timings, and the user's own files."""
    arrays = json.loads((path / "zarr.json").read_bytes())["consolidated_metadata"]["metadata"]
    held = {name: content for name, content in files(path).items() if not is_own_file(name.rpartition("/")[2])}
    for name in arrays.keys() - {"seconds"}:
        values = plain.array(path, name)
        content = values.tolist() if values.dtype == object else (values.dtype, values.tobytes())
        held[name] = arrays[name]["dimension_names"], arrays[name]["attributes"], values.shape, content
    return held


def provenance(path):
    return json.loads(plain.attributes(path)["provenance"])


def wait_for(condition):
    deadline = time.monotonic() + 240
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def forge(path, manifest=lambda held: held, cells=lambda measure, held: None):
    """Write an archive again, changed but with every checksum and digest valid, as a forger would."""
    source = read(Location.of(path))
    everything = {name: np.arange(len(flat)) for name, flat in status.blank(source.manifest).items()}
    taken = {name: source.take(name, indices) for name, indices in everything.items()}
    forged = manifest(source.manifest)
    writer = Writer(Archive(source.location, source.location.store(), forged), status.blank(forged), lambda: None)
    writer.write_structure()
    for name, held in taken.items():
        cells(name, held)
        writer.add(name, everything[name], held)
    writer.close()
