import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

import rmtsweep
from rmtsweep.config import packaged
from rmtsweep.sweep.resolve import parse, resolve
from rmtsweep.trial.catalogue import MODELS, SOURCES
from tests.support import defined, sweep


def grid_of(*words, **settings):
    return defined(*words, **settings).grid.as_config()


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("n=[64,8]", [8, 64]),
        ("n=[8]", [8]),
        ("n=8.0", 8),
        ("n=64,8", [8, 64]),
        ("n=range(2,7,2)", [2, 4, 6]),
        ("n=1e3", 1000),
        ("n={geomspace:[128,2048,5]}", [128, 256, 512, 1024, 2048]),
        ("n={geomspace:[10,100,3]}", [10, 32, 100]),
        ("n={range:[10,30,10]}", [10, 20]),
        ("ratio={linspace:[0.1,0.5,5]}", [0.1, 0.2, 0.3, 0.4, 0.5]),
        ("ratio={range:[0.1,0.4,0.1]}", [0.1, 0.2, 0.3]),
        ("trace_gap={linspace:[-0.3,0.1,5]}", [-0.3, -0.2, -0.1, 0, 0.1]),
        ("trace_gap=-.5", -0.5),
        ("ratio=[1/2,2]", [0.5, 2]),
        ("width=[inf,32,4]", [4, 32, "inf"]),
        ("activation=[relu,abs]", ["abs", "relu"]),
        ("twin=[true,false]", [False, True]),
    ],
)
def test_values(override, expected):
    assert grid_of(f"grid.{override}")[override.partition("=")[0]] == expected


def test_python_values(tmp_path):
    grid = grid_of(grid={"n": range(8, 10), "ratio": np.linspace(0.1, 0.5, 5), "k": np.int64(3), "depth": (1, 2)})
    assert (grid["n"], grid["ratio"][2], grid["k"], grid["depth"]) == ([8, 9], 0.3, 3, [1, 2])
    assert grid_of(grid={"trace_gap": np.linspace(-0.3, 0.1, 5)})["trace_gap"][3] == 0


def test_dimensions_come_in_the_declared_order_and_every_parameter_is_recorded(tmp_path):
    stored = sweep(tmp_path / "a", "grid.activation=[relu,abs]", "grid.ratio=[2,0.5]", "grid.n=[8]", "repeats=2")
    assert stored.eigenvalues.dims == ("n", "ratio", "activation", "repeat", "eigen_index")
    assert stored.p.values.tolist() == [[4, 16]]
    assert (stored.width, stored.noise, stored.slope_neg, stored.clustering) == (np.inf, "gaussian", 0.1, "kmeans")
    assert json.loads(stored.attrs["config"])["grid"]["ratio"] == [0.5, 2]


@pytest.mark.parametrize("name", packaged.options("experiment"))
def test_packaged_experiments_are_plain_hydra(tmp_path, name):
    shutil.copytree(packaged.CONF, tmp_path / "conf")
    for group, names in (("data", SOURCES), ("model", MODELS)):
        (tmp_path / "conf" / group).mkdir()
        for option in names:
            (tmp_path / "conf" / group / f"{option}.yaml").write_text(f"name: {option}")
    with initialize_config_dir(str(tmp_path / "conf"), version_base="1.3"):
        theirs = OmegaConf.to_container(compose("config", [f"experiment={name}"]))
        assert parse([f"experiment={name}"]).compose() == theirs
        # The caller's Hydra is still in place.
        assert compose("config").grid == {}
    assert theirs["grid"]


