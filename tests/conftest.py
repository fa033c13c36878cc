import os
import sys
import uuid

import pytest
from common import DATA, yardstick


def has_screen():
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY"))


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail the run if any test skips")


def pytest_collection(session):
    # By now pytest-xvfb has started a display, if it can. Without one, widgets still run.
    if not has_screen():
        os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")


def pytest_runtest_setup(item):
    if item.get_closest_marker("window") and not has_screen():
        pytest.skip("needs an OpenGL window, and there is neither a display nor Xvfb")


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--no-skips") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nTests were skipped, which --no-skips does not allow.", red=True)
        session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED


@pytest.fixture(autouse=True)
def user_data(tmp_path_factory, monkeypatch):
    """Each test gets a user's data folder of its own, made only if something is saved there."""
    folder = tmp_path_factory.getbasetemp() / "user data" / uuid.uuid4().hex
    monkeypatch.setattr("platformdirs.user_data_path", lambda *_, **__: folder)
    return folder


@pytest.fixture(scope="session")
def data():
    """The folder of public scans."""
    if not DATA.exists():
        pytest.skip(f"needs the public scans in {DATA}, or in $BAYES_US_SHARED/data")
    return DATA


@pytest.fixture(scope="session")
def phantoms():
    return yardstick("phantoms")


@pytest.fixture(scope="session")
def prompts():
    return yardstick("prompts")


@pytest.fixture(scope="session")
def clicks():
    return yardstick("clicks")
