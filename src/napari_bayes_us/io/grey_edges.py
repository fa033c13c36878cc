"""Restore a mask whose edges were blurred by resizing, antialiasing or JPEG."""

import numpy as np

from napari_bayes_us.core.labels import distinct

_NEAR = 0.12  # of the brightest value: the reach of JPEG's ringing
_WIDEST_EDGE = 7  # pixels


def levels_of(picture: np.ndarray) -> np.ndarray | None:
    """The values that a blurred mask had at first, from 0 up. None for a crisp mask or a scan."""
    planes = picture.reshape(-1, *picture.shape[-2:])
    plane = planes[planes.sum(axis=(1, 2), dtype=float).argmax()].astype(np.float32)
    top = plane.max()
    if not 0 < top < np.inf or plane.min() < -_NEAR * top:
        return None
    lit = plane[:, 1:] > _NEAR * top
    if (lit & (plane[:, 1:] == plane[:, :-1])).sum() < 0.15 * lit.sum():  # speckle
        return None
    flat = _around(picture, 3, highest=True) == _around(picture, 3, highest=False)
    values, top = distinct(picture), picture.max()
    plateaus, areas = np.unique(picture[flat], return_counts=True)
    strays = len(values) - len(plateaus)
    are_numbers = top < 24 and not (values % 1).any()  # such as labels 1, 2 and 3
    if are_numbers or strays < 3 or strays < len(plateaus) / 2:
        return None
    counts = np.histogram(picture, 256, (0, top))[0]
    centres, levels = np.linspace(0, top, 256), [0.0]
    for value, area in zip(plateaus[np.argsort(-areas)], np.sort(areas)[::-1], strict=True):
        is_chance = area < 0.1 * counts[np.abs(centres - value) < _NEAR * top / 2].sum()
        if not is_chance and np.abs(np.subtract(levels, value)).min() > _NEAR * top:
            levels.append(float(value))
    if max(levels) < (1 - 2 * _NEAR) * top:  # ringing leaves a small white patch no plateau
        levels.append(float(top))
    gaps = np.abs(plane[..., None] - np.array(levels, np.float32))
    between = gaps.min(axis=-1) > _NEAR * top / 2
    marked = np.count_nonzero(~between & (gaps.argmin(axis=-1) > 0))
    wide = np.count_nonzero(_around(between, _WIDEST_EDGE, highest=False))
    is_mask = between.sum() < 2 * marked and wide <= 0.02 * between.sum()
    return np.sort(levels) if is_mask and gaps[..., 0].min() < _NEAR * top else None


def nearest_level(picture: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Each pixel's index in `levels`. An edge from black to white gets no rim of a grey label."""
    best = np.full(picture.shape, np.inf, np.float32)
    indices = np.zeros(picture.shape, np.uint8)
    for index, level in enumerate(levels):
        gap = np.abs(picture - np.float32(level))
        if 0 < index < len(levels) - 1:
            core = _around(gap < _NEAR * levels[-1] / 2, 3, highest=False)
            gap[~_around(core, _WIDEST_EDGE, highest=True)] = np.inf
        indices[gap < best], best = index, np.minimum(gap, best)
    return indices


def _around(picture: np.ndarray, side: int, highest: bool) -> np.ndarray:
    from scipy import ndimage

    extreme = ndimage.maximum_filter if highest else ndimage.minimum_filter
    return extreme(picture, side, axes=(-2, -1))
