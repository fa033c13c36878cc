import dask.array as da
import numpy as np
import pytest
from scipy import ndimage

import napari_bayes_us as bus
from napari_bayes_us.core.boxes import bounds, grown, parse_box, sides


def dice(mask, truth):
    return 2 * (mask & truth).sum() / (mask.sum() + truth.sum())


def ellipse(shape, centre, radii):
    axes = np.ix_(*map(np.arange, shape))
    return sum(((a - c) / r) ** 2 for a, c, r in zip(axes, centre, radii, strict=True)) < 1


def speckled(decibels, seed=0):
    rng = np.random.default_rng(seed)
    echo = 10 ** (decibels / 20) * (rng.normal(size=(*decibels.shape, 2)) @ [1, 1j])
    return np.abs(ndimage.gaussian_filter(echo, (0.4, 1, 1.5)[-echo.ndim :])).astype(np.float32)


def prompted(truth, margin=0.3):
    box = bounds(truth)
    marks = np.zeros(truth.shape, np.uint8)
    *plane, row, column = np.argwhere(truth).mean(0).astype(int)
    marks[(*plane, slice(row - 2, row + 3), slice(column - 2, column + 3))] = 1
    return grown(box, np.multiply(margin, sides(box)), truth.shape), marks


FLAT = ellipse((160, 220), (70, 100), (25, 45)) | ellipse((160, 220), (88, 120), (20, 18))
SOLID = ellipse((20, 90, 130), (9, 40, 60), (6, 18, 30))
SOLID |= ellipse((20, 90, 130), (10, 52, 75), (4, 14, 12))
BOTH = pytest.mark.parametrize("truth", [FLAT, SOLID], ids=["2D", "3D"])


@BOTH
@pytest.mark.parametrize("decibels", [-10, 8])
@pytest.mark.parametrize("margin", [0, 0.3, 1])
def test_finds_dark_and_bright_lesions_in_any_box(truth, decibels, margin):
    box, marks = prompted(truth, margin)
    lesion = bus.outline(speckled(decibels * truth), box, marks)
    assert dice(lesion.mask, truth) > 0.91
    assert lesion.probability.dtype == np.float32
    assert np.array_equal(lesion.mask, lesion.probability > 0.5)
    assert lesion.mask.sum() == lesion.mask[box].sum()
    assert lesion.notes == ()


@BOTH
@pytest.mark.parametrize("given", ["box", "scribbles", "start"])
def test_any_one_prompt_is_enough(truth, given):
    box, marks = prompted(truth)
    prompts = {"box": box, "scribbles": marks, "start": np.roll(truth, 8, -1)}
    lesion = bus.outline(speckled(-10 * truth), **{given: prompts[given]})
    assert dice(lesion.mask, truth) > 0.92 > dice(prompts["start"], truth)


@BOTH
@pytest.mark.parametrize("seed", range(3))
def test_scribbles_always_hold(truth, seed):
    box, marks = prompted(truth)
    rng = np.random.default_rng(seed)
    marks[box] = rng.choice(3, marks[box].shape, p=(0.998, 0.001, 0.001))
    lesion = bus.outline(speckled(-10 * truth), box, marks)
    assert (lesion.probability[marks == 1] == 1).all()
    assert not lesion.probability[marks == 2].any()


@BOTH
def test_a_dab_corrects_more_than_it_covers(truth):
    hidden = truth.copy()
    hidden[..., : bounds(truth)[-1].start + 22] = False
    image, (box, marks) = speckled(-10 * hidden), prompted(truth)
    before = bus.outline(image, box, marks).mask
    marks |= prompted(truth & ~hidden)[1]
    after = bus.outline(image, box, marks).mask
    assert (after & ~before & truth).sum() > 0.3 * (truth & ~before).sum()
    assert dice(after, truth) > dice(before, truth)


@pytest.mark.parametrize("style", ["filled", "loop", "every voxel", "start"])
def test_outlined_slices_guide_those_between_where_echoes_show_nothing(style):
    z, y, x = np.indices((24, 80, 120))
    truth = ((z - 12) / 10) ** 2 + ((y - 40) / 18) ** 2 + ((x - 36 - 2 * z) / 22) ** 2 < 1
    marks = np.zeros(truth.shape, np.uint8)
    for at in (4, 8, 12, 16, 20):
        marks[at] = truth[at]
        if style == "loop":
            marks[at][ndimage.binary_erosion(truth[at])] = 0
        if style == "every voxel":
            marks[at][~truth[at]] = 2
    given = {"start" if style == "start" else "scribbles": marks}
    mask = bus.outline(speckled(0.0 * truth), prompted(truth)[0], **given).mask
    between = [5, 6, 7, 9, 10, 11, 13, 14, 15, 17, 18, 19]
    assert dice(mask[between], truth[between]) > 0.9


