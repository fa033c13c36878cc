"""Space, time, channels and units mean the same in every format."""

import h5py
import hdf5storage
import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
import zarr
from scipy.io import savemat

import napari_bayes_us as bus
from napari_bayes_us.io.variables import SeveralArrays

ITK_SUFFIXES = [".nrrd", ".mha", ".nii.gz"]
KINDS = {"t": "time", "c": "channel"}


def geometry(image):
    return [*image.GetSize(), *image.GetOrigin(), *image.GetSpacing(), *image.GetDirection()]


def ome_zarr(path, values, names, steps):
    axes = [
        {"name": name, "type": KINDS.get(name, "space")}
        | ({"unit": "micrometer"} if name in steps else {})
        for name in names
    ]
    scale = {"type": "scale", "scale": [1000 * steps.get(name, 1e-3) for name in names]}
    level = {"path": "0", "coordinateTransformations": [scale]}
    scales = {"multiscales": [{"version": "0.4", "axes": axes, "datasets": [level]}]}
    zarr.create_group(str(path), zarr_format=2, attributes=scales).create_array("0", data=values)


def ome_tiff(path, values, names, steps):
    sizes = {f"PhysicalSize{name.upper()}": 1000 * step for name, step in steps.items()}
    metadata = {"axes": names.upper(), **sizes}
    tifffile.imwrite(path, values, ome=True, photometric="minisblack", metadata=metadata)


def imagej(path, values, names, steps):
    metadata = {"axes": names.upper(), "unit": "mm"} | (
        {"spacing": steps["z"]} if "z" in steps else {}
    )
    resolution = (1 / steps["x"], 1 / steps["y"])
    tifffile.imwrite(path, values, imagej=True, resolution=resolution, metadata=metadata)


def itk(path, values, names, steps):
    image = sitk.GetImageFromArray(values, isVector=False)
    image.SetSpacing([steps.get(name, 0.04) for name in names[::-1]])
    sitk.WriteImage(image, path)


def plain_nrrd(path, values, names, steps):
    header = {
        "spacings": [steps.get(name, np.nan) for name in names[::-1]],
        "kinds": [{"t": "time", "c": "covariant-vector"}.get(n, "domain") for n in names[::-1]],
    }
    nrrd.write(str(path), values, header, index_order="C")


def fiji_hdf5(path, values, names, steps):
    with h5py.File(path, "w") as file:
        file["scan"] = values
        file["scan"].attrs["element_size_um"] = [1000 * steps[n] for n in names if n in steps]


NAMED = {"a.zarr": ome_zarr, "a.ome.tif": ome_tiff, "a.tif": imagej}
WRITERS = NAMED | {f"a{suffix}": itk for suffix in ITK_SUFFIXES}
WRITERS |= {"plain.nrrd": plain_nrrd, "a.h5": fiji_hdf5}


@pytest.mark.parametrize("seed", range(8))
def test_what_is_read_does_not_depend_on_the_format(tmp_path, speckle, seed):
    rng = np.random.default_rng(seed)
    names = ("yx", "zyx", "zyx", "tzyx")[seed % 4]
    shape = [*rng.integers(2, 7, len(names) - 2), *rng.integers(20, 40, 2)]
    shape[0] = 1 if seed % 4 == 2 else shape[0]
    steps = {name: int(rng.integers(5, 90)) / 100 for name in names if name != "t"}
    values = speckle(shape, rng.choice(["u1", "u2", "f4"]), seed)
    expected = values[1] if "t" in names else values.squeeze()
    spacing = list(steps.values())[-expected.ndim :]
    labels, signals = expected > 40, set()
    for name, write in WRITERS.items():
        write(tmp_path / name, values, names, steps)
        if "t" in names:
            with pytest.raises(SeveralArrays, match=f"{shape[0]} volumes"):
                bus.read(tmp_path / name)
        scan = bus.read(tmp_path / name, variable="1" if "t" in names else None)
        np.testing.assert_array_equal(scan.data, expected, name, strict=True)
        assert scan.spacing == pytest.approx(spacing) and scan.time_axis is None, name
        size = bus.measure(labels, scan=scan)["area" if scan.ndim == 2 else "volume"].value
        assert size == pytest.approx(labels.sum() * np.prod(spacing)), name
        signals.add((scan.signal, scan.depth_axis))
    assert len(signals) == 1


