"""One kernel across many workers."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from distributed import Client, LocalCluster
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.linalg import eigsh

import rmtsweep
from rmtsweep.clusters import watch
from rmtsweep.clusters.executor import WORKER_BYTES, Capacity
from rmtsweep.clusters.team.executor import Team
from rmtsweep.clusters.team.placement import Assignment, placement
from rmtsweep.core.costs import Cost
from rmtsweep.linalg.gram import Gram
from rmtsweep.measures import measure
from rmtsweep.strips import block_lanczos
from rmtsweep.strips.costs import StripCost
from tests import reference
from tests.clusters.rig import LARGE, assert_ends_on_sigterm, running, until
from tests.clusters.test_borrowed import LOOPBACK
from tests.support import COMMAND, assert_same_bits, sampled, sweep

TWO = {"workers": 2}


@pytest.fixture(scope="module")
def serial(tmp_path_factory):
    return sweep(tmp_path_factory.mktemp("team") / "serial.zarr", *LARGE)


@pytest.fixture
def asked(monkeypatch):
    """The address and the strips of every request. `asked.before` is called ahead of each."""

    class Log(list):
        def before(self, team, address):
            pass

    log, ask = Log(), Team._ask

    def logging(team, address, numbers, *call):
        if numbers:
            log.before(team, address)
            log.append((address, set(numbers)))
        ask(team, address, numbers, *call)

    monkeypatch.setattr(Team, "_ask", logging)
    return log


def signal_worker(team, address, number):
    os.kill(team._client.run(os.getpid, workers=[address])[address], number)


@pytest.mark.slow
@pytest.mark.parametrize(
    "setting",
    [
        "grid.activation=tanh grid.depth=2 grid.weight_scale=2",
        "grid.activation=abs grid.normalize=none grid.k=3",
        "model=distance_kernel grid.profile=cauchy grid.normalize=laplacian",
        "model=inner_product grid.activation=sign",
    ],
)
def test_every_model_gives_in_strips_what_it_gives_whole(tmp_path, monkeypatch, setting):
    words = [*LARGE, "grid.n=1100", "grid.p=40", *setting.split()]
    whole = sweep(tmp_path / "a", *words)
    monkeypatch.setattr(measure, "LARGEST_WHOLE", 1024)
    monkeypatch.delattr(Gram, "kernel")
    found = sweep(tmp_path / "b", *words)
    names = [name for name in whole if name != "seconds" and not name.endswith("_digest")]
    xr.testing.assert_allclose(found[names], whole[names], rtol=1e-9, atol=1e-7)


def root(s):
    return np.exp(-np.sqrt(s))


def test_a_crowded_bottom_costs_only_its_own_variable(tmp_path, monkeypatch):
    monkeypatch.setattr(measure, "LARGEST_WHOLE", 1024)
    monkeypatch.setattr(block_lanczos, "PATIENCE", 8)
    grid = {"n": 1100, "p": 2, "mean_gap": 8, "profile": root}
    found = sweep(tmp_path / "a", model="distance_kernel", grid=grid, measures="clustering", repeats=2)
    # The first repeat comes from the check of the function, whose process has no patches.
    found = found.isel(repeat=1)
    assert found.accuracy.item() > 0.99 and np.isnan(found.bottom_alignment.item())
    assert "bottom_alignment is left out" in str(rmtsweep.show(tmp_path / "a"))


@pytest.mark.slow
def test_a_large_kernel_has_the_eigenpairs_of_the_whole_matrix(tmp_path):
    rng = np.random.default_rng(0)
    labels = np.repeat([0, 1], 4100)
    x = rng.standard_normal((8200, 6)) + 2 * labels[:, None] * np.eye(6)[0]

    def seen(x):
        return x.ravel()

    found = sweep(tmp_path / "a", data=(x, labels), grid={"n": 8200}, measures=["clustering", seen], repeats=1)
    drawn = found.seen.values.reshape(8200, 6)
    [value], vector = eigsh(reference.centre(reference.kernel("relu", drawn @ drawn.T)), 1, which="LA", rng=0)
    assert found.top_eigenvalues.item() == pytest.approx(value, rel=1e-9)
    assert found.alignment.item() == pytest.approx((vector[:, 0] @ (2 * labels - 1)) ** 2 / 8200, abs=1e-7)


@pytest.mark.parametrize("more", sampled([{"memory": "700MB"}, {}, {"trial_timeout": 500}], 1), ids=str)
def test_two_workers_share_one_kernel_and_give_the_serial_bits(tmp_path, serial, asked, more):
    assert_same_bits(sweep(tmp_path / "a", *LARGE, cluster=TWO | more), serial)
    assert (serial.status == 1).all() and len({address for address, _ in asked}) == 2
    assert rmtsweep.verify(tmp_path / "a", recompute=0 if more else 1)


@pytest.mark.parametrize("number", [signal.SIGKILL, pytest.param(signal.SIGSTOP, marks=pytest.mark.slow)])
def test_a_worker_that_is_lost_costs_only_its_strips(tmp_path, serial, asked, monkeypatch, number):
    monkeypatch.setattr(watch, "FROZEN_SECONDS", 4)
    sweep(tmp_path / "calm", *LARGE, cluster=TWO)
    calm, victims = sum(len(numbers) for _, numbers in asked), []
    asked.clear()

    def strike(team, address):
        if len(asked) == 9:
            victims.append(address)
            signal_worker(team, address, number)

    asked.before = strike
    assert_same_bits(sweep(tmp_path / "a", *LARGE, cluster=TWO), serial)
    assert sum(len(numbers) for _, numbers in asked) == calm + len(asked[9][1])
    assert all(address not in victims for address, _ in asked[10:])


def deadly(rng, n, p, label):
    if "rmtsweep-check" not in sys.argv:
        os._exit(1)
    return rng.standard_normal((n, p))


@pytest.mark.slow
def test_a_trial_that_kills_every_worker_fails(tmp_path):
    """The first repeat is the one that the check of the function has computed."""
    with pytest.warns(match="failed"):
        found = sweep(tmp_path / "a", *LARGE[:2], data=deadly, measures="clustering", repeats=2, cluster=TWO)
    assert found.status.values.ravel().tolist() == [1, 2]
    assert "workers kept dying while they held its strips" in str(rmtsweep.show(tmp_path / "a"))


@pytest.mark.slow
def test_a_trial_that_is_out_of_time_fails_and_the_run_goes_on(tmp_path, cli):
    result = cli("run", "grid.n=[16,30000]", "grid.p=8", "measures=clustering", "repeats=1", "cluster.trial_timeout=2")
    assert result.code == 1 and "longer than cluster.trial_timeout" in result.out + result.err
    assert rmtsweep.open(next(tmp_path.rglob("*.zarr"))).status.values.ravel().tolist() == [1, 2]


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["grid.weight_scale=1e-70", "grid.activation=sign grid.normalize=laplacian"])
def test_a_reason_is_the_same_from_a_team(tmp_path, setting):
    words = [*LARGE, *setting.split()]
    assert_same_bits(found := sweep(tmp_path / "a", *words, cluster=TWO), sweep(tmp_path / "b", *words))
    assert found.accuracy.isnull().all() and (found.status == 3).all()


@pytest.mark.slow
def test_workers_with_threads_share_it_too_and_keep_nothing(tmp_path, serial, asked):
    with (
        LocalCluster(n_workers=2, threads_per_worker=2, processes=False, memory_limit=0, **LOOPBACK) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        assert_same_bits(sweep(tmp_path / "a", *LARGE, client=client), serial)
        until(lambda: not cluster.scheduler.tasks)
    assert asked


@pytest.mark.slow
def test_many_trials_that_fit_take_a_worker_each(tmp_path, serial, asked):
    found = sweep(tmp_path / "a", *LARGE, "repeats=2", "grid.activation=[relu,linear]", cluster=TWO)
    assert (found.status == 1).all() and not asked
    np.testing.assert_array_equal(found.eigenvectors.sel(activation="relu", repeat=[0]), serial.eigenvectors)


@pytest.mark.slow
def test_progress_is_shown_within_the_trial_and_sigterm_ends_it(tmp_path):
    words = ["grid.n=40000", "grid.p=8", "measures=clustering", "repeats=1", "cluster.memory=1GB", "-o", tmp_path / "a"]
    with running(*COMMAND, "run", *words, stderr=subprocess.PIPE) as run:
        assert "over a kernel of 40,000 rows" in run.stderr.readline()
        assert_ends_on_sigterm(run)


@pytest.mark.slow
def test_the_plan_trades_memory_for_time():
    words = ["grid.n=24000", "grid.p=96", "measures=clustering", "repeats=1", "cluster.workers=2"]
    short, ample = (rmtsweep.plan(*words, f"cluster.memory={memory}") for memory in ("1.5GB", "8GB"))
    assert short.least_memory == ample.least_memory < short.memory <= 0.75e9
    assert 4 * 24000**2 / 2 < ample.memory < 4 * 24000**2
    assert short.workers == ample.workers == 2


def test_a_team_is_chosen_where_it_is_quicker():
    strips = StripCost(("clustering",), 50_000, size=1e10, making=20, passes=12, block=6e6, least=Cost(50))

    def team(memory, slots, left):
        return placement(strips, 1e8, Capacity(slots, memory + WORKER_BYTES), slots, left).team

    assert team(2e10, 8, 100) == 0 and team(2e10, 8, 1) > 4
    # Alone, each would compute nearly all of its strips again on every pass.
    assert team(2e9, 8, 100) >= 8


@given(st.integers(1, 200), st.lists(st.dictionaries(st.sampled_from("abcdef"), st.integers(1, 4), min_size=1)))
def test_every_strip_has_one_holder_and_the_loads_are_even(count, teams):
    assignment = Assignment(count)
    for cores in teams:
        assignment.update(cores)
        assert sorted(number for held in assignment.strips.values() for number in held) == list(range(count))
        loads = [sum(number + 1 for number in assignment.strips[address]) / cores[address] for address in cores]
        assert max(loads) - min(loads) <= count
        before = {address: list(held) for address, held in assignment.strips.items()}
        assignment.update(cores)
        assert assignment.strips == before


def test_survivors_keep_their_strips():
    assignment = Assignment(100)
    assignment.update(dict.fromkeys("abc", 1))
    before = {address: set(held) for address, held in assignment.strips.items()}
    assignment.update(dict.fromkeys("ab", 1))
    assert all(before[address] <= set(assignment.strips[address]) for address in "ab")
