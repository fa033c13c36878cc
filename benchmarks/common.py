"""What the benchmarks share: the public scans, the yardsticks, a timer and a table printer."""

import importlib
import os
import sys
import time
from pathlib import Path

SHARED = Path(os.environ.get("BAYES_US_SHARED", Path(__file__).parents[2] / "shared"))
DATA = SHARED / "data"


def yardstick(name):
    """The module `phantoms`, `prompts`, `clicks` or `baseline`."""
    return importlib.import_module(f"yardsticks.{name}")


def timed(function, repeats=3):
    """The fastest of `repeats` calls in seconds, and the last call's result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def print_table(header, rows):
    """Print Markdown, a row as soon as it is known."""
    print("\n| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for row in rows:
        cells = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row)
        print("| " + " | ".join(cells) + " |", flush=True)


def run_sections(*sections):
    """Run the functions named on the command line, or all of them."""
    for section in sections:
        if section.__name__ in sys.argv[1:] or not sys.argv[1:]:
            section()
