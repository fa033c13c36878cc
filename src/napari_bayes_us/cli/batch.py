"""`bayes-us batch`."""

import sys
from argparse import ArgumentParser, Namespace
from itertools import count
from pathlib import Path

import napari_bayes_us as bus
from napari_bayes_us.cli import flags
from napari_bayes_us.cli.export import export_with_progress
from napari_bayes_us.cli.progress import Bar
from napari_bayes_us.core.names import legible
from napari_bayes_us.core.progress import Progress
from napari_bayes_us.segmentation.options import SegmentOptions


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("cases", type=Path, help="a folder of scans, or a table of cases")
    parser.add_argument(
        "work", type=Path, nargs="?", help="where to save (default: bayes-us-work beside the cases)"
    )
    flags.add_files(
        parser, settings="a TOML file, or a saved segmentation", model="from bayes-us learn"
    )
    parser.add_argument("--export", type=Path, metavar="FOLDER", help="export here afterwards")
    flags.add_scheduler(parser)
    flags.add_options(parser, SegmentOptions)


def run(arguments: Namespace) -> int:
    from napari_bayes_us.study.batch import Outcome
    from napari_bayes_us.study.settings import read_settings

    settings = read_settings(arguments.settings)
    if given := flags.given_options(arguments, SegmentOptions):
        settings = read_settings(settings | {"segment": settings.get("segment", {}) | given})
    worklist = bus.Worklist(arguments.cases, arguments.work)
    if worklist.left_out:
        print(worklist.left_out_text())

    ended = count(1)

    def show(outcome: Outcome) -> None:
        line = f"{outcome.case.name}: {outcome.result}. {outcome.message}".strip()
        bar.write(legible(line), sys.stderr if outcome.result == "failed" else sys.stdout)
        bar.show(Progress("Running cases", next(ended), len(worklist)))

    with flags.cluster(arguments), Bar() as bar:
        report = bus.batch(worklist, settings=settings, model=arguments.model, progress=show)
    print(f"{report.summary()} Saved in {worklist.work}.")
    if arguments.export is None:
        print(f'For masks and measurements, run: bayes-us export "{worklist.work}" FOLDER')
        return int(bool(report.failed))

    return export_with_progress(worklist, arguments.export) or int(bool(report.failed))
