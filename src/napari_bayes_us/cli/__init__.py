"""The `bayes-us` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import gc
import io
import os
import sys
from importlib import import_module

from napari_bayes_us import __version__
from napari_bayes_us.core.errors import InputError

COMMANDS = {
    "demo": "Segment a simulated 3D skin lesion.",
    "segment": "Label every tissue in a scan.",
    "learn": "Learn your own tissues from masks or scribbles, as a model.",
    "reconstruct": "Sharpen or denoise a scan, with uncertainty.",
    "outline": "Outline one lesion from a box or scribbles.",
    "measure": "Measure an outline or a label.",
    "maps": "Map α, γ and Nakagami m over a scan.",
    "compare": "Compare two masks, or two readers' studies.",
    "laws": "Compare amplitude laws on a scan or one of its labels.",
    "info": "Show what a file holds.",
    "convert": "Save a scan, mask or analysis in another format.",
    "batch": "Run saved settings over a folder or a table of cases.",
    "export": "Export a worklist's masks, nnU-Net dataset and measurements.",
}


def run() -> int:
    """`main`, for a process that does nothing else."""
    gc.set_threshold(200_000)  # collecting after every few imports costs a sixth of a short run
    # Our own threads use the cores. BLAS's would spin from the moment that NumPy loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    status = main()
    gc.freeze()  # as does the last collection, at exit
    return status


def main(argv: list[str] | None = None) -> int:
    """Run one subcommand and return the exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # α, β and µ must not crash a narrow console
        sys.stdout.reconfigure(errors="replace")
    words = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(
        prog="bayes-us", description="Bayesian analysis of 2D and 3D ultrasound, for research."
    )
    parser.add_argument("--version", action="version", version=__version__)
    subcommands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        subparser = subcommands.add_parser(name, help=purpose, description=purpose)
        if words[:1] == [name]:  # the others stay unimported, which keeps start-up short
            command = import_module(f"{__name__}.{name}")
            command.add_arguments(subparser)
    arguments = parser.parse_args(words)
    try:
        return command.run(arguments) or 0
    except (InputError, OSError) as error:
        print(f"bayes-us {arguments.command}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"bayes-us {arguments.command}: interrupted.", file=sys.stderr)
        return 130
