import bz2
import re
import shlex
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import io, sparse
from sklearn.datasets import dump_svmlight_file, load_diabetes, load_wine

from rmtsweep.core.errors import InputError
from rmtsweep.readers import FileOptions, read_file, read_memory
from rmtsweep.sweep.resolve import parse
from tests.support import sweep

# A row of the first class comes last, so that the order of the rows matters.
X, Y = (np.roll(array, -1, axis=0) for array in load_wine(return_X_y=True))
WITH_LABELS = ("csv", "xlsx", "parquet", "arff", "svm", "svmlight", "libsvm", "h5", "npz", "mat")
WITHOUT_LABELS = ("mtx", "npy", *(f"{form}.npz" for form in ("csr", "csc", "coo", "dia", "bsr")))


def write(folder, kind, x=X, y=Y):
    """Save samples as the format's own library does, and return the settings that read them."""
    path, frame = folder / f"data.{kind}", pd.DataFrame(x).add_prefix("f").assign(target=y)
    if kind in ("csv", "parquet", "xlsx"):
        getattr(frame, "to_excel" if kind == "xlsx" else f"to_{kind}")(path)
    elif kind == "arff":
        nominal = "{" + ",".join(map(str, np.unique(y))) + "}" if y.dtype.kind == "i" else "real"
        head = ["% notes", "@relation r", *(f"@attribute {name} numeric" for name in frame.columns[:-1])]
        head += [f"@attribute class {nominal}", "@data", frame.to_csv(index=False, header=False, lineterminator="\n")]
        path.write_text("\n".join(head))
    elif kind in ("svm", "svmlight", "libsvm"):
        dump_svmlight_file(x, y, str(path), zero_based=kind == "svmlight")
    elif kind == "h5":
        with h5py.File(path, "w") as file:
            file.update(X=x, y=y)
    elif kind == "npz":
        np.savez(path, X=x, y=y)
    elif kind == "mat":
        io.savemat(path, {"X": x, "y": y})
    else:
        if kind == "mtx":
            io.mmwrite(path, sparse.coo_array(x))
        elif kind == "npy":
            np.save(path, x)
        else:
            sparse.save_npz(path, sparse.coo_array(x).asformat(kind[:3]))
        np.savetxt(folder / "labels.txt", y)
        return {"path": str(path), "labels": str(folder / "labels.txt")}
    return {"path": str(path)}


def read(path, **options):
    return read_file(Path(path), FileOptions(**options))


@pytest.mark.filterwarnings("ignore:Constructing a DIA matrix")
def test_wine_has_one_spectrum_and_one_archive_in_every_format(tmp_path):
    centred = (X - X.mean(axis=0)) / np.sqrt(X.var(axis=0).sum())
    expected = np.linalg.eigvalsh(centred.T @ centred * 13 / 178)[::-1]
    for kind in (*WITH_LABELS, *WITHOUT_LABELS):
        settings = write(tmp_path, kind)
        samples = read(**settings)
        assert (samples.x.tolist(), samples.labels.tolist()) == (X.tolist(), Y.astype(str).tolist()), kind
        if kind in ("csv", "xlsx", "parquet", "arff", "svm", "h5", "mtx", "dia.npz"):
            # The archive refuses data with another checksum, and each format adds a repeat of its own.
            count = 1 + (*WITH_LABELS, *WITHOUT_LABELS).index(kind)
            data = {"name": "file", **settings}
            results = sweep(tmp_path / "wine.zarr", data=data, model="sample_covariance", repeats=count)
            np.testing.assert_allclose(results.eigenvalues[-1], expected, rtol=1e-7, err_msg=kind)


@pytest.mark.filterwarnings("ignore:Constructing a DIA matrix")
@pytest.mark.parametrize("kind", [*WITH_LABELS, *WITHOUT_LABELS])
@pytest.mark.parametrize("seed", range(2))
def test_real_targets_come_back_from_every_format(tmp_path, kind, seed):
    rng = np.random.default_rng(seed)
    x, y = rng.standard_normal((rng.integers(6, 30), 5)), rng.standard_normal(30) * 10.0 ** rng.integers(-9, 9)
    x[1:] *= rng.random(x[1:].shape) < 0.7
    settings = write(tmp_path, kind, x, y[: len(x)])
    samples = read(**settings, task="regression")
    # Excel and svmlight keep 15 or 16 digits.
    np.testing.assert_allclose(samples.x, x, rtol=1e-14)
    np.testing.assert_allclose(samples.labels, y[: len(x)], rtol=1e-14)
    with pytest.raises(InputError, match=r"data\.task=regression"):
        read(**settings)


@pytest.mark.parametrize("kind", ["xlsx", "parquet", "h5", "mtx", "csr.npz"])
def test_a_file_cut_short_is_refused(tmp_path, kind):
    settings, path = write(tmp_path, kind), tmp_path / f"data.{kind}"
    content = path.read_bytes()
    for share in (0.01, 0.5, 0.95):
        path.write_bytes(content[: int(share * len(content))])
        with pytest.raises(InputError, match=path.name):
            read(**settings)


