"""Labels with their geometry, names and colours."""

from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.scan import Array, Scan, Spacing, as_array

Colour: TypeAlias = tuple[float, ...]  # red, green and blue, from 0 to 1

# Distinct on a grey image, and for the common kinds of colour blindness.
_PALETTE = (
    "e6550d 56b4e9 f0e442 009e73 cc79a7 0072b2 e69f00 9467bd "
    "a6d854 e7298a 17becf 8c564b fdbf6f 6a3d9a b2e2e2 fb9a99"
)
PALETTE = tuple(tuple(byte / 255 for byte in bytes.fromhex(code)) for code in _PALETTE.split())


@dataclass(frozen=True, eq=False, init=False)
class Mask:
    """Labels on a scan's grid: what `load` returns for a mask file.

    Attributes:
        labels: Whole numbers; 0 is the background.
        scan: The scan that gives the geometry. For a mask that stands alone, its data are
            the labels themselves.
        names: A name for each label value.
        colours: Red, green and blue from 0 to 1, for each label value.
        overlaps: Further layers on the same grid, for segments that overlap these.
        tags: 3D Slicer's terminology for each label value, kept for writing back.
        notes: Caveats of the run that made the labels.
    """

    labels: Array = field(repr=False)
    scan: Scan
    names: dict[int, str]
    colours: dict[int, Colour] = field(repr=False)
    overlaps: tuple["Mask", ...] = field(repr=False)
    tags: dict[int, str] = field(repr=False)
    notes: tuple[str, ...] = field(repr=False)

    def __init__(
        self,
        labels: Array,
        scan: Scan | None = None,
        names: dict[int, str] | None = None,
        colours: dict[int, Colour] | None = None,
        overlaps: tuple["Mask", ...] = (),
        tags: dict[int, str] | None = None,
        notes: tuple[str, ...] = (),
    ) -> None:
        labels = whole_numbers(labels)
        if scan is not None and labels.shape != scan.shape:
            raise InputError(
                f"The labels have shape {labels.shape}, but the scan has shape {scan.shape}."
            )
        vars(self).update(
            labels=labels,
            scan=scan or Scan(labels, "display"),
            names={int(value): str(name) for value, name in (names or {}).items()},
            colours={
                int(value): tuple(map(float, rgb[:3])) for value, rgb in (colours or {}).items()
            },
            overlaps=tuple(overlaps),
            tags=dict(tags or {}),
            notes=tuple(notes),
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return self.scan.shape

    @property
    def spacing(self) -> Spacing | None:
        return self.scan.spacing

    @property
    def has_image(self) -> bool:
        return self.scan.data is not self.labels

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(np.asarray(self.labels), dtype=dtype, copy=copy)

    def name(self, value: int) -> str:
        return self.names.get(value) or f"Label {value}"

    def colour(self, value: int) -> Colour:
        return self.colours.get(value) or PALETTE[(value - 1) % len(PALETTE)]

    def values(self) -> list[int]:
        """The label values that are named or in use, without the background."""
        return sorted({*map(int, distinct(self.labels)), *self.names} - {0})

    def listed(self) -> list[int]:
        """`values`, except that lazy labels with names are not computed just to list them."""
        if self.names and not isinstance(self.labels, np.ndarray):
            return sorted(self.names.keys() - {0})
        return self.values()

    def _shares_space(self, scan: Scan) -> bool:
        if scan.spacing is None:  # other programs give such a scan steps of 1, and may crop in them
            is_crop = _squeezed(self.shape) != _squeezed(scan.shape)
            return is_crop and self.spacing is not None and set(self.scan.steps) == {1.0}
        return self.spacing is not None

    def matches(self, scan: Scan) -> bool:
        """Whether every voxel of the mask is a voxel of `scan`, though it may be cropped."""
        if not self._shares_space(scan):
            return _squeezed(self.shape) == _squeezed(scan.shape)
        return self._lies_on(self._placement(scan), scan.shape)

    def _placement(self, scan: Scan) -> np.ndarray:
        """The scan's affine in the mask's space, which may be the second one of a NIfTI file."""
        if scan.file_grid.to_aligned is not None:
            aligned = scan.file_grid.to_aligned @ scan.to_patient
            if self._lies_on(aligned, scan.shape) and not self._lies_on(
                scan.to_patient, scan.shape
            ):
                return aligned
        return scan.to_patient

    def _lies_on(self, affine: np.ndarray, shape: tuple[int, ...]) -> bool:
        matrix = np.linalg.solve(affine, self.scan.to_patient)
        corners = np.array(list(np.ndindex(2, 2, 2))) * (np.array(_solid(self.shape)) - 1)
        places = corners @ matrix[:3, :3].T + matrix[:3, 3]
        whole = np.round(places)
        inside = (whole >= 0).all() and (whole < _solid(shape)).all()
        same_size = np.prod(np.ptp(whole, axis=0) + 1) == np.prod(self.shape)
        return bool(inside and same_size and np.abs(places - whole).max() < 0.05)

    def on(self, scan: Scan) -> "Mask":
        """The mask on the grid of `scan`, placed by patient geometry (nearest voxel).

        Where either has no calibration, the two must have one shape.
        """
        if self._shares_space(scan):
            if self.shape == scan.shape and not self.matches(scan):
                raise InputError(
                    "The mask has the scan's shape, but another spacing or origin. Give both the "
                    "same spacing, or pass the bare labels if their voxels correspond."
                )
            matrix = np.linalg.solve(self.scan.to_patient, self._placement(scan))
            labels = regrid(self.labels, matrix, scan.shape)
            if labels is not self.labels and not labels.any() and self.labels.any():
                raise InputError(
                    "The mask lies outside the scan in patient space. Check that they belong "
                    "together and have the same spacing."
                )
        elif self.matches(scan):
            labels = self.labels.reshape(scan.shape)
        else:
            raise InputError(
                f"The mask has shape {self.shape} and the scan {scan.shape}, and there is no "
                "calibration to place one on the other. Check that they belong together."
            )
        overlaps = tuple(layer.on(scan) for layer in self.overlaps)
        return replace(self, labels=labels, scan=scan, overlaps=overlaps)


def distinct(labels: Array) -> np.ndarray:
    """`numpy.unique` for arrays with long runs, of which only the starts are sorted."""
    if not isinstance(labels, np.ndarray):
        return np.asarray(np.unique(labels))
    flat = labels.ravel("K")
    return np.union1d(flat[:1], flat[1:].take(np.flatnonzero(flat[1:] != flat[:-1])))


def whole_numbers(given: Any) -> Array:
    """`given` as an array of label values."""
    labels = as_array(given)
    if labels.dtype == bool:
        return labels.view(np.uint8)
    if labels.dtype.kind == "u" and labels.dtype.itemsize <= 2 and labels.dtype.isnative:
        return labels
    if labels.dtype.kind in "uif" and labels.size:
        low, high = float(labels.min()), float(labels.max())
        if low >= 0 and high < 2**32 and (labels.dtype.kind != "f" or not (labels % 1).any()):
            return labels.astype(np.min_scalar_type(int(high)))
    raise InputError("Labels must be whole numbers from 0 up, and these are not.")


def regrid(labels: Array, matrix: np.ndarray, shape: tuple[int, ...]) -> Array:
    """`labels` on a grid of `shape`; the 4×4 `matrix` takes that grid's indices to theirs."""
    drift = np.abs(matrix - np.eye(4)) @ (*(np.array(_solid(shape)) - 1), 1)
    if _solid(labels.shape) == _solid(shape) and drift.max() < 0.5:
        return labels if labels.shape == shape else labels.reshape(shape)
    from scipy.ndimage import affine_transform

    solid = np.asarray(labels).reshape(_solid(labels.shape))
    moved = affine_transform(
        solid, matrix, output_shape=_solid(shape), order=0, mode="grid-constant"
    )
    return moved.reshape(shape)


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [side for side in shape if side > 1]


def _solid(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (1, *shape)[-3:]
