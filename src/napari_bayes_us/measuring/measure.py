"""Measuring a lesion or a label: its size, its depth and its echoes."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from napari_bayes_us.core.boxes import Box, bounds
from napari_bayes_us.core.budget import memory_budget
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import Labels
from napari_bayes_us.core.scan import Array, Scan
from napari_bayes_us.measuring.extent import Extent, Region, extent_of
from napari_bayes_us.measuring.intervals import DEPTHS, clues_to, with_intervals
from napari_bayes_us.measuring.measurement import Measurement, Measurements, MeasureOptions
from napari_bayes_us.measuring.rays import along_rays, face_points
from napari_bayes_us.measuring.skin_surface import find_surface, given_surface, surface_rows
from napari_bayes_us.measuring.structure import Structure, structure_of
from napari_bayes_us.speckle.beam import Beam, beam_of
from napari_bayes_us.speckle.echoes import Echoes, part_of
from napari_bayes_us.speckle.fitting import Histogram, fit_law
from napari_bayes_us.speckle.probe_search import locate_probe

LARGEST_WINDOW = 2**22  # voxels in which the echoes are judged
BYTES_PER_VOXEL = 64
Z90 = 1.645
LENGTHS = ("thickness", "diameter", "top_depth", "deepest_depth", "layer_thickness")


def measure(
    source: Labels | Array,
    label: int | None = None,
    scan: Scan | Array | None = None,
    *,
    surface: ArrayLike | None = None,
    memory: str | None = None,
) -> Measurements:
    """Measure an outlined lesion, or one label.

    An outline or a segmentation gets 90% intervals; a mask or an array of labels has none.
    Dask and Zarr labels are read a slab at a time. Of a cine loop, the frame where the label is
    largest is measured.

    Args:
        source: A `Lesion`, a `Segmentation`, other `Labels`, an array of labels, or a napari
            Labels layer.
        label: The value to measure. It can be left out when there is only one.
        scan: Gives the spacing, the beam's direction and the echoes, if `source` has no scan of
            its own. Without any, sizes are in pixels and the beam runs along axis -2.
        surface: Corrects the skin surface: the first row of skin, such a row for each beam line,
            or points on the surface in voxel coordinates, of shape (N, ndim).
        memory: The most memory to use, such as "2GB". By default half of what is free.

    Returns:
        A mapping from names such as "volume", "area" and "thickness" to each one's `value`,
        `low`, `high` and `unit`. Depths are NaN where the probe's place cannot be known.

    Raises:
        InputError: If the label is absent or ambiguous, or the shapes do not match.

    Examples:
        >>> import napari_bayes_us as bus
        >>> scan, truth = bus.simulate_skin(0, (60, 80))
        >>> area = bus.measure(truth, label=1, scan=scan)["area"]
        >>> area.unit, round(area.value / scan.voxel_size) == int((truth == 1).sum())
        ('mm²', True)
    """
    options = MeasureOptions(label=label, memory=memory)
    budget = memory_budget(options.memory)
    structure = structure_of(source, options.label, scan, budget)
    scan = replace(structure.scan, probe=locate_probe(structure.scan, structure.has_image))
    structure, axis = replace(structure, scan=scan), scan.depth_axis
    backwards = bool(scan.probe and scan.probe.reversed)
    points = None if surface is None else given_surface(surface, scan.shape, axis, backwards)
    if not backwards:
        return _measure_largest_frame(structure, points, budget)

    def mirrored(places: np.ndarray) -> np.ndarray:
        return np.where(np.arange(scan.ndim) == axis, scan.shape[axis] - 1 - places, places)

    points = None if points is None else mirrored(points)
    upright = _measure_largest_frame(structure.turned(), points, budget)
    lines = {name: mirrored(ends) for name, ends in upright.lines.items()}
    return replace(upright, lines=lines, surface=mirrored(upright.surface))


def _measure_largest_frame(
    structure: Structure, points: np.ndarray | None, budget: int
) -> Measurements:
    scan = structure.scan
    if scan.time_axis is None or scan.ndim == 2:
        return _measure(structure, points, budget)

    axis = scan.time_axis
    frame = int(_region(structure, budget).profiles()[axis].argmax())
    if points is not None:
        distance = abs(points[:, axis] - frame)
        points = np.delete(points[distance < distance.min() + 0.5], axis, 1)
    flat = _measure(structure.frame(frame), points, budget)
    return replace(
        flat,
        quantities=flat.quantities | {"frame": Measurement(frame)},
        lines={name: np.insert(ends, axis, frame, 1) for name, ends in flat.lines.items()},
        surface=np.insert(flat.surface, axis, frame, 1),
    )


def _region(structure: Structure, budget: int) -> Region:
    return Region(structure.labels, structure.label, structure.scan.depth_axis, budget)


def _measure(structure: Structure, surface: np.ndarray | None, budget: int) -> Measurements:
    scan, region = structure.scan, _region(structure, budget)
    extent = extent_of(region)
    most_voxels = min(LARGEST_WINDOW, budget // BYTES_PER_VOXEL)
    beam, given, surface_source = beam_of(scan), surface, "given"
    if surface is None and beam and beam.is_fan:
        surface, surface_source = face_points(extent, beam, scan.shape), "probe"
    elif surface is None:
        surface, surface_source = _skin(structure, extent, beam, most_voxels)
    lines, quantities = _sizes(extent, scan, beam, surface, given is not None)
    touches = extent.touches(scan.shape)
    if structure.doubt is not None:
        nested = [
            _sizes(each, scan, beam, surface, given is not None)[1]
            for each in _level_sets(structure, structure.doubt, budget)
        ]
        quantities = {name: _spanning(name, each, nested) for name, each in quantities.items()}

    law = dict.fromkeys(("alpha", "gamma"), Measurement(np.nan))
    clues: dict[str, float] = {}
    if structure.has_image:
        window = _window(scan.shape, extent, lines["thickness"][0], most_voxels)
        mask, echoes = region.read(window), Echoes.of(part_of(scan, window))
        touches = touches or _leaves_view(mask, echoes.inside)
        law = structure.law or _fitted_law(echoes, mask, structure.probability is not None) or law
        if structure.probability is not None and structure.doubt is None:
            probability = np.asarray(structure.probability[window])
            clues = clues_to(mask, probability, echoes, scan.depth_axis)
            known = {name: each for name, each in quantities.items() if np.isfinite(each.value)}
            quantities |= with_intervals(known, f"segmentation {scan.ndim}D", clues)
    quantities |= law
    quantities |= {"pieces": Measurement(extent.pieces), "touches_border": Measurement(touches)}
    return Measurements(
        quantities, lines, surface, surface_source, clues, structure.notes, structure.status
    )


def _sizes(
    extent: Extent, scan: Scan, beam: Beam | None, surface: np.ndarray, is_given: bool
) -> tuple[dict[str, np.ndarray], dict[str, Measurement]]:
    """The ends of each measured line, and the size and lengths."""
    is_plane_in_time = scan.time_axis is not None
    edges = np.eye(scan.ndim) if is_plane_in_time else scan.voxel_edges
    unit = "pixels" if scan.spacing is None or is_plane_in_time else "mm"
    if beam and beam.is_fan:
        lines, lengths = along_rays(extent, beam, surface if is_given else None, scan.shape)
    else:
        step = float(np.linalg.norm(edges[scan.depth_axis]))
        lines, lengths = _along_lines(extent, surface, is_given, step)
    lines["diameter"] = extent.longest_diameter(edges)
    lengths["diameter"] = float(np.linalg.norm(np.diff(lines["diameter"], axis=0) @ edges))
    size_name, power = ("volume", "³") if scan.ndim == 3 else ("area", "²")
    size = extent.voxels * (1.0 if is_plane_in_time else scan.voxel_size)
    quantities = {size_name: Measurement(size, unit=unit + power)}
    quantities |= {name: Measurement(lengths.get(name, np.nan), unit=unit) for name in LENGTHS}
    return {name: lines[name] for name in LENGTHS if name in lines}, quantities


def _level_sets(structure: Structure, doubt: float, budget: int) -> Iterator[Extent]:
    """The smallest and the largest likely outline. If no voxel is sure, only the largest."""
    assert structure.probability is not None
    for least in (doubt, 1 - doubt):
        likely = structure.probability > least
        if likely.any():
            yield extent_of(Region(likely, 1, structure.scan.depth_axis, budget))


def _spanning(
    name: str, measured: Measurement, nested: list[dict[str, Measurement]]
) -> Measurement:
    """A measurement with the interval that its values on the `nested` outlines span."""
    if not np.isfinite(measured.value):
        return measured
    values = [measured.value, *(each[name].value for each in nested)]
    low = np.nanmin(values) if len(nested) == 2 or name in DEPTHS else 0
    return replace(measured, low=float(low), high=float(np.nanmax(values)))


def _skin(
    structure: Structure, extent: Extent, beam: Beam | None, most_voxels: int
) -> tuple[np.ndarray, str]:
    """The surface under a flat probe, and its source."""
    scan = structure.scan
    if beam is None:
        return np.empty((0, scan.ndim)), "unknown"
    face = beam.apexes[0][beam.axis] or 0.0
    if not structure.has_image:
        return given_surface(face + 0.5, scan.shape, beam.axis), "top"
    surface, gel = find_surface(scan, extent, face, most_voxels)
    return surface, "found" if gel else "top"


def _along_lines(
    extent: Extent, surface: np.ndarray, given: bool, step: float
) -> tuple[dict[str, np.ndarray], dict[str, float]]:
    """The ends of each line measured along the depth axis, and each length."""
    top, bottom, axis = extent.top - 0.5, extent.bottom + 0.5, extent.depth_axis
    lines = {"thickness": extent.along_beam(bottom - top, top, bottom)}
    if len(surface):
        wanted = [np.arange(side.start, side.stop) for side in extent.lines]
        skin = surface_rows(surface, axis, wanted)
        if not given:
            skin = np.fmin(skin, top)  # tissue cannot lie above the skin
        lines["top_depth"] = extent.along_beam(skin - top, skin, top)
        lines["deepest_depth"] = extent.along_beam(bottom - skin, skin, bottom)
    lengths = {name: float((end - start)[axis] * step) for name, (start, end) in lines.items()}
    return lines, lengths | {"layer_thickness": float(np.nanmean(bottom - top) * step)}


def _window(shape: tuple[int, ...], extent: Extent, centre: np.ndarray, most: int) -> Box:
    """The whole scan if it is small, or else a part around the label's thickest line."""
    sides, axis = np.array(shape, float), extent.depth_axis
    rows = extent.box[axis]
    centre = np.where(np.arange(len(shape)) == axis, (rows.start + rows.stop) / 2, centre)
    wanted = [1.5 * (side.stop - side.start) + 16 for side in extent.box]
    wanted[axis] *= 8  # lines go before rows do, so that the label's top and bottom stay in
    while sides.prod() > most:
        longest = np.argmax((sides - 1) / wanted)
        sides[longest] = np.floor(0.9 * sides[longest])
    starts = np.clip(centre - sides / 2, 0, shape - sides).astype(int)
    return tuple(slice(start, start + int(n)) for start, n in zip(starts, sides, strict=True))


