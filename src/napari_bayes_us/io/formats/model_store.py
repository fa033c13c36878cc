"""A learnt model as a Zarr store: arrays of numbers and one JSON record."""

from pathlib import Path

import numpy as np
import zarr
from zarr.codecs import BloscCodec

from napari_bayes_us import __version__
from napari_bayes_us.core.atomic import replacing
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.io.volume import HEADER_KEY, require_version
from napari_bayes_us.learning.model import FORMAT_VERSION, Model

_PLACE = "analysis/"  # where a store keeps whatever is not an image


def write(path: Path, model: Model) -> None:
    arrays, values = model.stored()
    record = {
        "kind": model.kind,
        "version": FORMAT_VERSION,
        "software": {"napari-bayes-us": __version__},
        "arrays": [_PLACE + name for name in arrays],
        "model": values,
    }
    with replacing(path) as draft:
        root = zarr.create_group(str(draft), attributes={HEADER_KEY: record})
        for name, array in arrays.items():
            root.create_array(
                _PLACE + name,
                data=array,
                chunks=tuple(max(length, 1) for length in array.shape),
                compressors=BloscCodec(cname="zstd"),
                config={"write_empty_chunks": True},
            )


def load(path: Path) -> Model:
    record: dict = zarr.open_group(path, mode="r").attrs.asdict()[HEADER_KEY]  # type: ignore[assignment]
    require_version(record["version"], FORMAT_VERSION)
    arrays = {
        key.removeprefix(_PLACE): np.asarray(zarr.open_array(path / key, mode="r")[...])
        for key in record["arrays"]
    }
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise InputError("The model is damaged. Copy the whole folder again.")
    return Model.restored(arrays, record["model"])
