"""napari's reader and writer, and layers from anywhere."""

import dask.array as da
import numpy as np
import pytest
import SimpleITK as sitk
import slicerio
import yaml
from napari.layers import Layer
from scipy.io import savemat
from scipy.spatial.transform import Rotation

import napari_bayes_us as bus
from napari_bayes_us.core.labels import Labels
from napari_bayes_us.io import registry as known
from napari_bayes_us.plugin.layers.conversion import (
    geometry_of,
    layers_of,
    on_grid,
    scan_of,
    to_world,
)

PLUGIN = "napari-bayes-us"
VALUES = np.random.default_rng(0).rayleigh(30, (5, 20, 30)).astype("f4")


@pytest.fixture(autouse=True)
def _plugin_is_known():
    from npe2 import PluginManager

    PluginManager.instance().discover()


@pytest.fixture
def current(viewer, monkeypatch):
    """`viewer`, standing in for the window that napari would know of."""
    monkeypatch.setattr("napari.current_viewer", lambda: viewer)
    return viewer


def tilted(path, seed=0):
    image = sitk.GetImageFromArray(VALUES)
    image.SetDirection((Rotation.random(rng=seed).as_matrix() * (1, -1, 1)).ravel().tolist())
    image.SetSpacing((0.021, 0.0137, 0.31))
    image.SetOrigin((-30.25, 5.123456789, 7.7))
    sitk.WriteImage(image, path)
    return image


def geometry(image):
    return [*image.GetOrigin(), *image.GetSpacing(), *image.GetDirection()]


def save(viewer, path, *layers):
    viewer.layers.selection = set(layers or viewer.layers)
    assert viewer.layers.save(str(path), selected=True, plugin=PLUGIN) == [str(path)]
    return path


def show(viewer, thing, name="a"):
    return [viewer.add_layer(Layer.create(*each)) for each in layers_of(thing, name)]


def test_the_manifest_lists_the_table_of_formats():
    from importlib.resources import files

    manifest = yaml.safe_load(files("napari_bayes_us").joinpath("napari.yaml").read_text("utf-8"))
    (reader,), (writer,) = (manifest["contributions"][part] for part in ("readers", "writers"))
    patterns = {each[1:] for each in reader["filename_patterns"] if "[" not in each}
    assert patterns == set(known.READ_SUFFIXES)
    assert set(writer["filename_extensions"]) == set(known.WRITE_SUFFIXES)


@pytest.mark.parametrize("suffix", [".seg.nrrd", ".nii.gz", ".mha"])
@pytest.mark.parametrize("has_window", [True, False])
def test_new_labels_land_on_the_source_voxels(request, viewer, tmp_path, suffix, has_window):
    if has_window:
        request.getfixturevalue("current")
    source = tilted(tmp_path / "É scan.mha")
    (image,) = viewer.open(tmp_path / "É scan.mha", plugin=PLUGIN)
    assert image.name == "É scan" and str(image.units[0]) == "millimeter"
    viewer._new_labels()
    labels = viewer.layers[-1]
    labels.brush_size = 1
    labels.paint(labels.world_to_data(image.data_to_world((4, 19, 3))), 2)
    saved = sitk.ReadImage(save(viewer, tmp_path / f"labels{suffix}", labels))
    np.testing.assert_allclose(geometry(saved), geometry(source), rtol=0, atol=1e-6)
    assert np.argwhere(sitk.GetArrayFromImage(saved) == 2).tolist() == [[4, 19, 3]]


def test_labels_go_with_their_own_scan_among_several(current, tmp_path):
    sources = [tilted(tmp_path / f"{seed}.mha", seed) for seed in (0, 1)]
    first, second = (current.open(tmp_path / f"{seed}.mha", plugin=PLUGIN)[0] for seed in (0, 1))
    current.layers.selection.active = first
    current._new_labels()
    labels = current.layers[-1]
    saved = sitk.ReadImage(save(current, tmp_path / "a.nrrd", labels))
    np.testing.assert_allclose(geometry(saved), geometry(sources[0]))
    labels.name = "mine"
    with pytest.raises(OSError, match="Select its scan"):
        save(current, tmp_path / "a.nrrd", labels)
    saved = sitk.ReadImage(save(current, tmp_path / "a.nrrd", labels, second))
    np.testing.assert_allclose(geometry(saved), geometry(sources[1]))


