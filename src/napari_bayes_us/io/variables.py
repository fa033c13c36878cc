"""Choose one of the arrays in a file that holds several."""

import re
from collections.abc import Iterable, Mapping

from napari_bayes_us.errors import InputError

CHANNEL_DATA = (
    "It holds raw channel data, which is not an image yet. Beamform it first, for example with "
    "USTB or PyMUST, and open the result."
)
_CHANNEL_NAME = re.compile(r"rcv_?data|channel_?data", re.IGNORECASE)  # Verasonics, USTB


class SeveralArrays(InputError):
    """A file holds several images, and none was named. `choices` has the likeliest first."""

    def __init__(self, message: str, choices: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.choices = tuple(choices)


def _images(shapes: Mapping[str, tuple[int, ...]]) -> list[str]:
    """The names that could be scans, largest first. Scalars, vectors and matrices are settings."""
    large = [name for name, shape in shapes.items() if sum(side > 4 for side in shape) >= 2]
    large = [name for name in large if not _CHANNEL_NAME.search(name)] or large
    names = large or [name for name, shape in shapes.items() if sum(s > 1 for s in shape) >= 2]
    return sorted(names, key=lambda name: -sum(shapes[name]))


def choose(shapes: Mapping[str, tuple[int, ...]], variable: str | None) -> str:
    """`variable`, or else the only image."""
    names = _images(shapes)
    listing = ", ".join(f"{name} {shapes[name]}" for name in names)
    if variable is not None:
        wanted = variable.strip("/").replace(".", "/")
        names = [name for name in shapes if name.replace(".", "/") == wanted]
        if not names:
            raise InputError(f"It has no variable {variable!r}. Choose one of: {listing}.")
    if any(map(_CHANNEL_NAME.search, names or shapes)):
        raise InputError(CHANNEL_DATA)
    if not names:
        raise InputError("It holds no 2D or 3D array of numbers.")
    if len(names) > 1:
        raise SeveralArrays(f"It holds several arrays. Set `variable` to one of: {listing}.", names)
    return names[0]
