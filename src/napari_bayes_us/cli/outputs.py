"""Refusing a command's outputs before its work begins."""

from argparse import Namespace
from collections.abc import Iterable, Sequence
from pathlib import Path

from napari_bayes_us.core.errors import InputError


def require_distinct(arguments: Namespace, inputs: Iterable[str], outputs: Sequence[str]) -> None:
    """Refuse an output that is also an input or another output. Both are names of arguments."""
    first_use: dict[Path, str] = {}
    for name in (*inputs, *outputs):
        if path := getattr(arguments, name):
            other = first_use.setdefault(path.resolve(), name)
            if other != name and name in outputs:
                raise InputError(
                    f"{path} is named twice: the {name} would replace the {other}. "
                    "Give it another name."
                )


def require_suffix(path: Path | None, what: str, *suffixes: str) -> None:
    if path and path.suffix.lower() not in suffixes:
        raise InputError(f"{what} must end in {' or '.join(suffixes)}, unlike {path}.")
