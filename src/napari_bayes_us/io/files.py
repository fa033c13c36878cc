"""`read` and `load`, for every format in the registry."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import napari_bayes_us as bus
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import Labels
from napari_bayes_us.core.maps import Maps
from napari_bayes_us.core.probe import Probe
from napari_bayes_us.core.scan import Scan, Spacing, as_scan
from napari_bayes_us.io import interpret, map_files, registry
from napari_bayes_us.io.analysis import Analysis
from napari_bayes_us.io.axes import one_volume
from napari_bayes_us.io.masks import looks_like_labels, mask_from
from napari_bayes_us.io.registry import DICOM, ZARR, located, naming, reader_for, volume_in
from napari_bayes_us.io.volume import Volume


def read(
    path: str | Path,
    signal: str | None = None,
    spacing: float | Sequence[float | None] | None = None,
    depth_axis: int | None = None,
    variable: str | None = None,
    probe: Probe | None = None,
) -> Scan:
    """Open a scan. Settings that are left out come from the file.

    Args:
        path: A file, an OME-Zarr store or a folder of slices.
        signal: "rf", "iq", "envelope" or "display".
        spacing: Millimetres per array axis. Giving one for the frames of a cine loop makes
            them the slices of a sweep.
        depth_axis: The array axis along the beam.
        variable: Which array of a MAT, HDF5 or npz file, which series of a DICOM folder or a
            TIFF, or the number of one channel, or of one volume in a series of volumes.
        probe: The probe's place, such as `Probe(reversed=True)` for the far end of the depth axis.

    Returns:
        The scan, whose `notes` say what was assumed. Large files open as Dask arrays.

    Raises:
        InputError: The file cannot be used. The message names it and the cause.

    Examples:
        >>> import napari_bayes_us as bus
        >>> path = bus.write("skin.nrrd", bus.simulate_skin(0, (60, 80))[0])
        >>> bus.read(path, spacing=0.1).spacing
        (0.1, 0.1)
    """
    path = located(path)
    with naming(path):
        volume = volume_in(path, variable)
        if volume.kind == "mask":
            raise InputError("It holds labels, not a scan. Open it with `load`.")
        if volume.kind == "map":
            volume.notes.append("It holds a map, not echoes. `load` opens it with its unit.")
        return interpret.scan_from(volume, path.resolve(), signal, spacing, depth_axis, probe)


def load(path: str | Path, scan: Scan | None = None, variable: str | None = None) -> Any:
    """Open a stored result or a mask.

    Args:
        path: An OME-Zarr store, or a file of labels in any format that `read` knows.
        scan: Place a mask on this scan's grid, by patient geometry.
        variable: As for `read`.

    Returns:
        What was written to a store (a `Segmentation`, `Lesion`, `Reconstruction`, `Maps`, `Model`,
        `Labels` or `Scan`), a `Map` or `Maps` from their files, or else `Labels`.

    Raises:
        InputError: The file holds a scan or cannot be used, or its labels lie outside `scan`.

    Examples:
        >>> import napari_bayes_us as bus
        >>> scan, truth = bus.simulate_skin(0, (60, 80))
        >>> path = bus.write("skin.seg.nrrd", truth, scan=scan, names={1: "lesion"})
        >>> bus.load(path).name(1)
        'lesion'
    """
    if registry.holds_model(path := located(path)):
        return load_model(path)
    with naming(path):
        if variable is None and reader_for(path) is ZARR:
            thing = ZARR.module.load(path).thing
        elif scan is not None and reader_for(path) is DICOM and DICOM.module.holds_segments(path):
            thing = _mask(path, registry.DICOM_SEG.module.read(path, scan=as_scan(scan)))
        else:
            volume = volume_in(path, variable)
            if volume.kind == "map":
                return map_files.maps_from(path, volume)
            if volume.kind == "scan":
                raise InputError("It holds a scan, not labels. Open it with `read`.")
            thing = _mask(path, volume)
        return thing.on(as_scan(scan)) if scan is not None and isinstance(thing, Labels) else thing


def load_model(source: "bus.Model | str | Path") -> "bus.Model":
    """The model in a file. One that is loaded already passes through."""
    if not isinstance(source, str | Path):
        if not isinstance(source, bus.Model):
            raise InputError(f"A {type(source).__name__} is no model. Make one with learn.")
        return source
    with naming(path := located(source)):
        if reader_for(path) is not ZARR or not registry.holds_model(path):
            raise InputError("It holds no model. Make one with learn, and save it as .zarr.")
        ZARR.module.require_whole(path)
        return registry.MODEL.module.load(path)


def open_any(path: str | Path, variable: str | None = None, **settings: Any) -> Analysis:
    """Whatever `path` holds: a result, a mask, or a scan with the `settings` of `read`."""
    path = located(path)
    with naming(path):
        as_is = all(value is None for value in (variable, *settings.values()))
        if as_is and reader_for(path) is ZARR:
            return ZARR.module.load(path)
        volume = volume_in(path, variable)
        if volume.kind == "map" and as_is:
            found = map_files.maps_from(path, volume)
            return Analysis(found if isinstance(found, Maps) else Maps((found,)))
        may_be_mask = settings.get("signal") is None and looks_like_labels(volume)
        if volume.kind == "mask" or may_be_mask:
            return Analysis(_mask(path, volume, settings.get("spacing")))
        return Analysis(interpret.scan_from(volume, path.resolve(), **settings))


def open_slices(paths: list[Path]) -> Analysis:
    """One volume from files of one slice each."""
    with naming(paths[0].parent):
        volume = one_volume(
            registry.FOLDER.module.read_slices(sorted(paths, key=registry.natural_order)), None
        )
        if looks_like_labels(volume):
            return Analysis(_mask(paths[0], volume))
        return Analysis(interpret.scan_from(volume, None))


def _mask(path: Path, volume: Volume, spacing: Spacing | None = None) -> Labels:
    volume.spacing = volume.spacing if spacing is None else spacing
    return mask_from(
        volume, white_is_one=reader_for(path) in (registry.PICTURE, registry.TIFF, registry.FOLDER)
    )
