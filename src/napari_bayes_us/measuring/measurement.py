"""The settings of `measure`, and what it returns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from math import floor, isfinite, log10
from typing import TYPE_CHECKING, Any

from napari_bayes_us.core.options import Options, option, shared

if TYPE_CHECKING:
    import numpy as np

TITLES = {
    "volume": "Volume",
    "volume_ml": "Volume",
    "area": "Area",
    "diameter": "Longest diameter",
    "major_diameter": "Major axis",
    "middle_diameter": "Middle axis",
    "minor_diameter": "Minor axis",
    "surface_area": "Surface area",
    "perimeter": "Perimeter",
    "sphericity": "Sphericity",
    "echo_contrast": "Echo contrast",
    "thickness": "Thickness",
    "top_depth": "Depth of the top",
    "deepest_depth": "Deepest point",
    "layer_thickness": "Layer thickness",
    "alpha": "α (tail)",
    "gamma": "γ (brightness)",
    "pieces": "Separate pieces",
    "frame": "Frame",
    "touches_border": "Touches the border",
}
SKIN_FIRST = (
    *("volume", "volume_ml", "area"),
    *("thickness", "top_depth", "deepest_depth", "layer_thickness"),
)
RANGES = {"alpha": (0.3, 2.0), "sphericity": (0.0, 1.0)}
NEARLY_ALL = 0.85  # of a range. A 90% interval that knows only a flat prior spans 0.9 of it.


@dataclass(frozen=True)
class MeasureOptions(Options):
    """Everything that `measure` takes besides arrays."""

    label: int | None = option(
        None, "Label", "Which label to measure. Left out, the command measures them all.",
        kind=int, low=1, advanced=False,
    )  # fmt: skip
    surface: float | None = option(
        None, "Skin surface row", "The first row of skin. Found automatically when left out.",
        kind=float,
    )  # fmt: skip
    memory: str | None = shared("memory")


@dataclass(frozen=True)
class Measurement:
    """One measured quantity.

    Attributes:
        value: The quantity, for the mask as it stands.
        low: The lower end of its 90% interval, or None where there is no interval.
        high: The upper end, likewise.
        unit: "mm", "mm²" or "mm³"; "pixels" and its powers without a calibration; "mL", "dB" or "".
        determined: False where the interval spans nearly all that the quantity can be, so that
            `value` says nothing.
    """

    value: float
    low: float | None = None
    high: float | None = None
    unit: str = ""
    determined: bool = True

    def converted(self, factor: float, unit: str) -> "Measurement":
        low, high = (None if end is None else end * factor for end in (self.low, self.high))
        return replace(self, value=self.value * factor, low=low, high=high, unit=unit)

    def __float__(self) -> float:
        return float(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __str__(self) -> str:
        return self.value_text + f" ({self.interval_text})" * bool(self.interval_text)

    @property
    def value_text(self) -> str:
        if not self.determined:
            return "not determined"
        if isinstance(self.value, bool):
            return "yes" if self.value else "no"
        return f"{self._rounded(self.value)} {self.unit * isfinite(self.value)}".strip()

    @property
    def interval_text(self) -> str:
        if self.low is None or self.high is None or not self.determined:
            return ""
        return f"{self._rounded(self.low)} to {self._rounded(self.high)}"

    def _rounded(self, number: float) -> str:
        """To the decimal place of the value's third significant digit."""
        if not isfinite(number):
            return "unknown"
        if isinstance(self.value, int):
            return str(number)
        return f"{number:.{max(0, 2 - floor(log10(abs(self.value) or 1)))}f}"


