"""Every example in the manual runs, a page at a time, in order, in an empty folder."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FIRST_MANUAL = ROOT / "tests/first_manual"  # `script_of` each page at commit 7b0bee0; never edited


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


def scripts():
    """Today's pages, and those of the first manual that differ: its programs must keep working."""
    names = {script_of(page): page.stem for page in PAGES}
    for page in sorted(FIRST_MANUAL.glob("*.txt")):
        names.setdefault(page.read_text(encoding="utf-8"), f"first-{page.stem}")
    return [
        pytest.param(script, id=name, marks=[pytest.mark.window] * ("Viewer(" in script))
        for script, name in names.items()
        if script
    ]


@pytest.mark.parametrize("script", scripts())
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
