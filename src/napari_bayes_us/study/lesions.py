"""The separate lesions in a label image, and adding one to it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from napari_bayes_us.core.boxes import bounds
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.outlining.lesion import Lesion
from napari_bayes_us.study.text import folded


def lesions_in(
    labels: np.ndarray, label: int, outlines: Sequence[Lesion] = ()
) -> Iterator[Lesion | np.ndarray]:
    """Each separate lesion of one label, in the order of their first voxels.

    An accepted outline comes back as itself, and so keeps its intervals, for as long as its
    voxels are unedited. Any other connected piece is a boolean mask.
    """
    inside = labels == label
    if not inside.any():
        return
    crop = bounds(inside)
    pieces, count = ndimage.label(inside[crop], np.ones((3,) * labels.ndim))
    sizes = np.bincount(pieces.ravel())
    owners: dict[int, Lesion] = {}
    for lesion in reversed(outlines):
        if lesion.mask.shape != labels.shape:
            continue
        own = np.unique(pieces[lesion.mask[crop]])
        whole = own.size and own[0] and sizes[own].sum() == np.count_nonzero(lesion.mask)
        if whole and inside[lesion.mask].all() and owners.keys().isdisjoint(own):
            owners |= dict.fromkeys(own, lesion)
    given: set[Lesion] = set()
    for piece in range(1, count + 1):
        if piece not in owners:
            mask = np.zeros(labels.shape, bool)
            mask[crop] = pieces == piece
            yield mask
        elif owners[piece] not in given:
            given.add(owners[piece])
            yield owners[piece]


def voxels_of(lesion: Lesion | np.ndarray) -> np.ndarray:
    return lesion.mask if isinstance(lesion, Lesion) else lesion


def clear_of(lesion: Lesion, taken: np.ndarray) -> Lesion:
    """The outline without the voxels that other labels have `taken`."""
    if not taken[lesion.mask].any():
        return lesion
    mask = lesion.mask & ~taken
    if not mask.any():
        raise InputError("Other labels cover all of this outline. Erase them there first.")
    return replace(lesion, mask=mask, probability=lesion.probability * ~taken)


def label_for(name: str, names: dict[int, str], labels: np.ndarray) -> int:
    """The label that has this name, in any letter case, or else an unused one."""
    for label, known in names.items():
        if folded(known) == folded(name):
            return label
    label = max([int(labels.max()), *names, 0]) + 1
    if label > np.iinfo(labels.dtype).max:
        raise InputError("There is no room for another label. Use one of the existing names.")
    return label
