"""The search for a start. Gibbs sampling stays in the mode where it begins, so this decides it.

Several clusterings are each sampled briefly on the survey's sample, the gain being refitted to the
labels as they settle, and ranked by their score. In the best, the two closest classes are then
merged, and the freed one is put where the levels fit worst. That finds small lesions.
"""

from collections.abc import Generator
from dataclasses import replace
from functools import cache, partial

import numpy as np
from scipy import ndimage

from napari_bayes_us.evidence.codebook import CODES, Codebook
from napari_bayes_us.evidence.echoes import Kind
from napari_bayes_us.evidence.gain import DEGREE, GainModel
from napari_bayes_us.evidence.likelihood import Likelihood, fit_looks
from napari_bayes_us.evidence.speckle_law import SpeckleEvidence, Start
from napari_bayes_us.evidence.survey import Survey
from napari_bayes_us.evidence.voxel_model import VoxelModel
from napari_bayes_us.potts.lattice import Lattice, sweep_keys
from napari_bayes_us.potts.layout import Layout, pack_axes
from napari_bayes_us.potts.plan import Plan, Sites
from napari_bayes_us.segmentation.beta_moves import BetaMoves
from napari_bayes_us.segmentation.clustering import Clusterer, Clustering
from napari_bayes_us.segmentation.options import SegmentOptions

ROUNDS, SWEEPS_PER_ROUND = 3, 5
JUMPS = (0.2, 0.06, 0.02, 0.007)  # of the laws' parameters
GAIN_CELLS = 45_000

# Yields the best so far, and returns all starts, best first.
Search = Generator[SpeckleEvidence, None, list[Start]]


