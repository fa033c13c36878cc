"""`bayes-us segment`: label every tissue in a scan."""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import napari_bayes_us as bus
from napari_bayes_us.cli import flags, outputs
from napari_bayes_us.cli.progress import Bar
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.segmentation.options import SegmentOptions

if TYPE_CHECKING:
    from napari_bayes_us.core.scan import Array


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_scan(parser)
    parser.add_argument(
        "output",
        type=Path,
        help="the labels: .seg.nrrd for 3D Slicer, .nii.gz, ...; .ome.zarr for the whole analysis",
    )
    flags.add_files(
        parser,
        roi="a mask: only its non-zero voxels are segmented",
        scribbles="a mask: label k pins voxels to class k",
        model="your own tissues, from bayes-us learn",
        table="also save each class's parameters as CSV",
        overview="also save a PNG of the middle slice",
    )
    flags.add_quiet(parser)
    flags.add_options(parser, SegmentOptions)
    flags.add_scheduler(parser)


def run(arguments: Namespace) -> None:
    options = flags.given_options(arguments, SegmentOptions)
    SegmentOptions(**options)  # a mistake here should not wait for the imports below

    from napari_bayes_us.io.files import load_model
    from napari_bayes_us.segmentation.report import report

    _check_outputs(arguments)
    model = arguments.model and load_model(arguments.model)
    scan = flags.read_scan(arguments)
    masks = {name: read_mask(getattr(arguments, name), scan) for name in ("roi", "scribbles")}
    with flags.cluster(arguments):  # a lazy result is computed as it is written
        result = segment_with_bar(scan, quiet=arguments.quiet, model=model, **masks, **options)
        bus.write(arguments.output, result)
        if arguments.table:
            bus.write(arguments.table, result.table())
        if arguments.overview:
            save_overview(arguments.overview, result)
    if not arguments.quiet:
        print(report(result), f"Wrote {arguments.output}", sep="\n")
    for caution in result.cautions:
        print(caution, file=sys.stderr)


def _check_outputs(arguments: Namespace) -> None:
    # The output may be the input: an analysis holds its scan.
    outputs.require_distinct(arguments, ("roi", "scribbles"), ("output", "table", "overview"))
    outputs.require_distinct(arguments, ("input",), ("table", "overview"))
    outputs.require_suffix(arguments.table, "--table", ".csv")
    if arguments.output.suffix.lower() == ".csv":
        raise InputError("The output holds the labels. Save the parameters with --table.")
    outputs.check_figure(arguments.overview, "overview")
    outputs.check_writable(arguments.input, arguments.output, kind="mask")
    outputs.check_writable(arguments.input, arguments.table)


def read_mask(path: Path | None, scan: "bus.Scan") -> "Array | None":
    """The labels in a file, on the grid of `scan`."""
    if path is None:
        return None
    mask = bus.load(path, scan)
    if not isinstance(mask, bus.Labels):
        raise InputError(f"{path} holds no mask. Give a file of labels on the scan's grid.")
    return mask.labels


def segment_with_bar(scan: "bus.Scan", quiet: bool = False, **keywords: Any) -> "bus.Segmentation":
    """`segment`, with a progress bar on the standard error stream."""
    # Closing the states saves any checkpoint, after Ctrl+C too.
    with Bar(quiet) as bar, closing(bus.sample(scan, **keywords)) as states:
        for state in states:
            bar.show(state)
        return state.result()


def save_overview(path: Path, result: "bus.Segmentation") -> None:
    from napari_bayes_us.core.labels import PALETTE
    from napari_bayes_us.segmentation.overview import overview

    outputs.save_figure(path, overview(result, PALETTE), "overview")
