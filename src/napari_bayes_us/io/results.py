"""What a result comes down to in a format that holds one array."""

from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.scan import Scan
from napari_bayes_us.io.mask import Colour, Mask
from napari_bayes_us.io.volume import Legend

_KINDS = ("Scan", "Mask", "Segmentation", "Lesion", "Reconstruction")
_legends: WeakKeyDictionary[Any, Legend] = WeakKeyDictionary()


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
            mask = thing
        case "segmentation":
            classes = {value: f"Class {value}" for value in range(1, thing.classes + 1)}
            mask = Mask(thing.labels, thing.scan, classes, notes=thing.notes)
        case "lesion":
            mask = Mask(thing.mask, thing.scan, {1: "Lesion"}, notes=thing.notes)
        case _ if hasattr(thing, "dtype"):
            if scan is None and thing.dtype.kind in "fc":
                return Scan(thing)
            mask = Mask(thing, scan)
        case _:
            raise InputError(
                f"A {type(thing).__name__} cannot be saved in this format, which takes a scan, "
                "labels or a result. Save measurements and tables as .csv."
            )
    mask = mask if scan is None or mask.scan is scan else mask.on(scan)
    kept = _legends.get(thing, Legend()) if kind_of(thing) else Legend()
    return replace(
        mask,
        names=mask.names | kept.names | (names or {}),
        colours=mask.colours | kept.colours | (colours or {}),
        notes=tuple(dict.fromkeys((*mask.notes, *mask.scan.notes))),
    )


def remember_legend(result: Any, mask: Mask) -> None:
    """Show and save `result` with the names and colours that a user gave its labels."""
    _legends[result] = Legend(mask.names, mask.colours)


def only_label(item: Scan | Mask, label: int | None) -> Scan | Mask:
    if label is None:
        return item
    for layer in (item, *item.overlaps) if isinstance(item, Mask) else ():
        if label and (kept := layer.labels == label).any():
            labels = kept * np.min_scalar_type(label).type(label)
            names, colours = {label: layer.name(label)}, {label: layer.colour(label)}
            return Mask(labels, layer.scan, names, colours, notes=item.notes)
    raise InputError(f"No voxel has the label {label}.")


def corrected(result: Any, mask: Mask) -> Any:
    """A Segmentation or Lesion with the labels of `mask`, certain wherever they were painted."""
    before, after = item_of(result), mask.labels
    assert isinstance(before, Mask)
    changes: dict[str, Any] = {"scan": mask.scan}
    if hasattr(after, "dask") and hasattr(before.labels, "dask"):
        is_edited = after.name != before.labels.name
    else:
        is_edited = bool((after != before.labels).any())
    if is_edited and kind_of(result) == "lesion":
        if after.max() > 1:
            return replace(mask, notes=result.notes)
        chance = np.where(after != before.labels, after, result.probability).astype(np.float32)
        changes |= {"mask": after > 0, "probability": chance}
    elif is_edited:
        painted = np.stack([after == value for value in range(1, result.classes + 1)])
        chances = np.where(after != before.labels, painted, result.probabilities)
        counts = np.asarray(painted.sum(axis=tuple(range(1, painted.ndim))))
        changes |= {
            "labels": after,
            "make_probabilities": lambda: chances,
            "voxels": tuple(counts.tolist()),
        }
    elif kind_of(result) == "segmentation":
        changes["make_probabilities"] = lambda: result.probabilities
    changed = replace(result, **changes)
    remember_legend(changed, mask)
    return changed
