"""Running a function over overlapping tiles within a memory budget, locally or on a cluster."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
from scipy import fft

from napari_bayes_us.core.boxes import Box, Shape, sides, tiles, whole, within
from napari_bayes_us.core.budget import require_memory
from napari_bayes_us.core.cluster import active_client
from napari_bayes_us.core.progress import Progress
from napari_bayes_us.core.scan import Array, is_lazy
from napari_bayes_us.reconstruction.conjugate import Effort
from napari_bayes_us.reconstruction.diagonal import Diagonal
from napari_bayes_us.reconstruction.model import Fields, Model, backing_store
from napari_bayes_us.reconstruction.windows import core_shape

LOST = 2e-4  # the share of the filter that may lie beyond the halo
BEST_TILE = 1 << 24  # voxels; larger tiles are no faster
THINNEST = 8  # voxels of core
Task = Callable[[Fields, Effort, Shape, Box], Any]  # the window's fields and corner; the core in it


def halo_for(model: Model, weight: float, gap: int, effort: Effort) -> Shape:
    """How far along each axis a voxel's data move the mean, given gaps of that depth."""
    if model.zones:
        halos = [
            halo_for(zone, zone.variances.weight, gap, effort) for zone in model.zones.values()
        ]
        return tuple(map(int, np.max(halos, axis=0)))
    if model.local_prior is not None:
        # The filter reaches furthest where echoes are weakest, or strongest.
        priors = model.local_prior.least_prior, 100 * (model.variances.prior or 1.0)
        pieces = map(model.at_prior, priors)
        halos = [halo_for(piece, piece.variances.weight, gap, effort) for piece in pieces]
        window = [3 * (side // 2) for side in model.local_prior.window]  # three filters in turn
        return tuple(map(int, np.max([*halos, window], axis=0)))
    halo = []
    for axis, n in enumerate(model.shape):
        # A long, thin, periodic sample of the model shows the filter's tails along one axis.
        shape = [min(m, max(16, reach)) for m, reach in zip(model.shape, model.reach, strict=True)]
        shape[axis] = fft.next_fast_len(max(min(2 * n, 1024), model.reach[axis]))
        point = np.zeros(shape, model.dtype)
        reach = 0
        for kernel in [{0.0: kernel} for kernel in model.kernels.values()] or [{}]:
            sample = replace(
                model, kernels=kernel, options=replace(model.options, boundary="periodic")
            )
            problem, _ = sample.problem({"data": point}, 0, effort)
            point.flat[0] = 1
            lines = np.moveaxis(Diagonal(problem).mean(point, weight), axis, 0)
            reach = max(reach, _tail(lines.reshape(shape[axis], -1)))
        if reach or model.reach[axis] > 1:
            reach += model.reach[axis] // 2 + (reach // 2 + 5 * gap if gap else 0)
        wraps = axis == model.depth_axis and (len(model.kernels) > 1 or model.carrier)
        halo.append(n if wraps and model.options.boundary == "periodic" else min(reach, n))
    return tuple(halo)


def _tail(lines: np.ndarray) -> int:
    """The lag beyond which a filter passes nothing, of either noise or smooth anatomy."""
    lags = np.minimum(np.arange(len(lines)), len(lines) - np.arange(len(lines)))
    energy = np.bincount(lags, (np.abs(lines) ** 2).sum(axis=1))
    smooth = np.bincount(lags, np.abs(lines.sum(axis=1)))
    beyond = np.cumsum(energy[::-1])[::-1] > LOST**2 * energy.sum()
    beyond |= np.cumsum(smooth[::-1])[::-1] > LOST * np.abs(lines).sum()
    return max(int(beyond.sum()) - 1, 0)


class Tiling:
    """Tiles of one shape that fit the budget with their halos, several at a time if they can."""

    def __init__(
        self, shape: Shape, halo: Shape, periodic: bool, per_voxel: int, budget: int, effort: Effort
    ):
        self._shape, self._halo, self._periodic = shape, halo, periodic
        client = active_client()
        self._remote = client is not None
        if client is not None:
            for worker in client.scheduler_info()["workers"].values():
                budget = min(budget, worker["memory_limit"] // (2 * worker["nthreads"]) or budget)
            effort = replace(effort, workers=1, progress=None)
        # A tile should not be mostly halo, unless the budget leaves no choice.
        roomy = prod(min(n, 6 * h + 1) for n, h in zip(shape, halo, strict=True))
        voxels = min(max(BEST_TILE, roomy), budget // per_voxel)
        if client is not None:
            voxels = min(
                voxels, max(prod(shape) // (2 * sum(client.nthreads().values()) or 1), roomy)
            )
        self.core = core_shape(shape, halo, voxels, THINNEST)
        needed = per_voxel * prod(
            n if c == n else min(n, c + (h if 2 * c >= n and not periodic else 2 * h))
            for n, c, h in zip(shape, self.core, halo, strict=True)
        )
        require_memory(needed, budget)
        self._lanes = max(1, min(effort.workers, budget // needed))
        self._effort = replace(effort, workers=max(1, effort.workers // self._lanes))

    def _window(self, core: Box) -> Box:
        window = []
        for side, n, halo in zip(core, self._shape, self._halo, strict=True):
            start, stop = side.start - halo, side.stop + halo
            if not self._periodic:
                start, stop = max(start, 0), min(stop, n)
            length = fft.next_fast_len(stop - start) if halo else stop - start
            start = start if self._periodic else min(start, n - length)
            window.append(slice(0, n) if length >= n else slice(start, start + length))
        return tuple(window)

    def _tasks(self, task: Task, fields: Fields, cores: list[Box]) -> list[Any]:
        import dask
        from dask.utils import SerializableLock

        locks = [SerializableLock() for _ in range(self._lanes)]
        reader = _Reader(fields)
        tasks = []
        for index, core in enumerate(cores):
            window = self._window(core)
            corner = tuple(side.start for side in window)
            step = Progress("Solving tiles…", index, len(cores))
            tile = _Tile(task, self._effort, corner, within(core, window), step)
            if self._remote:  # the workers hold the chunks, and pass each other the halos
                pieces = {name: _cropped(array, window) for name, array in fields.items()}
                tasks.append(dask.delayed(tile.solve)(pieces))
            else:
                tasks.append(
                    dask.delayed(tile.read_and_solve)(reader, window, locks[index % self._lanes])
                )
        return tasks

    def each(self, task: Task, fields: Fields, regions: list[Box]) -> list[Any]:
        """The results of `task` on tiles that cover `regions`."""
        import dask

        cores = [core for region in regions for core in tiles(region, self.core)]
        return list(dask.compute(*self._tasks(task, fields, cores)))

    def array(self, task: Task, fields: Fields, dtype: np.dtype) -> Array:
        """The lazy array whose tiles `task` returns."""
        import dask.array

        cores = list(tiles(whole(self._shape), self.core))
        grid = np.empty([-(-n // c) for n, c in zip(self._shape, self.core, strict=True)], object)
        tasks = self._tasks(task, fields, cores)
        for at, core, tile in zip(np.ndindex(grid.shape), cores, tasks, strict=True):
            grid[at] = dask.array.from_delayed(tile, sides(core), meta=np.empty(0, dtype))
        return dask.array.block(grid.tolist())


def _cropped(array: Array, window: Box) -> Array:
    """That window of `array`, which repeats beyond its edges."""
    for axis, (side, n) in enumerate(zip(window, array.shape, strict=True)):
        if side.start < 0 or side.stop > n:
            ends = slice(side.start % n, n), slice(0, side.stop % n)
            pieces = [_cropped(array, (*window[:axis], end, *window[axis + 1 :])) for end in ends]
            return np.concatenate(pieces, axis=axis)
    return array[window]


class _Reader:
    """Hides the fields from Dask, which would keep every chunk until its last neighbour is done."""

    def __init__(self, fields: Fields):
        self._fields = fields

    def read(self, window: Box) -> Fields:
        import dask.array

        pieces = {
            name: _cropped(backing_store(array), window) for name, array in self._fields.items()
        }
        lazy = {name: piece for name, piece in pieces.items() if is_lazy(piece)}
        filled = {name: np.empty(piece.shape, piece.dtype) for name, piece in lazy.items()}
        if lazy:  # stored a chunk at a time, so that each is then freed
            dask.array.store([*lazy.values()], [*filled.values()], lock=False, scheduler="sync")
        return pieces | filled


@dataclass(eq=False)
class _Tile:
    task: Task
    effort: Effort
    corner: Shape
    core: Box
    step: Progress

    def solve(self, fields: Fields) -> Any:
        if self.effort.progress:
            self.effort.progress(self.step)
        return self.task(fields, self.effort, self.corner, self.core)

    def read_and_solve(self, reader: _Reader, window: Box, lock: AbstractContextManager) -> Any:
        with lock:
            return self.solve(reader.read(window))
