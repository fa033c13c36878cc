import dask.array as da
import numpy as np

import napari_bayes_us as bus
from napari_bayes_us.speckle.field_of_view import field_of_view


def test_fan_is_kept_with_its_black_lesions_and_without_burnt_in_text():
    y, x = np.mgrid[:200, :240]
    radius = np.hypot(y + 30, x - 120)
    fan = (radius > 50) & (radius < 220) & (np.abs(x - 120) < 0.6 * (y + 30))
    image = np.random.default_rng(0).integers(1, 200, fan.shape).astype(np.uint8) * fan
    image[np.hypot(y - 90, x - 120) < 20] = 0
    image[4:10, 4:30] = 255
    found = field_of_view(bus.Scan(image))
    assert (found != fan).mean() < 0.002
    assert found[90, 120]
    assert not found[4:10, 4:30].any()

    stack = np.stack([image, 0 * image, image]).transpose(0, 2, 1)
    lazy = field_of_view(bus.Scan(da.from_array(stack, chunks=50), depth_axis=-1))
    np.testing.assert_array_equal(lazy, np.stack([found.T, 0 * found.T, found.T]))


def test_black_lesion_through_every_slice_is_tissue():
    image = np.random.default_rng(0).integers(1, 200, (3, 60, 80)).astype(np.uint8)
    image[:, 20:40, :30] = 0
    assert field_of_view(bus.Scan(image)) is None


def test_a_fan_on_dark_grey():
    y, x = np.mgrid[:100, :160]
    fan = np.abs(x - 80) < 10 + 0.6 * y
    image = np.where(fan, np.random.default_rng(0).integers(0, 200, fan.shape), 40).astype(np.uint8)
    assert (field_of_view(bus.Scan(image)) != fan).mean() < 0.002
