from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
from scipy import ndimage

import napari_bayes_us as bus


def test_grey_is_linear_in_decibels():
    level = np.repeat([0, -10, -30, -70], 200)[:, None] * np.ones(40)
    rf = 7 * 10 ** (level / 20) * np.cos(np.pi / 2 * np.arange(800))[:, None]
    grey = bus.bmode(bus.Scan(rf, "rf", depth_axis=0), dynamic_range=40).data[100::200, 20]
    assert grey[1].item() - grey[2].item() == pytest.approx(255 * 20 / 40, abs=2)
    assert grey[0] > 245 and grey[3] == 0


@pytest.mark.parametrize("seed", range(6))
def test_a_point_lands_where_its_line_and_depth_put_it(seed):
    rng = np.random.default_rng(seed)
    sector, radius, backwards = rng.uniform(30, 170), rng.uniform(0, 200), bool(seed % 2)
    line, depth = rng.integers(10, 90), rng.integers(100, 280)
    echoes = np.zeros((101, 301))
    echoes[line, 300 - depth if backwards else depth] = 1
    probe = bus.Probe(backwards, radius=radius, sector=sector)
    scan = bus.Scan(ndimage.gaussian_filter(echoes, 1.5), "envelope", (9, 0.1), 1, probe=probe)
    picture = bus.bmode(scan, 20)
    angle, half = np.radians(sector * (line / 100 - 0.5)), np.radians(sector / 2)
    row = (radius + depth) * np.cos(angle) - radius * np.cos(half)
    column = (radius + depth) * np.sin(angle) + (picture.shape[1] - 1) / 2
    assert ndimage.center_of_mass(picture.data) == pytest.approx((row, column), abs=1)
    assert picture.spacing == pytest.approx((0.1, 0.1))
    assert picture.valid.sum() == pytest.approx(half * ((radius + 300) ** 2 - radius**2), rel=0.02)


def test_a_lazy_loop_gives_the_same_frames_and_its_fan_is_stored(tmp_path):
    data = bus.simulate_skin(shape=(3, 90, 40), signal="iq")[0].data
    scan = bus.Scan(data, time_axis=0, probe=bus.Probe(radius=20, sector=70))
    lazy = bus.bmode(replace(scan, data=da.from_array(data, 30)))
    assert isinstance(lazy.data, da.Array) and lazy.time_axis == 0
    assert np.array_equal(lazy.data.compute(), bus.bmode(scan).data)
    for name in ("fan.nrrd", "fan.ome.zarr"):
        assert bus.read(bus.write(tmp_path / name, scan)).probe == scan.probe


def test_mistakes_are_named():
    with pytest.raises(bus.InputError, match="dynamic_range"):
        bus.bmode(np.ones((9, 9)), 0)
    with pytest.raises(bus.InputError, match="360 degrees"):
        bus.Scan(np.ones((9, 9)), probe=bus.Probe(sector=400))


def test_a_uff_sector_scan_knows_its_fan(tmp_path):
    import h5py

    with h5py.File(tmp_path / "sector.uff", "w") as file:
        group = file.create_group("b_data")
        group.attrs["class"] = "uff.beamformed_data"
        group["scan/azimuth_axis"] = np.radians(np.linspace(-35, 35, 30))
        group["scan/depth_axis"] = 0.004 + 0.0001 * np.arange(80)
        group["data"] = np.random.default_rng(0).rayleigh(size=(1, 1, 1, 30 * 80))
    probe = bus.read(tmp_path / "sector.uff").probe
    assert (probe.sector, probe.radius) == pytest.approx((70, 40))
