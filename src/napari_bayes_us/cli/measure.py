"""`bayes-us measure`: sizes and depths of an outline or of labels."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

from napari_bayes_us.cli.arguments import (
    add_options,
    add_scan,
    add_scheduler,
    cluster,
    given_options,
    read_scan,
)
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.measuring.measurement import MeasureOptions


def add_arguments(parser: ArgumentParser) -> None:
    add_scan(parser, "a mask file, or a stored outline or segmentation (.ome.zarr)")
    parser.add_argument("output", type=Path, nargs="?", help="a CSV file, with one row per label")
    parser.add_argument(
        "--scan", type=Path, metavar="FILE", help="the scan under a mask, for its skin and echoes"
    )
    add_options(parser, MeasureOptions)
    add_scheduler(parser)


def run(arguments: Namespace) -> None:
    options = MeasureOptions(**given_options(arguments, MeasureOptions))
    if arguments.output and arguments.output.suffix.lower() != ".csv":
        raise InputError(
            f"Measurements are saved as .csv, unlike {arguments.output}. Give a scan with --scan."
        )

    from napari_bayes_us.io.files import check_destination, write
    from napari_bayes_us.measuring.measure import measure

    if arguments.output:
        check_destination(arguments.output, arguments.input)
    rows = []
    with cluster(arguments):
        for source, label, name in _labels(_load(arguments), options.label):
            measured = measure(source, label, surface=options.surface, memory=options.memory)
            print(
                f"Label {label}: {name}".removesuffix(f": Label {label}"),
                measured,
                sep="\n",
                end="\n\n",
            )
            rows.append({"label": label, "name": name} | measured.row())
    if arguments.output:
        print(f"Wrote {write(arguments.output, rows)}")


def _load(arguments: Namespace) -> Any:
    from napari_bayes_us.io.files import load
    from napari_bayes_us.io.results import kind_of

    scan = arguments.scan and read_scan(Namespace(**vars(arguments) | {"input": arguments.scan}))
    thing = load(arguments.input, scan, None if scan else arguments.variable)
    if kind_of(thing) not in ("mask", "lesion", "segmentation"):
        raise InputError(f"{arguments.input} holds no labels. Outline or segment the scan first.")
    about = {name: getattr(arguments, name) for name in ("signal", "spacing", "depth_axis")}
    changes = {name: value for name, value in about.items() if value is not None}
    if "spacing" in changes:
        changes["time_axis"] = None
        if kind_of(thing) == "mask":  # doubts about the file's own spacing no longer apply
            thing = replace(thing, notes=[note for note in thing.notes if "spacing" not in note])
    if scan:
        return replace(thing, scan=scan)
    return _described(thing, changes) if changes else thing


def _described(thing: Any, changes: dict[str, Any]) -> Any:
    """`thing` with other settings for its scan, in each of its overlapping layers too."""
    thing = replace(thing, scan=replace(thing.scan, **changes))
    overlaps = tuple(_described(each, changes) for each in getattr(thing, "overlaps", ()))
    return replace(thing, overlaps=overlaps) if overlaps else thing


def _labels(thing: Any, wanted: int | None) -> list[tuple[Any, int, str]]:
    """The source, value and name of each label in use, or of the `wanted` one."""
    from napari_bayes_us.io.results import item_of

    mask: Any = item_of(thing)
    layers = [(thing, mask), *((each, each) for each in mask.overlaps)]
    found = [
        (source, label, layer.name(label))
        for source, layer in layers
        for label in ([wanted] if wanted else layer.listed())
        if (layer.labels == label).any()
    ]
    if not found:
        what = f"Label {wanted} is" if wanted else "The labels are"
        raise InputError(f"{what} empty, so there is nothing to measure.")
    return found
