"""Two masks on one grid, with nothing of either cut off."""

from dataclasses import replace

import numpy as np

from napari_bayes_us.core.budget import require_memory
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import Labels, regrid
from napari_bayes_us.core.scan import Scan

RESAMPLED = "The masks have different grids, so the coarser was resampled onto the finer."
_REMEDY = "Check that they belong together, or give the scan that they were drawn on."


def on_common_grid(a: Labels, b: Labels) -> tuple[Labels, Labels, tuple[str, ...]]:
    """Both masks, placed by patient geometry, and a note if that changed any voxel's shape."""
    for host, guest in sorted([(a, b), (b, a)], key=lambda pair: _rank(pair[0])):
        if guest.matches(host.scan):
            return a.on(host.scan), b.on(host.scan), ()
    if any(x.spacing is None or x.scan.time_axis is not None for x in (a, b)):
        raise InputError(
            f"The masks have shapes {a.shape} and {b.shape}, and lack the calibration to place "
            f"one on the other. {_REMEDY}"
        )
    if a.scan.ndim != b.scan.ndim:
        raise InputError(f"One mask is an image and the other a volume. {_REMEDY}")
    fine, coarse = (b, a) if b.scan.voxel_size < 0.999 * a.scan.voxel_size else (a, b)
    grid = _covering(fine.scan, coarse.scan)
    is_aligned = coarse.matches(grid)  # two crops of one scan, as 3D Slicer saves them
    if a.shape == b.shape and not is_aligned:
        raise InputError(
            "The masks have one shape, but another spacing or origin. Give both the same "
            "spacing, or pass the bare labels if their voxels correspond."
        )
    return _placed(a, grid), _placed(b, grid), () if is_aligned else (RESAMPLED,)


def _rank(mask: Labels) -> tuple[bool, bool]:
    return mask.spacing is None, not mask.has_image


def _covering(grid: Scan, other: Scan) -> Scan:
    """`grid`, extended by whole voxels until it holds all of `other`."""
    solid, used = np.array((1, *other.shape)[-3:]), slice(3 - grid.ndim, 3)
    corners = np.array(list(np.ndindex(2, 2, 2))) * solid - 0.5
    corners[:, : used.start] = 0
    matrix = np.linalg.solve(grid.to_patient, other.to_patient)
    places = corners @ matrix[:3, :3].T + matrix[:3, 3]
    if np.abs(places[:, : used.start]).max(initial=0) > 0.5:
        raise InputError(f"The masks lie in different planes of the patient. {_REMEDY}")
    start = np.minimum(np.ceil(places.min(0)[used]), 0)
    stop = np.maximum(np.floor(places.max(0)[used]) + 1, grid.shape)
    require_memory(8 * np.prod(stop - start), remedy=f"The masks lie far apart. {_REMEDY}")
    affine = grid.to_patient.copy()
    affine[:3, 3] += start @ grid.voxel_edges
    blank = np.broadcast_to(np.uint8(0), tuple((stop - start).astype(int)))
    return Scan(blank, "display", affine=affine, depth_axis=grid.depth_axis)


def _placed(mask: Labels, grid: Scan) -> Labels:
    matrix = np.linalg.solve(mask.scan.to_patient, grid.to_patient)
    values = regrid(mask.labels, matrix, grid.shape)
    overlaps = [_placed(layer, grid) for layer in mask.overlaps]
    return Labels(values, replace(grid, data=values), overlaps=overlaps, **mask.record())
