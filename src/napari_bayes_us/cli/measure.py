"""`bayes-us measure`: sizes and depths of an outline or of labels."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

import napari_bayes_us as bus
from napari_bayes_us.cli import flags, outputs
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.measuring.measurement import MeasureOptions


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_scan(parser, "a mask file, or a stored outline or segmentation (.ome.zarr)")
    parser.add_argument("output", type=Path, nargs="?", help="a CSV file, with one row per lesion")
    flags.add_files(
        parser,
        scan="the scan under a mask, for its skin and echoes",
        frames="a CSV file of the areas in each frame of a loop",
    )
    flags.add_options(parser, MeasureOptions)
    flags.add_scheduler(parser)


def run(arguments: Namespace) -> None:
    options = MeasureOptions(**flags.given_options(arguments, MeasureOptions))
    outputs.require_suffix(arguments.output, "The table (give a scan with --scan)", ".csv")
    outputs.require_suffix(arguments.frames, "--frames", ".csv")
    outputs.require_distinct(arguments, ("input", "scan"), ("output", "frames"))

    outputs.check_writable(arguments.input, arguments.output, arguments.frames)
    with flags.cluster(arguments):
        lesions = bus.measure_lesions(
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
        print(f"Wrote {bus.write(arguments.output, lesions)}")
    if arguments.frames:
        print(f"Wrote {bus.write(arguments.frames, frames)}")


def _load(arguments: Namespace) -> "bus.Labels":
    scan = arguments.scan and flags.read_scan(arguments, arguments.scan)
    labels = bus.load(arguments.input, scan, None if scan else arguments.variable)
    if not isinstance(labels, bus.Labels):
        raise InputError(f"{arguments.input} holds no labels. Outline or segment the scan first.")
    changes = {
        name: value for name, value in flags.scan_settings(arguments).items() if value is not None
    }
    if "spacing" in changes:
        changes["time_axis"] = None
        if labels.make_probabilities is None:  # doubts about the file's spacing no longer apply
            labels = replace(labels, notes=tuple(n for n in labels.notes if "spacing" not in n))
    if scan or not changes:
        return labels
    first, *rest = (replace(each, scan=replace(each.scan, **changes)) for each in labels.layers)
    return replace(first, overlaps=tuple(rest))
