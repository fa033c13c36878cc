"""Figures that the commands draw. Their title marks them, since a PNG may also be a scan."""

from pathlib import Path
from typing import TYPE_CHECKING

from napari_bayes_us.cli.outputs import require_suffix
from napari_bayes_us.core.atomic import replacing
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.names import figure_title

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def check_figure(path: Path, kind: str, *suffixes: str) -> None:
    """Refuse another format, and a picture in the way that is no earlier figure of this `kind`."""
    require_suffix(path, f"--{kind}", *suffixes)
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {path.parent} for the {kind}. Make it first.")
    is_picture = path.suffix.lower() == ".png" and path.exists()
    if is_picture and figure_title(kind).encode() not in path.read_bytes()[:1000]:
        raise InputError(f"{path} exists and is not an earlier {kind}. Choose another name.")


def save_figure(path: Path, figure: "Figure", kind: str) -> None:
    with replacing(path) as draft:
        form = path.suffix[1:].lower()
        figure.savefig(draft, format=form, dpi="figure", metadata={"Title": figure_title(kind)})
