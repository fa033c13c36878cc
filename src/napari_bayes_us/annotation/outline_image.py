"""The log odds of a lesion in a 2D image: a contour, then pixels, then the corrections."""

from dataclasses import replace

import numpy as np
from scipy import special

from napari_bayes_us.annotation import star
from napari_bayes_us.annotation.canvas import GRID, MIDDLE, Canvas, Estimate
from napari_bayes_us.annotation.cues import Cues, Picture, View
from napari_bayes_us.annotation.outline_options import OutlineOptions
from napari_bayes_us.annotation.posterior import in_one_piece, potts_log_odds
from napari_bayes_us.annotation.prompts import LESION, NOT_LESION, Box, extent
from napari_bayes_us.annotation.resampling import blurred, signed_distance
from napari_bayes_us.annotation.strokes import strokes_in
from napari_bayes_us.annotation.trees import Trees, fitted_trees

CONTEXT = 0.35  # the share of the box's size that is read on each side of it
START_DOUBT = 1.5  # cells from another tool's edge over which the odds change by a factor of e
BETA, OWN_WEIGHT = 0.25, 0.7  # neighbours repeat some of a cell's evidence, so its own is tempered
OUTWARD = 0.2  # log odds; without it, held-out outlines are smaller than the radiologists' masks


def image_log_odds(
    level: np.ndarray,
    box: Box,
    marks: np.ndarray,
    start: np.ndarray | None,
    options: OutlineOptions,
) -> np.ndarray:
    """Each pixel's log odds of being lesion, from a log-compressed image with depth first."""
    picture, trees = picture_of(level, box, marks, options.contrast), fitted_trees()
    if start is None:
        estimate = first_estimate(picture, trees)
    else:
        picture = replace(picture, dab=None, added=strokes_in(marks == LESION))
        estimate = refined_mask(picture, start, trees)
    estimate = corrected_estimate(picture, estimate, trees)
    canvas = estimate.canvas
    lesion, other = (canvas.drawn(marks == value) for value in (LESION, NOT_LESION))
    cell_marks = np.select([lesion > 0.5, other > 0.5], [LESION, NOT_LESION]).astype(np.uint8)
    smooth = blurred(canvas.drawn(level), 1)
    odds = OWN_WEIGHT * _logit(estimate.chance) + OUTWARD
    odds = potts_log_odds(odds, cell_marks, BETA, smooth, options.seed)
    return canvas.undrawn(in_one_piece(odds, lesion > 0.02, other > 0.02), level.shape)


def picture_of(image: np.ndarray, box: Box, marks: np.ndarray, contrast: str) -> Picture:
    """The image turned so that the lesion is dark, with its marks sorted into strokes."""
    middle = np.array([side.start for side in box]) + extent(box) / 2
    widest_dab = 2 + extent(box).min() / 6
    added, removed = (strokes_in(marks == value, widest_dab) for value in (LESION, NOT_LESION))
    dab = min(added, key=lambda s: (-s.area, np.hypot(*(s.centre - middle))), default=None)
    prompts = (box, dab, [s for s in added if s is not dab or not s.pointed], removed)
    picture = Picture(image, *prompts)
    if contrast == "bright" or (contrast == "auto" and brightness(picture) > 0):
        return Picture(-image, *prompts)
    return picture


def brightness(picture: Picture) -> float:
    """How far the lesion's core stands out as bright, less how far it does as dark."""
    view = first_view(picture)
    rays = star.to_polar(view.smooth)
    inside = (rays * star.RADIUS).cumsum(1) / star.RADIUS.cumsum()
    steps = (rays[:, 8:36] + rays[:, 11:39]) / 2 - inside[:, 4:32].mean(0)
    darker, brighter = np.quantile(steps, (0.3, 0.7), axis=0)
    return float(-brighter.min() - darker.max() - 0.3)


def first_view(picture: Picture) -> View:
    """The box seen from the dab, with a small round lesion as the first guess."""
    centre = picture.dab.centre.astype(float) if picture.dab else picture.middle
    guess = np.exp(-((np.hypot(*(GRID - MIDDLE)) / 13) ** 4))
    return View(picture, Canvas(centre, 1.6 * picture.half), guess)


