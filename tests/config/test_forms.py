"""Lists of sections, cases, a mapping of repeats and in-memory data, as compose() gives them."""

import numpy as np
import pandas as pd
import pytest

from rmtsweep.core.errors import InputError
from rmtsweep.sweep.resolve import parse

X, Y = np.arange(6.0).reshape(3, 2), np.array([0, 1, 1])
MODELS = [{"name": "random_features"}, {"name": "distance_kernel"}]


def composed(*words, archived=None, **settings):
    return parse(words, settings).compose(archived)


def test_a_list_of_models(tmp_path):
    (tmp_path / "a.yaml").write_text("model: [random_features, {name: distance_kernel}]")
    for word in (
        "model=random_features,distance_kernel",
        "model=[random_features,distance_kernel]",
        tmp_path / "a.yaml",
    ):
        assert composed(str(word))["model"] == MODELS
    assert composed(model=("random_features", "distance_kernel"))["model"] == MODELS
    assert composed("model=distance_kernel", archived={"model": MODELS})["model"] == MODELS[1]


def test_every_kind_of_entry(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "mine.yaml").write_text("name: gmm\nlayout: crossed")
    pair = (X, Y)
    first, *rest = parse([], {"data": [pair, "mine", "gmm", {"name": "eeg"}, len]}, tmp_path).compose()["data"]
    assert first["name"] == "array" and first["samples"] is pair
    crossed = {"name": "gmm", "layout": "crossed"}
    assert rest == [crossed, {"name": "gmm"}, {"name": "eeg"}, {"name": "function", "function": len}]
    assert [one["samples"] is pair for one in composed(data=[pair, pair])["data"]] == [True, True]


def test_a_setting_goes_to_the_one_entry_that_has_it():
    archived = {"data": [{"name": "digits"}, {"name": "file", "path": "a.csv"}]}
    assert composed("data.path=b.csv", archived=archived)["data"][1] == {"name": "file", "path": "b.csv"}
    assert composed(archived=archived)["data"] == [{"name": "digits"}, {"name": "file", "path": "a.csv"}]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("data=[digits,mnist] data.path=x", "0 entries"),
        ("data=[{name:file,path:a},{name:file,path:b}] data.path=x", "2 entries"),
        ("data=[digits,{path:a}]", "needs a name"),
        ("data=[digits,mnits]", "Did you mean 'mnist'"),
        ("data=[]", "no value"),
        ("cases=[1]", "list of mappings"),
        ("cases=[{model:kernel}]", "unknown model"),
    ],
)
def test_bad_forms(words, cause):
    with pytest.raises(InputError, match=cause):
        composed(*words.split())


def test_cases():
    typed = "cases=[{n:128,p:64},{name:wide,data:digits,model:{name:distance_kernel}},old]"
    cases = [{"n": 128, "p": 64}, {"name": "wide", "data": {"name": "digits"}, "model": MODELS[1]}, {"name": "old"}]
    assert composed(typed, archived={"cases": [{"n": 1}]})["cases"] == cases
    assert composed("seed=1", archived={"cases": cases})["cases"] == cases
    assert composed("cases=null", archived={"cases": cases})["cases"] is composed(archived={"seed": 1})["cases"] is None
    assert composed(cases=[{"data": X}])["cases"][0]["data"]["samples"] is X


def test_repeats():
    archived = {"repeats": {"until": "accuracy", "error": 0.1}}
    assert composed("repeats.error=0.01", archived=archived)["repeats"] == {"until": "accuracy", "error": 0.01}
    assert composed("repeats.error=0.01", "repeats=20", archived=archived)["repeats"] == 20
    assert composed("repeats=20", "repeats.error=0.01")["repeats"] == {"error": 0.01}


@pytest.mark.parametrize("samples", [X, (X, Y), [X, Y], (X.tolist(), ["a", "b", "b"]), X.tolist(), pd.DataFrame(X)])
def test_data_in_memory_is_untouched(samples):
    for data in (samples, {"samples": samples}):
        arguments = parse(["grid.n=${seed}"], {"data": data})
        assert arguments.keys == {"data.samples", "grid.n"}
        section = arguments.compose({"data": {"name": "array", "preprocess": "none"}})["data"]
        assert section.pop("samples") is samples and section == {"name": "array", "preprocess": "none"}
        assert arguments.compose()["data"].keys() == {"name", "samples"}


def test_a_function_is_one_key():
    assert parse([], {"data": len}).keys == parse(["data=own.py:draw"]).keys == {"data.function"}
