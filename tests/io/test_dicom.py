import dask.array as da
import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.fileset import FileSet

import napari_bayes_us as bus
from napari_bayes_us.cli import main
from napari_bayes_us.io.registry import WRITE_SUFFIXES, is_scan_file

MARKER = "Zzyzx"


def item(**fields):
    dataset = Dataset()
    dataset.update(fields)
    return dataset


def region(x0, y0, x1, y1, dx=0.02, dy=0.03, form=1, kind=1, units=3):
    return item(
        RegionSpatialFormat=form, RegionDataType=kind, PhysicalDeltaX=dx, PhysicalDeltaY=dy,
        RegionLocationMinX0=x0, RegionLocationMinY0=y0, RegionLocationMaxX1=x1,
        RegionLocationMaxY1=y1, PhysicalUnitsXDirection=units, PhysicalUnitsYDirection=units,
    )  # fmt: skip


def save(path, pixels, photometric="MONOCHROME2", change=None, **fields):
    dataset = item(
        SOPClassUID=uid.UltrasoundImageStorage, Modality="US", SeriesInstanceUID="1.2.3",
        PatientName=f"{MARKER}^Ann", PatientID=f"{MARKER}42",
    )  # fmt: skip
    dataset.set_pixel_data(pixels, photometric, 8 * pixels.itemsize)
    dataset.update(fields)
    if change:
        change(dataset)
    dataset.save_as(path, enforce_file_format=True)
    return path


def enhanced(path, pixels, heights, **fields):
    shared = item(
        PixelMeasuresSequence=[item(PixelSpacing=[0.3, 0.2])],
        PlaneOrientationVolumeSequence=[item(ImageOrientationVolume=[1, 0, 0, 0, 1, 0])],
    )
    frames = [
        item(PlanePositionVolumeSequence=[item(ImagePositionVolume=[1, 2, z])]) for z in heights
    ]
    return save(
        path, pixels, SOPClassUID=uid.EnhancedUSVolumeStorage,
        SharedFunctionalGroupsSequence=[shared], PerFrameFunctionalGroupsSequence=frames, **fields,
    )  # fmt: skip


@pytest.fixture
def pixels(speckle):
    return speckle(dtype="u1") + 1


@pytest.mark.parametrize("name", ["IM0001", "a b é.DCM", "1.2.840.77"])
def test_rows_take_delta_y(tmp_path, pixels, name):
    scan = bus.read(
        save(tmp_path / name, pixels[0], SequenceOfUltrasoundRegions=[region(2, 1, 30, 20)])
    )
    assert scan.spacing == pytest.approx((0.3, 0.2))
    np.testing.assert_array_equal(scan.data, pixels[0])
    assert scan.valid[1:, 2:].all() and scan.valid.sum() == 19 * 28


@pytest.mark.parametrize(
    "fields",
    [
        {"SequenceOfUltrasoundRegions": [region(0, 0, 59, 39)]},
        {"SequenceOfUltrasoundRegions": [region(0, 0, 29, 19, form=2)]},
        {"SequenceOfUltrasoundRegions": [region(0, 0, 29, 19, units=0)]},
        {"PixelSpacing": [1, 1]},
    ],
)
def test_no_mm_are_invented(tmp_path, pixels, fields):
    assert bus.read(save(tmp_path / "a.dcm", pixels[0], **fields)).spacing is None


def test_a_pane_of_another_scale_is_not_valid_and_a_black_lesion_is(tmp_path, speckle):
    picture = speckle((60, 90), "u1") + 1
    picture[20:40, 20:40] = 0
    panes = [region(60, 0, 89, 59, 0.01, 0.01), region(0, 0, 59, 59)]
    scan = bus.read(save(tmp_path / "a.dcm", picture, SequenceOfUltrasoundRegions=panes))
    assert scan.spacing == pytest.approx((0.3, 0.2))
    assert scan.valid[:, :60].all() and not scan.valid[:, 60:].any()


def test_frames_are_time_until_a_step_is_given(tmp_path, pixels):
    regions = [region(0, 0, 29, 19)]
    path = save(tmp_path / "a.dcm", pixels, FrameTime=33, SequenceOfUltrasoundRegions=regions)
    assert bus.read(path).spacing == pytest.approx((None, 0.3, 0.2))
    assert bus.read(path, spacing=(0.5, 0.5)).time_axis == 0
    sweep = bus.read(path, spacing=(2, 0.3, 0.2))
    assert sweep.time_axis is None and sweep.affine[2, 0] == 2


