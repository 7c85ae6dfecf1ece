import struct
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import io, sparse

from rmtsweep.core.errors import InputError
from rmtsweep.readers import FileOptions, Moments, read_file

X = np.random.default_rng(0).standard_normal((4, 6))
Y = np.array([6.0, 8.0, 8.0, 6.0])
WORDS = ["cat", "horse", "é", "cat"]
MEANS = X[:2, :3]
COVARIANCES = np.stack([np.eye(3), np.outer(X[0, :3], X[0, :3])])


def write_hdf5(group, name, value):
    """One variable as MATLAB's save -v7.3 lays it out."""
    if sparse.issparse(value):
        node, kind = group.create_group(name), "double"
        node.update(data=value.data, ir=value.indices.astype("u8"), jc=value.indptr.astype("u8"))
        node.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
    elif isinstance(value, dict):
        node, kind = group.create_group(name), "struct"
    elif value.dtype == object:
        cells = group.require_group("#refs#")
        links = [write_hdf5(cells, f"{name}{at}", np.array([cell])).ref for at, cell in enumerate(value)]
        node, kind = group.create_dataset(name, data=[links], dtype=h5py.ref_dtype), "cell"
    elif value.dtype.kind == "U":
        codes = [[ord(letter) for letter in word.ljust(max(map(len, value)))] for word in value]
        node, kind = group.create_dataset(name, data=np.array(codes, "u2").T), "char"
    else:
        stored = value.view([("real", "f8"), ("imag", "f8")]) if value.dtype.kind == "c" else value
        node, kind = group.create_dataset(name, data=np.atleast_2d(stored).T, fletcher32=True), "double"
    node.attrs["MATLAB_class"] = np.bytes_(kind)
    return node


def save(folder, kind, **arrays):
    path = folder / f"data.{kind[:3]}"
    if kind == "npz":
        np.savez(path, **arrays)
    elif kind == "npy":
        np.save(path, arrays["X"])
    elif kind == "mat":
        io.savemat(path, arrays, do_compression=True)
    else:
        with h5py.File(path, "w", userblock_size=512) as file:
            for name, value in arrays.items():
                write_hdf5(file, name, value)
    return path


@pytest.fixture(params=["npz", "mat", "mat73"])
def read(request, tmp_path):
    return lambda arrays, **options: read_file(save(tmp_path, request.param, **arrays), FileOptions(**options))


@pytest.mark.parametrize(
    ("arrays", "options"),
    [
        ({"X": X, "y": Y}, {}),
        ({"X": X.T, "Y": Y[:, None]}, {}),
        ({"X": X.reshape(4, 2, 3), "y": Y}, {}),
        ({"X": X.T.reshape(2, 3, 4), "y": Y}, {}),
        ({"fea": X, "gnd": Y, "X": X + 1}, {"x_array": "fea", "y_array": "gnd"}),
        ({"data": np.c_[Y, X]}, {"label_column": 1, "samples_in": "rows"}),
        ({"data": np.c_[X, Y].T}, {"label_column": -1, "samples_in": "columns"}),
    ],
)
def test_layouts_give_the_same_samples(read, arrays, options):
    samples = read(arrays, **options)
    assert samples.x.tolist() == X.tolist()
    assert samples.x.flags.c_contiguous
    assert samples.labels.tolist() == ["6", "8", "8", "6"]


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        ({"X": X[:, :4], "y": Y}, {}, "data.samples_in=rows or"),
        ({"X": X, "y": Y}, {"samples_in": "columns"}, "4 labels, but X has shape"),
        ({"X": X, "y": np.eye(4)}, {}, "must be a vector"),
        ({"X": X, "y": X[:, 0]}, {}, "measurements"),
        ({"X": X, "y": Y * [1, np.nan, 1, 1]}, {}, r"y\[1\].*missing"),
        ({"X": X, "y": Y * 1j}, {}, "real numbers or text"),
        ({"X": X, "labels": Y}, {}, "data.y_array=NAME"),
        ({"a": X, "b": Y}, {}, "data.x_array=NAME"),
        ({"X": X, "gnd": Y}, {"y_array": "gnt"}, "Did you mean 'gnd'"),
        ({"X": X * [1, 1, np.nan, 1, 1, 1], "y": Y}, {}, r"X\[0, 2\] is NaN"),
        ({"X": X * np.inf, "y": Y}, {}, "infinite"),
        ({"X": X * 1j, "y": Y}, {}, "complex"),
        ({"X": np.c_[X, Y]}, {"samples_in": "rows"}, "data.label_column=-1"),
        ({"X": X, "y": Y}, {"header": False}, "data.header does not apply"),
        ({"means": MEANS}, {}, "needs the array covariances"),
        ({"means": MEANS, "covariances": COVARIANCES.T}, {}, "the class first"),
        ({"means": MEANS, "covariances": np.triu(COVARIANCES)}, {}, r"covariances\[1\] is not symmetric"),
        ({"means": MEANS, "covariances": COVARIANCES - 1e-6 * np.eye(3)}, {}, "not positive semi-definite"),
        ({"means": MEANS * np.nan, "covariances": COVARIANCES}, {}, "NaN"),
    ],
)
def test_refusals_name_the_cause(read, arrays, options, message):
    with pytest.raises(InputError, match=message):
        read(arrays, **options)


