from pathlib import Path

import numpy as np
import pytest

CASES = {
    "grid.mean_gaps=1": "Did you mean 'mean_gap'",
    "+grid.typo=1": "unknown parameter",
    "repeat=3": "Did you mean 'repeats'",
    "n=64": "Did you mean 'grid.n'",
    "data.n=64": "Did you mean 'grid.n'",
    "grid.activation=rleu": "Did you mean 'relu'",
    "grid.activation=[]": "no values",
    "grid.activation=[[relu]]": "unknown grid.activation",
    "grid.activation={a:1}": "unknown generator",
    "grid.activation=missing.py:f": "cannot load missing.py",
    "measures=[spectra]": "Did you mean 'spectrum'",
    "measures=[]": "measures is empty",
    "experiment=quikstart": "Did you mean 'quickstart'",
    "data=mnits": "Did you mean 'mnist'",
    "cluster=locl": "Did you mean 'local'",
    "cluster.worker=2": "Did you mean 'workers'",
    "cluster.workers=0": "at least 1",
    "cluster.memory=8": "with its unit",
    "grid.n=0": "at least 1",
    "grid.n=2.5": "whole number",
    "grid.n=true": "whole number",
    "grid.n=all": "whole number",
    "grid.n=1": "too few for 2 classes",
    "grid.n=[64,64.0]": "duplicate value: 64",
    "grid.n=[64": "cannot read",
    "grid.n={geomspace:[0,8,3]}": "neither zero",
    "grid.n={linspace:[1,2]}": "start, stop, count",
    "grid.n={linspace:[2,3,5]}": "duplicate",
    "grid.mean_gap=nan": "finite",
    "grid.mean_gap=-1": "at least 0",
    "grid.p=8 grid.ratio=2": "both grid.p and grid.ratio",
    "grid.width=8 grid.width_ratio=2": "both grid.width and grid.width_ratio",
    "grid.ratio=0.0001": "p = 0",
    "grid.trace_gap=[0,-16]": "not positive",
    "grid.correlation=1": "below 1",
    "grid.bandwidth=2": "belongs to model=distance_kernel",
    "grid.classes=6+8": "belongs to data=mnist, data=eeg",
    "data.path=x.npz": "belongs to data=mnist",
    "model.width=3": "go under grid",
    "model=sample_covariance measures=clustering": "needs a kernel model",
    "data=digits grid.mean_gap=1": "data=digits with model=random_features has no grid.mean_gap",
    "data=digits grid.classes=3+8 grid.n=352": "176 samples of class 8, which has 174",
    "data=digits grid.classes=3+11": "unknown label",
    "data=file": "needs data.path",
    "data=file data.path=nan.npz": "NaN",
    "data=file data.path=é=.npz": "é=.npz",
    "repeats=-1": "at least 0",
    "repeats=0": "theory",
    "seed=x": "whole number",
    "grid=3": "grid must map",
    "grid.n=${nothing}": "nothing",
    "quickstart": "neither KEY=VALUE",
    "missing.yaml": "cannot read",
    "-o notes": "holds something else",
    "-o notes/thesis.tex": "is a file",
    "-o notes/thesis.tex/a.zarr": "notes/thesis.tex",
}


def snapshot():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize(("words", "cause"), CASES.items())
def test_bad_input_exits_2_names_the_cause_and_touches_nothing(cli, words, cause):
    np.savez("nan.npz", X=[[1, np.nan], [2, 3], [4, 5]], y=[0, 1, 1])
    Path("notes").mkdir()
    Path("notes/thesis.tex").write_text("years of work")
    before = snapshot()
    result = cli("run", *words.split())
    assert result.code == 2 and cause in result.err and len(result.err.splitlines()) == 1
    assert snapshot() == before


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("grid:\n  n: [8\n", "not valid YAML"),
        ("grid:\n\tn: 8\n", "not valid YAML"),
        ("grid:\n  n: 8\n  n: 9\n", "duplicate key"),
        ("grid:\n  n: 8\nmean_gap: 2\n", "grid.mean_gap"),
        ("grid:\n  mean_gap: 0,5\n", "finite number"),
        ("grid:\n  mean_gap:\n", "has no value"),
        ("grid:\n  n: [1,024]\n", "024"),
        ("grid:\n  n: 1:30\n", "1:30"),
        ("grid:\n  1: 8\n", "unknown parameter"),
        ("", "must hold keys"),
        ("- 1\n", "must hold keys"),
        ("hello\n", "hello"),
        ("defaults: [quikstart]\n", "Did you mean 'quickstart'"),
        ("defaults: [./mine.yaml]\n", "builds on itself"),
        ("data: digits\ngrid:\n  classes: no\n", "quote a label"),
        ("data:\n  name: file\n  path: ${oc.env:RMTSWEEP_UNSET}\n", "RMTSWEEP_UNSET"),
    ],
)
def test_a_bad_file(cli, text, cause):
    Path("mine.yaml").write_text(text)
    result = cli("run", "mine.yaml")
    assert result.code == 2 and cause in result.err
    assert list(snapshot()) == [Path("mine.yaml")]


def test_an_unknown_command(cli):
    assert "Did you mean 'show'" in cli("shwo").err
