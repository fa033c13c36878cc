"""Adding an outline to a label image."""

from dataclasses import replace

import numpy as np

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.outlining.lesion import Lesion
from napari_bayes_us.study.text import folded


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
    for label, taken in names.items():
        if folded(taken) == folded(name):
            return label
    label = max([int(labels.max()), *names, 0]) + 1
    if label > np.iinfo(labels.dtype).max:
        raise InputError("There is no room for another label. Use one of the existing names.")
    return label
