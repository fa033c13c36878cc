"""A folder, or a list of files, with one slice in each."""

import re
from functools import partial
from pathlib import Path

import numpy as np

from napari_bayes_us.errors import InputError
from napari_bayes_us.io import known
from napari_bayes_us.io.stack import stack
from napari_bayes_us.io.volume import Volume
from napari_bayes_us.io.voxels import grey


def read(path: Path, variable: str | None = None) -> Volume:
    files = [each for each in path.iterdir() if not each.name.startswith(".") and each.is_file()]
    return read_slices(sorted(filter(known.is_scan_file, files), key=natural_order), variable)


def natural_order(path: Path) -> list[str | int]:
    """A key that puts slice2 before slice10."""
    pieces = re.split(r"(\d+)", path.name.casefold())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]


def read_slices(paths: list[Path], variable: str | None = None) -> Volume:
    kinds = {known.reader_for(path) for path in paths}
    if known.DICOM in kinds:
        dicoms = [path for path in paths if known.reader_for(path) is known.DICOM]
        return known.DICOM.module.read_series(dicoms, variable)
    paths = [path for path in paths if known.reader_for(path) in (known.PICTURE, known.TIFF)]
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
    data = stack(paths[0].parent, len(paths), partial(_slice, paths, None), _slice(paths, first, 0))
    spacing = first.spacing and (None, *first.spacing)
    return Volume(data, spacing, signal=first.signal, kind=first.kind, layers=first.layers)


def _read(path: Path) -> Volume:
    with known.naming(Path(path.name)):
        return known.reader_for(path).module.read(path)


def _slice(paths: list[Path], volume: Volume | None, index: int) -> np.ndarray:
    volume = volume or _read(paths[index])
    plane = grey(volume.data) if volume.colour else volume.data
    if plane.ndim != 2:
        raise InputError(f"{paths[index].name} is a volume, not a slice. Open it by itself.")
    return np.asarray(plane)