def _leaves_view(mask: np.ndarray, inside: np.ndarray) -> bool:
    """Whether the mask reaches the edge of the field of view, or a gap in the data."""
    if inside.all():
        return False
    return bool((ndimage.maximum_filter(mask, 3) & ~inside).any())


def _fitted_law(echoes: Echoes, mask: np.ndarray, intervals: bool) -> dict[str, Measurement]:
    """α and γ inside the mask; nothing if it has too little speckle to tell."""
    try:
        fit = fit_law("alpha-rayleigh", Histogram.of(echoes, _core(mask, echoes.widths)))
    except InputError:
        return {}
    alpha, gamma = fit.parameters["alpha"], fit.parameters["gamma"]
    if not intervals:
        return {"alpha": Measurement(alpha), "gamma": Measurement(gamma)}
    spread, log_spread = (Z90 * np.sqrt(fit.covariance.diagonal()[:2])).tolist()
    ratio = float(np.exp(log_spread))
    return {
        "alpha": Measurement(alpha, max(alpha - spread, 0.3), min(alpha + spread, 2.0)),
        "gamma": Measurement(gamma, gamma / ratio, gamma * ratio),
    }


def _core(mask: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """The mask less its rim, where a neighbour's bright echoes would pass for a heavy tail."""
    box, core = bounds(mask), np.zeros_like(mask)
    for grains in (1, 0.5):
        reach = np.round(grains * widths + 0.1).astype(int) * (np.array(mask.shape) > 1)
        core[box] = ndimage.minimum_filter(mask[box], 2 * reach + 1, mode="constant")
        if 8 * np.count_nonzero(core) > np.count_nonzero(mask):
            return core
    return mask
