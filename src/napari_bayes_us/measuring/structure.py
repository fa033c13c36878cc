"""One label of a lesion, a segmentation, a mask or an array, in the one form that is measured."""

from dataclasses import dataclass, replace
from os import PathLike
from typing import Self

import numpy as np

from napari_bayes_us.core.boxes import Box, with_side
from napari_bayes_us.core.cluster import held
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import Labels, require_grid
from napari_bayes_us.core.layers import held_by, is_instance
from napari_bayes_us.core.maps import Map
from napari_bayes_us.core.scan import Array, Scan, as_array, as_scan
from napari_bayes_us.measuring.extent import Region
from napari_bayes_us.measuring.intervals import CLASS_DOUBT, Sampled
from napari_bayes_us.measuring.measurement import Measurement
from napari_bayes_us.outlining.calibration import DOUBT, LENGTH_DOUBT
from napari_bayes_us.outlining.lesion import Lesion
from napari_bayes_us.segmentation.result import Segmentation


@dataclass(frozen=True, eq=False)
class Structure:
    """The one label that `measure` works on.

    Attributes:
        has_image: False when `scan` gives the geometry alone.
        doubt: The `probability` at which the largest likely shape ends.
        length_doubt: The same for lengths, if it differs.
        sampled: What a segmentation knows besides, for its intervals.
        law: α and γ, where the sampler has drawn them already.
        status: How the run that made the labels ended.
        box: Bounds that hold all of the label, where they are known.
    """

    labels: Array
    label: int
    scan: Scan
    has_image: bool
    doubt: float | None = None
    length_doubt: float | None = None
    probability: Array | None = None
    law: dict[str, Measurement] | None = None
    notes: tuple[str, ...] = ()
    status: str = ""
    box: Box | None = None
    sampled: Sampled | None = None

    def frame(self, index: int) -> Self:
        """One frame of a cine loop."""
        scan, axis = self.scan, self.scan.time_axis or 0
        picked = (*(slice(None),) * axis, index)
        others = [each for each in range(scan.ndim) if each != axis]
        flat = Scan(
            scan.data[picked],
            scan.signal,
            scan.spacing and scan.spacing[:axis] + scan.spacing[axis + 1 :],
            scan.depth_axis - (axis < scan.depth_axis),
            None if scan.affine is None else scan.affine[:, [axis, *others, 3]],
            None if scan.valid is None else scan.valid[picked],
            probe=scan.probe and scan.probe.without(axis),
            aspect=scan.aspect,
        )
        probability = None if self.probability is None else self.probability[picked]
        box = self.box and self.box[:axis] + self.box[axis + 1 :]
        labels = self.labels[picked]
        return replace(self, labels=labels, scan=flat, probability=probability, box=box)

    def turned(self) -> Self:
        """Mirrored along the depth axis. The scan must have a probe."""
        scan, axis = self.scan, self.scan.depth_axis

        def flip(array: Array | None) -> Array | None:
            return None if array is None else np.flip(as_array(array), axis)

        signs = np.where(np.arange(4) == axis + 3 - scan.ndim, -1, 1)
        scan = replace(
            scan,
            data=flip(scan.data),
            valid=flip(scan.valid),
            affine=None if scan.affine is None else scan.affine * signs,
            probe=scan.probe and scan.probe.turned(axis, scan.shape[axis]),
        )
        labels, probability = flip(self.labels), flip(self.probability)
        box, rows = self.box, scan.shape[axis]
        box = box and with_side(box, axis, rows - box[axis].stop, rows - box[axis].start)
        return replace(self, labels=labels, scan=scan, probability=probability, box=box)


def structure_of(
    source: Labels | Array, label: int | None, scan: Scan | Array | None, budget: int
) -> Structure:
    source = held_by(source, scan)
    if isinstance(source, Scan | Map | str | PathLike):
        raise InputError(
            "measure takes a lesion, a segmentation or labels. Outline or segment the scan "
            "first, or open a mask with `load`."
        )
    scan = None if scan is None else as_scan(scan)
    if not isinstance(source, Labels):
        return _of_array(source, label, scan, budget)
    if scan is not None:  # a mask may be cropped or turned, whereas a result keeps its voxels
        source = (
            source.on(scan) if source.make_probabilities is None else replace(source, scan=scan)
        )
    bare = _of_array(source.labels, label, source.scan, budget)
    structure = replace(
        bare,
        has_image=source.has_image,
        notes=tuple(dict.fromkeys((*source.notes, *bare.notes))),
        status=source.provenance.status,
    )
    if isinstance(source, Lesion):
        return replace(
            structure,
            doubt=DOUBT[source.model],
            length_doubt=LENGTH_DOUBT[source.model],
            probability=source.probability,
        )
    if isinstance(source, Segmentation) and bare.label in source.tissues:
        index = source.tissues.index(bare.label)
        law: dict[str, Measurement] = {
            name: _posterior(source.draws[name][..., index])
            for name in ("alpha", "gamma")
            if name in source.draws and source.draws[name].size
        }
        sampled = Sampled.of(source, index)
        probability = source.probability_of(bare.label)
        return replace(
            structure, doubt=CLASS_DOUBT, probability=probability, law=law, sampled=sampled
        )
    return structure


def _of_array(labels: Array, label: int | None, scan: Scan | None, budget: int) -> Structure:
    """Not made into `Labels`, which would read all of a large array just to check it."""
    if not is_instance(labels, "zarr", "Array"):  # read directly: Dask would choose large chunks
        labels = as_array(labels)
    if labels.dtype.kind not in "buif" or labels.ndim not in (2, 3) or 0 in labels.shape:
        raise InputError(
            f"Labels must be a 2D or 3D array of numbers, not {labels.dtype} of shape "
            f"{labels.shape}."
        )
    grid = scan or Scan(labels, "display")
    require_grid(labels.shape, grid)
    if not label:
        labels = held(labels, budget)
        label = _only_label(Region(labels, 0, grid.depth_axis, budget))
    return Structure(labels, label, grid, scan is not None, notes=grid.notes)


def _posterior(draws: np.ndarray) -> Measurement:
    mean, (low, high) = float(draws.mean()), np.quantile(draws, [0.05, 0.95]).tolist()
    return Measurement(mean, min(low, mean), max(high, mean))


def _only_label(region: Region) -> int:
    if region.labels.dtype == bool:
        return 1
    used: set[float] = set()
    for slab in region.slabs(region.everywhere):
        block = np.asarray(region.labels[slab])
        values = block[block != 0]
        used.update(np.unique(values if (values != values[:1]).any() else values[:1]).tolist())
        if any(value % 1 or value < 0 for value in used):
            raise InputError(
                "Labels must be whole numbers from 0 up. Threshold a probability map first."
            )
        if len(used) > 1:
            listed = ", ".join(f"{value:.0f}" for value in sorted(used)[:20])
            raise InputError(f"There are several labels ({listed}). Choose one with `label`.")
    return int(max(used, default=1))
