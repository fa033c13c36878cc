"""What is learnt about a scan before any labelling: its speckle, its cells and a sample of them."""

from dataclasses import dataclass, replace
from math import prod

import numpy as np

from napari_bayes_us.core.boxes import Shape
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.scan import Array, Scan
from napari_bayes_us.core.signal_kind import is_whole
from napari_bayes_us.evidence.calibration import CELLS
from napari_bayes_us.evidence.cell_model import CellModel
from napari_bayes_us.evidence.echoes import Cells, Echoes, Kind
from napari_bayes_us.evidence.gain import depth_in_voxels
from napari_bayes_us.evidence.grid import Grid
from napari_bayes_us.evidence.shading import Shading
from napari_bayes_us.evidence.site_model import SiteModel
from napari_bayes_us.evidence.slopes import fit_slope_scales
from napari_bayes_us.evidence.unevenness import unevenness
from napari_bayes_us.evidence.voxel_model import VoxelModel
from napari_bayes_us.speckle.beam import Beam, beam_of
from napari_bayes_us.speckle.display import fit_grey_map
from napari_bayes_us.speckle.echoes import require_non_negative
from napari_bayes_us.speckle.lines import sample_lines
from napari_bayes_us.speckle.size import RAYLEIGH_SPREAD, grains

SAMPLE_CELLS = 80_000
SAMPLE_VOXELS = 16_000_000
LONGEST_CELL = 16


@dataclass(frozen=True, eq=False)
class Survey:
    """A scan made ready for labelling.

    Attributes:
        echoes: The voxels.
        model: What a site is.
        depth_axis: The axis along the beam.
        beam: None where no gain is to be fitted, as when the probe's place is unknown.
        widths: Speckle width per axis in voxels; 0 where neighbours are independent.
        sample: Every `strides`-th cell, in the scan's axis order.
        strides: See `sample`.
        unevenness: From 0 to 1: how much the tissue varies beyond its speckle.
        shading: The terms that this variation may have.
    """

    echoes: Echoes
    model: SiteModel
    depth_axis: int
    beam: Beam | None
    widths: tuple[float, ...]
    sample: Cells
    strides: Shape
    unevenness: float
    shading: Shading

    def centres(self) -> tuple[np.ndarray, ...]:
        """The voxel coordinates of `sample`, as an open mesh."""
        grid = self.model.grid
        return grid.centres(list(map(_picked, grid.shape, self.strides)))

    def rows(self) -> tuple[np.ndarray, np.ndarray]:
        """The rising depths of `sample` in voxels, and each cell's (broadcast) row in them."""
        grid, axis, centres = self.model.grid, self.depth_axis, self.centres()
        depths = centres[axis] if self.beam is None else depth_in_voxels(self.beam, *centres)
        if self.beam is not None and self.beam.is_fan:  # arcs as thick as the rows, over the tissue
            thickness = grid.cell[axis] * self.strides[axis]
            inside = np.broadcast_to(depths, self.sample.kind.shape)[self.sample.kind < Kind.SILENT]
            depths = thickness * np.rint(np.clip(depths, inside.min(), inside.max()) / thickness)
        distinct, rows = np.unique(depths, return_inverse=True)
        return distinct, rows.reshape(depths.shape)


def survey(scan: Scan, echoes: Echoes, independent: bool, dynamic_range: float | None) -> Survey:
    box, display = echoes.bounding_box(), scan.signal == "display"
    cropped = echoes[box]
    lines = sample_lines(cropped.values, cropped.region)
    echoes = replace(echoes, whole_numbers=is_whole(lines[-1]))
    speckle = grains(lines, display) if display or not independent else []
    if display:
        grey = fit_grey_map(lines, speckle, range_db=dynamic_range)
        echoes = replace(echoes, grey=grey)
    else:
        require_non_negative(lines[-1])
        positive = lines[-1][lines[-1] > 0]
        echoes = replace(echoes, unit=float(np.median(positive)) if positive.size else 1.0)

    widths = (0.0,) * scan.ndim if independent else tuple(grain.width for grain in speckle)
    # The spread of the speckle, as a share of what it has before any smoothing.
    scale = (echoes.grey.nepers_per_grey if echoes.grey else 1) / RAYLEIGH_SPREAD
    spreads = [grain.spread * scale for grain in speckle if grain.spread > 0] or [1.0]
    ends = (CELLS.despeckled_spread, CELLS.unsmoothed_spread)
    unsmoothed = float(np.interp(np.median(spreads), ends, (0, 1)))
    finest = CELLS.finest
    if min(spreads) < CELLS.despeckled_spread:
        finest = 1.0  # a filter leaves no detail to gain, only a ramp at every edge
        widths = tuple(min(width / 2, CELLS.despeckled_width) for width in widths)
    grid = Grid(box, _cell(widths, cropped.values.shape, scan.time_axis))
    strides, thinned = _sampled(echoes, grid)
    (sample,), uneven = thinned.cells(grid.cell), 0.0
    space = [axis for axis in range(scan.ndim) if axis != scan.time_axis and grid.shape[axis] > 1]
    if any(widths):
        raw = 0.0 if display and max(widths) > CELLS.enlarged_width else unsmoothed
        uneven = unevenness(thinned, sample, grid.cell, space, raw)
    if (resized := _resized(grid, space, uneven, finest)) != grid:
        grid, (strides, thinned) = resized, _sampled(echoes, resized)
        (sample,) = thinned.cells(grid.cell)
    if unsmoothed == 1 and uneven < 0.5 and grid.volume > 1:
        scales = fit_slope_scales(thinned.amplitudes()[0], grid.cell)
        echoes, thinned = (replace(each, slope_scales=scales) for each in (echoes, thinned))
        (sample,) = thinned.cells(grid.cell)
    _require_contrast(sample)
    if echoes.scribbles is not None:
        sample = sample._replace(marks=_nearest_marks(echoes.scribbles, grid, strides, sample))
    spacing = None if independent else scan.spacing
    model: SiteModel = VoxelModel(grid, spacing)
    if grid.volume > 1 or uneven:
        model = CellModel(grid, spacing, widths, unsmoothed, uneven)
    beam = None if independent else beam_of(scan)
    shading = Shading(box, tuple(axis for axis in space if uneven and grid.shape[axis] >= 8))
    return Survey(echoes, model, scan.depth_axis, beam, widths, sample, strides, uneven, shading)


