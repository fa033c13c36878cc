"""What is learnt about a scan before any labelling: its speckle, its cells and a sample of them."""

from dataclasses import dataclass, replace

import numpy as np

from napari_bayes_us.errors import InputError
from napari_bayes_us.potts.layout import COUPLING_UNIT, whole_coupling
from napari_bayes_us.scan import Array, Scan
from napari_bayes_us.segmentation.echoes import Cells, Echoes, Kind, require_non_negative
from napari_bayes_us.segmentation.grid import Grid
from napari_bayes_us.segmentation.options import LARGEST_BETA, SegmentOptions
from napari_bayes_us.segmentation.slopes import fit_slope_scales
from napari_bayes_us.speckle.display import fit_grey_map
from napari_bayes_us.speckle.lines import sample_lines
from napari_bayes_us.speckle.size import RAYLEIGH_SPREAD, grains

SAMPLE_CELLS = 80_000
SAMPLE_VOXELS = 16_000_000
LONGEST_CELL = 16
UNSMOOTHED, DESPECKLED, DESPECKLED_WIDTH = 0.85, 0.45, 4.0
LONE_CELL = 6.9  # nats that a cell pays at β = 1 for differing from all its neighbours
FIRMEST = 2.3  # nats per face: a firmer prior erases structures that are plain to see


@dataclass(frozen=True, eq=False)
class Survey:
    """A scan made ready for labelling.

    Attributes:
        echoes: The voxels.
        grid: The cells.
        depth_axis: The axis along the beam.
        widths: Speckle width per axis in voxels; 0 where neighbours are independent.
        rawness: 1 for speckle as the probe gave it, down to 0 when it has been smoothed away.
        couplings: Multiples of β per axis.
        sample: Every `strides`-th cell, in the scan's axis order.
        strides: See `sample`.
    """

    echoes: Echoes
    grid: Grid
    depth_axis: int
    widths: tuple[float, ...]
    rawness: float
    couplings: tuple[float, ...]
    sample: Cells
    strides: tuple[int, ...]

    @property
    def beta_range(self) -> tuple[float, float]:
        """The ends of β's uniform prior."""
        if self.grid.volume == 1:
            return 0.0, LARGEST_BETA
        return 1.0, float(np.clip(FIRMEST / firmness(self.grid), 1.1, LARGEST_BETA))

    @property
    def sample_depths(self) -> np.ndarray:
        """The voxel position along the beam of each row of `sample`."""
        axis, stride = self.depth_axis, self.strides[self.depth_axis]
        return self.grid.depths(axis, _picked(self.grid.shape[axis], stride))

    def snap(self, edges: np.ndarray) -> np.ndarray:
        """Bin edges moved halfway between the whole numbers that single voxels can take."""
        echoes, grey = self.echoes, self.echoes.grey
        if self.grid.volume > 1 or echoes.values.dtype.kind == "f":
            return edges
        if grey is not None:
            return (np.ceil(edges / grey.nepers_per_grey) - 0.5) * grey.nepers_per_grey
        return np.log((np.ceil(np.exp(edges) * echoes.unit) - 0.5) / echoes.unit)


def survey(scan: Scan, echoes: Echoes, options: SegmentOptions) -> Survey:
    box, display = echoes.bounding_box(), scan.signal == "display"
    independent = options.speckle == "independent"
    cropped = echoes[box]
    lines = sample_lines(cropped.values, cropped.region)
    speckle = grains(lines, display) if display or not independent else []
    if display:
        grey = fit_grey_map(lines, speckle, echoes.values.dtype, options.dynamic_range)
        echoes = replace(echoes, grey=grey)
    else:
        require_non_negative(lines[-1])
        heard = lines[-1][lines[-1] > 0]
        echoes = replace(echoes, unit=float(np.median(heard)) if heard.size else 1.0)

    widths = (0.0,) * scan.ndim if independent else tuple(grain.width for grain in speckle)
    # The spread of the speckle, as a share of what it has before any smoothing.
    scale = (echoes.grey.nepers_per_grey if echoes.grey else 1) / RAYLEIGH_SPREAD
    spreads = [grain.spread * scale for grain in speckle if grain.spread > 0] or [1.0]
    rawness = float(np.interp(np.median(spreads), (DESPECKLED, UNSMOOTHED), (0, 1)))
    if min(spreads) < DESPECKLED:  # what is left to measure is the filter's width, or anatomy
        widths = tuple(min(width / 2, DESPECKLED_WIDTH) for width in widths)
    grid = Grid(box, _cell(widths, cropped.values.shape, scan.time_axis))
    strides = _strides(grid)
    thinned = echoes[box].map(lambda array: _thinned(array, grid, strides))
    if grid.volume > 1 and rawness == 1:
        scales = fit_slope_scales(thinned.amplitudes()[0], grid.cell)
        echoes, thinned = (replace(each, slope_scales=scales) for each in (echoes, thinned))
    sample = thinned.cells(grid.cell)
    _require_contrast(sample)
    if cropped.scribbles is not None:
        sample = sample._replace(marks=_nearest_marks(cropped.scribbles, grid, strides, sample))
    couplings = (1.0,) * scan.ndim if independent else _couplings(grid, scan.spacing)
    return Survey(echoes, grid, scan.depth_axis, widths, rawness, couplings, sample, strides)


