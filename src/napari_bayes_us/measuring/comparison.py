"""How far two masks of one scan agree, label by label."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from math import isfinite, nan, prod
from typing import NamedTuple

import numpy as np

from napari_bayes_us.core.boxes import Box, sides, union
from napari_bayes_us.core.budget import require_memory
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.label_boxes import label_boxes
from napari_bayes_us.core.labels import Labels
from napari_bayes_us.core.scan import Scan
from napari_bayes_us.core.threads import serial_blas
from napari_bayes_us.measuring.common_grid import on_common_grid
from napari_bayes_us.measuring.surfaces import midway_depth, surface_distances

RULES = ("midway", "both", "either")


@dataclass(frozen=True)
class LabelAgreement:
    """One label in two masks. The distances are NaN if one mask lacks it.

    Attributes:
        label: Its value in the first mask.
        name: Its name.
        dice: Twice the shared voxels over the sum of both masks', from 0 to 1.
        hausdorff_95: The 95th percentile of the distance from one surface to the other, in
            whichever direction that is larger.
        hausdorff: The largest such distance.
        mean_distance: The mean over the voxels of both surfaces.
        size_a: Its volume or area in the first mask. In a loop, its area summed over the frames.
        size_b: The same in the second.
        unit: Of the distances: "mm", or "pixels" without a calibration.
        size_unit: Of the sizes.
    """

    label: int
    name: str
    dice: float
    hausdorff_95: float
    hausdorff: float
    mean_distance: float
    size_a: float
    size_b: float
    unit: str
    size_unit: str

    @property
    def size_difference(self) -> float:
        """The second mask's size less the first's."""
        return self.size_b - self.size_a

    def row(self) -> dict[str, object]:
        row = asdict(self) | {"size_difference": self.size_difference}
        return {k: None if isinstance(v, float) and not isfinite(v) else v for k, v in row.items()}

    def __str__(self) -> str:
        if not (self.size_a and self.size_b):
            return (
                f"{self.name}: only in the {'first' if self.size_a else 'second'} mask, "
                f"{self.size_a or self.size_b:.4g} {self.size_unit}."
            )
        return (
            f"{self.name}: Dice {self.dice:.3f}, "
            f"95% Hausdorff {self.hausdorff_95:.3g} {self.unit}, "
            f"mean distance {self.mean_distance:.3g} {self.unit}, sizes {self.size_a:.4g} and "
            f"{self.size_b:.4g} {self.size_unit} ({self.size_difference / self.size_a:+.1%})."
        )


class _Segment(NamedTuple):
    layer: Labels
    value: int
    box: Box


class _Pair(NamedTuple):
    """One label's segment in each mask that has it."""

    label: int
    segments: tuple[_Segment | None, _Segment | None]

    @property
    def name(self) -> str:
        named = (each.layer.names.get(each.value) for each in self.segments if each)
        return next(filter(None, named), f"Label {self.label}")

    def masks(self, bytes_per_voxel: int) -> tuple[Box, np.ndarray, np.ndarray]:
        boxes = [each.box for each in self.segments if each]
        box = union(boxes[0], boxes[-1])
        require_memory(bytes_per_voxel * prod(sides(box)), remedy="Crop the masks.")
        a, b = (
            np.asarray(each.layer.labels[box] == each.value) if each else np.zeros(sides(box), bool)
            for each in self.segments
        )
        return box, a, b


