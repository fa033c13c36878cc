"""`read`, `load` and `write`, for every format in the registry."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from napari_bayes_us.core import budget
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import Colour, Labels
from napari_bayes_us.core.layers import adapter, is_layer
from napari_bayes_us.core.maps import Map, Maps
from napari_bayes_us.core.probe import Probe
from napari_bayes_us.core.scan import Scan, Spacing, as_array, as_scan
from napari_bayes_us.io import interpret, map_files
from napari_bayes_us.io.analysis import Analysis, Result, item_of
from napari_bayes_us.io.axes import one_volume
from napari_bayes_us.io.destination import check_destination
from napari_bayes_us.io.masks import looks_like_labels, mask_from
from napari_bayes_us.io.models import load_model, write_model
from napari_bayes_us.io.registry import (
    DICOM,
    DICOM_SEG,
    FOLDER,
    MESH,
    NIFTI,
    PICTURE,
    TABLE,
    TIFF,
    ZARR,
    holds_model,
    located,
    naming,
    natural_order,
    reader_for,
    volume_in,
    writer_for,
)
from napari_bayes_us.io.volume import Volume, parts
from napari_bayes_us.io.voxels import size_of

if TYPE_CHECKING:
    from napari_bayes_us.learning.model import Model

__all__ = ["check_destination", "load", "open_any", "open_slices", "read", "write"]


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
    if holds_model(path := located(path)):
        return load_model(path)
    with naming(path):
        if variable is None and reader_for(path) is ZARR:
            thing = ZARR.module.load(path).thing
        elif scan is not None and reader_for(path) is DICOM and DICOM.module.holds_segments(path):
            thing = _mask(path, DICOM_SEG.module.read(path, scan=as_scan(scan)))
        else:
            volume = volume_in(path, variable)
            if volume.kind == "map":
                return map_files.maps_from(path, volume)
            if volume.kind == "scan":
                raise InputError("It holds a scan, not labels. Open it with `read`.")
            thing = _mask(path, volume)
        return thing.on(as_scan(scan)) if scan is not None and isinstance(thing, Labels) else thing


def open_any(path: str | Path, variable: str | None = None, **settings: Any) -> Analysis:
    """Whatever `path` holds: a result, a mask, or a scan with the `settings` of `read`."""
    path = located(path)
    with naming(path):
        as_is = all(value is None for value in (variable, *settings.values()))
        if as_is and reader_for(path) is ZARR:
            return ZARR.module.load(path)
        volume = volume_in(path, variable)
        if volume.kind == "map" and as_is:
            return Analysis(_as_set(map_files.maps_from(path, volume)))
        may_be_mask = settings.get("signal") is None and looks_like_labels(volume)
        if volume.kind == "mask" or may_be_mask:
            return Analysis(_mask(path, volume, settings.get("spacing")))
        return Analysis(interpret.scan_from(volume, path.resolve(), **settings))


def open_slices(paths: list[Path]) -> Analysis:
    """One volume from files of one slice each."""
    with naming(paths[0].parent):
        volume = one_volume(FOLDER.module.read_slices(sorted(paths, key=natural_order)), None)
        if looks_like_labels(volume):
            return Analysis(_mask(paths[0], volume))
        return Analysis(interpret.scan_from(volume, None))


def write(
    path: str | Path,
    thing: object,
    *,
    scan: Scan | None = None,
    names: dict[int, str] | None = None,
    colours: dict[int, Colour] | None = None,
    label: int | None = None,
    layers: dict[str, Scan | Labels] | None = None,
    label_table: bool = True,
) -> Path:
    """Save a scan, mask, result or table in the format that the suffix names.

    The earlier file stays whole until the new one is complete. OME-Zarr keeps all of a result;
    other formats keep its labels, or a reconstruction's mean. Of maps they hold the first, and the
    others and the deviations go beside it. A DICOM SEG (.seg.dcm) names the patient, unlike any
    other output, and warns that it does.

    Args:
        path: Where to write.
        thing: A `Scan`, any `Labels`, a `Reconstruction`, a `Map` or `Maps`, an array of
            labels, or a napari Image or Labels layer; a `Model`, for .zarr; or, for CSV,
            measurements or a list of rows.
        scan: The scan to place labels on.
        names: Names by label value.
        colours: Red, green and blue from 0 to 1, by label value.
        label: Keep only this label.
        layers: Further scans and masks on the same grid, by name, for OME-Zarr.
        label_table: Whether a NIfTI mask gets ITK-SNAP's table of names beside it.

    Returns:
        The path.

    Raises:
        InputError: The format cannot hold `thing`, or `path` is a scan or another's folder.

    Examples:
        >>> import napari_bayes_us as bus
        >>> scan, truth = bus.simulate_skin(0, (60, 80))
        >>> bus.write("lesion.nii.gz", truth, scan=scan, label=1).name
        'lesion.nii.gz'
    """
    if isinstance(thing, str | Path):
        raise InputError("The path comes first, and then what to save: write(path, result).")
    path = located(path)
    if getattr(thing, "kind", None) == "model":
        write_model(path, cast("Model", thing))
        return path
    form = writer_for(path)
    thing = adapter().held_by(thing, scan) if is_layer(thing) else thing
    if form is TABLE:
        from napari_bayes_us.measuring.table import rows_of

        check_destination(path)
        if isinstance(thing, Labels) or scan is not None or label is not None:
            thing = _prepared(thing, scan, names, colours, label)
        TABLE.module.write(path, rows_of(thing))
        return path
    if isinstance(thing, Map | Maps):
        _write_maps(path, thing, layers or {})
        return path
    thing = _prepared(thing, scan, names, colours, label)
    item = item_of(thing)
    data, grid = parts(item)
    check_destination(path, grid.source, item)
    if form is ZARR:
        kept = ZARR.module.layers_in(path, grid.source) if layers is None else layers
        ZARR.module.write(path, Analysis(thing, kept))
        return path
    holds_segments = _holds_segments(path)
    if holds_segments and not isinstance(item, Labels):
        raise InputError(f"{path.name} can hold only labels. Save a scan as .nrrd or .ome.zarr.")
    if isinstance(item, Labels) and item.overlaps and not holds_segments:
        raise InputError(f"{path.name} holds one layer of labels. Use .seg.nrrd or .ome.zarr.")
    # Labels shrink at least tenfold wherever they are compressed.
    packed = isinstance(item, Labels) and path.suffix.lower() not in (
        ".npy",
        ".nii",
        ".mhd",
        ".nhdr",
    )
    budget.require_disk(size_of(data) // (10 if packed else 1), path.resolve().parent)
    keywords = {"label_table": label_table} if form is NIFTI else {}
    if form is DICOM_SEG:
        keywords = {"sources": form.module.sources_of(item)}
    form.module.write(path, _standing_alone(item) if isinstance(item, Labels) else item, **keywords)
    return path


def _holds_segments(path: Path) -> bool:
    return path.name.lower().endswith(".seg.nrrd") or writer_for(path) in (MESH, DICOM_SEG)


def _as_set(maps: Map | Maps) -> Maps:
    return maps if isinstance(maps, Maps) else Maps((maps,))


def _write_maps(path: Path, maps: Map | Maps, layers: dict[str, Scan | Labels]) -> None:
    form, scan = writer_for(path), maps.scan
    if _holds_segments(path):
        raise InputError(f"{path.name} can hold only labels. Save maps as .nrrd or .ome.zarr.")
    check_destination(path, scan.source, scan, maps=True)
    if form is ZARR:
        ZARR.module.write(path, Analysis(_as_set(maps), layers))
        return
    images = map_files.images_of(path, maps)
    for place in images:
        check_destination(place, scan.source, maps=True)
    budget.require_disk(sum(size_of(x.data) for x in images.values()), path.resolve().parent)
    for place, image in images.items():
        form.module.write(place, image)


def _prepared(
    thing: object,
    scan: Scan | None,
    names: dict[int, str] | None,
    colours: dict[int, Colour] | None,
    label: int | None,
) -> Result:
    """`thing` with the keywords of `write` applied."""
    if not isinstance(thing, Scan | Labels):
        from napari_bayes_us.reconstruction.result import Reconstruction

        if isinstance(thing, Reconstruction) and label is None:
            return thing
        if not hasattr(thing, "dtype"):  # NumPy, Dask, Zarr and others share no type
            raise InputError(
                f"A {type(thing).__name__} cannot be saved in this format, which takes a scan, "
                "labels or a result. Save measurements and tables as .csv."
            )
        array = as_array(thing)
        thing = Scan(array) if scan is None and array.dtype.kind in "fc" else Labels(array, scan)
    if isinstance(thing, Scan):
        if label is not None:
            raise InputError(f"No voxel has the label {label}.")
        return thing
    labels = thing if scan is None else thing.on(as_scan(scan))
    if names or colours:
        names, colours = labels.names | (names or {}), labels.colours | (colours or {})
        labels = replace(labels, names=names, colours=colours)
    return labels if label is None else labels.only(label)


def _standing_alone(labels: Labels) -> Labels:
    """For a file without the scan: with the scan's caveats, and the probe's place that it shows."""
    from napari_bayes_us.speckle.probe_search import locate_probe

    scan = labels.scan
    if labels.has_image:
        scan = replace(scan, probe=locate_probe(scan), valid=None)
    return replace(labels.plain(), scan=scan, notes=(*labels.notes, *scan.notes))


def _mask(path: Path, volume: Volume, spacing: Spacing | None = None) -> Labels:
    volume.spacing = volume.spacing if spacing is None else spacing
    return mask_from(volume, white_is_one=reader_for(path) in (PICTURE, TIFF, FOLDER))
