"""The surface of labels as STL or PLY, in LPS millimetres."""

from pathlib import Path
from typing import Any

import numpy as np
import trimesh
from scipy.ndimage import gaussian_filter
from skimage.measure import marching_cubes

from napari_bayes_us.core import budget
from napari_bayes_us.core.atomic import replacing
from napari_bayes_us.core.boxes import bounds
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import Labels
from napari_bayes_us.core.scan import Array

_MARGIN = 3
_SPACE = b"SPACE=LPS"  # 3D Slicer looks for this in the header


def write(path: Path, mask: Labels) -> None:
    scan = mask.scan
    if scan.ndim != 3 or scan.spacing is None or scan.time_axis is not None:
        raise InputError(
            "A surface is in mm, so it needs a 3D scan with a spacing on every axis. Give the "
            "spacing, or save the labels as .seg.nrrd."
        )
    meshes = [_mesh(layer, value) for layer, value in mask.segments()]
    if not meshes:
        raise InputError("No voxel has a label, so there is no surface.")
    kind = path.suffix.lower()[1:]
    joined: Any = trimesh.util.concatenate(meshes)
    content = joined.export(file_type=kind)
    if kind == "stl":
        content = _SPACE.ljust(80) + content[80:]
    else:
        content = content.replace(b"\nelement", b"\ncomment " + _SPACE + b"\nelement", 1)
    with replacing(path) as draft:
        draft.write_bytes(content)


def _mesh(mask: Labels, value: int) -> trimesh.Trimesh:
    mesh = trimesh.Trimesh(*voxel_mesh(mask.labels == value), process=False)
    mesh.apply_transform(mask.scan.to_patient)
    if mesh.volume < 0:
        mesh.invert()
    colour = [round(255 * part) for part in (*mask.colour(value), 1)]
    mesh.visual = trimesh.visual.ColorVisuals(mesh, vertex_colors=colour)
    return mesh


def voxel_mesh(inside: Array) -> tuple[np.ndarray, np.ndarray]:
    """The closed surface of a 3D boolean array: vertices in voxel indices, and triangles."""
    box = bounds(inside)
    inside = inside[box]
    budget.require_memory(16 * inside.size)
    inside = np.pad(np.asarray(inside), _MARGIN)
    # Blurring takes out the staircase, which adds a fifth to an area. Holding each voxel on its
    # own side of the level keeps thin parts and narrow gaps.
    level = gaussian_filter(inside.astype(np.float32), 0.8)
    level = np.where(inside, np.maximum(level, 0.55), np.minimum(level, 0.45))
    vertices, faces, _, _ = marching_cubes(level, 0.5)
    return vertices + [side.start - _MARGIN for side in box], faces
