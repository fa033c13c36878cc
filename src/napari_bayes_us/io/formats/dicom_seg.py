"""DICOM Segmentation objects: reading them, and placing them on their source's frames."""

import json
from dataclasses import replace
from math import prod
from pathlib import Path

import highdicom
import numpy as np
from pydicom.dataset import Dataset

from napari_bayes_us.core.budget import require_memory
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import Record
from napari_bayes_us.core.scan import Scan
from napari_bayes_us.io.formats import dicom_seg_writing
from napari_bayes_us.io.formats.dicom_geometry import Frame, are_parallel
from napari_bayes_us.io.formats.dicom_pixels import frame_count
from napari_bayes_us.io.formats.dicom_seg_writing import CREATOR, GROUP, VERSION
from napari_bayes_us.io.formats.dicom_source import Reference, reference_to, source_frames
from napari_bayes_us.io.geometry import affine_from
from napari_bayes_us.io.volume import Legend, Volume, require_version

write = dicom_seg_writing.write


def read(path: Path, variable: str | None = None, scan: Scan | None = None) -> Volume:
    """On the grid of `scan`, if the file refers to that scan's own frames."""
    seg = highdicom.seg.segread(path)
    frames = [Frame(seg, index) for index in range(frame_count(seg))]
    own, plane = _own_record(seg), (seg.Rows, seg.Columns)
    grid = Volume(np.empty(0), kind="mask")
    if scan is not None and (slices := _slices_of_scan(frames, scan)):
        shape = scan.shape
    elif own:
        scan, slices, shape = None, own["slices"], tuple(json.loads(own["header"])["shape"])
    else:
        scan, slices = None, (_by_position if frames[0].position else _by_reference)(frames, grid)
        shape = (max(slices) + 1, *plane) if any(slices) else plane
        grid.spacing = grid.spacing and grid.spacing[-len(shape) :]
        grid.time_axis = grid.time_axis if len(shape) == 3 else None
    layers, legends = _painted(seg, frames, slices, shape, own)
    volume = replace(grid, data=layers[0], overlaps=layers[1:], layers=legends)
    volume.adopt(own.get("header"))
    if scan is not None:
        volume.spacing, volume.affine, volume.time_axis = scan.spacing, scan.affine, scan.time_axis
    return volume


def _own_record(seg: Dataset) -> Record:
    """What we keep in a private field. An editor that copies it gives its object a new UID."""
    if CREATOR not in seg.private_creators(GROUP):
        return {}
    record = json.loads(seg.private_block(GROUP, CREATOR)[0x01].value)
    require_version(record["version"], VERSION)
    return record if record["uid"] == seg.SOPInstanceUID else {}


def _source_of(frame: Frame) -> Reference | None:
    """The one frame that this one lies on, pixel for pixel."""
    images = frame.get("DerivationImageSequence", "SourceImageSequence") or []
    if len(images) != 1 or images[0].get("SpatialLocationsPreserved", "YES") != "YES":
        return None
    numbers = np.ravel(images[0].get("ReferencedFrameNumber") or 1)
    return (images[0].ReferencedSOPInstanceUID, int(numbers[0])) if len(numbers) == 1 else None


def _slices_of_scan(frames: list[Frame], scan: Scan) -> list[int] | None:
    seg = frames[0].dataset
    if (seg.Rows, seg.Columns) != scan.shape[-2:] or not (sources := source_frames(scan)):
        return None
    places = {reference_to(frame): index for index, frame in enumerate(sources)}
    slices = []
    for frame in frames:
        if (source := _source_of(frame)) not in places:
            return None
        slices.append(places[source])
        under = sources[slices[-1]]
        if frame.position and under.position:  # some programs mirror the rows of what they cite
            pose, cited = (np.r_[x.position, x.directions.ravel()] for x in (frame, under))
            if not np.allclose(pose, cited, atol=0.01):
                return None
    return slices


