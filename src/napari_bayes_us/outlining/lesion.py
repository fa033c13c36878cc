"""What `outline` returns."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from napari_bayes_us.core.boxes import Box
from napari_bayes_us.core.labels import Labels, Record
from napari_bayes_us.core.scan import Array, Scan, as_array, is_lazy


@dataclass(frozen=True, eq=False, init=False, kw_only=True)
class Lesion(Labels):
    """One outlined lesion: `Labels` whose only label is 1.

    Attributes:
        scan: The scan that it lies in.
        mask: Boolean, on the scan's grid. It is a Dask array for a large lazy scan.
        probability: float32 on the scan's grid: the chance that a voxel is lesion.
        box: The box that was given.
        scribbles: The marks that were given: 1 lesion, 2 not lesion.
        notes: What the user should check about this outline.
        model: What gave the probabilities: "network" or "speckle surface".

    Examples:
        Another tool's probability map gets intervals from `measure` in this way.

        >>> import napari_bayes_us as bus
        >>> scan, truth = bus.simulate_skin(shape=(80, 100))
        >>> chance = 0.95 * (truth == 1)
        >>> bus.Lesion(scan, chance > 0.5, chance).names
        {1: 'Lesion'}
    """

    kind: ClassVar[str] = "lesion"

    labels: Array = field(init=False, repr=False)
    make_probabilities: partial[Array] = field(init=False, repr=False)
    mask: Array = field(repr=False)
    probability: Array = field(repr=False)
    box: Box | None
    model: str

    def __init__(
        self,
        scan: Scan,
        mask: Array,
        probability: Array,
        box: Box | None = None,
        scribbles: Array | None = None,
        notes: Iterable[str] = (),
        model: str = "network",
        **legend: Any,
    ) -> None:
        mask, probability = as_array(mask).astype(bool, copy=False), as_array(probability)
        super().__init__(
            mask, scan, notes=notes, scribbles=scribbles, probabilities=probability[None], **legend
        )
        vars(self).update(
            mask=mask,
            probability=probability,
            box=box,
            model=model,
            names={1: "Lesion"} | self.names,
            provenance=replace(self.provenance, model=model),
        )

    def in_memory(self) -> "Lesion":
        """With NumPy arrays. Those of a large lazy scan are Dask arrays until then."""
        scribbles = None if self.scribbles is None else np.asarray(self.scribbles)
        mask, probability = np.asarray(self.mask), np.asarray(self.probability)
        return replace(self, mask=mask, probability=probability, scribbles=scribbles)

    def corrected(self, painted: Labels) -> Labels:
        after = painted.labels
        lesion = replace(self, scan=painted.scan, names=painted.names, colours=painted.colours)
        if self.equals(after):
            return lesion
        if after.max() > 1:
            return painted
        chance: Array = np.where(after != self.labels, after, self.probability)
        return replace(lesion, mask=after, probability=chance.astype(np.float32))

    def stored(self) -> tuple[dict[str, Array], Record]:
        box = self.box and [[side.start, side.stop] for side in self.box]
        arrays = {"probabilities": self.probability, "scribbles": self.scribbles}
        return arrays, {"box": box, "notes": self.notes, "model": self.model}

    @classmethod
    def restored(cls, plain: Labels, arrays: dict[str, Array], values: Record) -> Self:
        chance, scribbles = arrays["probabilities"], arrays.get("scribbles")
        chance = chance if is_lazy(plain.labels) else np.asarray(chance)
        box = values["box"] and tuple(slice(*side) for side in values["box"])
        keywords: Record = plain.record() | values | {"box": box, "overlaps": plain.overlaps}
        return cls(plain.scan, plain.labels, chance, scribbles=scribbles, **keywords)
