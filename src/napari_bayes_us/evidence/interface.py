"""What the sampler asks of any kind of evidence."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from napari_bayes_us.evidence.echoes import Echoes
from napari_bayes_us.evidence.site_model import SiteModel
from napari_bayes_us.potts.lattice import Lattice
from napari_bayes_us.potts.plan import Load, Plan


class Findings(NamedTuple):
    """What was fitted to the scan as a whole, as `Segmentation` describes it."""

    speckle_size: tuple[float, ...]
    gain_db: np.ndarray
    dynamic_range: float | None
    class_evidence: dict[int, float]


class Evidence(ABC):
    """The sites of a lattice, and the classes' parameters that are sampled along with the labels.

    Planes are those of the lattice, which has the grid's lead axis first.

    Attributes:
        echoes: Says which voxels get a label, and which are scribbled on.
        model: What a site is.
        plan: The lattice that it needs.
        fixed: The classes, counted from 0, whose numbers have a meaning and never change.
        start_betas: Where each chain's β starts.
        parameters: (chain, K, ...) as they are now. They are traced and diagnosed.
        settling: Sweeps that a chain needs after `renew`; 0 where it runs on unbroken.
        weights: (chain, code, K) likelihoods under them; None where the sites bring log odds.
    """

    STATE: ClassVar[tuple[str, ...]] = ("parameters",)  # the arrays that a checkpoint keeps
    echoes: Echoes
    model: SiteModel
    plan: Plan
    fixed: Sequence[int]
    findings: Findings
    start_betas: np.ndarray
    parameters: np.ndarray
    weights: np.ndarray | None = None
    settling: int = 0

    @abstractmethod
    def start_labels(self, start: int, stop: int) -> np.ndarray:
        """Roughly where the first chain will start on some planes, to show meanwhile."""

    @abstractmethod
    def loader(self, read_voxels: int, start: int, stop: int) -> Load:
        """A way to read the sites of some planes, at most about `read_voxels` at once."""

    @abstractmethod
    def begin(self, lattice: Lattice, rng: np.random.Generator) -> None:
        """Get ready for the first sweep of a built lattice."""

    @abstractmethod
    def update(self, lattice: Lattice, rng: np.random.Generator, done: int, burn_in: int) -> None:
        """Move `parameters` and `weights` given the labels, when `done` iterations are over."""

    @abstractmethod
    def named(self, parameters: np.ndarray) -> dict[str, np.ndarray]:
        """Each parameter under the name and in the unit that users know."""

    @abstractmethod
    def fingerprint(self, lattice: Lattice) -> bytes:
        """Tells the lattice, before its first sweep, from that of another scan."""

    def findings_so_far(self) -> Findings:
        return self.findings

    def renew(self, number: int) -> None:
        """Make `loader` give the sites and starts of that round, counted from 0."""
        raise NotImplementedError

    def levels(self, parameters: np.ndarray) -> np.ndarray:
        """Each class's mean log amplitude, which orders those that are not `fixed`."""
        return np.zeros(parameters.shape[:-1])

    def empty(self, voxels: np.ndarray) -> np.ndarray:
        """Which classes of a result with that many voxels are numbered as empty."""
        return voxels == 0

    def align(self, lattice: Lattice, rng: np.random.Generator, betas: np.ndarray) -> np.ndarray:
        """During burn-in, bring the chains into one mode. Returns whose state each has taken."""
        return np.arange(len(betas))


def class_order(levels: np.ndarray, empty: np.ndarray, fixed: Sequence[int]) -> np.ndarray:
    """The classes by rising brightness, empty ones first. `fixed` ones keep their place."""
    order = np.arange(len(levels))
    free = np.setdiff1d(order, fixed)
    order[free] = free[np.lexsort((levels[free], ~empty[free]))]
    return order
