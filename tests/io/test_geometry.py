import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
import slicerio
import tifffile
import trimesh

import napari_bayes_us as bus
from napari_bayes_us.core.labels import Labels

ITK_SUFFIXES = [".seg.nrrd", ".nrrd", ".nhdr", ".mha", ".mhd", ".nii", ".nii.gz"]
ALL_SUFFIXES = [*ITK_SUFFIXES, ".tif", ".ome.tif", ".npy", ".ome.zarr"]
NAMES = {1: 'lésion "profonde"', 3: "a\\n: b:=c\nd 皮膚"}


def geometry(image):
    return [*image.GetOrigin(), *image.GetSpacing(), *image.GetDirection()]


@pytest.mark.parametrize("source", [".mha", ".nrrd", ".nii.gz"])
@pytest.mark.parametrize("suffix", ITK_SUFFIXES)
@pytest.mark.parametrize("seed", [0, 1])
def test_labels_land_on_the_source_voxels(tmp_path, oblique, source, suffix, seed):
    sitk.WriteImage(oblique(seed), tmp_path / f"scan{source}")
    scan = bus.read(tmp_path / f"scan{source}")
    saved = sitk.ReadImage(bus.write(tmp_path / f"mes lésions{suffix}", scan.data > 40, scan=scan))
    np.testing.assert_allclose(geometry(saved), geometry(oblique(seed)), rtol=0, atol=1e-6)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(saved), scan.data > 40)


@pytest.mark.parametrize("suffix", [".nrrd", ".mha", ".nii.gz"])
def test_a_turned_2d_image_stays_2d(tmp_path, speckle, suffix):
    image = sitk.GetImageFromArray(speckle((20, 30)))
    image.SetSpacing((0.2, 0.3))
    image.SetOrigin((4, -5))
    image.SetDirection((0.6, -0.8, 0.8, 0.6))
    sitk.WriteImage(image, tmp_path / f"scan{suffix}")
    scan = bus.read(tmp_path / f"scan{suffix}")
    saved = sitk.ReadImage(bus.write(tmp_path / f"labels{suffix}", scan.data > 40, scan=scan))
    np.testing.assert_allclose(geometry(saved), geometry(image), atol=1e-6)
    solid = sitk.ReadImage(bus.write(tmp_path / "labels.seg.nrrd", scan.data > 40, scan=scan))
    place = solid.TransformIndexToPhysicalPoint((3, 7, 0))
    np.testing.assert_allclose(place, (*image.TransformIndexToPhysicalPoint((3, 7)), 0), atol=1e-6)


@pytest.mark.parametrize("suffix", ALL_SUFFIXES)
@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        ((4, 6, 5), {"affine": [[0, 0.3, 0.4, 7], [0, -0.4, 0.3, 8], [2, 0, 0, 9], [0, 0, 0, 1]]}),
        ((6, 5), {"affine": [[1, 0, 0, 7], [0, 0.2, 0, 8], [0, 0, 0.3, 9], [0, 0, 0, 1]]}),
        ((6, 5), {"spacing": (1, 1)}),
        ((6, 1), {}),
        ((1, 6, 3), {"depth_axis": 2}),
        ((3, 6, 4), {"spacing": (None, 0.1, 0.2)}),
    ],
)
def test_a_mask_reopens_whole(tmp_path, suffix, shape, settings):
    labels = np.resize(np.array([0, 1, 3, 300, 0, 0, 1], np.int64), shape)
    scan = bus.Scan(np.ones(shape), **settings)
    path = bus.write(tmp_path / f"É{suffix.upper()}", Labels(labels, scan, NAMES, {1: (1, 0, 0.2)}))
    mask = bus.load(path)
    np.testing.assert_array_equal(mask.labels, labels)
    np.testing.assert_allclose(mask.scan.to_patient, scan.to_patient, atol=1e-12)
    assert NAMES.items() <= mask.names.items() and mask.colours[1] == (1, 0, 0.2)
    assert (mask.spacing, mask.scan.time_axis) == (scan.spacing, scan.time_axis)
    assert mask.scan.depth_axis == scan.depth_axis


