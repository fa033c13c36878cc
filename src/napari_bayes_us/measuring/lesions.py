"""The separate lesions in a label image, and measuring every one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from napari_bayes_us.core.boxes import bounds
from napari_bayes_us.core.budget import memory_budget
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import Labels
from napari_bayes_us.core.layers import adapter, is_layer
from napari_bayes_us.measuring.measure import measure
from napari_bayes_us.measuring.measurement import Measurements
from napari_bayes_us.outlining.lesion import Lesion

MOST_LESIONS = 100  # a label in more pieces than this is a tissue, and is measured as a whole
BYTES_PER_VOXEL = 16  # the labels, their numbered pieces and one piece's mask


class MeasuredLesion(NamedTuple):
    """One lesion of a label, or all of a tissue.

    Attributes:
        lesion: Its number, from 1, in the order of the labels and then of the first voxels.
        label: Its label's value.
        name: Its label's name.
        measurements: What `measure` returns for it.
    """

    lesion: int
    label: int
    name: str
    measurements: Measurements

    def row(self) -> dict[str, object]:
        """One row of a table."""
        which = {"label": self.label, "name": self.name, "lesion": self.lesion}
        return which | self.measurements.row()


def measure_lesions(
    labels: Labels,
    label: int | None = None,
    *,
    outlines: Sequence[Lesion] = (),
    surface: ArrayLike | None = None,
    memory: str | None = None,
) -> list[MeasuredLesion]:
    """Measure each separate lesion of each label, as the command, the dock and exports do.

    Voxels that meet at a face, an edge or a corner are one lesion. An outline, a class of a
    segmentation, a label in more than 100 pieces, and labels that are too large for `memory` are
    measured as a whole.

    Args:
        labels: A loaded mask, a `Segmentation`, a `Lesion` or a napari Labels layer.
        label: Measure only the lesions of this label.
        outlines: The outlines that were painted into `labels`. Each keeps its intervals for as
            long as its voxels are unedited.
        surface: As for `measure`.
        memory: As for `measure`.

    Returns:
        One entry for each lesion, and none for a label without voxels.

    Raises:
        InputError: If `labels` is a bare array, which has no names or geometry.

    Examples:
        >>> import numpy as np
        >>> import napari_bayes_us as bus
        >>> mask = np.zeros((60, 60), bool)
        >>> mask[5:15, 5:15] = mask[25:55, 25:55] = True
        >>> [each.measurements["area"].value for each in bus.measure_lesions(bus.Labels(mask))]
        [100.0, 900.0]
    """
    labels = adapter().held_by(labels) if is_layer(labels) else labels
    if not isinstance(labels, Labels):
        raise InputError("measure_lesions takes labels. Wrap an array as Labels(array, scan).")
    found: list[MeasuredLesion] = []
    for layer, value in labels.segments(label):
        for part, own in _parts(layer, value, outlines, memory_budget(memory)):
            measured = measure(part, own, surface=surface, memory=memory)
            if layer is not labels:
                notes = tuple(dict.fromkeys((*labels.notes, *measured.outline_notes)))
                measured = replace(measured, outline_notes=notes)
            found.append(MeasuredLesion(len(found) + 1, value, layer.name(value), measured))
    return found


def _parts(
    layer: Labels, value: int, outlines: Sequence[Lesion], budget: int
) -> Iterator[tuple[Labels, int]]:
    """What to hand to `measure` for one label."""
    is_whole = value in layer.tissues or layer.make_probabilities is not None
    if is_whole or BYTES_PER_VOXEL * layer.labels.size > budget:
        yield layer, value
        return
    labels = np.asarray(layer.labels)
    if _pieces((inside := labels == value)[bounds(inside)])[1] > MOST_LESIONS:
        yield layer, value
        return
    # What is said of a segmentation, or of one outline, is not said of the other lesions.
    own = {note for outline in outlines for note in outline.notes}
    notes = () if layer.tissues else [note for note in layer.notes if note not in own]
    for lesion in lesions_in(labels, value, outlines):
        if isinstance(lesion, Lesion):
            yield replace(lesion, scan=layer.scan), 1
        else:
            piece = lesion.view(np.uint8)
            scan = layer.scan if layer.has_image else replace(layer.scan, data=piece)
            edited = [o for o in outlines if o.shape == piece.shape and piece[o.mask].any()]
            yield Labels(piece, scan, notes=[*notes, *(n for o in edited for n in o.notes)]), 1


def _pieces(mask: np.ndarray) -> tuple[np.ndarray, int]:
    return ndimage.label(mask, np.ones((3,) * mask.ndim))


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
    pieces, count = _pieces(inside[crop])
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
