import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.datasets import load_iris

from rmtsweep.core.errors import InputError
from rmtsweep.readers import FileOptions, read_file

X = [[1.5, -2.0], [0.25, 4.0], [1000.0, 4.0]]
LABELS = ["cat", "dog", "cat"]
BODY = "1.5,-2,cat\n0.25,4,dog\n1e3,4,cat\n"
CLEAN = "a,b,label\n" + BODY
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def with_first_column(*cells):
    return "".join(f"{cell},{line}\n" for cell, line in zip(cells, CLEAN.splitlines(), strict=True))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("text") / "data.csv"


@pytest.fixture(scope="module")
def read(path):
    def read(content, **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_file(path, FileOptions(**options))

    return read


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN, {}),
        (BODY, {}),
        (GERMAN, {}),
        ("\ufeff" + ("Results 2024;;\n;;\n" + GERMAN + ";;\n;;\n").replace("\n", "\r\n"), {}),
        ("sep=;\n" + GERMAN, {}),
        (GERMAN.replace(";", " "), {}),
        (CLEAN.replace("\n", "\r"), {}),
        (CLEAN.replace("\n", ",\n"), {}),
        (CLEAN.replace(",", "\t"), {}),
        (CLEAN.replace(",", "   "), {}),
        (CLEAN.replace(",", " , ").replace("-", "−"), {}),
        (CLEAN.replace("label", "species"), {}),
        (CLEAN.replace("a,b", "x,y"), {}),
        (CLEAN.replace("a,b", "0,1"), {}),
        ("# made by a script\n# a,b,label\n" + BODY + "# end\n", {}),
        ('a,b,label\n"1,5",-2,cat\n"0,25",4,dog\n1e3,4,cat\n', {}),
        ('"a" "b" "label"\n"1" 1.5 -2 "cat"\n"2" 0.25 4 "dog"\n"3" 1e3 4 "cat"\n', {}),
        (with_first_column("", 7, 2, 40), {}),
        (with_first_column("", "", "", ""), {}),
        (with_first_column('""', '"s1"', '"s2"', '"s3"'), {}),
        (with_first_column("Unnamed: 0", 0, 1, 2), {}),
        (with_first_column("id", 7, 7, 8), {"ignore_columns": "id"}),
        ("made,in,2024\n" + CLEAN, {"skip_rows": 1}),
        ("400,410,kind\n" + BODY, {"header": True}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (CLEAN.replace("a,b", "µ,é").encode("cp1252"), {"encoding": "cp1252"}),
        (GERMAN, {"delimiter": "semicolon", "decimal": ",", "label_column": -1}),
        ("a,1.5,0.25,1e3\nb,-2,4,4\nlabel,cat,dog,cat\n", {"samples_in": "columns"}),
    ],
)
def test_other_spellings_give_the_clean_numbers(read, content, options):
    samples = read(content, **options)
    assert samples.x.tolist() == X
    assert samples.labels.tolist() == LABELS
    assert samples.x.flags.c_contiguous


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        ("a,b,label\n", {}, "no line holds a number"),
        (CLEAN.replace("0.25", ""), {}, "line 3, column 1: the value is missing"),
        (CLEAN.replace("0.25", "NaN"), {}, "line 3, column 1: the value is missing"),
        (CLEAN.replace("0.25", "-inf"), {}, "line 3, column 1: .* infinite"),
        (CLEAN.replace("0.25", "1e999"), {}, "line 3, column 1: .* infinite"),
        (CLEAN.replace("0.25", "1+2j"), {}, "line 3, column 1: .* not a plain real number"),
        (CLEAN.replace("0.25", "1_0"), {}, "line 3, column 1: .* not a plain real number"),
        (CLEAN.replace("dog", ""), {}, "line 3, column 3: the label is missing"),
        (CLEAN.replace("dog", "NA"), {}, "line 3, column 3: the label is missing"),
        (CLEAN.replace("dog", '"dog'), {}, "line 3 cannot be split"),
        (CLEAN.replace("dog", '"dog') + '1,2,"cat"\n', {}, "line 3 cannot be split"),
        (CLEAN.replace("a,b", '"a\nin cm",b').replace("0.25", ""), {}, "line 4, column 1"),
        (CLEAN + "2.5,1", {}, "line 5 has 2 field"),
        (CLEAN + "2.5,1,cat,3\n", {}, "line 5 has 4 field"),
        (CLEAN + "1001.75,6,Total\n", {}, "line 5, column 3: .* summary"),
        (CLEAN + "#N/A,#N/A,cat\n", {}, "line 5, column 1: the value is missing"),
        (CLEAN + "1,2,Cat.\n", {}, "line 5, column 3: .* looks like 'cat'"),
        (CLEAN.replace("1e3", '"1,000.5"'), {}, "line 4, column 1: .* thousands separators"),
        ("a,code,kind\n" + "1.5,3,cat\n2.5,7,dog\n" * 4, {}, r"data.ignore_columns=\[code\]"),
        (with_first_column("diagnosis", 1, 1, 0), {}, r"data.ignore_columns=\[diagnosis\]"),
        (CLEAN + CLEAN, {}, "line 5, column 1"),
        ("NA,NA,cat\n" + BODY, {}, "line 1, column 1: the value is missing"),
        ("a,b\n1,2.5,cat\n5,3.5,dog\n3,1.5,cat\n", {}, "line 1 has 2 field"),
        ("x1,2,cat\n" + BODY, {}, "data.header"),
        ("400,410,kind\n" + BODY + BODY, {}, "data.header"),
        ("0,1,2\n1.5,2.5,3.5\n", {"label_column": "none"}, "data.header"),
        ("a,b,kind\n1.5,2.5,0\n3.5,4.5,1\n", {}, "data.label_column=none"),
        ("x,y,z\n1.5,2,0\n3.5,2,1\n", {}, "data.label_column=none"),
        ("a,target\n1.5,2.5\n3.5,4.5\n", {}, "data.task=regression"),
        ("a,name\n1.5,ann\n3.5,bob\n", {}, r"data.ignore_columns=\[name\]"),
        ("a,price\n1.5,$2\n3.5,$2\n", {}, r"data.ignore_columns=\[price\]"),
        (with_first_column("class", 1, 1, 2), {}, "could both hold the labels"),
        (with_first_column("class", 1, 1, 2), {"label_column": "label"}, r"data.ignore_columns=\[class\]"),
        (with_first_column("patient_id", 7, 7, 3), {}, r"data.ignore_columns=\[patient_id\]"),
        (with_first_column("X", 30, 4, 11), {}, r"data.ignore_columns=\[X\]"),
        (with_first_column("", 0, 1, 0), {}, r"data.ignore_columns=\[1\]"),
        ("a;b;label\n1,234;2;cat\n5;6,500;cat\n", {}, "line 2, column 1: .*data.decimal=comma"),
        ("a;b;label\n1.234;2;cat\n5;6.500;cat\n", {}, "data.decimal=point"),
        ("a;b;label\n1.234;2,5;cat\n5;6;cat\n", {}, "line 2, column 1: .*thousands"),
        (CLEAN.encode("utf-16"), {}, "data.encoding"),
        (CLEAN.encode("utf-16-le"), {}, "data.encoding"),
        (CLEAN, {"encoding": "klingon"}, "data.encoding=klingon"),
        (CLEAN, {"label_column": "lable"}, "Did you mean 'label'"),
        (CLEAN, {"label_column": 4}, "data.label_column=4 is out of range"),
        (CLEAN, {"label_column": 1, "ignore_columns": 3}, "measurements"),
        (CLEAN, {"label_column": "none"}, "line 2, column 3"),
        (CLEAN, {"label_column": 3, "ignore_columns": ["label"]}, "is in two of"),
        (CLEAN, {"x_array": "X"}, "data.x_array does not apply"),
        (BODY, {"label_column": "label"}, "no header"),
        ("0,1,2\n1.5,2,3\n", {"header": True, "label_column": 2}, "a position or a name"),
        ("a,1.5,oops\nlabel,u,u\n", {"samples_in": "columns"}, "line 1, column 3"),
    ],
)
def test_refusals_name_the_cause(read, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)