@dataclass(frozen=True, eq=False)
class Measurements(Mapping[str, Measurement]):
    """The measurements of one lesion or label, by name.

    A volume has "volume", "volume_ml" (if it is calibrated), "surface_area" and
    "middle_diameter", and an image has "area" and "perimeter". Both have "diameter",
    "major_diameter", "minor_diameter", "sphericity", "echo_contrast", "thickness", "top_depth",
    "deepest_depth", "layer_thickness", "alpha", "gamma", "pieces" and "touches_border".
    A cine loop also has "frame". The depths come first only where there is a skin surface.

    Attributes:
        lines: Where each length was taken: its two ends, in voxel coordinates.
        surface: Points on the skin surface, in voxel coordinates. Moved and passed back as
            `surface`, they correct it.
        surface_source: "found", "given", "top" where the scan starts in tissue, "probe" for a
            fan's face, or "unknown" where there is no surface and so no depth.
        outline_notes: The caveats of the scan and of the labels, which `notes` repeats.
        run_status: How the run that made the labels ended, if it was a segmentation.
        areas: For a cine loop, the area in each frame.
        dynamic_range: The decibels from black to white by which a display image was read.
    """

    quantities: dict[str, Measurement]
    lines: dict[str, "np.ndarray"] = field(repr=False)
    surface: "np.ndarray" = field(repr=False)
    surface_source: str
    outline_notes: tuple[str, ...] = ()
    run_status: str = ""
    areas: tuple[Measurement, ...] = field(default=(), repr=False)
    dynamic_range: float | None = None

    def __post_init__(self) -> None:
        first = SKIN_FIRST if self.surface_source in ("found", "given") else ()
        names = [name for name in (*first, *TITLES) if name in self.quantities]
        ordered = {name: _judged(name, self.quantities[name]) for name in names}
        object.__setattr__(self, "quantities", ordered)

    def __getitem__(self, name: str) -> Measurement:
        if name not in self.quantities:
            raise KeyError(f"{name!r} was not measured. There are: {', '.join(self)}.")
        return self.quantities[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.quantities)

    def __len__(self) -> int:
        return len(self.quantities)

    def row(self) -> dict[str, Any]:
        """One row of a table: `name`, `name_low`, `name_high` and `name_unit` of each quantity."""
        row: dict[str, Any] = {}
        for name in filter(self.__contains__, TITLES):  # the same order for every scan
            each = self[name]
            row[name] = each.value if isfinite(each.value) and each.determined else None
            if isinstance(each.value, float):
                row |= {f"{name}_low": each.low, f"{name}_high": each.high}
            if each.unit:
                row[f"{name}_unit"] = each.unit
        notes = " ".join(self.notes())
        return row | {"surface": self.surface_source, "run_status": self.run_status, "notes": notes}

    def frame_rows(self) -> list[dict[str, Any]]:
        """The area against time, as one row for each frame of a cine loop."""
        return [
            {"frame": frame, "area": x.value, "area_low": x.low, "area_high": x.high}
            | {"area_unit": x.unit}
            for frame, x in enumerate(self.areas)
        ]

    def notes(self) -> list[str]:
        """What a reader should know before trusting the numbers."""
        conditions = {
            "It touches the border of the scan, so it may be larger.": self["touches_border"],
            "Lengths are those of the largest piece.": self["pieces"].value > 1,
            "Part of it lies above the given skin surface.": self["top_depth"].value < 0,
            "No gel was seen, so depths are from the top of the scan.": (
                self.surface_source == "top"
            ),
            "Depths are from the probe's face, along the fan's rays.": (
                self.surface_source == "probe"
            ),
            "The probe's place is unknown, as in a compounded sweep, so there are no depths and "
            "thickness is along the depth axis.": self.surface_source == "unknown",
            "The scan has no calibration, so sizes are in pixels.": self["thickness"].unit != "mm",
            "A painted or edited mask has no intervals.": self["thickness"].low is None,
        }
        if self.dynamic_range is not None and isfinite(self["echo_contrast"].value):
            conditions[f"Echo contrast takes black to white as {self.dynamic_range:.0f} dB."] = True
        return [*self.outline_notes, *(note for note, holds in conditions.items() if holds)]

    def __str__(self) -> str:
        table = [f"{TITLES[name]:<20}{each}" for name, each in self.items()]
        if marked := [(x.value, frame) for frame, x in enumerate(self.areas) if x.value]:
            frame = min(marked)[1]
            table.append(f"{'Smallest area':<20}{self.areas[frame]}, in frame {frame}")
        return "\n".join(table + self.notes())


def _judged(name: str, measured: Measurement) -> Measurement:
    if name not in RANGES or measured.low is None or measured.high is None:
        return measured
    least, most = RANGES[name]
    return replace(measured, determined=measured.high - measured.low < NEARLY_ALL * (most - least))
