import html
import re
import shlex

import numpy as np
import pytest

import rmtsweep
from rmtsweep.report.build import write_report
from tests.report.pages import Page
from tests.support import assert_same_bits, sweep


def commands(page):
    return html.unescape(re.search(r'<pre id="replay">(.*?)</pre>', page.source, re.DOTALL)[1]).splitlines()


def test_the_provenance_commands_compute_the_archive_again(cli, tmp_path, monkeypatch):
    labels = ["a", "no: #", "${oc.env:HOME}"]
    data, archive = tmp_path / "my data" / "é.npz", tmp_path / "deep" / "er" / "a.zarr"
    data.parent.mkdir()
    np.savez(data, X=np.random.default_rng(0).standard_normal((60, 5)), y=labels * 20)
    classes = "+".join(labels[1:]).replace("${", r"\${")
    sweep(archive, data={"name": "file", "path": data}, grid={"n": [8, 12], "classes": classes}, repeats=2, seed=3)
    sweep(archive, "grid.n=16", repeats=1, measures=["spectrum"])
    page = Page(write_report(str(archive), str(tmp_path / "sent")))
    assert str(tmp_path) not in page.source

    monkeypatch.chdir(page.folder)
    assert len(commands(page)) == 2
    for command in commands(page):
        program, *words = shlex.split(command)
        assert (program, cli(*words, "cluster=serial").code) == ("rmtsweep", 0)
    assert_same_bits(rmtsweep.open("again.zarr").load(), rmtsweep.open(archive).load())


def test_the_command_has_a_place_for_the_file_of_each_function(cli, tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text("def spread(x):\n    return x.std()\n")
    assert cli("run", "grid.n=8", "grid.p=4", "measures=[mine.py:spread]", "cluster=serial", "-o", "a.zarr").code == 0
    page = Page(write_report("a.zarr"))
    monkeypatch.chdir(page.folder)
    [command] = commands(page)
    assert cli(*shlex.split(command.replace("FILE.py", "../mine.py"))[1:], "cluster=serial").code == 0
    assert_same_bits(rmtsweep.open("again.zarr").load(), rmtsweep.open(tmp_path / "a.zarr").load())


@pytest.mark.slow
def test_sweeps_of_different_models_and_sources_are_each_replayed(cli, tmp_path, monkeypatch):
    sweep("a.zarr", grid={"n": 12, "p": 6, "activation": "abs"}, repeats=1)
    sweep("a.zarr", model=["random_features", "sample_covariance"], data=["gmm", "digits"])
    sweep("a.zarr", model="sample_covariance", data="digits", measures=["spectrum"], repeats=2)
    page = Page(write_report("a.zarr"))
    monkeypatch.chdir(page.folder)
    for command in commands(page):
        result = cli(*shlex.split(command)[1:], "cluster=serial")
        assert result.code == 0, result.err
    assert_same_bits(rmtsweep.open("again.zarr").load(), rmtsweep.open(tmp_path / "a.zarr").load())
