"""`bayes-us reconstruct`: sharpen or denoise a scan, with uncertainty."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import napari_bayes_us as bus
from napari_bayes_us.cli import flags, outputs
from napari_bayes_us.cli.progress import Bar
from napari_bayes_us.core.boxes import parse_box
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
EXTRAS = {
    "std": "also save the posterior standard deviation",
    "residual": "also save the data less the fit",
}


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_scan(parser)
    parser.add_argument(
        "output", type=Path, help="the image: .nrrd, .nii.gz, ...; .ome.zarr for the whole analysis"
    )
    flags.add_files(parser, **ARRAYS, **EXTRAS)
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
    flags.add_quiet(parser)
    flags.add_options(parser, ReconstructOptions)
    flags.add_scheduler(parser)


def run(arguments: Namespace) -> None:
    options = flags.given_options(arguments, ReconstructOptions)
    ReconstructOptions(**options)  # a mistake here should not wait for the imports below

    outputs.require_distinct(arguments, ("input", *ARRAYS), ("output", *EXTRAS))
    outputs.check_writable(arguments.input, arguments.output, arguments.residual, kind="scan")
    outputs.check_writable(arguments.input, arguments.std, kind="map")
    wire = arguments.wire and parse_box(",".join(arguments.wire))
    scan = flags.read_scan(arguments)
    options |= {name: _array(path) for name in ARRAYS if (path := getattr(arguments, name))}
    if "noise_map" in options:
        if "noise_variance" in options:
            raise InputError("--noise-map already gives the noise variance. Give only one.")
        options["noise_variance"] = options.pop("noise_map")
    factors = arguments.subsampling
    if factors:
        options["subsampling"] = factors if len(factors) > 1 else factors[0]
    with (
        flags.cluster(arguments),
        Bar(arguments.quiet) as bar,
    ):  # tiles are solved as they are written
        if arguments.scheduler:
            import dask.array

            scan = replace(scan, data=dask.array.asarray(scan.data))
        result = bus.reconstruct(scan, wire=wire, progress=bar.show, **options)
        lines = [result.summary(), *map(result.lesion_summary, arguments.lesion)]
        bus.write(arguments.output, result)
        if arguments.std:
            bus.write(arguments.std, result.std_map)
        if arguments.residual:
            bus.write(arguments.residual, replace(result.scan, data=result.residual))
    if not arguments.quiet:
        print(*lines, f"Wrote {arguments.output}", sep="\n")


def _array(path: Path) -> "Array":
    from napari_bayes_us.io.analysis import item_of
    from napari_bayes_us.io.files import open_any
    from napari_bayes_us.io.volume import parts

    return parts(item_of(open_any(path).thing))[0]
