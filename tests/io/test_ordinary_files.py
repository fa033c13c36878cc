"""Files that other programs write every day, and errors that name their true cause."""

import os
import struct

import h5py
import hdf5storage
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from PIL import Image
from scipy.io import savemat

import napari_bayes_us as bus
from napari_bayes_us.core.labels import Labels
from napari_bayes_us.io import interpret, voxels
from napari_bayes_us.io import registry as known
from napari_bayes_us.io.files import open_any


@pytest.mark.parametrize(
    "lines",
    [
        "data file: s%02d.raw 0 3 1",
        "data file: s%02d.raw 3 0 -1 2",
        "data file: LIST\ns00.raw\ns01.raw\ns02.raw\ns03.raw",
        "data file: LIST 3\nhalf0.raw\nhalf1.raw",
        "space: RAS\nspace directions: (1, 0, 0) ( 0, 2, 0) (0, 0, 3)\ndata file: all of it.raw",
    ],
)
def test_nrrd_headers_agree_with_simpleitk(tmp_path, speckle, lines):
    values, path = speckle((4, 20, 30), "u1"), tmp_path / "a.nhdr"
    values.tofile(tmp_path / "all of it.raw")
    for number, plane in enumerate(values):
        plane.tofile(tmp_path / f"s{number:02}.raw")
        values[2 * number : 2 * number + 2].tofile(tmp_path / f"half{number}.raw")
    path.write_text(
        f"NRRD0004\ntype: uchar\nencoding: raw\ndimension: 3\nsizes: 30 20 4\n{lines}\n"
    )
    np.testing.assert_array_equal(bus.read(path).data, sitk.GetArrayFromImage(sitk.ReadImage(path)))
    header, *files = known.files_of(path)
    assert header == path and sum(file.stat().st_size for file in files) == values.size
    files[-1].unlink()
    with pytest.raises(bus.InputError, match=f"{files[-1].name} is missing"):
        bus.read(path)


def test_a_mat_file_with_a_string(tmp_path, speckle):
    def element(kind, payload):
        return struct.pack("<II", kind, len(payload)) + payload + bytes(-len(payload) % 8)

    def matrix(kind, *parts):
        return element(14, element(6, struct.pack("<II", kind, 0)) + b"".join(parts))

    path = tmp_path / "a.mat"
    savemat(path, {"image": speckle()})
    handle = matrix(
        13, element(5, struct.pack("<ii", 6, 1)), element(1, b""), element(6, bytes(24))
    )
    string = matrix(17, *(element(1, word) for word in (b"probe", b"MCOS", b"string")), handle)
    whole = path.read_bytes()
    path.write_bytes(whole[:128] + string + whole[128:] + string)
    for variable in (None, "image"):
        np.testing.assert_array_equal(bus.read(path, variable=variable).data, speckle())


@pytest.mark.parametrize("version", ["5", "7.3"])
def test_mat_cells_and_arrays_of_structs(tmp_path, speckle, version):
    path, images = str(tmp_path / "a.mat"), speckle((4, 20, 30))
    cell, structs = np.empty((2, 2), object), np.empty((1, 2), [("rf", object)])
    cell[0, 0], cell[1, 0], cell[0, 1], cell[1, 1] = "text", images[0], images[1], 3.0
    structs["rf"][0, 0], structs["rf"][0, 1] = images[2:]
    hdf5storage.savemat(path, {"c": cell, "s": structs}, format=version)
    for variable, expected in zip(("c{2}", "c{3}", "s(1).rf", "s(2).rf"), images, strict=True):
        np.testing.assert_array_equal(bus.read(path, variable=variable).data, expected)


@pytest.mark.parametrize("compression", ["lzw", "zstd", "packbits"])
@pytest.mark.parametrize("dtype", ["i2", "f4"])
def test_compressed_big_endian_tiff(tmp_path, speckle, compression, dtype):
    values = speckle(dtype=dtype)
    tifffile.imwrite(tmp_path / "a.tif", values, byteorder=">", compression=compression)
    np.testing.assert_array_equal(bus.read(tmp_path / "a.tif").data, values, strict=True)


@pytest.mark.parametrize("suffix", [".nrrd", ".mha", ".nii", ".nii.gz", ".tif", ".png", ".npy"])
def test_any_file_name(tmp_path, monkeypatch, speckle, suffix):
    monkeypatch.chdir(tmp_path)
    values = speckle((20, 30), "u1")
    path = bus.write(f"a{suffix}", bus.Scan(values))
    names = [os.fsdecode(b"M\xfcller") + suffix, f"~$[a]*? 100%d{suffix}"]
    for name in (*names, "scan", "wrong.dcm"):
        path = path.rename(name)
        np.testing.assert_array_equal(bus.read(name).data, values)
    with pytest.raises(bus.InputError, match=r"M\\xfcller"):
        bus.read(names[0])