def _by_position(frames: list[Frame], grid: Volume) -> list[int]:
    """Each frame's slice, with room for the empty ones that were left out. Sets the geometry."""
    first = frames[0]
    if not are_parallel(frames) or not first.spacing:
        raise InputError("Its frames make no regular volume. Load it with the scan that it cites.")
    positions = np.array([frame.position for frame in frames])
    heights = positions @ first.normal
    origin, top = positions[heights.argmin()], positions[heights.argmax()]
    heights -= heights.min()
    stated = abs(float(first.get("PixelMeasuresSequence", "SpacingBetweenSlices") or 0))
    slices, step = np.zeros(len(frames), int), first.normal * stated if stated else None
    if (gaps := np.diff(np.unique(heights.round(3)))).size:
        # Some programs state a spacing that their frames do not have.
        is_true = stated and np.allclose(gaps / stated, (gaps / stated).round().clip(1), atol=0.05)
        slices = (heights / (stated if is_true else gaps.min())).round().astype(int)
        step = (top - origin) / slices.max()
        errors = np.linalg.norm(origin + slices[:, None] * step - positions, axis=1)
        if errors.max() > 0.1 * np.linalg.norm(step):
            raise InputError("Its frames are unevenly spaced. Load it with the scan that it cites.")
    down, across = first.directions * np.array(first.spacing)[:, None]
    grid.affine = affine_from([step, down, across], tuple(origin))
    return slices.tolist()


def _by_reference(frames: list[Frame], grid: Volume) -> list[int]:
    """For a source with no place in the patient: the frames of a loop, or one image."""
    sources = [_source_of(frame) for frame in frames]
    images = list(dict.fromkeys(source[0] for source in sources if source))
    if None in sources or len(images) > 1:
        if len({frame.moment for frame in frames}) == 1 and len(images) > 1:
            raise InputError("It marks several images. Load it with the scan that it cites.")
        slices = [max(int(frame.moment), 1) - 1 for frame in frames]
    else:
        slices = [source[1] - 1 for source in sources if source]
    grid.time_axis, grid.spacing = 0, frames[0].spacing and (None, *frames[0].spacing)
    return slices


def _painted(
    seg: highdicom.seg.Segmentation,
    frames: list[Frame],
    slices: list[int],
    shape: tuple[int, ...],
    own: Record,
) -> tuple[list[np.ndarray], list[Legend]]:
    """Layers of labels. Each segment goes in the first layer where it overlaps nothing."""
    described = {each.SegmentNumber: each for each in seg.SegmentSequence if each.SegmentNumber}
    values = dict(zip(described, own.get("values", described), strict=True))
    dtype = np.min_scalar_type(max(values.values(), default=0))
    members: dict[int, list[Frame]] = {number: [] for number in described}
    layers: list[np.ndarray] = []
    legends: list[Legend] = []

    def add_layer() -> None:
        require_memory((len(layers) + 1) * prod(shape) * dtype.itemsize, remedy="Free some memory.")
        layers.append(np.zeros((prod(shape[:-2]), *shape[-2:]), dtype))
        legends.append(Legend())

    def pixels(frame: Frame) -> np.ndarray:
        return seg.get_stored_frame(frame.index + 1)

    add_layer()
    for frame in frames:
        if seg.SegmentationType == "LABELMAP":
            layers[0][slices[frame.index]] = pixels(frame)
        else:
            number = frame.get("SegmentIdentificationSequence", "ReferencedSegmentNumber")
            members[number].append(frame)
    half = seg.get("MaximumFractionalValue", 1) / 2
    for order, (number, segment) in enumerate(described.items()):
        masks = [(slices[frame.index], pixels(frame) > half) for frame in members[number]]
        index = own["layers"][order] if own else 0
        while index >= len(layers) or any(layers[index][at][mask].any() for at, mask in masks):
            if index >= len(layers):
                add_layer()
            else:
                index += 1
        value, legend = values[number], legends[index]
        for at, mask in masks:
            layers[index][at][mask] = value
        legend.names[value] = own["names"][order] if own else str(segment.SegmentLabel)
        if own:
            legend.colours[value] = tuple(own["colours"][order])
        elif lab := segment.get("RecommendedDisplayCIELabValue"):
            rgb = highdicom.color.CIELabColor.from_dicom_value(lab).to_rgb(clip=True)
            legend.colours[value] = tuple(part / 255 for part in rgb)
    return [layer.reshape(shape) for layer in layers], legends