@pytest.mark.parametrize("inset", [0, 6])
def test_painting_most_of_a_lesion_does_not_inflate_it(inset):
    marks = ndimage.distance_transform_edt(FLAT) > inset
    assert dice(bus.outline(speckled(-10 * FLAT), prompted(FLAT)[0], marks).mask, FLAT) > 0.94


def test_a_rectangle_on_one_slice_stands_for_all_slices():
    image, (box, marks) = speckled(-10 * SOLID), prompted(SOLID)
    flat = bus.outline(image, (slice(9, 10), *box[1:]), marks).mask
    assert np.array_equal(flat, bus.outline(image, box[1:], marks).mask)
    assert dice(flat, SOLID) > 0.93


@BOTH
def test_gain_memory_order_laziness_and_axis_order_change_nothing(truth):
    image, (box, marks) = speckled(-8 * truth), prompted(truth)
    image.flags.writeable = marks.flags.writeable = False
    expected = bus.outline(image, box, marks).mask
    assert np.array_equal(bus.outline(image, box, marks).mask, expected)
    for data in (1e6 * image.astype(float), np.asfortranarray(image), da.from_array(image, 50)):
        assert dice(bus.outline(data, box, marks).mask, expected) > 0.995
    turned = bus.Scan(image.swapaxes(-1, -2), depth_axis=-1)
    mask = bus.outline(turned, (*box[:-2], box[-1], box[-2]), marks.swapaxes(-1, -2)).mask
    assert dice(mask.swapaxes(-1, -2), expected) > 0.995


@pytest.mark.parametrize("signal", ["rf", "iq", "envelope", "display"])
@pytest.mark.parametrize("shape", [(200, 300), (1, 200, 300), (3, 120, 200), (12, 120, 200)])
def test_every_signal_and_thin_volumes(signal, shape):
    scan, labels = bus.simulate_skin(1, shape, signal, gel=True)
    truth = labels == 1
    assert dice(bus.outline(scan, *prompted(truth)).mask, truth) > 0.85


@BOTH
def test_gaps_in_the_scan_are_never_lesion(truth):
    image, (box, marks) = speckled(-10 * truth), prompted(truth)
    image[..., 0 : box[-1].start + 3] = np.nan
    valid = np.ones(truth.shape, bool)
    valid[..., bounds(truth)[-1].stop - 5 :] = False
    mask = bus.outline(bus.Scan(image, valid=valid), box, marks).mask
    assert not mask[~valid | np.isnan(image)].any()
    assert dice(mask, truth & valid) > 0.9


@BOTH
def test_probabilities_match_how_often_they_are_right(truth):
    chance = np.array(
        [bus.outline(speckled(-6 * truth, n), *prompted(truth)).probability for n in range(6)]
    )
    errors = ((chance > 0.5) != truth).sum()
    assert 0.5 < errors / np.minimum(chance, 1 - chance).sum() < 2


@BOTH
@pytest.mark.parametrize("level", ["speckle", "attenuated", "constant", "zero"])
def test_a_box_with_no_lesion_is_refused(truth, level):
    depth = np.broadcast_to(np.linspace(0, -12, truth.shape[-2])[:, None], truth.shape)
    image = {
        "speckle": speckled(0 * depth),
        "attenuated": speckled(depth),
        "constant": np.full(truth.shape, 7, np.uint8),
        "zero": np.zeros(truth.shape),
    }[level]
    box, marks = prompted(truth)
    for scribbles in (None, marks):
        with pytest.raises(bus.InputError, match="No lesion"):
            bus.outline(image, box, scribbles)


def marked(value, *where):
    marks = np.zeros(FLAT.shape, np.int32)
    marks[where] = value
    return marks


@pytest.mark.parametrize(
    ("prompts", "message"),
    [
        ({}, "Draw a box"),
        ({"scribbles": marked(2, 5, 5)}, "Draw a box"),
        ({"box": np.s_[200:260, 10:50]}, "outside the image"),
        ({"box": np.s_[-60:-10, 10:50]}, "outside the image"),
        ({"box": np.s_[40:40, 10:50]}, "no area"),
        ({"box": np.s_[60:40, 10:50]}, "no area"),
        ({"box": np.s_[40:41, 10:50]}, "almost no area"),
        ({"box": np.s_[10:50,]}, "2 axes"),
        ({"box": (10, 50, 10, 50)}, "slice"),
        ({"box": np.s_[10:50:2, 10:50]}, "slice"),
        ({"box": np.s_[10:50, 10:50], "scribbles": marked(1, 90, 90)}, "lies outside"),
        ({"box": np.s_[10:50, 10:50], "scribbles": marked(2, ...)}, "all of it"),
        ({"scribbles": marked(257, 70, 100)}, "one is 257"),
        ({"scribbles": np.ones((3, 3))}, "shape"),
        ({"start": marked(0, ...)}, "empty"),
        ({"box": np.s_[0:20, 0:20], "start": FLAT}, "outside the box"),
        ({"start": FLAT, "contrast": "grey"}, "'dark'"),
    ],
)
def test_bad_prompts_are_explained(prompts, message):
    with pytest.raises(bus.InputError, match=message):
        bus.outline(speckled(-10 * FLAT), **prompts)


