"""`bayes-us outline`: outline one lesion from a box or scribbles."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

import napari_bayes_us as bus
from napari_bayes_us.cli import flags, outputs
from napari_bayes_us.cli.segment import read_mask
from napari_bayes_us.core.boxes import parse_box
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.outlining.options import OutlineOptions


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_scan(parser)
    parser.add_argument(
        "output",
        type=Path,
        help="the mask: .seg.nrrd for 3D Slicer, .nii.gz, .png, ...; .ome.zarr keeps probabilities",
    )
    parser.add_argument(
        "--box",
        nargs="+",
        metavar="START:STOP",
        help="a range of voxels around the lesion for each array axis, as in 10:80,20:90",
    )
    flags.add_files(
        parser,
        scribbles="a mask: 1 lesion, 2 not lesion",
        start="another tool's mask of the lesion, to refine",
    )
    flags.add_options(parser, OutlineOptions)


def run(arguments: Namespace) -> None:
    options = flags.given_options(arguments, OutlineOptions)
    OutlineOptions(**options)  # a mistake here should not wait for the imports below
    if not (arguments.box or arguments.scribbles or arguments.start):
        raise InputError("Show where the lesion is with --box, --scribbles or --start.")
    outputs.require_distinct(arguments, ("scribbles", "start"), ("output",))

    box = arguments.box and parse_box(",".join(part.strip(",;") for part in arguments.box))
    outputs.check_writable(arguments.input, arguments.output, kind="mask")
    scan = flags.read_scan(arguments)
    scribbles, start = (read_mask(path, scan) for path in (arguments.scribbles, arguments.start))
    lesion = bus.outline(scan, box, scribbles=scribbles, start=start, **options)
    for note in lesion.notes:
        print(note, file=sys.stderr)
    unit = "pixels" if scan.ndim == 2 else "voxels"
    print(f"Wrote {bus.write(arguments.output, lesion)}: a lesion of {lesion.mask.sum():,} {unit}.")
