"""Default settings on correlated speckle."""

import numpy as np
import pytest
import scenes
from accuracy import calibration_error, dice
from scipy import ndimage

import napari_bayes_us as bus


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize(
    ("variant", "least"),
    [({}, 0.95), ({"attenuation_db": 12}, 0.95), ({"levels_db": (-5, -2.5, 0)}, 0.92)],
)
def test_skin_lesion(phantoms, variant, least, compressed):
    image, truth = phantoms.skin(3, **variant)
    result = bus.segment(phantoms.display(image) if compressed else image, max_iterations=200)
    assert dice(result.labels == 1, truth == 1) > least
    assert calibration_error(result, truth) < 0.05
    loss = result.gain_db[0] - result.gain_db[-1]
    assert loss == pytest.approx(variant.get("attenuation_db", 0), abs=1.2)
    assert result.dynamic_range == (pytest.approx(50, abs=3) if compressed else None)


def test_parameters_keep_their_meaning_for_one_voxel(phantoms):
    image, truth = phantoms.skin(4)
    result = bus.segment(image)
    per_voxel = [
        np.sqrt(np.mean(image[ndimage.binary_erosion(truth == k, iterations=2)] ** 2)) / 2
        for k in (1, 2, 3)
    ]
    np.testing.assert_allclose(result.draws["gamma"].mean((0, 1)), per_voxel, rtol=0.08)
    assert result.draws["alpha"].mean((0, 1)).min() > 1.9
    np.testing.assert_array_equal(result.labels, 1 + result.probabilities.argmax(axis=0))


@pytest.mark.parametrize(
    ("scene", "label", "least"),
    [
        (scenes.bright_lesion, 3, 0.94),
        (scenes.small_lesion, 1, 0.9),
        (scenes.curved_gain, 1, 0.95),
        (scenes.thin_epidermis, 3, 0.82),
    ],
)
def test_other_scenes(scene, label, least):
    image, truth = scene(1)
    assert dice(bus.segment(image, max_iterations=200).labels == label, truth == label) > least


def test_no_lesion_is_made_up():
    image, truth = scenes.no_lesion(2)
    assert np.mean(bus.segment(image, max_iterations=200).labels == truth) > 0.99


def test_tissues_that_differ_only_in_their_tails(phantoms):
    image, truth = phantoms.tails(0, (16, 100, 200))
    assert np.mean(bus.segment(image, 2, max_iterations=300).labels == truth) > 0.98


@pytest.mark.parametrize("classes", [2, 3, 4])
def test_number_of_classes(classes):
    result = bus.segment(scenes.tissues(0, classes, (12, 160, 240))[0], "auto", iterations=20)
    assert result.classes == classes
    assert result.class_evidence[classes] == 0 > result.class_evidence[classes + 1]


def test_smoothed_fan_with_a_lesion_clipped_to_black(phantoms):
    image, truth = scenes.tissues(0, 2, (300, 400))
    image[truth == 1] *= 0.01
    grey = ndimage.gaussian_filter(phantoms.display(image, 40), 1.5)
    y, x = np.indices(grey.shape)
    fan = np.abs(x - 200) < 110 + 0.9 * y
    result = bus.segment(grey * fan, 2)
    assert (result.labels[~fan] == 0).mean() > 0.99
    assert dice(result.labels == 1, (truth == 1) & fan) > 0.93


def test_real_dermis_is_one_unbroken_band(data):
    labels = bus.segment(bus.read(data / "scans/native_res_skin.png")).labels
    assert ndimage.label(labels == 3)[1] == 1
    assert (labels[300:350] == 3).all()
    assert not (labels[:180] == 3).any()
    assert not (labels[520:] == 3).any()


@pytest.mark.parametrize("signal", ["envelope", "display"])
def test_a_despeckled_image(signal):
    scan, truth = bus.simulate_skin(2, (200, 300), signal)
    labels = bus.segment(bus.reconstruct(scan).scan, max_iterations=200).labels
    assert dice(labels == 1, truth == 1) > 0.93
