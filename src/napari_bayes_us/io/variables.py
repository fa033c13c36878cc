"""Choose one of the arrays in a file that holds several."""

from collections.abc import Mapping

from napari_bayes_us.errors import InputError


class SeveralArrays(InputError):
    """A file holds several images, and none was named."""


def images(shapes: Mapping[str, tuple[int, ...]]) -> list[str]:
    """The names that could be scans, largest first. Scalars, vectors and matrices are settings."""
    large = [name for name, shape in shapes.items() if sum(side > 4 for side in shape) >= 2]
    names = large or [name for name, shape in shapes.items() if sum(s > 1 for s in shape) >= 2]
    return sorted(names, key=lambda name: -sum(shapes[name]))


def choose(shapes: Mapping[str, tuple[int, ...]], variable: str | None) -> str:
    """`variable`, or else the only image."""
    names = images(shapes)
    listing = ", ".join(f"{name} {shapes[name]}" for name in names)
    if not names:
        raise InputError("It holds no 2D or 3D array of numbers.")
    if variable is None:
        if len(names) > 1:
            raise SeveralArrays(f"It holds several arrays. Set `variable` to one of: {listing}.")
        return names[0]
    for name in shapes:
        if name.replace(".", "/") == variable.strip("/").replace(".", "/"):
            return name
    raise InputError(f"It has no variable {variable!r}. Choose one of: {listing}.")
