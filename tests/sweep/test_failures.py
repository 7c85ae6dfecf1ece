import os
import sys

import numpy as np
import pytest

import rmtsweep
from tests.support import assert_same_bits, sweep

SMALL = {"n": 12, "p": 5}


def fragile(x, flag="", threshold=0.0):
    if os.path.exists(flag) and x[0, 0] > threshold:
        raise ArithmeticError("<b>no</b> luck")
    return x[0, 0]


def test_a_failed_trial_is_marked_the_rest_go_on_and_the_next_run_tries_again(cli, tmp_path):
    flag = tmp_path / "flag"
    settings = {"grid": SMALL | {"flag": str(flag)}, "measures": ["spectrum", fragile], "repeats": 20}
    clean = sweep("clean", **settings)
    flag.touch()
    with pytest.warns(UserWarning, match="ArithmeticError"):
        broken = sweep("a", **settings)
    np.testing.assert_array_equal(broken.status, np.where(clean.fragile > 0, 2, 1))
    np.testing.assert_array_equal(broken.fragile, clean.fragile.where(clean.fragile <= 0))
    np.testing.assert_array_equal(broken.eigenvalues, clean.eigenvalues)
    assert "ArithmeticError: <b>no</b> luck" in cli("show", "a").out
    assert cli("run", "cluster=serial", f"functions={__file__}:fragile", "-o", "a").code == 1
    flag.unlink()
    assert_same_bits(sweep("a", **settings), clean)


def lethal(x, fatal=0.0):
    if x[0, 0] == fatal:
        os._exit(1)
    return x[0, 0]


def test_a_trial_that_kills_its_worker_takes_no_other_with_it(tmp_path):
    settings = {"measures": ["spectrum", lethal], "repeats": 40}
    clean = sweep(tmp_path / "clean", grid=SMALL, **settings)
    with pytest.warns(UserWarning, match="worker died"):
        stored = sweep(
            tmp_path / "a", grid=SMALL | {"fatal": float(clean.lethal[17])}, cluster={"workers": 2}, **settings
        )
    np.testing.assert_array_equal(stored.status, np.where(np.arange(40) == 17, 2, 1))
    np.testing.assert_array_equal(stored.eigenvalues.drop_sel(repeat=17), clean.eigenvalues.drop_sel(repeat=17))


def hopeless(labels, largest=0):
    # Where every trial is to fail, the one that is tried before the run still passes.
    if len(labels) > largest and "rmtsweep-check" not in sys.argv:
        raise ValueError("too large")
    return 1


def test_a_sweep_in_which_everything_fails_stops_early(tmp_path):
    with pytest.raises(rmtsweep.SweepError, match=r"stopped early.*too large"):
        sweep(tmp_path / "a", grid={"n": [10, 20, 30], "p": 5}, measures=hopeless, repeats=60_000)
    status = rmtsweep.open(tmp_path / "a").status.values
    assert 0 < (status == 2).sum() < status.size / 10 and (status != 1).all()


def test_failures_in_the_longest_trials_do_not_stop_the_rest(tmp_path):
    with pytest.warns(UserWarning, match="too large"):
        grid = {"n": [10, 200, 300], "p": 5, "largest": 10}
        stored = sweep(tmp_path / "a", grid=grid, measures=["clustering", hopeless], repeats=50)
    np.testing.assert_array_equal(stored.status, np.repeat([[1], [2], [2]], 50, axis=1))


def test_overflow_is_a_failure_and_no_number(tmp_path):
    grid = SMALL | {"activation": ["quadratic", "sign"], "depth": 30, "width": [4, "inf"]}
    with pytest.warns(UserWarning, match="NaN or infinity"):
        stored = sweep(tmp_path / "a", grid=grid, measures="spectrum", repeats=1)
    assert (stored.status.sel(activation="quadratic") == 2).all() and (stored.status.sel(activation="sign") == 1).all()
    assert stored.eigenvalues.sel(activation="quadratic").isnull().all()
