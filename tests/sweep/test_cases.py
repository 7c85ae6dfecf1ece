"""Cases, and models and sources as axes. The oracle is a plain sweep of one point."""

import json
import os
import uuid
from functools import cache

import numpy as np
import pytest
import xarray as xr
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import rmtsweep
from rmtsweep.trial import worker
from tests.archive.support import command, files
from tests.support import assert_same_bits, sweep

CASES = [{"n": 12, "p": 6}, {"name": "wide", "n": 10, "ratio": 2}, {"n": 8, "p": 6, "activation": "abs"}]
VARIABLES = ("eigenvalues", "accuracy")


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    @cache
    def compute(text):
        return sweep(tmp_path_factory.mktemp("alone") / "a.zarr", repeats=2, **json.loads(text))

    return lambda **config: compute(json.dumps(config, sort_keys=True))


def assert_trials(found, expected):
    for name in (name for name in VARIABLES if name in expected):
        values = found[name].isel(repeat=slice(2))
        values = values.dropna("eigen_index", how="all") if name == "eigenvalues" else values
        np.testing.assert_array_equal(values, expected[name], err_msg=name)


@pytest.mark.parametrize("cluster", ["serial", {"workers": 2}])
def test_a_trial_has_the_same_bits_as_a_case_and_on_a_model_axis(cluster, tmp_path, alone):
    models = ["random_features", "distance_kernel", "sample_covariance"]
    stored = sweep(tmp_path / "a", cases=CASES, model=models, grid={"mean_gap": [0, 3]}, repeats=2, cluster=cluster)
    assert stored.accuracy.dims == ("case", "model", "mean_gap", "repeat")
    assert stored.case.values.tolist() == ["n=12 p=6", "wide", "n=8 p=6 activation=abs"]
    assert stored.model.values.tolist() == models
    assert (stored.n.values.tolist(), stored.p.values.tolist()) == ([12, 10, 8], [6, 20, 6])
    assert stored.activation.values.tolist() == ["relu", "relu", "abs"]
    for label, case in zip(stored.case.values, CASES, strict=True):
        for model in models:
            skipped = ("name",) if model == "random_features" else ("name", "activation")
            grid = {key: value for key, value in case.items() if key not in skipped} | {"mean_gap": 3}
            assert_trials(stored.sel(case=label, model=model, mean_gap=3), alone(grid=grid, model=model))
    lacking = stored.sel(model="sample_covariance")
    assert (lacking.clustering_status == 3).all() and "needs a kernel model" in lacking.clustering_note.values.flat[0]
    assert_same_bits(xr.open_zarr(tmp_path / "a").load(), stored)


def test_each_source_keeps_its_own_defaults(tmp_path, alone):
    sources = ["gmm", "digits", {"name": "gmm", "layout": "crossed"}]
    stored = sweep(tmp_path / "a", data=sources, grid={"n": 20, "mean_gap": [0, 2]}, repeats=2)
    assert stored["data"].values.tolist() == ["gmm", "digits", "gmm layout=crossed"]
    assert (stored.p.values.tolist(), stored.k.values.tolist()) == ([256, 64, 256], [2, 2, 4])
    for index, source in enumerate(sources):
        grid = {"n": 20} | ({} if source == "digits" else {"mean_gap": 2})
        assert_trials(stored.isel(data=index, mean_gap=1), alone(grid=grid, data=source))


def test_a_parameter_that_a_source_or_a_model_lacks_is_computed_once(tmp_path, monkeypatch):
    built, evaluate = [], worker.evaluate

    def counting(study, unit):
        matrices = type(study.model).matrices
        with monkeypatch.context() as patch:
            patch.setattr(type(study.model), "matrices", lambda *given: built.append(study.label) or matrices(*given))
            return evaluate(study, unit)

    monkeypatch.setattr(worker, "evaluate", counting)
    grid = {"n": 20, "p": 8, "mean_gap": [0, 1, 2], "activation": ["relu", "abs"]}
    sweep(tmp_path / "a", data=["gmm", "digits"], model=["random_features", "distance_kernel"], grid=grid, repeats=1)
    assert {label: built.count(label) for label in built} == {
        "data=gmm model=random_features": 6,
        "data=gmm model=distance_kernel": 3,
        "data=digits model=random_features": 2,
        "data=digits model=distance_kernel": 1,
    }


