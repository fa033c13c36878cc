"""The network whose features learnt models take. docs/model-card.md says how it was made."""

from pathlib import Path

import numpy as np

from napari_bayes_us.outlining.encoding import PROMPT_CHANNELS, standardised
from napari_bayes_us.outlining.network import session

WEIGHTS = Path(__file__).with_name("encoder.onnx")
VERSION = "2"  # stored models work only with these features, so the weights must not change


def maps_of(picture: np.ndarray) -> list[np.ndarray]:
    """For a picture whose sides are multiples of 16, maps with their channels last.

    They are the log odds of a mass, at half the size, and features at a quarter, an eighth and a
    sixteenth of it.
    """
    prompts = np.zeros((1, PROMPT_CHANNELS, *np.floor_divide(picture.shape, 2)), np.float32)
    inputs = {"pictures": standardised(picture[None, None]), "prompts": prompts}
    odds, *features = session(WEIGHTS).run(None, inputs)
    return [np.ascontiguousarray(np.moveaxis(each[0], 0, -1)) for each in (odds[None], *features)]
