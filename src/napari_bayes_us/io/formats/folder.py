"""A folder, or a list of files, with one slice in each."""

import re
from functools import partial
from pathlib import Path

import numpy as np

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.scan import Spacing
from napari_bayes_us.io import registry
from napari_bayes_us.io.formats.stack import stack
from napari_bayes_us.io.geometry import same_scale
from napari_bayes_us.io.volume import Volume
from napari_bayes_us.io.voxels import grey


def read(path: Path, variable: str | None = None) -> Volume:
    files = [each for each in path.iterdir() if not each.name.startswith(".") and each.is_file()]
    if any(each.name.upper() == "DICOMDIR" for each in files):
        return registry.DICOM.module.read_medium(path, variable)
    files = [each for each in files if registry.is_dicom(each) or registry.is_scan_file(each)]
    return read_slices(sorted(files, key=registry.natural_order), variable)


def read_slices(paths: list[Path], variable: str | None = None) -> Volume:
    if dicoms := [path for path in paths if registry.reader_for(path) is registry.DICOM]:
        return registry.DICOM.module.read_series(dicoms, variable)
    paths = [
        path for path in paths if registry.reader_for(path) in (registry.PICTURE, registry.TIFF)
    ]
    if not paths:
        raise InputError("It holds no DICOM, PNG, JPEG, BMP or TIFF slices. Open a file in it.")
    stems = {path.stem for path in paths}
    for stem in stems:
        if (base := re.sub(r"[_\-. ][^\W\d_]+$", "", stem)) != stem and base in stems:
            raise InputError(
                f"It holds images with masks or copies ({base}, {stem}), not the slices of one "
                "volume. Open one file, or use a worklist."
            )
    first = _read(paths[0])
    if len(paths) == 1:
        return first
    colour = first.colour
    data = stack(len(paths), partial(_slice, paths, colour, first.spacing))
    spacing = first.spacing and (None, *first.spacing)
    volume = Volume(data, spacing, signal=first.signal, colour=colour, probe=first.probe)
    volume.kind, volume.layers = first.kind, first.layers
    if not first.ours:  # a turned picture's
        volume.depth_axis, volume.notes = first.depth_axis, first.notes
    return volume


def _read(path: Path) -> Volume:
    with registry.naming(Path(path.name)):
        return registry.reader_for(path).module.read(path)


def _slice(paths: list[Path], colour: bool, spacing: Spacing | None, index: int) -> np.ndarray:
    """As RGB if the stack is in `colour`, and else grey."""
    volume = _read(path := paths[index])
    if len(volume.shape) != 2 or volume.channels:
        raise InputError(f"{path.name} is a volume, not a slice. Open it by itself.")
    if not same_scale(spacing, volume.spacing):
        raise InputError(f"{path.name} has another scale than the first slice. Open one.")
    if colour and volume.colour and volume.data.shape[-1] > 2:
        return np.asarray(volume.data[..., :3])
    plane = np.asarray(grey(volume.data) if volume.colour else volume.data)
    return np.stack([plane] * 3, axis=-1) if colour else plane
