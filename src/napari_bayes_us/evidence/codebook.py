"""Levels as integer codes, each of which stands for an interval of log amplitude.

The sampler then needs only a table by code and class, and one histogram per class. It uses the
probability of each interval, so binning costs a little precision but adds no bias.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from napari_bayes_us.evidence.echoes import Cells, Kind

BINS = 256
BOUND_STEP = 4  # clipped levels are known only as bounds, which need fewer steps
_BOUNDS = BINS // BOUND_STEP + 1
FIRST_AT_MOST, FIRST_AT_LEAST = BINS, BINS + _BOUNDS
SILENT = FIRST_AT_LEAST + _BOUNDS
UNINFORMED = SILENT + 1
CODES = UNINFORMED + 1


@dataclass(frozen=True, eq=False)
class Codebook:
    """`BINS` equal bins from `low` to `high`. `edges` are where their contents truly end."""

    low: float
    high: float
    edges: np.ndarray

    @classmethod
    def covering(
        cls, cells: Cells, true_edges: Callable[[np.ndarray], np.ndarray] | None = None
    ) -> "Codebook":
        """Bins over nearly all of a sample; the rest are coded as below or above.

        `true_edges` is `SiteModel.bin_edges`, where levels are as the voxels gave them.
        """
        levels = cells.level[cells.kind < Kind.SILENT]
        low, high = map(float, np.quantile(levels[:: 1 + levels.size // 20_000], [2e-4, 1 - 2e-4]))
        margin = max((high - low) / 20, 1e-3)
        # A clipped value must lie just inside the outermost bin's edge to keep its exact meaning.
        low += 1e-4 if (cells.level[cells.kind == Kind.AT_MOST] >= low).any() else -margin
        high -= 1e-4 if (cells.level[cells.kind == Kind.AT_LEAST] <= high).any() else -margin
        edges = np.linspace(low, max(high, low + 1e-3), BINS + 1)
        return cls(low, edges[-1], edges if true_edges is None else true_edges(edges))

    def encode(self, level: np.ndarray, kind: np.ndarray) -> np.ndarray:
        position = np.floor((level - self.low) * float(BINS / (self.high - self.low)))
        bins = np.clip(position, -1, BINS, out=position).astype(np.int16)
        codes = bins.view(np.uint16)
        special = (codes >= BINS) | (kind != np.uint8(Kind.MEASURED))
        bins, kind = bins[special], kind[special]
        codes[special] = np.select(
            [
                kind == Kind.SILENT,
                kind > Kind.SILENT,
                (kind == Kind.AT_MOST) | ((kind == Kind.MEASURED) & (bins < 0)),
            ],
            [SILENT, UNINFORMED, FIRST_AT_MOST + np.minimum(bins, BINS - 1) // BOUND_STEP + 1],
            FIRST_AT_LEAST + np.maximum(bins, 0) // BOUND_STEP,
        )
        return codes
