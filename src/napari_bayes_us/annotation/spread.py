"""A blur that stops at the edges of an image."""

import numpy as np

from napari_bayes_us.jit import compiled


def spread(values: np.ndarray, level: np.ndarray, reach: float, stiffness: float) -> np.ndarray:
    """`values` averaged over about `reach` cells, but not across steps in `level`.

    The recursive domain-transform filter of Gastal and Oliveira (2011).
    """
    result = values.astype(np.float32)
    down = np.exp(-(1 + stiffness * np.abs(level[1:] - level[:-1])) / reach)
    across = np.exp(-(1 + stiffness * np.abs(level[:, 1:] - level[:, :-1])) / reach).T
    for _ in range(2):
        _down_and_up(result, down)
        _down_and_up(result.T, across)
    return result


@compiled
def _down_and_up(lines: np.ndarray, carried: np.ndarray) -> None:
    for line in range(1, len(lines)):
        for at in range(lines.shape[1]):
            lines[line, at] += carried[line - 1, at] * (lines[line - 1, at] - lines[line, at])
    for line in range(len(lines) - 2, -1, -1):
        for at in range(lines.shape[1]):
            lines[line, at] += carried[line, at] * (lines[line + 1, at] - lines[line, at])