def test_a_box_may_overhang_the_image_and_a_stroke_the_box():
    marks = marked(1, 70, slice(100, 160))
    lesion = bus.outline(speckled(-10 * FLAT), np.s_[-20:130, 30:150], marks)
    assert lesion.box == np.s_[0:130, 30:160]
    assert lesion.mask[marks == 1].all()


@pytest.mark.parametrize("seed", range(12))
def test_tiny_and_thin_scans_give_an_outline_or_a_message(seed):
    rng = np.random.default_rng(seed)
    shape = rng.choice([1, 2, 3, 4, 9, 40], 2 + seed % 2)
    marks = np.zeros(shape, np.uint8)
    marks.flat[rng.integers(marks.size, size=2)] = (2, 1)
    box = tuple(slice(None) for _ in shape) if seed % 3 else None
    try:
        lesion = bus.outline(rng.integers(0, 255, shape, np.uint8), box, marks)
    except bus.InputError as error:
        assert "area" in str(error)
    else:
        assert np.isfinite(lesion.probability).all()
        assert lesion.mask[marks == 1].all()


def test_boxes_are_read_as_people_type_them():
    assert parse_box("10:80,20:90") == parse_box(" [10 : 80; 20:90] ") == np.s_[10:80, 20:90]
    assert parse_box(":,0:5,7:") == np.s_[:, 0:5, 7:]
    for text in ("", "10:80", "10-80,20-90", "1:2:3,4:5"):
        with pytest.raises(bus.InputError, match="start:stop"):
            parse_box(text)


def test_clinical_scans(data, prompts):
    scores = []
    for path in sorted((data / "breast").glob("case???.png"))[::10]:
        truth = np.asarray(bus.load(path.with_stem(f"{path.stem}_tumor")).labels) > 0
        box = prompts.loose_box(truth, int(path.stem[4:]))
        lesion = bus.outline(bus.read(path), box, prompts.first_scribbles(truth))
        scores.append(dice(lesion.mask, truth))
    assert np.mean(scores) > 0.87


@pytest.mark.parametrize("across", [0, 2])
def test_a_volume_of_clinical_tissue(data, prompts, across):
    """A real lesion, shrunk from slice to slice as a ball's cross-sections are."""
    image = bus.read(data / "breast" / "case021.png").data
    flat = np.asarray(bus.load(data / "breast" / "case021_tumor.png").labels) > 0
    image, flat = (each[prompts.loose_box(flat, 0, (1, 1))][::3, ::3] for each in (image, flat))
    centre, heights = np.argwhere(flat).mean(0), np.linspace(-1.5, 1.5, 18)
    zooms = np.maximum(1 - heights**2, 0.002) ** -0.5
    volume, truth = (
        np.array(
            [
                ndimage.affine_transform(
                    each,
                    np.eye(2) * k,
                    centre * (1 - k),
                    order=0,
                    mode="mirror" if each is image else "constant",
                )
                for k in zooms
            ]
        )
        for each in (image, flat)
    )
    volume[np.abs(heights) > 1] = np.roll(image, image.shape[1] // 2, 1)
    marks = prompts.first_scribbles(truth, one_slice=True)
    volume, truth, marks = (each.swapaxes(0, across) for each in (volume, truth, marks))
    assert dice(bus.outline(volume, prompts.loose_box(truth, 0), marks).mask, truth) > 0.8


@pytest.mark.parametrize("time_axis", [0, 2])
def test_a_lesion_is_followed_through_a_cine_loop(time_axis):
    truth = np.array([np.roll(FLAT, frame // 2, 1) for frame in range(24)])
    loop = np.array([speckled(-10 * each, frame) for frame, each in enumerate(truth)])
    box, marks = prompted(truth)
    box = [*box[1:]]
    box.insert(time_axis, slice(None))
    loop, truth, marks = (np.moveaxis(each, 0, time_axis) for each in (loop, truth, marks))
    scan = bus.Scan(loop, time_axis=time_axis, depth_axis=0 if time_axis else 1)
    assert dice(bus.outline(scan, box, marks).mask, truth) > 0.94


@pytest.mark.parametrize("case", ["017", "019", "085", "169", "177", "187"])
def test_faint_bright_lesions_are_not_mistaken_for_speckle(data, prompts, case):
    image = 255 - bus.read(data / "breast" / f"case{case}.png").data
    truth = np.asarray(bus.load(data / "breast" / f"case{case}_tumor.png").labels) > 0
    lesion = bus.outline(image, prompts.loose_box(truth, int(case)), prompts.first_scribbles(truth))
    assert dice(lesion.mask, truth) > 0.5
