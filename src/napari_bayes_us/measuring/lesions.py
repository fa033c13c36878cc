"""The separate lesions in a label image, and measuring every one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from napari_bayes_us.core.boxes import Box
from napari_bayes_us.core.budget import memory_budget
from napari_bayes_us.core.cluster import held
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.label_boxes import label_boxes
from napari_bayes_us.core.labels import Labels
from napari_bayes_us.core.layers import held_by
from napari_bayes_us.measuring.backdrop import Backdrops
from napari_bayes_us.measuring.extent import pieces_of
from napari_bayes_us.measuring.measure import measure_structure
from napari_bayes_us.measuring.measurement import Measurements, MeasureOptions
from napari_bayes_us.measuring.structure import Structure, structure_of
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

    def frame_rows(self) -> list[dict[str, object]]:
        """One row for each frame of a loop, with the lesion's area there."""
        which = {"label": self.label, "name": self.name, "lesion": self.lesion}
        return [which | row for row in self.measurements.frame_rows()]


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
    labels = held_by(labels)
    if not isinstance(labels, Labels):
        raise InputError("measure_lesions takes labels. Wrap an array as Labels(array, scan).")
    options = MeasureOptions(label=label, memory=memory)
    backdrops = Backdrops(memory_budget(options.memory))
    found: list[MeasuredLesion] = []
    for layer in labels.layers:
        for value, part in _structures(layer, options.label, outlines, backdrops.budget):
            if layer is not labels:
                part = replace(part, notes=tuple(dict.fromkeys((*labels.notes, *part.notes))))
            measured = measure_structure(part, surface, backdrops)
            found.append(MeasuredLesion(len(found) + 1, value, layer.name(value), measured))
    return found


def _structures(
    layer: Labels, label: int | None, outlines: Sequence[Lesion], budget: int
) -> Iterator[tuple[int, Structure]]:
    """Each lesion with its label's value. One is good only until the next is asked for."""
    is_divisible = (
        layer.make_probabilities is None and BYTES_PER_VOXEL * layer.labels.size <= budget
    )
    labels = np.asarray(layer.labels) if is_divisible else held(layer.labels, budget)
    numbered = np.zeros(labels.shape if is_divisible else 0, np.uint8)
    # What is said of a segmentation, or of one outline, is not said of the other lesions.
    own = {note for outline in outlines for note in outline.notes}
    notes = () if layer.tissues else [note for note in layer.notes if note not in own]
    for value, box in label_boxes(labels, budget // BYTES_PER_VOXEL).items():
        if label not in (None, value):
            continue
        is_whole = value in layer.tissues or not is_divisible
        pieces, count = (None, 0) if is_whole else pieces_of(labels[box] == value)
        if pieces is None or count > MOST_LESIONS:
            yield value, replace(structure_of(layer, value, None, budget), labels=labels, box=box)
            continue
        numbered[box], boxes = pieces, ndimage.find_objects(pieces)
        near = [each for each in outlines if each.shape == labels.shape and each.mask[box].any()]
        for lesion in _lesions(pieces, count, box, near):
            if isinstance(lesion, Lesion):
                yield value, structure_of(replace(lesion, scan=layer.scan), 1, None, budget)
                continue
            edited = [
                note for x in near if (pieces[x.mask[box]] == lesion).any() for note in x.notes
            ]
            said = tuple(dict.fromkeys((*notes, *edited, *layer.scan.notes)))
            place = tuple(
                slice(outer.start + side.start, outer.start + side.stop)
                for outer, side in zip(box, boxes[lesion - 1], strict=True)
            )
            part = Structure(numbered, lesion, layer.scan, layer.has_image, notes=said, box=place)
            yield value, part
        numbered[box] = 0


def _lesions(
    pieces: np.ndarray, count: int, box: Box, outlines: Sequence[Lesion]
) -> Iterator[Lesion | int]:
    """Of the numbered `pieces` in `box`: the outline that some make up, or a piece's number."""
    sizes = np.bincount(pieces.ravel()) if outlines else np.empty(0)
    owners: dict[int, Lesion] = {}
    for lesion in reversed(outlines):
        under = pieces[lesion.mask[box]]
        own = np.unique(under)
        is_whole = own.size and own[0] and sizes[own].sum() == under.size
        if is_whole and under.size == np.count_nonzero(lesion.mask) and not owners.keys() & {*own}:
            owners |= dict.fromkeys(own, lesion)
    yield from dict.fromkeys(owners.get(piece, piece) for piece in range(1, count + 1))
