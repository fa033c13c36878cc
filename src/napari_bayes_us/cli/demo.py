"""`bayes-us demo`: segment a simulated 3D skin lesion."""

import os
import sys
from argparse import ArgumentParser, Namespace
from importlib.util import find_spec
from pathlib import Path

import napari_bayes_us as bus
from napari_bayes_us.cli import outputs
from napari_bayes_us.cli.segment import save_overview, segment_with_bar
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.segmentation.options import SegmentOptions


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        type=Path,
        nargs="?",
        default=Path("bayes-us-demo"),
        help="where the scan, its labels and the overview go (default ./%(default)s)",
    )
    parser.add_argument("--seed", type=int, default=0, help="another seed gives another lesion")
    parser.add_argument("--view", action="store_true", help="watch the run in napari")


def run(arguments: Namespace) -> None:
    from napari_bayes_us.segmentation.report import report
    from napari_bayes_us.speckle.simulation import LESION

    if arguments.view:
        _require_window()
    folder = arguments.folder
    folder.mkdir(parents=True, exist_ok=True)
    outputs.check_figure(folder / "overview.png", "overview")
    scan, truth = bus.simulate_skin(SegmentOptions(seed=arguments.seed).seed)
    result = segment_with_bar(scan)
    bus.write(folder / "scan.nrrd", scan)
    bus.write(folder / "labels.seg.nrrd", result)
    save_overview(folder / "overview.png", result)
    found, true = result.labels == LESION, truth == LESION
    dice = 2 * (found & true).sum() / (found.sum() + true.sum())
    print(report(result))
    print(f"Class {LESION} is the lesion: Dice {dice:.3f} against the simulation's truth.")
    print(f"Wrote scan.nrrd, labels.seg.nrrd and overview.png in {folder}")
    if arguments.view:
        from napari_bayes_us.plugin.samples import view

        view(scan)


def _require_window() -> None:
    """Without these Qt aborts the process, and says little."""
    if not any(map(find_spec, ("PySide6", "PyQt6", "PyQt5"))):
        raise InputError('--view needs Qt: pip install "napari-bayes-us[qt]"')
    screens = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    if sys.platform == "linux" and not any(map(os.environ.get, screens)):
        raise InputError("--view needs a screen. Leave it out, and look at overview.png.")