def test_white_is_zero_and_grey_as_rgb(tmp_path, pixels):
    inverted = bus.read(save(tmp_path / "a.dcm", 255 - pixels[0], "MONOCHROME1"))
    coloured = bus.read(save(tmp_path / "b.dcm", np.repeat(pixels[..., None], 3, -1), "RGB"))
    np.testing.assert_array_equal(inverted.data, pixels[0], strict=True)
    np.testing.assert_array_equal(coloured.data, pixels)


def test_enhanced_volume(tmp_path, pixels):
    order = [3, 0, 4, 1, 2]
    scan = bus.read(enhanced(tmp_path / "a.dcm", pixels[order], [5 + 0.7 * k for k in order]))
    np.testing.assert_array_equal(scan.data, pixels)
    np.testing.assert_allclose(scan.affine @ (1, 1, 1, 1), (1.2, 2.3, 5.7, 1))
    assert scan.time_axis is None and scan.spacing == pytest.approx((0.7, 0.3, 0.2))


def test_enhanced_volumes_in_time(tmp_path, pixels):
    path = enhanced(tmp_path / "a.dcm", pixels[:4], [0, 0.5, 0, 0.5])
    with pytest.raises(bus.InputError, match="series of 2 volumes"):
        bus.read(path)
    scan = bus.read(path, variable="1")
    np.testing.assert_array_equal(scan.data, pixels[2:4])
    assert scan.spacing == pytest.approx((0.5, 0.3, 0.2))


def series(folder, pixels, numbers):
    for number in numbers:
        position = [1 + 0.8 * 0.5 * number, 2 - 0.6 * 0.5 * number, 3]
        save(
            folder / f"I{7 * number % 5}", pixels[number], PixelSpacing=[0.3, 0.2],
            ImageOrientationPatient=[0.6, 0.8, 0, 0, 0, 1], ImagePositionPatient=position,
        )  # fmt: skip


def test_a_folder_agrees_with_simpleitk(tmp_path, pixels):
    series(tmp_path, pixels, range(5))
    scan = bus.read(tmp_path)
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path)))
    np.testing.assert_array_equal(scan.data, sitk.GetArrayFromImage(image))
    np.testing.assert_allclose(
        (scan.affine @ (4, 0, 0, 1))[:3], image.TransformIndexToPhysicalPoint((0, 0, 4))
    )
    np.testing.assert_allclose(scan.affine[:3, 1:3], [[0, 0.12], [0, 0.16], [0.3, 0]])


def test_a_missing_slice_gives_no_volume_and_series_are_kept_apart(tmp_path, pixels):
    series(tmp_path, pixels, [0, 1, 3, 4])
    assert bus.read(tmp_path).spacing[0] is None
    save(tmp_path / "other", pixels[2], SeriesInstanceUID="1.2.4")
    with pytest.raises(bus.InputError, match="several series"):
        bus.read(tmp_path)
    np.testing.assert_array_equal(bus.read(tmp_path, variable="1").data, pixels[2])


def test_large_files_and_folders_open_lazily(tmp_path, pixels, everything_is_large):
    (tmp_path / "series").mkdir()
    series(tmp_path / "series", pixels, range(5))
    packed = save(
        tmp_path / "b.dcm", pixels, change=lambda dataset: dataset.compress(uid.RLELossless)
    )
    for path in (save(tmp_path / "a.dcm", pixels), packed, tmp_path / "series"):
        data = bus.read(path).data
        assert isinstance(data, da.Array)
        np.testing.assert_array_equal(data, pixels)
        np.testing.assert_array_equal(data[3, 2:5], pixels[3, 2:5])


@pytest.mark.parametrize(
    ("group", "creator", "size"), [(0x7FE1, "KRETZ_US", 64), (0x200D, "Any", 10**5)]
)
def test_a_private_volume_is_not_replaced_by_its_preview(tmp_path, pixels, group, creator, size):
    def hide(dataset):
        dataset.private_block(group, creator, create=True).add_new(1, "OB", bytes(size))

    path = save(tmp_path / "a.dcm", pixels[0], change=hide)
    with pytest.raises(bus.InputError, match="SlicerHeart"):
        bus.read(path)
    assert bus.read(path, variable="preview").shape == (20, 30)


