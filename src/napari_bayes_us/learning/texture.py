"""Tissues that their speckle alone tells apart, wherever they lie and whatever their shape."""

from collections.abc import Sequence

import numpy as np

from napari_bayes_us.learning.calibration import DISTINCT, DISTINCT_IN_VOLUME, PATCHINESS
from napari_bayes_us.learning.features import NEIGHBOURHOODS, Plane
from napari_bayes_us.learning.heads import Head, discriminant
from napari_bayes_us.outlining.windows import blurred

BLOCK, FOLDS = 14, 4  # cells to the side of the squares that are held out together
MOST_CELLS = 1500  # of one plane


def speckle_head(labelled: Sequence[tuple[Plane, np.ndarray]], count: int) -> Head | None:
    """A head on the speckle statistics, or None unless the tissues are even and distinct in them.

    Each plane comes with its cells' classes, or -1. Wide neighbourhoods blur the borders, so they
    are used only if they help.
    """
    planes, (marked, everywhere) = [plane for plane, _ in labelled], PATCHINESS
    if np.median([_patchiness(*each) for each in labelled]) > marked:
        return None
    features, classes, folds = _examples(labelled, count)
    # A volume's slices will be pooled, and of several even tissues some are layers, which the
    # network cannot outline there. So one slice need not be as telling as an image.
    is_lenient = planes[0].view.is_solid and count > 2
    allowed_error, allowed_share = DISTINCT_IN_VOLUME if is_lenient else DISTINCT
    candidates = []
    for number, used in enumerate(_feature_sets(features.shape[1])):
        shown = features * used
        if (error := _held_out_error(shown, classes, folds, count)) < allowed_error:
            head = discriminant(shown, classes, count)
            uneven = np.mean([_uneven(head, each.speckle, shown, classes) for each in planes])
            patchy = np.median([_patchiness(p, head(p.speckle).argmax(-1)) for p in planes])
            if uneven < allowed_share and patchy < everywhere:
                candidates.append((error + uneven + 0.02 * number, number, head))
    return min(candidates)[-1] if candidates else None


def _feature_sets(count: int) -> list[np.ndarray]:
    """Brightness alone, which few marks suffice for, and then all in ever wider neighbourhoods."""
    each, columns = count // len(NEIGHBOURHOODS), np.arange(count)
    return [columns == 1 + each, *(columns < width for width in range(1 + each, count + 1, each))]


def _patchiness(plane: Plane, known: np.ndarray) -> float:
    """The worst class's deviation in blurred brightness over that in cells, depth's trend aside."""
    brightness, ratios = plane.speckle[..., 0], [0.0]
    both = np.stack([blurred(brightness, 2.5), brightness], -1)
    for k in np.unique(known[known >= 0]):
        trend = np.vander(np.nonzero(known == k)[0], 2)
        rest = both[known == k] - trend @ np.linalg.lstsq(trend, both[known == k])[0]
        ratios.append(rest[:, 0].std() / (rest[:, 1].std() + 1e-9))
    return max(ratios)


def _examples(
    labelled: Sequence[tuple[Plane, np.ndarray]], count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows = []
    for plane, known in labelled:
        for k in range(count):
            cells = np.argwhere(known == k)
            cells = cells[:: 1 + len(cells) * count // MOST_CELLS]
            rows.append((plane.speckle[*cells.T], known[*cells.T], cells // BLOCK @ (1, 64)))
    features, classes, blocks = map(np.concatenate, zip(*rows, strict=True))
    for k in range(count):
        blocks[classes == k] = np.unique(blocks[classes == k], return_inverse=True)[1]
    return features, classes, blocks % FOLDS


def _held_out_error(
    features: np.ndarray, classes: np.ndarray, folds: np.ndarray, count: int
) -> float:
    """That of the worst class."""
    wrong = np.ones(len(classes), bool)
    for fold in range(FOLDS):
        out = folds == fold
        if out.any() and not out.all():
            scores = discriminant(features[~out], classes[~out], count)(features[out])
            wrong[out] = scores.argmax(1) != classes[out]
    return max(wrong[classes == k].mean() if k in classes else 1 for k in range(count))


def _uneven(head: Head, speckle: np.ndarray, features: np.ndarray, classes: np.ndarray) -> float:
    """The largest share of a class's cells that score unlike its labelled ones."""
    scores, shares = head(speckle), [0.0]
    margins, own = (np.diff(np.sort(each)[..., -2:])[..., 0] for each in (scores, head(features)))
    for k in np.unique(found := scores.argmax(-1)):
        shares.append(np.mean(np.abs(margins[found == k] / np.median(own[classes == k]) - 1) > 0.6))
    return max(shares)
