import tracemalloc

import dask.array as da
import numpy as np
import pytest
import SimpleITK as sitk
import zarr
from scipy import ndimage, spatial

import napari_bayes_us as bus
from napari_bayes_us.core.labels import Labels

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
SPACING = (0.3, 0.02, 0.05)


def speckle(shape, **settings):
    return bus.Scan(np.random.default_rng(0).rayleigh(size=shape).astype("f4"), **settings)


def blobs(seed, shape, share=0.2):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1.5)
    return field >= np.quantile(field, 1 - share)


def values(measured):
    return {name: each.value for name, each in measured.items()}


def test_a_block_by_hand():
    labels = np.zeros((9, 60, 40), np.uint8)
    labels[2:5, 10:30, 5:15] = 7
    measured = bus.measure(labels, scan=speckle(labels.shape, spacing=SPACING), surface=4)
    expected = {
        "volume": 600 * 0.3 * 0.02 * 0.05,
        "thickness": 0.4,
        "diameter": np.linalg.norm([3 * 0.3, 19 * 0.02, 9 * 0.05]),
        "top_depth": 0.12,
        "deepest_depth": 0.52,
        "layer_thickness": 0.4,
        "pieces": 1,
    }
    assert {name: measured[name].value for name in expected} == pytest.approx(expected)
    assert (measured["volume"].unit, measured["thickness"].unit) == ("mm³", "mm")
    assert not measured["touches_border"]
    assert all(each.low is None and each.high is None for each in measured.values())


@pytest.mark.parametrize("seed", range(12))
def test_random_shapes_against_brute_force(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(1, 22, 2 + seed % 2))
    mask, axis, spacing = (
        blobs(seed, shape),
        rng.integers(len(shape)),
        rng.uniform(0.1, 1, len(shape)),
    )
    measured = bus.measure(mask, scan=speckle(shape, spacing=spacing, depth_axis=axis), surface=0)
    parts, count = ndimage.label(mask, np.ones((3,) * mask.ndim))
    largest = parts == 1 + np.bincount(parts.ravel())[1:].argmax()
    rows = [
        np.flatnonzero(line) for line in np.moveaxis(largest, axis, -1).reshape(-1, shape[axis])
    ]
    spans = np.array([(row[0], row[-1] + 1) for row in rows if row.size]) * spacing[axis]
    faces = np.argwhere(largest)[:, None] + np.r_[np.eye(mask.ndim), -np.eye(mask.ndim)] / 2
    expected = {
        "area" if mask.ndim == 2 else "volume": mask.sum() * spacing.prod(),
        "thickness": np.diff(spans).max(),
        "layer_thickness": np.diff(spans).mean(),
        "top_depth": spans.min(),
        "deepest_depth": spans.max(),
        "diameter": spatial.distance.pdist(faces.reshape(-1, mask.ndim) * spacing).max(),
        "pieces": count,
    }
    assert {name: measured[name].value for name in expected} == pytest.approx(expected)


def test_agrees_with_simpleitk():
    scan, truth = bus.simulate_skin(1, (10, 80, 100))
    image = sitk.GetImageFromArray(truth * (truth == 1))
    image.SetSpacing(scan.spacing[::-1])
    theirs = sitk.LabelShapeStatisticsImageFilter()
    theirs.ComputeFeretDiameterOn()
    theirs.Execute(image)
    ours = bus.measure(truth, label=1, scan=scan)
    assert ours["volume"].value == pytest.approx(theirs.GetPhysicalSize(1))
    assert 0 < ours["diameter"].value - theirs.GetFeretDiameter(1) <= max(scan.spacing)


@pytest.mark.parametrize("share", [0.05, 0.3])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_slabs_join_into_the_same_pieces(share, axis):
    mask = blobs(3, (40, 40, 40), share)
    geometry = Labels(mask, None)
    source = Labels(geometry.labels, bus.Scan(geometry.labels, depth_axis=axis))
    assert bus.measure(source, memory="200kB").row() == bus.measure(source).row()


