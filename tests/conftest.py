import os
from pathlib import Path
from types import SimpleNamespace

import pytest
import scipy.linalg  # noqa: F401
from hypothesis import settings
from threadpoolctl import threadpool_limits

from rmtsweep.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

pytest.register_assert_rewrite("tests.support")

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session", autouse=True)
def quiet_blas():
    """NumPy's and SciPy's idle threads would spin against the other test process. Subprocesses keep their own count."""
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def shared_data():
    """The folder that holds EEG.mat and mnist/."""
    folder = Path(os.environ.get("RMTSWEEP_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not (folder / "EEG.mat").exists():
        pytest.skip("needs MNIST and EEG: set RMTSWEEP_TEST_DATA to a folder with mnist/ and EEG.mat")
    return folder


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command in this process, in an empty folder. Gives its exit `code`, `out` and `err`."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        code = main([str(word) for word in words])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=code, out=out, err=err)

    return run


def pytest_collection_modifyitems(config, items):
    """Slow tests run with CI set, or when -m names them."""
    if not (os.environ.get("CI") or config.option.markexpr):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"a skip fails in CI: {report.longrepr}"
    return report
