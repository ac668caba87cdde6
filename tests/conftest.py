import functools
import os
from pathlib import Path

import pytest

from support.run import ROOT, run
from support.sanitizers import take_reports


def pytest_configure(config):
    config.addinivalue_line("markers", "threads: runs several of our threads, so 'make test-tsan' takes it")
    config.addinivalue_line("markers", "external: uses the fixture of that name; for 'make test-external'")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "external" in item.fixturenames:
            item.add_marker("external")


@pytest.fixture(autouse=True)
def no_sanitizer_reports():
    """A report fails the test, whatever exit status the test expected."""
    yield
    if reports := take_reports():
        pytest.fail(reports, pytrace=False)


@pytest.fixture(scope="session")
def corpus():
    """The public recordings beside the checkout. Required in CI."""
    folder = Path(os.environ.get("BRANCHLINE_CORPUS", ROOT.parent / "shared" / "corpus"))
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no recordings in {folder}")
    return folder


@pytest.fixture(scope="session")
def newest_perf():
    """Runs a perf that has times for CoreSight, which 6.1 has not."""
    if "BRANCHLINE_NEWEST_PERF" not in os.environ:
        pytest.skip("BRANCHLINE_NEWEST_PERF does not name a recent perf")
    return functools.partial(run, os.environ["BRANCHLINE_NEWEST_PERF"])


@pytest.fixture(scope="session")
def external():
    """The files that the corpus only lists, since they may not be passed on."""
    if "BRANCHLINE_EXTERNAL" not in os.environ:
        pytest.skip("it needs external recordings: run 'make test-external'")
    return Path(os.environ["BRANCHLINE_EXTERNAL"])
