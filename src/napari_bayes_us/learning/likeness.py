"""Whether a scan is like those that a model was taught with."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from napari_bayes_us.learning.calibration import UNLIKE_DISTANCES
from napari_bayes_us.learning.features import Plane

UNLIKE = "This scan is unlike those that the model was taught with: {}. Check its labels."
SCALE = 1.8  # times larger or smaller than any that was taught


class Look(NamedTuple):
    """A scan in a few numbers.

    Attributes:
        width: Of a square with the area of its planes, in mm; None without a calibration.
        appearance: The means of the network's features, as a unit vector.
    """

    signal: str
    width: float | None
    appearance: np.ndarray

    @classmethod
    def of(cls, plane: Plane) -> Self:
        view = plane.view
        width = float(np.sqrt((view.steps * view.voxels)[1:].prod()))
        *maps, _ = plane.encoding  # where a mass lies says nothing of the scan
        means = np.concatenate([each.mean((0, 1)) / (each.mean() + 1e-9) for each in maps])
        means -= means.mean()
        unit = means / (np.linalg.norm(means) + 1e-9)
        return cls(view.scan.signal, width if view.scan.spacing else None, unit)


def differences(look: Look, taught: Sequence[Look]) -> Iterator[str]:
    """A sentence for each way in which a scan is unlike all those taught."""
    signals = sorted({each.signal for each in taught})
    if look.signal not in signals:
        yield UNLIKE.format(f"its signal is {look.signal}, not {' or '.join(signals)}")
    widths = [each.width for each in taught if each.width]
    if look.width and widths and not min(widths) / SCALE < look.width < max(widths) * SCALE:
        yield UNLIKE.format(
            f"it has another scale, about {look.width:.3g} mm across, not {np.median(widths):.3g}"
        )
    known = np.array([each.appearance for each in taught])
    from_one, least = UNLIKE_DISTANCES
    if 1 - (known @ look.appearance).max() > max(from_one / np.sqrt(len(known)), least):
        yield UNLIKE.format("its appearance differs")
