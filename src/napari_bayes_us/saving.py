"""`write`: what each kind of result comes to in a file. `io` has the formats."""

from dataclasses import replace
from pathlib import Path

import numpy as np

import napari_bayes_us as bus
from napari_bayes_us.core.budget import memory_budget, require_disk
from napari_bayes_us.core.cluster import held
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import Colour, Labels
from napari_bayes_us.core.layers import held_by
from napari_bayes_us.core.maps import Map, Maps
from napari_bayes_us.core.scan import Scan, as_array, as_scan, is_array
from napari_bayes_us.io import map_files, registry
from napari_bayes_us.io.analysis import Analysis, Result, item_of
from napari_bayes_us.io.destination import check_destination
from napari_bayes_us.io.volume import parts
from napari_bayes_us.io.voxels import size_of
from napari_bayes_us.reconstruction.result import Reconstruction

_UNPACKED = (".npy", ".nii", ".mhd", ".nhdr")  # in any other file, labels shrink at least tenfold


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
    path, thing = registry.located(path), held_by(thing, scan)
    form = registry.writer_for(path)
    if form is registry.TABLE:
        from napari_bayes_us.measuring.table import rows_of

        check_destination(path)
        if isinstance(thing, Labels) or scan is not None or label is not None:
            thing = _prepared(thing, scan, names, colours, label)
        form.module.write(path, rows_of(thing))
        return path
    # The learning code is slow to import, so it is asked about last.
    is_usual = isinstance(thing, Scan | Labels | Map | Maps | Reconstruction | np.ndarray)
    if not is_usual and isinstance(thing, bus.Model):
        check_destination(path, kind="model")
        registry.MODEL.module.write(path, thing)
        return path
    result = _prepared(thing, scan, names, colours, label)
    item = item_of(result)
    source = parts(item)[1].source
    kind = "map" if isinstance(result, Maps) else "mask" if isinstance(item, Labels) else "scan"
    check_destination(path, source, kind, item)
    if form is registry.ZARR:
        kept = form.module.layers_in(path, source) if layers is None else layers
        form.module.write(path, _shareable(result, kept))
        return path
    holds_segments = form in (registry.MESH, registry.DICOM_SEG)
    holds_segments |= path.name.lower().endswith(".seg.nrrd")
    if holds_segments and not isinstance(item, Labels):
        raise InputError(f"{path.name} can hold only labels. Save {kind}s as .nrrd or .ome.zarr.")
    if isinstance(item, Labels) and item.overlaps and not holds_segments:
        raise InputError(f"{path.name} holds one layer of labels. Use .seg.nrrd or .ome.zarr.")
    files = {path: _standing_alone(item) if isinstance(item, Labels) else item}
    if isinstance(result, Maps):
        files = {**map_files.images_of(path, result, is_set=isinstance(thing, Maps))}
        for place in files:
            check_destination(place, source, kind)
    size = sum(size_of(parts(each)[0]) for each in files.values())
    is_packed = kind == "mask" and path.suffix.lower() not in _UNPACKED
    require_disk(size // 10 if is_packed else size, path.resolve().parent)
    keywords = {"label_table": label_table} if form is registry.NIFTI else {}
    for place, each in files.items():
        form.module.write(place, each, **keywords)
    return path


def _prepared(
    thing: object,
    scan: Scan | None,
    names: dict[int, str] | None,
    colours: dict[int, Colour] | None,
    label: int | None,
) -> Result:
    """`thing` with the keywords of `write` applied."""
    thing = Maps((thing,)) if isinstance(thing, Map) else thing
    if not isinstance(thing, Scan | Labels | Maps | Reconstruction):
        if not is_array(thing):
            raise InputError(
                f"A {type(thing).__name__} cannot be saved in this format, which takes a scan, "
                "labels or a result. Save measurements and tables as .csv."
            )
        array = as_array(thing)
        thing = Scan(array) if scan is None and array.dtype.kind in "fc" else Labels(array, scan)
    if not isinstance(thing, Labels):
        if label is not None:
            raise InputError(f"No voxel has the label {label}.")
        return thing
    labels = thing if scan is None else thing.on(as_scan(scan))
    if names or colours:
        names, colours = labels.names | (names or {}), labels.colours | (colours or {})
        labels = replace(labels, names=names, colours=colours)
    return labels if label is None else labels.only(label)


def _shareable(result: Result, layers: dict[str, Scan | Labels]) -> Analysis:
    """An analysis keeps only the tissue area of a display image. A scan by itself is kept whole."""
    if isinstance(result, Scan) and not layers:
        return Analysis(result)
    from napari_bayes_us.speckle.field_of_view import tissue_only

    whole = parts(item_of(result))[1]
    has_image = not isinstance(result, Labels | Maps) or result.has_image
    if has_image and (shown := tissue_only(whole)) is not whole:
        return Analysis(result, layers, shown)
    own = {name: tissue_only(each) for name, each in layers.items() if isinstance(each, Scan)}
    return Analysis(result, layers | own)


def _standing_alone(labels: Labels) -> Labels:
    """For a file without the scan: with the scan's caveats, and the probe's place that it shows."""
    scan = labels.scan
    if labels.has_image:
        from napari_bayes_us.speckle.probe_search import locate_probe

        scan = replace(scan, probe=locate_probe(scan), valid=None)
    # Without names, the values must be found before the voxels are written.
    values = labels.labels if labels.names else held(labels.labels, memory_budget(None))
    return replace(labels.plain(), labels=values, scan=scan, notes=(*labels.notes, *scan.notes))
