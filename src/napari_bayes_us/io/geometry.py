"""Between the units and grids of files, and a scan's affine in millimetres."""

from collections.abc import Iterable, Sequence

import numpy as np

from napari_bayes_us.core.scan import Scan, Spacing

Vector = Sequence[float] | np.ndarray
RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
_MM_PER_UNIT = {
    **dict.fromkeys(("m", "meter", "metre"), 1e3),
    **dict.fromkeys(("cm", "centimeter", "centimetre"), 10.0),
    **dict.fromkeys(("mm", "millimeter", "millimetre"), 1.0),
    **dict.fromkeys(("um", "µm", "μm", "\\u00b5m", "micron", "micrometer", "micrometre"), 1e-3),
    **dict.fromkeys(("nm", "nanometer", "nanometre"), 1e-6),
    **dict.fromkeys(("in", "inch", "inches"), 25.4),
}


def millimetres(unit: object) -> float | None:
    """The length of a named unit in mm; None for anything else."""
    word = str(unit).strip().lower()
    return _MM_PER_UNIT.get(word) or (_MM_PER_UNIT.get(word[:-1]) if len(word) > 3 else None)


def same_scale(spacing: Spacing | None, other: Spacing | None) -> bool:
    """Whether two slices have one spacing, or both have none."""
    ours, theirs = ([step or 0 for step in each or [0]] for each in (spacing, other))
    return spacing == other or np.allclose(ours, theirs, rtol=1e-3)


def affine_from(axes: Iterable[Vector | None], origin: Vector = ()) -> np.ndarray:
    """A scan's affine from one step vector per array axis; None for an axis that is not space."""
    affine = np.zeros((4, 4))
    affine[: len(origin), 3], affine[3, 3] = origin, 1
    steps = [None, *axes][-3:]
    for column, step in enumerate(steps):
        if step is not None:
            affine[: len(step), column] = step
    for column, step in enumerate(steps):
        if step is None:  # a unit normal that makes the file's (x, y, z) right-handed
            normal = np.cross(affine[:3, (column + 2) % 3], affine[:3, (column + 1) % 3])
            affine[:3, column] = normal / (np.linalg.norm(normal) or 1)
    return affine


def is_placeholder(affine: np.ndarray) -> bool:
    """Whether this is the geometry that programs write when they know none."""
    return np.array_equal(np.abs(affine), np.eye(4)[[2, 1, 0, 3]])


def with_axis_first(affine: np.ndarray, axis: int) -> np.ndarray:
    """The affine of the first slice across `axis`, as a 2D scan has it."""
    return affine[:, [axis, *(other for other in range(4) if other != axis)]]


def grid_in_file(scan: Scan, solid: bool = False) -> tuple[tuple[int, ...], np.ndarray]:
    """The shape and affine to write. An image gets back the third axis that its file had.

    It gets one too if two coordinates cannot place it, or if the format must be `solid`.
    """
    axis, affine = scan.file_grid.slice_axis, scan.to_patient
    if scan.ndim == 3 or (axis is None and not solid and not affine[2, 1:].any()):
        return scan.shape, affine
    order = [1, 2, 3]
    order.insert(axis or 0, 0)
    shape = tuple((1, *scan.shape)[each] for each in order[:3])
    if scan.affine is None:  # x runs along the file's last axis
        return shape, np.diag(np.array([1, *scan.steps, 1])[order])[[2, 1, 0, 3]]
    return shape, affine[:, order]
