import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import rmtsweep
from rmtsweep.config import packaged
from rmtsweep.models.activations import ACTIVATIONS
from rmtsweep.running.progress import Progress
from rmtsweep.trial.catalogue import MEASURES, built_in

SMALL = ["grid.n=[16,24]", "grid.p=8", "grid.mean_gap=2", "repeats=7", "cluster=serial", "-o", "a"]


def test_the_summary_has_the_archives_means_and_standard_errors(cli):
    ran = cli("run", *SMALL)
    accuracy = rmtsweep.open("a").accuracy.values
    assert ran.code == 0 and "14/14 trials" in ran.err and ran.out.endswith("Archive: a\n")
    assert f"{100 * accuracy[0].mean():.1f} ± {100 * stats.sem(accuracy[0]):.1f}" in ran.out
    assert "labels" not in ran.out
    shown = json.loads(cli("show", "a", "--json").out)
    assert shown["axes"] == {"n": [16, 24]} and shown["trials"]["done"] == 14
    for row, values in zip(shown["means"], accuracy, strict=True):
        assert row["accuracy"] == pytest.approx(
            {"mean": values.mean(), "standard_error": stats.sem(values), "count": 7}
        )


def test_a_mean_over_fewer_repeats_says_how_many(cli):
    cli("run", *SMALL)
    cli("run", *SMALL, "grid.n=24", "repeats=9")
    assert cli("show", "a").out.count("(of 7)") == 1


def test_predictions_outside_their_regime_say_so(cli):
    assert "At 2 points the data is outside" in cli("run", *SMALL, "measures=[clustering,theory]").out


def test_means_over_several_chunks(cli, monkeypatch):
    monkeypatch.setattr("rmtsweep.archive.chunks.CHUNK_CELLS", 3)
    cli("run", *SMALL)
    values = rmtsweep.open("a").ari.values[1]
    row = json.loads(cli("show", "a", "--json").out)["means"][1]["ari"]
    np.testing.assert_allclose([row["mean"], row["standard_error"]], [values.mean(), stats.sem(values)])


def test_figures_that_use_the_labels_say_so(cli):
    for words in (["run", *SMALL, "grid.clustering=kmeans_oracle"], ["show", "a"], ["show", "a", "--json"]):
        assert "uses the true labels" in cli(*words).out
    assert "uses the true labels" in rmtsweep.open("a").accuracy.long_name


def test_all_of_the_data_is_one_draw_with_no_sampling_error(cli):
    cli("run", "data=digits", "grid.classes=3+8", "grid.width=[16,inf]", "repeats=3", "cluster=serial", "-o", "a")
    finite, infinite = (row["accuracy"] for row in json.loads(cli("show", "a", "--json").out)["means"])
    assert finite["standard_error"] > 0 and (infinite["standard_error"], infinite["count"]) == (None, 1)


def test_a_cell_with_no_meaning_is_no_error(cli):
    ran = cli("run", *SMALL, "grid.k=[1,2]")
    assert ran.code == 0 and "at least two classes" in ran.out and "14 done, 14 not applicable" in ran.out


def test_list_names_everything(cli):
    words = cli("list").out.split()
    for name in [*packaged.options("experiment"), *built_in(), *ACTIVATIONS, *MEASURES]:
        assert name in words


def test_time_left_follows_the_work_and_not_the_count(monkeypatch):
    monkeypatch.setattr("time.monotonic", iter([0, 30]).__next__)
    progress = Progress(trials=1000, seconds=4)
    progress.advance(10, 3, failed=0)
    assert progress.text() == "10/1,000 trials, 0:00:30 elapsed, about 0:00:10 left"


def imported(code):
    program = f"import sys\ntry:\n    {code}\nfinally:\n    print(*sys.modules)"
    return set(
        subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    )


def test_help_imports_no_library():
    assert not imported("import rmtsweep.cli; rmtsweep.cli.main(['--help'])") & {"numpy", "xarray", "dask", "hydra"}


def test_the_driver_of_a_local_run_leaves_the_solvers_to_its_workers_and_collects_garbage(tmp_path):
    words = ["rmtsweep", "run", "grid.n=16", "cluster.workers=1", "-o", str(tmp_path / "a.zarr")]
    modules = imported(
        f"import gc, rmtsweep.cli; sys.argv = {words}; assert not rmtsweep.cli.main() and gc.isenabled()"
    )
    assert "distributed" in modules and "scipy.linalg" not in modules


def test_the_mathematics_imports_no_sweep_machinery():
    root = Path(rmtsweep.__file__).parent
    packages = ("core", "linalg", "clustering", "readers", "user", "data", "models", "theory", "measures", "trial")
    files = [root / "kernels.py", *(file for package in packages for file in (root / package).rglob("*.py"))]
    names = {".".join(file.relative_to(root.parent).with_suffix("").parts).removesuffix(".__init__") for file in files}
    modules = imported(f"import {', '.join(names)}")
    assert {"rmtsweep.theory.prediction", "scipy"} <= names | {"scipy"} <= modules
    assert not modules & {"xarray", "dask", "distributed", "zarr", "hydra", "omegaconf"}


def test_a_serial_run_needs_no_dask_cluster_code(tmp_path):
    run = f"rmtsweep.run(grid={{'n': 8}}, repeats=1, cluster='serial', output={str(tmp_path / 'a')!r}, progress=False)"
    assert "distributed" not in imported(f"import rmtsweep; {run}")


def test_a_quick_run_prints_its_last_line_of_progress_once(tmp_path, capsys):
    rmtsweep.run(grid={"n": 8}, repeats=1, cluster="serial", output=tmp_path / "a")
    assert capsys.readouterr().err.count("1/1 trials") == 1


def test_a_run_starts_without_the_libraries_that_few_sweeps_need():
    modules = imported("import rmtsweep.commands.run")
    assert "zarr" in modules and not modules & {"scipy.optimize", "scipy.special", "pandas", "xarray", "matplotlib"}
