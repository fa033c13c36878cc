"""Finding the echoes on one picture of a scanner's screen, with depth running down.

Echoes are speckled and fill an area. What a scanner draws is flat, or made of strokes. The tissue
is whatever joins a speckled area, together with the dark lesions and shadows that it encloses.
"""

import numpy as np
import scipy
from scipy import ndimage

from napari_bayes_us.core.boxes import bounds, grown, sides
from napari_bayes_us.speckle.calibration import SCREEN


def grey_levels(picture: np.ndarray) -> np.ndarray:
    """The picture in 8 bits, whatever its type. Only its very darkest value becomes black."""
    if picture.dtype == np.uint8:
        return picture
    values, known = picture.astype(np.float32), np.isfinite(picture)
    values = np.where(known, values - values.min(where=known, initial=0), 0)
    top = values.max()
    if top > 255 or (top < 128 and (values % 1).any()):
        values *= 255 / max(top, 1)
    return np.maximum(values.round(), values > 0).clip(0, 255).astype(np.uint8)


def tissue_on(grey: np.ndarray) -> np.ndarray:
    """False on the surround, on bars and on text. A black margin changes nothing within it."""
    tissue, shown = np.zeros(grey.shape, bool), bounds(grey > 0)
    if min(sides(shown)) < SCREEN.word[1] or np.mean(grey[shown] > 0) < SCREEN.lit_share:
        return _tissue_within(grey)  # text alone is known by the black around it
    tissue[shown] = _tissue_within(np.ascontiguousarray(grey[shown]))
    return tissue


def _tissue_within(grey: np.ndarray) -> np.ndarray:
    words = _words(grey)
    if not _has_margin(grey):
        return ~words
    top, bottom = _bar(grey), len(grey) - _bar(grey[::-1])
    left, right = _bar(grey[top:bottom].T), grey.shape[1] - _bar(grey[top:bottom].T[::-1])
    tissue, box = np.zeros(grey.shape, bool), np.s_[top:bottom, left:right]
    tissue[box] = _panes(np.ascontiguousarray(grey[box]), words[box])
    return tissue & ~words


def lone_patch(picture: np.ndarray) -> np.ndarray | None:
    """The tissue, found quickly, if all that is not black is one solid patch without words.

    A slice through a compounded sweep is like that, and a screen never is.
    """
    area = picture != 0
    if any(edge.any() for edge in _edges(area, 1)):
        return None
    if not area.any():
        return area
    box = grown(bounds(area), 1, area.shape)
    patch = area[box] | _enclosed(area[box])
    solid = np.count_nonzero(area[box]) > SCREEN.solid_share * np.count_nonzero(patch)
    if not solid or ndimage.label(_grown(patch, 1))[1] > 1:
        return None
    area[box] = patch
    return None if _words(grey_levels(picture[box])).any() else area


def may_show_text(grey: np.ndarray) -> bool:
    """Whether a row has many upright strokes. Fine speckle can too, so this only warns."""
    steps, steep = _lateral_steps(grey, SCREEN.ink / 4)
    edges, bright = np.zeros(grey.shape, bool), _grown(grey, 1, (1,)) > SCREEN.ink
    for side in (bright & (steps > steep), bright & (steps < -steep)):
        upright = _grown(~_grown(~side, 1, (0,)), 1, (0,))
        edges[:, 1:] |= upright[:, 1:] & ~upright[:, :-1]
    return bool(_crowded(edges, 0.1).any())


