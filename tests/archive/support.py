"""What the tests of archives share."""

import json
import time

import numpy as np

import rmtsweep
from rmtsweep.archive import status
from rmtsweep.archive.location import Location
from rmtsweep.archive.reader import Archive, read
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


def load(path):
    return rmtsweep.open(path).load(scheduler="synchronous")


def files(folder):
    return {
        file.relative_to(folder).as_posix(): file.read_bytes() for file in sorted(folder.rglob("*")) if file.is_file()
    }


def results(path):
    """Every file, timings and provenance aside."""
    volatile = ("zarr.json", "status/group.json")
    return {name: held for name, held in files(path).items() if name not in volatile and "seconds/c" not in name}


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
