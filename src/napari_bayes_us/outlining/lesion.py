"""What `outline` returns."""

from dataclasses import dataclass, field, replace

import numpy as np

from napari_bayes_us.core.scan import Scan


@dataclass(frozen=True, eq=False)
class Lesion:
    """One outlined lesion.

    Attributes:
        scan: The scan that it lies in.
        mask: Boolean, on the scan's grid.
        probability: float32 on the scan's grid: the chance that a voxel is lesion.
        box: The box that was given.
        scribbles: The marks that were given: 1 lesion, 2 not lesion.
        notes: What the user should check about this outline.
        model: What gave the probabilities: "network" or "speckle surface".
    """

    scan: Scan
    mask: np.ndarray = field(repr=False)
    probability: np.ndarray = field(repr=False)
    box: tuple[slice, ...] | None = None
    scribbles: np.ndarray | None = field(default=None, repr=False)
    notes: tuple[str, ...] = ()
    model: str = "network"

    def __post_init__(self) -> None:
        object.__setattr__(self, "notes", tuple(map(str, self.notes)))

    def in_memory(self) -> "Lesion":
        """With NumPy arrays. Those of a large lazy scan are Dask arrays until then."""
        scribbles = None if self.scribbles is None else np.asarray(self.scribbles)
        mask, probability = np.asarray(self.mask), np.asarray(self.probability)
        return replace(self, mask=mask, probability=probability, scribbles=scribbles)
