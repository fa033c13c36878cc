"""NumPy's .npz archives. Pickled objects are never loaded."""

from pathlib import Path
from zipfile import ZipFile

from numpy.lib.format import read_array

from napari_bayes_us.io.formats.npy import read_header
from napari_bayes_us.io.variables import choose
from napari_bayes_us.io.volume import Volume
from napari_bayes_us.io.voxels import require_room


def read(path: Path, variable: str | None = None) -> Volume:
    with ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith(".npy")]
        headers = {name.removesuffix(".npy"): read_header(archive.open(name)) for name in names}
        shapes = {name: shape for name, (shape, _, kind) in headers.items() if kind.kind in "buifc"}
        name = choose(shapes, variable)
        require_room(shapes[name], headers[name][2])
        with archive.open(f"{name}.npy") as member:
            return Volume(read_array(member, allow_pickle=False), name=name)
