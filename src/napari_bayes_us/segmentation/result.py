"""What a segmentation returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from napari_bayes_us.core.scan import Array, Scan
from napari_bayes_us.segmentation.diagnostics import Diagnostics
from napari_bayes_us.segmentation.options import SegmentOptions


@dataclass(frozen=True, eq=False)
class Segmentation:
    """Tissue labels with their probabilities.

    Attributes:
        scan: The scan that was segmented.
        labels: uint8 on the scan's grid: 1..K by rising brightness, 0 outside. Scribbled classes
            keep their numbers.
        draws: Parameters after burn-in. "alpha" and "gamma" (or those of another law) have shape
            (chain, draw, K); "beta" has shape (chain, draw). With log odds for evidence there is
            no law, and "size" holds each class's number of voxels.
        options: The settings used, with the seed.
        status: Why the run ended: "converged", "capped", "completed" (the requested
            `iterations`) or "stopped".
        iterations: How many were run, burn-in included.
        rhat: The worst R-hat over the classes, for each name in `draws`.
        ess: The smallest effective sample size, likewise.
        voxels: How many voxels each class has in `labels`.
        speckle_size: The width of a speckle grain per axis, in voxels.
        gain_db: The fitted gain at each index of the depth axis.
        dynamic_range: Decibels from black to white, for a display image.
        class_evidence: With `classes="auto"`, each candidate's log evidence less the best one's.
        restarts: How often a chain in a worse mode was restarted during burn-in.
        scribbles: The marks that pinned voxels to a class.
    """

    scan: Scan
    labels: Array = field(repr=False)
    make_probabilities: Callable[[], Array] = field(repr=False)
    draws: dict[str, np.ndarray] = field(repr=False)
    options: SegmentOptions = field(repr=False)
    status: str
    iterations: int
    rhat: dict[str, float]
    ess: dict[str, float]
    voxels: tuple[int, ...]
    speckle_size: tuple[float, ...]
    gain_db: np.ndarray = field(repr=False)
    dynamic_range: float | None = None
    class_evidence: dict[int, float] = field(default_factory=dict)
    restarts: int = 0
    scribbles: Array | None = field(default=None, repr=False)

    @property
    def classes(self) -> int:
        return len(self.voxels)

    @property
    def converged(self) -> bool:
        return self.status == "converged"

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader should know before trusting the numbers."""
        mixed = Diagnostics(self.rhat, self.ess).converged(with_beta=False)
        if self.converged or (self.status == "completed" and mixed):
            return ()
        return (
            f"The segmentation had not converged after {self.iterations} iterations, "
            "so doubt its labels and intervals.",
        )

    @cached_property
    def probabilities(self) -> Array:
        """float32 of shape (K, *shape), made on first use; 0 outside.

        Voxel by voxel they are posterior frequencies. On cells of speckle they are smoothed and
        corrected by empirical steps, which are calibrated on simulations.
        """
        return self.make_probabilities()

    @property
    def uncertainty(self) -> Array:
        """The probability that each voxel's label is wrong; 0 outside."""
        return (1 - self.probabilities.max(axis=0)) * (self.labels > 0)

    def table(self) -> list[dict[str, float | str]]:
        """One row per class: its size, each parameter's posterior mean and deviation, caveats."""
        rows, notes = [], " ".join((*self.notes, *self.scan.notes))
        for index, voxels in enumerate(self.voxels):
            row: dict[str, float | str] = {"class": index + 1, "voxels": voxels}
            for name, draws in self.draws.items():
                if draws.ndim == 3:
                    values = draws[..., index] if voxels else np.array([np.nan])
                    row |= {name: float(values.mean()), f"{name}_sd": float(values.std())}
            rows.append(row | {"run_status": self.status, "notes": notes})
        return rows

    def summary(self) -> str:
        """A few sentences on how the run ended."""
        ending = {
            "converged": "Converged after {} iterations",
            "capped": "Not converged at the cap of {} iterations",
            "completed": "Ran the {} iterations asked for",
            "stopped": "Stopped after {} iterations",
        }[self.status].format(self.iterations)
        laws = [name for name in self.rhat if name != "beta" and np.isfinite(self.rhat[name])]
        if laws:
            rhat, ess = max(self.rhat[n] for n in laws), min(self.ess[n] for n in laws)
            ending += f" (R-hat {rhat:.2f}, {ess:.0f} effective draws)"
        empty = [f"Class {k} is empty." for k, size in enumerate(self.voxels, 1) if not size]
        return " ".join([f"{ending}.", f"β = {self.draws['beta'].mean():.2f}.", *empty])