def test_text_labels(read):
    assert read({"X": X, "y": np.array(WORDS)}).labels.tolist() == WORDS


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_mixture_may_be_singular(read, dtype):
    moments = read({"means": MEANS, "covariances": COVARIANCES.astype(dtype)})
    assert isinstance(moments, Moments)
    assert moments.means.tolist() == MEANS.tolist()
    assert moments.covariances.tolist() == COVARIANCES.astype(dtype).tolist()


@pytest.mark.parametrize("kind", ["mat", "mat73"])
def test_matlab_types(tmp_path, kind):
    thin = X * (X > 0)
    path = save(tmp_path, kind, X=sparse.csc_array(thin), y=np.array(WORDS, dtype=object), notes={"a": 1})
    samples = read_file(path, FileOptions())
    assert (samples.x.tolist(), samples.labels.tolist()) == (thin.tolist(), WORDS)
    with pytest.raises(InputError, match="notes is a struct"):
        read_file(path, FileOptions(y_array="notes"))
    with pytest.raises(InputError, match=r"data\.samples_in"):
        read_file(path, FileOptions(label_column="none"))


def test_matlab_string_labels_are_refused_by_name(tmp_path):
    def element(kind, content):
        return struct.pack("=II", kind, len(content)) + content + bytes(-len(content) % 8)

    path = save(tmp_path, "mat", X=X)
    opaque = element(6, struct.pack("=II", 17, 0)) + b"".join(element(1, name) for name in (b"y", b"MCOS", b"string"))
    path.write_bytes(path.read_bytes() + element(14, opaque + element(14, b"")))
    with pytest.raises(InputError, match=r"y is a .* cellstr"):
        read_file(path, FileOptions())


def test_npy_is_unlabelled_with_samples_in_rows(tmp_path):
    images = np.arange(24, dtype=">u2").reshape(2, 3, 4)
    samples = read_file(save(tmp_path, "npy", X=np.asfortranarray(images)), FileOptions())
    assert (samples.x.tolist(), samples.labels) == (images.reshape(2, 12).tolist(), None)
    assert samples.x.dtype == np.float64


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("kind", ["npy", "npz"])
def test_pickles_are_never_loaded(tmp_path, kind):
    path = save(tmp_path, kind, X=np.array([Touch(tmp_path / "unpickled")]))
    with pytest.raises(InputError, match="never loaded"):
        read_file(path, FileOptions())
    assert not (tmp_path / "unpickled").exists()


@pytest.mark.parametrize("kind", ["npy", "npz", "mat", "mat73"])
@given(fraction=st.floats(0, 0.99))
def test_truncated_files_are_refused(tmp_path_factory, kind, fraction):
    path = save(tmp_path_factory.getbasetemp(), kind, X=X, y=Y)
    content = path.read_bytes()
    path.write_bytes(content[: int(fraction * len(content))])
    with pytest.raises(InputError, match=path.name):
        read_file(path, FileOptions())


@given(st.data())
def test_a_flipped_bit_in_an_npz_never_gives_other_numbers(tmp_path_factory, data):
    path = save(tmp_path_factory.getbasetemp(), "npz", X=X, y=Y)
    content = bytearray(path.read_bytes())
    content[data.draw(st.integers(0, len(content) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    path.write_bytes(content)
    try:
        samples = read_file(path, FileOptions())
    except InputError as error:
        assert path.name in str(error)
    else:
        assert samples.x.tolist() == X.tolist()


def test_paths_that_hold_no_data(tmp_path):
    (tmp_path / "book.ods").write_bytes(b"PK")
    for name, message in {"absent.npz": "does not exist", "": "not a file", "book.ods": "one of npz"}.items():
        with pytest.raises(InputError, match=message):
            read_file(tmp_path / name, FileOptions())
