"""How long a run lasts and how often β moves.

These follow from the options and the size of the lattice alone, never from threads or memory.
"""

from dataclasses import dataclass

import numpy as np

from napari_bayes_us.evidence.site_model import SiteModel
from napari_bayes_us.segmentation.options import SegmentOptions

USUAL_BURN_IN, USUAL_CAP = 60, 1000
ROUND = 10  # kept iterations, after which the chains of the cell model begin afresh
FIRST_CHECK = 50  # kept draws; later checks come a quarter further on each time
SMALL = 300_000  # voxels: few enough to afford a thorough estimate of β
HUGE = 1 << 25  # cells: so many that their tallies may lie on disk


@dataclass(frozen=True)
class Schedule:
    """The lengths of one run, in iterations.

    Attributes:
        most: The last iteration.
        burn_in: Its planned length.
        longest_burn_in: How far it may be prolonged for chains that are still on the move.
        beta_every: Iterations per move of β. Simulating the prior costs about as much as three.
        tally_every: Kept iterations per count of the labels. Successive sweeps differ little.
    """

    most: int
    burn_in: int
    longest_burn_in: int
    beta_every: int
    tally_every: int

    @classmethod
    def of(cls, options: SegmentOptions, model: SiteModel) -> "Schedule":
        sites = np.prod(model.grid.shape)
        small = model.infers_beta and sites <= SMALL
        cap = USUAL_CAP * (3 if small else 1) + (options.burn_in or 0)
        most = options.iterations or options.max_iterations or cap
        if options.burn_in is not None:
            burn_in = longest = options.burn_in
        elif options.iterations:
            burn_in = longest = most // 2
        else:
            usual = USUAL_BURN_IN if model.infers_beta else ROUND
            burn_in, longest = min(most // 2, usual), most // 2
        thinning = min(4, max(1, (most - burn_in) // 4)) if sites > HUGE else 1
        return cls(most, burn_in, longest, 2 if small else 5, thinning)


def check_is_due(kept: int) -> bool:
    check = FIRST_CHECK
    while check < kept:
        check += check // 4
    return kept == check
