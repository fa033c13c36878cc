"""`bayes-us compare`: how far two masks, or two readers' studies, agree."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from napari_bayes_us.cli.arguments import add_options, given_options
from napari_bayes_us.cli.figures import check_figure, save_figure
from napari_bayes_us.cli.outputs import require_distinct, require_suffix
from napari_bayes_us.cli.progress import Bar
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.study.compare_options import CompareOptions


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("first", type=Path, help="a mask, a folder of masks, or a work folder")
    parser.add_argument("second", type=Path, help="another of the same kind")
    parser.add_argument("output", type=Path, nargs="?", help="a CSV file, with one row per label")
    parser.add_argument("--scan", type=Path, metavar="FILE", help="the scan under two masks")
    parser.add_argument(
        "--consensus", type=Path, metavar="PATH",
        help="save the consensus: a file for two masks, a new folder for two studies",
    )  # fmt: skip
    parser.add_argument(
        "--rule", choices=("midway", "both", "either"), default="midway", help="for the consensus"
    )
    parser.add_argument(
        "--plot", type=Path, metavar="FILE", help="save a study's Bland-Altman plot as a picture"
    )
    add_options(parser, CompareOptions)


def run(arguments: Namespace) -> None:
    options = given_options(arguments, CompareOptions)
    table, consensus, plot = arguments.output, arguments.consensus, arguments.plot
    require_suffix(table, "The table (name a mask with --consensus)", ".csv")
    require_distinct(arguments, ("first", "second", "scan"), ("output", "consensus", "plot"))
    if plot:
        check_figure(plot, "agreement", ".png", ".svg", ".pdf")

    from napari_bayes_us.io.files import check_destination, read, write
    from napari_bayes_us.measuring.agreement import StudyComparison
    from napari_bayes_us.study.compare import compare, write_consensus

    if table:
        check_destination(table)
    scan = arguments.scan and read(arguments.scan)
    with Bar(quiet=not arguments.first.is_dir()) as bar:
        found = compare(arguments.first, arguments.second, scan, progress=bar.show, **options)
    is_study = isinstance(found, StudyComparison)
    if plot and not is_study:
        raise InputError("A Bland-Altman plot needs many cases. Compare two folders.")
    print(found)
    if table:
        print(f"Wrote {write(table, found)}")
    if consensus and is_study:
        print(f"Wrote {write_consensus(consensus, found, arguments.rule)}")
    elif consensus:
        print(f"Wrote {write(consensus, found.consensus(arguments.rule))}")
    if plot:
        from napari_bayes_us.measuring.agreement_plot import draw_agreement

        save_figure(plot, draw_agreement(found), "agreement")
        print(f"Wrote {plot}")