@pytest.mark.parametrize(
    "head",
    [
        "experiment: quickstart",
        "defaults: [quickstart, _self_]",
        "# @package _global_\ndefaults:\n  - /experiment: quickstart",
        "defaults: [base]",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_builds_on_a_packaged_experiment_and_wins_over_its_namesake(tmp_path, head, encoding):
    (tmp_path / "base.yaml").write_text("experiment: quickstart\ngrid: {n: 5}\n")
    file = tmp_path / "quickstart.yaml"
    file.write_text(f"{head}\ngrid:\n  n: {{linspace: [8, 16, 2]}}\n  p: null\n  ratio: 2\n", encoding=encoding)
    grid = grid_of(str(file), "grid.mean_gap=1")
    assert (grid["n"], grid["ratio"], grid["mean_gap"]) == ([8, 16], 2, 1)
    assert grid["activation"] == ["abs", "linear", "relu"]


def test_paths_are_relative_to_the_file(cli):
    folder = Path("é = study")
    folder.mkdir()
    np.savez(folder / "x.npz", X=np.random.default_rng(0).random((12, 3)), y=np.arange(12) % 2)
    (folder / "own.py").write_text("def cube(t):\n    return t**3\n")
    (folder / "mine.yaml").write_text("data: {name: file, path: x.npz}\ngrid: {activation: own.py:cube}\nrepeats: 1\n")
    assert cli("run", folder / "mine.yaml", "cluster=serial").code == 0
    assert rmtsweep.open("results/mine.zarr").activation == "cube"
    assert cli("verify", "results/mine.zarr", "--recompute", 1, folder / "mine.yaml").code == 0


def test_choosing_another_option_resets_its_section(tmp_path):
    (tmp_path / "mine.yaml").write_text("data: {name: file, path: nowhere.csv}\ncluster: {workers: 3}\n")
    chosen = parse([str(tmp_path / "mine.yaml"), "data=digits", "cluster=serial"]).compose()
    assert (chosen["data"], chosen["cluster"]) == (
        {"name": "digits"},
        {"name": "serial", "trial_timeout": None, "device": None},
    )


def test_interpolation_follows_overrides(tmp_path):
    (tmp_path / "mine.yaml").write_text("grid:\n  n: 8\n  p: ${grid.n}\n")
    assert grid_of(str(tmp_path / "mine.yaml"), "grid.n=12")["p"] == 12


def test_the_default_archive():
    def name(*words):
        return str(resolve(parse(words), None, None)[1])

    assert name("experiment=quickstart") == "results/quickstart.zarr"
    assert name("grid.n=8") == name("grid.n=8.0", "repeats=3", "cluster=serial") != name("grid.n=9")
    assert name("grid.n=8").startswith("results/sweep-")


def test_overrides_apply_to_the_last_config_and_a_bare_run_finishes_every_grid(cli):
    sweep("a", "grid.n=[8,12]", "grid.p=4", "repeats=2")
    assert sweep("a", "repeats=3", "grid.n=16").accuracy.sizes == {"repeat": 3}
    (Path("a") / "spectrum_status" / "c.0.0").unlink()
    assert cli("run", "-o", "a", "cluster=serial").code == 0
    assert rmtsweep.open("a").status.values.tolist() == [[1, 1, 0], [1, 1, 0], [1, 1, 1]]


@pytest.mark.parametrize(
    ("words", "measures"),
    [
        ([], ["spectrum", "clustering"]),
        (["grid.k=1"], ["spectrum"]),
        (["grid.k=[1,2]"], ["spectrum", "clustering"]),
        (["model=sample_covariance"], ["spectrum"]),
        (["data=digits", "grid.classes=7"], ["spectrum"]),
    ],
)
def test_default_measures(words, measures):
    assert list(defined(*words).studies[0].measures) == measures


def test_an_archives_parameter_is_dropped_with_the_measure_that_took_it_unless_it_is_typed(cli):
    sweep("a", "model=sample_covariance", "grid.n=16", "grid.p=4", "measures=[spectrum,theory]", "repeats=1")
    assert (sweep("a", "measures=spectrum", "repeats=2").status == 1).all()
    sweep("a", "measures=[spectrum,theory]", "repeats=3")
    assert "has no grid.embedding" in cli("run", "measures=spectrum", "grid.embedding=2", "-o", "a").err


@pytest.mark.parametrize("data", ["digits", (np.eye(4), [0, 0, 1, 1])], ids=["name", "samples"])
def test_an_override_of_a_source_holds_for_the_source_that_a_keyword_chooses(data):
    [study] = defined("data.preprocess=none", data=data).studies
    assert study.source.identity["preprocess"] == "none"