def next_view(picture: Picture, estimate: Estimate, corrected: bool = False) -> View:
    canvas = estimate.framed()
    if corrected and picture.added:
        rims = np.concatenate([stroke.rim for stroke in picture.added])
        needed = 1.3 * np.abs(rims - canvas.centre).max(0)
        canvas = Canvas(canvas.centre, np.maximum(canvas.reach, needed))
    return View(picture, canvas, estimate.on(canvas))


def contour_cues(view: View, corrected: bool) -> Cues:
    cues = view.ray_cues()
    return cues | view.correction_cues(star.POLAR.reshape(2, -1)) if corrected else cues


def possible_radii(cues: Cues) -> np.ndarray:
    """Where a ray may end: inside the box, or at its first step."""
    possible = cues["box_square"].reshape(star.RAYS, star.RADII) < 1.04
    possible[:, 0] = True
    return possible


def contour(view: View, trees: Trees, corrected: bool = False) -> Estimate:
    cues = contour_cues(view, corrected)
    possible = possible_radii(cues)
    scores = np.full(possible.shape, -60, np.float32)
    scores[possible] = trees({name: values[possible.ravel()] for name, values in cues.items()})
    return Estimate(view.canvas, star.inside_chance(scores))


def open_cells(view: View) -> np.ndarray:
    """The cells that may be lesion: those in the box, short of the canvas's rim."""
    in_box = np.abs(view.picture.in_box(view.canvas.pixels(GRID))).max(0) < 1.04
    return in_box & (np.abs(GRID - MIDDLE).max(0) < MIDDLE - 1)


def cell_cues(view: View, enclosed: np.ndarray, wanted: np.ndarray, corrected: bool) -> Cues:
    cues = view.pixel_cues(enclosed, wanted)
    return cues | view.correction_cues(GRID[:, wanted]) if corrected else cues


def pixels(view: View, enclosed: np.ndarray, trees: Trees, corrected: bool = False) -> Estimate:
    """Each cell on its own merits, which frees the outline from being star-shaped."""
    wanted = open_cells(view)
    chance = np.zeros(wanted.shape, np.float32)
    chance[wanted] = special.expit(trees(cell_cues(view, enclosed, wanted, corrected)))
    return Estimate(view.canvas, chance)


def first_estimate(picture: Picture, trees: dict[str, Trees]) -> Estimate:
    """What the box and the first dab give."""
    view = next_view(picture, contour(first_view(picture), trees["locate"]))
    return pixels(view, contour(view, trees["contour"]).chance, trees["pixels"])


def refined_mask(picture: Picture, start: np.ndarray, trees: dict[str, Trees]) -> Estimate:
    """Another tool's mask, moved where the image speaks against it."""
    whole = Canvas(picture.middle, 1.1 * picture.half)
    canvas = Estimate(whole, whole.drawn(start)).framed()
    given = canvas.drawn(start)
    view = View(picture, canvas, blurred(given, 2))
    seen = pixels(view, contour(view, trees["contour"]).chance, trees["pixels"]).chance
    distance = blurred(signed_distance(given > given.max() / 2), 0.7)
    return Estimate(canvas, special.expit(_logit(seen).clip(-4, 4) + distance / START_DOUBT))


def corrected_estimate(picture: Picture, first: Estimate, trees: dict[str, Trees]) -> Estimate:
    """The first estimate in the light of the other strokes."""
    if all(first.agrees(s.rim, True) for s in picture.added) and all(
        first.agrees(s.rim, False) for s in picture.removed
    ):
        return first
    view = next_view(picture, first, corrected=True)
    enclosed = contour(view, trees["corrected_contour"], corrected=True).chance
    return pixels(view, enclosed, trees["corrected_pixels"], corrected=True)


def _logit(chance: np.ndarray) -> np.ndarray:
    return special.logit(chance.astype(float).clip(1e-9, 1 - 1e-9))
