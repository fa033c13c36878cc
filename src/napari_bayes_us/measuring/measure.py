"""Measuring a lesion or a label: its size, its depth and its echoes."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from napari_bayes_us.core.budget import memory_budget
from napari_bayes_us.core.cluster import held
from napari_bayes_us.core.labels import Labels
from napari_bayes_us.core.scan import Array, Scan
from napari_bayes_us.core.threads import serial_blas
from napari_bayes_us.measuring import echo_levels, shape
from napari_bayes_us.measuring.backdrop import Backdrop, Backdrops
from napari_bayes_us.measuring.extent import Extent, Region, extent_of
from napari_bayes_us.measuring.intervals import DEPTHS
from napari_bayes_us.measuring.measurement import RANGES, Measurement, Measurements, MeasureOptions
from napari_bayes_us.measuring.rays import along_rays, face_points
from napari_bayes_us.measuring.skin_surface import given_surface, surface_rows
from napari_bayes_us.measuring.structure import Structure, structure_of
from napari_bayes_us.speckle.beam import Beam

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
    largest is measured, and `areas` has its area in every frame.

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
    return measure_structure(structure, surface, Backdrops(budget))


@serial_blas
def measure_structure(
    structure: Structure, surface: ArrayLike | None, backdrops: Backdrops
) -> Measurements:
    """`measure`, with `backdrops` that the other labels of the scan may share."""
    scan = replace(structure.scan, probe=backdrops.probe(structure.scan, structure.has_image))
    labels, chances = (held(a, backdrops.budget) for a in (structure.labels, structure.probability))
    structure = replace(structure, scan=scan, labels=labels, probability=chances)
    axis = scan.depth_axis
    backwards = bool(scan.probe and scan.probe.reversed)
    points = None if surface is None else given_surface(surface, scan.shape, axis, backwards)
    if not backwards:
        return _measure_largest_frame(structure, points, backdrops)

    def mirrored(places: np.ndarray) -> np.ndarray:
        return np.where(np.arange(scan.ndim) == axis, scan.shape[axis] - 1 - places, places)

    points = None if points is None else mirrored(points)
    upright = _measure_largest_frame(structure.turned(), points, backdrops)
    lines = {name: mirrored(ends) for name, ends in upright.lines.items()}
    return replace(upright, lines=lines, surface=mirrored(upright.surface))


def _measure_largest_frame(
    structure: Structure, points: np.ndarray | None, backdrops: Backdrops
) -> Measurements:
    scan = structure.scan
    if scan.time_axis is None or scan.ndim == 2:
        return _measure(structure, points, backdrops.of(scan))

    axis = scan.time_axis
    areas = _areas(structure, axis, backdrops.budget)
    frame = int(np.argmax([area.value for area in areas]))
    if points is not None:
        distance = abs(points[:, axis] - frame)
        points = np.delete(points[distance < distance.min() + 0.5], axis, 1)
    largest = structure.frame(frame)
    flat = _measure(largest, points, backdrops.of(largest.scan, frame))
    return replace(
        flat,
        quantities=flat.quantities | {"frame": Measurement(frame)},
        areas=areas,
        lines={name: np.insert(ends, axis, frame, 1) for name, ends in flat.lines.items()},
        surface=np.insert(flat.surface, axis, frame, 1),
    )


def _areas(structure: Structure, axis: int, budget: int) -> tuple[Measurement, ...]:
    """In each frame of a loop, with the interval that the nested outlines span."""
    scan = structure.scan
    unit = "pixels²" if scan.spacing is None else "mm²"
    own, *nested = (
        (region.profiles()[axis] * scan.voxel_size).tolist()
        for region in (_region(structure, budget), *_level_sets(structure, budget))
    )
    areas = [Measurement(area, unit=unit) for area in own]
    if structure.doubt is None:
        return tuple(areas)
    return tuple(
        _spanning(
            "area",
            area,
            [{"area": Measurement(each[frame])} for each in nested],
            area.value * _rounding(area.value / scan.voxel_size, 2),
        )
        for frame, area in enumerate(areas)
    )


def _region(structure: Structure, budget: int) -> Region:
    axis = structure.scan.depth_axis
    return Region(structure.labels, structure.label, axis, budget, structure.box)


def _measure(structure: Structure, surface: np.ndarray | None, backdrop: Backdrop) -> Measurements:
    scan, region = structure.scan, _region(structure, backdrop.budget)
    extent = extent_of(region)
    beam, given, surface_source = backdrop.beam, surface, "given"
    if surface is None and beam and beam.is_fan:
        surface, surface_source = face_points(extent, beam, scan.shape), "probe"
    elif surface is None:
        surface, surface_source = _skin(structure, extent, backdrop)
    lines, quantities = _sizes(region, extent, scan, beam, surface, given is not None)
    touches = extent.touches(scan.shape)
    if structure.doubt is not None:
        for_lengths = structure.length_doubt or structure.doubt
        nested = {
            doubt: [
                _sizes(each, extent_of(each), scan, beam, surface, given is not None)[1]
                for each in _level_sets(replace(structure, doubt=doubt), backdrop.budget)
            ]
            for doubt in {structure.doubt, for_lengths}
        }
        for name, each in quantities.items():
            doubt = for_lengths if each.unit in ("mm", "pixels") else structure.doubt
            least = _resolution(name, each.value, extent, scan)
            quantities[name] = _spanning(name, each, nested[doubt], least)
        boundary = quantities["surface_area" if scan.ndim == 3 else "perimeter"]
        quantities["sphericity"] = _allowing_for_lobes(quantities["sphericity"], boundary)
    if (sampled := structure.sampled) is not None:
        quantities = {name: sampled.interval(name, each) for name, each in quantities.items()}

    law = dict.fromkeys(("alpha", "gamma"), Measurement(np.nan))
    contrast, range_db = Measurement(np.nan, unit="dB"), None
    if structure.has_image:
        reach = echo_levels.surroundings_reach(extent.voxels, scan)
        window, echoes = backdrop.echoes_around(extent, lines["thickness"][0], reach)
        mask, has_intervals = region.read(window), structure.probability is not None
        touches = touches or echo_levels.leaves_view(mask, echoes.inside)
        law = structure.law or echo_levels.fitted_law(echoes, mask, has_intervals) or law
        contrast = echo_levels.echo_contrast(echoes, mask, reach, has_intervals)
        range_db = echoes.grey_map.range_db if echoes.grey_map else None
    quantities |= law | {"echo_contrast": contrast}
    if (volume := quantities.get("volume")) is not None and scan.spacing is not None:
        quantities["volume_ml"] = volume.converted(1e-3, "mL")
    quantities |= {"pieces": Measurement(extent.pieces), "touches_border": Measurement(touches)}
    notes, status = structure.notes, structure.status
    return Measurements(
        quantities, lines, surface, surface_source, notes, status, dynamic_range=range_db
    )


def _sizes(
    region: Region,
    extent: Extent,
    scan: Scan,
    beam: Beam | None,
    surface: np.ndarray,
    is_given: bool,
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
    quantities |= {
        name: Measurement(width, unit=unit)
        for name, width in shape.diameters(extent, edges).items()
    }
    boundary = shape.boundary_size(region, extent.box, edges)
    boundary_name, power = ("surface_area", "²") if scan.ndim == 3 else ("perimeter", "")
    quantities[boundary_name] = Measurement(boundary, unit=unit + power)
    quantities["sphericity"] = Measurement(shape.sphericity(size, boundary, scan.ndim))
    return {name: lines[name] for name in LENGTHS if name in lines}, quantities


def _level_sets(structure: Structure, budget: int) -> Iterator[Region]:
    """The smallest and the largest likely outline. If no voxel is sure, only the largest."""
    if structure.doubt is None or structure.probability is None:
        return
    for least in (structure.doubt, 1 - structure.doubt):
        likely = structure.probability > least
        if likely.any():
            yield Region(likely, 1, structure.scan.depth_axis, budget)


def _spanning(
    name: str, measured: Measurement, nested: list[dict[str, Measurement]], least: float
) -> Measurement:
    """A measurement with the interval that its values on the `nested` outlines span.

    It reaches at least `least` each way.
    """
    if not np.isfinite(measured.value):
        return measured
    values = [measured.value, *(each[name].value for each in nested)]
    low = np.nanmin(values) if len(nested) == 2 or name in DEPTHS else 0
    low = min(low, max(measured.value - least, 0 if measured.value >= 0 else -np.inf))
    high = min(max(np.nanmax(values), measured.value + least), RANGES.get(name, (0, np.inf))[1])
    return replace(measured, low=float(low), high=float(high))


def _allowing_for_lobes(sphericity: Measurement, boundary: Measurement) -> Measurement:
    """Nested outlines share one shape, but the boundary may span its interval at a fixed size."""
    if not (sphericity.low and sphericity.high and boundary.low and boundary.high):
        return sphericity
    of_a_ball = sphericity.value * boundary.value
    low, high = of_a_ball / boundary.high, min(of_a_ball / boundary.low, 1.0)
    return replace(sphericity, low=min(low, sphericity.low), high=max(high, sphericity.high))


def _resolution(name: str, value: float, extent: Extent, scan: Scan) -> float:
    """How finely the grid can tell a size, however sure the outline is."""
    if name.endswith("diameter"):
        return scan.voxel_size ** (1 / scan.ndim) / 2
    if name in LENGTHS:
        return scan.steps[scan.depth_axis] / 2
    return value * _rounding(extent.voxels, scan.ndim)


def _rounding(voxels: float, ndim: int) -> float:
    """The relative error of a count of voxels, when each one on the boundary is a toss-up."""
    return (voxels ** ((ndim - 1) / ndim)) ** 0.5 / voxels if voxels else 0.0


def _skin(structure: Structure, extent: Extent, backdrop: Backdrop) -> tuple[np.ndarray, str]:
    """The surface under a flat probe, and its source."""
    scan = structure.scan
    if backdrop.beam is None:
        return np.empty((0, scan.ndim)), "unknown"
    if not structure.has_image:
        return given_surface(backdrop.face + 0.5, scan.shape, backdrop.beam.axis), "top"
    surface, gel = backdrop.skin.above(extent)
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
