"""`bayes-us measure`: sizes and depths of an outline or of labels."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from napari_bayes_us.cli.arguments import (
    add_options,
    add_scan,
    add_scheduler,
    cluster,
    given_options,
    read_scan,
    scan_settings,
)
from napari_bayes_us.cli.outputs import require_distinct, require_suffix
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.measuring.measurement import MeasureOptions

if TYPE_CHECKING:
    from napari_bayes_us.core.labels import Labels


def add_arguments(parser: ArgumentParser) -> None:
    add_scan(parser, "a mask file, or a stored outline or segmentation (.ome.zarr)")
    parser.add_argument("output", type=Path, nargs="?", help="a CSV file, with one row per lesion")
    parser.add_argument(
        "--scan", type=Path, metavar="FILE", help="the scan under a mask, for its skin and echoes"
    )
    parser.add_argument(
        "--frames",
        type=Path,
        metavar="FILE",
        help="a CSV file of the areas in each frame of a loop",
    )
    add_options(parser, MeasureOptions)
    add_scheduler(parser)


def run(arguments: Namespace) -> None:
    options = MeasureOptions(**given_options(arguments, MeasureOptions))
    if arguments.output and arguments.output.suffix.lower() != ".csv":
        raise InputError(
            f"Measurements are saved as .csv, unlike {arguments.output}. Give a scan with --scan."
        )
    require_suffix(arguments.frames, "--frames", ".csv")
    require_distinct(arguments, ("input", "scan"), ("output", "frames"))

    from napari_bayes_us.io.files import check_destination, write
    from napari_bayes_us.measuring.lesions import measure_lesions

    for path in filter(None, (arguments.output, arguments.frames)):
        check_destination(path, arguments.input)
    with cluster(arguments):
        lesions = measure_lesions(
            _load(arguments), options.label, surface=options.surface, memory=options.memory
        )
    if not lesions:
        what = f"Label {options.label} is" if options.label else "The labels are"
        raise InputError(f"{what} empty, so there is nothing to measure.")
    frames = [row for each in lesions for row in each.frame_rows()]
    if arguments.frames and not frames:
        raise InputError("--frames needs a cine loop, and these labels have no time axis.")
    for number, label, name, measured in lesions:
        title = f"Label {label}: {name}".removesuffix(f": Label {label}")
        is_one_of_several = sum(each.label == label for each in lesions) > 1
        print(title + f", lesion {number}" * is_one_of_several, measured, sep="\n", end="\n\n")
    if arguments.output:
        print(f"Wrote {write(arguments.output, lesions)}")
    if arguments.frames:
        print(f"Wrote {write(arguments.frames, frames)}")


def _load(arguments: Namespace) -> "Labels":
    from napari_bayes_us.core.labels import Labels
    from napari_bayes_us.io.files import load

    scan = arguments.scan and read_scan(Namespace(**vars(arguments) | {"input": arguments.scan}))
    labels = load(arguments.input, scan, None if scan else arguments.variable)
    if not isinstance(labels, Labels):
        raise InputError(f"{arguments.input} holds no labels. Outline or segment the scan first.")
    changes = {name: value for name, value in scan_settings(arguments).items() if value is not None}
    if "spacing" in changes:
        changes["time_axis"] = None
        if labels.make_probabilities is None:  # doubts about the file's spacing no longer apply
            labels = replace(labels, notes=tuple(n for n in labels.notes if "spacing" not in n))
    if scan or not changes:
        return labels
    first, *rest = (replace(each, scan=replace(each.scan, **changes)) for each in labels.layers)
    return replace(first, overlaps=tuple(rest))
