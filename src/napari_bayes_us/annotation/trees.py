"""Sums of small decision trees, which score edges and pixels for 2D outlines."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from napari_bayes_us.jit import compiled

WEIGHTS = Path(__file__).with_name("outline_trees.npz")
STAGES = ("locate", "contour", "pixels", "corrected_contour", "corrected_pixels")


@dataclass(frozen=True, eq=False)
class Trees:
    """Complete binary trees, a row each. Node `n` has the children `2n + 1` and `2n + 2`."""

    names: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray
    leaves: np.ndarray

    def __call__(self, features: dict[str, np.ndarray]) -> np.ndarray:
        """The score of each point, from flat arrays of its features."""
        table = np.array([features[name] for name in self.names], np.float32)
        return _summed(table, self.features, self.thresholds, self.leaves)


@cache
def fitted_trees() -> dict[str, Trees]:
    """The trees of each stage, as benchmarks/outline_fit.py wrote them."""
    with np.load(WEIGHTS) as stored:
        return {
            stage: Trees(*(stored[f"{stage}_{part}"] for part in Trees.__dataclass_fields__))
            for stage in STAGES
        }


@compiled
def _summed(
    table: np.ndarray, features: np.ndarray, thresholds: np.ndarray, leaves: np.ndarray
) -> np.ndarray:
    count, splits = table.shape[1], features.shape[1]
    total = np.zeros(count, np.float32)
    nodes = np.empty(count, np.uint32)
    for tree in range(len(features)):
        feature, threshold, leaf = features[tree], thresholds[tree], leaves[tree]
        nodes[:] = 0
        # A level at a time: the points' look-ups are then independent, and overlap in the CPU.
        for _ in range(round(np.log2(splits + 1))):
            for point in range(count):
                node = nodes[point]
                nodes[point] = 2 * node + 1 + (table[feature[node], point] > threshold[node])
        for point in range(count):
            total[point] += leaf[np.uint32(nodes[point] - splits)]
    return total