def _sampled(echoes: Echoes, grid: Grid) -> tuple[Shape, Echoes]:
    strides = _strides(grid)
    return strides, echoes[grid.box].map(lambda array: _thinned(array, grid, strides)).loaded()


def _resized(grid: Grid, space: list[int], uneven: float, finest: float) -> Grid:
    """Uneven tissue varies at every scale, so its cells follow the region rather than the grain."""
    plane = sorted(space, key=lambda axis: grid.shape[axis])[-2:]  # however few grains it holds
    long = [axis for axis in space if grid.shape[axis] >= 16 or axis in plane]
    excess = prod(grid.shape[axis] for axis in long) / CELLS.most_cells[len(long) == 3]
    if len(long) < 2 or not uneven:
        return grid
    growth, cell = max(excess ** (1 / len(long)), finest) ** uneven, list(grid.cell)
    for axis in long:
        wanted = cell[axis] * min(growth, grid.shape[axis] / 16)
        cell[axis] = int(np.clip(wanted + 0.5 + 0.25 * (growth > 1), 1, LONGEST_CELL))
    return Grid(grid.box, tuple(cell))


def _cell(widths: tuple[float, ...], shape: Shape, time_axis: int | None) -> Shape:
    sizes = [
        int(np.clip(round(width + 0.1), 1, min(LONGEST_CELL, max(1, length // 8))))
        for width, length in zip(widths, shape, strict=True)
    ]
    if time_axis is not None:
        sizes[time_axis] = 1  # every frame keeps its own labels
    return tuple(sizes)


def _strides(grid: Grid) -> Shape:
    most = min(SAMPLE_CELLS, SAMPLE_VOXELS // grid.volume)
    strides = np.ones(len(grid.shape), int)
    while np.prod(kept := -(-np.array(grid.shape) // strides), dtype=float) > most:
        strides[np.argmax(kept / np.sqrt(strides))] += 1
    return tuple(map(int, strides))


def _picked(cells: int, stride: int) -> np.ndarray:
    return np.minimum(np.arange(0, cells, stride) + stride // 2, cells - 1)


def _thinned(array: Array, grid: Grid, strides: Shape) -> Array:
    """The voxels of every `strides`-th cell."""
    for axis in np.argsort(strides, kind="stable")[::-1]:
        if strides[axis] > 1:
            size = grid.cell[axis]
            voxels = _picked(grid.shape[axis], strides[axis])[:, None] * size + np.arange(size)
            array = array[(slice(None),) * axis + (voxels[voxels < array.shape[axis]],)]
    return array


def _nearest_marks(scribbles: Array, grid: Grid, strides: Shape, sample: Cells) -> np.ndarray:
    """Each scribble on the sampled cell that stands for it, so that no small dab is missed."""
    marks = np.zeros(sample.kind.shape, np.uint8)
    for box in grid.slabs(SAMPLE_VOXELS):
        block = np.asarray(scribbles[box])
        voxels = np.argwhere(block)
        values = block[tuple(voxels.T)]
        voxels[:, grid.lead] += box[grid.lead].start - grid.box[grid.lead].start
        marks[tuple((voxels // np.multiply(grid.cell, strides)).T)] = values
    return marks * (sample.kind != Kind.OUTSIDE)


def _require_contrast(sample: Cells) -> None:
    if (sample.kind == Kind.OUTSIDE).all():
        raise InputError(
            "The region to segment is empty: it holds no finite voxels. Choose another region."
        )
    levels = sample.level[sample.kind < Kind.SILENT]
    if levels.size == 0 or np.ptp(levels) < 1e-5:
        raise InputError(
            "The image is constant in the region to segment, so there are no tissues to tell "
            "apart. Choose another image or region."
        )
