"""Every public file, against a reader that shares no code with ours."""

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import slicerio
from PIL import Image
from pydicom.pixels import apply_color_lut

import napari_bayes_us as bus

LUMA = np.array([0.299, 0.587, 0.114])


def itk(path):
    image = sitk.ReadImage(path)
    values = sitk.GetArrayFromImage(image)
    return image, values[..., :3] @ LUMA if image.GetNumberOfComponentsPerPixel() > 1 else values


@pytest.mark.parametrize(
    "name",
    [
        "scans/MouseLiverRF.mha",
        "scans/MouseLiverB.mha",
        "scans/SpinePhantomFreehandReconstructed.mha",
        "formats/nrrd/BallBinary30x30x30.nhdr",
        "formats/nrrd/BallBinary30x30x30_gz.nrrd",
        "formats/nrrd/BallBinary30x30x30.nii.gz",
    ],
)
def test_calibrated_volumes(data, name):
    scan, (image, values) = bus.read(data / name), itk(data / name)
    np.testing.assert_array_equal(scan.data, values)
    np.testing.assert_allclose(scan.spacing, image.GetSpacing()[::-1])
    corner = image.TransformIndexToPhysicalPoint((7, 5, 3))
    np.testing.assert_allclose((scan.affine @ (3, 5, 7, 1))[:3], corner, atol=1e-9)
    assert scan.time_axis is None


@pytest.mark.parametrize(
    "name",
    [
        "scans/BkCurvilinearScanConvertedData.igs.mha",
        "scans/native_res_skin.png",
        "formats/case001.png",
        "formats/plus/ColorNrrdSample.igs.nrrd",
        "formats/plus/UltrasonixFrame5Baseline.tiff",
        "formats/dicom/US1_J2KR.dcm",
        "formats/dicom/color-pl.dcm",
    ],
)
def test_pictures_have_no_calibration(data, name):
    scan = bus.read(data / name)
    assert (scan.ndim, scan.signal, scan.spacing) == (2, "display", None)
    expected = itk(data / name)[1].squeeze() / (257 if name.endswith("tiff") else 1)  # a palette
    np.testing.assert_allclose(scan.data, expected, atol=0.51)


def test_plus_twins_are_the_same_frames_in_time(data):
    stem = data / "formats/plus/NwirePhantomFreehand.igs"
    expected = itk(f"{stem}.mha")[1]
    for scan in (bus.read(f"{stem}.mha"), bus.read(f"{stem}.nrrd")):
        assert (scan.time_axis, scan.spacing, scan.depth_axis) == (0, None, 1)
        assert np.array_equal(scan.data, expected)


def test_bk_lines_are_complex(data):
    scan = bus.read(data / "scans/BkCurvilinearRfData.igs.mhd")
    pairs = np.fromfile(data / "scans/BkCurvilinearRfData.raw", "<i2").reshape(358, 1740, 2)
    assert (scan.signal, scan.depth_axis, scan.spacing) == ("iq", 1, None)
    np.testing.assert_array_equal(scan.data, pairs @ (1, 1j))


def test_rf_is_recognised_and_its_labels_keep_the_geometry(data, tmp_path):
    scan = bus.read(data / "scans/MouseLiverRF.mha")
    assert (scan.signal, scan.depth_axis) == ("rf", 2) and "RF" in scan.notes[0]
    saved = sitk.ReadImage(bus.write(tmp_path / "labels.seg.nrrd", scan.data > 0, scan=scan))
    source = sitk.ReadImage(data / "scans/MouseLiverRF.mha")
    for part in ("Size", "Spacing", "Origin", "Direction"):
        assert getattr(saved, f"Get{part}")() == getattr(source, f"Get{part}")()


@pytest.mark.parametrize(
    ("name", "shape", "step"),
    [
        ("OBXXXX1A", (600, 800), 0.26229),
        ("OBXXXX1A_rle_2frame", (2, 600, 800), 0.26229),
        ("gdcm-US-ALOKA-16", (480, 640), 0.38265),
        ("JPGLosslessP14SV1_1s_1f_8b", (768, 1024), 0.25477),
        ("examples_ybr_color", (30, 240, 320), None),
    ],
)
def test_dicom_regions_and_colours(data, name, shape, step):
    path = data / f"formats/dicom/{name}.dcm"
    scan, dataset = bus.read(path), pydicom.dcmread(path)
    assert (scan.shape, scan.time_axis) == (shape, 0 if len(shape) == 3 else None)
    assert scan.spacing == (step and pytest.approx((None, step, step)[-len(shape) :], abs=1e-5))
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        expected = apply_color_lut(dataset.pixel_array, dataset) @ LUMA / 256
        np.testing.assert_allclose(scan.data, expected, atol=1.5)
    else:  # JPEG decoders round differently
        assert np.abs(scan.data - itk(path)[1].squeeze()).mean() < 0.5


def test_bars_traces_and_text_are_not_tissue(data):
    valid = bus.read(data / "formats/dicom/gdcm-US-ALOKA-16.dcm").valid
    assert valid[200, 180] and valid[200, 490]  # both panes
    assert not valid[40:104, 32:64].any() and not valid[416:].any() and not valid[:24].any()
    valid = bus.read(data / "formats/dicom/OBXXXX1A.dcm").valid
    assert valid[250, 460] and not valid[519:].any() and not valid[:, :120].any()


@pytest.mark.parametrize("name", ["Segmentation", "SegmentationOverlapping"])
def test_slicer_segmentations_survive_a_round_trip(data, tmp_path, name):
    path = data / f"formats/nrrd/{name}.seg.nrrd"
    mask = bus.load(path)
    for file in (path, bus.write(tmp_path / "again.seg.nrrd", mask)):
        theirs, layers = slicerio.read_segmentation(str(file)), (mask, *mask.overlaps)
        planes = theirs["voxels"].reshape(-1, 128, 128, 34)
        assert len(theirs["segments"]) == sum(len(layer.names) for layer in layers) > 6
        np.testing.assert_array_equal([layer.labels.T for layer in layers], planes)
        np.testing.assert_allclose(theirs["ijkToLPS"], mask.scan.affine[:, [2, 1, 0, 3]])
        for segment in theirs["segments"]:
            layer, value = layers[segment["layer"]], segment["labelValue"]
            assert (layer.names[value], list(layer.colours[value])) == (
                segment["name"],
                segment["color"],
            )
        assert theirs["segments"][0]["terminology"]["type"][2] == "Rib"


def test_breast_images_and_masks(data):
    for path in sorted((data / "breast").glob("case???.png"))[::10]:
        np.testing.assert_array_equal(bus.read(path).data, itk(path)[1])
        mask = path.with_stem(f"{path.stem}_tumor")
        np.testing.assert_array_equal(bus.load(mask).labels, itk(mask)[1] > 0)
    published = bus.load(data / "formats/case001_tumor.png").labels
    np.testing.assert_array_equal(published, Image.open(data / "breast/case001_tumor.png"))
