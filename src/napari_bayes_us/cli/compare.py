"""`bayes-us compare`: how far two masks, or two readers' studies, agree."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import napari_bayes_us as bus
from napari_bayes_us.cli import flags, outputs
from napari_bayes_us.cli.progress import Bar
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.study.compare_options import CompareOptions


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("first", type=Path, help="a mask, a folder of masks, or a work folder")
    parser.add_argument("second", type=Path, help="another of the same kind")
    parser.add_argument("output", type=Path, nargs="?", help="a CSV file, with one row per label")
    flags.add_files(
        parser,
        scan="the scan under two masks",
        plot="save a study's Bland-Altman plot as a picture",
    )
    parser.add_argument(
        "--consensus", type=Path, metavar="PATH",
        help="save the consensus: a file for two masks, a new folder for two studies",
    )  # fmt: skip
    parser.add_argument(
        "--rule", choices=("midway", "both", "either"), default="midway", help="for the consensus"
    )
    flags.add_options(parser, CompareOptions)


def run(arguments: Namespace) -> None:
    options = flags.given_options(arguments, CompareOptions)
    table, consensus, plot = arguments.output, arguments.consensus, arguments.plot
    outputs.require_suffix(table, "The table (name a mask with --consensus)", ".csv")
    outputs.require_distinct(
        arguments, ("first", "second", "scan"), ("output", "consensus", "plot")
    )
    outputs.check_figure(plot, "agreement")

    from napari_bayes_us.study.compare import write_consensus

    outputs.check_writable(None, table)
    scan = arguments.scan and bus.read(arguments.scan)
    with Bar(quiet=not arguments.first.is_dir()) as bar:
        found = bus.compare(arguments.first, arguments.second, scan, progress=bar.show, **options)
    is_study = isinstance(found, bus.StudyComparison)
    if plot and not is_study:
        raise InputError("A Bland-Altman plot needs many cases. Compare two folders.")
    print(found)
    if table:
        print(f"Wrote {bus.write(table, found)}")
    if consensus and is_study:
        print(f"Wrote {write_consensus(consensus, found, arguments.rule)}")
    elif consensus:
        print(f"Wrote {bus.write(consensus, found.consensus(arguments.rule))}")
    if plot:
        from napari_bayes_us.measuring.agreement_plot import draw_agreement

        print(f"Wrote {outputs.save_figure(plot, draw_agreement(found), 'agreement')}")
