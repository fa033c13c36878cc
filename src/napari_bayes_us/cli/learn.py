"""`bayes-us learn`: make a model from scans with masks or scribbles."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import napari_bayes_us as bus
from napari_bayes_us.cli import flags, outputs
from napari_bayes_us.cli.progress import Bar
from napari_bayes_us.core.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_scan(
        parser, "the scans; or a worklist's folder, to learn from its accepted cases", "+"
    )
    parser.add_argument("output", type=Path, help="the model, such as model.zarr")
    labels = parser.add_mutually_exclusive_group()
    for flag, text in (
        ("--masks", "one for each scan, in the same order; 0 is the background"),
        ("--scribbles", "one for each scan, in the same order; 0 is unmarked"),
    ):
        labels.add_argument(flag, type=Path, nargs="+", metavar="FILE", help=text)
    parser.add_argument("--seed", type=int, default=0, help="the same seed gives the same model")
    flags.add_quiet(parser)


def run(arguments: Namespace) -> None:
    from napari_bayes_us.study.proposals import learn_from_accepted

    outputs.check_writable(None, arguments.output, kind="model")
    paths, drawn = arguments.input, arguments.masks or arguments.scribbles
    if not drawn and (len(paths) > 1 or not paths[0].is_dir() or paths[0].suffix == ".zarr"):
        raise InputError("Give the scans' labels, with --masks or --scribbles.")
    with Bar(arguments.quiet) as bar:
        common = {"seed": arguments.seed, "progress": bar.show}
        if drawn:
            scans = [flags.read_scan(arguments, path) for path in paths]
            labels = [bus.load(path) for path in drawn]
            scribbles, masks = (None, labels) if arguments.masks else (labels, None)
            model = bus.learn(scans, scribbles, masks=masks, **common)
        else:
            model = learn_from_accepted(bus.Worklist(paths[0]), **common)
    bus.write(arguments.output, model)
    if not arguments.quiet:
        print(model.summary(), f"Wrote {arguments.output}", sep="\n")
