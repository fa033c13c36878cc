"""The regions that a scanner declares on its screen: their scale, and which of them show tissue."""

from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np
from pydicom.dataset import Dataset

from napari_bayes_us.core.probe import Probe
from napari_bayes_us.core.scan import Array
from napari_bayes_us.io.geometry import same_scale
from napari_bayes_us.io.volume import Volume
from napari_bayes_us.io.voxels import grey

# Codes of the US Region Calibration module.
_TWO_D, _ECHO_FORMATS, _TISSUE, _CENTIMETRES, _LOW_PRIORITY = 1, (1, 2, 3, 4), 1, 3, 1


class Region(NamedTuple):
    box: tuple[slice, slice]
    form: int | None
    is_tissue: bool
    is_behind: bool
    spacing: tuple[float, float] | None
    face: tuple[float, float] | None


def regions_of(dataset: Dataset) -> list[Region]:
    return [_region(dataset, item) for item in dataset.get("SequenceOfUltrasoundRegions") or []]


def _region(dataset: Dataset, item: Dataset) -> Region:
    sides, steps, face = [], [], []
    for axis, size in (("Y", dataset.Rows), ("X", dataset.Columns)):
        start, last = item.get(f"RegionLocationMin{axis}0"), item.get(f"RegionLocationMax{axis}1")
        sides.append(slice(start or 0, size if last is None else last + 1))
        step = item.get(f"PhysicalDelta{axis}")
        if step and item.get(f"PhysicalUnits{axis}Direction") == _CENTIMETRES:
            steps.append(10 * abs(step))
            if (reference := item.get(f"ReferencePixel{axis}0")) is not None:
                offset = item.get(f"ReferencePixelPhysicalValue{axis}") or 0
                face.append(sides[-1].start + reference - offset / step)
    return Region(
        (sides[0], sides[1]),
        item.get("RegionSpatialFormat"),
        item.get("RegionDataType") == _TISSUE,
        bool((item.get("RegionFlags") or 0) & _LOW_PRIORITY),
        (steps[0], steps[1]) if len(steps) == 2 else None,
        (face[0], face[1]) if len(face) == 2 else None,
    )


def panes_of(dataset: Dataset) -> list[Region]:
    """The 2D regions of tissue, the one that sets the scale first."""
    images = [region for region in regions_of(dataset) if region.form == _TWO_D]
    panes = [region for region in images if region.is_tissue] or images
    return sorted(panes, key=lambda pane: (not pane.spacing, -_shared_area(pane, pane)))


def is_resized(dataset: Dataset, panes: list[Region]) -> bool:
    """Scanners often give the size in place of the last index. More means a resized image."""
    boxes = (pane.box for pane in panes)
    return any(y.stop > dataset.Rows + 1 or x.stop > dataset.Columns + 1 for y, x in boxes)


def _shared_area(one: Region, other: Region) -> int:
    pairs = zip(one.box, other.box, strict=True)
    return prod(max(0, min(a.stop, b.stop) - max(a.start, b.start)) for a, b in pairs)


def _hides(other: Region, pane: Region) -> bool:
    """Whether a bar or trace lies on top of a pane. Graphics over most of it are see-through."""
    if other.form == _TWO_D or other.is_behind > pane.is_behind:
        return False
    is_small = 2 * _shared_area(other, pane) < _shared_area(pane, pane)
    return is_small or (other.form in _ECHO_FORMATS and pane.is_behind > other.is_behind)


def bound_tissue(volume: Volume, datasets: list[Dataset]) -> None:
    """Have the tissue area found within the panes, and place the probe in them."""
    panes = panes_of(datasets[0])
    if is_resized(datasets[0], panes):
        volume.notes.append(
            "The image was resized after its calibration, so its spacing is unknown."
        )
        panes = []
    regions = regions_of(datasets[0]) if panes else []
    if any(each.get("BurnedInAnnotation") == "YES" for each in datasets):
        _blank_margins(volume, regions)
    if not panes:
        return
    alike = [pane for pane in panes if same_scale(pane.spacing, panes[0].spacing)]
    if len(alike) < len(panes):
        volume.notes.append("A pane with another scale is left out of the validity mask.")
    within = np.zeros(volume.shape[-2:], bool)
    for pane in alike:
        within[pane.box] = True
    for other in regions:
        if any(_shared_area(other, pane) and _hides(other, pane) for pane in alike):
            within[other.box] = False
    colour = volume.data if volume.colour else None
    if volume.colour:
        volume.data, volume.colour = grey(volume.data), False
    volume.valid = partial(_tissue, volume.data, volume.time_axis, within, colour)
    if faces := tuple(pane.face for pane in alike if pane.face):
        volume.probe = Probe(faces=faces)


def _tissue(data: Array, time_axis: int | None, within: np.ndarray, colour: Array) -> Array:
    from napari_bayes_us.speckle.field_of_view import tissue_area

    found = tissue_area(data, -2, time_axis, within, colour)
    return np.broadcast_to(within, data.shape) if found is None else found


def _blank_margins(volume: Volume, regions: list[Region]) -> None:
    kept = np.zeros(volume.shape[-2:], bool)
    for region in regions:
        kept[region.box] |= region.form in _ECHO_FORMATS
    note = "The file says that the patient is named in the picture."
    if kept.any() and not kept.all():
        volume.data = volume.data * (kept[..., None] if volume.colour else kept)
        note += " What lies outside its regions was blanked, but text inside them was not."
    volume.notes.append(f"{note} Check any copy of the image before you share it.")
