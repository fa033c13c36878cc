"""A DICOM file's frames as the screen showed them: grey levels, or RGB on a last axis."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from pydicom.dataset import Dataset
from pydicom.pixels import apply_color_lut, get_decoder, pixel_array
from pydicom.uid import UID

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.scan import Array, require_possible
from napari_bayes_us.io import voxels
from napari_bayes_us.io.formats.stack import stack

PIXELS = 0x7FE00010
_Shown = Callable[[np.ndarray], np.ndarray]


def frame_count(dataset: Dataset) -> int:
    return int(dataset.get("NumberOfFrames") or 1)


def is_colour(dataset: Dataset) -> bool:
    palette = dataset.get("PhotometricInterpretation") == "PALETTE COLOR"
    return palette or dataset.get("SamplesPerPixel", 1) > 1


def is_segmentation(dataset: Dataset) -> bool:
    return dataset.get("Modality") == "SEG" and "Rows" in dataset


def is_image(dataset: Dataset) -> bool:
    """False for a DICOMDIR, a report and the like. A truncated image is still an image."""
    if is_segmentation(dataset):
        return False
    kind = UID(dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID") or "")
    is_cut = "1.2.840.10008.5.1.4.1.1.".startswith(kind)
    return "Rows" in dataset or is_cut or "Image Storage" in kind.name or "US Volume" in kind.name


def require_pixels(dataset: Dataset) -> None:
    if not is_image(dataset):
        kind = UID(dataset.get("SOPClassUID") or dataset.file_meta.MediaStorageSOPClassUID)
        raise InputError(
            f"It is a DICOM file with no pixels ({kind.name}). Open one of the exam's images."
        )
    if PIXELS not in dataset:
        last = max(dataset.keys(), default=0)
        if last < 0x00280103:  # the last of the fields that describe the pixels
            raise InputError("It is truncated: it ends within its header. Copy it again.")
        raise InputError(
            "It has an image's header but no pixels. Export it again with its pixel data."
        )


def frames_in(path: Path, dataset: Dataset) -> Array:
    require_pixels(dataset)
    count, plane = frame_count(dataset), (dataset.Rows, dataset.Columns)
    require_possible((count, *plane))
    size, syntax = count * plane[0] * plane[1], dataset.file_meta.TransferSyntaxUID
    _require_decoder(syntax)
    # Even a blank frame takes some bytes once compressed.
    packed = syntax.is_compressed or syntax.is_deflated
    if (8 * count if packed else size * dataset.BitsAllocated // 8) > path.stat().st_size:
        raise InputError(
            f"It is truncated, or the size in its header is wrong: it is too small for {count} "
            f"frames of {plane[0]} × {plane[1]} pixels."
        )
    shown, samples = _as_shown(dataset), 3 if is_colour(dataset) else 1
    if size * samples <= voxels.LAZY_BYTES or count == 1:
        voxels.require_room((count, *plane, samples), np.uint8)
        data = shown(_decoded(dataset))
        if data.size < size * samples or data.ndim - (samples > 1) != 2 + (count > 1):
            raise InputError(f"It is truncated: its header promises {count} frames.")
        return data
    _frame(path, shown, count - 1)  # a truncated file fails now, not in the middle of a job
    return stack(count, partial(_frame, path, shown))


def _frame(path: Path, shown: _Shown, index: int) -> np.ndarray:
    return shown(_decoded(path, index))


def _require_decoder(syntax: UID) -> None:
    try:
        decoder = get_decoder(syntax)
    except NotImplementedError:
        raise InputError(
            f"There is no decoder for its compression, {syntax.name}. Export it uncompressed, or "
            "as JPEG."
        ) from None
    if not decoder.is_available:
        raise InputError(
            f"No decoder is installed for its compression, {syntax.name}. Install one "
            f"({'; '.join(decoder.missing_dependencies)}), or export it uncompressed."
        )


def _decoded(source: Dataset | Path, index: int | None = None) -> np.ndarray:
    try:
        return pixel_array(source, index=index)  # YBR comes back as RGB
    except RuntimeError as error:
        if "not support" not in str(error):
            raise
        raise InputError(
            f"No installed decoder can read it ({str(error).splitlines()[-1].strip()}). Export it "
            "uncompressed, or install another of pydicom's decoders."
        ) from None


def _as_shown(dataset: Dataset) -> _Shown:
    kind = dataset.get("PhotometricInterpretation")
    if kind == "PALETTE COLOR":
        indices = np.arange(2**dataset.BitsAllocated, dtype=f"u{dataset.BitsAllocated // 8}")
        palette = apply_color_lut(indices[None], dataset)[0, :, :3]
        levels = (palette >> 8 if palette.max() > 255 else palette).astype(np.uint8)
        return partial(np.take, levels, axis=0)
    if kind == "MONOCHROME1":
        return partial(
            np.subtract, -1 if dataset.PixelRepresentation else 2**dataset.BitsStored - 1
        )
    return np.asarray
