import os

import pytest

from rmtsweep.archive import chunks
from rmtsweep.trial import worker
from tests.archive import plain

pytest.register_assert_rewrite("tests.archive.support")


@pytest.fixture
def small_chunks(monkeypatch):
    """Several chunks a variable, some of them cut short by the array's edge."""
    monkeypatch.setattr(chunks, "CHUNK_CELLS", 2)


@pytest.fixture
def no_fsync(monkeypatch):
    """Waiting for the disk takes most of a small run's time, and matters only if the power fails."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@pytest.fixture
def computed(monkeypatch):
    """The key of every cell that serial runs compute, in order."""
    keys, evaluate = [], worker.evaluate

    def counting(study, unit):
        outcome = evaluate(study, unit)
        keys.extend(
            plain.key(name, {**unit.values, **setting} | ({} if study.measures[name].per_point else {"repeat": repeat}))
            for name in unit.measures
            for setting in unit.settings
            for repeat in unit.repeats
        )
        return outcome

    monkeypatch.setattr(worker, "evaluate", counting)
    return keys
