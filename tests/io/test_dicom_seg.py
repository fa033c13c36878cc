from dataclasses import replace

import highdicom
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.sr.codedict import codes

import napari_bayes_us as bus
from napari_bayes_us.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:A DICOM SEG refers")
SHAPE = (5, 21, 27)  # a frame is no whole number of bytes
NAMES, COLOURS = {2: "lésion", 7: "vein"}, {2: (1.0, 0.2, 0.0), 7: (0.0, 0.4, 1.0)}


def save(path, pixels, **fields):
    dataset = Dataset()
    dataset.SOPClassUID, dataset.Modality = uid.UltrasoundImageStorage, "US"
    dataset.set_pixel_data(pixels, "MONOCHROME2", 8)
    dataset.update(
        dict.fromkeys(("PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID"), "")
        | {"SpecificCharacterSet": "ISO_IR 100", "PatientName": "Müller^Ann", "PatientID": "42"}
        | {"StudyDate": "", "StudyTime": "", "PixelSpacing": [0.3, 0.2]}
        | {"StudyInstanceUID": "1.2", "SeriesInstanceUID": "1.2.3"}
        | fields
    )
    dataset.save_as(path, enforce_file_format=True)
    return path


def source(folder, kind):
    pixels = np.random.default_rng(0).integers(1, 255, SHAPE, np.uint8)
    if kind == "image":
        return save(folder / "us.dcm", pixels[0])
    if kind == "loop":
        multiframe = uid.UltrasoundMultiFrameImageStorage
        return save(folder / "us.dcm", pixels, SOPClassUID=multiframe, FrameTime=30)
    (folder / "us").mkdir()
    for index, plane in enumerate(pixels):  # oblique, and named against the order of the slices
        save(
            folder / "us" / f"{9 - index}.dcm", plane, FrameOfReferenceUID="1.2.4",
            ImageOrientationPatient=[1, 0, 0, 0, 0.8, 0.6], SliceThickness=1,
            ImagePositionPatient=[3, round(4 - 0.9 * index, 3), round(5 + 1.2 * index, 3)],
        )  # fmt: skip
    return folder / "us"


def drawn(scan):
    labels = np.zeros(SHAPE, np.uint8)
    labels[1, 2:9, 3:20], labels[3, 4:11, 1:9], labels[1, 15:, 22:] = 2, 2, 7
    return bus.Labels(labels if scan.ndim == 3 else labels[1], scan, NAMES, COLOURS)


def stripped(path):
    """As another program would have written it."""
    dataset = pydicom.dcmread(path)
    dataset.remove_private_tags()
    dataset.save_as(path)
    return path


@pytest.mark.parametrize("kind", ["image", "loop", "volume"])
def test_a_round_trip_keeps_voxels_names_colours_and_geometry(tmp_path, kind):
    scan = bus.read(source(tmp_path, kind))
    mask = drawn(scan)
    with pytest.warns(UserWarning, match="patient's name"):
        path = bus.write(tmp_path / "a.seg.dcm", mask)
    for loaded in (bus.load(path), bus.load(path, scan)):
        np.testing.assert_array_equal(loaded.labels, mask.labels)
        assert (loaded.names, loaded.colours) == (NAMES, COLOURS)
        np.testing.assert_allclose(loaded.scan.to_patient, scan.to_patient)
        assert loaded.scan.time_axis == scan.time_axis
    standard = bus.load(stripped(path), scan)
    np.testing.assert_array_equal(np.array([0, 2, 7])[standard.labels], mask.labels)
    assert standard.names == {1: "lésion", 2: "vein"}
    assert standard.colours[2] == pytest.approx(COLOURS[7], abs=0.01)
    assert str(pydicom.dcmread(path).PatientName) == "Müller^Ann"


@pytest.mark.parametrize("kind", ["image", "loop", "volume"])
def test_highdicom_finds_each_segment_on_its_source_frame(tmp_path, kind):
    place = source(tmp_path, kind)
    mask = drawn(bus.read(place))
    seg = highdicom.seg.segread(bus.write(tmp_path / "a.seg.dcm", mask))
    files = sorted(place.iterdir(), reverse=True) if kind == "volume" else [place]
    uids = [pydicom.dcmread(file).SOPInstanceUID for file in files]
    how = {"combine_segments": True, "assert_missing_frames_are_empty": True}
    if kind == "loop":
        found = seg.get_pixels_by_source_frame(uids[0], range(1, 6), **how)
    else:
        found = seg.get_pixels_by_source_instance(uids, **how)
    np.testing.assert_array_equal(np.array([0, 2, 7])[found].squeeze(), mask.labels)
    if kind == "volume":  # and by position alone
        volume = seg.get_volume(combine_segments=True)
        theirs = volume.map_indices_to_reference(np.argwhere(volume.array == 1))
        ours = np.argwhere(mask.labels == 2) @ mask.scan.voxel_edges + mask.scan.affine[:3, 3]
        np.testing.assert_allclose(np.sort(theirs, axis=0), np.sort(ours, axis=0), atol=1e-4)


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_highdicoms_own_files_open_in_the_right_place(tmp_path, kind):
    folder = source(tmp_path, "volume")
    scan, images = bus.read(folder), [pydicom.dcmread(x) for x in sorted(folder.iterdir())[::-1]]
    labels = np.searchsorted([0, 2, 7], drawn(scan).labels).astype(np.uint8)
    described = [
        highdicom.seg.SegmentDescription(n, name, codes.SCT.Tissue, codes.SCT.Tissue, "MANUAL")
        for n, name in enumerate(NAMES.values(), 1)
    ]
    seg = highdicom.seg.Segmentation(
        images, labels, kind, described, "1.5", 2, "1.6", 1, "maker", "model", "1", "0"
    )
    seg.save_as(path := folder / "theirs.dcm")
    np.testing.assert_array_equal(bus.load(path, scan).labels, labels)
    np.testing.assert_array_equal(bus.load(path).on(scan).labels, labels)
    assert bus.read(folder).shape == SHAPE  # a SEG among the slices is no second series
    with pytest.raises(bus.InputError, match="holds labels"):
        bus.read(path)


