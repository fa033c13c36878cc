"""The fitted constants of outlining. All are empirical: none follows from a model of the echoes.

They were set on the patients that training left out, on volumes made from their images, and on
simulations. `python benchmarks/outline.py calibration` gives the levels of doubt again.
"""

from typing import NamedTuple


class NetworkCalibration(NamedTuple):
    """How the network's log odds are read."""

    # The network draws too small where it is unsure. This many times the shift that would give
    # the best expected Dice, if its probabilities were exact, leaves held-out sizes unbiased.
    lean: float = 2.0
    # In a volume each round adds that shift again, so a faint outline would keep growing.
    # Past this, it fades to nothing.
    most_volume_lean: float = 0.2
    # The answers for a volume's slices follow their guide, which makes them too sure.
    # This keeps their intervals under 60% wide; to hold 90% of revolved images would take 0.65.
    volume_tempering: float = 0.9
    # In telling the first click from later ones: what each later one counts beside it, and the log
    # odds against a click where the outline was already right. Both were set on held-out
    # patients and simulated walls.
    later_click: float = 0.4
    needless_click: float = 3.0
    # A click in a volume moves the surface this many times its own distance from it, since people
    # click in the middle of an error, and over about this many cells more than that distance.
    click_gain: float = 2.0
    click_width: float = 6.0
    # The user has looked at that part of the surface, so its log odds grow by this factor.
    click_certainty: float = 1.5


NETWORK = NetworkCalibration()

# By model, the probability at which the largest likely outline ends; the smallest ends at one
# minus it. The sizes of the two bound the 90% intervals.
DOUBT = {"network": 0.1, "speckle surface": 0.35}
# The same for lengths. Many errors are local: a volume averages them, a length does not.
LENGTH_DOUBT = {"network": 0.05, "speckle surface": 0.01}