def test_truncated_and_impossible_files(tmp_path, pixels):
    whole = save(tmp_path / "a.dcm", pixels).read_bytes()
    for keep in (140, 600, len(whole) - 100):
        (tmp_path / "cut.dcm").write_bytes(whole[:keep])
        with pytest.raises(bus.InputError, match=r"cut\.dcm.*truncated"):
            bus.read(tmp_path / "cut.dcm")
    with pytest.raises(bus.InputError, match=r"huge\.dcm.*size"):
        bus.read(save(tmp_path / "huge.dcm", pixels, Rows=60000, Columns=60000))


def test_a_banner_that_names_the_patient_is_blanked(tmp_path, pixels):
    fields = {"BurnedInAnnotation": "YES", "SequenceOfUltrasoundRegions": [region(0, 6, 29, 19)]}
    scan = bus.read(save(tmp_path / "a.dcm", pixels, **fields))
    assert not scan.data[:, :6].any() and np.array_equal(scan.data[:, 6:], pixels[:, 6:])


def test_the_patient_reaches_no_output(tmp_path, pixels, capsys):
    import gzip

    source = enhanced(tmp_path / f"{MARKER}.dcm", pixels, np.arange(5) / 2)
    scan, out = bus.read(source), tmp_path / "out"
    out.mkdir()
    for suffix in set(WRITE_SUFFIXES) - {".png", ".seg.dcm"}:
        bus.write(out / f"labels{suffix}", scan.data > 50, scan=scan)
        if suffix not in (".seg.nrrd", ".stl", ".ply", ".csv"):
            assert main(["convert", str(source), str(out / f"scan{suffix}")]) == 0
    assert main(["info", str(source)]) == 0 and MARKER not in capsys.readouterr().out
    files = [path for path in out.rglob("*") if path.is_file()]
    assert len(files) > 30
    for path in files:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        assert MARKER.lower().encode() not in content.lower() + bytes(path).lower()


@pytest.mark.parametrize("flags", [0, 1])
def test_graphics_over_the_frame_hide_no_tissue(tmp_path, speckle, flags):
    picture = np.pad(speckle((80, 120), "u1") + 20, ((30, 10), (20, 20)))
    graphics = region(0, 0, 159, 119, form=5, kind=0, units=0)
    graphics.RegionFlags = flags
    regions = [graphics, region(20, 30, 139, 109)]
    scan = bus.read(save(tmp_path / "a.dcm", picture, SequenceOfUltrasoundRegions=regions))
    np.testing.assert_array_equal(scan.valid, picture > 0)


def test_the_reference_pixel_is_the_probe_s_face(tmp_path, pixels):
    pane = region(4, 2, 29, 19)
    pane.update(
        {"ReferencePixelX0": 10, "ReferencePixelY0": 5, "ReferencePixelPhysicalValueY": 0.06}
    )
    scan = bus.read(save(tmp_path / "a.dcm", pixels[0], SequenceOfUltrasoundRegions=[pane]))
    np.testing.assert_allclose(scan.probe.faces, [(5, 14)])


def test_pixel_aspect_ratio_gives_shape_but_no_mm(tmp_path, pixels):
    scan = bus.read(save(tmp_path / "a.dcm", pixels[0], PixelAspectRatio=[2, 1]))
    area = bus.measure(np.ones(scan.shape, bool), scan=scan)["area"]
    assert (scan.spacing, scan.steps, area.value) == (None, (2, 1), 1200) and "mm" not in area.unit


def per_frame(name, values):
    def change(dataset):
        for frame, fields in zip(dataset.PerFrameFunctionalGroupsSequence, values, strict=True):
            setattr(frame, name, [item(**fields)])

    return change


@pytest.mark.parametrize(
    ("group", "fields"),
    [
        ("FrameContentSequence", lambda time: {"DimensionIndexValues": [time + 1, 1, 1]}),
        ("FrameContentSequence", lambda time: {"TemporalPositionIndex": time + 1}),
        ("TemporalPositionSequence", lambda time: {"TemporalPositionTimeOffset": time / 10}),
    ],
)
def test_each_frame_s_time_counts(tmp_path, pixels, group, fields):
    change = per_frame(group, [fields(time) for time in (1, 0, 0, 1)])
    path = enhanced(tmp_path / "a.dcm", pixels[:4], [0, 0, 0.5, 0.7], change=change)
    for variable, frames, step in (("0", [1, 2], 0.5), ("1", [0, 3], 0.7)):
        scan = bus.read(path, variable=variable)
        np.testing.assert_array_equal(scan.data, pixels[frames])
        assert scan.spacing[0] == pytest.approx(step)
    loop = bus.read(enhanced(tmp_path / "b.dcm", pixels[:4], [0] * 4, change=change))
    np.testing.assert_array_equal(loop.data, pixels[[1, 2, 0, 3]])


