import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from rmtsweep.core.errors import InputError
from rmtsweep.readers import FileOptions, read_file, read_memory

X = np.random.default_rng(0).standard_normal((12, 3)).astype(np.float32).astype(float)
Y = np.array([6, 8, 8] * 4)
FRAME = pd.DataFrame(X, columns=list("abc"))
LABELLED = FRAME.assign(label=Y)
WORDS = np.where(Y == 6, "cat", "dog")


@pytest.mark.parametrize(
    ("given", "options"),
    [
        ((X, Y), {}),
        ((X.tolist(), Y.tolist()), {}),
        ((X.astype(np.float32), Y[:, None] * 1.0), {}),
        ((X.astype(object), Y.astype(object)), {}),
        ((sparse.csr_matrix(X), Y.astype(str)), {}),
        ((sparse.coo_array(X), pd.Categorical(Y)), {}),
        ((X.reshape(12, 3, 1), pd.Series(Y, dtype="Int64")), {}),
        ((X.T, Y), {"samples_in": "columns"}),
        (np.c_[X, Y], {"label_column": -1}),
        ((FRAME, pd.Series(Y).astype(str).astype("category")), {}),
        ((FRAME.assign(id=range(12)), LABELLED[["label"]]), {"ignore_columns": "id"}),
        (LABELLED, {}),
        (LABELLED.astype(np.float32), {}),
        (LABELLED.astype(object), {}),
        (LABELLED.astype(str), {}),
        (LABELLED.convert_dtypes(), {}),
        (LABELLED.astype({"label": "category", "a": pd.SparseDtype(float)}), {}),
        (LABELLED.set_axis(list("lkjihgfedcba")), {}),
        (pd.DataFrame(np.c_[X, Y]), {"label_column": -1}),
    ],
)
def test_every_form_gives_the_same_samples(given, options):
    samples = read_memory(given, FileOptions(**options))
    assert samples.x.tobytes() == X.tobytes()
    assert samples.labels.tolist() == ["6", "8", "8"] * 4


def test_samples_are_rows_even_of_a_square_array():
    assert read_memory((X[:3], Y[:3]), FileOptions()).x.tolist() == X[:3].tolist()
    assert read_memory(X, FileOptions()).labels is None


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.assign(species=WORDS),
        FRAME.assign(species=pd.Categorical(WORDS)),
        FRAME.assign(sick=Y == 6),
        FRAME.assign(species=WORDS, site=WORDS[::-1]),
        FRAME.assign(species=WORDS, code=Y),
        FRAME.assign(species=[None, *WORDS[1:]]),
        FRAME.assign(species=[*WORDS[1:], "Total"]),
        FRAME.assign(target=X[:, 0]),
        FRAME.assign(day=pd.to_datetime(Y, unit="D")),
        LABELLED.reset_index(),
        LABELLED.reset_index(names="Unnamed: 0"),
        LABELLED.assign(a=[np.inf, *X[1:, 0]]),
        LABELLED.assign(a=[None, *X[1:, 0]]).convert_dtypes(),
        LABELLED.assign(a=X[:, 0] * 1j),
        LABELLED.assign(a="1,234"),
    ],
)
def test_a_dataframe_is_read_or_refused_as_its_csv_is(tmp_path, frame):
    def outcome(read, given):
        try:
            samples = read(given, FileOptions())
        except InputError as error:
            return str(error)[-30:]
        return samples.x.tolist(), samples.labels.tolist()

    frame.to_csv(tmp_path / "data.csv", index=False)
    assert outcome(read_memory, frame) == outcome(read_file, tmp_path / "data.csv")


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        ((X, Y, Y), {}, "not a tuple of 3"),
        ([X, Y], {}, r"a tuple, \(X, y\)"),
        ({"X": X}, {}, "not real numbers"),
        ((Y, X), {}, "one axis of samples and one of features"),
        ((X.T, Y), {}, "12 labels, but X has shape"),
        ((FRAME, Y[1:]), {}, "11 labels, but 12 samples"),
        ((FRAME, pd.Series(Y)[::-1]), {}, "different indexes"),
        ((LABELLED, Y), {}, r"data.ignore_columns=\[label\]"),
        ((X, [None, *WORDS[1:]]), {}, r"y\[0\].*missing"),
        ((X, pd.Series([None, *WORDS[1:]], dtype="string")), {}, r"y\[0\].*missing"),
        ((X, X[:, 0]), {}, "measurements"),
        (([[1.5, None], [2.5, 1]], [0, 1]), {}, r"X\[0, 1\] is NaN"),
        ((np.ma.masked_less(X, 0), Y), {}, "masked"),
        (LABELLED.assign(b=np.nan), {}, "row 0, column 'b': the value is missing"),
        (np.c_[X, Y], {}, "data.label_column=-1"),
        (FRAME[:0], {}, "empty"),
        ((X, Y), {"label_column": 1}, "data.label_column does not apply"),
        ((X, Y), {"ignore_columns": 1}, "data.ignore_columns does not apply"),
        (LABELLED, {"samples_in": "columns"}, "data.samples_in does not apply"),
    ],
)
def test_refusals_name_the_cause(given, options, message):
    with pytest.raises(InputError, match=message):
        read_memory(given, FileOptions(**options))


def test_arrays_need_no_pandas():
    script = (
        "import sys; from rmtsweep.readers import *; read_memory(([[1.5]], [0]), FileOptions()); print(*sys.modules)"
    )
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "pandas" not in modules.split()
