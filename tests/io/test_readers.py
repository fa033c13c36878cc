import pickle

import dask.array as da
import h5py
import hdf5storage
import nibabel
import nrrd
import numpy as np
import pytest
import pyuff_ustb as uff
import SimpleITK as sitk
import tifffile
import zarr
from PIL import Image
from scipy.io import savemat

import napari_bayes_us as bus
from napari_bayes_us.core.labels import Labels
from napari_bayes_us.io.files import open_any


def hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file[name] = array


def itk(path, values, packed=False):
    sitk.WriteImage(sitk.GetImageFromArray(values), path, packed)


def pages(path, values, **options):
    first, *rest = map(Image.fromarray, values)
    first.save(path, save_all=True, append_images=rest, **options)


WRITERS = {
    "raw.nrrd": itk,
    "gzip.nrrd": lambda path, values: itk(path, values, True),
    "big.nrrd": lambda path, values: nrrd.write(str(path), values.astype(">u2").T),
    "bzip.nrrd": lambda path, values: nrrd.write(str(path), values.T, {"encoding": "bzip2"}),
    "raw.mha": itk,
    "zlib.mha": lambda path, values: itk(path, values, True),
    "a.nii": itk,
    "a.nii.gz": itk,
    "two.nii": lambda path, values: nibabel.save(nibabel.Nifti2Image(values.T, np.eye(4)), path),
    "a.npy": np.save,
    "fortran.npy": lambda path, values: np.save(path, np.asfortranarray(values.astype(">u2"))),
    "a.npz": lambda path, values: np.savez_compressed(path, rf=values, fs=40e6, pose=np.eye(4)),
    "a.h5": lambda path, values: hdf5(path, **{"scan/rf": values.astype(">u2"), "fs": 4.0}),
    "v5.mat": lambda path, values: savemat(path, {"scan": {"rf": values, "fs": 4.0}, "who": "x"}),
    "v73.mat": lambda path, values: hdf5storage.savemat(str(path), {"rf": values, "fs": 4.0}),
    "a.tif": lambda path, values: tifffile.imwrite(path, values, byteorder=">"),
    "imagej.tif": lambda path, values: tifffile.imwrite(path, values, imagej=True),
    "zlib.tif": lambda path, values: tifffile.imwrite(path, values, compression="zlib"),
    "pages.tif": pages,
    "lzw.tif": lambda path, values: pages(path, values, compression="tiff_lzw"),
}
NEVER_LAZY = ("bzip.nrrd", "a.npz", "v5.mat")


@pytest.mark.parametrize("name", WRITERS)
def test_values_arrive_under_an_upper_case_name(tmp_path, speckle, name):
    values = speckle(dtype="u2")
    WRITERS[name](tmp_path / name, values)
    scan = bus.read((tmp_path / name).rename(tmp_path / f"É {name.upper()}"))
    np.testing.assert_array_equal(scan.data, values, strict=True)


@pytest.mark.parametrize("name", sorted(WRITERS.keys() - NEVER_LAZY))
def test_large_files_are_lazy_and_can_travel(tmp_path, speckle, everything_is_large, name):
    values = speckle(dtype="u2")
    WRITERS[name](tmp_path / name, values)
    data = bus.read(tmp_path / name).data
    assert isinstance(data, da.Array)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(data))[1:4, ::2, 3], values[1:4, ::2, 3]
    )


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("share", [0, 0.02, 0.5, 0.85])
def test_a_truncated_file_is_named(tmp_path, speckle, name, share):
    path = tmp_path / name
    WRITERS[name](path, speckle((5, 40, 60), "u2"))
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(bus.InputError, match=f"{name}.*truncated"):
        bus.read(path)


@pytest.mark.parametrize("name", ["a.mhd", "a.nhdr"])
def test_a_missing_data_file_is_named(tmp_path, speckle, name):
    itk(tmp_path / name, speckle())
    (tmp_path / "a.raw").unlink()
    with pytest.raises(bus.InputError, match=rf"{name}.*a\.raw is missing"):
        bus.read(tmp_path / name)


