import dask.array as da
import numpy as np
import pytest
from PIL import Image
from screens import NAME, SHAPE, b_mode, compressed, fan, lettered, screenshot

import napari_bayes_us as bus
from napari_bayes_us.speckle.field_of_view import field_of_view, tissue_area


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


def test_a_sweep_on_black_keeps_its_cyst_and_loses_a_note_on_any_one_slice():
    volume = np.stack([b_mode(seed=seed) * fan(60) for seed in range(4)])
    volume[:, 180:220, 220:260] = volume[3] = 0
    for n, (place, grey) in enumerate([((12, 10), 90), ((150, 150), 255), ((12, 10), 90)], 1):
        volume[n], ink = lettered(volume[n], place, 14, grey, "DOE^JANE")
        area = field_of_view(bus.Scan(volume, "display"))
        assert not area[n][ink].any()
    assert (area[0] != fan(60)).mean() < 0.002


def test_black_lesion_through_every_slice_is_tissue():
    image = np.random.default_rng(0).integers(1, 200, (3, 60, 80)).astype(np.uint8)
    image[:, 20:40, :30] = 0
    assert field_of_view(bus.Scan(image)) is None


def test_a_fan_on_dark_grey():
    y, x = np.mgrid[:100, :160]
    fan = np.abs(x - 80) < 10 + 0.6 * y
    image = np.where(fan, np.random.default_rng(0).integers(0, 200, fan.shape), 40).astype(np.uint8)
    assert (field_of_view(bus.Scan(image)) != fan).mean() < 0.002


