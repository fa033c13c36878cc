"""The settings of tissue maps."""

from dataclasses import dataclass

from napari_bayes_us.core.options import Options, option, shared


@dataclass(frozen=True)
class MapsOptions(Options):
    """Everything that `maps` takes besides arrays."""

    window: float | None = option(
        None, "Window (mm)",
        "The side of the window in mm, or in pixels without a spacing. A larger one gives surer "
        "and coarser maps. Chosen from the size of the speckle when left out.",
        kind=float, low=0.001, advanced=False,
    )  # fmt: skip
    dynamic_range: float | None = shared("dynamic_range")
    workers: int | None = shared("workers")
    memory: str | None = shared("memory")