@pytest.mark.parametrize("name", ["a.csv.gz", "a.tsv.bz2", "a.txt.xz", "a.csv.zip", "A.CSV.GZ", "a.dat", "a.data.gz"])
def test_compressed_text_is_read_and_refused_if_cut_short(tmp_path, name):
    pd.DataFrame(X).assign(label=LABELS).to_csv(tmp_path / name)
    samples = read_file(tmp_path / name, FileOptions())
    assert (samples.x.tolist(), samples.labels.tolist()) == (X, LABELS)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-6])
    with pytest.raises(InputError, match=name):
        read_file(tmp_path / name, FileOptions())


def test_iris_as_the_uci_repository_lays_it_out(tmp_path):
    iris = load_iris()
    labels = [f"Iris-{name}" for name in iris.target_names[iris.target]]
    lines = [",".join([*map(str, row), label]) for row, label in zip(iris.data, labels, strict=True)]
    (tmp_path / "iris.data").write_text("\n".join(lines) + "\n\n")
    samples = read_file(tmp_path / "iris.data", FileOptions())
    assert (samples.x.tolist(), samples.labels.tolist()) == (iris.data.tolist(), labels)


def test_settings_settle_doubts(read):
    assert read("a;label\n1,234;u\n5;u\n", decimal="comma").x.tolist() == [[1.234], [5]]
    assert read(with_first_column("id", 1, 2, 3), keep_columns=["id"]).x[:, 0].tolist() == [1, 2, 3]
    unlabelled = read("0,1,2\n1.5,2.5,3.5\n", header=False, label_column="none")
    assert (unlabelled.x.tolist(), unlabelled.labels) == ([[0, 1, 2], [1.5, 2.5, 3.5]], None)


