"""The search for a start. Gibbs sampling stays in the mode where it begins, so this decides it.

Several guesses are each sampled briefly on the survey's sample, the gain being refitted to the
labels as they settle, and ranked by their evidence. The best is then challenged: its two closest
classes are merged, and the freed one is put where the levels fit worst. That finds small lesions.
"""

from collections.abc import Generator
from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial import Legendre
from scipy import ndimage

from napari_bayes_us.potts.chunk import Plan, Sites
from napari_bayes_us.potts.lattice import Chunking, Lattice
from napari_bayes_us.potts.layout import Layout, pack_axes
from napari_bayes_us.segmentation import granularity
from napari_bayes_us.segmentation.cell_noise import cell_evidence, fit_looks
from napari_bayes_us.segmentation.codebook import CODES, Codebook
from napari_bayes_us.segmentation.echoes import Kind
from napari_bayes_us.segmentation.evidence import face_price, log_evidence
from napari_bayes_us.segmentation.gain import DEGREE, GainModel
from napari_bayes_us.segmentation.guesses import Guess, Guesser
from napari_bayes_us.segmentation.likelihood import Likelihood
from napari_bayes_us.segmentation.options import SegmentOptions
from napari_bayes_us.segmentation.survey import Survey

ROUNDS, SWEEPS_PER_ROUND = 3, 5
COOLING = 3
GAIN_CELLS = 45_000


@dataclass(frozen=True, eq=False)
class Start:
    """A briefly sampled state of the survey's sample."""

    labels: np.ndarray  # 0 outside
    gain: np.ndarray
    parameters: np.ndarray  # (K, 3)
    beta: float
    evidence: float


Search = Generator[Start, None, list[Start]]  # yields the best so far; returns all, best first


