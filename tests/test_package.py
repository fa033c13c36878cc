import subprocess
import sys

import pytest

from napari_bayes_us.cli import COMMANDS


def modules_after(code):
    script = f"import sys\ntry:\n    {code}\nexcept SystemExit:\n    pass\nprint(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    return set(done.stdout.splitlines()[-1].decode().split())


def test_importing_the_package_loads_nothing_heavy():
    assert "numpy" not in modules_after("import napari_bayes_us")
    assert "numpy" not in modules_after("from napari_bayes_us.cli import main; main(['--help'])")


@pytest.mark.parametrize("command", COMMANDS)
def test_help_loads_nothing_heavy(command):
    loaded = modules_after(f"from napari_bayes_us.cli import main; main([{command!r}, '--help'])")
    assert not loaded & {"scipy", "numba", "dask", "napari"}


@pytest.mark.parametrize("function", ["read", "write", "reconstruct", "maps", "measure"])
def test_a_function_loads_no_slow_library_before_it_needs_it(function):
    loaded = modules_after(f"import napari_bayes_us as bus; bus.{function}")
    assert not loaded & {"scipy.optimize", "scipy.stats", "numba", "dask"}


def test_kernels_compile_where_no_cache_can_be_written():
    from napari_bayes_us.core.jit import compiled

    assert compiled(eval("lambda x: x + 1"))(1) == 2  # without a file, it has nowhere to cache
