import numpy as np
import pytest
import SimpleITK as sitk

import napari_bayes_us as bus
from napari_bayes_us.cli import main


@pytest.fixture(scope="module")
def maps():
    scan, _ = bus.simulate_skin(0, (90, 120))
    scan.data[:5] = np.nan
    return bus.maps(scan)


@pytest.mark.parametrize(
    "suffix", [".ome.zarr", ".nrrd", ".nhdr", ".nii.gz", ".mha", ".mhd", ".tif", ".npy", ".png"]
)
def test_maps_come_back_with_units_deviations_and_geometry(tmp_path, maps, suffix):
    bus.write(tmp_path / f"m{suffix}", maps)
    loaded = bus.load(bus.write(tmp_path / f"m{suffix}", maps))  # maps may replace maps
    assert (list(loaded), loaded.summary()) == (list(maps), maps.summary())
    for name, each in maps.items():
        assert (loaded[name].unit, loaded[name].scan.spacing) == (each.unit, each.scan.spacing)
        for part in ("values", "std"):
            expected = getattr(each, part)
            step = np.nanmax(expected) / 65_000 * (suffix == ".png")
            np.testing.assert_allclose(getattr(loaded[name], part), expected, rtol=0, atol=step)


def test_each_file_is_a_plain_image_and_a_map_by_itself(tmp_path, maps):
    bus.write(tmp_path / "m.nrrd", maps)
    image = sitk.ReadImage(tmp_path / "m_gamma.nrrd")
    np.testing.assert_array_equal(sitk.GetArrayFromImage(image).squeeze(), maps["gamma"].values)
    assert image.GetSpacing()[:2] == pytest.approx((0.02, 0.015))
    std = bus.load(tmp_path / "m_gamma_std.nrrd")
    assert (std.name, std.unit) == ("gamma_std", "scan units")
    assert "not echoes" in " ".join(bus.read(tmp_path / "m.nrrd").notes)


def test_a_file_from_another_run_is_not_mixed_in(tmp_path, maps):
    bus.write(tmp_path / "m.nrrd", maps)
    bus.write(tmp_path / "m_gamma.nrrd", bus.maps(maps.scan, window=1)["gamma"])
    loaded = bus.load(tmp_path / "m.nrrd")
    assert list(loaded) == ["alpha", "nakagami_m"]
    assert "another run" in loaded.summary()


def test_maps_replace_no_scan_and_nothing_else_replaces_them(tmp_path, maps):
    bus.write(tmp_path / "m_gamma.nrrd", maps.scan)
    bus.write(tmp_path / "scan.zarr", maps.scan)
    for name in ("m.nrrd", "scan.zarr"):
        with pytest.raises(bus.InputError, match="never replaced"):
            bus.write(tmp_path / name, maps)
    assert len(list(tmp_path.iterdir())) == 2
    with pytest.raises(bus.InputError, match="holds a map"):
        bus.write(bus.write(tmp_path / "alpha.nrrd", maps["alpha"]), maps.scan)
    for name in ("m.seg.nrrd", "m.stl", "m.csv"):
        with pytest.raises(bus.InputError, match="Save maps as"):
            bus.write(tmp_path / name, maps)


def test_the_command_maps_within_labels_and_converts(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    scan, truth = bus.simulate_skin(0, (3, 60, 80), "rf")
    bus.write("rf.nrrd", scan)
    bus.write("truth.seg.nrrd", truth, scan=scan)
    words = "maps rf.nrrd m.ome.zarr --labels truth.seg.nrrd --window 0.5 --plot m.png"
    assert main(words.split()) == main(["convert", "m.ome.zarr", "m.nii.gz"]) == 0
    expected = bus.maps(scan, truth, window=0.5)["nakagami_m"]
    np.testing.assert_array_equal(bus.load("m.nii.gz")["nakagami_m"].std, expected.std)
    assert main(["info", "m.nii.gz"]) == 0
    assert "γ (scan units)" in capsys.readouterr().out
