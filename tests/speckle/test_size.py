import numpy as np
import pytest
import scenes
from scipy import ndimage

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


@pytest.mark.parametrize("noise", [0.0, 0.2, 0.4])
def test_white_noise_does_not_pass_for_a_finer_grain(noise):
    rng = np.random.default_rng(4)
    scatterers, hiss = rng.normal(size=(2, 300, 400)) + 1j * rng.normal(size=(2, 300, 400))
    echoes = ndimage.gaussian_filter1d(scatterers, 2.5, axis=1)
    envelope = np.abs(echoes / echoes.std() + noise * hiss / hiss.std())
    # The intensity's autocorrelation is exp(-h² / 2σ²).
    assert bus.speckle_size(envelope)[1] == pytest.approx(2.355 * 2.5, rel=0.15)