def test_labels_have_one_spelling(read):
    written = ["6", "6.0", "6e0", "+1", "-1.0", "0.50", "007", "None", "#1"]
    samples = read("y,a\n" + "".join(f"{label},0.5\n" for label in written * 2))
    assert samples.labels.tolist() == ["6", "6", "6", "1", "-1", "0.5", "007", "None", "#1"] * 2


matrices = arrays(
    float, st.tuples(st.integers(4, 9), st.integers(2, 4)), elements=st.floats(allow_nan=False, allow_infinity=False)
)


@given(matrices, st.booleans(), st.booleans(), st.sampled_from([",.", ";,", "\t.", "\t,"]))
def test_pandas_round_trips_every_bit(path, x, index, named, marks):
    x[0, 0] = 0.5
    frame = pd.DataFrame(x).add_prefix("f") if named else pd.DataFrame(x)
    frame["label"] = np.arange(len(x)) % 2 * 6.0
    frame.to_csv(path, index=index, sep=marks[0], decimal=marks[1])
    samples = read_file(path, FileOptions(keep_columns=list(range(-x.shape[1] - 1, -1))))
    assert samples.x.tobytes() == x.tobytes()
    assert samples.labels.tolist() == ["06"[row % 2] for row in range(len(x))]


@given(st.integers(0, 1000), st.sampled_from([" ", ",", "\t"]), st.booleans())
def test_savetxt_round_trips_every_bit(path, seed, delimiter, header):
    x = np.random.default_rng(seed).standard_normal((5, 3))
    names = delimiter.join("abcy") if header else ""
    np.savetxt(path, np.c_[x, [6, 8, 6, 8, 8]], delimiter=delimiter, header=names)
    samples = read_file(path, FileOptions(label_column=None if header else -1))
    assert samples.x.tobytes() == x.tobytes()
    assert samples.labels.tolist() == list("68688")


@given(st.lists(st.lists(st.sampled_from(["", "1", "2.5", "a", "y", "#", "NA", '"', "1;2", " "]), max_size=4)))
def test_any_table_is_read_or_refused_for_a_reason(read, rows):
    try:
        samples = read("\n".join(map(",".join, rows)))
    except InputError as error:
        assert error.__cause__ is None
    else:
        assert np.isfinite(samples.x).all()
        assert samples.labels.shape == samples.x.shape[:1]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("label_column", 0),
        ("label_column", True),
        ("label_column", 1.5),
        ("samples_in", "cols"),
        ("samples_in", ["rows"]),
        ("x_array", 3),
        ("ignore_columns", [["a"]]),
        ("keep_columns", {"a": 1}),
        ("header", 0),
        ("skip_rows", -1),
        ("skip_rows", True),
        ("delimiter", ",,"),
        ("decimal", ";"),
        ("encoding", 1252),
    ],
)
def test_bad_settings_are_named(field, value):
    with pytest.raises(InputError, match=f"data.{field}=.* must be"):
        FileOptions(**{field: value})
