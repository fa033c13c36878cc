"""What has been done on one scan: its segments, and the outline in hand."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import or_
from typing import Any

import numpy as np

from napari_bayes_us.core.boxes import Box
from napari_bayes_us.core.budget import free_memory, require_memory
from napari_bayes_us.core.labels import PALETTE, Colour, Labels, Provenance, distinct
from napari_bayes_us.core.scan import Array, Scan
from napari_bayes_us.core.sparse import Sparse, blank, is_large
from napari_bayes_us.outlining.lesion import Lesion
from napari_bayes_us.study.lesions import standing

BYTES_PER_VOXEL = 16  # labels, marks, an outline with its probability, and their copies


@dataclass(frozen=True, eq=False)
class Draft:
    """The prompts of an outline that has not been accepted.

    Attributes:
        marks: 1 lesion, 2 not lesion.
        start: The accepted lesion that is being corrected, and will be replaced.
        label: The segment that `start` is a part of.
    """

    box: Box | None = None
    marks: Sparse | None = None
    start: Sparse | None = None
    label: int | None = None

    def __post_init__(self) -> None:
        for name in ("marks", "start"):  # any array may be given, and is copied
            if (array := getattr(self, name)) is not None:
                vars(self)[name] = Sparse.of(array)

    def __bool__(self) -> bool:
        return any(part is not None for part in (self.box, self.marks, self.start))


@dataclass(frozen=True)
class Traits:
    """What is known of a segment besides its name and voxels.

    Attributes:
        tag: Its terminology in 3D Slicer.
        reader: Who last accepted it.
    """

    colour: Colour | None = None
    tag: str = ""
    hidden: bool = False
    locked: bool = False
    reader: str = ""


@dataclass(eq=False)
class Work:
    """What has been done on one case.

    Attributes:
        scan: The scan, with any corrected spacing or signal kind.
        labels: Whole numbers on the scan's grid; 0 is background. Each label is a segment.
            They are `Sparse` while a large scan is annotated.
        names: The name of each label.
        outlines: The accepted outlines, which give the measurements their intervals.
        draft: The outline in hand.
        tissues: The labels that are classes of a segmentation, each measured as a whole.
        surface: Lines along the skin, as points in voxels, if a person has corrected it.
        revision: Which saved labels this started from.
        provenance: Of the segmentation that made the `tissues`.
        notes: Its caveats.
        overlaps: Further arrays like `labels`, for segments that overlap those there.
        traits: The colour, lock and reader of each label that has any.
        seconds: The time that a person has spent on it.
    """

    scan: Scan
    labels: Array
    names: dict[int, str] = field(default_factory=dict)
    outlines: list[Lesion] = field(default_factory=list)
    draft: Draft = field(default_factory=Draft)
    tissues: tuple[int, ...] = ()
    surface: list[Any] = field(default_factory=list)
    revision: str | None = None
    provenance: Provenance = field(default_factory=Provenance)
    notes: tuple[str, ...] = ()
    overlaps: list[Array] = field(default_factory=list)
    traits: dict[int, Traits] = field(default_factory=dict)
    seconds: float = 0.0

    @classmethod
    def blank(cls, scan: Scan, sparse: bool = False) -> "Work":
        if not (sparse and is_large(scan.data)):
            require_memory(BYTES_PER_VOXEL * scan.data.size, free_memory(), "Crop the scan.")
        return cls(scan, blank(scan.data, sparse))

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.labels, Sparse)

    @property
    def layers(self) -> list[Array]:
        return [self.labels, *self.overlaps]

    @property
    def has_labels(self) -> bool:
        return any(layer.any() for layer in self.layers)

    @property
    def skin(self) -> np.ndarray | None:
        """The corrected surface, as `measure` takes it."""
        return np.concatenate(self.surface) if self.surface else None

    def name(self, label: int) -> str:
        return self.names.get(label) or f"Label {label}"

    def colour(self, label: int) -> Colour:
        return self.traits_of(label).colour or PALETTE[(label - 1) % len(PALETTE)]

    def traits_of(self, label: int) -> Traits:
        return self.traits.get(label, Traits())

    def set_traits(self, label: int, **changes: Any) -> None:
        self.traits[label] = replace(self.traits_of(label), **changes)

    def voxels(self, label: int) -> Sparse:
        """Where a segment is, in whichever layer."""
        return reduce(or_, (Sparse.of(x).map(lambda block: block == label) for x in self.layers))

    def add_layer(self) -> None:
        zeros = Sparse if self.is_sparse else np.zeros
        self.overlaps.append(zeros(self.labels.shape, self.labels.dtype))

    def drop_empty_layers(self) -> None:
        while self.overlaps and not self.overlaps[-1].any():
            self.overlaps.pop()

    def standing_outlines(self) -> list[Lesion]:
        return standing(self.outlines, self.layers)

    def standing(self) -> "Work":
        """Without the outlines that are kept only for redo."""
        return replace(self, outlines=self.standing_outlines())

    def copy(self, copied: Callable[[Array], Array] = lambda layer: layer.copy()) -> "Work":
        """One that later edits leave alone. It is quickest with layers `copied` by `Sparse.of`."""
        labels, *overlaps = map(copied, self.layers)
        parts: dict[str, Any] = {
            name: getattr(self, name).copy() for name in ("names", "traits", "outlines")
        }
        return replace(self, labels=labels, overlaps=overlaps, **parts)

    def mask(self) -> Labels:
        """The segments with their names and colours, and the caveats of whatever made them."""
        notes = [*self.notes, *(note for lesion in self.outlines for note in lesion.notes)]
        above = [(layer, labels_in(layer)) for layer in self.overlaps]
        elsewhere = {label for _, labels in above for label in labels}
        if elsewhere:
            elsewhere -= labels_in(self.labels)
        first = self._layer(self.labels, {*self.names, *self.traits} - elsewhere)
        overlaps = tuple(self._layer(layer, labels) for layer, labels in above if labels)
        return replace(first, overlaps=overlaps, notes=tuple(notes), provenance=self.provenance)

    def _layer(self, values: Array, labels: set[int]) -> Labels:
        traits = {label: self.traits_of(label) for label in sorted(labels)}
        names = {label: self.names[label] for label in traits if label in self.names}
        if isinstance(values, Sparse):  # or listing them would go through the whole volume
            names |= {label: self.name(label) for label in labels_in(values)}
        return Labels(
            values.lazy() if isinstance(values, Sparse) else values,
            self.scan,
            names,
            {label: each.colour for label, each in traits.items() if each.colour},
            tags={label: each.tag for label, each in traits.items() if each.tag},
            tissues=[each for each in self.tissues if values is self.labels or each in labels],
        )


def labels_in(layer: Array) -> set[int]:
    blocks = (block for _, block in layer.parts()) if isinstance(layer, Sparse) else [layer]
    return {label for block in blocks for label in distinct(block).tolist()} - {0}
