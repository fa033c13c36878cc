"""`bayes-us convert`: save a scan, mask or analysis in another format."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from napari_bayes_us.cli.arguments import add_scan, scan_settings


def add_arguments(parser: ArgumentParser) -> None:
    add_scan(parser)
    parser.add_argument("output", type=Path, help="the file to write; its suffix is the format")
    parser.add_argument("--scan", type=Path, help="place a mask on this scan's grid and geometry")
    parser.add_argument("--label", type=int, help="the one label to make a surface or table of")


def run(arguments: Namespace) -> None:
    from napari_bayes_us.io import files

    settings = scan_settings(arguments)
    files.check_destination(arguments.output, arguments.input)
    if arguments.scan:
        scan = files.read(arguments.scan, variable=arguments.variable, **settings)
        files.write(arguments.output, files.load(arguments.input), scan=scan, label=arguments.label)
    else:
        found = files.open_any(arguments.input, arguments.variable, **settings)
        files.write(arguments.output, found.thing, layers=found.layers, label=arguments.label)
    print(f"Wrote {arguments.output}")
