"""The Potts field that ties an outline's cells to their neighbours and to the user's marks."""

import numpy as np
from scipy import ndimage

from napari_bayes_us.annotation.prompts import LESION
from napari_bayes_us.potts.field import marginals

SWEEPS, BURN_IN = 40, 8
SETTLED = 12.0  # cells with log odds beyond this never change, so they are not sampled


def potts_log_odds(
    odds: np.ndarray, marks: np.ndarray, beta: float, level: np.ndarray | None, seed: int
) -> np.ndarray:
    """Each cell's log odds, given its own `odds` and its neighbours' sampled labels.

    Averaging the neighbours' pull, rather than counting the cell's own labels, keeps the result
    smooth after few sweeps. The coupling weakens across steps in `level`.
    """
    coupling = [np.ones(odds.shape, np.float32) for _ in odds.shape]
    if level is not None:
        steps = [np.diff(level, axis=axis, append=0) ** 2 for axis in range(odds.ndim)]
        scale = 4 * float(np.median(steps)) + 1e-9
        coupling = [0.25 + 1 / (1 + step / scale) for step in steps]
    lesion = np.where(marks, marks == LESION, odds > 0)
    chance = marginals(
        np.stack([odds, np.zeros_like(odds)]),
        beta,
        (2 - lesion).astype(np.uint8),
        pinned=(marks > 0) | (np.abs(odds) > SETTLED),
        coupling=coupling,
        sweeps=SWEEPS,
        burn_in=BURN_IN,
        seed=seed,
    )[0]
    pull = np.zeros(odds.shape, np.float32)
    for axis, edges in enumerate(coupling):
        total, spin, edge = (np.moveaxis(each, axis, 0) for each in (pull, 2 * chance - 1, edges))
        total[:-1] += edge[:-1] * spin[1:]
        total[1:] += edge[:-1] * spin[:-1]
    return odds + beta * pull


def in_one_piece(odds: np.ndarray, lesion: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The odds with unmarked islands and holes turned over, given where each mark is."""
    for sign, marked in ((1, lesion), (-1, other)):
        rim = np.pad(sign * odds > 0, 1, constant_values=sign < 0)
        parts, count = ndimage.label(rim)
        keep = np.zeros(count + 1, bool)
        keep[[0, parts.flat[0]]] = True
        parts = parts[(slice(1, -1),) * odds.ndim]
        keep[parts[marked]] = True
        if sign > 0 and count:
            keep[np.bincount(parts.ravel())[1:].argmax() + 1] = True
        odds = np.where(keep[parts], odds, -odds - sign)
    return odds
