import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def shared_data():
    """The folder that holds EEG.mat and mnist/."""
    folder = Path(os.environ.get("RMTSWEEP_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not (folder / "EEG.mat").exists():
        pytest.skip("needs MNIST and EEG: set RMTSWEEP_TEST_DATA to a folder with mnist/ and EEG.mat")
    return folder


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"a skip fails in CI: {report.longrepr}"
    return report