def test_an_enhanced_volume_with_no_place_in_the_patient_is_cited_frame_by_frame(tmp_path):
    def groups(**items):
        holder = Dataset()
        for name, fields in items.items():
            setattr(holder, name, [item := Dataset()])
            item.update(fields)
        return holder

    pixels, heights = np.random.default_rng(0).integers(1, 255, SHAPE, np.uint8), (2, 0, 4, 1, 3)
    place = save(
        tmp_path / "us.dcm", pixels, SOPClassUID=uid.EnhancedUSVolumeStorage,
        PerFrameFunctionalGroupsSequence=[
            groups(PlanePositionVolumeSequence={"ImagePositionVolume": [0, 0, z]}) for z in heights
        ],
    )  # fmt: skip
    mask = drawn(scan := bus.read(place))
    path = bus.write(tmp_path / "a.seg.dcm", mask)
    assert bus.load(path).spacing == scan.spacing == (1, 0.3, 0.2)
    found = highdicom.seg.segread(path).get_pixels_by_source_frame(
        pydicom.dcmread(place).SOPInstanceUID, [4], combine_segments=True
    )
    np.testing.assert_array_equal(found[0] > 0, mask.labels[1] > 0)
    np.testing.assert_array_equal(bus.load(stripped(path), scan).labels > 0, mask.labels > 0)


def test_overlapping_segments_keep_their_layers(tmp_path):
    scan = bus.read(source(tmp_path, "loop"))
    over = bus.Labels(np.roll(drawn(scan).labels == 2, 3, -1), scan, {1: "halo"})
    path = bus.write(tmp_path / "a.seg.dcm", replace(drawn(scan), overlaps=(over,)))
    for loaded in (bus.load(path), bus.load(stripped(path), scan)):
        np.testing.assert_array_equal(loaded.overlaps[0].labels > 0, over.labels)
        assert list(loaded.overlaps[0].names.values()) == ["halo"]


def test_the_right_image_of_an_exam_is_cited_and_an_empty_mask_is_kept(tmp_path):
    rng = np.random.default_rng(0)
    for number in (1, 2):
        pixels = rng.integers(1, 255, SHAPE[1:], np.uint8)
        save(tmp_path / f"{number}.dcm", pixels, SeriesInstanceUID=f"1.2.{number}")
    scan = bus.read(tmp_path, variable="1")
    path = bus.write(tmp_path / "a.seg.dcm", np.zeros(scan.shape, np.uint8), scan=scan)
    assert pydicom.dcmread(path).ReferencedSeriesSequence[0].SeriesInstanceUID == "1.2.2"
    assert not bus.load(path).labels.any()


def test_it_is_refused_without_the_very_images_and_never_replaces_one(tmp_path):
    scan = bus.read(source(tmp_path, "image"))
    copy = bus.read(bus.write(tmp_path / "us.nrrd", scan))
    for other in (copy, replace(scan, data=scan.data[::-1]), None):
        with pytest.raises(bus.InputError, match="drawn on"):
            bus.write(tmp_path / "a.seg.dcm", drawn(scan).labels, scan=other)
    with pytest.raises(bus.InputError, match=r"\.seg\.dcm"):
        bus.write(tmp_path / "a.dcm", drawn(scan))
    with pytest.raises(bus.InputError, match="only labels"):
        bus.write(tmp_path / "a.seg.dcm", scan)
    with pytest.raises(bus.InputError, match="never replaced"):
        bus.write(save(tmp_path / "b.seg.dcm", scan.data), drawn(scan))


@pytest.mark.filterwarnings("error:The string")  # highdicom's warning, with the patient's name
def test_public_files_take_a_seg_from_the_command(tmp_path, data):
    for name in ("OBXXXX1A_rle_2frame.dcm", "color-pl.dcm"):
        scan = bus.read(place := data / "formats" / "dicom" / name)
        mask = bus.write(tmp_path / f"{name}.nrrd", scan.data > 100, scan=scan)
        seg = tmp_path / f"{name}.seg.dcm"
        assert main(["convert", str(mask), str(seg), "--scan", str(place)]) == 0
        np.testing.assert_array_equal(bus.load(seg).labels, scan.data > 100)
        theirs = sitk.GetArrayFromImage(sitk.ReadImage(seg)).squeeze()
        np.testing.assert_array_equal(theirs > 0, scan.data > 100)
