"""`bayes-us info`: what a file holds."""

from argparse import ArgumentParser, Namespace

from napari_bayes_us.cli.arguments import add_scan, scan_settings


def add_arguments(parser: ArgumentParser) -> None:
    add_scan(parser)


def run(arguments: Namespace) -> None:
    from napari_bayes_us.io.describe import describe

    print(describe(arguments.input, arguments.variable, **scan_settings(arguments)))
