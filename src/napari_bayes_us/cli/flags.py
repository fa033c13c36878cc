"""Arguments that several subcommands share."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import napari_bayes_us as bus
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.options import Options


def add_options(parser: ArgumentParser, options: type[Options]) -> None:
    """One flag per option, with the same name."""
    for name, spec in options.specs().items():
        flag = "--" + name.replace("_", "-")
        text = spec.explained().replace("%", "%%")
        if spec.kind is bool:
            parser.add_argument(flag, action=BooleanOptionalAction, help=text)
        else:
            parser.add_argument(flag, type=spec.parsed, help=text)


def add_files(parser: ArgumentParser, **purposes: str) -> None:
    """One flag that names a file for each keyword."""
    for name, purpose in purposes.items():
        parser.add_argument("--" + name.replace("_", "-"), type=Path, metavar="FILE", help=purpose)


def add_quiet(parser: ArgumentParser) -> None:
    parser.add_argument("--quiet", action="store_true", help="print nothing but errors")


def given_options(arguments: Namespace, options: type[Options]) -> dict[str, Any]:
    """The options that were given, as keywords."""
    values = {name: getattr(arguments, name) for name in options.specs()}
    return {name: value for name, value in values.items() if value is not None}


def add_scan(
    parser: ArgumentParser,
    what: str = "the scan: a file, or a folder of slices",
    count: str | None = None,
) -> None:
    """The input file, and the flags that override what it says about itself."""
    parser.add_argument("input", type=Path, nargs=count, help=what)
    group = parser.add_argument_group("about the scan (taken from the file when left out)")
    group.add_argument("--signal", type=str.lower, choices=("rf", "iq", "envelope", "display"))
    group.add_argument("--spacing", type=float, nargs="+", metavar="MM", help="one per axis")
    group.add_argument("--depth-axis", type=int, help="the array axis along the beam")
    group.add_argument(
        "--probe", type=str.lower, choices=("start", "end"), help="where it is on the depth axis"
    )
    group.add_argument("--variable", help="which array of a MAT, HDF5 or npz file")


def scan_settings(arguments: Namespace) -> dict[str, Any]:
    """What the flags say about the scan, as keywords of `read` and `Scan`."""
    settings = {name: getattr(arguments, name) for name in ("signal", "spacing", "depth_axis")}
    return settings | {"probe": arguments.probe and bus.Probe(reversed=arguments.probe == "end")}


def read_scan(arguments: Namespace, path: Path | None = None) -> "bus.Scan":
    """The input, or else `path`, as the flags describe it."""
    return bus.read(
        path or arguments.input, variable=arguments.variable, **scan_settings(arguments)
    )


def add_scheduler(parser: ArgumentParser) -> None:
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")


def cluster(arguments: Namespace) -> AbstractContextManager[object]:
    """The cluster named by --scheduler, active for the length of a `with` block."""
    if arguments.scheduler is None:
        return nullcontext()
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("--scheduler needs Dask's engine: pip install distributed") from error
    return Client(arguments.scheduler)
