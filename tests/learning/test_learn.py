"""Learning from strokes and masks, judged against planted truth."""

from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
from lesion_scenes import dice, scene
from scipy import ndimage

import napari_bayes_us as bus
from napari_bayes_us.learning import atlas
from napari_bayes_us.learning.heads import averaged, trained


def test_strokes_label_the_lesion_and_not_what_is_as_dark(clicks):
    scan, lesion = scene(0)
    marks = np.array([0, 9, 4])[clicks.strokes(np.uint8(lesion), np.random.default_rng(0))]
    model = bus.learn(scan, scribbles=bus.Labels(marks, scan, {4: "cyst"}))
    result = bus.segment(scan, model=model)
    assert dice(result.labels == 4, lesion) > 0.85
    assert result.tissues == (4, 9) and result.name(4) == "cyst" and not result.notes
    assert result.probability_of(4)[lesion].mean() > 0.8
    assert result.provenance.options["model"] == model.digest


def test_masks_teach_calibrated_labels_for_new_scans(taught):
    sure, right = [], []
    for scan, lesion in map(scene, (10, 11, 12)):
        result = bus.segment(scan, model=taught)
        assert result.values() == [7] and dice(result.labels == 7, lesion) > 0.85
        assert (result.name(7), result.colour(7), result.notes) == ("cyst", (0, 1, 0), ())
        np.testing.assert_allclose(result.probabilities.sum(0), 1, atol=1e-4)
        sure.append(1 - result.uncertainty.ravel())
        right.append(((result.labels == 7) == lesion).ravel())
    sure, right = np.ravel(sure), np.ravel(right)
    assert np.abs(np.bincount((10 * sure).astype(int), sure - right)).sum() < 0.05 * len(sure)
    assert 0.7 < taught.accuracy[7] < 1


def _speckle(rng, width):
    amplitude = np.hypot(
        *ndimage.gaussian_filter(rng.normal(size=(2, 200, 200)), (0, width, width))
    )
    return amplitude / np.exp(np.log(amplitude).mean())


def _of_alpha(rng, alpha):
    amplitude = bus.alpha_rayleigh.rvs(alpha, size=(200, 200), random_state=rng)
    return amplitude / np.exp(np.log(amplitude).mean())


@pytest.mark.parametrize("tissue, values", [(_speckle, (0.7, 1.5)), (_of_alpha, (1.99, 1.4))])
def test_tissues_of_one_brightness_are_told_apart_by_grain_or_alpha(tissue, values, clicks):
    rng, (rows, columns) = np.random.default_rng(0), np.mgrid[:200, :200]
    first, second = np.hypot(rows - 80, columns - 70) < 55, (columns > 140) | (rows > 160)
    scan, other = (
        bus.Scan(np.where(inside, tissue(rng, values[1]), tissue(rng, values[0])), "envelope")
        for inside in (first, second)
    )
    model = bus.learn(scan, clicks.strokes(np.uint8(first), rng))
    assert dice(bus.segment(scan, model=model).labels == 2, first) > 0.9
    assert dice(bus.segment(other, model=model).labels == 2, second) > 0.88


def test_short_level_strokes_label_whole_layers():
    rng, (rows, columns) = np.random.default_rng(0), np.mgrid[:96, :96]
    truth = 1 + np.digitize(rows + columns / 20, (30, 55))
    greys = np.array([0, 50, 170, 50])[truth] + ndimage.gaussian_filter(
        rng.normal(0, 40, (96, 96)), 1
    )
    marks = np.zeros(truth.shape, np.uint8)
    marks[12, 10:40], marks[40, 50:85], marks[75, 20:45] = 1, 2, 3
    scan = bus.Scan(greys, "display", valid=truth > 0)
    assert np.mean(bus.segment(scan, model=bus.learn(scan, marks)).labels == truth) > 0.92


def test_three_slices_of_a_mask_label_the_volume():
    scan, lesion = scene(1, (40, 48, 48))
    drawn = np.zeros(scan.shape, np.uint8)
    drawn[[14, 20, 26]] = lesion[[14, 20, 26]]
    result = bus.segment(scan, model=bus.learn(scan, masks=drawn), beta=1.0)
    assert dice(result.labels == 1, lesion) > 0.85


def test_labels_follow_the_scan_through_a_turn_and_a_reversed_probe(taught):
    scan, _ = scene(20, (230, 250))  # cells of two voxels
    turned = bus.Scan(scan.data[::-1].T, "display", 0.3, 1, probe=bus.Probe(reversed=True))
    one, other = (bus.segment(each, model=taught, beta=1.0).labels for each in (scan, turned))
    assert dice(one == 7, other.T[::-1] == 7) > 0.97


