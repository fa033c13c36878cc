"""A box for a lesion that was only dabbed."""

import numpy as np

from napari_bayes_us.annotation import star
from napari_bayes_us.annotation.canvas import Canvas
from napari_bayes_us.annotation.outline_image import contour, first_view, picture_of
from napari_bayes_us.annotation.prompts import LESION, Box
from napari_bayes_us.annotation.resampling import blur_matrix
from napari_bayes_us.annotation.strokes import Stroke, strokes_in
from napari_bayes_us.annotation.trees import fitted_trees

ASPECTS = (1, 1.6, 2.5)  # width over height, in pixels
GROWTH = 1.7  # from one size of ellipse to the next


def searched_box(image: np.ndarray, marks: np.ndarray, contrast: str) -> Box:
    """A comfortable box around the lesion that the largest lesion mark points out."""
    dab = max(strokes_in(marks == LESION), key=lambda stroke: stroke.area)
    picture = picture_of(image, _first_box(image, dab, contrast), marks, contrast)
    canvas = contour(first_view(picture), fitted_trees()["locate"]).framed()
    return _box(canvas.centre, 0.85 * canvas.reach, image.shape)


def _first_box(image: np.ndarray, dab: Stroke, contrast: str) -> Box:
    """The box of the ellipse about the dab that is most evenly filled and most clearly edged."""
    signs = {"auto": (1, -0.8), "dark": (1,), "bright": (-1,)}[contrast]
    smallest = max(4, 1.3 * np.sqrt(dab.area / np.pi))
    best, radii = -np.inf, np.full(2, smallest)
    sizes = max(1, np.log(max(image.shape) / smallest / 2) / np.log(GROWTH))
    for size in smallest * GROWTH ** np.arange(sizes):
        for aspect in ASPECTS:
            canvas = Canvas(dab.centre, 3 * size * np.array([aspect**-0.5, aspect**0.5]))
            rays = blur_matrix(star.RAYS, 1, 0, "wrap") @ star.to_polar(canvas.drawn(image))
            rays = rays @ blur_matrix(star.RADII, 1).T
            for radius in (16, 21):
                inside = rays[:, : radius * 3 // 4]
                level = np.average(inside.mean(0), weights=star.RADIUS[: inside.shape[1]])
                steps = rays[:, radius : radius * 3 // 2].mean(1) - level
                clear = max(np.quantile(sign * steps, 0.3) for sign in signs)
                uneven = inside.std() + abs(level - rays[:, : radius // 3].mean())
                score = (clear - uneven / 2) * (size * radius) ** 0.3
                if score > best:
                    best, radii = score, radius * canvas.step
    return _box(dab.centre, 2 * radii, image.shape)


def _box(centre: np.ndarray, half: np.ndarray, shape: tuple[int, ...]) -> Box:
    return tuple(
        slice(max(0, min(size - 3, int(at - by))), min(size, max(3, int(at + by) + 2)))
        for at, by, size in zip(centre, np.maximum(half, 2), shape, strict=True)
    )