def test_labels_on_a_finer_grid_are_brought_to_the_scan(current, tmp_path):
    (image,) = show(current, bus.Scan(VALUES[0], spacing=(0.2, 0.2)))
    fine = np.zeros((39, 59), np.uint8)
    fine[4:9, 10:15] = 1
    labels = current.add_labels(fine, scale=(0.1, 0.1), units="mm")
    np.testing.assert_array_equal(on_grid(labels, image), fine[::2, ::2])
    np.testing.assert_array_equal(
        bus.load(save(current, tmp_path / "a.nrrd", labels)), fine[::2, ::2]
    )


def test_a_cropped_mask_opens_over_its_scan(current, tmp_path):
    source = tilted(tmp_path / "scan.mha")
    sitk.WriteImage((source > 40)[4:20, 2:15, 1:4], tmp_path / "mask.nii.gz")
    (image,) = current.open(tmp_path / "scan.mha", plugin=PLUGIN)
    (labels,) = current.open(tmp_path / "mask.nii.gz", plugin=PLUGIN)
    np.testing.assert_array_equal(to_world(labels), to_world(image))
    np.testing.assert_array_equal(labels.data[1:4, 2:15, 4:20], VALUES[1:4, 2:15, 4:20] > 40)


def test_slicer_layers_keep_names_and_colours(current, data, tmp_path):
    path = data / "formats/nrrd/SegmentationOverlapping.seg.nrrd"
    first, _ = current.open(path, plugin=PLUGIN)
    assert "ribs" in list(first.features["name"])
    np.testing.assert_allclose(first.get_color(1)[:3], (0.992157, 0.909804, 0.619608), atol=1e-6)
    before, after = (
        slicerio.read_segmentation(str(p)) for p in (path, save(current, tmp_path / "a.seg.nrrd"))
    )
    np.testing.assert_array_equal(after["voxels"], before["voxels"])
    np.testing.assert_allclose(after["ijkToLPS"], before["ijkToLPS"], atol=1e-9)
    for part in ("name", "color", "layer", "labelValue"):
        assert [each[part] for each in after["segments"]] == [s[part] for s in before["segments"]]


def test_every_public_file_opens(viewer, data, tmp_path):
    (tmp_path / "IM_0001").write_bytes((data / "formats/dicom/OBXXXX1A.dcm").read_bytes())
    paths = [*data.glob("scans/*"), *data.glob("formats/**/*.*"), tmp_path / "IM_0001"]
    for path in (path for path in paths if path.suffix != ".raw"):
        layer = viewer.open(path, plugin=PLUGIN)[0]
        is_mask = "tumor" in path.name or path.parent.name == "nrrd"
        assert type(layer).__name__ == ("Labels" if is_mask else "Image"), path
        assert is_mask or np.array_equal(scan_of(layer).data, bus.read(path).data)
        viewer.layers.clear()


def test_a_file_with_several_arrays_shows_the_largest(viewer, tmp_path):
    savemat(tmp_path / "a.mat", {"small": VALUES[0, :9], "large": VALUES[1]})
    np.testing.assert_array_equal(viewer.open(tmp_path / "a.mat", plugin=PLUGIN)[0].data, VALUES[1])


def test_files_opened_as_a_stack_are_in_natural_order(viewer, tmp_path):
    slices = VALUES.astype(np.uint8)
    paths = [bus.write(tmp_path / f"{8 + k}.png", bus.Scan(each)) for k, each in enumerate(slices)]
    (image,) = viewer.open(sorted(paths), stack=True, plugin=PLUGIN)
    np.testing.assert_array_equal(image.data, slices)