def test_lazy_frames_give_the_same_labels_lazily(taught):
    frames = np.stack([scene(seed)[0].data for seed in (10, 11)])
    loop = bus.Scan(frames, "display", 0.3, time_axis=0)
    plain = bus.segment(loop, model=taught, beta=1.0)
    lazy = bus.segment(replace(loop, data=da.from_array(frames, 1 + 47)), model=taught, beta=1.0)
    assert isinstance(lazy.labels, da.Array) and dice(plain.labels[1] == 7, scene(11)[1]) > 0.85
    np.testing.assert_array_equal(lazy.labels, plain.labels)


def test_strokes_on_one_frame_label_the_whole_loop(clicks):
    frames, lesions = zip(*(scene(seed) for seed in (10, 0, 11)), strict=True)
    loop = bus.Scan(np.stack([frame.data for frame in frames]), "display", 0.3, time_axis=0)
    marks = np.zeros(loop.shape, np.uint8)
    marks[1] = clicks.strokes(np.uint8(lesions[1]), np.random.default_rng(0))
    labels = bus.segment(loop, model=bus.learn(loop, marks), beta=1.0).labels
    assert min(map(dice, labels == 2, lesions)) > 0.8


def test_scribbles_pin_and_states_show_the_users_numbers(taught):
    scan, _ = scene(10)
    pins = np.zeros(scan.shape, np.uint8)
    pins[85:90, 5:10] = 7
    states = [*bus.sample(scan, model=taught, scribbles=pins, iterations=10)]
    assert set(np.unique(states[-3].labels)) == {0, 7}
    assert (states[-1].result().labels[85:90, 5:10] == 7).all()
    with pytest.raises(bus.InputError, match="label 2, which the model was not taught"):
        bus.segment(scan, model=taught, scribbles=np.minimum(pins, 2))


def test_an_unlike_scan_is_flagged(taught):
    scan, _ = scene(10)
    stripes = np.uint8(100 + 80 * np.sin(np.indices(scan.shape)[1] / 1.5))
    for word, changes in [
        ("signal", {"signal": "envelope"}),
        ("scale", {"spacing": 1.2}),
        ("appearance", {"data": stripes}),
    ]:
        assert word in " ".join(taught.cautions(replace(scan, **changes)))
    assert "scale" in bus.segment(replace(scan, spacing=1.2), model=taught).notes[0]


def test_bad_input_names_its_cause():
    scan, lesion = scene(0)
    mask = np.uint8(lesion)
    cyst, node, moved = (
        bus.Labels(k * mask, scan, {k: name}) for k, name in ((1, "cyst"), (1, "node"), (2, "Cyst"))
    )
    for message, scans, given in [
        ("either scribbles", scan, {}),
        ("only one class", scan, {"scribbles": mask}),
        ("only one class", scan, {"masks": 0 * mask}),
        ("Case 2: .*shape", [scan, scan], {"masks": [mask, mask[1:]]}),
        ("another grid", scan, {"masks": bus.Labels(mask, replace(scan, spacing=0.5))}),
        ("2 scans and 1 masks", [scan, scan], {"masks": [mask]}),
        ("conflict.*'cyst'.*'node'", [scan, scan], {"masks": [cyst, node]}),
        ("conflict.*label 1.*label 2", [scan, scan], {"masks": [cyst, moved]}),
        ("up to 255", scan, {"masks": 300 * np.uint16(mask)}),
        ("seed must be", scan, {"masks": mask, "seed": -1}),
    ]:
        with pytest.raises(bus.InputError, match=message):
            bus.learn(scans, **given)
    with pytest.raises(bus.InputError, match="must come from learn"):
        bus.segment(scan, model="model.zarr")


def test_a_head_finds_the_true_probabilities_and_heads_average_exactly():
    rng = np.random.default_rng(0)
    features = rng.normal(3, 2, (20_000, 2)).astype(np.float32)
    chance = 1 / (1 + np.exp(2 - np.abs(features[:, 0] - 3)))
    classes, used = np.uint8(rng.random(len(chance)) < chance), np.arange(len(chance)) % 4 > 0
    classes[~used] = 0
    heads = [trained(features, classes, 2, used, 500, rng, noise=0) for _ in "ab"]
    scores = averaged(heads)(features)
    np.testing.assert_allclose(scores, np.mean([h(features) for h in heads], 0), atol=1e-4)
    assert np.abs(1 / (1 + np.exp(scores[:, 0] - scores[:, 1])) - chance).mean() < 0.03


def test_a_taught_shape_places_a_structure_that_is_barely_seen():
    def pair(shift):
        rows, columns = np.mgrid[:80, :80] - np.reshape(shift, (2, 1, 1))
        return (np.hypot(rows - 28, columns - 35) < 16) + 2 * (
            np.hypot(rows - 55, columns - 35) < 10
        )

    truth = pair((4, 10))
    seen = np.array([(0.8, 0.01, 0.19), (0.01, 0.98, 0.01), (0.8, 0.01, 0.19)], "f")[truth]
    found = atlas.with_shapes(np.log(seen), atlas.template(pair((0, 0)), 3)[None], 0).argmax(-1)
    assert dice(found == 2, truth == 2) > 0.7
