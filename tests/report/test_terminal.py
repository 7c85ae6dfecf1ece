import pytest
from scipy import stats

import rmtsweep


@pytest.fixture(autouse=True)
def width(monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")


@pytest.mark.slow
def test_the_quickstart_fits_a_screen_and_has_every_point(cli, monkeypatch):
    ran = cli("run", "experiment=quickstart", "repeats=2", "cluster=serial", "-o", "a.zarr")
    ds = rmtsweep.open("a.zarr")[["accuracy", "predicted_accuracy"]].load()
    assert sum(1 + len(line) // 121 for line in ran.out.splitlines()) <= 40
    assert max(len(line) for line in ran.out.splitlines() if " ± " in line) <= 120
    assert ran.out.count(" ± ") == 96 + 1
    assert (ds.accuracy.size, len(ds.mean_gap)) == (192, 4)
    monkeypatch.setenv("COLUMNS", "80")
    narrow = cli("show", "a.zarr").out
    assert len(narrow.splitlines()) <= 48 and narrow.count(" [") == 96 + 1


def test_each_entry_of_a_pivot_is_under_its_own_labels(cli):
    grid = ["grid.n=[8,12,16]", "grid.p=[4,6,8]", "grid.mean_gap=[0,1,2,4]"]
    out = cli("run", *grid, "repeats=3", "measures=[clustering,bayes]", "cluster=serial", "-o", "a").out
    header, *rows = (line.split() for line in out.split("\n\n")[1].splitlines()[:-1])
    assert header == ["n", "p", "mean_gap=0", "1", "2", "4"] and len(rows) == 9
    accuracy = 100 * rmtsweep.open("a").accuracy.load()
    for n, p, *entries in rows:
        values = accuracy.sel(n=int(n), p=int(p)).values
        assert list(map(float, entries[::3])) == pytest.approx(values.mean(axis=1), abs=0.0501)
        assert list(map(float, entries[2::3])) == pytest.approx(stats.sem(values, axis=1), abs=0.0501)
    assert "The report has bayes_accuracy too." in out


def test_points_that_have_no_room_are_counted(cli):
    grid = ["grid.n=8", "grid.p=4", "grid.mean_gap={linspace:[0,4,50]}", "grid.activation=[abs,relu]"]
    out = cli("run", *grid, "repeats=2", "cluster=serial", "-o", "a").out
    assert out.count(" ± ") == 64 + 1 and "36 more points" in out