@pytest.mark.parametrize("suffix", ALL_SUFFIXES[1:])
@pytest.mark.parametrize(
    "dtype", ["u1", "i1", ">i2", "u2", "i4", "u4", "i8", "f4", "f8", "c8", "c16"]
)
def test_a_scan_of_any_type_reopens_whole(tmp_path, speckle, suffix, dtype):
    values = np.asfortranarray(speckle((3, 7, 4), dtype))
    values.flags.writeable = False
    scan = bus.Scan(values, "iq" if "c" in dtype else "rf", (0.3, 0.2, 0.1), 0)
    back = bus.read(bus.write(tmp_path / f"scan{suffix}", scan))
    np.testing.assert_array_equal(back.data, scan.data, strict=True)
    if suffix == ".npy":
        np.testing.assert_array_equal(np.load(tmp_path / "scan.npy"), values)
    assert (back.signal, back.spacing, back.depth_axis) == (scan.signal, scan.spacing, 0)


def test_names_reach_other_tools(tmp_path):
    mask = Labels(
        np.eye(4, dtype=int)[None], bus.Scan(np.ones((1, 4, 4))), {1: "lésion"}, {1: (1, 0, 0)}
    )
    bus.write(tmp_path / "a.seg.nrrd", mask)
    assert sitk.ReadImage(tmp_path / "a.seg.nrrd").GetMetaData("Segment0_Name") == "lésion"
    (segment,) = slicerio.read_segmentation(str(tmp_path / "a.seg.nrrd"))["segments"]
    assert (segment["labelValue"], segment["color"]) == (1, [1, 0, 0])
    bus.write(tmp_path / "a.nii.gz", mask)
    assert (tmp_path / "a.labels.txt").read_text("utf-8").endswith('1 255 0 0 1 1 1 "lésion"\n')


def test_a_spacing_changed_by_another_program_wins(tmp_path, speckle):
    image = sitk.ReadImage(bus.write(tmp_path / "a.nrrd", bus.Scan(speckle())))
    image.SetSpacing((0.1, 0.2, 0.3))
    sitk.WriteImage(image, tmp_path / "b.nrrd")
    assert bus.read(tmp_path / "b.nrrd").spacing == pytest.approx((0.3, 0.2, 0.1))


@pytest.mark.parametrize("suffix", [".nrrd", ".mha", ".nii.gz", ".tif"])
def test_a_converter_s_unit_spacing_is_not_mm(tmp_path, speckle, suffix):
    sitk.WriteImage(sitk.GetImageFromArray(speckle(dtype="u1")), tmp_path / f"a{suffix}")
    assert bus.read(tmp_path / f"a{suffix}").spacing is None


def test_units_and_spaces_become_lps_mm(tmp_path, speckle):
    values = speckle()
    header = {
        "space": "RAS",
        "space directions": np.diag([10, 20, 30]),
        "space origin": (1e3, 2e3, 3e3),
    }
    nrrd.write(
        str(tmp_path / "a.nrrd"), values, header | {"space units": ["um"] * 3}, index_order="C"
    )
    image = nibabel.Nifti1Image(
        values.T, [[10, 0, 0, 1e3], [0, 20, 0, 2e3], [0, 0, 30, 3e3], [0, 0, 0, 1]]
    )
    image.header.set_xyzt_units("micron")
    nibabel.save(image, tmp_path / "a.nii")
    for name in ("a.nrrd", "a.nii"):
        place = bus.read(tmp_path / name).affine @ (1, 1, 1, 1)
        np.testing.assert_allclose(place, (-1.01, -2.02, 3.03, 1))
    nrrd.write(str(tmp_path / "b.nrrd"), values, {"spacings": (0.1, 0.2, 0.3)}, index_order="C")
    assert bus.read(tmp_path / "b.nrrd").spacing == pytest.approx((0.3, 0.2, 0.1))