def test_cases_with_their_own_files_are_resumed_verified_and_rebuilt(cli, tmp_path):
    rng = np.random.default_rng(0)
    for name, p in (("one", 3), ("two", 5)):
        np.savez(f"{name}.npz", X=rng.normal(size=(10, p)), y=np.arange(10) % 2)
    text = "cases:\n" + "".join(f"  - {{name: {n}, data: {{name: file, path: {n}.npz}}}}\n" for n in ("one", "two"))
    (tmp_path / "study.yaml").write_text(text + "  - {n: 8, p: 4}\nrepeats: 1\n")
    assert cli(*command("a.zarr", "study.yaml")).code == cli(*command("a.zarr", "repeats=2")).code == 0
    stored = rmtsweep.open("a.zarr")
    assert stored["data"].values.tolist() == ["file one.npz", "file two.npz", "gmm"]
    assert (stored.n.values.tolist(), stored.p.values.tolist()) == ([np.inf, np.inf, 8], [3, 5, 4])
    assert stored.sel(case="two").rmt.trial(repeat=0).x.shape == (10, 5)
    os.rename("two.npz", "moved.npz")
    assert "two.npz" in cli("verify", "a.zarr", "--recompute", 6).err
    assert rmtsweep.verify("a.zarr", "data.path=moved.npz", recompute=6).trials == {"agree": 6}
    np.savez("two.npz", X=rng.normal(size=(10, 5)), y=np.arange(10) % 2)
    assert "two.npz changed since" in cli(*command("a.zarr", "study.yaml")).err


def test_a_plain_archive_becomes_a_case_and_gains_sources_and_models(tmp_path, alone):
    path = tmp_path / "a"
    seconds = sweep(path, grid={"n": 12, "p": 6}, repeats=2).seconds
    sweep(path, "cases=[{n:10,p:4}]")
    stored = sweep(path, model=["distance_kernel", "random_features"], data=["gmm", "generator"])
    assert stored.model.values.tolist() == ["distance_kernel", "random_features"]
    whole = rmtsweep.open(path)
    assert whole.case.values.tolist() == ["n=12 p=6", "n=10 p=4"]
    first = whole.sel(case="n=12 p=6", data="gmm", model="random_features")
    np.testing.assert_array_equal(first.seconds, seconds)
    assert_trials(
        stored.sel(data="generator", model="distance_kernel").isel(case=0),
        alone(grid={"n": 10, "p": 4}, data="generator", model="distance_kernel"),
    )


@pytest.mark.parametrize("first", [[{"data": "digits", "n": 20}], [{"data": "digits", "n": 20}, {"n": 6}]])
def test_a_later_case_takes_the_configs_source_and_not_an_earlier_cases(first, tmp_path):
    sweep(tmp_path / "a", cases=first, data="generator", grid={"p": 4}, repeats=1)
    rmtsweep.select(tmp_path / "a", output=tmp_path / "b")
    (tmp_path / "a" / "accuracy" / "c.0.0").unlink()
    sweep(tmp_path / "a")
    for name in "ab":
        assert sweep(tmp_path / name, "cases=[{n:8}]")["data"].item() == "generator"


def test_the_defaults_of_an_archives_source_do_not_bind_the_next(tmp_path):
    sweep(tmp_path / "a", grid={"n": 20}, repeats=1)
    assert sweep(tmp_path / "a", data=["gmm", "digits"]).p.values.tolist() == [256, 64]
    wider = sweep(tmp_path / "a", "grid.p=8")
    assert wider.p == 8 and (wider.status == 1).all()
    assert (rmtsweep.open(tmp_path / "a").status.sum(["repeat"]).values == [[1, 0, 1], [1, 1, 0]]).all()
    again = sweep(tmp_path / "a", "grid.p=null")
    assert again.p.values.tolist() == [256, 64] and (again.status == 1).all()


def test_archives_of_one_model_or_source_each_are_merged_into_an_axis(tmp_path):
    for key, names in {"model": ["random_features", "distance_kernel"], "data": ["gmm", "digits"]}.items():
        parts = [tmp_path / name for name in names]
        for name, path in zip(names, parts, strict=True):
            sweep(path, grid={"n": 20}, repeats=2, **{key: name})
        merged = rmtsweep.merge(*parts, output=tmp_path / f"merged-{key}").load()
        assert_same_bits(merged, sweep(tmp_path / f"direct-{key}", grid={"n": 20}, repeats=2, **{key: names}))


