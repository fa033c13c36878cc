"""Adding an outline to a label image."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.scan import Array
from napari_bayes_us.core.sparse import Sparse, is_large
from napari_bayes_us.outlining.lesion import Lesion


def clear_of(lesion: Lesion, taken: np.ndarray | Sparse) -> Lesion:
    """The outline without the voxels that other labels have `taken`."""
    mask = Sparse.of(lesion.mask)
    if not (lost := mask & Sparse.of(taken)).any():
        return lesion
    if not (mask := mask - lost).any():
        raise InputError("Other labels cover all of this outline. Erase them there first.")
    lost.fill(chance := Sparse.of(lesion.probability), 0)
    return replace(lesion, mask=mask.like(lesion.mask), probability=chance.like(lesion.mask))


def held(lesion: Lesion) -> Lesion:
    """An outline that is quick to use: in memory or, on a large scan, in its blocks alone."""
    if not is_large(lesion.scan.data):
        return lesion.in_memory()
    arrays = {name: getattr(lesion, name) for name in ("mask", "probability", "scribbles")}
    return replace(lesion, **{n: Sparse.of(a).lazy() for n, a in arrays.items() if a is not None})


def standing(outlines: Iterable[Lesion], layers: list[Array]) -> list[Lesion]:
    """The outlines that have not been undone or erased in these arrays of labels."""
    masks = ((each, Sparse.of(each.mask)) for each in outlines)
    return [each for each, mask in masks if any(mask.under(layer).all() for layer in layers)]