@pytest.mark.parametrize("name", ["raw.nrrd", "gzip.nrrd", "bzip.nrrd", "raw.mha", "zlib.mha"])
@pytest.mark.parametrize("sizes", [b"6000 6000 6000", b"900000 900000 900000", b"30 -20 5"])
def test_an_impossible_size_is_refused(tmp_path, speckle, name, sizes):
    path = tmp_path / name
    WRITERS[name](path, speckle(dtype="u2"))
    path.write_bytes(path.read_bytes().replace(b"30 20 5", sizes))
    with pytest.raises(bus.InputError, match=f"{name}.*size"):
        bus.read(path)


def test_pickles_unknown_formats_and_absent_files(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[{}]]))
    (tmp_path / "a.xyz").write_text("x")
    for name, cause in {"a.npy": "Pickled", "a.xyz": "not known", "b.mha": "no such"}.items():
        with pytest.raises(bus.InputError, match=f"{name}.*{cause}"):
            bus.read(tmp_path / name)


@pytest.mark.parametrize(
    ("kind", "orientation", "expected"),
    [
        ("RF_REAL", "FM", lambda a: a),
        ("RF_IQ_LINE", "FU", lambda a: a[..., ::2] + 1j * a[..., 1::2]),
        ("RF_I_LINE_Q_LINE", "FM", lambda a: a[:, ::2] + 1j * a[:, 1::2]),
    ],
)
def test_plus_layouts_big_endian(tmp_path, speckle, kind, orientation, expected):
    values = speckle(dtype=">i2")
    header = (
        "NDims = 3\r\nDimSize = 30 20 5\r\nElementSpacing = 1 1 1\r\nElementType = MET_SHORT\r\n"
        f"BinaryDataByteOrderMSB = True\r\nUltrasoundImageType = {kind}\r\n"
        f"UltrasoundImageOrientation = {orientation}\r\nSeq_Frame0000_Timestamp = 1\r\n"
        "ElementDataFile = LOCAL\r\n"
    )
    (tmp_path / "a.mha").write_bytes(header.encode() + values.tobytes())
    scan = bus.read(tmp_path / "a.mha")
    np.testing.assert_array_equal(scan.data, expected(values))
    assert (scan.time_axis, scan.depth_axis, scan.spacing) == (0, 2, None)
    assert scan.signal == kind[:2].lower() if kind == "RF_REAL" else scan.signal == "iq"


@pytest.mark.parametrize("files", ["LIST\ns1.raw\ns2.raw", "s%d.raw 1 2 1"])
def test_metaimage_with_a_file_per_slice(tmp_path, speckle, files):
    values = speckle((2, 20, 30), "u1")
    for number, plane in enumerate(values, 1):
        plane.tofile(tmp_path / f"s{number}.raw")
    header = f"NDims = 3\nDimSize = 30 20 2\nElementType = MET_UCHAR\nElementDataFile = {files}\n"
    (tmp_path / "a.mhd").write_text(header)
    np.testing.assert_array_equal(bus.read(tmp_path / "a.mhd").data, values)


def test_only_an_oscillation_is_taken_for_rf(tmp_path):
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(200, 150))
    pulse = np.hanning(25) * np.cos(np.arange(25) * 2 * np.pi / 6)
    rf = np.apply_along_axis(np.convolve, 1, noise, pulse, "same")
    cases = [(rf, "rf", 1), (rf.T, "rf", 0), (noise, "envelope", 0), (-np.abs(rf), "envelope", 0)]
    for values, signal, axis in cases:
        np.save(tmp_path / "a.npy", (100 * values).astype(np.int16))
        scan = bus.read(tmp_path / "a.npy")
        assert (scan.signal, scan.depth_axis) == (signal, axis)
        assert any("signal is taken" in note for note in scan.notes)
    assert bus.read(tmp_path / "a.npy", "rf", depth_axis=-1).notes == ()


