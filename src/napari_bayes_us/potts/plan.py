"""What a lattice is built from: one plan, and the sites of any range of planes.

Evidence about a site's class takes one of two forms. A *code* names a row of a table of weights,
which may change from sweep to sweep. *Log odds* are the site's own, and stay as they are.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from napari_bayes_us.potts.layout import Layout

Coupling = Sequence[float | np.ndarray]  # per axis: multiples of β, from each site to the next


class Sites(NamedTuple):
    """Some planes of a lattice.

    Attributes:
        evidence: uint16 codes, which may be (chain, ...), or (K, ...) log odds up to a constant.
        labels: uint8 (chain, ...): where the chains start; 1..K, and 0 outside.
        pinned: The sites that keep their start.
        coupling: Needed where the plan has no `couplings`.
    """

    evidence: np.ndarray
    labels: np.ndarray
    pinned: np.ndarray | None = None
    coupling: Coupling = ()

    def planes(self, start: int, stop: int) -> "Sites":
        cut, coded = slice(start, stop), self.evidence.ndim < self.labels.ndim
        evidence = self.evidence[cut] if coded else self.evidence[:, cut]
        pinned = None if self.pinned is None else self.pinned[cut]
        coupling = [each[cut] if isinstance(each, np.ndarray) else each for each in self.coupling]
        return Sites(evidence, self.labels[:, cut], pinned, coupling)


Load = Callable[[], Sites]  # picklable, so that a cluster's workers read their own planes


@dataclass(frozen=True)
class Plan:
    """What all chunks of a lattice share.

    Attributes:
        couplings: From `pack_axes`, or None where each edge has its own.
        codes: How many there are, or 0 where the sites bring log odds.
    """

    layout: Layout
    couplings: int | None
    classes: int
    codes: int
    chains: int = 1
    kept: int = 0  # the most sweeps that each chain will tally
    code_sets: int = 1  # or one for each chain

    @property
    def tally_dtype(self) -> type[np.unsignedinteger]:
        return np.uint16 if self.chains * self.kept < 2**16 - 1 else np.uint32

    @property
    def state_bytes(self) -> int:
        """Per site, of labels and tallies."""
        return self.chains + (self.classes - 1) * np.dtype(self.tally_dtype).itemsize

    @property
    def evidence_bytes(self) -> int:
        """Per site, of its code, its own weights and its edges."""
        own_weights = 0 if self.codes else 8 + 12 * self.classes
        return 2 * self.code_sets + own_weights + 8 * (self.couplings is None)
