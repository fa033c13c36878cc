"""Where a DICOM file's pixels lie, how large they are, and which of them show tissue."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from napari_bayes_us.errors import InputError
from napari_bayes_us.io.volume import Volume, affine_from
from napari_bayes_us.scan import Array

_TWO_D, _TISSUE, _CENTIMETRES = 1, 1, 3  # codes of the US Region Calibration module


class _Region(NamedTuple):
    box: tuple[slice, slice]
    is_image: bool
    is_tissue: bool
    spacing: tuple[float, float] | None


def _regions(dataset: Any) -> list[_Region]:
    regions = []
    for item in dataset.get("SequenceOfUltrasoundRegions") or []:
        rows = slice(
            item.get("RegionLocationMinY0", 0),
            item.get("RegionLocationMaxY1", dataset.Rows - 1) + 1,
        )
        columns = slice(
            item.get("RegionLocationMinX0", 0),
            item.get("RegionLocationMaxX1", dataset.Columns - 1) + 1,
        )
        steps = (
            10 * abs(item.get("PhysicalDeltaY") or 0),
            10 * abs(item.get("PhysicalDeltaX") or 0),
        )
        units = {item.get("PhysicalUnitsXDirection"), item.get("PhysicalUnitsYDirection")}
        spacing = steps if units == {_CENTIMETRES} and all(steps) else None
        is_image = item.get("RegionSpatialFormat") == _TWO_D
        regions.append(
            _Region((rows, columns), is_image, item.get("RegionDataType") == _TISSUE, spacing)
        )
    return regions


def calibrate(volume: Volume, dataset: Any) -> list[_Region]:
    """Set the spacing within a frame, and return the panes of tissue that it holds for."""
    regions = _regions(dataset)
    images = [region for region in regions if region.is_image]
    panes = [region for region in images if region.is_tissue] or images
    # Scanners often give the size in place of the last index. More means a resized image.
    limits = (dataset.Rows + 1, dataset.Columns + 1)
    if any(
        side.stop > limit for pane in panes for side, limit in zip(pane.box, limits, strict=True)
    ):
        volume.notes.append(
            "The image was resized after its calibration, so its spacing is unknown."
        )
        return []
    if panes:
        main = max(
            panes, key=lambda p: (bool(p.spacing), np.prod([s.stop - s.start for s in p.box]))
        )
        alike = [p for p in panes if _alike(p.spacing, main.spacing)]
        if len(alike) < len(panes):
            volume.notes.append("A pane with another scale is left out of the validity mask.")
        volume.spacing = main.spacing
        panes = alike
    if volume.spacing is None:
        stated = _field(dataset, 0, "PixelMeasuresSequence", "PixelSpacing")
        steps = tuple(map(float, stated or ()))
        if len(steps) == 2 and min(steps) > 0 and (steps != (1, 1) or _is_enhanced(dataset)):
            volume.spacing = steps
    if volume.data.ndim == 2:
        _place(volume, dataset, None, dataset.get("ImagePositionPatient"))
    return panes


def _alike(spacing: Any, other: Any) -> bool:
    return np.allclose(spacing or 0, other or 0, rtol=1e-3)


def mask_tissue(volume: Volume, dataset: Any, panes: list[_Region]) -> None:
    """Set the validity mask, and blank the margins if the file says that they name the patient."""
    regions = _regions(dataset) if panes else []
    if dataset.get("BurnedInAnnotation") == "YES":
        if regions:
            kept = np.zeros(volume.data.shape[-2:], bool)
            for region in regions:
                kept[region.box] = True
            volume.data = volume.data * kept
        done = "The margins were blanked" if regions else "It stays in any saved copy of the image"
        volume.notes.append(f"The file says that the patient is named in the picture. {done}.")
    if panes and volume.data.ndim < 4:
        others = [region.box for region in regions if not region.is_image]
        volume.valid = partial(_tissue, volume.data, [pane.box for pane in panes], others)


def _tissue(data: Array, panes: list[Any], others: list[Any]) -> np.ndarray:
    """Each pane's fan, without text or scale bars. It is one mask for every frame."""
    from napari_bayes_us.speckle.field_of_view import acquired

    frames = data[None] if data.ndim == 2 else data[:: max(1, len(data) // 4)]
    picture = np.asarray(frames).max(axis=0)
    free, valid = np.ones(picture.shape, bool), np.zeros(picture.shape, bool)
    for box in others:
        free[box] = False
    for box in panes:
        if picture[box].size:
            fan = acquired(picture[box], 0, within=free[box])
            valid[box] |= True if fan is None else fan
    return np.broadcast_to(valid & free, data.shape)


def _is_enhanced(dataset: Any) -> bool:
    return (
        "SharedFunctionalGroupsSequence" in dataset or "PerFrameFunctionalGroupsSequence" in dataset
    )


def _field(dataset: Any, frame: int, group: str, name: str) -> Any:
    """A frame's attribute: its own, the one that all frames share, or the classic one."""
    own = dataset.get("PerFrameFunctionalGroupsSequence") or []
    for holder in (*own[frame : frame + 1], *(dataset.get("SharedFunctionalGroupsSequence") or [])):
        if group in holder and (items := holder.get(group)) and name in items[0]:
            return items[0].get(name)
    return dataset.get(name)


def _directions(dataset: Any, space: str = "Patient") -> np.ndarray:
    """Unit vectors down the columns and along the rows."""
    group = "PlaneOrientation" + ("Volume" if space == "Volume" else "") + "Sequence"
    cosines = _field(dataset, 0, group, f"ImageOrientation{space}") or (1, 0, 0, 0, 1, 0)
    vectors = np.array(cosines, float).reshape(2, 3)[::-1]
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _place(volume: Volume, dataset: Any, step: Any, origin: Any, space: str = "Patient") -> None:
    """Complete the geometry; frames without a `step` between them are time."""
    if volume.data.ndim > 2 and step is None:
        volume.time_axis = 0
    if volume.spacing is None:
        return
    down, across = _directions(dataset, space) * np.array(volume.spacing)[:, None]
    volume.affine = affine_from([step, down, across], () if origin is None else list(origin))
    first = [None if step is None else float(np.linalg.norm(step))]
    volume.spacing = (*first, *volume.spacing)[-min(volume.data.ndim, 3) :]


def _step(volume: Volume, dataset: Any, positions: list[Any], space: str = "Patient") -> Any:
    """The vector from one slice to the next, or None if there is no single one."""
    down, across = _directions(dataset, space)
    normal = np.cross(across, down)
    if all(positions) and len(positions) > 1 and np.ptp(np.array(positions, float), axis=0).any():
        steps = np.diff(np.array(positions, float), axis=0)
        mean = steps.mean(axis=0)
        if abs(mean @ normal) > 1e-9 and np.abs(steps - mean).max() < 0.05 * np.linalg.norm(mean):
            return mean
        volume.notes.append("The slices are unevenly spaced, or some are missing.")
        return None
    gap = float(_field(dataset, 0, "PixelMeasuresSequence", "SpacingBetweenSlices") or 0)
    is_cine = any(name in dataset for name in ("FrameTime", "FrameTimeVector", "CineRate"))
    return normal * gap if gap and not is_cine and not all(positions) else None


def arrange_frames(volume: Volume, dataset: Any) -> None:
    """Sort out the frames of one file: a cine loop, a volume, or volumes in time."""
    if not _is_enhanced(dataset):
        return _place(volume, dataset, _step(volume, dataset, [None]), None)
    frames = list(range(len(volume.data)))
    kinds = [_field(dataset, frame, "ImageDataTypeSequence", "DataType") for frame in frames]
    frames = [frame for frame in frames if kinds[frame] == "TISSUE_INTENSITY"] or frames
    has_patient = _field(dataset, 0, "PlanePositionSequence", "ImagePositionPatient")
    space, group = (
        ("Patient", "PlanePositionSequence")
        if has_patient
        else ("Volume", "PlanePositionVolumeSequence")
    )
    places = {frame: _field(dataset, frame, group, f"ImagePosition{space}") for frame in frames}
    by_place: dict[Any, list[int]] = {}
    for frame, place in places.items():
        by_place.setdefault(tuple(map(float, place or ())), []).append(frame)
    order: Any = frames
    if len(by_place) > 1:
        down, across = _directions(dataset, space)
        heights = {place: np.cross(across, down) @ place for place in by_place}
        listed = list(heights.values())
        ranked = sorted(by_place, key=heights.__getitem__, reverse=listed == sorted(listed)[::-1])
        if len(set(map(len, by_place.values()))) > 1:
            raise InputError("Its frames do not make whole volumes. Export one volume again.")
        order = np.array([by_place[place] for place in ranked]).T  # (time, slice)
        frames, order = list(order[0]), order[0] if len(order) == 1 else order
    if not np.array_equal(order, range(len(volume.data))):
        volume.data = volume.data[np.ravel(order)].reshape(*np.shape(order), *volume.data.shape[1:])
    step = _step(volume, dataset, [places[frame] for frame in frames], space)
    _place(volume, dataset, step, places[frames[0]], space)
    volume.time_axis = 0 if volume.data.ndim == 4 else volume.time_axis


def in_order(slices: list[Any]) -> list[Any]:
    """By position along the normal, then by instance number, then as given."""
    down, across = _directions(slices[0])
    normal = np.cross(across, down)

    def rank(dataset: Any) -> tuple[float, int]:
        position = np.array(dataset.get("ImagePositionPatient") or (0, 0, 0), float)
        return float(normal @ position), int(dataset.get("InstanceNumber") or 0)

    return sorted(slices, key=rank)


def arrange_slices(volume: Volume, slices: list[Any]) -> None:
    """Complete the geometry of a series of files."""
    last = Volume(volume.data)
    calibrate(last, slices[-1])
    if not _alike(last.spacing, volume.spacing):
        raise InputError("Its images have different scales, so they are no volume. Open one.")
    positions = [each.get("ImagePositionPatient") for each in slices]
    _place(volume, slices[0], _step(volume, slices[0], positions), positions[0])