def test_dask_and_zarr_stay_within_the_budget(tmp_path):
    shape = (256, 256, 256)
    z, y, x = np.ogrid[:256, :256, :256]
    ball = (z - 128) ** 2 + (y - 120) ** 2 <= 110**2 - (x - 128) ** 2
    stored = zarr.create_array(tmp_path / "l.zarr", data=ball.view("u1"), chunks=(32, 128, 128))
    echo = da.broadcast_to(speckle(shape[1:]).data, shape, chunks=(4, 256, 256))
    scan = bus.Scan(echo, spacing=0.1)
    expected = values(bus.measure(ball, scan=scan))
    tracemalloc.start()
    lazy = values(bus.measure(stored, scan=scan, memory="16MB"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16e6
    for name in ("alpha", "gamma"):
        assert lazy.pop(name) == pytest.approx(expected.pop(name), rel=0.02)
    assert lazy.pop("echo_contrast") == pytest.approx(expected.pop("echo_contrast"), abs=0.1)
    assert lazy == expected
    with pytest.raises(bus.InputError, match="needs at least"):
        bus.measure(da.from_zarr(stored), label=1, memory="1MB")


@pytest.mark.parametrize("dtype", [bool, "i1", ">u2", "i8", "f4"])
def test_any_dtype_order_and_read_only(dtype):
    mask = blobs(0, (20, 30))
    labels = np.asfortranarray(mask.astype(dtype))
    labels.flags.writeable = False
    assert bus.measure(labels).row() == bus.measure(mask).row()


def test_pixels_without_a_calibration_and_no_echoes_without_a_scan():
    measured = bus.measure(np.ones((4, 5), bool))
    assert str(measured["area"]) == "20.0 pixels²"
    assert str(measured["alpha"]) == "unknown"
    assert measured.row()["alpha"] is None
    assert measured["touches_border"]


def test_a_cine_loop_has_no_volume():
    labels = np.zeros((5, 30, 30), bool)
    labels[0, 5:8, 5:8] = labels[3, 10:20, 10:15] = True
    scan = speckle(labels.shape, spacing=(None, 0.1, 0.2))
    measured = bus.measure(labels, scan=scan, surface=[[0, 0, 9], [3, 1.5, 9]])
    assert "volume" not in measured
    assert (measured["frame"].value, str(measured["area"])) == (3, "1.00 mm²")
    assert measured["top_depth"].value == pytest.approx(0.8)
    assert (measured.lines["thickness"][:, 0] == 3).all()


def test_the_edge_of_the_field_of_view_is_a_border():
    mask, valid = np.zeros((2, 40, 40), bool)
    mask[10:20, 10:20] = valid[:, :21] = True
    assert not bus.measure(mask, scan=speckle(mask.shape, valid=valid))["touches_border"]
    valid[:, 20] = False
    assert bus.measure(mask, scan=speckle(mask.shape, valid=valid))["touches_border"]


def test_alpha_and_gamma_are_the_labels_own(phantoms):
    image, truth = phantoms.mixture(0, alpha=(1.9, 1.4), gamma=(1, 6), smoothness=20)
    for label, law in enumerate([(1.9, 1), (1.4, 6)], 1):
        measured = bus.measure(truth, label, image)
        assert (measured["alpha"].value, measured["gamma"].value) == pytest.approx(law, rel=0.02)


def test_a_cropped_mask_is_placed_on_its_scan():
    scan, truth = bus.simulate_skin(0, (8, 60, 80))
    affine = scan.to_patient.copy()
    affine[:3, 3] = (affine @ (0, 3, 10, 1))[:3]
    part = truth[:, 3:40, 10:70]
    cropped = Labels(part, bus.Scan(part, affine=affine))
    assert bus.measure(cropped, 1, scan).row() == bus.measure(truth, 1, scan).row()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"source": np.zeros((5, 5))}, "empty"),
        ({"source": np.eye(5), "label": 2}, "Label 2 is empty"),
        ({"source": np.diag([1, 2, 4])}, r"several labels \(1, 2, 4\)"),
        ({"source": np.eye(5) / 2}, "whole numbers"),
        ({"source": np.eye(5), "label": 0}, "label must be"),
        ({"source": np.ones(5)}, "2D or 3D"),
        ({"source": np.eye(5), "scan": np.ones((5, 6))}, "shape"),
        ({"source": np.eye(5), "surface": [1, 2]}, "surface must be"),
        ({"source": np.eye(5), "surface": np.nan}, "surface must be"),
        ({"source": "mask.nrrd"}, "load"),
        ({"source": bus.Scan(np.eye(5))}, "Outline or segment"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(bus.InputError, match=message):
        bus.measure(**arguments)


@pytest.mark.parametrize("fill", [0, 3, np.nan])
def test_a_scan_with_no_speckle_still_gives_sizes(fill):
    mask = np.pad(np.ones((10, 10), bool), 15)
    lesion = bus.Lesion(bus.Scan(np.full(mask.shape, fill, "f4")), mask, mask * np.float32(0.9))
    measured = bus.measure(lesion)
    assert measured["area"].low < measured["area"].value == 100 < measured["area"].high
    assert np.isnan(measured["gamma"].value)
