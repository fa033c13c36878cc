"""`bayes-us laws`: which amplitude law fits a scan, or one of its labels."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from napari_bayes_us.cli.arguments import add_options, add_scan, given_options, read_scan
from napari_bayes_us.cli.figures import check_figure, save_figure
from napari_bayes_us.cli.outputs import require_distinct, require_suffix
from napari_bayes_us.speckle.comparison_options import LawsOptions


def add_arguments(parser: ArgumentParser) -> None:
    add_scan(parser)
    parser.add_argument("output", type=Path, nargs="?", help="a CSV file, with one row per law")
    parser.add_argument(
        "--region", type=Path, metavar="FILE", help="a mask or a stored result: where to look"
    )
    parser.add_argument(
        "--plot", type=Path, metavar="FILE", help="save the laws over the histogram as a picture"
    )
    add_options(parser, LawsOptions)


def run(arguments: Namespace) -> None:
    options = given_options(arguments, LawsOptions)
    table, plot = arguments.output, arguments.plot
    require_suffix(table, "The table (name a picture with --plot)", ".csv")
    require_distinct(arguments, ("input", "region"), ("output", "plot"))
    if plot:
        check_figure(plot, "plot", ".png", ".svg", ".pdf")

    from napari_bayes_us.io.files import check_destination, load, write
    from napari_bayes_us.speckle.comparison import compare_laws
    from napari_bayes_us.speckle.comparison_plot import draw_laws

    if table:
        check_destination(table, arguments.input)
    scan = read_scan(arguments)
    comparison = compare_laws(scan, arguments.region and load(arguments.region, scan), **options)
    print(comparison)
    if table:
        print(f"Wrote {write(table, comparison)}")
    if plot:
        save_figure(plot, draw_laws(comparison), "plot")
        print(f"Wrote {plot}")
