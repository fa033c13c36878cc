"""Depth follows the beam, and sizes follow the grid's geometry."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import pdist

import napari_bayes_us as bus
from napari_bayes_us.speckle.beam import beam_of

DEPTHS = ("top_depth", "deepest_depth")
SIZES = ("thickness", "diameter", "layer_thickness", *DEPTHS)


def lit(area, seed=0):
    return (np.random.default_rng(seed).integers(90, 160, area.shape) * area).astype("u1")


def convex(seed, radius=20.0, half_angle=35, steps=(0.4, 0.5)):
    """A fan in mm, and a disc of radius 6 whose centre lies 45 from the face, off to one side."""
    rng = np.random.default_rng(seed)
    down, across = np.ix_(np.arange(240) * steps[0], np.arange(280) * steps[1])
    down = down - 5 + radius * np.cos(np.radians(half_angle))
    across = across - rng.uniform(65, 75)
    distance, angle = np.hypot(down, across), np.degrees(np.arctan2(across, down))
    area = (distance > radius) & (distance < radius + 80) & (abs(angle) < half_angle)
    turn = np.radians(rng.choice([-0.7, 0.7]) * half_angle)
    centre = (radius + 45) * np.array([np.cos(turn), np.sin(turn)])
    disc = np.hypot(down - centre[0], across - centre[1]) < 6
    return bus.Scan(lit(area, seed), spacing=steps), disc, np.where(area, distance - radius, np.nan)


def values(measured, names=SIZES):
    return [measured[name].value for name in names]


@pytest.mark.parametrize(("seed", "radius"), [(0, 0), (1, 12), (2, 20), (3, 40)])
def test_a_fan_s_depths_run_along_its_rays(seed, radius):
    scan, disc, depth = convex(seed, radius)
    assert np.nanmax(abs(beam_of(scan).depth_at(*np.ogrid[:240, :280]) - depth)) < 1
    measured = bus.measure(disc, scan=scan)
    assert measured.surface_source == "probe"
    np.testing.assert_allclose(values(measured), [12, 12, 3 * np.pi, 39, 51], atol=0.8)
    again = bus.measure(disc, scan=scan, surface=measured.surface)
    np.testing.assert_allclose(values(again), values(measured), atol=0.8)


def test_a_fan_is_found_upside_down_in_loops_and_in_stacks(tmp_path):
    scan, disc, _ = convex(5)
    upright = values(bus.measure(disc, scan=scan))
    turned = bus.measure(disc[::-1], scan=replace(scan, data=scan.data[::-1]))
    np.testing.assert_allclose(values(turned), upright, atol=1e-3)
    frames, discs = np.stack([scan.data] * 5), np.stack([disc] * 5)
    loop = bus.measure(discs, scan=bus.Scan(frames, spacing=(None, 0.4, 0.5)))
    np.testing.assert_allclose(values(loop), upright, atol=1e-3)
    np.save(tmp_path / "a.npy", frames[:, ::-1].transpose(2, 0, 1))
    stack = bus.read(tmp_path / "a.npy", spacing=(0.5, 1, 0.4))
    assert (stack.depth_axis, stack.probe.reversed) == (2, True)
    measured = bus.measure(discs[:, ::-1].transpose(2, 0, 1), scan=stack)
    np.testing.assert_allclose(values(measured, DEPTHS), [39, 51], atol=0.8)


def test_each_pane_has_its_own_probe():
    scan, disc, _ = convex(6)
    both = replace(scan, data=np.hstack([scan.data] * 2))
    for mask in (np.hstack([disc, 0 * disc]), np.hstack([0 * disc, disc])):
        np.testing.assert_allclose(values(bus.measure(mask, scan=both), DEPTHS), [39, 51], atol=0.8)


def test_a_file_s_face_counts_where_the_near_field_is_black():
    scan, disc, depth = convex(7, radius=0)
    apex = np.unravel_index(np.nanargmin(depth), depth.shape)
    dark = replace(scan, data=scan.data * (depth > 15))
    for face, expected in ((apex, 39), ((0, 0), 39 - 15)):  # a corner is no face
        measured = bus.measure(disc, scan=replace(dark, probe=bus.Probe(faces=[face])))
        assert measured["top_depth"].value == pytest.approx(expected, abs=1)


def test_a_trapezoid_s_depths_start_at_its_flat_face():
    rows, columns = np.ogrid[:150, -100:101]
    scan = bus.Scan(lit(abs(columns) < 0.3 * (rows + 170)))
    depth = bus.measure((rows == 100) & (columns == 72), scan=scan)["top_depth"].value
    assert depth == pytest.approx(100 * np.hypot(1, 72 / 270), abs=1)


def test_a_pyramid_spreads_both_ways():
    z, y, x = np.ogrid[-40:41, :70, -40:41]
    scan = bus.Scan(lit((np.maximum(abs(z), abs(x)) < 0.6 * y) & (x**2 + y**2 + z**2 < 68**2)))
    ball = (z - 18) ** 2 + (y - 45) ** 2 + (x + 18) ** 2 < 25
    distance = np.linalg.norm([18, 45, 18])
    measured = values(bus.measure(ball, scan=scan), DEPTHS)
    np.testing.assert_allclose(measured, [distance - 5, distance + 5], atol=2)


def test_a_compounded_sweep_has_no_depths():
    z, y, x = np.ogrid[-32:32, -32:32, -32:32]
    slanted = (
        (abs(0.9 * y + 0.45 * x) < 20) & (abs(0.9 * x - 0.45 * y) < 16) & (abs(z - y / 4) < 20)
    )
    scan, ball = bus.Scan(lit(slanted)), x**2 + y**2 + z**2 < 36
    measured = bus.measure(bus.Lesion(scan, ball, 0.9 * ball))
    row = measured.row()
    assert (row["top_depth"], row["deepest_depth_high"], row["surface"]) == (None, None, "unknown")
    assert "no depths" in row["notes"] and row["volume"] == ball.sum()
    assert bus.measure(ball, scan=scan, surface=10)["top_depth"].value == 17
    upright = bus.Scan(lit((abs(x) < 16) & (abs(y) < 20) & (abs(z) < 20)))
    assert bus.measure(ball, scan=upright)["top_depth"].value == pytest.approx(14, abs=1)


@pytest.mark.parametrize("code", ["MF", "UF", "MN", "UN", "FM", "NM", "NU"])
def test_plus_s_codes_say_which_way_the_beam_runs(tmp_path, code):
    picture = lit(np.ones((100, 80), bool))
    picture[10:20, 30:50] = 80
    picture = picture[::-1] if "N" in code else picture
    picture = picture.T if code[0] in "FN" else picture
    header = (
        f"ObjectType = Image\nNDims = 2\nDimSize = {picture.shape[1]} {picture.shape[0]}\n"
        f"ElementSpacing = 0.1 0.1\nElementType = MET_UCHAR\nUltrasoundImageOrientation = {code}\n"
        "ElementDataFile = LOCAL\n"
    )
    (tmp_path / "a.mha").write_bytes(header.encode() + picture.tobytes())
    scan = bus.read(tmp_path / "a.mha")
    for each in (scan, bus.read(bus.write(tmp_path / "copy.nrrd", scan))):
        assert values(bus.measure(picture == 80, scan=each), DEPTHS) == pytest.approx([1, 2])


@pytest.mark.parametrize("seed", range(6))
def test_sizes_on_a_sheared_grid_do_not_depend_on_flips_or_axis_order(seed):
    rng = np.random.default_rng(seed)
    affine = np.eye(4)
    affine[:3, :3] = np.diag(rng.uniform(0.2, 1, 3)) + rng.uniform(-0.12, 0.12, (3, 3))
    z, y, x = np.ogrid[-8:9, -14:10, -9:11]
    mask = (z / 5) ** 2 + ((y - x / 2) / 4) ** 2 + (x / 7) ** 2 < 1
    echoes = rng.rayleigh(size=mask.shape)
    measured = bus.measure(mask, scan=bus.Scan(echoes, affine=affine))
    assert measured["volume"].value == pytest.approx(mask.sum() * abs(np.linalg.det(affine)))
    voxels = np.argwhere(mask)
    longest = max(
        pdist(np.concatenate([voxels + half, voxels - half]) @ affine[:3, :3].T).max()
        for half in np.eye(3) / 2
    )
    assert measured["diameter"].value == pytest.approx(longest)

    order, signs = rng.permutation(3), rng.choice([-1, 1], 3)
    index = tuple(slice(None, None, sign) for sign in signs)
    moved = bus.Scan(
        echoes[index].transpose(order),
        depth_axis=list(order).index(1),
        affine=(affine * [*signs, 1])[:, [*order, 3]],
        probe=bus.Probe(reversed=signs[1] < 0),
    )
    again, names = bus.measure(mask[index].transpose(order), scan=moved), ("volume", *SIZES)
    assert values(again, names) == pytest.approx(values(measured, names))


def test_real_scans_have_the_beam_of_their_probe(data):
    def beam(name):
        return beam_of(bus.read(data / name))

    assert beam("scans/SpinePhantomFreehandReconstructed.mha") is None
    assert beam("scans/BkCurvilinearScanConvertedData.igs.mha").is_fan
    assert beam("formats/dicom/OBXXXX1A.dcm").apexes[0][1] == pytest.approx(120 + 340, abs=2)
    for path in sorted((data / "train/carotid").glob("???.png"))[13:18]:
        assert not beam(path).is_fan
