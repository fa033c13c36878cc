"""Slips that a new user makes between one function and the next."""

import numpy as np
import pytest
from scipy import ndimage

import napari_bayes_us as bus


@pytest.fixture(scope="module")
def skin():
    return bus.simulate_skin(0, (100, 150))


def test_a_result_in_place_of_its_scan(skin):
    with pytest.raises(bus.InputError, match=r"Pass its `\.scan`"):
        bus.segment(bus.reconstruct(skin[0]))


def test_swapped_arguments_of_write(skin, tmp_path):
    with pytest.raises(bus.InputError, match="path comes first"):
        bus.write(skin[0], tmp_path / "a.nrrd")


def test_a_grey_picture_with_channels_is_no_volume():
    slices = bus.simulate_skin(0, (3, 100, 150), "display")[0].data
    assert bus.Scan(np.moveaxis(slices, 0, -1)).ndim == 3
    with pytest.raises(bus.InputError, match="colour picture"):
        bus.Scan(np.dstack([slices[0]] * 3))


def test_an_envelope_deconvolved_below_zero_can_be_segmented(skin):
    image = bus.reconstruct(skin[0], psf=ndimage.gaussian_filter(np.pad([[1.0]], 5), 1.5))
    assert image.mean.min() < 0
    assert bus.segment(image.scan, iterations=10).labels.min() >= 1


def test_a_speck_on_the_border_is_not_the_lesion_touching_it():
    mask = np.zeros((40, 40), bool)
    mask[10:20, 10:20] = mask[0, 30] = True
    assert not bus.measure(mask)["touches_border"].value
    mask[15, 20:] = True
    assert bus.measure(mask)["touches_border"].value