def test_each_frame_s_scale_and_tilt_count(tmp_path, pixels):
    heights, angles = np.arange(5) / 2, [0, 0, 0.1, 0, 0]
    scales = [{"PixelSpacing": [0.3 + angle, 0.2]} for angle in angles]
    path = enhanced(
        tmp_path / "a", pixels, heights, change=per_frame("PixelMeasuresSequence", scales)
    )
    assert bus.read(path).spacing is None
    tilts = [[1, 0, 0, 0, round(np.cos(angle), 6), round(np.sin(angle), 6)] for angle in angles]
    change = per_frame(
        "PlaneOrientationVolumeSequence", [{"ImageOrientationVolume": t} for t in tilts]
    )
    (folder := tmp_path / "series").mkdir()
    for number, tilt in enumerate(tilts):
        save(
            folder / f"{number}", pixels[number], PixelSpacing=[0.3, 0.2],
            ImageOrientationPatient=tilt, ImagePositionPatient=[0, 0, heights[number]],
        )  # fmt: skip
    for path in (enhanced(tmp_path / "b", pixels, heights, change=change), folder):
        scan = bus.read(path)
        assert scan.spacing == pytest.approx((None, 0.3, 0.2)) and "not parallel" in scan.notes[0]
    save(folder / "2", pixels[2], PixelSpacing=[0.4, 0.2])
    with pytest.raises(bus.InputError, match="no one volume"):
        bus.read(folder)
    assert bus.read(folder, variable="0.2").spacing == pytest.approx((0.4, 0.2))


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_qlab_s_cartesian_export(tmp_path, speckle, syntax):
    values = speckle((2, 6, 40, 50), "u1")

    def export(dataset):
        dataset.file_meta.TransferSyntaxUID = syntax
        block = dataset.private_block(0x3001, "Philips3D", create=True)
        block.add_new(1, "UL", 6)
        block.add_new(3, "FD", 0.05)

    path = save(
        tmp_path / "a.dcm", values.reshape(12, 40, 50), change=export, NumberOfFrames=2,
        SOPClassUID="1.2.840.113543.6.6.1.3.10002", PhysicalDeltaX=0.03, PhysicalDeltaY=0.02,
        PhysicalUnitsXDirection=3, PhysicalUnitsYDirection=3,
    )  # fmt: skip
    scan = bus.read(path, variable="1")
    np.testing.assert_array_equal(scan.data, values[1])
    assert scan.spacing == pytest.approx((0.5, 0.2, 0.3))


def test_a_scanner_s_medium(tmp_path, pixels):
    medium, usb = FileSet(), tmp_path / "usb"
    exam = {"StudyDate": "20200101", "StudyTime": "12", "StudyID": "1", "StudyInstanceUID": "1.2"}
    for number, values in enumerate((pixels[0], pixels), 1):
        medium.add(
            save(tmp_path / f"{number}", values, SeriesNumber=1, InstanceNumber=number, **exam)
        )
    medium.write(usb)
    report = item(SOPClassUID=uid.ComprehensiveSRStorage, SOPInstanceUID="1.2.9")
    report.save_as(usb / "report.dcm", enforce_file_format=True, implicit_vr=True)
    for path in (usb, usb / "DICOMDIR"):
        with pytest.raises(bus.InputError, match=r"0\.0 \(20 × 30\), 0\.1 \(5 frames"):
            bus.read(path)
        np.testing.assert_array_equal(bus.read(path, variable="0.1").data, pixels)
    with pytest.raises(bus.InputError, match=r"no pixels \(Comprehensive SR"):
        bus.read(usb / "report.dcm")
    (usb / "cut").write_bytes((tmp_path / "1").read_bytes()[:400])
    found = sorted(path.name for path in usb.rglob("*") if is_scan_file(path))
    assert found == ["IM000000", "IM000001", "cut"]


def test_a_missing_decoder_is_no_damage(tmp_path, pixels):
    def pack(dataset):
        dataset.compress(uid.RLELossless)
        dataset.file_meta.TransferSyntaxUID = uid.MPEG4HP41

    with pytest.raises(bus.InputError, match="no decoder for its compression, MPEG-4"):
        bus.read(save(tmp_path / "a.dcm", pixels, change=pack))
