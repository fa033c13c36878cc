"""Evidence from the speckle: each class has a law of amplitudes, which is sampled too."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from napari_bayes_us.core.boxes import Shape
from napari_bayes_us.evidence.codebook import CODES
from napari_bayes_us.evidence.coding import SiteReader, nearest_labels
from napari_bayes_us.evidence.gain import Gain
from napari_bayes_us.evidence.interface import Evidence, Findings, class_order
from napari_bayes_us.evidence.likelihood import LOCATION, Likelihood
from napari_bayes_us.evidence.site_model import NEGLIGIBLE
from napari_bayes_us.evidence.survey import Survey
from napari_bayes_us.potts.lattice import Lattice
from napari_bayes_us.potts.layout import Layout, pack_axes
from napari_bayes_us.potts.plan import Load, Plan

MOVES = 3  # of each parameter per iteration
ACCEPTANCE = 0.44  # the best rate for a random walk in one dimension
SAME_LEVEL, SAME_SIZE = 0.1, 1.3  # nepers, and a ratio: chains this close are in one mode


@dataclass(frozen=True, eq=False)
class Start:
    """A briefly sampled state of the survey's sample."""

    labels: np.ndarray  # 0 outside
    gain: np.ndarray  # coefficients
    parameters: np.ndarray  # (K, 3)
    beta: float
    score: float  # see `SiteModel.score`

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.labels.ravel(), minlength=len(self.parameters) + 1)[1:]


class SpeckleEvidence(Evidence):
    """The codes of levels after one gain, or one for each chain, with chains from `starts`."""

    STATE: ClassVar[tuple[str, ...]] = ("parameters", "steps", "weights")
    weights: np.ndarray

    def __init__(
        self, survey: Survey, likelihood: Likelihood, gains: list[Gain], starts: Sequence[Start],
        scribbled: Sequence[int], class_evidence: dict[int, float],
    ) -> None:  # fmt: skip
        self.survey, self.likelihood, self.fixed = survey, likelihood, scribbled
        self.echoes, self.model, grid = survey.echoes, survey.model, survey.model.grid
        self.start_from(gains, starts)
        self.shift: Shape = (0,) * len(grid.cell)
        self.start_betas = np.array([start.beta for start in starts])
        self.steps = np.full(self.parameters.shape, 1.5)
        layout, couplings = Layout(grid.led(grid.shape)), pack_axes(grid.led(self.model.couplings))
        classes = len(starts[0].parameters)
        self.plan = Plan(layout, couplings, classes, CODES, len(starts), code_sets=len(gains))
        widths, grey = tuple(max(1.0, width) for width in survey.widths), self.echoes.grey
        range_db = grey.range_db if grey else None
        self.findings = Findings(widths, self.gain_db(), range_db, dict(class_evidence))

    def start_from(self, gains: list[Gain], starts: Sequence[Start]) -> None:
        self.gains, self.starts = gains, [self._ordered(start) for start in starts]
        self.parameters = np.stack([start.parameters for start in self.starts])

    def gain_db(self) -> np.ndarray:
        length = self.echoes.values.shape[self.survey.depth_axis]
        return np.mean([gain.decibels(length) for gain in self.gains], axis=0)

    def order(self, parameters: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """How one chain's classes are to be numbered."""
        return class_order(self.levels(parameters), sizes <= NEGLIGIBLE * sizes.sum(), self.fixed)

    def _ordered(self, start: Start) -> Start:
        """Its classes numbered as in the result, so that live labels keep their colours."""
        order = self.order(start.parameters, start.sizes)
        labels = np.r_[0, 1 + np.argsort(order)].astype(np.uint8).take(start.labels)
        return replace(start, labels=labels, parameters=start.parameters[order])

    def start_labels(self, start: int, stop: int) -> np.ndarray:
        sample = self.starts[0].labels
        return nearest_labels(self.model.grid, sample, self.survey.strides, start, stop)

    def reader(self, read_voxels: int) -> SiteReader:
        return SiteReader(
            self.model.grid, self.likelihood.codebook, self.gains,
            [each.labels for each in self.starts], self.survey.strides, read_voxels, self.shift,
        )  # fmt: skip

    def loader(self, read_voxels: int, start: int, stop: int) -> Load:
        return self.reader(read_voxels).loader(self.echoes, start, stop)

    def named(self, parameters: np.ndarray) -> dict[str, np.ndarray]:
        return self.likelihood.named(parameters)

    def levels(self, parameters: np.ndarray) -> np.ndarray:
        return self.likelihood.table.mean_log(parameters)

    def fingerprint(self, lattice: Lattice) -> bytes:
        return lattice.histogram.tobytes()

    def begin(self, lattice: Lattice, rng: np.random.Generator) -> None:
        others = self.parameters[1:]  # which may share a start
        others[..., LOCATION] += 0.05 * rng.standard_normal(others.shape[:2])
        self.weights = self.likelihood.update(self.parameters, lattice, rng).weights

    def update(self, lattice: Lattice, rng: np.random.Generator, done: int, burn_in: int) -> None:
        # Proposals scale with the class's size, which these moves leave alone, so stay symmetric.
        likelihood, shape = self.likelihood, self.steps.shape
        spread = self.steps / np.sqrt(likelihood.tempering * lattice.sizes + 1.0)[..., None]
        moves = MOVES if likelihood.law != "generalised-gamma" else 6 * MOVES  # a long ridge
        jumps = rng.standard_normal((moves, *shape)) * spread
        if done < min(12, burn_in):  # the start may be far off
            likelihood.explore(self.parameters, lattice, rng, (0.1, 0.03, 0.01))
        accepted, _, self.weights = likelihood.update(self.parameters, lattice, rng, jumps)
        if done < burn_in:
            steps = self.steps * np.exp((accepted - ACCEPTANCE) * (2 / (1 + done) ** 0.5))
            self.steps = np.minimum(np.maximum(steps, 1e-3), 30)

    def put_in_order(self, lattice: Lattice) -> None:
        for chain, sizes in enumerate(lattice.sizes):
            order = self.order(self.parameters[chain], sizes)
            if (order != np.arange(len(order))).any():
                lattice.reorder(chain, order)
                for per_class in (self.parameters, self.steps, self.weights.swapaxes(1, 2)):
                    per_class[chain] = per_class[chain, order]

    def align(self, lattice: Lattice, rng: np.random.Generator, betas: np.ndarray) -> np.ndarray:
        """Put every chain's classes in order, and copy the best chain over any in a worse mode."""
        self.put_in_order(lattice)
        sizes, sources = lattice.sizes, np.arange(len(betas))
        sites, few = sizes[0].sum(), sizes[0].sum() * NEGLIGIBLE
        if len(sizes) == 1:
            return sources
        fit = self.likelihood.update(self.parameters, lattice, rng).log_likelihood
        scores = self.model.score(lattice, betas, self.weights, fit)
        best, levels = int(np.argmax(scores)), self.levels(self.parameters)
        padded = sizes + 2 * few + 20
        elsewhere = np.abs(np.log(padded / padded[best])) > np.log(SAME_SIZE)
        elsewhere |= (np.abs(levels - levels[best]) > SAME_LEVEL) & (sizes[best] > 2 * few + 200)
        for worse in np.flatnonzero(elsewhere.any(axis=1) | (scores[best] - scores > sites**0.5)):
            lattice.copy_chain(best, int(worse))
            for state in (self.parameters, self.steps, self.weights, sources):
                state[worse] = state[best]
        return sources
