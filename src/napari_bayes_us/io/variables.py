"""Choose one of the arrays in a file that holds several."""

import re
from collections.abc import Iterable, Mapping
from itertools import product
from math import prod
from typing import Self

from napari_bayes_us.core.errors import InputError

CHANNEL_DATA = (
    "It holds raw channel data, which is not an image yet. Beamform it first, for example with "
    "USTB or PyMUST, and open the result."
)
_CHANNEL_NAME = re.compile(r"rcv_?data|channel_?data", re.IGNORECASE)  # Verasonics, USTB
_MOST_LISTED = 30


class SeveralArrays(InputError):
    """A file holds several images, and none was named. `choices` has the likeliest first."""

    def __init__(self, message: str, choices: Iterable[str] | Mapping[str, str] = ()) -> None:
        super().__init__(message)
        self.choices = tuple(choices)
        self.descriptions = dict(choices) if isinstance(choices, Mapping) else {}

    @classmethod
    def among(cls, what: str, choices: Mapping[str, str]) -> Self:
        listing = ", ".join(f"{name} {text}" for name, text in list(choices.items())[:_MOST_LISTED])
        more = f", and {len(choices) - _MOST_LISTED} more" if len(choices) > _MOST_LISTED else ""
        return cls(f"It holds {what}. Set `variable` to one of: {listing}{more}.", choices)


def name_in(variable: str | None) -> str | None:
    """`variable` without the number of a volume or channel: "rf" of "rf:3"."""
    return variable and re.sub(r":\d+$", "", variable)


def choose_part(
    counts: Mapping[str, int], variable: str | None, name: str | None
) -> tuple[int, ...]:
    """The index on each counted axis of the array `name`, numbered together as "3" or "rf:3"."""
    sizes = tuple(counts.values())
    if prod(sizes) == 1:
        return (0,) * len(sizes)
    places = list(product(*map(range, sizes)))
    number = "" if variable == name else (variable or "").rpartition(":")[2]
    if number.isdecimal() and int(number) < len(places):
        return places[int(number)]
    if name is None and variable and not variable.isdecimal():
        name = name_in(variable)
    several = {what: axis for axis, what in enumerate(counts) if counts[what] > 1}
    choices = {
        f"{name}:{number}" if name else str(number): "({})".format(
            ", ".join(f"{what} {place[axis]}" for what, axis in several.items())
        )
        for number, place in enumerate(places)
    }
    held = " with ".join(f"{counts[what]} {what}s" for what in several)
    first, *_, last = choices
    raise SeveralArrays(
        f"It is a series of {held}, and a scan is one of them. Set `variable` to one from {first} "
        f"to {last}.",
        choices,
    )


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
    variable = variable if variable in shapes else name_in(variable)
    if variable and (variable in shapes or not variable.isdecimal()):  # a number picks a volume
        wanted = variable.strip("/").replace(".", "/")
        names = [name for name in shapes if name.replace(".", "/") == wanted]
        if not names:
            raise InputError(f"It has no variable {variable!r}. Choose one of: {listing}.")
    if any(map(_CHANNEL_NAME.search, names or shapes)):
        raise InputError(CHANNEL_DATA)
    if not names:
        raise InputError("It holds no 2D or 3D array of numbers.")
    if len(names) > 1:
        raise SeveralArrays.among("several arrays", {name: str(shapes[name]) for name in names})
    return names[0]
