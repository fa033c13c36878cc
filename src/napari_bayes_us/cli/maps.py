"""`bayes-us maps`: α, γ and Nakagami's m at every voxel."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import napari_bayes_us as bus
from napari_bayes_us.cli import flags, outputs
from napari_bayes_us.cli.progress import Bar
from napari_bayes_us.measuring.maps_options import MapsOptions


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_scan(parser)
    parser.add_argument(
        "output", type=Path,
        help=".ome.zarr for one store; in any other format α, with the other maps beside it",
    )  # fmt: skip
    flags.add_files(
        parser,
        labels="a mask or a result: windows stop at its borders",
        plot="save a picture of the maps",
    )
    flags.add_quiet(parser)
    flags.add_options(parser, MapsOptions)


def run(arguments: Namespace) -> None:
    options = flags.given_options(arguments, MapsOptions)
    MapsOptions(**options)  # a mistake here should not wait for the imports below
    outputs.require_distinct(arguments, ("input", "labels"), ("output", "plot"))
    outputs.check_figure(arguments.plot, "maps")

    outputs.check_writable(arguments.input, arguments.output, kind="map")
    scan = flags.read_scan(arguments)
    with Bar(arguments.quiet) as bar:
        labels = arguments.labels and bus.load(arguments.labels, scan)
        found = bus.maps(scan, labels, progress=bar.show, **options)
    written = [bus.write(arguments.output, found)]
    if arguments.plot:
        from napari_bayes_us.measuring.maps_plot import draw_maps

        written.append(outputs.save_figure(arguments.plot, draw_maps(found), "maps"))
    if not arguments.quiet:
        print(found.summary(), *(f"Wrote {path}" for path in written), sep="\n")
