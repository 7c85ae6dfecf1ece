import pytest

from rmtsweep.report import folder
from tests.support import sweep


def files(root):
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in root.rglob("*") if path.is_file()}


@pytest.fixture
def archive(tmp_path):
    sweep(tmp_path / "runs" / "a.zarr", grid={"n": 8, "p": 4}, repeats=1, measures=["spectrum"])
    return tmp_path / "runs" / "a.zarr"


def test_the_report_goes_beside_the_archive_which_it_leaves_alone(cli, archive, tmp_path):
    before = files(archive)
    result = cli("report", archive)
    page = tmp_path / "runs" / "a-report" / "index.html"
    assert (result.code, result.out.strip()) == (0, f"Report: {page}")
    assert files(archive) == before
    assert str(tmp_path) not in page.read_text("utf-8")


def test_stale_figures_go_and_the_users_files_stay(cli, archive, tmp_path):
    sweep(tmp_path / "b.zarr", grid={"n": 8, "p": 4}, repeats=1, measures=["bayes"])
    out = tmp_path / "out"
    (out / "figures").mkdir(parents=True)
    own = {"notes.txt": b"notes", "figures/mine.png": b"mine", "figures/spectra.pdf": b"retouched"}
    assert cli("report", archive, "-o", out).code == 0
    for name, content in own.items():
        (out / name).write_bytes(content)
    assert cli("report", "b.zarr", "-o", out).code == 0
    after = files(out)
    assert after.keys() - own.keys() == {
        "index.html",
        folder.RECORD,
        "sweep-1.yaml",
        "tables/bayes_accuracy.csv",
        "tables/bayes_accuracy.md",
        "tables/bayes_accuracy.tex",
    }
    assert own.items() <= after.items()


@pytest.mark.parametrize("name", ["index.html", "figures/spectra.png", "figures"])
def test_a_file_in_the_way_is_kept_and_nothing_is_written(cli, archive, tmp_path, name):
    path = tmp_path / "out" / name
    path.parent.mkdir(parents=True)
    path.write_text("mine")
    result = cli("report", archive, "-o", "out")
    assert result.code == 2
    assert name in result.err
    assert files(tmp_path / "out") == {name: b"mine"}


def test_an_interrupted_report_is_replaced_by_the_next(tmp_path, monkeypatch):
    folder.publish(tmp_path, {"figures/old.png": b"old", "index.html": b"1"})
    put = folder._put

    def interrupted(path, content):
        if path.name == "index.html":
            raise KeyboardInterrupt
        put(path, content)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(folder, "_put", interrupted)
        folder.publish(tmp_path, {"figures/new.png": b"new", "index.html": b"2"})
    folder.publish(tmp_path, {"index.html": b"3"})
    assert files(tmp_path).keys() == {"index.html", folder.RECORD}


def test_bad_places_are_refused(cli, archive, tmp_path):
    before = files(tmp_path)
    for words in (["missing.zarr"], [archive, "-o", archive / "report"], [archive, "-o", "memory://report"]):
        assert cli("report", *words).code == 2
    assert files(tmp_path) == before


def test_a_damaged_archive_has_no_report(cli, archive, tmp_path):
    for chunk in (archive / "eigenvalues").glob("c*"):
        chunk.unlink()
    result = cli("report", archive, "-o", "out")
    assert result.code == 1
    assert "damaged" in result.err
    assert not (tmp_path / "out").exists()