def _words(grey: np.ndarray) -> np.ndarray:
    """Bands around rows of near-white upright strokes. A beam is too wide to draw such strokes."""
    steps, steep = _lateral_steps(grey, 0.75 * SCREEN.ink)
    sharp = (np.abs(steps) >= steep) & (_grown(grey, 1, (1,)) > 1.4 * SCREEN.ink)
    if not sharp.any():
        return sharp
    return _grown(_grown(_crowded(sharp, 0.2), SCREEN.word[0], (0,)), SCREEN.word[1] // 2, (1,))


def _lateral_steps(grey: np.ndarray, least: float) -> tuple[np.ndarray, int]:
    """The change across each pixel, and how much is steep for a picture as coarse as this."""
    steps = np.zeros(grey.shape, np.int16)
    np.subtract(grey[:, 2:], grey[:, :-2], out=steps[:, 1:-1], dtype=np.int16)
    sample = np.abs(steps[::4, ::4])
    return steps, int(max(least, 6 * np.median(sample[sample > 0]) if sample.any() else 0))


def _crowded(marks: np.ndarray, share: float) -> np.ndarray:
    return ndimage.uniform_filter(marks * np.uint8(255), SCREEN.word, mode="constant") > share * 255


def _has_margin(grey: np.ndarray) -> bool:
    """Whether an edge of the picture is flat anywhere, as a surround or a bar is."""
    return any(
        _runs(edge, min(SCREEN.run, 2 * SCREEN.solid + edge.shape[1] // 32), 1).all(axis=0).any()
        or np.ptp(np.quantile(edge[0], [0.25, 0.75])) <= SCREEN.lossy
        for edge in _edges(grey, 2)
    )


def _edges(grey: np.ndarray, width: int) -> list[np.ndarray]:
    return [side[:width] for side in (grey, grey[::-1], grey.T, grey.T[::-1])]


def _bar(grey: np.ndarray) -> int:
    """The height of a bar along the top: rows of one grey each, which end in a straight edge."""
    rows = grey[: len(grey) * 2 // 5, :: 1 + grey.shape[1] // 128].astype(np.int16)
    if len(rows) < SCREEN.solid + 2:
        return 0
    level = np.sort(rows, axis=1)[:, rows.shape[1] // 2, None]
    plain = (np.abs(rows - level) <= SCREEN.lossy).mean(axis=1)
    goes_on = (np.abs(rows[1:] - level[:-1]) <= SCREEN.lossy).mean(axis=1)
    height = np.arange(1, len(rows))
    # Dark tissue is nearly plain too, but never as flat as the space between words.
    flat = np.cumsum((rows[:-1, 1:] == rows[:-1, :-1]).mean(axis=1)) / height
    textured = np.convolve(plain[:-1] < 0.25, np.ones(SCREEN.solid), "same") == SCREEN.solid
    # A fan's rows are mostly black.
    filled = plain[:-1] > np.where(level[:-1, 0] > SCREEN.dim, 0.4, 0.85)
    ends = filled & (goes_on < plain[:-1] / 3) & (flat > 0.25) & (np.cumsum(textured) == 0)
    for end in height[ends][::-1]:
        beyond = np.abs(rows[end : end + 32] - level[end - 1]) <= SCREEN.lossy
        if beyond.mean(axis=1).max() < 2 * plain[end - 1] / 3:  # or a line of text interrupted it
            return int(end)
    return 0


def _panes(grey: np.ndarray, words: np.ndarray) -> np.ndarray:
    level, noise = _surround_level(grey)
    black = (grey >= max(level - noise, 0)) & (grey <= min(level + noise, 255))
    inside = ~_surround(black)
    lit = (grey > level + SCREEN.dim) | (grey < level - SCREEN.dim)
    flat = _runs(grey, SCREEN.run, 0) | _runs(grey, SCREEN.run, 1)
    drawn = lit & flat
    reach = int(np.clip(min(grey.shape) // 64, 2, 7))
    speckled = (
        ndimage.uniform_filter((lit & ~drawn & ~words) * np.uint8(255), 2 * reach + 1) > 0.8 * 255
    )
    if not speckled.any():
        return _without_speckle(grey)
    body = _grown(speckled, reach + 2)
    ink = _grown(_ink(grey, body) & lit & _grown(flat | ~inside, SCREEN.run), 3) & ~body
    islands, count = ndimage.label(inside & ~ink & ~drawn)
    sizes = np.bincount(islands[speckled], minlength=count + 1)
    sizes[0] = 0
    tissue, hulls = np.zeros((2, *grey.shape), bool)
    for island in np.flatnonzero(sizes > SCREEN.smallest_pane * sizes.max()):
        pane = islands == island
        is_main = sizes[island] == sizes.max()
        if is_main or not (_is_lettering(grey[pane]) or _is_strip(grey, pane, inside)):
            tissue |= pane
            hulls |= _hull(pane)
    # Echoes that saturate, or sink to a grey floor, are as flat as anything drawn.
    below, above = _seen(tissue, 0)
    clipped = hulls & (inside | ((grey > 0) & below)) | (black & (grey > 0) & below & above)
    return (_enclosed(tissue) | clipped) & ~ink


def _without_speckle(grey: np.ndarray) -> np.ndarray:
    """Nothing of a page of text, and all but the surround of a faint or noise-free picture."""
    strokes = grey - ndimage.grey_opening(grey, 5), ndimage.grey_closing(grey, 5) - grey
    is_blank = np.mean(grey[:, 1:] == grey[:, :-1]) > 0.6
    if is_blank and all((each > SCREEN.ink // 2).any() for each in strokes):
        return np.zeros(grey.shape, bool)
    inside = ~_surround(grey == 0)
    return inside | _enclosed(inside)


def _ink(grey: np.ndarray, body: np.ndarray) -> np.ndarray:
    """Edges off the speckled `body` that are sharp sideways. Echoes are sharp only in depth."""
    steps, steep = _lateral_steps(grey, SCREEN.ink / 3)
    contrast = _grown(grey, 1) - ~_grown(~grey, 1)
    strong = (contrast >= SCREEN.ink) & _grown(np.abs(steps) >= 0.75 * SCREEN.ink, SCREEN.run)
    faint = (np.abs(steps) >= steep) & ~_enclosed(body)
    return (strong | faint) & ~_grown(body, 1)


def _surround_level(grey: np.ndarray) -> tuple[int, int]:
    """Black, unless the picture's edges show more of another grey; and how far that varies."""
    edges = [edge[2:] for edge in _edges(grey, 2 + SCREEN.solid)]  # within any frame line
    flat = np.concatenate([edge[0][_runs(edge, SCREEN.run, 1).all(axis=0)] for edge in edges])
    counts = np.bincount(flat, minlength=1)
    level = int(counts.argmax())
    common = counts[level] > 0.15 * sum(edge.shape[1] for edge in edges)
    if common:  # a surround that is not quite black is often lossy too
        return (level, 1) if counts[level] > 4 * counts[0] else (0, 0)
    level = int(np.median(edges[0]))  # a frame grabber's surround is noisy, but so on every side
    noisy = all(
        np.mean(np.abs(edge.astype(np.int16) - level) <= SCREEN.lossy) > 0.6 for edge in edges
    )
    return (level, SCREEN.lossy) if noisy and level > SCREEN.dim else (0, 0)


def _surround(black: np.ndarray) -> np.ndarray:
    patches, count = ndimage.label(_grown(~_grown(~black, SCREEN.solid // 2), SCREEN.solid // 2))
    # A surround reaches a corner or the probe's edge; a dark lesion at most touches a side.
    surround = np.zeros(count + 1, bool)
    near = 1 + min(min(black.shape) // 32, 8)  # past a frame line, or the ringing beside a bar
    for place in (np.s_[:near], np.s_[-near:, :near], np.s_[-near:, -near:]):
        surround[patches[place]] = True
    low = len(black) * 9 // 10
    for patch in np.unique(patches[low:, [0, -1]]):  # a caption's box, blanked just above a corner
        own = patches == patch
        surround[patch] |= own[bounds(own)].mean() > SCREEN.rectangle
    surround[0] = False
    outside = surround[patches]
    return outside | (black & _grown(outside, SCREEN.solid - 1))  # the steps of a slanted edge


def _enclosed(tissue: np.ndarray) -> np.ndarray:
    """Add lesions and shadows, which have tissue above them and on both sides."""
    left, right = _seen(tissue, 1)
    return _seen(tissue, 0)[0] & left & right


def _hull(pane: np.ndarray) -> np.ndarray:
    """The convex hull, from the convex envelope of each side's margin."""
    rows = np.flatnonzero(pane.any(axis=1))
    spanned, columns = np.arange(rows[0], rows[-1] + 1), np.arange(pane.shape[1], dtype=np.int32)
    hull = np.zeros(pane.shape, bool)
    hull[spanned] = True
    for side, place in ((pane, columns), (pane[:, ::-1], columns[::-1])):
        margin, gaps = side[rows].argmax(axis=1), np.diff(rows)
        if gaps.size:
            slopes = scipy.optimize.isotonic_regression(np.diff(margin) / gaps, weights=gaps).x
            margin = margin[0] + np.r_[0, np.cumsum(np.repeat(slopes, gaps))]
        hull[spanned] &= place >= np.ceil(margin - 1e-6).astype(np.int32)[:, None]
    return hull


def _is_strip(grey: np.ndarray, pane: np.ndarray, inside: np.ndarray) -> bool:
    """Whether an island is a toolbar or a banner: a long rectangle, flat between upright edges."""
    box = bounds(pane)
    thickness, length = sorted(grey[box].shape)
    if thickness < 2 or length < 4 * thickness or inside[box].mean() < 0.8:
        return False
    down, across = (np.abs(np.diff(grey[box].astype(np.int16), axis=axis)) for axis in (0, 1))
    median, steep = np.quantile(across, [0.5, 0.98])
    return bool(steep > 6 * max(median, 1) and steep > np.quantile(down, 0.98) / 2)


def _seen(mask: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Where `mask` is true at or before each pixel along `axis`, and at or after it."""
    place = np.expand_dims(np.arange(mask.shape[axis], dtype=np.int32), 1 - axis)
    first, from_end = (
        np.where(mask.any(axis, keepdims=True), each.argmax(axis, keepdims=True), place.size)
        for each in (mask, np.flip(mask, axis))
    )
    return place >= first.astype(np.int32), np.flip(place) >= from_end.astype(np.int32)


def _is_lettering(values: np.ndarray) -> bool:
    """Lettering has far more ink than any half tone, whereas the brightest echoes are rare."""
    low, high = np.quantile(values, [0.02, 0.98])
    tones = np.histogram(np.clip(values, low, high), 8)[0]
    return bool(high - low > SCREEN.ink / 2 and tones[-1] > 2 * tones[2:-2].max())


def _runs(grey: np.ndarray, length: int, axis: int) -> np.ndarray:
    """The pixels in runs of one value along `axis`, of about `length` or more."""
    changes = np.diff(grey, axis=axis, prepend=grey.take([0], axis)) != 0
    return _grown(~_grown(changes, length // 2, (axis,)), length // 2, (axis,))


def _grown(values: np.ndarray, reach: int, axes: tuple[int, ...] = (0, 1)) -> np.ndarray:
    """The maximum within `reach`. Shifts that double are many times faster than SciPy's filter."""
    values = values.copy()
    for axis in axes:
        lines, done = values.swapaxes(0, axis), 0
        while done < reach:
            shift = min(done + 1, reach - done)
            before = lines.copy(order="K")
            np.maximum(lines[shift:], before[:-shift], out=lines[shift:])
            np.maximum(lines[:-shift], before[shift:], out=lines[:-shift])
            done += shift
    return values