def discs(*colours):
    rows, columns = np.indices((150, 200))
    labels = np.zeros(rows.shape, np.uint8)
    for number in range(1, len(colours) + 1):
        labels[np.hypot(rows - 70, columns - 95 * number + 45) < 48 - 12 * number] = number
    return labels, np.array([np.zeros_like(colours[0]), *colours], np.uint8)[labels]


@pytest.mark.parametrize("colours", [(255,), (128, 255), ((255, 0, 0), (0, 255, 0))])
@pytest.mark.parametrize("harm", ["jpeg", "bad jpeg", "shrunk", "enlarged"])
def test_masks_with_grey_edges(tmp_path, colours, harm):
    labels, picture = map(Image.fromarray, discs(*colours))
    size = {"shrunk": (131, 97), "enlarged": (500, 375)}.get(harm, picture.size)
    path = tmp_path / ("a.jpg" if "jpeg" in harm else "a.png")
    picture.resize(size, Image.BICUBIC).save(path, quality=40 if "bad" in harm else 90)
    expected, mask = np.array(labels.resize(size, Image.NEAREST)), open_any(path).thing
    assert isinstance(mask, Labels) and len(mask.values()) == len(colours)
    for value in mask.values():
        found = mask.labels == value
        true = expected == np.median(expected[found])
        assert (found & true).sum() > 0.95 * (found | true).sum()


def test_crisp_labels_are_left_alone_and_soft_ones_rounded(tmp_path):
    labels = np.kron(np.arange(100, dtype=np.uint8).reshape(10, 10), np.ones((4, 4), np.uint8))
    labels[0, :3] = 253, 254, 255
    Image.fromarray(labels).save(tmp_path / "a.png")
    np.testing.assert_array_equal(bus.load(tmp_path / "a.png").labels, labels)
    soft = np.array(Image.fromarray(discs(1)[0].astype("f4")).resize((131, 97), Image.BILINEAR))
    np.save(tmp_path / "a.npy", soft)
    np.testing.assert_array_equal(bus.load(tmp_path / "a.npy").labels, soft > 0.5)


def test_a_smooth_scan_is_no_blurred_mask(tmp_path, speckle):
    for seed in range(4):
        smooth = Image.fromarray(speckle((12, 16), "u1", seed)).resize((400, 300), Image.BICUBIC)
        np.save(tmp_path / "a.npy", np.pad(smooth, 40))
        assert isinstance(open_any(tmp_path / "a.npy").thing, bus.Scan)


@pytest.mark.parametrize("shape", [(40, 50), (40, 50, 3)])
def test_a_scan_of_few_grey_levels_is_no_mask(tmp_path, speckle, shape):
    Image.fromarray(speckle(shape, "u1") // 8 * 16).save(tmp_path / "a.png")
    assert isinstance(open_any(tmp_path / "a.png").thing, bus.Scan)


def test_a_turned_tiff_says_where_the_probe_is(tmp_path, speckle):
    tifffile.imwrite(tmp_path / "a.tif", speckle((20, 30)), extratags=[(274, "H", 1, 8, True)])
    scan = bus.read(tmp_path / "a.tif")
    assert scan.depth_axis == 1 and scan.probe.reversed


def test_a_missing_decoder_is_called_that(tmp_path, speckle):
    tifffile.imwrite(tmp_path / "a.tif", speckle((20, 30)), compression="zlib")
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        tiff.pages[0].tags["Compression"].overwrite(32809)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("a", (20, 30), "u1", compression=32017, allow_unknown_filter=True)
    (tmp_path / "a.nrrd").write_text(
        "NRRD0004\ntype: uchar\ndimension: 2\nsizes: 1 1\nencoding: zrl\n\n0"
    )
    for name in ("a.tif", "a.h5", "a.nrrd"):
        with pytest.raises(bus.InputError, match=r"[Nn]o decoder"):
            bus.read(tmp_path / name)


@pytest.mark.parametrize(
    ("module", "name", "error"),
    [(voxels, "read_raw", TypeError), (interpret, "scan_from", ValueError)],
)
def test_a_bug_is_not_blamed_on_the_file(tmp_path, monkeypatch, speckle, module, name, error):
    def broken(*_):
        raise error("oops")

    np.save(tmp_path / "a.npy", speckle())
    monkeypatch.setattr(module, name, broken)
    with pytest.raises(error, match="bug in napari-bayes-us") as raised:
        bus.read(tmp_path / "a.npy")
    assert not isinstance(raised.value, bus.InputError)
