"""`bayes-us maps`: α, γ and Nakagami's m at every voxel."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from napari_bayes_us.cli.arguments import add_options, add_scan, given_options, read_scan
from napari_bayes_us.cli.figures import check_figure, save_figure
from napari_bayes_us.cli.outputs import require_distinct
from napari_bayes_us.cli.progress import Bar
from napari_bayes_us.measuring.maps_options import MapsOptions


def add_arguments(parser: ArgumentParser) -> None:
    add_scan(parser)
    parser.add_argument(
        "output", type=Path,
        help=".ome.zarr for one store; in any other format α, with the other maps beside it",
    )  # fmt: skip
    parser.add_argument(
        "--labels",
        type=Path,
        metavar="FILE",
        help="a mask or a result: windows stop at its borders",
    )
    parser.add_argument("--plot", type=Path, metavar="FILE", help="save a picture of the maps")
    parser.add_argument("--quiet", action="store_true", help="print nothing but errors")
    add_options(parser, MapsOptions)


def run(arguments: Namespace) -> None:
    options = given_options(arguments, MapsOptions)
    MapsOptions(**options)  # a mistake here should not wait for the imports below
    require_distinct(arguments, ("input", "labels"), ("output", "plot"))
    if arguments.plot:
        check_figure(arguments.plot, "maps", ".png", ".svg", ".pdf")

    from napari_bayes_us.io.files import check_destination, load, write
    from napari_bayes_us.measuring.maps import maps

    check_destination(arguments.output, arguments.input, maps=True)
    scan = read_scan(arguments)
    with Bar(arguments.quiet) as bar:
        labels = arguments.labels and load(arguments.labels, scan)
        found = maps(scan, labels, progress=bar.show, **options)
    written = [write(arguments.output, found)]
    if arguments.plot:
        from napari_bayes_us.measuring.maps_plot import draw_maps

        save_figure(arguments.plot, draw_maps(found), "maps")
        written.append(arguments.plot)
    if not arguments.quiet:
        print(found.summary(), *(f"Wrote {path}" for path in written), sep="\n")