@pytest.mark.parametrize("version", ["5", "7.3"])
def test_mat_variables_keep_matlab_s_order_and_imaginary_part(tmp_path, speckle, version):
    iq, picture = speckle((30, 20, 5), "c16"), speckle((8, 9))
    hdf5storage.savemat(str(tmp_path / "a.mat"), {"iq": iq, "s": {"b": picture}}, format=version)
    with pytest.raises(bus.InputError, match=r"several.*iq \(30, 20, 5\), s.b \(8, 9\)"):
        bus.read(tmp_path / "a.mat")
    with pytest.raises(bus.InputError, match="no variable 'rf'"):
        bus.read(tmp_path / "a.mat", variable="rf")
    scan = bus.read(tmp_path / "a.mat", variable="iq")
    np.testing.assert_array_equal(scan.data, iq)
    assert (scan.signal, scan.depth_axis) == ("iq", 0)
    np.testing.assert_array_equal(bus.read(tmp_path / "a.mat", variable="s.b").data, picture)


@pytest.mark.parametrize("matlab_order", [False, True])
@pytest.mark.parametrize("frames", [1, 3])
def test_beamformed_uff(tmp_path, frames, matlab_order):
    grid = uff.LinearScan(x_axis=np.linspace(-2e-3, 2e-3, 21), z_axis=np.linspace(1e-3, 4e-3, 31))
    values = (grid.x + 1j * grid.z)[:, None, None, None] * np.arange(1, frames + 1)
    beamformed = uff.BeamformedData(scan=grid, data=values.T if matlab_order else values)
    beamformed.write(str(tmp_path / "a.uff"), "b_data", ignore_missing_compulsory_fields=True)
    scan = bus.read(tmp_path / "a.uff")
    assert scan.spacing == pytest.approx((None, 0.2, 0.1)[-scan.ndim :])
    assert (scan.signal, scan.depth_axis) == ("iq", scan.ndim - 1)
    x, z = (scan.affine @ (0, 4, 9, 1))[:2]  # each value is its own place
    assert scan.data.reshape(-1, 21, 31)[0, 4, 9] == pytest.approx((x + 1j * z) / 1000)


def test_raw_channel_data_is_refused(tmp_path, speckle):
    channels = uff.ChannelData(data=speckle(), sampling_frequency=4e7)
    channels.write(str(tmp_path / "a.uff"), "raw", ignore_missing_compulsory_fields=True)
    cell = np.empty(1, object)
    cell[0] = speckle(dtype="i2")
    savemat(tmp_path / "a.mat", {"RcvData": cell})
    hdf5(
        tmp_path / "a.h5",
        **{"US/data/real": speckle(), "US/data/imag": speckle(), "US/probe_geometry": [1]},
    )
    for name in ("a.uff", "a.mat", "a.h5"):
        with pytest.raises(bus.InputError, match=f"{name}.*channel data.*Beamform"):
            bus.read(tmp_path / name)


@pytest.mark.parametrize("name", ["a.png", "a.bmp", "a.tif", "a.npy"])
@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_grey_saved_in_colour(tmp_path, speckle, name, mode):
    values = speckle((20, 30), "u1")
    image = Image.fromarray(values).convert(mode)
    if name == "a.npy":
        np.save(tmp_path / name, image)
    else:
        image.save(tmp_path / name, dpi=(300, 300))
    scan = bus.read(tmp_path / name)
    np.testing.assert_array_equal(scan.data, values)
    assert (scan.signal, scan.spacing) == ("display", None)


def test_tiff_calibrations(tmp_path, speckle):
    ome = {"axes": "ZYX", "PhysicalSizeX": 10, "PhysicalSizeY": 20, "PhysicalSizeZ": 30}
    imagej = {"axes": "ZYX", "unit": "micron", "spacing": 30}
    tifffile.imwrite(tmp_path / "a.ome.tif", speckle(), metadata=ome)
    tifffile.imwrite(
        tmp_path / "a.tif", speckle(), imagej=True, resolution=(0.1, 0.05), metadata=imagej
    )
    for name in ("a.ome.tif", "a.tif"):
        assert bus.read(tmp_path / name).spacing == pytest.approx((0.03, 0.02, 0.01))
    tifffile.imwrite(tmp_path / "t.tif", speckle(), imagej=True, metadata={"axes": "TYX"})
    assert bus.read(tmp_path / "t.tif").time_axis == 0


