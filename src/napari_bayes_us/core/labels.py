"""Labels on a scan's grid, with their legend and provenance."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.scan import Array, Scan, Spacing, as_array, as_scan, is_lazy

Record: TypeAlias = dict[str, Any]  # what JSON can hold
Colour: TypeAlias = tuple[float, ...]  # red, green and blue, from 0 to 1

# Distinct on a grey image, and for the common kinds of colour blindness.
_PALETTE = (
    "e6550d 56b4e9 f0e442 009e73 cc79a7 0072b2 e69f00 9467bd "
    "a6d854 e7298a 17becf 8c564b fdbf6f 6a3d9a b2e2e2 fb9a99"
)
PALETTE = tuple(tuple(byte / 255 for byte in bytes.fromhex(code)) for code in _PALETTE.split())


@dataclass(frozen=True)
class Provenance:
    """How labels were made. Those that a person painted have an empty one.

    Attributes:
        model: What gave the labels, such as "network".
        model_version: Which release of that model.
        options: The settings of the run, without any path.
        seed: The seed of its random numbers.
        status: How it ended, as `Segmentation.status` tells it.
    """

    model: str = ""
    model_version: str = ""
    options: Record = field(default_factory=dict)
    seed: int | None = None
    status: str = ""


@dataclass(frozen=True, eq=False, init=False)
class Labels:
    """Labels on a scan's grid. Change them with `dataclasses.replace`.

    `load` returns this for a mask file. A `Segmentation` and a `Lesion` are kinds of it, so
    whatever takes labels takes those too.

    Attributes:
        labels: Whole numbers, as a NumPy or Dask array; 0 is the background.
        scan: The scan that gives the geometry. For labels that stand alone, its data are
            the labels themselves.
        names: A name for each label value.
        colours: Red, green and blue from 0 to 1, for each label value.
        overlaps: Further layers on the same grid, for segments that overlap these.
        tags: 3D Slicer's terminology for each label value, kept for writing back.
        tissues: The label values that are classes of tissue. Each is measured as a whole,
            whereas any other label is measured lesion by lesion.
        scribbles: The marks that the labels were made from.
        provenance: The model, options, seed and status of the run that made them.
        notes: What a reader should know before trusting them.

    Raises:
        InputError: The labels are not whole numbers from 0 up, or not of the scan's shape.

    Examples:
        >>> import napari_bayes_us as bus
        >>> scan, truth = bus.simulate_skin(shape=(80, 100))
        >>> labels = bus.Labels(truth, scan, names={1: "lesion"})
        >>> labels.name(1), labels.name(2), labels.spacing == scan.spacing
        ('lesion', 'Label 2', True)
    """

    kind: ClassVar[str] = "mask"  # its name in a stored analysis

    labels: Array = field(repr=False)
    scan: Scan
    names: dict[int, str] = field(default_factory=dict)
    colours: dict[int, Colour] = field(default_factory=dict, repr=False)
    overlaps: tuple["Labels", ...] = field(default=(), repr=False)
    tags: dict[int, str] = field(default_factory=dict, repr=False)
    tissues: tuple[int, ...] = field(default=(), repr=False)
    scribbles: Array | None = field(default=None, repr=False)
    provenance: Provenance = field(default_factory=Provenance, repr=False)
    notes: tuple[str, ...] = field(default=(), repr=False)
    make_probabilities: Callable[[], Array] | None = field(default=None, repr=False)

    def __init__(
        self,
        labels: ArrayLike,
        scan: Scan | None = None,
        names: Mapping[int, str] | None = None,
        colours: Mapping[int, Colour] | None = None,
        overlaps: Iterable["Labels"] = (),
        tags: Mapping[int, str] | None = None,
        notes: Iterable[str] = (),
        *,
        tissues: Iterable[int] = (),
        scribbles: Array | None = None,
        provenance: Provenance | Record | None = None,
        probabilities: Array | None = None,
        make_probabilities: Callable[[], Array] | None = None,
    ) -> None:
        values = whole_numbers(labels)
        scan = Scan(values, "display") if scan is None else as_scan(scan)
        require_grid(values.shape, scan)
        if probabilities is not None:
            require_grid(probabilities.shape[1:], scan, "probabilities of each label")
            make_probabilities = partial(as_array, probabilities)
        if not isinstance(provenance, Provenance):
            provenance = Provenance(**provenance or {})
        vars(self).update(
            labels=values,
            scan=scan,
            names={int(value): str(name) for value, name in (names or {}).items()},
            colours={
                int(value): tuple(map(float, rgb[:3])) for value, rgb in (colours or {}).items()
            },
            overlaps=tuple(overlaps),
            tags={int(value): text for value, text in (tags or {}).items()},
            tissues=tuple(map(int, tissues)),
            scribbles=scribbles,
            provenance=provenance,
            notes=tuple(dict.fromkeys(map(str, notes))),
            make_probabilities=make_probabilities,
        )

    @cached_property
    def probabilities(self) -> Array:
        """Of shape (K, *shape), made on first use; None for labels that have none."""
        return self.make_probabilities and self.make_probabilities()

    def probability_of(self, value: int) -> Array | None:
        """The chance that each voxel has this label. Rows follow `tissues`, or else 1 to K."""
        if self.probabilities is None:
            return None
        rows = self.tissues or range(1, len(self.probabilities) + 1)
        return self.probabilities[rows.index(value)] if value in rows else None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.scan.shape

    @property
    def spacing(self) -> Spacing | None:
        return self.scan.spacing

    @property
    def has_image(self) -> bool:
        return self.scan.data is not self.labels

    @property
    def layers(self) -> tuple["Labels", ...]:
        """These labels, and then those that overlap them."""
        return (self, *self.overlaps)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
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

    def segments(self, label: int | None = None) -> Iterator[tuple["Labels", int]]:
        """The layer and the value of each label that has voxels, or only of `label`."""
        for layer in self.layers:
            for value in layer.listed() if label is None else [label]:
                if value and (layer.labels == value).any():
                    yield layer, value

    def only(self, label: int) -> "Labels":
        """One label by itself."""
        for layer, _ in self.segments(label):
            values = (layer.labels == label) * np.min_scalar_type(label).type(label)
            return replace(
                layer.plain(),
                labels=values,
                scan=layer.scan if layer.has_image else replace(layer.scan, data=values),
                names={label: layer.name(label)},
                colours={label: layer.colour(label)},
                overlaps=(),
                notes=self.notes,
            )
        raise InputError(f"No voxel has the label {label}.")

    def plain(self) -> "Labels":
        """The labels, legend and provenance, without probabilities or whatever else a run adds."""
        return Labels(self.labels, self.scan, overlaps=self.overlaps, **self.record())

    def equals(self, values: Array, label: int | None = None) -> bool:
        """Whether `values` are these labels, or agree with them on where `label` is."""
        if values.shape != self.shape:
            return False
        if is_lazy(values) and is_lazy(self.labels) and values.name == self.labels.name:
            return True  # painting on a Dask array renames it
        if label is None:
            return not (values != self.labels).any()
        return not ((values == label) != (self.labels == label)).any()

    def corrected(self, painted: "Labels") -> "Labels":
        """This result with the labels and legend of `painted`, certain wherever they differ."""
        return painted

    def record(self) -> Record:
        """The legend, provenance and notes as they are stored: keywords of the constructor."""
        kept = {key: getattr(self, key) for key in ("names", "colours", "tags", "tissues", "notes")}
        return kept | {"provenance": asdict(self.provenance)}

    def stored(self) -> tuple[dict[str, Array], Record]:
        """What `plain` leaves out, as named arrays and values."""
        return {"probabilities": self.probabilities, "scribbles": self.scribbles}, {}

    @classmethod
    def restored(cls, plain: "Labels", arrays: dict[str, Array], values: Record) -> Self:
        """The inverse of `stored`."""
        return cls(plain.labels, plain.scan, overlaps=plain.overlaps, **plain.record(), **arrays)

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

    def on(self, scan: Scan) -> "Labels":
        """The mask on the grid of `scan`, placed by patient geometry (nearest voxel).

        Where either has no calibration, the two must have one shape. Labels that have to be
        moved leave their probabilities behind.
        """
        if scan is self.scan:
            return self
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
        if labels is self.labels:
            return replace(self, scan=scan, overlaps=overlaps)
        return Labels(labels, scan, overlaps=overlaps, **self.record())


def require_grid(shape: tuple[int, ...], scan: Scan, what: str = "labels") -> None:
    if tuple(shape) != scan.shape:
        raise InputError(
            f"The {what} have shape {shape}, but the scan has shape {scan.shape}. "
            "Pass the scan that they were drawn on."
        )


def distinct(labels: Array) -> np.ndarray:
    """`numpy.unique` for arrays with long runs, of which only the starts are sorted."""
    if not isinstance(labels, np.ndarray):
        return np.asarray(np.unique(labels))
    flat = labels.ravel("K")
    return np.union1d(flat[:1], flat[1:].take(np.flatnonzero(flat[1:] != flat[:-1])))


def whole_numbers(given: ArrayLike) -> Array:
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