class Pilot:
    """Runs the search for one survey."""

    def __init__(self, survey: Survey, options: SegmentOptions, rng: np.random.Generator) -> None:
        self.survey, self.rng = survey, rng
        self.independent = options.speckle == "independent"
        depths = survey.sample_depths
        self.gains = None if self.independent or len(depths) < 8 else GainModel(depths)
        self.guesser = Guesser(survey, self.gains)
        self.inside = survey.sample.kind != Kind.OUTSIDE
        sample, known = survey.sample, self.guesser.known
        levels = sample.level[known]
        looks = evidence = 1.0
        if not self.independent:
            broad = self.guesser.smoothed(sample.level, 2 * self.guesser.reach)
            rough = self.guesser.rough()
            looks = fit_looks((sample.level - broad)[known], rough.labels[known])
            flat = np.where(known, self.flattened(rough.gain), np.nan)
            evidence = cell_evidence(survey, flat, rough.labels)
        self.likelihood = Likelihood(
            options.law,
            Codebook.covering(sample, survey.snap if self.gains is None else None),
            looks,
            evidence,
            float(np.quantile(levels[:: 1 + levels.size // 8000], 0.05)),
            float(np.log(survey.echoes.unit)),
        )

    def gain_curve(self, start: Start) -> Legendre:
        """Nepers as a function of the voxel position along the beam."""
        return self.gains.curve(start.gain) if self.gains else Legendre([0])

    def flattened(self, gain: np.ndarray) -> np.ndarray:
        return self.survey.sample.level - self.guesser.gain_at_cells(gain)

    def class_means(self, labels: np.ndarray, gain: np.ndarray, classes: int) -> np.ndarray:
        """Mean level of each class after gain; NaN if it is empty."""
        known = self.guesser.known
        members, levels = labels[known], self.flattened(gain)[known]
        sums, sizes = (np.bincount(members, w, classes + 1)[1:] for w in (levels, None))
        return sums / np.where(sizes, sizes, np.nan)

    def search(self, classes: int, seeds: tuple[Guess, ...] = ()) -> Search:
        starts: list[Start] = []

        def attempt(guesses: list[Guess]) -> Generator[Start, None, None]:
            for guess in guesses:
                starts.append(self.settle(guess, classes))
                starts.sort(key=lambda start: -start.evidence)
                yield starts[0]

        yield from attempt([*self.guesser.guesses(classes), *seeds])
        for _ in range(classes):
            best = starts[0]
            yield from attempt(self.challengers(best))
            if starts[0] is best or np.mean(starts[0].labels == best.labels) > 0.995:
                break
        return starts

    def challengers(self, start: Start) -> list[Guess]:
        classes = len(start.parameters)
        means = self.class_means(start.labels, start.gain, classes)
        labels, freed = start.labels, int(np.argmax(np.isnan(means)))
        if not np.isnan(means[freed]):
            order = np.argsort(means)
            sizes = np.bincount(labels.ravel(), minlength=classes + 1)[1:][order]
            loss = np.diff(means[order]) ** 2 / (1 / sizes[1:] + 1 / sizes[:-1])
            kept, freed = order[np.argmin(loss) :][:2]
            labels = np.where(labels == freed + 1, np.uint8(kept + 1), labels)
        merged = [Guess(labels, start.gain)] if labels is not start.labels and classes > 2 else []
        return merged + self.splits(labels, start.gain, freed + 1, classes)

    def splits(self, labels: np.ndarray, gain: np.ndarray, new: int, classes: int) -> list[Guess]:
        """Class `new` seeded where levels are far below their class's mean, or far above."""
        means = np.nan_to_num(np.r_[0, self.class_means(labels, gain, classes)]).astype(np.float32)
        residual = (self.flattened(gain) - means[labels]) * self.guesser.known
        misfit = self.guesser.smoothed(residual, 1.5 * self.guesser.reach)
        extremes = np.quantile(misfit[self.guesser.known][::3], [0.002, 0.998])
        regions = [misfit < 0.65 * extremes[0], misfit > 0.65 * extremes[1]]
        regions += _odd_region(labels, residual)
        return [Guess(np.where(region, np.uint8(new), labels), gain) for region in regions]

    def settle(self, guess: Guess, classes: int, rounds: int = ROUNDS) -> Start:
        labels, gain = self._numbered(guess.labels * self.inside, classes), guess.gain
        means = self.class_means(labels, gain, classes)
        parameters = self.likelihood.centred_on(np.nan_to_num(means, nan=np.nanmax(means) + 3))[
            None
        ]
        betas = np.array([1.0])
        for turn in range(rounds):
            if turn == 0 or self.gains is not None:
                lattice = self._lattice(labels, gain, classes)
            moves = granularity.BetaMoves(lattice, *self.survey.beta_range, self.rng)
            betas, _ = moves.fit(betas, 1 if turn else 2)
            for _ in range(SWEEPS_PER_ROUND):
                weights = self._refit(parameters, lattice)[1]
                lattice.sweep(weights, betas, granularity.sweep_keys(self.rng, 1), keep=False)
            labels = lattice.labels(0, len(labels))
            if self.gains is not None and turn < rounds - 1:
                gain = self._fit_gain(self.gains, labels)
        fit, weights = self._refit(parameters, lattice)
        if self.survey.grid.volume > 1:  # cooled, so that chance flips do not blur the ranking
            for _ in range(3):
                keys = granularity.sweep_keys(self.rng, 1)
                lattice.sweep(
                    weights**COOLING,
                    np.array([COOLING * face_price(self.survey)]),
                    keys,
                    keep=False,
                )
            fit, weights = self._refit(parameters, lattice)
        evidence = log_evidence(lattice, self.survey, betas, weights, fit)
        return Start(labels, gain, parameters[0], float(betas[0]), float(evidence[0]))

    def _refit(self, parameters: np.ndarray, lattice: Lattice) -> tuple[np.ndarray, np.ndarray]:
        """Moves of many sizes, since nothing is tuned yet."""
        sizes = np.array([0.2, 0.06, 0.02, 0.007])[:, None, None, None]
        jumps = sizes * self.rng.standard_normal((len(sizes), *parameters.shape))
        return self.likelihood.update(parameters, lattice.histogram, jumps, self.rng)[1:]

    def _fit_gain(self, gains: GainModel, labels: np.ndarray) -> np.ndarray:
        """From the slope within each unbroken stretch of one class along a beam line.

        Comparing separate layers of one class instead would let the gain mimic the layers.
        """
        axis = self.survey.depth_axis
        every = 1 + labels.size // GAIN_CELLS
        lines, known, levels = (
            np.moveaxis(each, axis, -1).reshape(-1, labels.shape[axis])[::every]
            for each in (labels, self.guesser.known, self.survey.sample.level)
        )
        stretches = np.cumsum(np.diff(lines, axis=1, prepend=np.uint8(255)) != 0)[known.ravel()]
        if not stretches.size:
            return np.zeros(DEGREE)
        return gains.fit(np.nonzero(known)[1], stretches, levels[known], np.ones(len(stretches)))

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
        codes = self.likelihood.codebook.encode(self.flattened(gain), sample.kind)
        sites = Sites(codes, labels[None], None if sample.marks is None else sample.marks > 0)
        plan = Plan(Layout(labels.shape), pack_axes(self.survey.couplings), classes, CODES, 1)
        lattice = Lattice(plan, lambda *_: lambda: sites, Chunking(plan, 1, 2**62))
        list(lattice.build())
        return lattice

    def refined(self, start: Start) -> Start:
        """The winner sampled for longer, with bins and looks fitted to its flattened levels."""
        classes = len(start.parameters)
        if self.gains is not None:
            start = self.settle(Guess(start.labels, start.gain), classes, 2)
            gain = self._fit_gain(self.gains, start.labels)
            if np.ptp(self.gains.basis @ gain) < 0.06:  # half a decibel: within the fit's error
                gain, self.gains = 0 * gain, None
            start = replace(start, gain=gain)
        if not self.independent:
            sample = self.survey.sample._replace(level=self.flattened(start.gain))
            means = np.r_[0, self.class_means(start.labels, start.gain, classes)]
            known = self.guesser.known
            self.likelihood = replace(
                self.likelihood,
                codebook=Codebook.covering(sample, None if start.gain.any() else self.survey.snap),
                looks=fit_looks((sample.level - means[start.labels])[known], start.labels[known]),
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
