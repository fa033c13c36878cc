"""`bayes-us reconstruct`: sharpen or denoise a scan, with uncertainty."""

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
)
from napari_bayes_us.cli.outputs import require_distinct
from napari_bayes_us.cli.progress import Bar
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.reconstruction.options import ReconstructOptions

if TYPE_CHECKING:
    from napari_bayes_us.core.scan import Array

ARRAYS = {
    "psf": "the blur, with the scan's axes; the problem is then linear in the scan's values",
    "missing": "a mask: its non-zero voxels were not measured, and are filled in",
    "prior_mean": "the image expected before seeing the data",
    "prior_spectrum": "the image's power spectrum, in fftn's order",
    "noise_spectrum": "the noise's power spectrum, in fftn's order",
    "noise_map": "the noise variance of each voxel",
}
EXTRAS = {"std": "the posterior standard deviation", "residual": "the data less the fit"}


def add_arguments(parser: ArgumentParser) -> None:
    add_scan(parser)
    parser.add_argument(
        "output", type=Path, help="the image: .nrrd, .nii.gz, ...; .ome.zarr for the whole analysis"
    )
    files = ARRAYS | {name: f"also save {text}" for name, text in EXTRAS.items()}
    for name, text in files.items():
        parser.add_argument("--" + name.replace("_", "-"), type=Path, metavar="FILE", help=text)
    parser.add_argument(
        "--wire", nargs="+", metavar="START:STOP",
        help="a box around a wire target, one range per axis; its echo is the blur",
    )  # fmt: skip
    parser.add_argument(
        "--subsampling", type=int, nargs="+", metavar="N",
        help="make an image with N times as many voxels along each axis",
    )  # fmt: skip
    parser.add_argument(
        "--lesion", type=float, nargs="+", default=[], metavar="SIZE",
        help="report the contrast kept by lesions this wide (mm, or pixels without a spacing)",
    )  # fmt: skip
    parser.add_argument("--quiet", action="store_true", help="print nothing but errors")
    add_options(parser, ReconstructOptions)
    add_scheduler(parser)


def run(arguments: Namespace) -> None:
    options = given_options(arguments, ReconstructOptions)
    ReconstructOptions(**options)  # a mistake here should not wait for the imports below

    from napari_bayes_us.core.boxes import parse_box
    from napari_bayes_us.io.files import check_destination, write
    from napari_bayes_us.reconstruction.reconstruct import reconstruct

    outputs = ("output", *EXTRAS)
    require_distinct(arguments, ("input", *ARRAYS), outputs)
    for name in outputs:
        if path := getattr(arguments, name):
            check_destination(path, arguments.input, maps=name == "std")
    wire = arguments.wire and parse_box(",".join(arguments.wire))
    scan = read_scan(arguments)
    options |= {name: _array(path) for name in ARRAYS if (path := getattr(arguments, name))}
    if "noise_map" in options:
        if "noise_variance" in options:
            raise InputError("--noise-map already gives the noise variance. Give only one.")
        options["noise_variance"] = options.pop("noise_map")
    factors = arguments.subsampling
    if factors:
        options["subsampling"] = factors if len(factors) > 1 else factors[0]
    with cluster(arguments), Bar(arguments.quiet) as bar:  # tiles are solved as they are written
        if arguments.scheduler:
            import dask.array

            scan = replace(scan, data=dask.array.asarray(scan.data))
        result = reconstruct(scan, wire=wire, progress=bar.show, **options)
        lines = [result.summary(), *map(result.lesion_summary, arguments.lesion)]
        write(arguments.output, result)
        if arguments.std:
            write(arguments.std, result.std_map)
        if arguments.residual:
            write(arguments.residual, replace(result.scan, data=result.residual))
    if not arguments.quiet:
        print(*lines, f"Wrote {arguments.output}", sep="\n")


def _array(path: Path) -> "Array":
    from napari_bayes_us.io.analysis import item_of
    from napari_bayes_us.io.files import open_any
    from napari_bayes_us.io.volume import parts

    return parts(item_of(open_any(path).thing))[0]
