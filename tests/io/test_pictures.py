import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps
from screens import b_mode

import napari_bayes_us as bus
from napari_bayes_us.speckle.field_of_view import field_of_view


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_depth_runs_down_the_picture_as_a_viewer_shows_it(tmp_path, orientation, suffix):
    exif, path = Image.Exif(), tmp_path / f"a{suffix}"
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(b_mode((40, 60))).save(path, exif=exif)
    scan = bus.read(path)
    lines = np.moveaxis(scan.data, scan.depth_axis, 0)
    lines = lines[::-1] if scan.probe and scan.probe.reversed else lines
    with Image.open(path) as image:
        assert np.array_equal(lines.sum(axis=1), np.sum(ImageOps.exif_transpose(image), axis=1))


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_colour_flow_is_not_tissue(tmp_path, mode):
    indices = b_mode((60, 80))
    indices[20:30, 30:50] = 0
    palette = np.repeat(np.arange(256, dtype=np.uint8), 3)
    palette[:3] = (220, 30, 0)
    image = Image.fromarray(indices)
    image.putpalette(palette.tobytes())
    image.convert(mode).save(tmp_path / "a.png")
    assert np.array_equal(field_of_view(bus.read(tmp_path / "a.png")), indices > 0)
