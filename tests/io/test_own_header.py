"""The `bayes_us` field: believed for our own voxels, and not where another program copied it."""

import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk

import napari_bayes_us as bus
from napari_bayes_us.core.labels import Labels
from napari_bayes_us.io.volume import fingerprint

VERSION_1 = (
    '{"version":1,"kind":"%s","shape":[20,30],"signal":%s,"spacing":[0.2,0.1],"depth_axis":1,'
    '"time_axis":null,"to_patient":[[0,0,0.1,0],[0,0.2,0,0],[1,0,0,0],[0,0,0,1]]%s}'
)
SQUARE = np.pad(np.ones((10, 10), np.uint8), ((5, 5), (10, 10)))


def carried_over(source, values, path):
    if path.suffix == ".nii":
        image = nibabel.load(source)
        nibabel.save(nibabel.Nifti1Image(values.T, image.affine, image.header, dtype="f4"), path)
    elif path.suffix == ".nrrd":
        nrrd.write(str(path), values.T, nrrd.read_header(str(source)))
    else:
        old, new = sitk.ReadImage(source), sitk.GetImageFromArray(values)
        new.CopyInformation(old)
        new.SetMetaData("bayes_us", old.GetMetaData("bayes_us"))
        sitk.WriteImage(new, path)
    assert b"bayes_us" in path.read_bytes()
    return path


@pytest.mark.parametrize("suffix", [".nii", ".nrrd", ".mha"])
def test_a_copy_on_other_data_is_not_believed(tmp_path, speckle, suffix):
    values, other = speckle((20, 30)), speckle((20, 30), seed=1)
    rf = bus.write(tmp_path / f"rf{suffix}", bus.Scan(values, "rf", depth_axis=1))
    assert bus.read(carried_over(rf, values, tmp_path / f"same{suffix}")).signal == "rf"
    scan = bus.read(carried_over(rf, other, tmp_path / f"other{suffix}"))
    assert scan.signal != "rf" and (scan.depth_axis, scan.spacing) == (0, None)
    mask = bus.load(carried_over(rf, SQUARE, tmp_path / f"mask{suffix}"))
    np.testing.assert_array_equal(mask.labels, SQUARE)
    labels = bus.write(tmp_path / f"labels{suffix}", SQUARE)
    scan = bus.read(carried_over(labels, other, tmp_path / f"scan{suffix}"))
    with pytest.raises(bus.InputError, match="never replaced"):
        bus.write(scan.source, SQUARE)


def version_1(path, values, *fields):
    np.save(path, values)
    path.write_bytes(path.read_bytes() + f"bayes_us={VERSION_1 % fields}".encode())
    return path


def test_version_1_opens_whole_and_is_checked_by_the_values(tmp_path, speckle):
    path, rf = tmp_path / "a.npy", speckle((20, 30)) - 35
    scan = bus.read(version_1(path, rf, "scan", '"rf"', ""))
    assert (scan.signal, scan.spacing, scan.depth_axis, scan.notes) == ("rf", (0.2, 0.1), 1, ())
    assert "no negative" in bus.read(version_1(path, abs(rf), "scan", '"rf"', "")).notes[0]
    assert bus.load(version_1(path, SQUARE, "scan", '"rf"', "")).values() == [1]
    legend = ',"names":{"1":"cyst"},"colours":{"1":[1,0,0]}'
    mask = bus.load(version_1(path, SQUARE, "mask", "null", legend))
    assert (mask.names, mask.colours, mask.spacing) == ({1: "cyst"}, {1: (1, 0, 0)}, (0.2, 0.1))
    assert bus.read(version_1(path, speckle((20, 30), "u1"), "mask", "null", legend)).ndim == 2


def test_the_fingerprint_of_stored_files_never_changes():
    assert fingerprint(np.arange(60000).reshape(200, 300)) == 2772566652
    assert fingerprint(np.broadcast_to(np.arange(3000.0), (3000, 3000))) == 1277433088


@pytest.mark.parametrize("suffix", [".seg.nrrd", ".nii.gz", ".mha", ".tif", ".png", ".npy"])
def test_notes_and_the_pixel_s_shape_travel_with_labels(tmp_path, suffix):
    mask = Labels(SQUARE, bus.Scan(SQUARE, aspect=2), notes=("Not converged.",))
    back = bus.load(bus.write(tmp_path / f"a{suffix}", mask))
    assert (back.notes, back.spacing, back.scan.steps) == (mask.notes, None, (2, 1))
