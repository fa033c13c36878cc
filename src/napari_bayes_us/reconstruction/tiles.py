"""The posterior of a volume too large to hold, computed lazily in overlapping tiles."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from math import prod
from typing import TypeVar

import numpy as np

from napari_bayes_us.core.boxes import Box, Shape, whole
from napari_bayes_us.core.budget import require_memory
from napari_bayes_us.core.scan import Array, is_lazy
from napari_bayes_us.core.threads import serial_blas
from napari_bayes_us.reconstruction.blocks import sampled_boxes, usable_blocks
from napari_bayes_us.reconstruction.conjugate import Effort
from napari_bayes_us.reconstruction.dense import MOST_DENSE
from napari_bayes_us.reconstruction.diagonal import Diagonal
from napari_bayes_us.reconstruction.gaps import Gaps
from napari_bayes_us.reconstruction.iterative import Iterative
from napari_bayes_us.reconstruction.model import Fields, Model, read
from napari_bayes_us.reconstruction.posterior import Posterior, point_response
from napari_bayes_us.reconstruction.solver import Solver
from napari_bayes_us.reconstruction.tiling import Tiling, halo_for
from napari_bayes_us.reconstruction.tuning import Moments, Variances, tune
from napari_bayes_us.reconstruction.windows import block_shape, spread
from napari_bayes_us.reconstruction.zones import posterior_of

T = TypeVar("T")
MOST_TUNED = 1 << 25  # voxels; a larger scan is tuned on blocks spread through it
TUNED_BLOCKS, TUNED_BLOCK_VOXELS = 8, 1 << 21
MOST_EAGER = 1 << 23  # voxels; lazy data up to this size are solved at once
WORST_COPIES = 30


def _copies(kind: type[Solver]) -> int:
    """How many arrays of the scan's size a solver holds at most."""
    return {Diagonal: 8, Gaps: 20}.get(kind, WORST_COPIES)


def fitted_posterior(
    model: Model, fields: Fields, effort: Effort, budget: int, lazy: bool
) -> tuple["Posterior | TiledPosterior", str]:
    """The posterior with its variances estimated, whole if that fits, and its solver's name."""
    voxels = max(prod(model.shape), fields["data"].size)
    size = voxels * model.dtype.itemsize
    stream = is_lazy(fields["data"]) or (lazy and voxels > MOST_EAGER)
    if not model.local or voxels <= MOST_DENSE:
        matrices = 0 if model.noise_covariance is None else 3 * model.noise_covariance.nbytes
        require_memory(WORST_COPIES * size + matrices, budget)
    elif WORST_COPIES * size > budget or voxels > MOST_TUNED or stream:
        tiled = TiledPosterior(model, fields, effort, budget)
        if stream or tiled.copies * size > budget:
            tiled.fit()
            return tiled, tiled.solver_name
        if voxels > MOST_TUNED:
            tiled.fit()
            model = tiled.model
    posterior = posterior_of(model, {name: np.asarray(a) for name, a in fields.items()}, effort)
    posterior.fit()
    return posterior, posterior.solver.name


@serial_blas
def _on_tile(
    model: Model,
    part: Callable[[Posterior, Fields, Box], T],
    fields: Fields,
    effort: Effort,
    corner: Shape,
    core: Box,
) -> T:
    return part(posterior_of(model, fields, effort, corner[model.depth_axis]), fields, core)


def _image(name: str, posterior: Posterior, fields: Fields, core: Box) -> np.ndarray:
    return getattr(posterior, name)[core].copy()


def _draw(posterior: Posterior, fields: Fields, core: Box) -> np.ndarray:
    return posterior.draw(fields["white image"], fields["white noise"])[core].copy()


def _moments(weight: float, posterior: Posterior, fields: Fields, core: Box) -> Moments:
    if posterior.empty:
        return Moments(0, 0, 0, 0, 0, 0)
    return posterior.solver.moments(weight, posterior.model.options.seed, core)