@dataclass(frozen=True, eq=False)
class Comparison(Mapping[int, LabelAgreement]):
    """The agreement of two masks, by label value or by name. It is empty if both masks are.

    Attributes:
        a: The first mask, on the grid that they were compared on.
        b: The second, likewise.
        notes: What a reader should know before trusting the numbers.

    Examples:
        >>> import numpy as np
        >>> import napari_bayes_us as bus
        >>> a, b = np.zeros((2, 40, 40), bool)
        >>> a[10:30, 10:20] = b[10:30, 10:24] = True
        >>> int(bus.compare(a, b).consensus().labels[20].sum())
        12
    """

    agreements: tuple[LabelAgreement, ...]
    a: Labels = field(repr=False)
    b: Labels = field(repr=False)
    notes: tuple[str, ...] = ()
    _pairs: tuple[_Pair, ...] = field(default=(), repr=False)

    def __getitem__(self, key: int | str) -> LabelAgreement:
        for each in self.agreements:
            if key in (each.label, each.name):
                return each
        raise KeyError(f"Neither mask has the label {key!r}. They have: {list(self)}.")

    def __iter__(self) -> Iterator[int]:
        return (each.label for each in self.agreements)

    def __len__(self) -> int:
        return len(self.agreements)

    def __str__(self) -> str:
        return "\n".join([*map(str, self.agreements or ["Both masks are empty."]), *self.notes])

    def table(self) -> list[dict[str, object]]:
        """One row per label."""
        return [each.row() | {"notes": " ".join(self.notes)} for each in self.agreements]

    def consensus(self, rule: str = "midway") -> Labels:
        """One mask from the two, with the first one's label values.

        Args:
            rule: "midway" draws each outline halfway between the two, and so drops what only one
                mask has. "both" keeps the voxels that both have, and "either" those that any has.
                Where two labels claim a voxel, it goes to the one that it lies deeper in.
        """
        if rule not in RULES:
            raise InputError(f"rule must be one of {', '.join(RULES)}, not {rule!r}.")
        scan = self.a.scan
        require_memory(8 * prod(scan.shape), remedy="Crop the masks.")
        labels = np.zeros(scan.shape, np.min_scalar_type(max(self, default=0)))
        deepest = np.zeros(scan.shape, np.float32)
        for pair in self._pairs:
            box, a, b = pair.masks(80)
            depth = midway_depth(a, b, scan)
            wanted = {"midway": depth > 0, "both": a & b, "either": a | b}[rule]
            wanted &= (labels[box] == 0) | (depth > deepest[box])
            labels[box][wanted], deepest[box][wanted] = pair.label, depth[wanted]
        return Labels(
            labels,
            scan if self.a.has_image else replace(scan, data=labels),
            {pair.label: pair.name for pair in self._pairs},
            {value: rgb for value, rgb in self.a.colours.items() if value in self},
            notes=[f"The consensus of two masks, by the rule “{rule}”.", *self.notes],
        )


@serial_blas
def compare_masks(a: Labels, b: Labels, label: int | None = None) -> Comparison:
    """Every label of two masks, or only the first one's `label`."""
    a, b, notes = on_common_grid(a, b)
    pairs = tuple(pair for pair in _paired(a, b) if label in (None, pair.label))
    if a.spacing is None:
        notes += ("The masks have no calibration, so distances and sizes are in pixels.",)
    if a.scan.time_axis is not None:
        notes += ("In a loop, distances are within the frames that both masks mark.",)
    return Comparison(tuple(_agreement(pair, a.scan) for pair in pairs), a, b, notes, pairs)


def _segments(mask: Labels) -> dict[object, _Segment]:
    """By the layer's number and the label's value."""
    return {
        (number, value): _Segment(layer, value, box)
        for number, layer in enumerate(mask.layers)
        for value, box in label_boxes(layer.labels).items()
    }


def _by_name(segments: dict[object, _Segment]) -> dict[object, _Segment] | None:
    """None unless each has a name of its own."""
    named: dict[object, _Segment] = {
        each.layer.names.get(each.value, "").strip().casefold(): each for each in segments.values()
    }
    return named if len(named) == len(segments) and "" not in named else None


def _paired(a: Labels, b: Labels) -> list[_Pair]:
    """By name if both masks name every label and share a name, and else by value."""
    first, second = _segments(a), _segments(b)
    named_a, named_b = _by_name(first), _by_name(second)
    legends = [{n.strip().casefold() for x in m.layers for n in x.names.values()} for m in (a, b)]
    if named_a is not None and named_b is not None and legends[0] & legends[1]:
        first, second = named_a, named_b
    pairs: dict[int, _Pair] = {}
    highest = max((each.value for each in (*first.values(), *second.values())), default=0)
    for key, segment in (first | {k: v for k, v in second.items() if k not in first}).items():
        label = segment.value if segment.value not in pairs else max(highest, *pairs) + 1
        pairs[label] = _Pair(label, (first.get(key), second.get(key)))
    return [pairs[label] for label in sorted(pairs)]


def _agreement(pair: _Pair, scan: Scan) -> LabelAgreement:
    _, a, b = pair.masks(8)
    counts = [int(np.count_nonzero(mask)) for mask in (a, b, a & b)]
    directions = surface_distances(a, b, scan)
    both = np.concatenate(directions)
    unit = "pixels" if scan.spacing is None else "mm"
    return LabelAgreement(
        label=pair.label,
        name=pair.name,
        dice=2 * counts[2] / (counts[0] + counts[1]),
        hausdorff_95=max(float(np.percentile(d, 95)) for d in directions) if both.size else nan,
        hausdorff=float(both.max()) if both.size else nan,
        mean_distance=float(both.mean()) if both.size else nan,
        size_a=counts[0] * scan.voxel_size,
        size_b=counts[1] * scan.voxel_size,
        unit=unit,
        size_unit=unit + ("³" if scan.ndim == 3 and scan.time_axis is None else "²"),
    )
