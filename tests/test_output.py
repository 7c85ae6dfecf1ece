"""Output that nobody reads, or whose encoding lacks the symbols of mathematics."""

import contextlib
import io
import os
import subprocess
import sys

import pytest

import rmtsweep
from rmtsweep.cli import main
from tests.support import COMMAND

SCRIPT = "import sys, rmtsweep; rmtsweep.run(*sys.argv[1:], output='a.zarr')"


@pytest.mark.parametrize(
    "words",
    [
        [*COMMAND, "run", "-o", "a.zarr", "cluster=serial"],
        pytest.param([*COMMAND, "run", "-o", "a.zarr", "cluster=local"], marks=pytest.mark.slow),
        pytest.param([*COMMAND, "run", "-o", "a.zarr", "cluster.trial_timeout=60"], marks=pytest.mark.slow),
        pytest.param([sys.executable, "-c", SCRIPT, "cluster=serial"], marks=pytest.mark.slow),
    ],
    ids=["serial", "local", "isolated", "script"],
)
def test_a_reader_that_has_gone_stops_nothing(tmp_path, words):
    source = "import sys\ndef loud(x):\n    print('σ', flush=True)\n    print('σ', file=sys.stderr)\n    return 1\n"
    (tmp_path / "own.py").write_text(source, encoding="utf-8")
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as unread:
        words = [*words, "measures=[own.py:loud]", "grid.n=8", "repeats=5"]
        assert subprocess.run(words, cwd=tmp_path, stdout=unread, stderr=unread, check=False).returncode == 0
    assert (rmtsweep.open(tmp_path / "a.zarr").status == 1).all()


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
@pytest.mark.parametrize("words", [["list"], ["advise", "grid.n=32", "grid.p=16"]], ids=["list", "advise"])
def test_symbols_that_the_encoding_lacks_are_spelled_out(encoding, words):
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding)) as out:
        assert main(words) == 0
    text = out.buffer.getvalue().decode(encoding)
    assert len(text) > 200 and "\\u" not in text and "\\x" not in text