def test_whole_targets_are_not_taken_for_hundreds_of_classes():
    x, y = load_diabetes(return_X_y=True)
    with pytest.raises(InputError, match=r"data\.task=regression .* data\.task=classes"):
        read_memory((x, y), FileOptions())
    assert read_memory((x, y), FileOptions(task="regression")).labels.tolist() == y.tolist()
    assert len(set(read_memory((x, y), FileOptions(task="classes")).labels)) == len(set(y))
    with pytest.raises(InputError, match=r"y\[1\].*needs real targets, not 'cat'"):
        read_memory((x[:2], ["1.5", "cat"]), FileOptions(task="regression"))


def test_the_parts_of_a_sparse_matrix_are_never_samples(tmp_path):
    banded = sparse.dia_array((np.arange(1.0, 13).reshape(3, 4), [-1, 0, 2]), shape=(4, 4))
    sparse.save_npz(tmp_path / "a.npz", banded)
    assert read(tmp_path / "a.npz").x.tolist() == banded.toarray().tolist()
    with pytest.raises(InputError, match="Choose from: X"):
        read(tmp_path / "a.npz", x_array="data", y_array="offsets")


def test_a_sparse_matrix_that_cannot_be_held_is_refused(tmp_path):
    sparse.save_npz(tmp_path / "a.npz", sparse.coo_array(([1.0], ([0], [0])), shape=(10**6, 10**8)))
    with pytest.raises(InputError, match="held dense"):
        read(tmp_path / "a.npz")


@pytest.mark.parametrize(
    ("name", "advice"), [("a.txt", "format=svmlight"), ("a9a", "format to"), ("a.bz2", "format to")]
)
def test_svmlight_under_the_names_that_it_is_published_with(tmp_path, name, advice):
    content = b"+1 1:0.5 3:2 \n-1 2:1 \n+1 3:-4e0 \n"
    (tmp_path / name).write_bytes(bz2.compress(content) if name.endswith("bz2") else content)
    with pytest.raises(InputError, match=advice):
        read(tmp_path / name)
    samples = read(tmp_path / name, format="svmlight")
    assert (samples.x.tolist(), samples.labels.tolist()) == ([[0.5, 0, 2], [0, 1, 0], [0, 0, -4]], ["1", "-1", "1"])


@pytest.mark.parametrize(("field", "value"), [("real", "1,5"), ("integer", "1.5")])
def test_matrix_market_values_are_not_cut_short(tmp_path, field, value):
    head = f"%%MatrixMarket matrix coordinate {field} general\n% Notes, in words.\n2 3 1\n1 2 "
    (tmp_path / "a.mtx").write_text(head + "7")
    assert read(tmp_path / "a.mtx", label_column="none").x.tolist() == [[0, 7, 0], [0, 0, 0]]
    (tmp_path / "a.mtx").write_text(head + value)
    with pytest.raises(InputError, match="does not allow"):
        read(tmp_path / "a.mtx")


@pytest.mark.parametrize("kind", ["csv", "excel", "parquet"])
@pytest.mark.parametrize("nodes", [list("abcde"), range(5)])
def test_a_graph_with_the_names_of_its_nodes(tmp_path, kind, nodes):
    graph, path = np.eye(5, k=1) + np.eye(5, k=-1), tmp_path / f"a.{kind.replace('excel', 'xlsx')}"
    getattr(pd.DataFrame(graph, nodes, nodes), f"to_{kind}")(path)
    assert read(path, label_column="none").x.tolist() == graph.tolist()


