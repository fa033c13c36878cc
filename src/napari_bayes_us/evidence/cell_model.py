"""The model for real speckle: a site is a cell of about one grain."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_bayes_us.core.boxes import Box, along, within
from napari_bayes_us.evidence.calibration import CELLS
from napari_bayes_us.evidence.site_model import Counts, SiteModel
from napari_bayes_us.potts import LARGEST_BETA
from napari_bayes_us.potts.lattice import Lattice, sweep_keys

TINY = np.finfo(np.float32).tiny


@dataclass(frozen=True)
class CellModel(SiteModel):
    """Its counts come from a tempered posterior. In uniform speckle empirical steps correct them.

    Attributes:
        widths: Of the speckle per axis, in voxels.
        unsmoothed: 1 for speckle as the probe gave it, down to 0 when it has been smoothed away.
        unevenness: As in `Survey`. The corrections fade with it, since they mend uniform speckle.
    """

    widths: tuple[float, ...]
    unsmoothed: float
    unevenness: float

    infers_beta = False
    smallest_region = CELLS.smallest_region
    margin = CELLS.rarity_radius

    def _blend(self, even: float, uneven: float) -> float:
        return even + self.unevenness * (uneven - even)

    @property
    def blur(self) -> float:
        return self._blend(CELLS.blur, CELLS.uneven_blur)

    @property
    def mean_coupling(self) -> float:
        """Cells are still a little correlated, and a weak prior would take that for tissue."""
        return CELLS.lone_cell / (2 * max(2, sum(n > 1 for n in self.grid.shape)))

    @property
    def beta_range(self) -> tuple[float, float]:
        least = self._blend(1, CELLS.uneven_beta)
        most = np.clip(CELLS.strongest_face / self.mean_coupling, 1.1 * least, LARGEST_BETA)
        return least, float(most)

    @property
    def _scored_beta(self) -> float:
        return CELLS.scored_face / self.mean_coupling

    def _log_evidence(
        self, lattice: Lattice, betas: np.ndarray, weights: np.ndarray, log_likelihood: np.ndarray,
        used: np.ndarray,
    ) -> np.ndarray:  # fmt: skip
        """The joint density at a fixed β. True evidence would reward labels that follow speckle."""
        unlike = lattice.total_coupling - lattice.like_coupling()
        return log_likelihood - self._scored_beta * unlike

    def shares(self, log_likelihoods: np.ndarray, labels: np.ndarray) -> np.ndarray:
        shares = log_likelihoods * (labels > 0)
        for axis, coupling in enumerate(self.couplings):
            own, before = (labels[along(axis, side)] for side in (np.s_[1:], np.s_[:-1]))
            unlike = (own != before) & (own > 0) & (before > 0)
            shares[along(axis, np.s_[1:])] -= self._scored_beta * coupling * unlike
        return shares

    def cool(self, lattice: Lattice, weights: np.ndarray, rng: np.random.Generator) -> bool:
        beta = np.array([CELLS.cooling * self._scored_beta])
        for _ in range(3):
            lattice.sweep(weights**CELLS.cooling, beta, sweep_keys(rng, 1))
        return True

    def tempering(self, levels: np.ndarray, labels: np.ndarray) -> float:
        """Below 1, since a cell's neighbours repeat part of what it says."""
        share, grid = 1.0, self.grid
        for width, size, cells in zip(self.widths, grid.cell, grid.shape, strict=True):
            if width:  # the share of the correlation between voxels that stays within a cell
                lags = np.arange(1 - size * cells, size * cells)
                correlation = 0.5 ** ((2 * lags / width) ** 2)
                inner = np.sum(correlation * np.maximum(size - np.abs(lags), 0))
                share *= min(1, CELLS.share_offset * inner / (size * correlation.sum()))
        even = max(float(share) * _texture_share(levels, labels), CELLS.least_tempering)
        return self._blend(even, CELLS.uneven_tempering)

    def weights(self, counts: Counts, sites: Box, levels: np.ndarray) -> np.ndarray:
        wider = tuple(slice(max(0, s.start - self.margin), s.stop + self.margin) for s in sites)
        weights, even = counts(wider).astype(np.float32), 1 - self.unevenness
        # Both the prior and the spreading wear away small and thin regions. Favouring the class
        # that is rare nearby gives that back, and leaves a straight boundary where it is.
        nearby = ndimage.gaussian_filter(
            weights, CELLS.rarity_blur, mode="nearest", radius=self.margin,
            axes=range(1, weights.ndim),
        )  # fmt: skip
        share = nearby / np.maximum(sum(nearby), TINY)
        weights *= (share + np.float32(CELLS.rarity_floor)) ** (-CELLS.rarity_power * even)
        # The probe's blur spreads bright tissue's power into dark, which moves the boundary that
        # the data suggest by a distance in proportion to the contrast. Smoothing on a log scale
        # moves it back.
        rising = np.sort(levels)
        steps = np.minimum(np.diff(rising, prepend=rising[0]), CELLS.largest_contrast)
        contrast = np.interp(levels, rising, np.cumsum(steps)) * self.unsmoothed * even
        bias = np.exp(-CELLS.dark_bias * contrast).astype(np.float32)
        weights *= bias.reshape(-1, *[1] * len(sites))
        return weights[(slice(None), *within(sites, wider))]

    def sharpened(self, weights: np.ndarray) -> np.ndarray:
        if power := self._blend(CELLS.sharpening - 1, 0):
            weights /= np.maximum(weights.max(axis=0), TINY)
            weights *= weights**power  # NumPy squares faster than it cubes
        return weights


def _texture_share(levels: np.ndarray, labels: np.ndarray) -> float:
    """Real tissue is also correlated beyond the speckle: between cells two and three apart."""
    share = 1.0
    for axis in np.flatnonzero(np.array(levels.shape) >= 24):
        along, like = np.moveaxis(levels, axis, 0), np.moveaxis(labels, axis, 0)
        steps = [np.abs(along[lag:] - along[:-lag])[like[lag:] == like[:-lag]] for lag in (2, 3, 5)]
        steps = [each[np.isfinite(each)] for each in steps]
        if steps[2].size >= 200 and steps[2].any():
            variogram = np.array([each.mean() for each in steps]) ** 2
            correlations = 1 - variogram[:2] / variogram[2]
            two, three = np.maximum(correlations - CELLS.negligible_correlation, 0)
            share /= 1 + 2 * (1.5 * two + two + three)  # at a lag of one, speckle hides it
    return float(share)