@pytest.mark.parametrize("name", NAMED)
@pytest.mark.parametrize("count", [2, 3])
def test_channels_are_chosen_and_never_slices(tmp_path, speckle, name, count):
    values = speckle((count, 20, 30), "u1")
    NAMED[name](tmp_path / name, values, "cyx", {"y": 0.08, "x": 0.1})
    with pytest.raises(SeveralArrays, match=f"{count} channels"):
        bus.read(tmp_path / name)
    scan = bus.read(tmp_path / name, variable="1")
    np.testing.assert_array_equal(scan.data, values[1])
    assert scan.spacing == pytest.approx((0.08, 0.1))


@pytest.mark.parametrize("suffix", ITK_SUFFIXES)
def test_itk_s_components_are_iq_or_channels(tmp_path, speckle, suffix):
    for count in (2, 6):
        values = speckle((20, 30, count))
        sitk.WriteImage(sitk.GetImageFromArray(values, isVector=True), tmp_path / f"a{suffix}")
        expected = values @ (1, 1j) if count == 2 else values[..., 4]
        np.testing.assert_array_equal(
            bus.read(tmp_path / f"a{suffix}", variable="4").data, expected
        )


@pytest.mark.parametrize("name", ["a.zarr", "a.ome.tif", "plain.nrrd"])
def test_an_axis_without_a_step_leaves_the_others_theirs(tmp_path, speckle, name):
    for names in ("zyx", "tyx"):
        path = tmp_path / f"{names}{name}"
        WRITERS[name](path, speckle(), names, {"y": 0.08, "x": 0.1})
        assert bus.read(path).spacing == pytest.approx((None, 0.08, 0.1))


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"space units": ["pixel"] * 3}, None),
        ({"space units": ["inch"] * 3}, (7.62, 5.08, 2.54)),
        ({"space units": ["um", "mm", "cm"]}, (3, 0.2, 1e-4)),
        ({"space units": ["mm", "mm", "s"]}, (None, 0.2, 0.1)),
        ({"space units": ["mm", "mm", "pixel"]}, (None, 0.2, 0.1)),
        ({"kinds": ["domain", "domain", "time"]}, (None, 0.2, 0.1)),
        ({"units": ["cm", "mm", "ms"]}, (None, 0.2, 1)),
        ({"units": ["furlong"] * 3}, None),
    ],
)
def test_nrrd_units_count_per_axis(tmp_path, speckle, fields, expected):
    steps = (0.1, 0.2, 0.3)
    grid = {"space dimension": 3, "space directions": np.diag(steps)}
    header = fields | ({"spacings": steps} if "units" in fields else grid)
    nrrd.write(str(tmp_path / "a.nrrd"), speckle(), header, index_order="C")
    assert bus.read(tmp_path / "a.nrrd").spacing == (expected and pytest.approx(expected))


@pytest.mark.parametrize(("unit", "expected"), [("cm", (2, 1)), ("?", (0.2, 0.1)), ("px", None)])
def test_metaimage_s_distance_units(tmp_path, unit, expected):
    header = (
        f"NDims = 2\nDimSize = 3 2\nDistanceUnits = {unit}\nElementSpacing = 0.1 0.2\n"
        "ElementType = MET_UCHAR\nElementDataFile = LOCAL\n"
    )
    (tmp_path / "a.mha").write_bytes(header.encode() + bytes(range(6)))
    assert bus.read(tmp_path / "a.mha").spacing == (expected and pytest.approx(expected))


@pytest.mark.parametrize("suffix", [*ITK_SUFFIXES, ".seg.nrrd"])
@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("pose", ["oblique", "upright", "uncalibrated"])
def test_one_slice_is_an_image_whose_labels_lie_on_its_file(tmp_path, oblique, suffix, axis, pose):
    image = oblique(axis)[tuple(slice(2, 3) if n == 2 - axis else slice(None) for n in range(3))]
    if pose != "oblique":
        image = sitk.GetImageFromArray(sitk.GetArrayFromImage(image))
        image.SetSpacing((0.1, 0.2, 1) if pose == "upright" else (1, 1, 1))
    sitk.WriteImage(image, tmp_path / "scan.nrrd")
    scan = bus.read(tmp_path / "scan.nrrd")
    np.testing.assert_array_equal(scan.data, sitk.GetArrayFromImage(image).squeeze(axis))
    spacing = pytest.approx(tuple(np.delete(image.GetSpacing()[::-1], axis)))
    assert scan.spacing == (None if pose == "uncalibrated" else spacing)
    path = bus.write(tmp_path / f"labels{suffix}", scan.data > 40, scan=scan)
    np.testing.assert_allclose(geometry(sitk.ReadImage(path)), geometry(image), atol=1e-6)
    assert bus.load(path).spacing == scan.spacing
    np.testing.assert_array_equal(bus.load(path, scan).labels, scan.data > 40)
    assert bus.read(tmp_path / "scan.nrrd", spacing=(2, 2, 2)).spacing == (2, 2)


