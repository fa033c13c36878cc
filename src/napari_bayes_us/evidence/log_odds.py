"""Evidence from a classifier, such as a network: log odds that are given for every voxel."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from napari_bayes_us.core.boxes import Box, Shape, whole
from napari_bayes_us.core.cluster import culled
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.scan import Array, Scan
from napari_bayes_us.evidence.echoes import Echoes, pooled_marks
from napari_bayes_us.evidence.grid import Grid, pool
from napari_bayes_us.evidence.interface import Evidence, Findings
from napari_bayes_us.evidence.voxel_model import VoxelModel
from napari_bayes_us.potts.lattice import Lattice
from napari_bayes_us.potts.layout import COUPLING_UNIT, LARGEST_COUPLING, Layout, pack_axes
from napari_bayes_us.potts.plan import Load, Plan, Sites

HASHED_AT_ONCE = 1 << 20  # voxels


@dataclass(frozen=True, eq=False)
class LogOdds:
    """What a classifier says about each voxel of a scan, and about each pair of neighbours.

    Attributes:
        values: (K, *shape), NumPy or Dask: the log probability of each class, up to a constant
            per voxel. Class k + 1 of the result is `values[k]`.
        coupling: Per axis, a number or an array of the scan's shape (the edge from each voxel to
            the next) that multiplies β: 0 to 2.625, rounded to sixteenths. Left out, it is in
            inverse proportion to the spacing.
        cell: Voxels per axis that share one site. `values` and `coupling` then hold one entry for
            each such cell, counted from the scan's first voxel.

    Examples:
        >>> import numpy as np
        >>> import napari_bayes_us as bus
        >>> scan, truth = bus.simulate_skin(0, (60, 80))
        >>> odds = bus.LogOdds(2.0 * np.stack([truth == 1, truth != 1]))
        >>> bus.segment(scan, evidence=odds, iterations=10).classes
        2
    """

    values: Array
    coupling: Sequence[Array] | None = None
    cell: Shape | None = None


class _GivenSites(VoxelModel):
    infers_beta = False  # it only smooths a classifier's labels

    @property
    def blur(self) -> float:
        return 0.8  # cells: enough to hide their corners


class LogOddsEvidence(Evidence):
    """The odds are held fixed, so the chains are judged by the sizes of the classes."""

    def __init__(self, scan: Scan, echoes: Echoes, log_odds: LogOdds, chains: int) -> None:
        cell, classes = log_odds.cell or (1,) * scan.ndim, log_odds.values.shape[0]
        used = zip(echoes.bounding_box(), cell, strict=True)
        grid = Grid(tuple(slice(side.start // n * n, side.stop) for side, n in used), cell)
        shape = Grid(whole(scan.shape), cell).shape
        self.echoes, self.model, self.fixed = (
            echoes,
            _GivenSites(grid, scan.spacing),
            range(classes),
        )
        self.values, given = log_odds.values, log_odds.coupling
        self.coupling: Sequence[Array] = tuple(self.model.couplings if given is None else given)
        shapes = {self.values.shape[1:], *(np.shape(c) for c in self.coupling if np.ndim(c))}
        if shapes != {shape} or len(self.coupling) != scan.ndim:
            raise InputError(
                f"For this scan the log odds must have the shape (classes, *{shape}), and the "
                f"coupling a number or an array of shape {shape} for each of its axes."
            )
        couplings = pack_axes(grid.led(self.coupling))
        self.plan = Plan(Layout(grid.led(grid.shape)), couplings, classes, codes=0, chains=chains)
        self.findings = Findings(
            (1.0,) * scan.ndim, np.zeros(scan.shape[scan.depth_axis]), None, {}
        )
        self.start_betas, self.parameters = np.ones(chains), np.full((chains, classes, 1), np.nan)

    def start_labels(self, start: int, stop: int) -> np.ndarray:
        return self._loader(self.model.grid.voxels(start, stop), 1)().labels[0]

    def loader(self, read_voxels: int, start: int, stop: int) -> Load:
        return self._loader(self.model.grid.voxels(start, stop), self.plan.chains)

    def _loader(self, box: Box, chains: int) -> Load:
        along = zip(box, self.model.grid.cell, strict=True)
        cells = tuple(slice(side.start // n, -(-side.stop // n)) for side, n in along)
        values, echoes = culled(self.values[(slice(None), *cells)]), self.echoes[box].map(culled)
        coupling = [culled(each[cells]) if np.ndim(each) else each for each in self.coupling]
        return partial(_sites, self.model.grid, echoes, LogOdds(values, coupling), chains)

    def begin(self, lattice: Lattice, rng: np.random.Generator) -> None:
        self.update(lattice, rng, 0, 0)

    def update(self, lattice: Lattice, rng: np.random.Generator, done: int, burn_in: int) -> None:
        self.parameters[..., 0] = lattice.sizes

    def named(self, parameters: np.ndarray) -> dict[str, np.ndarray]:
        return {"size": parameters[..., 0] * self.model.grid.volume}

    def fingerprint(self, lattice: Lattice) -> bytes:
        digest = hashlib.sha256()
        for box in self.model.grid.slabs(HASHED_AT_ONCE):
            log_odds, labels, pinned, coupling = self._loader(box, 1)()
            for array in (log_odds, labels, 0 if pinned is None else pinned, *coupling):
                digest.update(np.asarray(array).tobytes())
        return digest.digest()


def _sites(grid: Grid, echoes: Echoes, log_odds: LogOdds, chains: int) -> Sites:
    """The first chain starts at each voxel's likeliest class.

    Each other one favours a class by one nat, so that their sizes start apart, as R-hat assumes.
    """

    def led(array: Array) -> np.ndarray:
        return np.moveaxis(np.asarray(array), grid.lead - len(grid.shape), -len(grid.shape))

    values, inside = led(log_odds.values), led(pool(echoes.inside(), grid.cell, np.logical_or))
    coupling = [led(each) if np.ndim(each) else each for each in grid.led(log_odds.coupling or ())]
    most = LARGEST_COUPLING / COUPLING_UNIT
    if not all(np.all((each >= 0) & (each <= most)) for each in coupling):
        raise InputError(f"Every coupling must be from 0 to {most}. Scale them, and β instead.")
    labels = np.empty((chains, *inside.shape), np.uint8)
    for chain, start in enumerate(labels):
        favoured = (np.arange(len(values)) == (chain - 1) % len(values)) & (chain > 0)
        start[...] = 1 + np.argmax(values.T + favoured, axis=-1).T
    if echoes.scribbles is None:
        return Sites(values, labels * inside, None, coupling)
    marks = led(pooled_marks(np.asarray(echoes.scribbles), grid.cell))
    return Sites(values, np.where(marks > 0, marks, labels) * inside, marks > 0, coupling)
