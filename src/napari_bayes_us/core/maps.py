"""Quantities that have a value at every voxel of a scan."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import Record, require_grid
from napari_bayes_us.core.scan import Array, Scan

MAPS_VERSION = 1
_TITLES = {"alpha": "α", "gamma": "γ", "nakagami_m": "Nakagami m"}


@dataclass(frozen=True, eq=False)
class Map:
    """One quantity on a scan's grid, with its unit. It holds no echoes, unlike a `Scan`.

    Attributes:
        name: The quantity, such as "alpha".
        values: A NumPy or Dask array; NaN where the quantity is unknown.
        scan: The scan that gives the geometry.
        unit: Of `values` and `std`; "1" for a pure number.
        std: The posterior standard deviation of each value, if there is one.
        notes: What a reader should know before trusting it.
        has_image: False where `scan` gives the geometry alone, as for a map from its own file.

    Examples:
        >>> import napari_bayes_us as bus
        >>> alpha = bus.maps(bus.simulate_skin(shape=(120, 160))[0])["alpha"]
        >>> alpha.title, alpha.unit, alpha.values.shape, alpha.std.shape
        ('α', '1', (120, 160), (120, 160))
    """

    name: str
    values: Array = field(repr=False)
    scan: Scan
    unit: str = "1"
    std: Array | None = field(default=None, repr=False)
    notes: tuple[str, ...] = field(default=(), repr=False)
    has_image: bool = field(default=True, repr=False)

    def __post_init__(self) -> None:
        for array in (self.values, self.values if self.std is None else self.std):
            require_grid(array.shape, self.scan, f"values of {self.name}")

    @property
    def title(self) -> str:
        """The quantity and its unit, as for a colour bar."""
        title = _TITLES.get(self.name, self.name)
        return title if self.unit == "1" else f"{title} ({self.unit})"

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(np.asarray(self.values), dtype=dtype, copy=copy)


@dataclass(frozen=True, eq=False)
class Maps(Mapping[str, Map]):
    """The maps of one scan, by name.

    Attributes:
        members: The maps, in order.
        window: The window's side along each axis, in voxels; empty if there was none.
        echoes: How many independent echoes a whole window holds.

    Examples:
        >>> import napari_bayes_us as bus
        >>> list(bus.maps(bus.simulate_skin(shape=(120, 160))[0]))
        ['alpha', 'gamma', 'nakagami_m']
    """

    kind: ClassVar[str] = "maps"  # its name in a stored analysis

    members: tuple[Map, ...]
    window: tuple[int, ...] = ()
    echoes: float | None = None

    def __getitem__(self, name: str) -> Map:
        return {each.name: each for each in self.members}[name]

    def __iter__(self) -> Iterator[str]:
        return (each.name for each in self.members)

    def __len__(self) -> int:
        return len(self.members)

    @property
    def scan(self) -> Scan:
        return self.members[0].scan

    @property
    def has_image(self) -> bool:
        return self.members[0].has_image

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(note for each in self.members for note in each.notes))

    def summary(self) -> str:
        """The window, and the notes."""
        if not self.window:
            return " ".join(self.notes)
        steps = self.scan.steps if self.scan.spacing else [1] * self.scan.ndim
        sides = [n * step for n, step in zip(self.window, steps, strict=True)]
        size = " × ".join(f"{s:.3g}" for axis, s in enumerate(sides) if axis != self.scan.time_axis)
        window = (
            f"The window is {size} {'mm' if self.scan.spacing else 'pixels'}, and holds about "
            f"{self.echoes:.0f} independent echoes."
        )
        return " ".join([window, *self.notes])

    def stored(self) -> tuple[dict[str, Array], Record]:
        """Everything but `scan`, as named arrays and JSON-able values."""
        arrays = {}
        for each in self.members:
            arrays[each.name] = each.values
            if each.std is not None:
                arrays[f"{each.name}_std"] = each.std
        described = [{"name": m.name, "unit": m.unit, "notes": m.notes} for m in self.members]
        values = {"version": MAPS_VERSION, "window": self.window, "echoes": self.echoes}
        return arrays, values | {"maps": described}

    @classmethod
    def restored(
        cls, scan: Scan, arrays: Mapping[str, Array], values: Record, has_image: bool
    ) -> Self:
        """The inverse of `stored`, with the maps that `arrays` has."""
        if values["version"] > MAPS_VERSION:
            raise InputError("A newer napari-bayes-us wrote it. Upgrade the package to open it.")
        members = tuple(
            Map(
                name,
                arrays[name],
                scan,
                m["unit"],
                arrays.get(f"{name}_std"),
                tuple(m["notes"]),
                has_image,
            )
            for m in values["maps"]
            if (name := m["name"]) in arrays
        )
        return cls(members, tuple(values["window"]), values["echoes"])
