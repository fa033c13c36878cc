"""OME-Zarr stores: other programs' images, and our own whole analyses."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec

from napari_bayes_us.core import budget
from napari_bayes_us.core.atomic import replacing
from napari_bayes_us.core.boxes import Box
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import Labels
from napari_bayes_us.core.scan import Array, Scan, is_lazy
from napari_bayes_us.io import analysis, interpret, voxels
from napari_bayes_us.io.analysis import IMAGE, PROBABILITIES, Analysis
from napari_bayes_us.io.axes import one_volume
from napari_bayes_us.io.formats import ome
from napari_bayes_us.io.masks import mask_from
from napari_bayes_us.io.registry import holds_model
from napari_bayes_us.io.variables import choose
from napari_bayes_us.io.volume import HEADER_KEY, Volume, parts, require_version

_CHUNK_VOXELS = 2**21
_WORKING_BYTES = 2**30


def _read_block(path: Path, key: Box) -> np.ndarray:
    """Opened afresh, because the store may have been saved over itself with other chunks."""
    return np.asarray(zarr.open_array(path, mode="r")[key])


def _array(path: Path, always_lazy: bool = False) -> Array:
    array = zarr.open_array(path, mode="r")
    if not array.size or (voxels.size_of(array) <= voxels.LAZY_BYTES and not always_lazy):
        return np.asarray(array[...])
    voxels.require_possible(array.shape[-3:])
    source = voxels.OnDisk(array.shape, array.dtype, partial(_read_block, path))
    return voxels.lazy(source, array.chunks)


def _place(key: str) -> str:
    """Where an array lies: images are groups with one level, 0."""
    return "0" if key == IMAGE else f"{key}/0" if _is_image(key) else key


def _is_image(key: str) -> bool:
    return not key.startswith("analysis/")


def read(path: Path, variable: str | None = None, always_lazy: bool = True) -> Volume:
    _require_images(path)
    root = zarr.open(path, mode="r")
    if isinstance(root, zarr.Array):
        return Volume(_array(path, always_lazy))
    if record := _record(root):
        arrays = {IMAGE: _array(path / "0", always_lazy)}
        if analysis.VALID in record["arrays"]:
            arrays[analysis.VALID] = _array(path / _place(analysis.VALID))
        return analysis.volume_of(arrays, record)
    metadata = ome.attributes(root)
    if "bioformats2raw.layout" in metadata:
        return read(path / (variable or "0"))
    if "multiscales" not in metadata:
        members = root.members(max_depth=None)
        shapes = {name: node.shape for name, node in members if isinstance(node, zarr.Array)}
        return Volume(_array(path / choose(shapes, variable), always_lazy))
    finest = metadata["multiscales"][0]["datasets"][0]["path"]
    return ome.volume_of(_array(path / finest, always_lazy), metadata)


def _record(root: zarr.Group | zarr.Array) -> Any:
    record: Any = root.attrs.get(HEADER_KEY)
    if record:
        require_version(record["version"], analysis.FORMAT_VERSION)
    return record


def _require_images(path: Path) -> None:
    if holds_model(path):
        raise InputError("It holds a learnt model, not a scan or labels. Give it as the model.")
    require_whole(path)


def require_whole(path: Path) -> None:
    """Refuse a partial copy of a store of ours, or of the one that `path` lies in.

    Zarr reads a missing chunk as zeros, and other programs leave empty ones out. We write them all.
    """
    for root in (path, *path.parents[:3]):
        if (root / "zarr.json").exists() and (record := _record(zarr.open(root, mode="r"))):
            for key in record["arrays"]:
                if lost := next(_lost_files(root / _place(key)), None):
                    raise InputError(
                        f"It is incomplete: {lost.relative_to(root).as_posix()} is missing or "
                        "truncated. Copy the whole folder again."
                    )


def _lost_files(place: Path) -> Iterator[Path]:
    if not (place / "zarr.json").exists():
        yield place / "zarr.json"
        return
    array = zarr.open_array(place, mode="r")
    for index in np.ndindex(array.cdata_shape if array.size else (0,)):
        chunk = place / array.metadata.encode_chunk_key(index)
        if not (chunk.exists() and _has_its_length(chunk)):
            yield chunk


def _has_its_length(chunk: Path) -> bool:
    """Blosc trusts the length in bytes 12 to 15 of its header, and would read past a cut."""
    with chunk.open("rb") as file:
        return int.from_bytes(file.read(16)[12:], "little") == chunk.stat().st_size > 0


def load(path: Path) -> Analysis:
    path = path.resolve()
    _require_images(path)
    if record := _record(zarr.open(path, mode="r")):
        arrays = {key: _array(path / _place(key)) for key in record["arrays"]}
        return analysis.unpack(arrays, record, analysis.unpack_scan(arrays, record, path))

    def part(place: Path) -> Volume:
        return one_volume(read(place, always_lazy=False), None)

    volume = part(path)
    if volume.kind == "mask":
        return Analysis(mask_from(volume, False))
    scan, labels = interpret.scan_from(volume, path), path / "labels"
    names = ome.attributes(zarr.open(labels, mode="r")).get("labels", []) if labels.is_dir() else []
    masks = [(name, mask_from(part(labels / name), False).on(scan)) for name in names]
    return Analysis(masks[0][1], dict(masks[1:])) if masks else Analysis(scan)


def _record_at(path: Path) -> Any:
    with suppress(Exception):
        return _record(zarr.open(path, mode="r"))
    return None


def layers_in(path: Path, source: Path | None) -> dict[str, Scan | Labels]:
    """The further layers of an analysis that is saved over itself, which `load` left there."""
    record = source == path.resolve() and _record_at(path)
    return load(path).layers if record and record["layers"] else {}


def kind_held(path: Path, item: Scan | Labels | None, is_source: bool) -> str:
    """What writing `item` over a folder would replace, in the terms of `check_destination`."""
    record = _record_at(path)
    if record is None:
        return "foreign"
    if record["kind"] == "model":
        return "model"
    if is_source and item is not None and record["has_image"]:
        new, old = parts(item)[1].data, _array(path / "0")
        # A blank in the stored image, such as its margin, is nothing to lose.
        if new.shape != old.shape or not ((new == old) | (old == 0) | np.isnan(old)).all():
            return "original"
    if record["kind"] == "maps" and not record["layers"]:
        return "map"
    return "mask" if analysis.LABELS in record["arrays"] else "scan"


def write(path: Path, whole: Analysis) -> None:
    arrays, record = analysis.pack(whole)
    scan = parts(analysis.item_of(whole.thing))[1]
    earlier = scan.source == path.resolve() and _record_at(path)
    if earlier and earlier["kind"] == "scan" and not earlier["layers"] and whole.layers:
        # With other layers it becomes an analysis, which keeps only the tissue area.
        raise InputError(f"{path} is a scan, and scans are never replaced. Choose another name.")
    # Echoes hardly compress; labels and probabilities are mostly flat.
    shrink = {key: 10 if key.startswith(("labels/", PROBABILITIES)) else 1 for key in arrays}
    needed = sum(voxels.size_of(array) // shrink[key] for key, array in arrays.items())
    budget.require_disk(needed, path.resolve().parent)
    with replacing(path) as draft:
        root = zarr.create_group(
            str(draft), attributes={"ome": ome.image(scan), HEADER_KEY: record}
        )
        if labels := [key.removeprefix("labels/") for key in arrays if key.startswith("labels/")]:
            root.create_group(
                "labels", attributes={"ome": {"version": ome.VERSION, "labels": labels}}
            )
        lazy = []
        for key, array in arrays.items():
            classes = array.ndim > scan.ndim
            if key.startswith("labels/"):
                metadata = ome.label_image(scan, record["legends"].get(key, {}))
                root.create_group(key, attributes={"ome": metadata})
            elif _is_image(key) and key != IMAGE:
                root.create_group(key, attributes={"ome": ome.image(scan, classes)})
            if is_lazy(array):
                array = array.rechunk(tuple(max(sizes) for sizes in array.chunks))
            target = root.create_array(
                _place(key),
                shape=array.shape,
                dtype=array.dtype,
                chunks=_chunks(array),
                compressors=BloscCodec(cname="zstd", clevel=1),
                config={"write_empty_chunks": True},  # looking for them costs more than it saves
                dimension_names=ome.axis_names(scan, classes) if _is_image(key) else None,
            )
            if is_lazy(array):
                lazy.append((array, target))
            elif array.size:
                target[...] = array
        if lazy:
            _store_together(*map(list, zip(*lazy, strict=True)))


def _store_together(arrays: list[Array], targets: list[Array]) -> None:
    """One computation, so that shared work is done once, on as many threads as memory allows."""
    import dask.array

    in_hand = sum(prod(array.chunksize) * array.dtype.itemsize for array in arrays)
    threads = min(dask.config.get("num_workers", None) or budget.cores(), _WORKING_BYTES // in_hand)
    # After an error Dask returns at once; a thread that went on writing would leave a draft behind.
    with ThreadPoolExecutor(max(threads, 1)) as pool:
        dask.array.store(arrays, targets, lock=False, pool=pool)


def _chunks(array: Array) -> tuple[int, ...]:
    """Thin slabs, so that a slice is cheap to show. Each lies within one block of a Dask array."""
    blocks = array.chunksize if is_lazy(array) else array.shape
    chunks: list[int] = []
    for axis in reversed(range(array.ndim)):
        block, in_plane = max(blocks[axis], 1), len(chunks) < 2
        side = min(block, 1024 if in_plane else max(1, _CHUNK_VOXELS // prod(chunks)))
        side = 1 if len(chunks) == 3 else side
        if block < array.shape[axis]:  # two tasks must never write one chunk
            side = next(n for n in range(side, 0, -1) if block % n == 0)
            side = block if in_plane and side < 128 else side
        chunks.insert(0, side)
    return tuple(chunks)