def _cell(widths: tuple[float, ...], shape: tuple[int, ...], time_axis: int | None) -> tuple:
    sizes = [
        int(np.clip(round(width + 0.1), 1, min(LONGEST_CELL, max(1, length // 8))))
        for width, length in zip(widths, shape, strict=True)
    ]
    if time_axis is not None:
        sizes[time_axis] = 1  # every frame keeps its own labels
    return tuple(sizes)


def firmness(grid: Grid) -> float:
    """The mean coupling.

    Cells of one grain are still a little correlated, and a weak prior would take that for tissue.
    Their coupling is scaled so that β = 1 is just firm enough, in 2D as in 3D.
    """
    return 1.0 if grid.volume == 1 else LONE_CELL / (2 * max(2, sum(n > 1 for n in grid.shape)))


def _couplings(grid: Grid, spacing: tuple[float | None, ...] | None) -> tuple[float, ...]:
    """A boundary costs in proportion to its area, so coupling goes as 1 / the cell's length."""
    couplings = np.ones(len(grid.cell))
    axes = [axis for axis, step in enumerate(spacing or ()) if step and grid.shape[axis] > 1]
    if spacing and axes:
        closeness = np.array([1 / (spacing[axis] or 1) / grid.cell[axis] for axis in axes])
        couplings[axes] = np.maximum(closeness / closeness.mean(), 1 / COUPLING_UNIT)
    return tuple(whole_coupling(firmness(grid) * couplings) / COUPLING_UNIT)


def _strides(grid: Grid) -> tuple[int, ...]:
    most = min(SAMPLE_CELLS, SAMPLE_VOXELS // grid.volume)
    strides = np.ones(len(grid.shape), int)
    while np.prod(kept := -(-np.array(grid.shape) // strides), dtype=float) > most:
        strides[np.argmax(kept / np.sqrt(strides))] += 1
    return tuple(map(int, strides))


def _picked(cells: int, stride: int) -> np.ndarray:
    return np.minimum(np.arange(0, cells, stride) + stride // 2, cells - 1)


def _thinned(array: Array, grid: Grid, strides: tuple[int, ...]) -> np.ndarray:
    """The voxels of every `strides`-th cell."""
    for axis in np.argsort(strides, kind="stable")[::-1]:
        if strides[axis] > 1:
            size = grid.cell[axis]
            voxels = _picked(grid.shape[axis], strides[axis])[:, None] * size + np.arange(size)
            array = array[(slice(None),) * axis + (voxels[voxels < array.shape[axis]],)]
    return np.asarray(array)


def _nearest_marks(
    scribbles: Array, grid: Grid, strides: tuple[int, ...], sample: Cells
) -> np.ndarray:
    """Each scribble on the sampled cell that stands for it, so that no small dab is missed."""
    marks = np.zeros(sample.kind.shape, np.uint8)
    for start, stop in grid.pieces(0, grid.shape[grid.lead], SAMPLE_VOXELS):
        size = grid.cell[grid.lead]
        block = np.asarray(scribbles[grid.along_lead(start * size, stop * size)])
        voxels = np.argwhere(block)
        values = block[tuple(voxels.T)]
        voxels[:, grid.lead] += start * size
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
