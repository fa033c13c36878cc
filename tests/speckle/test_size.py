import numpy as np
import pytest
import scenes

import napari_bayes_us as bus


@pytest.mark.parametrize("factor", [0.5, 1, 2])
@pytest.mark.parametrize("compressed", [False, True])
def test_width_of_gaussian_speckle(phantoms, factor, compressed):
    sigma = factor * np.array([0.5, 1.5, 2.5])
    image, _ = phantoms.skin(0, (12, 160, 300), psf_sigma=tuple(sigma), attenuation_db=10)
    found = bus.speckle_size(phantoms.display(image) if compressed else image)
    np.testing.assert_allclose(found[1:], 2.355 * sigma[1:], rtol=0.12)


def test_width_of_other_speckle_against_its_measured_autocorrelation():
    image = scenes.speckle(np.random.default_rng(0), np.ones((500, 500), int), [0], widths=(4, 7))
    power = image.astype(float) ** 2 - np.mean(image**2)
    for axis, found in enumerate(bus.speckle_size(image)):
        correlation = [np.mean(power * np.roll(power, lag, axis)) / power.var() for lag in range(6)]
        assert found == pytest.approx(2 * np.interp(-0.5, -np.array(correlation), range(6)), 0.12)


def test_fine_grained_tissue_is_not_taken_for_speckle(phantoms):
    assert bus.speckle_size(phantoms.mixture(0, smoothness=1.5)[0]) == (1, 1)
