"""The fitted constants of outlining. All are empirical: none follows from a model of the echoes.

They were set on the patients that training left out, on volumes made from their images, and on
phantoms. `python benchmarks/outline.py calibration` gives the levels of doubt again.
"""

from typing import NamedTuple


class NetworkCalibration(NamedTuple):
    """How the network's log odds are read."""

    # The network draws too small where it is unsure. This many times the shift that would give
    # the best expected Dice, if its probabilities were exact, leaves held-out sizes unbiased.
    lean: float = 2.0
    # The answers for a volume's slices follow their guide, which makes them too sure.
    # This keeps the intervals of volumes under 60% wide; full coverage would take about 0.6.
    volume_tempering: float = 0.8
    # A click in a volume moves the surface this many times its own distance from it, since people
    # click in the middle of an error, and over about this many cells more than that distance.
    click_gain: float = 2.0
    click_width: float = 6.0


NETWORK = NetworkCalibration()

# By model, the probability at which the largest likely outline ends; the smallest ends at one
# minus it. The sizes of the two bound the 90% intervals.
DOUBT = {"network": 0.1, "speckle surface": 0.35}
# The same for lengths. Many errors are local: a volume averages them, a length does not.
LENGTH_DOUBT = {"network": 0.05, "speckle surface": 0.01}
