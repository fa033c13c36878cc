"""The gain follows the beam, and the labels follow the values rather than their type."""

import numpy as np
import pytest
from scipy import ndimage

import napari_bayes_us as bus
from napari_bayes_us.core.probe import Probe

SHAPE = (200, 260)
ROW, COLUMN = np.indices(SHAPE)
LESION = np.hypot(ROW - 95, COLUMN - 165) < 26


def echoes(depth, loss_db):
    """Speckle with a lesion 9 dB down, which loses `loss_db` over 200 voxels of depth."""
    noise = np.random.default_rng(0).standard_normal((2, *SHAPE))
    speckle = np.hypot(*ndimage.gaussian_filter(noise, (0, 0.8, 0.8)))
    return speckle * 10 ** ((-9 * LESION - loss_db * depth / 200) / 20)


def dice(mask):
    return 2 * (mask & LESION).sum() / (mask.sum() + LESION.sum())


def test_gain_runs_from_a_probe_at_the_far_end():
    scan = bus.Scan(echoes(199 - ROW, 24), "envelope", probe=Probe(reversed=True))
    result = bus.segment(scan, 2, iterations=20)
    assert result.gain_db[-1] - result.gain_db[0] == pytest.approx(24, abs=2)
    assert dice(result.labels == 1) > 0.9


@pytest.mark.parametrize("turned", [False, True])
def test_gain_follows_the_arcs_of_a_fan(turned):
    distance = np.hypot(ROW + 10, COLUMN - 130)
    fan = (np.abs(COLUMN - 130) < 1.7 * (ROW + 10)) & (distance < 205)
    probe, flip = Probe(faces=((0, 130),), radius=10), np.s_[:: -1 if turned else 1]
    probe = probe.turned(0, 200) if turned else probe
    scan = bus.Scan(echoes(distance, 36)[flip], "envelope", valid=fan[flip], probe=probe)
    result = bus.segment(scan, 2, iterations=20)
    gain = result.gain_db[flip]
    assert gain[20] - gain[170] == pytest.approx(27, abs=2)
    assert dice(result.labels[flip] == 1) > 0.9


def test_no_gain_is_fitted_where_the_probe_has_no_place():
    scan = bus.Scan(echoes(ROW, 12), "envelope", probe=Probe(known=False))
    assert not bus.segment(scan, 2, iterations=2).gain_db.any()


@pytest.mark.parametrize("speckle", ["auto", "independent"])
@pytest.mark.parametrize("signal", ["envelope", "display"])
def test_the_same_values_in_another_type_give_the_same_result(signal, speckle):
    image = echoes(ROW, 6)[60:130, 120:200]
    image = 20 * image if signal == "envelope" else 200 + 40 * np.log(image)
    values = np.clip(image.round(), 0, 255)
    first, *others = (
        bus.segment(bus.Scan(values.astype(dtype), signal), 2, speckle=speckle, iterations=10)
        for dtype in ("u1", "i2", "i4", "f4", "f8")
    )
    for other in others:
        np.testing.assert_array_equal(other.labels, first.labels)
        np.testing.assert_allclose(other.draws["gamma"], first.draws["gamma"], rtol=1e-5)
