import numpy as np
import pytest
import scenes

import napari_bayes_us as bus

QUICK = {"iterations": 30}


@pytest.fixture(scope="module")
def scene():
    return scenes.bright_lesion(0, (160, 240))


@pytest.mark.parametrize("speckle", ["auto", "independent"])
def test_gaps_and_the_outside_get_no_label(scene, speckle):
    image, roi = scene[0].copy(), np.ones(scene[0].shape, bool)
    image[5, 7], image[60:70, 100:104], image[90, 90], roi[:, :33] = np.nan, np.inf, -np.inf, False
    result = bus.segment(image, roi=roi, speckle=speckle, **QUICK)
    inside = np.isfinite(image) & roi
    np.testing.assert_array_equal(result.labels > 0, inside)
    np.testing.assert_allclose(result.probabilities.sum(axis=0), inside, atol=1e-5)
    assert result.voxels == tuple(np.bincount(result.labels.ravel(), minlength=4)[1:])


def test_exact_zeros_do_no_harm(phantoms):
    image, truth = phantoms.mixture(0, (128, 128), smoothness=10)
    image[np.random.default_rng(0).random(image.shape) < 0.03] = image[:12] = 0
    result = bus.segment(image, speckle="independent", iterations=200)
    assert np.mean((result.labels == truth)[14:]) > 0.97
    assert (result.labels[:8] == 1).mean() > 0.95
    np.testing.assert_allclose(result.draws["gamma"].mean((0, 1)), (1, 5, 10), rtol=0.05)


def test_a_dab_gives_its_number_to_the_whole_tissue():
    image, truth = scenes.bright_lesion(0, (24, 200, 400))  # large enough to be sampled sparsely
    marks, centre = np.zeros_like(truth), np.argwhere(truth == 3).mean(axis=0).astype(int)
    marks[centre[0] // 2 * 2, centre[1], centre[2]] = 1
    marks[3, 3, 3] = 2  # a wrong mark holds, too
    result = bus.segment(image, scribbles=marks, **QUICK)
    assert (result.labels[truth == 3] == 1).mean() > 0.9
    np.testing.assert_array_equal(result.labels[marks > 0], marks[marks > 0])
    assert result.probabilities[1, 3, 3, 3] == 1


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.full((40, 40), 3.0), {}, "constant"),
        (np.zeros((40, 40)), {}, "constant"),
        (np.zeros((40, 40), np.uint8), {}, "constant"),
        (np.full((40, 40), 9, np.uint8), {}, "constant"),
        (np.full((40, 40), np.nan), {}, "empty"),
        (np.eye(40) + 1, {"roi": np.zeros((40, 40), bool)}, "empty"),
        (np.eye(40) + 1, {"roi": np.ones((4, 4), bool)}, "shape"),
        (np.eye(40) - 0.5, {}, "negative"),
        (np.arange(9.0), {}, "2D or 3D"),
        (np.ones((2, 2, 2, 2)), {}, "2D or 3D"),
        (np.eye(40) + 1, {"scribbles": np.ones((4, 4), int)}, "shape"),
        (np.eye(40) + 1, {"scribbles": np.full((40, 40), 4)}, "class 4"),
        (np.eye(40) + 1, {"scribbles": np.full((40, 40), -1)}, "class numbers"),
        (np.eye(40) + 1, {"classes": 17}, "2 to 16"),
        (np.eye(40) + 1, {"iterations": 5, "burn_in": 5}, "leaves no samples"),
        (np.eye(40) + 1, {"chain": 2}, "Did you mean 'chains'"),
        (np.eye(40) + 1, {"memory": "lots"}, "such as '2GB'"),
        (bus.Scan(np.eye(40) + 1, "envelope"), {"memory": "1kB"}, "needs at least"),
    ],
)
def test_bad_input_names_its_cause(image, options, message):
    with pytest.raises(bus.InputError, match=message):
        bus.segment(image, **options)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(60))
def test_any_shape_dtype_and_order(seed):
    rng = np.random.default_rng(seed)
    shape = rng.choice([1, 2, 3, 5, 17, 40], rng.integers(2, 4))
    shape[rng.integers(len(shape))] = rng.choice([2, 9, 130])
    dtype = rng.choice(["u1", "u2", "i2", "i8", "f2", "f4", ">f4", "f8", "c8"])
    image = scenes.speckle(rng, np.ones(shape, int), [35], widths=rng.uniform(0.5, 4, 3))
    image.flat[0] = 250
    image = np.asarray(np.minimum(image, 255), dtype, order=rng.choice(["C", "F"]))
    image.flags.writeable = False
    classes = rng.choice([2, 3, 7, 16, "auto"])
    signal = {"u1": "display", "c8": "iq"}.get(dtype, "envelope")
    scan = bus.Scan(image, signal, depth_axis=int(rng.integers(len(shape))))
    try:
        result = bus.segment(
            scan,
            classes if classes == "auto" else int(classes),
            speckle=rng.choice(["auto", "independent"]),
            chains=int(rng.integers(1, 4)),
            iterations=int(rng.choice([1, 2, 20])),
        )
    except bus.InputError as error:
        pytest.fail(f"{shape} {dtype}: {error}")
    assert result.labels.shape == image.shape
    assert result.labels.dtype == np.uint8
    assert 1 <= result.labels.min() <= result.labels.max() <= result.classes
    np.testing.assert_allclose(result.probabilities.sum(axis=0), 1, atol=1e-5)
    assert all(np.isfinite(draws).all() for draws in result.draws.values())
