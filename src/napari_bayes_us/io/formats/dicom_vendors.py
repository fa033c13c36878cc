"""The volumes that vendors keep outside DICOM's public fields."""

import struct
from pathlib import Path
from typing import Any

import numpy as np
from pydicom.dataset import Dataset

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.io import voxels
from napari_bayes_us.io.formats.dicom_pixels import PIXELS, frame_count, require_pixels
from napari_bayes_us.io.volume import Volume

_PHILIPS_4D = "1.2.840.113543.6.6.1.3.10002"
_SLICE_COUNT, _SLICE_STEP = 0x30011001, 0x30011003  # of the private block Philips3D
_CENTIMETRES = 3


def is_qlab_export(dataset: Dataset) -> bool:
    return dataset.get("SOPClassUID") == _PHILIPS_4D and _SLICE_COUNT in dataset


def read_qlab_export(path: Path, dataset: Dataset) -> Volume:
    """Philips QLAB's Cartesian export, in which each "frame" is a whole volume."""
    require_pixels(dataset)
    slices = int(_private_number(dataset, _SLICE_COUNT, "<I"))
    shape = (frame_count(dataset), slices, dataset.Rows, dataset.Columns)
    pixels: Any = dataset.get_item(PIXELS, keep_deferred=True)
    dtype = np.dtype(f"<u{dataset.BitsAllocated // 8}")
    data = voxels.read_raw(path, pixels.value_tell, shape, dtype)
    volume = Volume(data, signal="display", time_axis=0)
    steps = [_private_number(dataset, _SLICE_STEP, "<d")]
    steps += [dataset.get(f"PhysicalDelta{axis}") for axis in "YX"]
    units = {dataset.get(f"PhysicalUnits{axis}Direction") for axis in "YX"}
    if units == {_CENTIMETRES} and all(steps[1:]):
        volume.spacing = tuple(10 * abs(step) or None for step in steps)
    return volume


def _private_number(dataset: Dataset, tag: int, layout: str) -> float:
    """A file with implicit types leaves a private field as bytes."""
    value = dataset[tag].value if tag in dataset else 0
    return struct.unpack(layout, value)[0] if isinstance(value, bytes) else value or 0


def refuse_private_volume(path: Path, dataset: Dataset) -> None:
    """Most scanners keep 3D data in private fields, with a screenshot in the public ones."""
    tags = dataset.keys()
    trailing = [dataset[tag] for tag in tags if 0x7FE10010 <= tag <= 0x7FE100FF]
    creators = [str(element.value).strip() for element in trailing]
    if "GEMS_Ultrasound_MovieGroup_001" in creators:
        block = dataset.private_block(0x7FE1, "GEMS_Ultrasound_MovieGroup_001")
        movies = block[0x01].value if 0x01 in block and block[0x01].VR == "SQ" else []
        kinds = [str(movie[0x7FE11002].value) for movie in movies if 0x7FE11002 in movie]
        if kinds and not any("3D" in kind or "4D" in kind for kind in kinds):
            return
        hidden = bool(kinds)
    else:
        hidden = "KRETZ_US" in creators and any(0x7FE11000 <= tag <= 0x7FE1FFFF for tag in tags)
    if not hidden and frame_count(dataset) == 1:
        picture = max(dataset.get("Rows", 0) * dataset.get("Columns", 0), 2**15)
        hidden = path.stat().st_size > picture and _private_bytes(dataset) > picture
    if hidden or dataset.get("SOPClassUID") == _PHILIPS_4D:
        raise InputError(
            "Its 3D data are in the vendor's private fields, and the public image is only a "
            "preview. Export a Cartesian volume from the vendor's software (GE 4D View, Philips "
            "QLAB), or convert it to NRRD with 3D Slicer's SlicerHeart extension. To open the "
            "preview itself, set `variable` to preview."
        )


def _private_bytes(dataset: Any, within_private: bool = False) -> int:
    total = 0
    for tag in dataset.keys():  # noqa: SIM118 (iterating a dataset would parse every element)
        if within_private or tag.is_private:
            element = dataset.get_item(tag, keep_deferred=True)
            if element.is_raw:
                total += element.length if element.length < 2**32 - 1 else len(element.value or "")
            elif element.VR == "SQ":
                total += sum(_private_bytes(item, True) for item in element.value)
    return total