def test_tiff_has_a_voxel_size_for_imagej_and_ome(tmp_path, speckle):
    scan = bus.Scan(speckle(), spacing=(0.3, 0.2, 0.125))
    with tifffile.TiffFile(bus.write(tmp_path / "a.tif", scan)) as tiff:
        assert (tiff.imagej_metadata["spacing"], tiff.imagej_metadata["unit"]) == (0.3, "mm")
        assert tiff.pages[0].resolution == (8, 5)
    with tifffile.TiffFile(bus.write(tmp_path / "a.ome.tif", scan)) as tiff:
        assert 'PhysicalSizeX="0.125" PhysicalSizeXUnit="mm"' in tiff.ome_metadata


def test_a_cropped_flipped_mask_is_placed_by_geometry(tmp_path, oblique):
    image = oblique()
    sitk.WriteImage(image, tmp_path / "scan.mha")
    sitk.WriteImage(
        sitk.PermuteAxes((image > 40)[4:20, 15:2:-1, 1:4], (1, 0, 2)), tmp_path / "a.nrrd"
    )
    scan = bus.read(tmp_path / "scan.mha")
    expected = np.zeros(scan.shape, bool)
    expected[1:4, 3:16, 4:20] = scan.data[1:4, 3:16, 4:20] > 40
    assert bus.load(tmp_path / "a.nrrd").matches(scan)
    np.testing.assert_array_equal(bus.load(tmp_path / "a.nrrd", scan).labels, expected)
    with pytest.raises(bus.InputError, match="outside"):
        bus.load(tmp_path / "a.nrrd", bus.Scan(scan.data, spacing=0.01))


def test_masks_and_scans_that_disagree_on_calibration(tmp_path, speckle):
    labels = (speckle() > 40).astype(np.uint8)
    sitk.WriteImage(sitk.GetImageFromArray(labels)[3:, 2:, 1:], tmp_path / "crop.nrrd")
    placed = bus.load(tmp_path / "crop.nrrd", bus.Scan(speckle())).labels
    np.testing.assert_array_equal(placed[1:, 2:, 3:], labels[1:, 2:, 3:])
    calibrated = bus.Scan(speckle(), spacing=0.1)
    np.testing.assert_array_equal(Labels(labels).on(calibrated), labels)
    with pytest.raises(bus.InputError, match="another spacing"):
        Labels(labels, calibrated).on(bus.Scan(speckle(), spacing=0.2))
    with pytest.raises(bus.InputError, match="no calibration"):
        Labels(labels[1:]).on(calibrated)


@pytest.mark.parametrize("suffix", [".stl", ".ply"])
@pytest.mark.parametrize("flip", [1, -1])
def test_a_ball_s_surface_is_in_patient_mm(tmp_path, suffix, flip):
    affine = np.array([[0, 0, 0.1 * flip, 10], [0, 0.15, 0, 20], [0.2, 0, 0, 30], [0, 0, 0, 1]])
    places = np.moveaxis(np.indices((30, 40, 60)), 0, -1) @ affine[:3, :3].T + affine[:3, 3]
    centre = places[15, 20, 30] + 0.03
    ball = np.linalg.norm(places - centre, axis=-1) < 2.5
    path = bus.write(tmp_path / f"a{suffix}", ball, scan=bus.Scan(ball, affine=affine))
    mesh = trimesh.load(path)
    assert mesh.is_watertight and b"SPACE=LPS" in path.read_bytes()[:200]
    np.testing.assert_allclose(mesh.center_mass, centre, atol=0.01)
    assert mesh.volume == pytest.approx(4 / 3 * np.pi * 2.5**3, rel=0.02)
    assert mesh.area == pytest.approx(4 * np.pi * 2.5**2, rel=0.02)


def test_a_surface_needs_mm_and_keeps_thin_parts(tmp_path):
    sheet = np.zeros((5, 9, 9), bool)
    sheet[2] = True
    with pytest.raises(bus.InputError, match="spacing"):
        bus.write(tmp_path / "a.stl", sheet)
    mesh = trimesh.load(bus.write(tmp_path / "a.stl", sheet, scan=bus.Scan(sheet, spacing=1)))
    assert mesh.is_watertight and mesh.extents.max() > 8
