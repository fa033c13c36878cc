"""How a picture and its prompts are shown to the network, in training and in use alike."""

import numpy as np
from scipy import ndimage

CONTEXT = 0.15  # the share of a box's size that is shown on each side of it
NEAR, FAR = 0.025, 0.12  # how far a mark is felt, as shares of the picture's side
PROMPT_CHANNELS = 7


def standardised(pictures: np.ndarray) -> np.ndarray:
    """Square pictures (the last two axes) with their middles at mean 0 and deviation 1."""
    rim = round(pictures.shape[-1] * CONTEXT / (1 + 2 * CONTEXT))
    middle = pictures[..., rim:-rim, rim:-rim]
    mean, deviation = middle.mean((-2, -1), keepdims=True), middle.std((-2, -1), keepdims=True)
    floor = 0.01 * np.ptp(pictures, axis=(-2, -1), keepdims=True) + 1e-20
    return ((pictures - mean) / (deviation + floor)).clip(-5, 5).astype(np.float32)


def prompt_maps(
    side: int,
    *,
    box: np.ndarray | None = None,
    target: np.ndarray | None = None,
    other: np.ndarray | None = None,
    guide: np.ndarray | None = None,
    previous: np.ndarray | None = None,
) -> np.ndarray:
    """The prompts as channels, on a grid of `side` cells, half as fine as the picture's.

    Args:
        side: Cells along each axis.
        box: How much of each cell the box covers.
        target: True where the user marked the structure.
        other: True where the user marked something else.
        guide: A rough mask, which the image may overrule anywhere.
        previous: The probabilities that the marks correct, which stand away from the marks.
    """
    maps = np.zeros((PROMPT_CHANNELS, side, side), np.float32)
    if box is not None:
        maps[0] = box
    for channel, marked in ((1, target), (3, other)):
        if marked is not None and marked.any():
            distance = ndimage.distance_transform_edt(~marked) / side
            maps[channel], maps[channel + 1] = np.exp(-distance / NEAR), np.exp(-distance / FAR)
    for channel, mask in ((5, guide), (6, previous)):
        if mask is not None:
            maps[channel] = 2 * mask - 1
    return maps