@pytest.mark.parametrize("lossy", [False, True])
@pytest.mark.parametrize("size", [9, 64])
@pytest.mark.parametrize(("ground", "ink"), [(0, 255), (0, 110), (70, 255), (200, 0)])
@pytest.mark.parametrize("layout", ["over a fan", "against the tissue", "below", "a short banner"])
def test_bars_and_text_of_any_size_are_left_out(layout, ground, ink, size, lossy):
    tissue = fan() if layout == "over a fan" else np.indices(SHAPE)[0] >= 80
    picture = b_mode() * tissue
    picture[np.s_[10:80, 60:400] if layout == "a short banner" else np.s_[:80]] = ground
    picture, text = lettered(picture, (72 - size, 70), size, ink, NAME[: 512 // size])
    if layout == "below":
        picture, text, tissue = picture[::-1], text[::-1], tissue[::-1]
    found = tissue_area(compressed(picture) if lossy else picture)
    assert text.sum() > 100 and not found[text].any()
    assert found[tissue].mean() > 0.98


def test_text_on_a_noisy_surround_and_on_tissue_is_left_out():
    noise = np.random.default_rng(0).integers(12, 19, SHAPE, np.uint8)
    picture, beside = lettered(np.where(fan(), b_mode(), noise), (20, 20), 18, 140)
    picture, over = lettered(picture, (250, 130), 14)
    found = tissue_area(picture)
    assert not found[beside].any() and found[over].mean() < 0.01
    assert found[fan()].mean() > 0.85


@pytest.mark.parametrize("scale", [1, 4, 8, 35, 70])
@pytest.mark.parametrize("shape", [(17, 130), (200, 300)])
def test_speckle_that_fills_the_picture_is_all_tissue_however_faint(shape, scale):
    assert tissue_area(np.random.default_rng(0).rayleigh(scale, shape).round()) is None


def test_a_page_of_text_has_no_tissue():
    assert not tissue_area(lettered(np.full(SHAPE, 30, np.uint8), (100, 20), 20)[0]).any()


def test_shadows_saturated_layers_and_a_second_pane_are_kept():
    picture = np.zeros(SHAPE, np.uint8)
    picture[40:, 20:230], picture[40:, 250:460] = b_mode((2, 320, 210))
    tissue = picture > 0
    picture[200:, 100:150], picture[100:110, 250:460] = 0, 255
    assert (tissue_area(picture) != tissue).mean() < 0.001


@pytest.mark.parametrize(
    "stored",
    [np.float32, np.int16, lambda a: a / 255, lambda a: a * np.uint16(257), lambda a: a / 4 - 64],
)
def test_the_area_does_not_depend_on_how_the_greys_are_stored(stored):
    picture, tissue, _ = screenshot()
    found = field_of_view(bus.Scan(stored(picture), "display"))
    assert (found != tissue).mean() < 0.002


@pytest.mark.parametrize("time_axis", [None, 0])
@pytest.mark.parametrize("lazy", [False, True])
def test_loops_and_sweeps_lose_their_text_too(time_axis, lazy):
    frames = np.stack([screenshot(seed)[0] for seed in range(3)])
    data = da.from_array(frames, (1, 100, 100)) if lazy else frames
    found = field_of_view(bus.Scan(data, "display", time_axis=time_axis))
    assert found.shape == frames.shape and (np.asarray(found) != fan()).mean() < 0.002


def test_a_large_volume_is_read_only_where_it_is_needed():
    read = []

    def slice_of(block):
        read.append(1)
        return screenshot()[0][None, ::2, ::2]

    blank = da.zeros((2000, 180, 240), chunks=(1, -1, -1), dtype=np.uint8)
    found = tissue_area(blank.map_blocks(slice_of, meta=np.empty(0, np.uint8)))
    assert isinstance(found, da.Array) and len(read) < 10


def test_the_area_follows_the_probe():
    picture = screenshot()[0]
    picture[280:, 220:260] = 0  # a shadow, which is open to the surround
    turned = bus.Scan(picture[::-1].T, "display", depth_axis=1, probe={"reversed": True})
    assert np.array_equal(field_of_view(turned).T[::-1], tissue_area(picture))


@pytest.mark.parametrize("tint", [(1, 1, 1), (1, 0.8, 0.5), (0.7, 0.85, 1)])
def test_colour_flow_is_not_tissue_but_a_tint_is(tint):
    colour = (b_mode()[..., None] * tint).astype(np.uint8)
    assert tissue_area(b_mode(), colour=colour) is None
    flow = np.zeros(SHAPE, bool)
    flow[100:140, 100:300] = True
    colour[100:140, 100:200], colour[100:140, 200:300] = (200, 20, 0), (0, 40, 220)
    assert np.array_equal(tissue_area(b_mode(), colour=colour), ~flow)
    loop = da.from_array(np.stack([colour, colour]), 2**7)
    np.testing.assert_array_equal(tissue_area(loop[..., 0], time_axis=0, colour=loop)[1], ~flow)


@pytest.mark.parametrize("folder", ["breast", "train/*", "test_only/heart"])
def test_experts_masks_lie_in_the_tissue_area(data, folder):
    masks = sorted([*data.glob(f"{folder}/*_mask.png"), *data.glob(f"{folder}/*_tumor.png")])
    assert masks
    for path in masks[::30]:
        picture = np.array(Image.open(path.with_stem(path.stem.rpartition("_")[0])))
        marked = (np.array(Image.open(path).convert("L")) > 0) & (picture > 0)
        found = tissue_area(picture)
        assert found is None or found[marked].mean() >= 0.99, path


def test_grey_text_that_noise_joins_to_the_fan_is_left_out(data):
    scan = bus.read(data / "formats/dicom/examples_ybr_color.dcm")
    found, panel = np.asarray(field_of_view(scan))[0], np.s_[30:130, 302:]
    text = scan.data[0][panel] > 40
    assert text.sum() > 50 and not found[panel][text].any() and found[120, 180]


@pytest.mark.parametrize(("name", "rows"), [("OBXXXX1A", 58), ("gdcm-US-ALOKA-16", 24)])
def test_real_header_bars_are_left_out_of_a_bare_picture(data, name, rows):
    picture = bus.read(data / f"formats/dicom/{name}.dcm").data
    for each in (picture, compressed(picture)):
        found = tissue_area(each)
        assert not found[:rows].any() and found[110, 460]


def test_a_black_margin_changes_nothing_and_a_blanked_box_is_never_tissue():
    picture = b_mode(seed=3)
    rows, columns = np.indices(picture.shape)
    cyst = np.hypot(rows - 120, columns) < 40  # cut by the picture's side
    picture[cyst] = picture[-80:-20, -70:] = 0
    plain = field_of_view(bus.Scan(picture, "display"))
    padded = field_of_view(bus.Scan(np.pad(picture, 25), "display"))
    assert np.array_equal(padded, np.pad(plain, 25))
    assert plain[cyst].mean() > 0.9
    assert not plain[-75:-25, -65:].any()
