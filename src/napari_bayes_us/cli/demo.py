"""`bayes-us demo`: segment a simulated 3D skin lesion."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from napari_bayes_us.cli.segment import save_overview, segment_with_bar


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
    from napari_bayes_us.io.formats import write
    from napari_bayes_us.segmentation.report import report
    from napari_bayes_us.speckle.simulation import LESION, simulate_skin

    folder = arguments.folder
    folder.mkdir(parents=True, exist_ok=True)
    scan, truth = simulate_skin(arguments.seed)
    result = segment_with_bar(scan)
    write(folder / "scan.nrrd", scan)
    write(folder / "labels.seg.nrrd", result)
    save_overview(folder / "overview.png", result)
    found, true = result.labels == LESION, truth == LESION
    dice = 2 * (found & true).sum() / (found.sum() + true.sum())
    print(report(result))
    print(f"Class {LESION} is the lesion: Dice {dice:.3f} against the simulation's truth.")
    print(f"Wrote scan.nrrd, labels.seg.nrrd and overview.png in {folder}")
    if arguments.view:
        from napari_bayes_us.plugin.samples import view

        view(scan)
