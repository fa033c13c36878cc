"""Reading beside each format's usual library, writing, and opening a 4 GB volume."""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import h5py
import imageio.v3 as iio
import nibabel
import nrrd
import numpy as np
import pydicom
import SimpleITK as sitk
import tifffile
import zarr
from common import DATA, print_table, timed
from pydicom.pixels import apply_color_lut
from scipy.io import loadmat, savemat

import napari_bayes_us as bus


def dicom(path):
    dataset = pydicom.dcmread(path)
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        return apply_color_lut(dataset.pixel_array, dataset)
    return dataset.pixel_array


def hdf5(path):
    with h5py.File(path) as file:
        return file["scan"][...]


LIBRARIES = {
    ".nrrd": ("pynrrd", lambda path: nrrd.read(str(path), index_order="C")),
    ".mha": ("SimpleITK", lambda path: sitk.GetArrayFromImage(sitk.ReadImage(path))),
    ".nii": ("nibabel", lambda path: np.asarray(nibabel.load(path, mmap=False).dataobj)),
    ".gz": ("nibabel", lambda path: np.asarray(nibabel.load(path).dataobj)),
    ".tif": ("tifffile", tifffile.imread),
    ".png": ("imageio", iio.imread),
    ".npy": ("NumPy", np.load),
    ".npz": ("NumPy", lambda path: np.load(path)["scan"]),
    ".mat": ("SciPy", loadmat),
    ".h5": ("h5py", hdf5),
    ".zarr": ("zarr", lambda path: zarr.open_array(path / "0", mode="r")[...]),
    ".dcm": ("pydicom", dicom),
}
FIRST_SLICE = """
import sys, time, numpy, npe2
npe2.PluginManager.instance().discover()
from napari.components import ViewerModel
viewer = ViewerModel()
viewer.add_image(numpy.eye(9))
viewer.layers.clear()
for _ in range(2):
    start = time.perf_counter()
    viewer.open(sys.argv[1], plugin="napari-bayes-us")
    print(time.perf_counter() - start)
    viewer.layers.clear()
"""


def speckle(shape):
    values = np.random.default_rng(0).rayleigh(900, shape).astype(np.int16)
    return bus.Scan(values, "envelope", (0.1, 0.015, 0.02))


def made_by_libraries(folder, shape):
    scan, stem = speckle(shape), folder / "×".join(map(str, shape))
    image = sitk.GetImageFromArray(scan.data)
    image.SetSpacing(scan.spacing[::-1])
    for suffix in (".nrrd", " gzip.nrrd", ".mha", " zlib.mha", ".nii", ".nii.gz"):
        sitk.WriteImage(image, f"{stem}{suffix}", suffix.startswith(" "), 1)
    tifffile.imwrite(f"{stem}.tif", scan.data)
    np.save(stem, scan.data)
    np.savez(stem, scan=scan.data)
    savemat(f"{stem}.mat", {"scan": scan.data})
    with h5py.File(f"{stem}.h5", "w") as file:
        file["scan"] = scan.data
    bus.write(f"{stem}.ome.zarr", scan)
    return sorted(folder.glob(f"{stem.name}*"))


def reading(path):
    name, library = LIBRARIES[path.suffix]
    readers = (lambda: np.asarray(bus.read(path).data), lambda: library(path))
    ours, theirs = np.min([[timed(reader, 1)[0] for reader in readers] for _ in range(4)], axis=0)
    return path.name, name, 1e3 * theirs, 1e3 * ours, ours / theirs


def writing(path, scan, labels):
    def itk():
        sitk.WriteImage(sitk.GetImageFromArray(labels), path.with_name(f"itk{path.name}"), True)

    ours, theirs = timed(lambda: bus.write(path, labels, scan=scan))[0], timed(itk)[0]
    return path.name, 1e3 * theirs, 1e3 * ours, ours / theirs


def first_slice(folder):
    shape = (1024, 2048, 2048)
    headers = {
        "nrrd": "NRRD0004\ntype: uint8\ndimension: 3\nsizes: 2048 2048 1024\nencoding: raw\n\n",
        "mha": "NDims = 3\nDimSize = 2048 2048 1024\nElementType = MET_UCHAR\n"
        "ElementDataFile = LOCAL\n",
    }
    middle = np.random.default_rng(0).integers(0, 255, (32, *shape[1:]), np.uint8)
    for suffix, header in headers.items():  # files with holes, written only where they are shown
        with (folder / f"large.{suffix}").open("wb") as file:
            file.truncate(file.write(header.encode()) + np.prod(shape))
            file.seek(len(header) + 496 * 2048**2)
            file.write(middle)
    store = zarr.create_array(
        folder / "large.zarr", shape=shape, dtype="u1", chunks=(2, 1024, 1024)
    )
    store[496:528] = middle
    for path in sorted(folder.glob("large.*")):
        done = subprocess.run(
            [sys.executable, "-c", FIRST_SLICE, path], capture_output=True, check=True
        )
        yield path.suffix, *map(float, done.stdout.split())


def main(parts):
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if "read" in parts:
            public = [
                *DATA.glob("formats/dicom/*"),
                *DATA.glob("scans/[MS]*.mha"),
                DATA / "breast/case001.png",
            ]
            paths = [
                *made_by_libraries(folder, (16, 200, 450)),
                *made_by_libraries(folder, (64, 500, 450)),
            ]
            print_table(
                ["File", "Library", "Its ms", "Our ms", "Ratio"],
                map(reading, paths + sorted(public)),
            )
        if "write" in parts:
            scan, labels = bus.simulate_skin()
            names = ("a.seg.nrrd", "a.nii.gz", "a.mha", "a.tif")
            rows = (writing(folder / name, scan, labels) for name in names)
            print_table(["Labels as", "SimpleITK ms", "Our ms", "Ratio"], rows)
        if "large" in parts:
            print_table(
                ["4.3 GB volume", "First slice, s", "Modules loaded, s"], first_slice(folder)
            )


if __name__ == "__main__":
    main(sys.argv[1:] or ("read", "write", "large"))
