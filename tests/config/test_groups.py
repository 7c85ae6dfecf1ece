"""A user's own Hydra groups, and --cfg job."""

from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from rmtsweep.config import packaged
from rmtsweep.config.arguments import Arguments
from rmtsweep.config.values import as_yaml
from rmtsweep.core.errors import InputError
from rmtsweep.sweep.resolve import parse

SLURM = packaged.section("cluster", "slurm")


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def composed(*words, config_dir=None):
    return parse(words, config_dir=config_dir).compose()


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("head", ["name: slurm", "defaults: [slurm]", "defaults: [{/cluster: slurm}, _self_]"])
@pytest.mark.parametrize("name", ["mysite", "slurm"])
@pytest.mark.parametrize("choice", ["defaults:\n- override /cluster: {}", "defaults:\n- cluster: {}", "cluster: {}"])
def test_an_option_builds_on_a_packaged_one(head, name, choice):
    write({f"s/cluster/{name}.yaml": f"{head}\njobs: 9", "s/a.yaml": choice.format(name), "s/b.yaml": "seed: 0"})
    expected = SLURM | {"jobs": 9}
    assert composed("s/a.yaml")["cluster"] == expected
    assert composed("s/b.yaml", f"cluster={name}")["cluster"] == expected
    assert composed("cluster.cores=7", f"cluster={name}", config_dir="s")["cluster"] == expected | {"cores": 7}


def test_only_another_option_resets_the_section():
    write(
        {
            "cluster/mine.yaml": "name: slurm\njobs: 9",
            "a.yaml": "defaults: [override /cluster: mine]\ncluster: {cores: 7}",
        }
    )
    assert composed("a.yaml", "cluster=mine")["cluster"] == SLURM | {"jobs": 9, "cores": 7}
    assert composed("a.yaml", "cluster.name=slurm")["cluster"] == SLURM | {"jobs": 9, "cores": 7}
    assert composed("a.yaml", "cluster=slurm")["cluster"] == SLURM
    assert composed("experiment=four_classes", "data=digits")["data"] == {"name": "digits"}


def test_a_choice_acts_at_its_place_in_the_defaults_list():
    write(
        {
            "config.yaml": "data: {name: file, path: x.csv}",
            "raw.yaml": "data: {preprocess: none}",
            "a.yaml": "defaults: [config, {/data: eeg}, raw]",
        }
    )
    assert composed("a.yaml")["data"] == {"name": "eeg", "preprocess": "none"}


def test_an_overridden_option_leaves_nothing_behind():
    write(
        {
            "data/mine.yaml": "# @package _global_\ndata: {name: digits}\ngrid: {classes: 3+8}",
            "grid/small.yaml": "n: 8\np: 4",
            "grid/large.yaml": "n: 800",
            "a.yaml": "defaults: [grid: small, override /data: mine]",
        }
    )
    assert composed("a.yaml")["grid"] == {"classes": "3+8", "n": 8, "p": 4}
    assert composed("a.yaml", "data=mnist", "grid.k=3", "grid=large")["grid"] == {"n": 800, "k": 3}
    with pytest.raises(InputError, match="sets more than data"):
        composed("a.yaml", "data=[mine,mnist]")


@pytest.mark.parametrize("head", ["experiment: quickstart", "defaults: [quickstart]"])
@pytest.mark.parametrize("name", ["x", "quickstart"])
def test_an_experiment_of_the_users(head, name):
    write({f"s/experiment/{name}.yaml": f"{head}\ngrid: {{n: 8}}"})
    arguments = parse([f"experiment={name}"], config_dir="s")
    assert arguments.experiment == name
    assert arguments.compose()["grid"] == composed("experiment=quickstart")["grid"] | {"n": 8}


def test_paths_and_functions_are_relative_to_the_file_that_holds_them(tmp_path):
    write(
        {
            "site/data/mine.yaml": "name: file\npath: x${seed}.csv",
            "common/base.yml": "defaults: [more]\ngrid: {profile: [own.py:f, json:loads]}",
            "common/more.yaml": "functions: {g: own.py:g}",
            "s/a.yaml": "defaults: [../common/base.yml]\ndata: mine\ncases: [{data: {path: y.csv}, target: t.py:h}]",
        }
    )
    config = composed("s/a.yaml", "seed=3", config_dir="site")
    assert config["data"]["path"] == str(tmp_path / "site/data/x3.csv")
    assert config["grid"]["profile"] == [str(tmp_path / "s/../common/own.py:f"), "json:loads"]
    assert config["functions"] == {"g": str(tmp_path / "s/../common/own.py:g")}
    data = {"name": "file", "path": str(tmp_path / "s/y.csv")}
    assert config["cases"] == [{"data": data, "target": str(tmp_path / "s/t.py:h")}]


def test_the_options_are_those_given():
    options = {"data": ["gmm", "moons"], "model": ["random_features"]}
    assert Arguments(["data=moons"], {}, None, options, []).compose()["data"] == {"name": "moons"}
    with pytest.raises(InputError, match="Choose from: gmm, moons"):
        Arguments(["data=mnist"], {}, None, options, [])


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("cluster=mysit --config-dir .", "Did you mean 'mysite'"),
        ("cluster=mysite --config-dir .", "`name` in cluster/mysite.yaml"),
        ("--config-dir nowhere", "nowhere does not exist"),
        ("a.yaml", "Could not find 'clutser/local'"),
        ("b.yaml", "must be a list"),
        ("cluster=local,serial", "unknown cluster"),
        ("experiment=depth,quickstart", "unknown experiment"),
    ],
)
def test_bad_groups(cli, words, cause):
    write({"cluster/mysite.yaml": "jobs: 2", "a.yaml": "defaults: [clutser: local]", "b.yaml": "defaults: a"})
    result = cli("run", *words.split())
    assert result.code == 2 and cause in result.err and len(result.err.splitlines()) == 1


@pytest.mark.parametrize("command", ["run", "plan"])
def test_the_printed_config_can_be_saved_anywhere(cli, tmp_path, command):
    words = ["experiment=depth", "grid.n=8,16", "data=file", "data.path=x.csv", "cluster=slurm"]
    result = cli(command, "-m", *words, "--cfg", "job")
    assert result.code == 0 and not list(tmp_path.iterdir())
    write({"elsewhere/saved.yaml": result.out})
    expected = composed(*words, f"data.path={tmp_path / 'x.csv'}")
    assert composed("elsewhere/saved.yaml") == yaml.safe_load(result.out) == expected


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.sampled_from(["\\", "${", "${oc.env:HOME}", "}", "$", "a"])).map("".join))
def test_an_archives_text_is_never_interpolated(tmp_path_factory, text):
    archived = {"data": {"name": "file", "label_column": text}, "seed": 5}
    config = parse(["grid.n=${seed}"]).compose(archived)
    assert config["data"] == archived["data"] and config["grid"] == {"n": 5}
    saved = tmp_path_factory.mktemp("saved") / "a.yaml"
    saved.write_text(as_yaml(config))
    assert composed(str(saved)) == config


def test_a_file_builds_on_one_at_an_absolute_path(tmp_path):
    write(
        {
            "lab/base.yaml": "defaults: [more]",
            "lab/more.yaml": "seed: 4",
            "s/a.yaml": f"defaults: ['{tmp_path}/lab/base']",
        }
    )
    assert composed("s/a.yaml")["seed"] == 4
