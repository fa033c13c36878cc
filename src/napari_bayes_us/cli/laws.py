"""`bayes-us laws`: which amplitude law fits a scan, or one of its labels."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import napari_bayes_us as bus
from napari_bayes_us.cli import flags, outputs
from napari_bayes_us.speckle.comparison_options import LawsOptions


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_scan(parser)
    parser.add_argument("output", type=Path, nargs="?", help="a CSV file, with one row per law")
    flags.add_files(
        parser,
        region="a mask or a stored result: where to look",
        plot="save the laws over the histogram as a picture",
    )
    flags.add_options(parser, LawsOptions)


def run(arguments: Namespace) -> None:
    options = flags.given_options(arguments, LawsOptions)
    table, plot = arguments.output, arguments.plot
    outputs.require_suffix(table, "The table (name a picture with --plot)", ".csv")
    outputs.require_distinct(arguments, ("input", "region"), ("output", "plot"))
    outputs.check_figure(plot, "plot")

    outputs.check_writable(arguments.input, table)
    scan = flags.read_scan(arguments)
    comparison = bus.compare_laws(
        scan, arguments.region and bus.load(arguments.region, scan), **options
    )
    print(comparison)
    if table:
        print(f"Wrote {bus.write(table, comparison)}")
    if plot:
        from napari_bayes_us.speckle.comparison_plot import draw_laws

        print(f"Wrote {outputs.save_figure(plot, draw_laws(comparison), 'plot')}")
