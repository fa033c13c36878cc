"""The promptable network, on ONNX Runtime. docs/model-card.md says how it was made."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime

from napari_bayes_us.core.budget import cores
from napari_bayes_us.outlining.encoding import standardised
from napari_bayes_us.outlining.estimate import CERTAIN
from napari_bayes_us.outlining.remembered import remembered

WEIGHTS = Path(__file__).with_name("network.onnx")
VERSION = "3"  # recorded with each outline; raise it whenever the weights change
SIDE = 96  # pixels of a picture
CELLS = SIDE // 2  # of its prompts and its log odds
FLIPS = ((1, 1), (-1, -1), (1, -1), (-1, 1))


def log_odds(picture: np.ndarray, prompts: np.ndarray) -> np.ndarray:
    """The mean answer for a picture's four mirror images."""
    return log_odds_of_each(np.stack([picture] * 4), np.stack([prompts] * 4), np.arange(4)).mean(0)


def log_odds_of_each(pictures: np.ndarray, prompts: np.ndarray, views: np.ndarray) -> np.ndarray:
    """The answer for one mirror image of each picture, numbered by `views`.

    They are numbered from the side on which the picture is brighter, so flipping a scan does not
    change what the network is shown.
    """
    pictures = standardised(pictures)
    ramp = np.arange(SIDE) - (SIDE - 1) / 2
    leaning = np.stack([pictures.sum(2) @ ramp, pictures.sum(1) @ ramp], 1)
    flips = np.where(leaning < 0, -1, 1) * np.array(FLIPS)[views % 4]
    workers = _pool().map if cores() > 1 else map
    return np.stack(list(workers(_answer, pictures, prompts, flips)))


def _answer(picture: np.ndarray, prompts: np.ndarray, flips: np.ndarray) -> np.ndarray:
    flip = np.s_[..., :: flips[0], :: flips[1]]
    return _run(picture[flip].copy(), prompts[flip].copy())[flip]


@remembered(2048)  # answers of 9 kB
def _run(picture: np.ndarray, prompts: np.ndarray) -> np.ndarray:
    inputs = {"pictures": picture[None, None], "prompts": prompts[None]}
    return session(WEIGHTS).run(["log_odds"], inputs)[0][0].clip(-CERTAIN, CERTAIN)


@cache
def session(weights: Path) -> onnxruntime.InferenceSession:
    # One picture a thread is faster than sharing each out, and no idle thread spins.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])


@cache
def _pool() -> ThreadPoolExecutor:
    session(WEIGHTS)  # once, before the threads ask for it
    return ThreadPoolExecutor(min(cores(), 8), "outline")


if hasattr(os, "register_at_fork"):  # a forked process has the pool but none of its threads
    os.register_at_fork(after_in_child=_pool.cache_clear)
