import os
import shutil
import zipfile

import numpy as np
import pytest
import xarray as xr

import rmtsweep
from rmtsweep.archive import chunks
from tests.archive import plain
from tests.archive.support import KERNEL, SMALL, files, load, results, run
from tests.support import sampled

pytestmark = pytest.mark.usefixtures("no_fsync")


def flip(file, rng):
    content = bytearray(file.read_bytes())
    content[rng.integers(len(content))] ^= rng.integers(1, 256)
    file.write_bytes(content)


def truncate(file, rng):
    os.truncate(file, rng.choice([0, rng.integers(file.stat().st_size)]))


def delete(file, rng):
    file.unlink()


def refused_variables(path, right, names):
    """Those that raise. The others must be exactly right."""
    dataset, refused = rmtsweep.open(path), set()
    xr.testing.assert_equal(dataset.coords.to_dataset(), right.coords.to_dataset())
    for name in names:
        try:
            np.testing.assert_array_equal(dataset[name].compute(scheduler="synchronous"), right[name], err_msg=name)
        except rmtsweep.SweepError as error:
            assert "rmtsweep.verify(" in str(error)
            refused.add(name)
    return refused


@pytest.mark.parametrize("harm", [flip, truncate, delete])
def test_harm_to_any_file_is_found_and_healed(harm, cli, tmp_path, monkeypatch, computed):
    monkeypatch.setattr(chunks, "CHUNK_CELLS", 2)
    path, rng = tmp_path / "a.zarr", np.random.default_rng(0)
    # With one class the Bayes rule is not applicable, which gives notes. 70 eigenvalues take two chunks.
    run(path, *SMALL, "grid.n=6", "grid.p=70", "grid.k=1", "grid.mean_gap=0", "repeats=2")
    run(path, "grid.p=3", "grid.k=2", "repeats=1")
    right, original, stored = load(path), results(path), files(path)
    for name in ("eigenvalues", "spectrum_status", "bayes_digest", "status", "seconds"):
        assert len(list(path.glob(f"{name}/c.*"))) >= 2
    assert {"eigenvalues/c.1.0.0.1", "bayes_note/c.1.0.0", "bayes_accuracy/c.0.1.0"} <= stored.keys()
    # `p/c` and `k/c` are kept only for a reader that opened the archive before it grew.
    for name in sampled(sorted(stored.keys() - {"p/c", "k/c"}), 8):
        harm(path / name, rng)
        assert cli("verify", path).code == 1, name
        array = name.partition("/")[0]
        refused = refused_variables(path, right, {"status", "eigenvalues", "bayes_accuracy", array} & {*right})
        assert array in refused if array in right.data_vars and "/c" in name else not refused, name
        computed.clear()
        run(path)
        assert results(path) == original, name
        assert (path / "zarr.json").read_bytes() == (path / "status/group.json").read_bytes()
        assert (np.isnan(plain.array(path, "seconds")) == np.isnan(right.seconds.values)).all()
        assert len(computed) <= (4 if array == "seconds" else 2 if refused else 0), name
        # Each harm starts from the same timings and provenance.
        for restored in stored:
            (path / restored).write_bytes(stored[restored])
    print(f"{harm.__name__}: {len(stored)} files")


@pytest.fixture
def archive(tmp_path, small_chunks):
    return run(tmp_path / "a.zarr", *KERNEL, "grid.n=[8,12]")


def test_verify_names_the_trials(cli, archive):
    (archive / "accuracy/c.1.0").unlink()
    out = cli("verify", archive).out
    assert "clustering is damaged in 2 cells:\n  n=12 repeat=0\n  n=12 repeat=1\n" in out
    assert "n=8" not in out
    assert cli("show", archive).code == 1


def test_a_changed_digit_of_the_format_is_damage_and_no_newer_format(cli, archive):
    file = archive / "zarr.json"
    file.write_bytes(file.read_bytes().replace(b'"rmtsweep_format":4', b'"rmtsweep_format":5'))
    assert cli("verify", archive).code == 1
    assert cli("verify", run(archive)).code == 0


def test_the_loss_of_every_file_of_a_block_gives_no_nan(cli, archive):
    right, original = load(archive), results(archive)
    for file in ("eigenvalues/c.1.0.0", "spectrum_status/c.1.0", "spectrum_digest/c.1.0"):
        (archive / file).unlink()
    assert refused_variables(archive, right, ["eigenvalues", "status", "accuracy"]) == {"eigenvalues", "status"}
    assert cli("verify", archive).code == 1
    assert results(run(archive)) == original


@pytest.mark.parametrize("other", [["grid.n=[6,8]"], ["grid.n=[8,12]", "seed=1"]])
def test_chunks_of_another_cell_are_damage(other, cli, archive, tmp_path):
    """As a copy that stops half way leaves them, when it goes over an earlier state of the archive."""
    right, original = load(archive), results(archive)
    stranger = run(tmp_path / "b.zarr", *KERNEL, *other)
    for name in ("accuracy", "ari", "top_eigenvalues", "alignment", "clustering_status", "clustering_digest"):
        shutil.copytree(stranger / name, archive / name, dirs_exist_ok=True)
    assert refused_variables(archive, right, ["accuracy", "eigenvalues"]) == {"accuracy"}
    assert cli("verify", archive).code == 1
    assert results(run(archive)) == original


def test_growth_heals_and_copies_no_damage(archive, tmp_path):
    flip(archive / "eigenvalues/c.0.0.0", np.random.default_rng(0))
    direct = run(tmp_path / "b.zarr", *KERNEL, "grid.n=[8,10,12]")
    assert results(run(archive, "grid.n=[8,10,12]")) == results(direct)


def test_results_without_repeats_are_healed(cli, tmp_path):
    path = run(
        tmp_path / "a.zarr", "model=sample_covariance", "grid.n=16", "grid.p=8", "measures=[theory]", "repeats=0"
    )
    original = results(path)
    for name in ("predicted_density/c.0", "theory_status/c", "theory_digest/c"):
        (path / name).unlink()
        assert cli("verify", path).code == 1
        assert results(run(path)) == original


def test_damage_is_neither_exported_nor_merged(cli, archive, tmp_path):
    (archive / "ari/c.0.0").unlink()
    for words in (("export", archive, "-o", "a.csv"), ("merge", archive, "-o", "b.zarr")):
        result = cli(*words)
        assert result.code and "is damaged" in result.err
    assert os.listdir(tmp_path) == ["a.zarr"]


@pytest.mark.parametrize("member", ["zarr.json", "n/zarr.json", "accuracy/c.0.0"])
def test_damage_within_a_zip_is_found(member, cli, archive, tmp_path):
    cli("export", archive, "-o", "a.zip")
    with zipfile.ZipFile("a.zip") as zipped:
        offset = zipped.getinfo(member).header_offset + 30 + len(member) + 5
    content = bytearray((tmp_path / "a.zip").read_bytes())
    content[offset] ^= 1
    (tmp_path / "a.zip").write_bytes(content)
    assert cli("verify", "a.zip").code == 1
    assert refused_variables("a.zip", load(archive), ["accuracy"]) == {member.partition("/")[0]} & {"accuracy"}


def test_an_archive_without_a_manifest_is_left_alone(cli, archive):
    for name in ("zarr.json", "status/group.json"):
        file = archive / name
        file.write_bytes(file.read_bytes().replace(b"gmm", b"gnm"))
    before = files(archive)
    result = cli("run", "-o", archive)
    assert result.code == 2 and "both copies of its manifest" in result.err
    assert files(archive) == before
