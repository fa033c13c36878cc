"""DICOM ultrasound: one image, a cine loop, a volume, a series of files, or a whole medium.

Only pixels and geometry are taken from a file, so no header field can reach an output. The one
exception is a DICOM SEG, which is written only when it is asked for.
"""

from functools import partial
from pathlib import Path

import numpy as np
import pydicom
from pydicom.dataset import Dataset

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.scan import Array
from napari_bayes_us.io import registry
from napari_bayes_us.io.formats import dicom_geometry, dicom_regions, dicom_vendors
from napari_bayes_us.io.formats.dicom_geometry import Frame
from napari_bayes_us.io.formats.dicom_pixels import (
    PIXELS,
    frame_count,
    frames_in,
    is_colour,
    is_image,
    is_segmentation,
)
from napari_bayes_us.io.formats.stack import stack
from napari_bayes_us.io.geometry import same_scale
from napari_bayes_us.io.variables import SeveralArrays, choose_part, name_in
from napari_bayes_us.io.volume import Volume


def read(path: Path, variable: str | None = None) -> Volume:
    dataset = _open(path)
    if dataset.file_meta.get("MediaStorageSOPClassUID") == pydicom.uid.MediaStorageDirectoryStorage:
        return read_medium(path.parent, variable)
    if is_segmentation(dataset):
        return registry.DICOM_SEG.module.read(path)
    return _read_file(dataset, variable, None)


def holds_segments(path: Path) -> bool:
    return is_segmentation(_open(path))


def holds_image(path: Path) -> bool:
    try:
        return is_image(_open(path))
    except Exception:  # damage is for `read` to report
        return True


def read_medium(folder: Path, variable: str | None) -> Volume:
    """The files at any depth. The DICOMDIR's own list is not used, since mounting changes case."""
    paths = [path for path in folder.rglob("[!.]*") if path.is_file() and registry.is_dicom(path)]
    return read_series(sorted(paths, key=registry.natural_order), variable)


def read_series(paths: list[Path], variable: str | None) -> Volume:
    """The scan that `variable` names among files that are given in the order of their names."""
    series: dict[str, list[Dataset]] = {}
    for dataset in filter(is_image, map(_open, paths)):
        series.setdefault(dataset.get("SeriesInstanceUID", ""), []).append(dataset)
    if not series:
        raise InputError("Its DICOM files hold no image.")
    scans: dict[str, list[Dataset]] = {}
    singles: dict[str, list[Dataset]] = {}
    for number, files in enumerate(series.values()):
        members = {f"{number}.{index}": [each] for index, each in enumerate(files)}
        scans |= {str(number): files} if _make_one_scan(files) else members
        singles |= members
    name = name_in(variable)
    if len(scans) == 1 and name not in singles:
        (files,), name = scans.values(), None
    elif name in scans | singles:
        files = (scans | singles)[name]
    else:
        choices = {key: _described(files) for key, files in scans.items()}
        raise SeveralArrays.among("several series, or images that make no one volume", choices)
    if len(files) == 1:
        return _read_file(files[0], variable, name)
    dicom_vendors.refuse_private_volume(Path(files[0].filename), files[0])
    frames = _chosen([Frame(each) for each in files], variable, name)
    files = [frame.dataset for frame in frames]
    colour = any(map(is_colour, files))
    return _volume(stack(len(files), partial(_slice_of_series, files, colour)), colour, frames)


def _open(path: Path) -> Dataset:
    dataset = pydicom.dcmread(path, defer_size=2**14, force=True)
    if "TransferSyntaxUID" not in dataset.file_meta:  # old files have no preamble
        dataset.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
    return dataset


def _make_one_scan(files: list[Dataset]) -> bool:
    """Scanners put an exam's stills and loops in one series, whatever their size and scale."""
    if len(files) == 1:
        return True
    for each in files:
        if "Columns" not in each:
            raise InputError(f"{Path(each.filename).name} is truncated. Copy it again.")
    if any(frame_count(each) > 1 or dicom_vendors.is_qlab_export(each) for each in files):
        return False
    first, *others = (Frame(each).spacing for each in files)
    shapes = {(each.Rows, each.Columns, str(each.get("PixelAspectRatio"))) for each in files}
    return len(shapes) == 1 and all(same_scale(first, each) for each in others)


def _described(files: list[Dataset]) -> str:
    count = sum(map(frame_count, files))
    size = f"{files[0].get('Rows')} × {files[0].get('Columns')}"
    return f"({count} frames of {size})" if count > 1 else f"({size})"


def _read_file(dataset: Dataset, variable: str | None, name: str | None) -> Volume:
    path = Path(dataset.filename)
    if dicom_vendors.is_qlab_export(dataset):
        volume = dicom_vendors.read_qlab_export(path, dataset)
        volume.name = name
        return volume
    if variable != "preview" and is_image(dataset):
        dicom_vendors.refuse_private_volume(path, dataset)
    data, frames, count = frames_in(path, dataset), [Frame(dataset)], frame_count(dataset)
    if count > 1 and dicom_geometry.is_enhanced(dataset):
        frames = _chosen([Frame(dataset, index) for index in range(count)], variable, name)
        order = [frame.index for frame in frames]
        if order != list(range(count)):
            data = data[order if len(order) > 1 else order[0]]
    return _volume(data, is_colour(dataset), frames)


def _chosen(frames: list[Frame], variable: str | None, name: str | None) -> list[Frame]:
    volumes = dicom_geometry.volumes_of(frames)
    (moment,) = choose_part({"volume": len(volumes)}, variable, name)
    return volumes[moment]


def _volume(data: Array, colour: bool, frames: list[Frame]) -> Volume:
    volume = Volume(data, signal="display", depth_axis=-2, colour=colour, frames=frames)
    dicom_geometry.place(volume, frames)
    dicom_regions.bound_tissue(volume, [frame.dataset for frame in frames])
    return volume


def _slice_of_series(slices: list[Dataset], colour: bool, index: int) -> np.ndarray:
    dataset = slices[index]
    path = Path(dataset.filename)
    try:
        deferred = dataset.get_item(PIXELS, keep_deferred=True)
        plane = frames_in(path, dataset)
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None
    dataset[PIXELS] = deferred  # or a lazy series would keep every slice that it has shown
    return np.stack([plane] * 3, axis=-1) if colour and plane.ndim == 2 else plane
