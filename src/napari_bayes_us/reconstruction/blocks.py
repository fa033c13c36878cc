"""A few blocks of a scan, from which its model is judged.

The scan's shape alone picks them, so that the model is the same in memory and in tiles.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
from scipy import ndimage

from napari_bayes_us.core.boxes import Box, on_axis, sides
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.reconstruction.conjugate import Effort
from napari_bayes_us.reconstruction.diagonal import Diagonal
from napari_bayes_us.reconstruction.model import Fields, Model, read
from napari_bayes_us.reconstruction.problem import Problem
from napari_bayes_us.reconstruction.tuning import Modes
from napari_bayes_us.reconstruction.windows import block_shape, grid, spread

BLOCK_VOXELS, MOST_BLOCKS = 1 << 19, 8
SHORTEST_TAPER = 16


def sampled_boxes(model: Model, most: int = MOST_BLOCKS) -> list[Box]:
    return spread(model.shape, block_shape(model.shape, BLOCK_VOXELS, model.reach), most)


def no_data() -> InputError:
    return InputError("The scan has no usable voxels: all are NaN, missing or outside its mask.")


def usable_blocks(
    model: Model, fields: Fields, most: int = MOST_BLOCKS
) -> Iterator[tuple[Box, Fields]]:
    """The sampled blocks that hold data; if none does, the first block anywhere that does."""
    boxes, found = sampled_boxes(model, most), False
    everywhere = grid(model.shape, sides(boxes[0]))
    for index, box in enumerate(chain(boxes, everywhere)):
        if found and index >= len(boxes):
            return
        block = read(fields, box)
        if (np.isfinite(block["data"]) & block.get("valid", True)).any():
            found = True
            yield box, block
    if not found:
        raise no_data()


def block_problems(
    model: Model, fields: Fields, effort: Effort, most: int = MOST_BLOCKS
) -> Iterator[Problem]:
    for box, block in usable_blocks(model, fields, most):
        yield model.problem(block, box[model.depth_axis].start, effort)[0]


def block_modes(problem: Problem, least_noise: float = 0) -> Modes:
    """The modes of a block, with its gaps filled roughly and then discounted."""
    data, share = problem.data, 1.0
    if problem.observed is not None:
        share = float(problem.observed.mean())
        if problem.prior.name != "identity":
            data = _filled(data, problem.observed)
    basis = problem.basis.suited_to(problem.operator.kernel)
    modes = Diagonal(replace(problem, data=data, observed=None, basis=basis)).modes(least_noise)
    return replace(modes, count=modes.count * share, unknowns=modes.unknowns * share)


def tapered(problem: Problem) -> Problem:
    """The block faded towards its faces at the same power, since a cut echo looks like noise."""
    data = problem.data
    for axis, n in enumerate(data.shape):
        if n >= SHORTEST_TAPER:
            edge = np.minimum(np.arange(n), np.arange(n)[::-1]) + 0.5
            fade = np.sin(np.pi / 2 * np.minimum(6 * edge / n, 1)) ** 2
            fade = (fade / np.sqrt(np.mean(fade**2))).astype(problem.basis.real_dtype)
            data = data * on_axis(fade, axis, data.ndim)
    return replace(problem, data=data)


def _filled(data: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Gaps filled by the local mean, over ever wider neighbourhoods."""
    filled, covered, size = data.copy(), observed.copy(), 5
    while not covered.all():
        share = ndimage.uniform_filter(covered.astype(np.float32), size)
        near = (share > 0.1 / size) & ~covered
        filled[near] = ndimage.uniform_filter(filled, size)[near] / share[near]
        covered, size = covered | near, 3 * size
        if size > 9 * max(data.shape):
            filled[~covered] = data[observed].mean()
            break
    return filled
