"""`bayes-us convert`: save a scan, mask or analysis in another format."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import napari_bayes_us as bus
from napari_bayes_us.cli import flags, outputs


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_scan(parser)
    parser.add_argument("output", type=Path, help="the file to write; its suffix is the format")
    parser.add_argument("--scan", type=Path, help="place a mask on this scan's grid and geometry")
    parser.add_argument("--label", type=int, help="the one label to make a surface or table of")


def run(arguments: Namespace) -> None:
    from napari_bayes_us.io.files import open_any

    outputs.check_writable(arguments.input, arguments.output)
    if arguments.scan:
        scan = flags.read_scan(arguments, arguments.scan)
        bus.write(arguments.output, bus.load(arguments.input), scan=scan, label=arguments.label)
    else:
        found = open_any(arguments.input, arguments.variable, **flags.scan_settings(arguments))
        bus.write(arguments.output, found.thing, layers=found.layers, label=arguments.label)
    print(f"Wrote {arguments.output}")