def test_labels_lie_on_a_scan_with_two_forms_in_itk_and_in_nibabel(tmp_path, speckle):
    scanner = np.diag([0.5, 0.4, 0.3, 1])
    aligned = np.array([[0, -0.4, 0, 7], [0.5, 0, 0, 3], [0, 0, 0.3, 1], [0, 0, 0, 1]])
    image = nibabel.Nifti1Image(speckle().T, None)
    image.set_qform(scanner, 1)
    image.set_sform(aligned, 2)
    nibabel.save(image, tmp_path / "scan.nii")
    scan, source = bus.read(tmp_path / "scan.nii"), sitk.ReadImage(tmp_path / "scan.nii")
    labels = (scan.data > 40).astype("u1")
    copy = bus.read(bus.write(tmp_path / "copy.nrrd", scan))
    for name, grid in {"a.nii.gz": scan, "a.seg.nrrd": scan, "b.nii": copy}.items():
        saved = sitk.ReadImage(bus.write(tmp_path / name, labels, scan=grid))
        np.testing.assert_allclose(geometry(saved), geometry(source), atol=1e-6)
        if ".nii" in name:
            np.testing.assert_allclose(nibabel.load(tmp_path / name).affine, aligned, atol=1e-6)
    nibabel.save(nibabel.Nifti1Image(labels.T, aligned), tmp_path / "theirs.nii")
    np.testing.assert_array_equal(bus.load(tmp_path / "theirs.nii", scan).labels, labels)


@pytest.mark.parametrize("name", ["a.mat", "v73.mat", "a.npy"])
@pytest.mark.parametrize("dtype", ["u1", "f8"])
def test_a_colour_picture_in_a_bare_array_is_an_image(tmp_path, speckle, name, dtype):
    def saved(values):
        if name == "a.npy":
            np.save(tmp_path / name, values.astype(dtype))
        else:
            write = savemat if name == "a.mat" else hdf5storage.savemat
            write(str(tmp_path / name), {"image": values.astype(dtype)})
        return bus.read(tmp_path / name)

    picture = np.repeat(speckle((60, 80, 1), "u1"), 3, -1)
    assert saved(picture * (1, 0.8, 0.6)).shape == (60, 80)
    picture[15:45, 20:60] = (255, 200, 0)
    np.testing.assert_allclose(saved(picture).data[:15], picture[:15, :, 0])
    assert saved(speckle((60, 80, 3), "u1")).shape == (60, 80, 3)
    film = saved(np.stack([picture] * 5, 0 if name == "a.npy" else -1))
    assert film.shape == (5, 60, 80) and (name == "a.npy" or film.time_axis == 0)


def test_one_volume_of_one_of_several_arrays(tmp_path, speckle):
    values = speckle((20, 30, 6, 2))
    savemat(tmp_path / "a.mat", {"series": values, "other": values[..., 0, 0]})
    with pytest.raises(SeveralArrays) as several:
        bus.read(tmp_path / "a.mat", variable="series")
    assert several.value.choices == ("series:0", "series:1")
    scan = bus.read(tmp_path / "a.mat", variable="series:1")
    np.testing.assert_array_equal(scan.data, values[..., 1])
    assert scan.time_axis is None


def test_slices_of_different_scales_make_no_volume(tmp_path, speckle):
    for number, step in enumerate((0.1, 0.2, 0.1)):
        imagej(tmp_path / f"{number}.tif", speckle((20, 30)), "yx", {"y": step, "x": step})
    with pytest.raises(bus.InputError, match=r"1\.tif has another scale"):
        bus.read(tmp_path)
