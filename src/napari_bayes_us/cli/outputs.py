"""A command's outputs, which are refused before its work begins, and its figures."""

from argparse import Namespace
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from napari_bayes_us.core.atomic import replacing
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.names import figure_title

if TYPE_CHECKING:
    from matplotlib.figure import Figure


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


def check_writable(source: Path | None, *paths: Path | None, kind: str | None = None) -> None:
    """Refuse what `write` would, for a result that is made from `source`."""
    from napari_bayes_us.io.destination import check_destination

    for path in filter(None, paths):
        check_destination(path, source, kind)


def check_figure(path: Path | None, kind: str) -> None:
    """Refuse another format, and a picture in the way that is no earlier figure of this `kind`."""
    if path is None:
        return
    require_suffix(path, f"The {kind}", ".png", *(() if kind == "overview" else (".svg", ".pdf")))
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {path.parent} for the {kind}. Make it first.")
    is_picture = path.suffix.lower() == ".png" and path.exists()
    if is_picture and figure_title(kind).encode() not in path.read_bytes()[:1000]:
        raise InputError(f"{path} exists and is not an earlier {kind}. Choose another name.")


def save_figure(path: Path, figure: "Figure", kind: str) -> Path:
    with replacing(path) as draft:
        form = path.suffix[1:].lower()
        figure.savefig(draft, format=form, dpi="figure", metadata={"Title": figure_title(kind)})
    return path
