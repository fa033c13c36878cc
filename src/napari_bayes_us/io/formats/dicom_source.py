"""The DICOM frames that a scan was read from."""

from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.scan import Scan
from napari_bayes_us.io import registry
from napari_bayes_us.io.formats.dicom_geometry import Frame
from napari_bayes_us.io.formats.dicom_pixels import frame_count
from napari_bayes_us.io.variables import SeveralArrays
from napari_bayes_us.io.volume import Volume
from napari_bayes_us.io.voxels import grey

Reference: TypeAlias = tuple[str, int]  # an instance's UID, and a frame's number from 1


def reference_to(frame: Frame) -> Reference:
    return frame.dataset.get("SOPInstanceUID", ""), frame.index + 1


def source_frames(scan: Scan) -> list[Frame]:
    """One for each slice; none unless the scan's source is DICOM and has these very pixels.

    A scan keeps no header, so that none can leak. Its source is therefore read again.
    """
    if scan.source is None or not scan.source.exists():
        return []
    if registry.reader_for(scan.source) not in (registry.DICOM, registry.FOLDER):
        return []
    for volume in _volumes_in(scan.source, None, set()):
        if volume.frames and volume.shape == scan.shape:
            data = grey(volume.data) if volume.colour else volume.data
            if (data == scan.data).all():
                first, count = volume.frames[0], frame_count(volume.frames[0].dataset)
                is_loop = scan.ndim == 3 and len(volume.frames) < scan.shape[0] == count
                return [Frame(first.dataset, i) for i in range(count)] if is_loop else volume.frames
    return []


def _volumes_in(path: Path, variable: str | None, seen: set[str]) -> Iterator[Volume]:
    try:
        with registry.naming(path):
            volume = registry.volume_in(path, variable)
    except SeveralArrays as several:
        choices = [choice for choice in several.choices if choice not in seen]
        seen.update(choices)
        for choice in choices:
            yield from _volumes_in(path, choice, seen)
    except InputError:
        return  # another series of the folder, which the scan did not come from
    else:
        yield volume
