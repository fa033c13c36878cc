"""The search for a start. Gibbs sampling stays in the mode where it begins, so this decides it.

Several clusterings are each sampled briefly on the survey's sample, the gain being refitted to the
labels as they settle, and ranked by their score. In the best, the two closest classes are then
merged, and the freed one is put where the levels fit worst. That finds small lesions.
"""

from collections.abc import Generator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import ndimage

from napari_bayes_us.evidence.codebook import CODES, Codebook
from napari_bayes_us.evidence.echoes import Kind
from napari_bayes_us.evidence.gain import DEGREE, FLAT, Gain, GainModel
from napari_bayes_us.evidence.likelihood import Likelihood, fit_looks
from napari_bayes_us.evidence.speckle_law import SpeckleEvidence, Start
from napari_bayes_us.evidence.survey import Survey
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
        gain = Gain(self.gains.curve(starts[0].gain), self.survey.beam) if self.gains else FLAT
        return SpeckleEvidence(
            self.survey, self.likelihood, gain, starts, self.scribbled, self.class_evidence
        )

    def class_means(self, labels: np.ndarray, gain: np.ndarray, classes: int) -> np.ndarray:
        """Mean level of each class after gain; NaN if it is empty."""
        members, levels = labels[self.usable], self.clusterer.flattened(gain)[self.usable]
        sums, sizes = (np.bincount(members, w, classes + 1)[1:] for w in (levels, None))
        return sums / np.where(sizes, sizes, np.nan)

    def run(self, classes: int, seeds: tuple[Clustering, ...] = ()) -> Search:
        starts: list[Start] = []

        def attempt(clusterings: list[Clustering]) -> Generator[SpeckleEvidence, None, None]:
            for clustering in clusterings:
                starts.append(self.settle(clustering, classes))
                starts.sort(key=lambda start: -start.score)
                yield self.evidence(starts[:1])

        yield from attempt([*self.clusterer.clusterings(classes), *seeds])
        for _ in range(classes):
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
            sizes = np.bincount(labels.ravel(), minlength=classes + 1)[1:][order]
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
        labels, gain = self._numbered(clustering.labels * self.inside, classes), clustering.gain
        means = self.class_means(labels, gain, classes)
        means = np.nan_to_num(means, nan=np.nanmax(means) + 3)
        parameters, betas = self.likelihood.centred_on(means)[None], np.array([1.0])
        refit = partial(self.likelihood.explore, parameters, rng=self.rng, sizes=JUMPS)
        for turn in range(rounds):
            if turn == 0 or self.gains is not None:
                lattice = self._lattice(labels, gain, classes)
            moves = BetaMoves(lattice, *self.model.beta_range, self.rng)
            betas, _ = moves.fit(betas, 1 if turn else 2)
            for _ in range(SWEEPS_PER_ROUND):
                lattice.sweep(refit(lattice).weights, betas, sweep_keys(self.rng, 1))
            labels = lattice.labels()
            if self.gains is not None and turn < rounds - 1:
                gain = self._fit_gain(self.gains, labels)
        moved = refit(lattice)
        if self.model.cool(lattice, moved.weights, self.rng):
            moved = refit(lattice)
        score = self.model.score(lattice, betas, moved.weights, moved.log_likelihood)
        return Start(labels, gain, parameters[0], float(betas[0]), float(score[0]))

    def _fit_gain(self, gains: GainModel, labels: np.ndarray) -> np.ndarray:
        """From the slope within each unbroken stretch of one class along the depth axis.

        Comparing separate layers of one class instead would let the gain mimic the layers.
        """
        axis = self.survey.depth_axis
        every = 1 + labels.size // GAIN_CELLS
        rows = np.broadcast_to(self.clusterer.rows, labels.shape)
        lines, usable, levels, rows = (
            np.moveaxis(each, axis, -1).reshape(-1, labels.shape[axis])[::every]
            for each in (labels, self.usable, self.survey.sample.level, rows)
        )
        stretches = np.cumsum(np.diff(lines, axis=1, prepend=np.uint8(255)) != 0)[usable.ravel()]
        if not stretches.size:
            return np.zeros(DEGREE)
        return gains.fit(rows[usable], stretches, levels[usable], np.ones(len(stretches)))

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

    def _lattice(self, labels: np.ndarray, gain: np.ndarray, classes: int) -> Lattice:
        sample = self.survey.sample
        codes = self.likelihood.codebook.encode(self.clusterer.flattened(gain), sample.kind)
        sites = Sites(codes, labels[None], None if sample.marks is None else sample.marks > 0)
        plan = Plan(Layout(labels.shape), pack_axes(self.model.couplings), classes, CODES)
        return Lattice.of(plan, sites)

    def refined(self, start: Start) -> Start:
        """The winner sampled for longer, with bins and looks fitted to its flattened levels."""
        classes = len(start.parameters)
        if self.gains is not None:
            start = self.settle(Clustering(start.labels, start.gain), classes, 2)
            gain = self._fit_gain(self.gains, start.labels)
            if np.ptp(self.gains.basis @ gain) < 0.06:  # half a decibel: within the fit's error
                gain, self.gains = 0 * gain, None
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
