"""The bagged posterior of the cell model: chains that begin afresh in every round.

One chain would keep its first gain, grid and mode, and be sure of whatever follows from them. So
each round moves the grid, and each chain refits the gain and chooses its mode under new bootstrap
weights on blocks of the scan. The runs are independent, and their pooled draws hold that doubt.
"""

from functools import cached_property

import numpy as np

from napari_bayes_us.core.threads import serial_blas
from napari_bayes_us.evidence.calibration import CELLS
from napari_bayes_us.evidence.coding import pooled
from napari_bayes_us.evidence.echoes import Cells
from napari_bayes_us.evidence.interface import Findings
from napari_bayes_us.evidence.site_model import NEGLIGIBLE
from napari_bayes_us.evidence.speckle_law import SpeckleEvidence, Start
from napari_bayes_us.potts.lattice import Lattice
from napari_bayes_us.potts.plan import Load
from napari_bayes_us.segmentation.clustering import Clustering
from napari_bayes_us.segmentation.initialisation import StartSearch
from napari_bayes_us.segmentation.options import SegmentOptions

PLACEMENTS = ((0, 0, 0), (1, 1, 1), (-1, -1, -1), (1, 1, -1), (-1, -1, 1))  # in quarter cells
MINOR = 0.01  # a class with a smaller share of the cells takes whatever number is left
UNLIKE = 100.0  # squared nepers between any tissue and a class that is empty


class BaggedEvidence(SpeckleEvidence):
    """`modes` are what the search found, the best first. A round follows from its number alone."""

    STATE = (*SpeckleEvidence.STATE, "round_gains")

    def __init__(self, search: StartSearch, modes: list[Start], options: SegmentOptions) -> None:
        self.search, self.modes, self.chains = search, modes, options.chains
        self.beta = modes[0].beta if isinstance(options.beta, str) else float(options.beta)
        self.seed = int(search.rng.integers(2**63))
        self.in_sample = max(search.survey.strides) == 1
        self.settling = 4 if self.in_sample else 15  # labels from a sparser sample are blocky
        quarters = (np.array(search.model.grid.cell) + 1) // 4
        self.shifts = [tuple((signs[-len(quarters) :] * quarters).tolist()) for signs in PLACEMENTS]
        self.pooled = {self.shifts[0]: search.survey.sample}
        starts = self._starts(0)
        gains = [search.clusterer.gain(start.gain) for start in starts]
        super().__init__(
            search.survey, search.likelihood, gains, starts, search.scribbled, search.class_evidence
        )
        self.round_gains = self.gain_db()[None]

    def renew(self, number: int) -> None:
        starts = self._starts(number)
        self.start_from([self.search.clusterer.gain(start.gain) for start in starts], starts)
        self.shift = self.shifts[number % len(self.shifts)]
        self.round_gains = np.concatenate([self.round_gains[:number], [self.gain_db()]])

    def findings_so_far(self) -> Findings:
        return self.findings._replace(gain_db=self.round_gains.mean(axis=0))

    def loader(self, read_voxels: int, start: int, stop: int) -> Load:
        reader = self.reader(read_voxels)
        if not self.in_sample:
            return reader.loader(self.echoes, start, stop)
        if self.shift not in self.pooled:  # few enough to keep, so one reading serves every round
            grid, shifts = self.model.grid, sorted({*self.shifts} - {*self.pooled})
            parts = pooled(grid, self.echoes[grid.box], grid.box, grid.box, shifts, read_voxels)
            for shift, *cells in zip(shifts, *(part[2] for part in parts), strict=True):
                self.pooled[shift] = Cells.joined(cells, grid.lead)
        return reader.loader_of(self.pooled[self.shift], start, stop)

    @cached_property
    def _best(self) -> tuple[np.ndarray, np.ndarray]:
        """The best mode's classes in their order: their levels, and which are unused."""
        parameters, sizes = self.modes[0].parameters, self.modes[0].sizes
        order = super().order(parameters, sizes)
        return self.levels(parameters)[order], sizes[order] <= NEGLIGIBLE * sizes.sum()

    def empty(self, voxels: np.ndarray) -> np.ndarray:
        """Specks that pooling has averaged away keep their number, and the tissues theirs."""
        return (voxels == 0) & self._best[1]

    def order(self, parameters: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Matched to the best mode's classes, or a few specks would renumber all the tissues."""
        from scipy.optimize import linear_sum_assignment

        levels, unused = self._best
        cost = np.subtract.outer(levels, self.levels(parameters)) ** 2
        cost[unused] = UNLIKE
        cost *= np.where(sizes > MINOR * sizes.sum(), 1, 1e-3)
        order = np.arange(len(sizes))
        free = np.setdiff1d(order, self.fixed)
        order[free] = free[linear_sum_assignment(cost[np.ix_(free, free)])[1]]
        return order

    def align(self, lattice: Lattice, rng: np.random.Generator, betas: np.ndarray) -> np.ndarray:
        """Chains in different modes are the doubt about the mode, so none is replaced."""
        self.put_in_order(lattice)
        return np.arange(len(betas))

    @cached_property
    def _blocks(self) -> np.ndarray:
        """Each sampled cell's block. Neighbours repeat each other, so they share a weight."""
        places = [np.arange(length) // CELLS.block for length in self.search.inside.shape]
        return np.ravel_multi_index(np.ix_(*places), [each[-1] + 1 for each in places])

    @cached_property
    def _block_scores(self) -> np.ndarray:
        """(mode, block): how each mode's lead over the best is spread over the scan."""
        blocks = self._blocks.ravel()
        scores = np.array([np.bincount(blocks, self.search.shares(m).ravel()) for m in self.modes])
        return scores - scores[0]

    @serial_blas
    def _starts(self, number: int) -> list[Start]:
        search, classes = self.search, len(self.modes[0].parameters)
        search.rng = rng = np.random.default_rng([self.seed, number])
        starts = []
        for _ in range(self.chains):
            drawn = rng.standard_exponential(self._blocks.max() + 1)
            weights = drawn[self._blocks]
            if rng.random() < search.survey.unevenness:
                clustering = search.clusterer.around_trend(classes, weights)
            else:
                scores = [mode.score for mode in self.modes] + self._block_scores @ (drawn - 1)
                mode = self.modes[int(np.argmax(scores))]
                clustering = Clustering(mode.labels, search.fit_gain(mode.labels, weights))
            starts.append(search.resettle(clustering, classes, self.beta, weights))
        return starts
