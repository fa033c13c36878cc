"""Every public name explains itself, with an example that runs."""

import doctest
import inspect
import re
import subprocess
import sys

import pytest

import napari_bayes_us as bus

FUNCTIONS = [name for name in bus.__all__ if inspect.isfunction(getattr(bus, name))]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_describes_its_arguments_and_result(name):
    function = getattr(bus, name)
    text = inspect.getdoc(function)
    assert re.search(r"^(Returns|Yields):$", text, re.MULTILINE)
    described = re.findall(r"^    \**(\w+): ", text, re.MULTILINE)
    assert set(inspect.signature(function).parameters) <= set(described)


@pytest.fixture
def example_file(name, tmp_path, monkeypatch):
    text = inspect.getdoc(getattr(bus, name))
    assert re.search(r"^Examples:$.*>>> ", text, re.MULTILINE | re.DOTALL)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "example.txt").write_text(text, encoding="utf-8")
    return "example.txt"


@pytest.mark.parametrize("name", sorted(set(bus.__all__) - {"live"}))
def test_the_example_runs(example_file):
    outcome = doctest.testfile(example_file, False, optionflags=doctest.ELLIPSIS, encoding="utf-8")
    assert not outcome.failed


@pytest.mark.window
@pytest.mark.parametrize("name", ["live"])
def test_an_example_with_a_viewer_runs_in_its_own_process(example_file, tmp_path, monkeypatch):
    monkeypatch.setenv("NAPARI_CONFIG", str(tmp_path / "napari.yaml"))
    subprocess.run([sys.executable, "-m", "doctest", example_file], timeout=400, check=True)