class TiledPosterior:
    """Like `Posterior`, with Dask arrays for images.

    Each tile is solved with a halo as wide as the data's influence reaches, and only its core is
    kept. All tiles share the model and the variances, so no seam shows.
    """

    log_evidence = None

    def __init__(self, model: Model, fields: Fields, effort: Effort, budget: int):
        self.model, self._fields, self._effort, self._budget = model, fields, effort, budget
        kinds, self._gap, boxes = set(), 0, []
        for box, block in usable_blocks(model, fields):
            sample = Posterior(model, block, effort, box[model.depth_axis].start)
            kinds.add(model.solver_kind(sample.problem))
            self._gap = max(self._gap, _gap_depth(sample))
            boxes.append(box)
        self._middle_box = boxes[len(boxes) // 2]
        if "valid" in fields or boxes != sampled_boxes(model):
            kinds.add(Gaps)
        self.copies = max(map(_copies, kinds))
        exact = "fft" if model.options.boundary == "periodic" else "dct"
        self.solver_name = exact if kinds == {Diagonal} else "cg"

    def _middle_block(self) -> Posterior:
        box = self._middle_box
        first_depth = box[self.model.depth_axis].start
        return posterior_of(self.model, read(self._fields, box), self._effort, first_depth)

    @property
    def noise(self) -> float:
        return self.model.variances.noise or 1.0

    @property
    def prior(self) -> float:
        return self.model.variances.prior or 1.0

    def _tiling(self, weight: float) -> Tiling:
        halo = halo_for(self.model, weight, self._gap, self._effort)
        per_voxel = (self.copies + 2) * self.model.dtype.itemsize
        periodic = self.model.options.boundary == "periodic"
        return Tiling(self.model.shape, halo, periodic, per_voxel, self._budget, self._effort)

    def fit(self) -> None:
        """Refuse a job that cannot be done, then estimate the variances not given."""
        model, sample = self.model, self._middle_block()
        if model.prior.name != "flat" and None in model.variances:
            sample.solver.check()
            noise, prior = sample.solver.tuned(model.variances, model.options.seed)
            start, regions = noise / prior, [whole(model.shape)]
            bounds = start / 1e3, start * 1e3
            if isinstance(sample.solver, Iterative):
                bounds = sample.solver.search_range(model.variances)[1]
            del sample
            if prod(model.shape) > MOST_TUNED:
                block = block_shape(model.shape, TUNED_BLOCK_VOXELS, model.reach)
                regions = spread(model.shape, block, TUNED_BLOCKS)

            def moments(weight: float) -> Moments:
                task = partial(_on_tile, model, partial(_moments, weight))
                return Moments.total(self._tiling(weight).each(task, self._fields, regions))

            noise, prior = tune(moments, model.variances, start, bounds, 1e-3)
            self.model = replace(model, variances=Variances(noise, prior * model.prior_factor))
        else:
            sample.fit()
        self.tiling = self._tiling(self.model.variances.weight)

    def _lazy(
        self,
        part: Callable[[Posterior, Fields, Box], np.ndarray],
        dtype: np.dtype,
        extra: Fields | None = None,
    ) -> Array:
        task = partial(_on_tile, self.model, part)
        return self.tiling.array(task, self._fields | (extra or {}), dtype)

    @cached_property
    def mean(self) -> Array:
        return self._lazy(partial(_image, "mean"), self.model.dtype)

    @cached_property
    def std(self) -> Array:
        return self._lazy(partial(_image, "std"), np.finfo(self.model.dtype).dtype)

    @cached_property
    def residual(self) -> Array:
        return self._lazy(partial(_image, "residual"), self.model.dtype)

    @cached_property
    def std_error(self) -> float:
        return self._middle_block().std_error

    @cached_property
    def point_response(self) -> np.ndarray:
        return point_response(self.model, self._fields, self._effort)

    def sample(self, count: int, seed: int) -> Array:
        import dask.array

        rng, dtype = dask.array.random.default_rng(seed), self.model.dtype

        def white() -> Array:  # neighbouring tiles see the same values where they overlap
            draw = partial(rng.standard_normal, self.model.shape, chunks=self.tiling.core)
            return (draw() if dtype.kind != "c" else (draw() + 1j * draw()) / 2**0.5).astype(dtype)

        pairs = ({"white image": white(), "white noise": white()} for _ in range(count))
        return dask.array.stack([self._lazy(_draw, dtype, pair) for pair in pairs])


def _gap_depth(sample: Posterior) -> int:
    """How far the deepest missing voxel of a block is from data, in voxels."""
    from scipy import ndimage

    observed = sample.problem.observed
    if observed is None:
        return 0
    depth = ndimage.distance_transform_cdt(~observed)
    return max(1, int(depth.max() if sample.view is None else (depth * sample.view).max()))