def test_layers_of_other_readers(viewer, tmp_path):
    assert scan_of(viewer.add_image(VALUES)).spacing is None
    microns = viewer.add_image(VALUES, scale=(30, 20, 10), translate=(0, 0, 500), units="um")
    np.testing.assert_allclose(scan_of(microns).affine @ (1, 1, 1, 1), (0.51, 0.02, 0.03, 1))
    grey = VALUES[0].astype(np.uint8)
    colour = viewer.add_image(np.repeat(grey[..., None], 3, -1), rgb=True)
    np.testing.assert_array_equal(scan_of(colour).data, grey)
    assert scan_of(viewer.add_image([VALUES, VALUES[:, ::2, ::2]])).shape == VALUES.shape
    turned = viewer.add_image(grey, rotate=30, scale=(2, 3), translate=(4, 5))
    over = viewer.add_labels(grey, **geometry_of(turned))
    np.testing.assert_allclose(to_world(over), to_world(turned))
    with pytest.raises(bus.InputError, match="2D or 3D"):
        scan_of(viewer.add_image(np.ones((2, 2, 5, 5))))
    path = bus.write(tmp_path / "a.tif", bus.Scan(VALUES, "rf", (0.3, 0.2, 0.1)))
    scan = scan_of(viewer.open(path, plugin="napari")[0])
    assert (scan.signal, scan.spacing) == ("rf", (0.3, 0.2, 0.1))


def test_a_script_s_changes_to_a_layer_count(viewer):
    (image,) = show(viewer, bus.Scan(VALUES, "rf", (0.3, 0.2, 0.1)))
    assert scan_of(image) is scan_of(image)
    image.data, image.scale = 2 * VALUES, (3, 2, 1)
    scan = scan_of(image)
    assert (scan.signal, scan.spacing, scan.data.max()) == ("rf", (3, 2, 1), 2 * VALUES.max())


def test_a_lazy_layer_computes_only_what_is_shown(viewer):
    seen = set()
    lazy = da.ones((300, 600, 600), chunks=(1, 600, 600), dtype="c8")
    lazy = lazy.map_blocks(lambda block, block_id: seen.add(block_id) or block, dtype="c8")
    show(viewer, bus.Scan(lazy))
    assert len(seen) <= 4


@pytest.fixture(scope="module")
def result():
    scan, _ = bus.simulate_skin(shape=(60, 80))
    return bus.segment(scan, classes=2, beta=1.0, iterations=12, chains=2, speckle="independent")


def test_an_analysis_reopens_as_the_same_layers_and_saves_over_itself(current, tmp_path, result):
    show(current, result.scan, "Zzyzx")
    show(current, result, "Zzyzx")
    show(current, Labels(np.eye(60, 80, dtype=int), result.scan, {1: "é"}), "Zzyzx my lines")
    before = {layer.name.replace("Zzyzx", "a"): np.array(layer.data) for layer in current.layers}
    path = save(current, tmp_path / "a.ome.zarr")
    assert not any(b"Zzyzx" in file.read_bytes() for file in path.rglob("zarr.json"))
    current.layers.clear()
    current.open(path, plugin=PLUGIN)
    assert [layer.name for layer in current.layers] == list(before)
    for layer in current.layers:
        np.testing.assert_array_equal(layer.data, before[layer.name])

    labels = current.layers["a labels"]
    labels.data[:3] = 3 - labels.data[:3]
    labels.features = {"index": [1, 2], "name": ["gel", "skin"]}
    save(current, path)
    stored = bus.load(path)
    np.testing.assert_array_equal(stored.labels, labels.data)
    np.testing.assert_array_equal(stored.draws["gamma"], result.draws["gamma"])
    assert not stored.uncertainty[:3].any() and sum(stored.voxels) == 60 * 80
    assert bus.load(bus.write(tmp_path / "a.seg.nrrd", stored)).names == {1: "gel", 2: "skin"}


def test_a_reconstruction_is_saved_beside_its_input(current, tmp_path):
    scan, _ = bus.simulate_skin(shape=(60, 80))
    image = bus.reconstruct(scan)
    show(current, scan)
    show(current, image)
    path = save(current, tmp_path / "b.ome.zarr")
    assert bus.load(path).noise_variance == image.noise_variance
    current.layers.clear()
    current.open(path, plugin=PLUGIN)
    np.testing.assert_array_equal(current.layers["b reconstructed"].data, image.mean)
    np.testing.assert_array_equal(current.layers["b image"].data, scan.data)
