"""`bayes-us segment`: label every tissue in a scan."""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_bayes_us.cli.arguments import (
    add_options,
    add_scan,
    add_scheduler,
    cluster,
    given_options,
    read_scan,
)
from napari_bayes_us.cli.figures import check_figure, save_figure
from napari_bayes_us.cli.outputs import require_distinct, require_suffix
from napari_bayes_us.cli.progress import Bar
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.segmentation.options import SegmentOptions

if TYPE_CHECKING:
    from napari_bayes_us.core.scan import Array, Scan
    from napari_bayes_us.segmentation.result import Segmentation


def add_arguments(parser: ArgumentParser) -> None:
    add_scan(parser)
    parser.add_argument(
        "output",
        type=Path,
        help="the labels: .seg.nrrd for 3D Slicer, .nii.gz, ...; .ome.zarr for the whole analysis",
    )
    files: dict[str, Any] = {"type": Path, "metavar": "FILE"}
    parser.add_argument("--roi", help="a mask: only its non-zero voxels are segmented", **files)
    parser.add_argument("--scribbles", help="a mask: label k pins voxels to class k", **files)
    parser.add_argument("--model", help="your own tissues, from bayes-us learn", **files)
    parser.add_argument("--table", help="also save each class's parameters as CSV", **files)
    parser.add_argument("--overview", help="also save a PNG of the middle slice", **files)
    parser.add_argument("--quiet", action="store_true", help="print nothing but errors")
    add_options(parser, SegmentOptions)
    add_scheduler(parser)


def run(arguments: Namespace) -> None:
    options = given_options(arguments, SegmentOptions)
    SegmentOptions(**options)  # a mistake here should not wait for the imports below

    from napari_bayes_us.io.files import check_destination, write
    from napari_bayes_us.io.models import load_model
    from napari_bayes_us.segmentation.report import report

    _check_outputs(arguments)
    for path in filter(None, (arguments.output, arguments.table)):
        check_destination(path, arguments.input, labels=path is arguments.output)
    model = arguments.model and load_model(arguments.model)
    scan = read_scan(arguments)
    masks = {name: read_mask(getattr(arguments, name), scan) for name in ("roi", "scribbles")}
    with cluster(arguments):  # a lazy result is computed as it is written
        result = segment_with_bar(scan, quiet=arguments.quiet, model=model, **masks, **options)
        write(arguments.output, result)
        if arguments.table:
            write(arguments.table, result.table())
        if arguments.overview:
            save_overview(arguments.overview, result)
    if not arguments.quiet:
        print(report(result), f"Wrote {arguments.output}", sep="\n")
    for caution in result.cautions:
        print(caution, file=sys.stderr)


def _check_outputs(arguments: Namespace) -> None:
    # The output may be the input: an analysis holds its scan.
    require_distinct(arguments, ("roi", "scribbles"), ("output", "table", "overview"))
    require_distinct(arguments, ("input",), ("table", "overview"))
    require_suffix(arguments.table, "--table", ".csv")
    if arguments.output.suffix.lower() == ".csv":
        raise InputError("The output holds the labels. Save the parameters with --table.")
    if arguments.overview:
        check_figure(arguments.overview, "overview", ".png")


def read_mask(path: Path | None, scan: "Scan") -> "Array | None":
    """The labels in a file, on the grid of `scan`."""
    from napari_bayes_us.core.labels import Labels
    from napari_bayes_us.io.analysis import item_of
    from napari_bayes_us.io.files import load

    if path is None:
        return None
    mask = item_of(load(path, scan))
    if not isinstance(mask, Labels):
        raise InputError(f"{path} holds no mask. Give a file of labels on the scan's grid.")
    return mask.on(scan).labels


def segment_with_bar(scan: "Scan", quiet: bool = False, **keywords: Any) -> "Segmentation":
    """`segment`, with a progress bar on the standard error stream."""
    from napari_bayes_us.segmentation.sampler import sample

    # Closing the states saves any checkpoint, after Ctrl+C too.
    with Bar(quiet) as bar, closing(sample(scan, **keywords)) as states:
        for state in states:
            bar.show(state)
        return state.result()


def save_overview(path: Path, result: "Segmentation") -> None:
    from napari_bayes_us.core.labels import PALETTE
    from napari_bayes_us.segmentation.overview import overview

    save_figure(path, overview(result, PALETTE), "overview")
