"""A few blocks of a scan, from which its model is judged.

The scan's shape alone picks them, so that the model is the same in memory and in tiles.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from math import prod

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

PILOT_VOXELS, PILOTS = 1 << 19, 8
SHORTEST_TAPER = 16
FEWEST_TESTED = 1000  # voxels
REJECTION = 5  # standard errors


def pilots(model: Model, most: int = PILOTS) -> list[Box]:
    return spread(model.shape, block_shape(model.shape, PILOT_VOXELS, model.reach), most)


def no_data() -> InputError:
    return InputError("The scan has no usable voxels: all are NaN, missing or outside its mask.")


def usable_blocks(model: Model, fields: Fields, most: int = PILOTS) -> Iterator[tuple[Box, Fields]]:
    """The pilots that hold data; if none does, the first block anywhere that does."""
    boxes, found = pilots(model, most), False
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


def pilot_problems(
    model: Model, fields: Fields, effort: Effort, most: int = PILOTS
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
    filled, known, size = data.copy(), observed.copy(), 5
    while not known.all():
        share = ndimage.uniform_filter(known.astype(np.float32), size)
        near = (share > 0.1 / size) & ~known
        filled[near] = ndimage.uniform_filter(filled, size)[near] / share[near]
        known, size = known | near, 3 * size
        if size > 9 * max(data.shape):
            filled[~known] = data[observed].mean()
            break
    return filled


def plain(model: Model, fields: Fields) -> bool:
    """Whether the noise is ours to describe and the variances ours to tune."""
    described = model.noise_spectrum is not None or "variances" in fields or not model.local
    return not described and model.prior.name != "flat"


def corrected(model: Model, fields: Fields, effort: Effort) -> Model:
    """`model` with its tuning amended, where the data reject a gradient or Markov prior.

    EM fits the prior's spectrum over all frequencies, but the error depends only on the fit where
    the filter cuts off. Real images fall faster than these priors, so EM smooths too little, and
    under a mild blur it even takes the noise for detail.
    """
    tunable = model.options.tuning == "auto" and model.given[1] is None and plain(model, fields)
    if not tunable or model.prior.name not in ("gradient", "markov") or len(model.kernels) > 1:
        return model
    if prod(model.shape) < FEWEST_TESTED:
        return model
    blocks = list(pilot_problems(model, fields, effort, most=2))
    if any(block.observed is not None for block in blocks):
        return model
    blocks = [tapered(replace(block, data=block.data - block.data.mean())) for block in blocks]
    modes = Modes.joined([block_modes(block) for block in blocks])
    noise, prior = modes.tuned(model.given)
    at = modes.moments(noise / prior)
    if model.given[0] is None and at.slack < 4 * at.fitted:  # few modes hold noise alone
        steeper = replace(model.prior, name="laplacian", anchor=0.0)
        rival = Modes.joined([block_modes(replace(block, prior=steeper)) for block in blocks])
        louder, scale = rival.tuned(model.given)
        lead = modes.deviance(noise, prior) - rival.deviance(louder, scale)
        if lead > 2 * REJECTION**2 and louder > 1.1 * noise:
            return replace(model, given=(louder, modes.least_risk(louder, prior)))
    if abs(modes.misfit_at_cutoff(noise, prior)) < REJECTION:
        return model
    return replace(model, correction=modes.least_risk(noise, prior) / prior)
