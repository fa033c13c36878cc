"""Cheap first labels and gains, by k-means on the smoothed levels."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Legendre
from scipy import ndimage

from napari_bayes_us.evidence.echoes import Kind
from napari_bayes_us.evidence.gain import DEGREE, Gain, GainModel
from napari_bayes_us.evidence.shading import regress, reweighting
from napari_bayes_us.evidence.survey import Survey

BINS = 96
TRIAL_SLOPES = (0.0, -0.5, -1.0, 0.5)  # nepers from the middle to the far end
REGRESSED_CELLS = 20_000
ALIKE = 0.96  # clusterings that agree on this share of every class are tried once


class Clustering(NamedTuple):
    labels: np.ndarray  # 1..K everywhere
    gain: np.ndarray  # the coefficients of the gain along the beam, then of the shading


def _cut(levels: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    return sum((levels > cut for cut in cuts), np.ones(levels.shape, np.uint8))


def _binned(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    low, width = values.min(), max(np.ptp(values), 1e-3) / (8 * BINS)
    sums = np.bincount(((values - low) / width).astype(int), weights)
    return low + (np.arange(len(sums)) + 0.5) * width, sums


class Clusterer:
    """Clusterings of a survey's sample. Without a beam, or depth enough, the gain is flat."""

    def __init__(self, survey: Survey) -> None:
        self.survey, sample = survey, survey.sample
        self.usable = sample.kind < Kind.SILENT
        self.depths, self.rows = survey.rows()
        self.gains = GainModel(self.depths) if survey.beam and len(self.depths) >= 8 else None
        self.flat = np.zeros(DEGREE + len(survey.shading.powers))
        self.blur_width = 1.0 if sum(n > 3 for n in sample.level.shape) == 3 else 1.8
        self._coverage: dict[float, np.ndarray] = {}  # the blurred `usable`, by width
        self.smooth = self.smoothed(sample.level, self.blur_width)

    def smoothed(self, values: np.ndarray, blur_width: float) -> np.ndarray:
        blur = partial(ndimage.gaussian_filter, sigma=blur_width, output=np.float32, truncate=2.5)
        if self.usable.all():
            return blur(values)
        if blur_width not in self._coverage:
            self._coverage[blur_width] = np.maximum(blur(self.usable.astype(np.float32)), 1e-6)
        return blur(values * self.usable) / self._coverage[blur_width]

    def gain_at(self, gain: np.ndarray, rows: np.ndarray) -> np.ndarray | np.float32:
        if self.gains is None:
            return np.float32(0)
        return (self.gains.basis @ gain[:DEGREE]).astype(np.float32)[rows]

    def flattened(self, gain: np.ndarray) -> np.ndarray:
        """The sample's levels after a gain."""
        levels = self.survey.sample.level - self.gain_at(gain, self.rows)
        if not gain[DEGREE:].any():
            return levels
        return levels - np.tensordot(gain[DEGREE:].astype(np.float32), self._terms[DEGREE:], 1)

    def gain(self, coefficients: np.ndarray) -> Gain:
        along, across = np.split(coefficients, [DEGREE])
        if self.gains is None:
            return Gain(Legendre([0]), None, self.survey.shading, across)
        return Gain(self.gains.curve(along), self.survey.beam, self.survey.shading, across)

    @cached_property
    def _terms(self) -> np.ndarray:
        """(coefficient, ...): what each adds to the sample's levels."""
        along = [self.gain_at(unit, self.rows) for unit in np.eye(DEGREE)]
        across = self.survey.shading.terms(self.survey.centres())
        return np.stack([np.broadcast_to(term, self.usable.shape) for term in along + across])

    @cached_property
    def _regressed(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The flat indices of enough cells to fit a few coefficients, their terms and levels."""
        cells = np.flatnonzero(self.usable)
        if len(cells) > REGRESSED_CELLS:  # not at equal steps, which could fall in a few columns
            cells = np.sort(np.random.default_rng(0).choice(cells, REGRESSED_CELLS, replace=False))
        terms = self._terms.reshape(len(self.flat), -1)[:, cells]
        return cells, terms, self.survey.sample.level.ravel()[cells]

    def between_classes(self, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The gain and shading under which each class is most nearly level."""
        cells, terms, levels = self._regressed
        return regress(terms, levels, labels.ravel()[cells], weights.ravel()[cells])

    def _trend(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One step towards the fit of least absolute error, and the weights for the next."""
        _, terms, levels = self._regressed
        gain = regress(terms, levels, np.zeros(len(levels), np.uint8), weights)
        return gain, reweighting(levels - gain.astype(np.float32) @ terms)

    @cached_property
    def _robust_weights(self) -> np.ndarray:
        """Under these a fit follows the commonest tissue, without any labels."""
        weights = np.ones(len(self._regressed[0]))
        for _ in range(5):
            weights = self._trend(weights)[1]
        return weights

    def around_trend(self, classes: int, weights: np.ndarray) -> Clustering:
        """Classes of what is darker or brighter than the commonest tissue would be in its place."""
        cells = self._regressed[0]
        weights = weights.ravel()[cells]
        gain = self._trend(weights * self._robust_weights)[0]
        smooth = self.smoothed(self.flattened(gain), self.blur_width)
        values, weights = _binned(smooth.ravel()[cells], weights)
        shares = (np.arange(classes) + 0.5) / classes
        centres = np.quantile(values, shares, weights=weights, method="inverted_cdf")
        if (marks := self.survey.sample.marks) is not None:
            centres = self._toward(marks, smooth, centres)
        for _ in range(10):
            nearest = np.searchsorted((centres[1:] + centres[:-1]) / 2, values)
            sums, sizes = (np.bincount(nearest, w, classes) for w in (weights * values, weights))
            centres = np.sort(np.where(sizes > 0, sums / np.maximum(sizes, 1e-9), centres))
        return Clustering(_cut(smooth, (centres[1:] + centres[:-1]) / 2), gain)

    def rough(self) -> Clustering:
        """Three classes, which is enough to tell boundaries from texture."""
        return next(self._candidates(3))

    def clusterings(self, classes: int) -> list[Clustering]:
        distinct: list[Clustering] = []
        for clustering in self._candidates(classes):
            if not any(self._alike(clustering, other, classes) for other in distinct):
                distinct.append(clustering)
        return distinct

    def _alike(self, one: Clustering, other: Clustering, classes: int) -> bool:
        pairs = one.labels.ravel()[::7].astype(int) * (classes + 1) + other.labels.ravel()[::7]
        table = np.bincount(pairs, minlength=(classes + 1) ** 2).reshape(classes + 1, -1)
        return bool((2 * table.diagonal() >= ALIKE * (table.sum(0) + table.sum(1))).all())

    def _candidates(self, classes: int) -> Iterator[Clustering]:
        if self.survey.unevenness:
            yield self.around_trend(classes, np.ones(self.usable.shape))
        if self.survey.unevenness == 1:
            return
        flat, sample = np.zeros(DEGREE), self.survey.sample
        starts = [flat]
        if self.gains is not None:
            starts = [self.gains.from_steps(self._row_steps)]
            starts += [np.array([slope, 0, 0]) for slope in TRIAL_SLOPES]
        yield from self._cluster(self.smooth, classes, starts)
        for width in self.survey.model.finer_blurs:
            yield from self._cluster(self.smoothed(sample.level, width), classes, starts[:1])
        if sample.marks is not None and (sample.marks[self.usable] > 0).any():
            yield from self._cluster(self.smooth, classes, starts[:2], sample.marks)

    @cached_property
    def _row_steps(self) -> np.ndarray:
        """The median step in smoothed level from each row to the next."""
        axis, rows = self.survey.depth_axis, np.broadcast_to(self.rows, self.smooth.shape)
        steps = np.diff(np.where(self.usable, self.smooth, np.nan), axis=axis)
        deeper = np.diff(rows, axis=axis)
        pairs = (np.abs(deeper) == 1) & np.isfinite(steps)
        steps, upper = (steps * deeper)[pairs], (np.delete(rows, -1, axis) - (deeper < 0))[pairs]
        counts = np.bincount(upper, minlength=len(self.depths) - 1)
        ordered = np.append(steps[np.lexsort((steps, upper))], np.nan)
        return ordered[np.where(counts, np.cumsum(counts) - counts + counts // 2, -1)]

    def _cluster(
        self,
        levels: np.ndarray,
        classes: int,
        gains: list[np.ndarray],
        marks: np.ndarray | None = None,
    ) -> Iterator[Clustering]:
        values = levels[self.usable]
        rows = np.broadcast_to(self.rows, levels.shape)[self.usable] if self.gains else 0
        low, high = np.quantile(values[:: 1 + values.size // 8000], [0.001, 0.999])
        width = max(high - low, 1e-3) / BINS
        bins = np.clip((values - low) / width, 0, BINS - 1).astype(int)
        counts = np.bincount(rows * BINS + bins)
        occupied = np.flatnonzero(counts)
        row, value = occupied // BINS, low + (occupied % BINS + 0.5) * width
        counts = counts[occupied]

        for gain in gains:
            flattened = value - self.gain_at(gain, row)
            shares = (np.arange(classes) + 0.5) / classes
            ends = np.quantile(flattened, [0.004, 0.996], weights=counts, method="inverted_cdf")
            starts = [
                np.quantile(flattened, shares, weights=counts, method="inverted_cdf"),
                ends[0] + shares * (ends[1] - ends[0]),
            ]
            if marks is not None:
                starts = [self._toward(marks, levels - self.gain_at(gain, self.rows), starts[1])]
            for centres in starts:
                cuts, fitted = self._k_means(row, value, counts, centres, gain)
                labels = _cut(levels - self.gain_at(fitted, self.rows), cuts)
                yield Clustering(labels, np.r_[fitted, self.flat[DEGREE:]])

    def _toward(self, marks: np.ndarray, levels: np.ndarray, centres: np.ndarray) -> np.ndarray:
        """`centres` with the level under each scribble in place of the nearest."""
        free, fixed = list(centres), []
        for mark in np.unique(marks[self.usable & (marks > 0)]):
            fixed.append(levels[self.usable & (marks == mark)].mean())
            free.pop(int(np.argmin(np.abs(np.array(free) - fixed[-1]))))
        return np.sort(free + fixed)

    def _k_means(
        self, row: np.ndarray, value: np.ndarray, counts: np.ndarray, centres: np.ndarray,
        gain: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
        """Lloyd's iteration on a histogram of (row, value), refitting the gain as it goes."""
        classes, size = len(centres), len(self.depths) * len(centres)
        offsets = np.zeros(len(self.depths)) if self.gains is None else self.gains.basis @ gain
        for turn in range(10):
            cuts = np.sort(centres[1:] + centres[:-1]) / 2
            place = row * classes + np.searchsorted(cuts, value - offsets[row])
            sizes = np.bincount(place, counts, size).reshape(-1, classes)
            sums = np.bincount(place, counts * value, size).reshape(-1, classes)
            if self.gains is not None and turn > 2 and turn % 2:
                rows, groups = np.nonzero(sizes)
                found = sizes[rows, groups]
                gain = self.gains.fit(rows, groups, sums[rows, groups] / found, found)
                offsets = self.gains.basis @ gain
            total = sizes.sum(axis=0)
            means = (sums.sum(axis=0) - offsets @ sizes) / np.maximum(total, 1)
            centres = np.sort(np.where(total > 0, means, centres))
        return (centres[1:] + centres[:-1]) / 2, gain