def test_hdf5_groups_and_text(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update({"train/images": X[:3], "train/names": ["é", "cat", "é"]})
    with pytest.raises(InputError, match="among train/images, train/names"):
        read(tmp_path / "a.h5")
    samples = read(tmp_path / "a.h5", x_array="train/images", y_array="train/names")
    assert (samples.x.tolist(), samples.labels.tolist()) == (X[:3].tolist(), ["é", "cat", "é"])


@pytest.mark.parametrize(
    ("kind", "rows", "message"),
    [
        ("real", "1.5,?,u", "the value is missing"),
        ("real", "1.5,2.5,?", "the label is missing"),
        ("real", "{0 1.5, 2 u}", "only dense ARFF"),
        ("real", "1.5,1,u,'v'", "more values than the 3 attributes"),
        ("string", "1.5,word,u", "without string attributes"),
    ],
)
def test_what_arff_cannot_give(tmp_path, kind, rows, message):
    head = f"@relation r\n@attribute a real\n@attribute b {kind}\n@attribute class {{u,v}}\n@data\n"
    (tmp_path / "a.arff").write_text(head + "0.5,0.25,v\n" + rows + "\n")
    with pytest.raises(InputError, match=message):
        read(tmp_path / "a.arff")


def test_a_workbook_with_notes_a_title_and_two_sheets(tmp_path):
    frame, path = pd.DataFrame(X[:4]).add_prefix("f").assign(kind=list("uvvu")), tmp_path / "a.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame(["Read this first"]).to_excel(book, sheet_name="Notes", header=False, index=False)
        frame.to_excel(book, sheet_name="Train", startrow=2, index=False)
        book.sheets["Train"]["A1"] = "Wines"
    assert read(path).x.tolist() == X[:4].tolist()
    with pd.ExcelWriter(path, mode="a") as book:
        frame.assign(f1=[1.5, None, 2, 3]).to_excel(book, sheet_name="2024", startrow=2, index=False)
    with pytest.raises(InputError, match=r"Train, 2024 .* data\.sheet=NAME"):
        read(path)
    assert read(path, sheet="Train").labels.tolist() == list("uvvu")
    with pytest.raises(InputError, match="line 5, column 2: the value is missing"):
        read(path, sheet=2024)


@pytest.mark.parametrize(("kind", "package"), [("xlsx", "openpyxl"), ("parquet", "pyarrow")])
def test_a_missing_optional_package_is_named(tmp_path, monkeypatch, kind, package):
    settings = write(tmp_path, kind, X[:4], Y[:4])
    for name in [name for name in sys.modules if name.partition(".")[0] == package]:
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(InputError, match=f"pip install {package}"):
        read(**settings)


@pytest.mark.parametrize("kind", ["csv", "npy", "svm", "parquet"])
@pytest.mark.parametrize(
    "save",
    [
        lambda y, folder: np.save(folder / "y.npy", y),
        lambda y, folder: np.savez(folder / "y.npz", kinds=y),
        lambda y, folder: np.savetxt(folder / "y", y, "%s"),
        lambda y, folder: np.savetxt(folder / "y.txt.gz", y, "%s", header="kind"),
        lambda y, folder: pd.Series(y, name="kind").to_csv(folder / "y.csv", index=False, quoting=1),
        lambda y, folder: pd.Series(y, name="kind").to_excel(folder / "y.xlsx", index=False),
        lambda y, folder: pd.DataFrame({"kind": y}).to_parquet(folder / "y.parquet"),
    ],
)
def test_a_file_of_labels(tmp_path, kind, save):
    words = np.array(["red wine", "rosé", "rosé", "red wine", "red wine"])
    save(words, tmp_path)
    [labels] = tmp_path.iterdir()
    settings = write(tmp_path, kind, X[:5], Y[:5]) | {"labels": str(labels)}
    samples = read(**settings, ignore_columns="target" if kind in ("csv", "parquet") else None)
    assert (samples.x.tolist(), samples.labels.tolist()) == (X[:5].tolist(), words.tolist())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("0,1\n1,0\n2,1\n", "line 1 has several fields"),
        ("2 cat\n0 dog\n1 cat\n", "line 1 has several fields"),
        ("kind\nu\nu\n", "2 labels, but X has shape"),
        ("0\n1\n1\n0\n", "4 labels, but X has shape"),
        ("u\nNA\nu\n", "line 2: the label is missing"),
        ("\n\n", "no labels"),
        ("kind\n", "no labels"),
        (None, r"does not exist; check data\.labels"),
    ],
)
def test_labels_that_could_be_paired_wrongly_are_refused(tmp_path, content, message):
    np.save(tmp_path / "x.npy", X[:3])
    if content is not None:
        (tmp_path / "y.txt").write_text(content)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "x.npy", labels=str(tmp_path / "y.txt"))


COLUMNS = {
    "id": lambda rng: rng.permutation(24),
    "name": lambda rng: [f"n{at}" for at in range(24)],
    "species": lambda rng: rng.choice(["cat", "dog"], 24),
    "null": lambda rng: rng.choice(["in", "out"], 24),
    "price": lambda rng: rng.choice(["$1", "$2"], 24),
    "class": lambda rng: rng.integers(0, 3, 24),
    "target": lambda rng: rng.standard_normal(24),
    "my group": lambda rng: rng.integers(0, 2, 24),
    "Unnamed: 0": lambda rng: np.arange(24),
}


@given(st.permutations([*COLUMNS, "1", "2"]), st.integers(0, 11), st.sampled_from(["csv", "parquet"]), st.randoms())
def test_advice_is_never_refused_for_being_followed(tmp_path_factory, names, count, kind, random):
    """A table may have several faults. Each refusal's first advice must settle its own, and keep what is settled."""
    rng, names = np.random.default_rng(random.getrandbits(32)), [*names[:count], "a", "b"]
    frame = pd.DataFrame({name: COLUMNS.get(name, lambda rng: rng.standard_normal(24))(rng) for name in names})
    path, words, seen = tmp_path_factory.getbasetemp() / f"advice.{kind}", [], []
    getattr(frame, f"to_{kind}")(path, index=False)
    while True:
        try:
            settings = parse(["data=file", *words]).compose()["data"]
            samples = read(path, **{key: value for key, value in settings.items() if key != "name"})
            break
        except InputError as error:
            cause, advice = str(error).split("; ", 1)
            assert not any(cause == earlier for earlier in seen), (seen, words)
            seen.append(cause)
            found = re.search(r"(?:'?data\.\w+=[^\s']*[\w\]]'? ?)+", advice)
            assert found, (str(error), words)
            words += shlex.split(found[0])
    kept = [name for name in names if name not in COLUMNS]
    assert samples.x.tolist() == frame[kept].to_numpy().tolist()
