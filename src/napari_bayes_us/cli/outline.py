"""`bayes-us outline`: outline one lesion from a box or scribbles."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from napari_bayes_us.cli.arguments import add_options, add_scan, given_options, read_scan
from napari_bayes_us.cli.outputs import require_distinct
from napari_bayes_us.cli.segment import read_mask
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.outlining.options import OutlineOptions

MASKS = ("scribbles", "start")


def add_arguments(parser: ArgumentParser) -> None:
    add_scan(parser)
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
    files: dict[str, Any] = {"type": Path, "metavar": "FILE"}
    parser.add_argument("--scribbles", help="a mask: 1 lesion, 2 not lesion", **files)
    parser.add_argument("--start", help="another tool's mask of the lesion, to refine", **files)
    add_options(parser, OutlineOptions)


def run(arguments: Namespace) -> None:
    options = given_options(arguments, OutlineOptions)
    OutlineOptions(**options)  # a mistake here should not wait for the imports below
    files = {name: getattr(arguments, name) for name in MASKS}
    if not (arguments.box or any(files.values())):
        raise InputError("Show where the lesion is with --box, --scribbles or --start.")
    require_distinct(arguments, MASKS, ("output",))

    from napari_bayes_us.core.boxes import parse_box
    from napari_bayes_us.io.files import check_destination, write
    from napari_bayes_us.outlining.outline import outline

    box = arguments.box and parse_box(",".join(part.strip(",;") for part in arguments.box))
    check_destination(arguments.output, arguments.input, labels=True)
    scan = read_scan(arguments)
    masks: dict[str, Any] = {name: read_mask(path, scan) for name, path in files.items()}
    lesion = outline(scan, box, **masks, **options)
    for note in lesion.notes:
        print(note, file=sys.stderr)
    unit = "pixels" if scan.ndim == 2 else "voxels"
    print(f"Wrote {write(arguments.output, lesion)}: a lesion of {lesion.mask.sum():,} {unit}.")