def test_a_folder_is_in_natural_order(tmp_path, speckle):
    values = speckle((12, 20, 30), "u1")
    for number, plane in enumerate(values):
        Image.fromarray(plane).save(tmp_path / f"Slice {number}.PNG")
    (tmp_path / "notes.txt").write_text("x")
    (tmp_path / "._Slice 1.PNG").write_text("x")
    np.testing.assert_array_equal(bus.read(tmp_path).data, values)
    Image.fromarray(values[0, :5]).save(tmp_path / "Slice 12.png")
    with pytest.raises(bus.InputError, match="Slice 13 is"):
        bus.read(tmp_path)
    Image.fromarray(values[0]).save(tmp_path / "Slice 12_mask.png")
    with pytest.raises(bus.InputError, match="with masks"):
        bus.read(tmp_path)


def test_another_program_s_ome_zarr(tmp_path, speckle):
    def image(group, values, **more):
        axes = [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
        axes = [{"name": "t", "type": "time"}, {"name": "c", "type": "channel"}, *axes]
        level = {
            "path": "s0",
            "coordinateTransformations": [{"type": "scale", "scale": [1, 1, 30, 20, 10]}],
        }
        group.attrs.update(
            {"multiscales": [{"version": "0.4", "axes": axes, "datasets": [level]}], **more}
        )
        group.create_array("s0", data=values[None, None])

    root, values = zarr.create_group(str(tmp_path / "a.zarr"), zarr_format=2), speckle()
    image(root, values)
    labels = root.create_group("labels", attributes={"labels": ["cyst"]})
    legend = {"image-label": {"colors": [{"label-value": 1, "rgba": [255, 0, 0, 255]}]}}
    image(labels.create_group("cyst"), (values > 40).astype("u1"), **legend)
    scan, mask = bus.read(tmp_path / "a.zarr"), bus.load(tmp_path / "a.zarr")
    assert isinstance(scan.data, da.Array) and scan.spacing == pytest.approx((0.03, 0.02, 0.01))
    np.testing.assert_array_equal(scan.data, values)
    np.testing.assert_array_equal(mask.labels, values > 40)
    assert mask.colours == {1: (1, 0, 0)}


def test_masks_in_pictures(tmp_path, speckle):
    labels = np.zeros((20, 30), np.uint8)
    labels[2:9, 3:12], labels[12:18, 15:] = 1, 2
    palette = Image.fromarray(labels)
    palette.putpalette([0, 0, 0, 0, 0, 255, 255, 0, 0])
    palette.save(tmp_path / "palette.png")
    palette.convert("RGB").save(tmp_path / "colour.png")
    Image.fromarray((labels > 0).astype(np.uint8) * 255).save(tmp_path / "white.png")
    for name, expected in {"palette": labels, "colour": labels, "white": labels > 0}.items():
        mask = open_any(tmp_path / f"{name}.png").thing
        np.testing.assert_array_equal(mask.labels, expected)
        assert name == "white" or mask.colours == {1: (0, 0, 1), 2: (1, 0, 0)}
    for values in (labels, labels > 0, labels.astype(int) * 400):
        path = bus.write(tmp_path / "ours.png", Labels(values, names={1: "é"}))
        np.testing.assert_array_equal(Image.open(path), values)
        assert bus.load(path).names == {1: "é"}


def test_read_and_load_point_to_each_other(tmp_path, speckle):
    Image.fromarray(speckle((20, 30), "u1")).save(tmp_path / "scan.png")
    with pytest.raises(bus.InputError, match="`read`"):
        bus.load(tmp_path / "scan.png")
    with pytest.raises(bus.InputError, match="`load`"):
        bus.read(bus.write(tmp_path / "a.seg.nrrd", np.eye(5, dtype=bool)))
