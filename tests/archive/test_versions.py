"""A measure whose definition has changed: its stored values stay, and are never mixed with new ones."""

import shlex
from dataclasses import replace

import numpy as np
import pytest

import rmtsweep
from rmtsweep.trial.catalogue import MEASURES
from tests.archive.support import SMALL, command, files, load, results, run
from tests.support import sweep

pytestmark = pytest.mark.usefixtures("no_fsync")

WORDS = [*SMALL, "grid.n=[6,8]", "repeats=2"]


@pytest.fixture
def old(cli, tmp_path, monkeypatch):
    """An archive from before `bayes` came to give 7 for every trial."""
    path = run(tmp_path / "old.zarr", *WORDS)
    redefined = replace(MEASURES["bayes"], version=99, compute=lambda trials: {"bayes_accuracy": np.full(1, 7.0)})
    monkeypatch.setitem(MEASURES, "bayes", redefined)
    return path


def follow(cli, message):
    """Run the select command that a message names."""
    assert cli(*shlex.split(message[message.index("rmtsweep select") :].splitlines()[0])[1:]).code == 0


def test_only_a_run_that_needs_new_cells_of_it_is_refused_and_told_how_to_go_on(old, cli, tmp_path, computed):
    before, values = files(old), load(old).bayes_accuracy
    assert "bayes under an earlier definition" in cli(*command(old, *WORDS)).out
    with pytest.warns(UserWarning, match="bayes under an earlier definition"):
        sweep(old)
    for name in ("run", "plan"):
        refused = cli(name, "cluster=serial", "repeats=3", "-o", old)
        assert refused.code == 2 and files(old) == before
    run(old, "grid.n=[6,7,8]", "repeats=3", "measures=spectrum")
    np.testing.assert_array_equal(load(old).bayes_accuracy.sel(n=[6, 8], repeat=[0, 1]), values)

    assert "add --replace" in refused.err
    computed.clear()
    run(old, *WORDS, "repeats=3", "--replace")
    assert {measure for measure, _ in computed} == {"bayes"}
    assert (load(old).bayes_accuracy.sel(n=[6, 8]) == 7).all()


def test_an_adaptive_run_stops_before_it_would_mix(old, cli):
    result = cli(*command(old, "repeats={until:bayes_accuracy,error:1e-6,min:2}"))
    assert result.code == 2 and "--replace" in result.err
    assert load(old).sizes["repeat"] == 2 and cli("verify", old).code == 0


def test_reuse_computes_it_again_and_copies_the_rest(old, tmp_path, computed):
    new = run(tmp_path / "new.zarr", "--from", old)
    assert {measure for measure, _ in computed} == {"bayes"}
    assert results(new) == results(run(tmp_path / "direct.zarr", *WORDS))


def test_a_merge_of_two_definitions_is_refused(old, cli):
    run("new.zarr", *WORDS, "grid.n=7")
    refused = cli("merge", old, "new.zarr", "-o", "both.zarr")
    assert refused.code == 2
    follow(cli, refused.err)
    assert cli("merge", old, "NEW.zarr", "-o", "both.zarr").code == 0


def test_verify_checks_the_others_and_names_what_it_skips(old, cli):
    verdict = rmtsweep.verify(old, recompute=10)
    assert (verdict.sound, verdict.trials, verdict.skipped) == (True, {"agree": 4}, ["bayes"])
    assert "Skipped bayes" in cli("verify", old, "--recompute", 1).out


def test_a_mended_measure_of_the_users_gets_the_same_message(cli, tmp_path):
    words, file = [*WORDS, "measures=[spectrum,mine.py:total]"], tmp_path / "mine.py"
    file.write_text("def total(x):\n    return x.sum() + 1\n")
    wrong = load(run("a.zarr", *words)).total
    file.write_text("def total(x):\n    return x.sum()\n")
    for more in ([], ["repeats=3"]):
        refused = cli(*command("a.zarr", *words, *more))
        assert refused.code == 2 and "total under an earlier definition" in refused.err
    np.testing.assert_allclose(load(run("a.zarr", *words, "--replace")).total, wrong - 1)


def test_a_measure_that_never_gave_a_value_takes_its_new_definition(cli, tmp_path):
    words, file = [*WORDS, "measures=[spectrum,mine.py:total]"], tmp_path / "mine.py"
    # The trial before the run must pass, or nothing would be written.
    file.write_text("import sys\n\ndef total(x):\n    return 0 if 'rmtsweep-check' in sys.argv else x.summ()\n")
    assert cli(*command("a.zarr", *words)).code == 1
    file.write_text("def total(x):\n    return x.sum()\n")
    assert results(run(tmp_path / "a.zarr", *words)) == results(run(tmp_path / "direct.zarr", *words))
