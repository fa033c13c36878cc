import importlib.util
import os
import sys
from pathlib import Path

import pytest

SHARED = Path(os.environ.get("BAYES_US_SHARED", Path(__file__).parents[2] / "shared"))


def has_screen():
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY"))


def pytest_collection(session):
    # By now pytest-xvfb has started a display, if it can. Without one, widgets still run.
    if not has_screen():
        os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")


def pytest_runtest_setup(item):
    if item.get_closest_marker("window") and not has_screen():
        reason = "needs an OpenGL window, and there is neither a display nor Xvfb"
        if os.environ.get("BAYES_US_REQUIRE_WINDOW"):
            pytest.fail(reason)
        pytest.skip(reason)


def shared_path(name):
    if not (SHARED / name).exists():
        pytest.skip(f"needs the public test material in {SHARED / name}")
    return SHARED / name


def shared_tool(name):
    spec = importlib.util.spec_from_file_location(name, shared_path(f"tools/{name}.py"))
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture(scope="session")
def data():
    """The folder of public scans."""
    return shared_path("data")


@pytest.fixture(scope="session")
def phantoms():
    return shared_tool("phantoms")


@pytest.fixture(scope="session")
def prompts():
    return shared_tool("prompts")
