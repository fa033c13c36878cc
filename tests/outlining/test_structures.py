"""What holds for any structure: other shapes, other planes, corrections and invariances."""

import tracemalloc

import dask.array as da
import numpy as np
import pytest
from scipy import ndimage

import napari_bayes_us as bus
from napari_bayes_us.core.boxes import bounds, grown, sides
from napari_bayes_us.learning import encoder
from napari_bayes_us.outlining import network
from napari_bayes_us.outlining.outline import outline_stages
from napari_bayes_us.outlining.windows import Window, resampled


def dice(mask, truth):
    return 2 * (mask & truth).sum() / (mask.sum() + truth.sum())


def b_mode(level, seed=0):
    """A smoothed picture, as a scanner shows it, of grey `level`."""
    grain = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=level.shape), 1)
    soft = ndimage.gaussian_filter(np.asarray(level, float), 1)
    return (soft * (1 + 0.2 * grain / grain.std())).clip(1, 255).astype(np.uint8)


def around(truth, margin=0.2):
    return grown(bounds(truth), np.multiply(margin, sides(bounds(truth))), truth.shape)


def click(shape, *at, value=1):
    marks = np.zeros(shape, np.uint8)
    marks[at] = value
    return marks


Y, X = np.indices((150, 190))
RADIUS = np.hypot((Y - 72) / 45, (X - 90) / 55)
BLOB = RADIUS < 1
BALL = np.sum(np.square((np.indices((56, 64, 72)).T - (30, 30, 38)) / (17, 14, 20)), -1).T < 1
SHAPES = {
    "ring": (BLOB & (RADIUS > 0.7), (72, 137)),
    "U": (BLOB & (RADIUS > 0.7) & (Y < 100), (72, 137)),
    "layer": (np.abs(Y - 70 - 6 * np.sin(X / 30)) < 14, (72, 90)),
    "tube": ((np.abs(Y - 40 - 0.35 * X) < 9) & (np.abs(X - 95) < 70), (72, 92)),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_walls_layers_and_tubes(shape):
    truth, at = SHAPES[shape]
    image = b_mode(np.where(truth, 170, np.where(BLOB & (shape in "ring U"), 25, 80)))
    assert dice(bus.outline(image, around(truth), click(truth.shape, *at)).mask, truth) > 0.85


def test_the_click_chooses_between_a_wall_and_its_lumen():
    lumen = RADIUS < 0.7
    image = b_mode(np.select([lumen, BLOB], [25, 170], 80))
    assert dice(bus.outline(image, None, click(BLOB.shape, 72, 90)).mask, lumen) > 0.9


def test_corrections_keep_a_faint_wall_a_wall(clicks):
    wall, lumen = BLOB & (RADIUS > 0.62) & (Y < 100), RADIUS <= 0.62
    lining = wall & (RADIUS < 0.8)  # of the wall, but nearly as dark as the lumen
    for seed in range(6):
        rng = np.random.default_rng(seed)
        image = b_mode(np.select([lumen, lining, wall], [50, 75, 130], 90), seed)
        box, marks = clicks.box(wall, rng), click(wall.shape, 72, 139)
        for _ in range(4):
            mask = bus.outline(image, box, marks).mask
            assert dice(mask, wall) > 0.65
            marks = clicks.corrected(marks, mask, wall, rng)
        assert dice(mask, wall) > 0.75


def test_a_speck_beside_a_stroke_does_not_take_its_place():
    marks = click(BLOB.shape, 72, slice(55, 125)) | click(BLOB.shape, 32, 90)
    assert dice(bus.outline(b_mode(np.where(BLOB, 70, 110)), None, marks).mask, BLOB) > 0.9


@pytest.mark.parametrize("truth", [BLOB, BALL], ids=["2D", "3D"])
def test_flips_and_black_margins_change_nothing(truth):
    image, box = b_mode(np.where(truth, 70, 110)), around(truth)
    marks = click(truth.shape, *(np.argwhere(truth).mean(0).astype(int) + 3))
    expected = bus.outline(image, box, marks).mask
    for axis in range(truth.ndim):
        flipped = bus.outline(
            np.flip(image, axis), around(np.flip(truth, axis)), np.flip(marks, axis)
        )
        assert dice(np.flip(flipped.mask, axis), expected) > 0.995
    moved = tuple(slice(side.start + 20, side.stop + 20) for side in box)
    padded = bus.outline(np.pad(image, 20), moved, np.pad(marks, 20)).mask
    assert dice(padded, np.pad(expected, 20)) > 0.99


def test_the_shape_of_the_pixels_changes_little():
    image, marks = b_mode(np.where(BLOB, 70, 110)), click(BLOB.shape, 70, 90)
    square = bus.outline(image, around(BLOB), marks)
    rows, columns = around(BLOB)
    scan = bus.Scan(image.repeat(3, 0), spacing=(1 / 3, 1))
    tall = bus.outline(scan, (slice(3 * rows.start, 3 * rows.stop), columns), marks.repeat(3, 0))
    assert dice(tall.mask[1::3], square.mask) > 0.99
    expected, area = (bus.measure(each)["area"] for each in (square, tall))
    assert (area.low, area.high) == pytest.approx((expected.low, expected.high), rel=0.03)


@pytest.mark.parametrize("axis", range(3))
def test_one_slice_in_any_plane_gives_the_whole_structure(axis):
    box = list(around(BALL))
    box[axis] = slice(33, 34)
    lesion = bus.outline(b_mode(np.where(BALL, 60, 120)), box, click(BALL.shape, 33, 33, 33))
    assert dice(lesion.mask, BALL) > 0.9


def test_rectangles_in_two_planes_make_a_box():
    slices, rows, columns = around(BALL)
    rectangles = [(slice(30, 31), rows, columns), (slices, rows, slice(38, 39))]
    assert bus.outline(b_mode(np.where(BALL, 60, 120)), rectangles).box == (slices, rows, columns)


def test_contours_need_no_box_and_are_kept():
    marks = np.zeros(BALL.shape, np.uint8)
    marks[[20, 30, 40]] = BALL[[20, 30, 40]]
    mask = bus.outline(b_mode(np.where(BALL, 85, 110)), scribbles=marks).mask
    assert np.array_equal(mask[[20, 30, 40]], BALL[[20, 30, 40]])
    assert dice(mask, BALL) > 0.92


def test_nothing_leaves_the_tissue_area():
    image = b_mode(np.where(BALL, 45, 120))
    image[..., 50:] = 0
    mask = bus.outline(image, around(BALL), click(BALL.shape, 30, 30, 36)).mask
    assert not mask[..., 50:].any()
    assert dice(mask, BALL & (image > 0)) > 0.88


def test_a_volume_forms_in_stages():
    image, box = b_mode(np.where(BALL, 60, 120)), around(BALL)
    masks = [stage().mask for stage in outline_stages(image, box)]
    assert len({mask.tobytes() for mask in masks}) > 2
    assert np.array_equal(masks[-1], bus.outline(image, box).mask)


@pytest.mark.parametrize("truth", [BLOB, BALL], ids=["2D", "3D"])
def test_a_click_changes_its_own_neighbourhood(truth):
    image, box = b_mode(np.where(truth, 90, 110)), around(truth, 0.3)
    centre = np.argwhere(truth).mean(0).astype(int)
    marks = click(truth.shape, *centre)
    before = bus.outline(image, box, marks).mask
    marks[(*centre[:-1], np.flatnonzero(before[tuple(centre[:-1])])[-1] - 3)] = 2
    changed = bus.outline(image, box, marks).mask != before
    assert changed.sum() > 20
    assert not changed[..., : centre[-1] - 5].any()


@pytest.mark.parametrize("truth", [BLOB, BALL], ids=["2D", "3D"])
def test_reopening_changes_nothing(truth):
    image, box = b_mode(np.where(truth, 80, 110)), around(truth)
    lesion = bus.outline(image, box)
    assert np.array_equal(bus.outline(image, start=lesion).probability, lesion.probability)
    assert dice(bus.outline(image, start=lesion.mask).mask, lesion.mask) > 0.99
    painted = np.roll(truth, 6, -1)
    assert np.array_equal(bus.outline(image, start=painted, refine=False).mask, painted)


@pytest.mark.parametrize(
    ("truth", "size", "grey"), [(BLOB, "area", 98), (BALL, "volume", 60)], ids=["2D", "3D"]
)
def test_intervals_hold_the_truth_and_narrow_with_corrections(truth, size, grey, clicks):
    widths, held = [], []
    for seed in range(4):
        rng, image = np.random.default_rng(seed), b_mode(np.where(truth, grey, 110), seed)
        box, marks = clicks.first(truth, rng)
        for _ in range(4):
            lesion = bus.outline(image, box, marks)
            measured = bus.measure(lesion)[size]
            widths.append(measured.high - measured.low)
            held.append(measured.low <= truth.sum() <= measured.high)
            marks = clicks.corrected(marks, lesion.mask, truth, rng)
    assert np.mean(held) > 0.8
    assert np.mean(widths[3::4]) < 0.9 * np.mean(widths[::4])


def test_memory_follows_the_region_and_not_the_scan():
    volume = da.full((1024,) * 3, 120, chunks=128, dtype=np.uint8)
    place = tuple(slice(500, 500 + length) for length in BALL.shape)
    volume[place] = b_mode(np.where(BALL, 60, 120))
    box = tuple(slice(500 + side.start, 500 + side.stop) for side in around(BALL))
    tracemalloc.start()
    lesion = bus.outline(bus.Scan(volume, "display"), (slice(530, 531), *box[1:]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6
    assert dice(np.asarray(lesion.mask[place]), BALL) > 0.9


@pytest.mark.parametrize("seed", range(5))
def test_resampling_averages_when_it_shrinks_and_interpolates_when_it_enlarges(seed):
    values = np.random.default_rng(seed).normal(size=(12, 20))
    whole = Window.of(np.s_[0:12, 0:20])
    blocks = values.reshape(4, 3, 5, 4).mean((1, 3))
    assert resampled(values, whole, whole, (4, 5)) == pytest.approx(blocks, abs=1e-5)
    enlarged = ndimage.zoom(values, 3, order=1, mode="grid-constant", grid_mode=True)
    assert resampled(values, whole, whole, (36, 60)) == pytest.approx(enlarged, abs=1e-5)


def test_the_networks_are_small_enough_to_ship():
    assert network.WEIGHTS.stat().st_size + encoder.WEIGHTS.stat().st_size < 12e6
