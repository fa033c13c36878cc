"""`bayes-us export`."""

from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path

import napari_bayes_us as bus
from napari_bayes_us.cli.progress import Bar
from napari_bayes_us.core.names import legible


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("cases", type=Path, help="a work folder, or its folder or table of cases")
    parser.add_argument("output", type=Path, help="a new or empty folder, or an earlier export")
    parser.add_argument(
        "--file-names",
        action="store_true",
        help="name the cases after their files, which may identify the patients",
    )


def run(arguments: Namespace) -> int:
    return export_with_progress(arguments.cases, arguments.output, arguments.file_names)


def export_with_progress(
    worklist: "bus.Worklist | Path", folder: Path, file_names: bool = False
) -> int:
    from napari_bayes_us.study.export import exporting

    steps = exporting(worklist, folder, file_names=file_names)
    with closing(steps), Bar() as bar:
        for report in steps:
            bar.show(report)
    print(legible(f"{report.summary()}\nThe key to the case names is {report.key}."))
    return int(bool(report.failed))
