"""Every example in the manual runs, a page at a time, in order, in an empty folder."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def script_of(page):
    """The page's Python blocks, with its `bayes-us` commands between them."""
    parts = []
    text = page.read_text(encoding="utf-8")
    for language, block in re.findall(
        r"^```(python|sh)\n(.*?)^```", text, re.DOTALL | re.MULTILINE
    ):
        if language == "python":
            parts.append(block)
            continue
        for command in re.findall(r"(?:^|&& )bayes-us (.*)", block.replace("\\\n", " "), re.M):
            words = shlex.split(command, comments=True)
            parts.append(f"from napari_bayes_us.cli import main\nassert main({words!r}) == 0\n")
    return "\n".join(parts)


@pytest.mark.parametrize(
    "script",
    [
        pytest.param(script, id=page.stem, marks=[pytest.mark.window] * ("Viewer(" in script))
        for page in PAGES
        if (script := script_of(page))
    ],
)
def test_examples_run(script, tmp_path, monkeypatch):
    monkeypatch.setenv("NAPARI_CONFIG", str(tmp_path / "napari.yaml"))
    (tmp_path / "page.py").write_text(script, encoding="utf-8")
    done = subprocess.run(
        [sys.executable, "page.py"], cwd=tmp_path, capture_output=True, timeout=400, check=False
    )
    assert done.returncode == 0, done.stderr.decode(errors="replace")


def test_the_manual_builds_without_a_warning(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode(errors="replace")


def test_the_reference_has_every_public_name():
    import napari_bayes_us as bus

    reference = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert [name for name in bus.__all__ if f".{name}\n" not in reference] == []
