"""Lengths along the rays of a fan, which cross the grid's lines obliquely."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from napari_bayes_us.measuring.extent import Extent
from napari_bayes_us.measuring.skin_surface import KNOTS, grid_points, surface_rows
from napari_bayes_us.speckle.beam import Beam

RAYS = {2: 256, 3: 48}  # across the label along each axis, by the number of dimensions
SAMPLES = 400  # along each ray
DRAWN_SINE = 0.5  # the face is drawn this far round, or as far as the label needs


def along_rays(
    extent: Extent, beam: Beam, surface: np.ndarray | None, shape: tuple[int, ...]
) -> tuple[dict[str, np.ndarray], dict[str, float]]:
    """The ends of each measured line, and each length; depths from `surface`, or from the face.

    The beam must run towards higher indices.
    """
    ends = extent.ends()
    beam = _nearest_pane(beam, ends.mean(axis=0))
    origins, directions, nearest, farthest = _rays_through(ends, beam)
    radii = np.linspace(nearest, farthest, SAMPLES)
    inside = extent.holds(_points(origins[:, None], directions[:, None], radii))
    met = inside.any(axis=1)
    origins, directions, inside = origins[met], directions[met], inside[met]
    half = (radii[1] - radii[0]) / 2
    top, bottom = radii[inside.argmax(1)] - half, radii[::-1][inside[:, ::-1].argmax(1)] + half
    if surface is None:
        skin = np.minimum(top, top - beam.depth_at(*_points(origins, directions, top).T))
    else:
        skin = _crossings(origins, directions, farthest, surface, beam.axis, shape)
    lines, lengths = {}, {"layer_thickness": float(np.mean(bottom - top))}
    for name, score, start, stop in (
        ("thickness", bottom - top, top, bottom),
        ("top_depth", skin - top, skin, top),
        ("deepest_depth", bottom - skin, skin, bottom),
    ):
        ray = score.argmax()
        lines[name] = _points(origins[ray], directions[ray], np.array([start[ray], stop[ray]]))
        lengths[name] = float(stop[ray] - start[ray])
    return lines, lengths


def face_points(extent: Extent, beam: Beam, shape: tuple[int, ...]) -> np.ndarray:
    """Points on the face of the probe that sees the label, as a surface."""
    ends = extent.ends()
    beam = _nearest_pane(beam, ends.mean(axis=0))
    apex, axis = beam.apexes[0], beam.axis
    towards = np.nan_to_num(ends - np.array(apex, float)) * beam.steps
    sines = np.delete(abs(towards), axis, 1).max(1) / (np.linalg.norm(towards, axis=1) + 1e-9)
    reach = max(beam.radius * max(sines.max(), DRAWN_SINE), *beam.steps)
    places, offsets = [], []
    for each, at in enumerate(apex):
        if each == axis:
            continue
        side = 0 if at is None else reach / beam.steps[each]
        first, last = (0, shape[each] - 1) if at is None else (at - side, at + side)
        places.append(np.unique(np.linspace(first, last, KNOTS).round().clip(0, shape[each] - 1)))
        offsets.append(0 * places[-1] if at is None else (places[-1] - at) * beam.steps[each])
    aside = sum(np.square(offset) for offset in np.meshgrid(*offsets, indexing="ij"))
    ahead = np.sqrt(np.maximum(beam.radius**2 - aside * (not beam.flat), 0))
    rows = (apex[axis] or 0) + ahead / beam.steps[axis]
    return grid_points(np.meshgrid(*places, indexing="ij"), rows, axis)


def _nearest_pane(beam: Beam, point: np.ndarray) -> Beam:
    panes = [replace(beam, apexes=(apex,)) for apex in beam.apexes]
    return min(panes, key=lambda pane: float(pane.depth_at(*point)))


def _points(origins: np.ndarray, directions: np.ndarray, radii: np.ndarray) -> np.ndarray:
    return origins + directions * radii[..., None]


def _rays_through(ends: np.ndarray, beam: Beam) -> tuple[np.ndarray, np.ndarray, float, float]:
    """Rays that cover these voxels: origins, voxels per unit of length, and the span of radii."""
    apex, steps, axis = np.array(beam.apexes[0], float), np.array(beam.steps), beam.axis
    offsets, count = np.nan_to_num(ends - apex) * steps, RAYS[len(apex)]
    distances, margin = np.linalg.norm(offsets, axis=1), np.linalg.norm(steps)
    across = [each for each in range(len(apex)) if each != axis]
    knots = []
    for each in across:
        if np.isnan(apex[each]):
            slices = np.unique(ends[:, each])
            knots.append(slices[np.unique(np.linspace(0, len(slices) - 1, count).astype(int))])
        else:
            angles = np.arctan2(offsets[:, each], offsets[:, axis])
            knots.append(np.linspace(angles.min(), angles.max(), count))
    grid = [each.ravel() for each in np.meshgrid(*knots, indexing="ij")]
    origins = np.tile(apex, (len(grid[0]), 1))
    directions = np.zeros_like(origins)
    directions[:, axis] = 1
    for each, values in zip(across, grid, strict=True):
        if np.isnan(apex[each]):
            origins[:, each] = values
        else:
            sideways = directions[:, axis] * np.sin(values)
            directions *= np.cos(values)[:, None]
            directions[:, each] = sideways
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return origins, directions / steps, max(distances.min() - margin, 0), distances.max() + margin


def _crossings(
    origins: np.ndarray,
    directions: np.ndarray,
    farthest: float,
    surface: np.ndarray,
    axis: int,
    shape: tuple[int, ...],
) -> np.ndarray:
    """The radius at which each ray passes through `surface`, by bisection."""
    rows = surface_rows(surface, axis, [np.arange(n) for n in np.delete(shape, axis)])
    near, far = np.zeros(len(origins)), np.full(len(origins), 2 * farthest)
    for _ in range(24):
        middle = (near + far) / 2
        points = _points(origins, directions, middle).T
        skin = ndimage.map_coordinates(rows, np.delete(points, axis, 0), order=1, mode="nearest")
        below = points[axis] > skin
        near, far = np.where(below, near, middle), np.where(below, middle, far)
    return far