class StartSearch:
    """Runs the search for one survey. `scribbled` are the classes with marks, counted from 0."""

    def __init__(
        self, survey: Survey, options: SegmentOptions, scribbled: list[int],
        rng: np.random.Generator,
    ) -> None:  # fmt: skip
        self.survey, self.model, self.scribbled, self.rng = survey, survey.model, scribbled, rng
        self.class_evidence: dict[int, float] = {}
        self.bin_edges = partial(survey.model.bin_edges, survey.echoes)
        self.independent = options.speckle == "independent"
        self.clusterer = Clusterer(survey)
        self.gains, self.usable = self.clusterer.gains, self.clusterer.usable
        self.inside = survey.sample.kind != Kind.OUTSIDE
        sample, usable = survey.sample, self.usable
        levels = sample.level[usable]
        looks = tempering = 1.0
        if not self.independent:
            broad = self.clusterer.smoothed(sample.level, 2 * self.clusterer.blur_width)
            rough = self.clusterer.rough()
            looks = fit_looks((sample.level - broad)[usable], rough.labels[usable])
            flat = np.where(usable, self.clusterer.flattened(rough.gain), np.nan)
            tempering = self.model.tempering(flat, rough.labels)
        self.likelihood = Likelihood(
            options.law,
            Codebook.covering(sample, self.bin_edges if self.gains is None else None),
            looks,
            tempering,
            float(np.quantile(levels[:: 1 + levels.size // 8000], 0.05)),
            float(np.log(survey.echoes.unit)),
        )

    def evidence(self, starts: list[Start]) -> SpeckleEvidence:
        """For one chain from each start, under the first one's gain."""
        gains = [self.clusterer.gain(starts[0].gain)]
        return SpeckleEvidence(
            self.survey, self.likelihood, gains, starts, self.scribbled, self.class_evidence
        )

    def class_means(self, labels: np.ndarray, gain: np.ndarray, classes: int) -> np.ndarray:
        """Mean level of each class after gain; NaN if it is empty."""
        members = (labels * self.usable).ravel().astype(np.intp)
        levels = self.clusterer.flattened(gain).ravel()
        sums, sizes = (np.bincount(members, w, classes + 1)[1:] for w in (levels, None))
        return sums / np.where(sizes, sizes, np.nan)

    def run(self, classes: int, seeds: tuple[Clustering, ...] = ()) -> Search:
        starts: list[Start] = []
        shown = cache(lambda best: self.evidence([best]))

        def attempt(clusterings: list[Clustering]) -> Generator[SpeckleEvidence, None, None]:
            for clustering in clusterings:
                starts.append(self.settle(clustering, classes))
                starts.sort(key=lambda start: -start.score)
                yield shown(starts[0])

        yield from attempt([*self.clusterer.clusterings(classes), *seeds])
        for _ in range(classes if self.survey.unevenness < 1 else 0):
            best = starts[0]
            yield from attempt(self.merges_and_splits(best))
            if starts[0] is best or np.mean(starts[0].labels == best.labels) > 0.995:
                break
        return starts

    def merges_and_splits(self, start: Start) -> list[Clustering]:
        classes = len(start.parameters)
        means = self.class_means(start.labels, start.gain, classes)
        merged, labels, freed = [], start.labels, int(np.argmax(np.isnan(means)))
        if not np.isnan(means[freed]):
            order = np.argsort(means)
            sizes = start.sizes[order]
            loss = np.diff(means[order]) ** 2 / (1 / sizes[1:] + 1 / sizes[:-1])
            kept, freed = order[np.argmin(loss) :][:2]
            labels = np.where(labels == freed + 1, np.uint8(kept + 1), labels)
            merged = [Clustering(labels, start.gain)] if classes > 2 else []
        return merged + self.splits(labels, start.gain, freed + 1, classes)

    def splits(
        self, labels: np.ndarray, gain: np.ndarray, new: int, classes: int
    ) -> list[Clustering]:
        """Class `new` seeded where levels are far below their class's mean, or far above."""
        means = np.nan_to_num(np.r_[0, self.class_means(labels, gain, classes)]).astype(np.float32)
        residual = (self.clusterer.flattened(gain) - means[labels]) * self.usable
        misfit = self.clusterer.smoothed(residual, 1.5 * self.clusterer.blur_width)
        extremes = np.quantile(misfit[self.usable][::3], [0.002, 0.998])
        regions = [misfit < 0.65 * extremes[0], misfit > 0.65 * extremes[1]]
        regions += _odd_region(labels, residual)
        return [Clustering(np.where(region, np.uint8(new), labels), gain) for region in regions]

    def settle(self, clustering: Clustering, classes: int, rounds: int = ROUNDS) -> Start:
        """Sample briefly while β and the gain are refitted, and score the outcome."""
        labels, gain, parameters = self._begun(clustering, classes)
        refit = partial(self.likelihood.explore, parameters, rng=self.rng, sizes=JUMPS)
        has_gain, betas = self.gains is not None or self.survey.unevenness > 0, np.array([1.0])
        for turn in range(rounds):
            if turn == 0 or has_gain:
                lattice = self._lattice(labels, gain, classes)
            moves = BetaMoves(lattice, *self.model.beta_range, self.rng)
            betas, _ = moves.fit(betas, 1 if turn else 2)
            self._sweep(lattice, parameters, betas)
            labels = lattice.labels()
            if has_gain and turn < rounds - 1:
                gain = self.fit_gain(labels)
        moved = refit(lattice)
        if self.model.cool(lattice, moved.weights, self.rng):
            moved = refit(lattice)
        score = self.model.score(lattice, betas, moved.weights, moved.log_likelihood)
        return Start(labels, gain, parameters[0], float(betas[0]), float(score[0]))

    def resettle(
        self, clustering: Clustering, classes: int, beta: float, weights: np.ndarray
    ) -> Start:
        """Likewise with cluster moves, at a given β and under bootstrap `weights`; not scored."""
        labels, gain, parameters = self._begun(clustering, classes)
        for refitted in (False, True):
            gain = self.fit_gain(labels, weights) if refitted else gain
            lattice, betas = self._lattice(labels, gain, classes), np.array([beta])
            tables = self._sweep(lattice, parameters, betas)
            lattice.flip_clusters(tables, betas, sweep_keys(self.rng, 1))
            labels = lattice.labels()
        return Start(labels, gain, parameters[0], beta, np.nan)

    def _begun(self, clustering: Clustering, classes: int) -> tuple[np.ndarray, ...]:
        """Its labels and gain, and one chain's parameters to match."""
        labels, gain = self._numbered(clustering.labels * self.inside, classes), clustering.gain
        means = self.class_means(labels, gain, classes)
        means = np.nan_to_num(means, nan=np.nanmax(means) + 3)
        return labels, gain, self.likelihood.centred_on(means)[None]

    def _sweep(self, lattice: Lattice, parameters: np.ndarray, betas: np.ndarray) -> np.ndarray:
        """A few iterations. Returns the last one's weights."""
        for _ in range(SWEEPS_PER_ROUND):
            tables = self.likelihood.explore(parameters, lattice, self.rng, JUMPS).weights
            lattice.sweep(tables, betas, sweep_keys(self.rng, 1))
        return tables

    def shares(self, start: Start) -> np.ndarray:
        """Each sampled cell's part in the start's score."""
        lattice = self._lattice(start.labels, start.gain, len(start.parameters))
        table = self.likelihood.update(start.parameters[None], lattice, self.rng).weights[0]
        own = table[self._codes(start.gain), np.maximum(start.labels, 1) - 1]
        return self.model.shares(np.log(own), start.labels)

    def fit_gain(self, labels: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """In even tissue from slopes alone; the more uneven, the more from the classes' levels."""
        weights = np.ones(labels.shape) if weights is None else weights
        gain, uneven = self.clusterer.flat.copy(), self.survey.unevenness
        if self.gains is not None and uneven < 1:
            gain[:DEGREE] = (1 - uneven) * self._from_slopes(self.gains, labels, weights)
        return gain + uneven * self.clusterer.between_classes(labels, weights) if uneven else gain

    def _from_slopes(self, gains: GainModel, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """From the slope within each unbroken stretch of one class along the depth axis.

        Comparing separate layers of one class instead would let the gain mimic the layers.
        """
        axis = self.survey.depth_axis
        every = 1 + labels.size // GAIN_CELLS
        rows = np.broadcast_to(self.clusterer.rows, labels.shape)
        lines, usable, levels, rows, weights = (
            np.moveaxis(each, axis, -1).reshape(-1, labels.shape[axis])[::every]
            for each in (labels, self.usable, self.survey.sample.level, rows, weights)
        )
        stretches = np.cumsum(np.diff(lines, axis=1, prepend=np.uint8(255)) != 0)[usable.ravel()]
        if not stretches.size:
            return np.zeros(DEGREE)
        return gains.fit(rows[usable], stretches, levels[usable], weights[usable])

    def _numbered(self, labels: np.ndarray, classes: int) -> np.ndarray:
        """`labels` renumbered to agree with the scribbles as far as they can, and then pinned."""
        marks = self.survey.sample.marks
        if marks is None:
            return labels
        from scipy.optimize import linear_sum_assignment

        overlap = np.zeros((classes + 1, classes + 1))
        np.add.at(overlap, (labels[marks > 0], marks[marks > 0]), 1)
        shares = (overlap / np.maximum(overlap.sum(axis=0), 1))[1:, 1:]
        numbers = np.r_[0, 1 + linear_sum_assignment(shares, maximize=True)[1]].astype(np.uint8)
        return np.where(marks > 0, marks, numbers[labels])

    def _codes(self, gain: np.ndarray) -> np.ndarray:
        levels = self.clusterer.flattened(gain)
        return self.likelihood.codebook.encode(levels, self.survey.sample.kind)

    def _lattice(self, labels: np.ndarray, gain: np.ndarray, classes: int) -> Lattice:
        sample, codes = self.survey.sample, self._codes(gain)
        sites = Sites(codes, labels[None], None if sample.marks is None else sample.marks > 0)
        plan = Plan(Layout(labels.shape), pack_axes(self.model.couplings), classes, CODES)
        return Lattice.of(plan, sites)

    def refined(self, start: Start) -> Start:
        """The winner sampled for longer, with bins and looks fitted to its flattened levels."""
        classes = len(start.parameters)
        if self.gains is not None and isinstance(self.model, VoxelModel):
            start = self.settle(Clustering(start.labels, start.gain), classes, 2)
            gain = self.fit_gain(start.labels)
            if np.ptp(self.gains.basis @ gain) < 0.06:  # half a decibel: within the fit's error
                gain = 0 * gain
            start = replace(start, gain=gain)
        if not self.independent:
            sample = self.survey.sample._replace(level=self.clusterer.flattened(start.gain))
            means = np.r_[0, self.class_means(start.labels, start.gain, classes)]
            usable = self.usable
            self.likelihood = replace(
                self.likelihood,
                codebook=Codebook.covering(sample, None if start.gain.any() else self.bin_edges),
                looks=fit_looks((sample.level - means[start.labels])[usable], start.labels[usable]),
            )
        return start


def _odd_region(labels: np.ndarray, residual: np.ndarray) -> list[np.ndarray]:
    """The connected region, if any, that differs most from the rest of its class."""
    best, odd = 0.0, []
    for label in range(1, int(labels.max()) + 1):
        regions = ndimage.label(labels == label)[0]
        sizes, sums = (np.bincount(regions.ravel(), w)[1:] for w in (None, residual.ravel()))
        if len(sizes) > 1:
            gains = sums**2 / (sizes * (1 - sizes / sizes.sum())) * (sizes >= 8)
            gains[np.argmax(sizes)] = 0
            if gains.max() > best:
                best, odd = gains.max(), [regions == 1 + np.argmax(gains)]
    return odd
