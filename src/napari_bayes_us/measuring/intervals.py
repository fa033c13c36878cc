"""90% intervals of a segmentation's class, from the nested shapes that its probabilities give."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from napari_bayes_us.measuring.echo_levels import Z90
from napari_bayes_us.measuring.measurement import Measurement
from napari_bayes_us.segmentation.result import Segmentation

DEPTHS = ("top_depth", "deepest_depth")
CLASS_DOUBT = 0.1  # the probability at which a class's largest likely shape ends
SHARED_ERROR = 0.5  # how far along that range a whole boundary errs at once, as blur makes it


@dataclass(frozen=True)
class Sampled:
    """The relative deviation of a class's size in the draws, and the grain's length per axis."""

    size_deviation: float
    grain: tuple[float, ...]
    depth_axis: int

    @classmethod
    def of(cls, result: Segmentation, index: int) -> Self:
        deviation = result.size_deviations[index] if result.size_deviations else 0.0
        grain = np.multiply(result.speckle_size, result.scan.steps)
        return cls(deviation, tuple(grain.tolist()), result.scan.depth_axis)

    def interval(self, name: str, spanning: Measurement) -> Measurement:
        """From the range that a measurement spans on the nested shapes.

        Most errors of a boundary cancel in a size, and the draws show what is left. The end of a
        line is uncertain by a grain more, since a narrower lobe leaves no trace.
        """
        value, low, high = spanning.value, spanning.low, spanning.high
        if low is None or high is None:
            return spanning
        if name in ("area", "volume"):
            drawn = value * np.expm1(Z90 * self.size_deviation * np.array([-1, 1]))
            below, above = np.hypot(drawn, SHARED_ERROR * (np.array([low, high]) - value))
            return replace(spanning, low=float(max(value - below, 0)), high=float(value + above))
        if name in ("thickness", *DEPTHS):
            reach = self.grain[self.depth_axis]
        else:
            reach = max(self.grain) if name.endswith("diameter") else 0
        low = max(low - reach, 0 if low >= 0 else -np.inf)
        return replace(spanning, low=low, high=high + reach)
