"""PNG, JPEG and BMP. Their dots per inch describe paper, never the patient."""

from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin

from napari_bayes_us.core.atomic import replacing
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import Labels
from napari_bayes_us.core.probe import Probe
from napari_bayes_us.core.scan import Scan
from napari_bayes_us.io.volume import HEADER_KEY, Legend, Volume, header_text, parts


def read(path: Path, variable: str | None = None) -> Volume:
    with Image.open(path, formats=("PNG", "JPEG", "BMP")) as image:
        if image.mode == "P":
            volume = from_palette(np.array(image), np.reshape(image.getpalette() or [], (-1, 3)))
        else:
            data = np.array(image.convert("RGB") if image.mode in ("CMYK", "YCbCr") else image)
            volume = Volume(data.astype(np.uint8) if data.dtype == bool else data)
            volume.colour = data.ndim == 3
        orient(volume, image.getexif().get(ExifTags.Base.Orientation))
        return volume.adopt(image.info.get(HEADER_KEY))


def orient(volume: Volume, code: int | None) -> None:
    """Put the probe at the side that an EXIF or TIFF orientation calls the top.

    The pixels keep the file's order, in which ITK reads them and any mask of them.
    """
    if code in (3, 4, 5, 6, 7, 8):
        volume.depth_axis = -1 if code >= 5 else -2
        volume.probe = Probe(reversed=code in (3, 4, 7, 8))
        side = ("bottom", "left", "right")[(code - 3) // 2]
        volume.notes.append(
            f"The file says that the picture is turned: the probe is at the {side}."
        )


def from_palette(indices: np.ndarray, palette: np.ndarray) -> Volume:
    """A few entries that are not all grey name labels; any other palette is applied."""
    palette = np.pad(palette.astype(np.uint8), ((0, max(0, 256 - len(palette))), (0, 0)))
    if np.ptp(palette, axis=1).any():
        used = np.flatnonzero(np.bincount(indices.ravel()))
        if np.ptp(palette[used], axis=1).any():
            if len(used) > 32:
                return Volume(palette[indices], colour=True)
            colours = {int(value): tuple(palette[value] / 255) for value in used if value}
            return Volume(indices, layers=[Legend(colours=colours)])
    return Volume(palette[:, 0].take(indices))


def write(path: Path, item: Scan | Labels) -> None:
    data, scan = parts(item)
    if scan.ndim == 3 and scan.shape[0] > 1:
        raise InputError("A PNG holds one 2D image, and this is 3D. Use .tif, .nrrd or .nii.gz.")
    if data.dtype not in (np.uint8, np.uint16):
        raise InputError(
            f"A PNG holds 8 or 16 bits, and these are {data.dtype}. Use .tif or .nrrd."
        )
    data = np.asarray(data).reshape(scan.shape[-2:])
    # One bit reads back as 0 and 1, and still shows as black and white.
    image = Image.fromarray(data > 0 if isinstance(item, Labels) and data.max() <= 1 else data)
    text = PngImagePlugin.PngInfo()
    text.add_text(HEADER_KEY, header_text(item))
    with replacing(path) as draft:
        image.save(draft, "PNG", pnginfo=text)
