"""What a result comes down to in a format that holds one array."""

from dataclasses import replace
from typing import Any

from napari_bayes_us.errors import InputError
from napari_bayes_us.io.mask import Colour, Mask
from napari_bayes_us.scan import Scan

_KINDS = ("Scan", "Mask", "Segmentation", "Lesion", "Reconstruction")


def kind_of(thing: Any) -> str | None:
    """ "scan", "mask", "segmentation", "lesion" or "reconstruction", without importing any."""
    names = [each.__name__ for each in type(thing).__mro__]
    return next((kind.lower() for kind in _KINDS if kind in names), None)


def item_of(
    thing: Any,
    scan: Scan | None = None,
    names: dict[int, str] | None = None,
    colours: dict[int, Colour] | None = None,
) -> Scan | Mask:
    """The labels of a result, or its image if it has none."""
    match kind_of(thing):
        case "scan":
            return thing
        case "reconstruction":
            return thing.scan
        case "mask":
            mask = thing if scan is None else thing.on(scan)
        case "segmentation":
            classes = {value: f"Class {value}" for value in range(1, thing.classes + 1)}
            mask = Mask(thing.labels, thing.scan, classes)
        case "lesion":
            mask = Mask(thing.mask, thing.scan, {1: "Lesion"})
        case _ if hasattr(thing, "dtype"):
            if scan is None and thing.dtype.kind in "fc":
                return Scan(thing)
            mask = Mask(thing, scan)
        case _:
            raise InputError(
                f"A {type(thing).__name__} cannot be saved in this format, which takes a scan, "
                "labels or a result. Save measurements and tables as .csv."
            )
    return replace(mask, names=mask.names | (names or {}), colours=mask.colours | (colours or {}))