CASE = st.fixed_dictionaries(
    {"n": st.sampled_from([20, 24])},
    optional={
        "p": st.sampled_from([4, 6]),
        "imbalance": st.just(1.5),
        "normalize": st.just("none"),
        "data": st.sampled_from(["digits", "generator"]),
        "model": st.just("distance_kernel"),
    },
)


def test_any_history_of_cases_holds_each_trial_as_it_is_alone(tmp_path, alone):
    @settings(max_examples=12 if os.environ.get("CI") else 2, suppress_health_check=list(HealthCheck))
    @given(
        st.lists(
            st.tuples(st.lists(CASE, min_size=1, max_size=2, unique_by=repr), st.booleans()), min_size=2, max_size=3
        )
    )
    def history(steps):
        path, asked = tmp_path / uuid.uuid4().hex, {}
        for cases, merged in steps:
            target = tmp_path / uuid.uuid4().hex if merged else path
            labels = sweep(target, cases=cases, grid={"p": 5, "twin": [False]}, repeats=2).case.values
            asked |= dict(zip(labels, cases, strict=True))
            if merged:
                rmtsweep.merge(target, output=path)
        whole = rmtsweep.open(path).load()
        assert whole.case.values.tolist() == list(asked)
        for label, case in asked.items():
            sections = {key: case[key] for key in ("data", "model") if key in case}
            grid = {"p": 5} | {key: value for key, value in case.items() if key not in sections}
            assert_trials(whole.sel(case=label, twin=False), alone(grid=grid, **sections))
        before = files(path)
        sweep(path)
        assert files(path) == before and rmtsweep.verify(path, recompute=4)

    history()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["cases=[]"], "list of mappings"),
        (["cases=[{n:[8,9]}]"], "one value of n"),
        (["cases=[{n:8}]", "grid.n=[8,9]"], "grid.n is an axis"),
        (["cases=[{n:8}]", "grid.n={range:[8,10]}"], "grid.n is an axis"),
        (["cases=[{p:8}]", "grid.ratio=[1,2]"], "grid.ratio is an axis"),
        (["cases=[{p:8,ratio:2}]"], "both grid.p and grid.ratio"),
        (["cases=[{data:digits}]", "data=[gmm,digits]"], "data is an axis"),
        (["cases=[{n:8},{n:8.0}]"], "duplicate: n=8"),
        (["cases=[{name:a,n:8},{name:a,n:9}]"], "duplicate: a"),
        (["cases=[{mean_gaps:1}]"], "Did you mean 'mean_gap'"),
        (["cases=[{data:digits,mean_gap:1},{n:8}]"], "data=digits with model=random_features has no grid.mean_gap"),
        (["cases=[{n:0}]"], "at least 1"),
        (["cases=[{p:8},{n:20}]", "data=[gmm,digits]"], "set it for all"),
        (["model=[random_features,random_features]"], "duplicate"),
        (["data=[gmm,gmm]"], "duplicate"),
        (["data=[gmm,digits]", "grid.n=all"], "whole number"),
        (["model=[sample_covariance,distance_kernel]", "grid.depth=2"], "belongs to model=random_features"),
    ],
)
def test_bad_cases_and_axes_are_refused(words, cause, cli):
    result = cli(*command("a.zarr", *words))
    assert result.code == 2 and cause in result.err and not os.listdir()


def test_a_case_cannot_change_its_meaning_or_take_over_an_axis(cli, tmp_path):
    cli(*command("a.zarr", "cases=[{name:a,n:8}]", "grid.p=[3,4]", "repeats=1"))
    before = files(tmp_path)
    for words, cause in (
        (["cases=[{name:a,n:9}]"], "n of the case 'a': 8 in a.zarr, 9 in this run"),
        (["cases=[{p:3}]", "grid.p=null"], "p is an axis in a.zarr"),
        (["cases=null", "grid.n=[8,9]"], "n is an axis in this run"),
    ):
        result = cli(*command("a.zarr", *words))
        assert result.code == 2 and cause in result.err and files(tmp_path) == before
    assert sweep("a.zarr", "cases=null", "grid.n=8").case == "a"
