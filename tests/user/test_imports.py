"""Modules beside the user's file."""

import pickle
import shutil
import sys

import pytest

from rmtsweep.user.library import Library
from tests.support import sweep

FILES = {
    "helper.py": "VALUE = {value}\ndef deeper():\n    from kit.inner import VALUE\n    return VALUE\n",
    "kit/__init__.py": "def relative():\n    from . import inner\n    return inner.VALUE\n",
    "kit/inner.py": "VALUE = {value}\n",
    "loose/part.py": "VALUE = {value}\n",
}
BODIES = [
    "import helper; return helper.VALUE",
    "from helper import deeper; return deeper()",
    "import kit.inner; return kit.inner.VALUE",
    "from kit import relative; return relative()",
    "from loose import part; return part.VALUE",
]
BY_NAME = "import importlib; return importlib.import_module('helper').VALUE"


def project(folder, body, value, name="score"):
    for file, text in (FILES | {"own.py": f"def {name}():\n    {body}\n"}).items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_text(text.format(value=value))
    return f"{folder}/own.py:{name}"


@pytest.mark.parametrize("body", BODIES)
def test_an_import_in_the_body_is_sent_along_and_fingerprinted(tmp_path, body):
    path = list(sys.path)
    earlier = Library(project(tmp_path / "a", body, 1)).functions["score"]
    library = Library(project(tmp_path / "a", body, 2))
    function = library.functions["score"]
    payload = library.pickle(function)
    shutil.rmtree(tmp_path / "a")
    assert (earlier.call(), function.call(), pickle.loads(payload).call()) == (1, 2, 2)
    assert earlier.fingerprint != function.fingerprint
    assert sys.path == path and not {"helper", "kit", "loose"} & sys.modules.keys()


@pytest.mark.parametrize("body", [BODIES[0], BY_NAME])
@pytest.mark.parametrize("cluster", ["serial", pytest.param("local", marks=pytest.mark.slow)])
def test_two_folders_each_have_their_own_helper(tmp_path, body, cluster):
    measures = [project(tmp_path / name, body, value, name) for name, value in (("one", 1), ("two", 2))]
    stored = sweep(tmp_path / "a", "grid.n=8", measures=measures, repeats=3, cluster=cluster)
    assert (stored.one == 1).all() and (stored.two == 2).all()


def test_a_module_that_cannot_be_sent_is_loaded_from_its_folder(tmp_path):
    reference = project(tmp_path, BODIES[0], 1)
    (tmp_path / "helper.py").write_text("import threading\nLOCK = threading.Lock()\nVALUE = 3\n")
    library = Library(reference)
    assert pickle.loads(library.pickle(library.functions["score"])).call() == 3


def test_a_cached_helper_is_sent_too(tmp_path):
    reference = project(tmp_path, "from helper import twice; return twice(3)", 1)
    source = "import functools\n@functools.cache\ndef twice(n):\n    return n and 2 + twice(n - 1)\n"
    (tmp_path / "helper.py").write_text(source)
    library = Library(reference)
    (tmp_path / "helper.py").unlink()
    assert pickle.loads(library.pickle(library.functions["score"])).call() == 6
