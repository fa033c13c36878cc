"""The constants of the cell model that do not follow from theory.

No script fits them. They were chosen by hand on the phantoms and, for uneven tissue, on the
development cases of `benchmarks/real_scans.py`. That and `accuracy.py` measure what a change does.
"""

from typing import NamedTuple


class CellCalibration(NamedTuple):
    # The speckle's spread, as a share of what it has before any smoothing.
    unsmoothed_spread: float = 0.85  # from here up it is as the probe gave it
    despeckled_spread: float = 0.45  # below this its width is a filter's, or anatomy
    despeckled_width: float = 4.0  # voxels: the most that such a width counts for
    enlarged_width: float = 12.0  # pixels: a picture with wider grains has been interpolated

    # Uneven tissue.
    uneven_ratios: tuple[float, float] = (1.95, 2.4)  # see `unevenness`: where it is 0, and 1
    most_cells: tuple[int, int] = (16_000, 50_000)  # aimed at in a plane, and in a volume
    finest: float = 0.3  # grains: the shortest cell, where a small region has too few
    uneven_tempering: float = 0.75  # the power of the likelihood
    uneven_beta: float = 1.5  # the least that an estimated β may be, in place of 1
    block: int = 2  # cells along each axis that share a bootstrap weight
    uneven_blur: float = 0.35  # in place of `blur`: just enough to interpolate

    # The likelihood.
    slope_weight: float = 1.2  # of the envelope's squared slope along an axis, against its power
    share_offset: float = 1.5  # raises each axis's tempering, or the prior would shrink lesions
    negligible_correlation: float = 0.08  # between cells: what chance alone gives
    least_tempering: float = 0.4  # below this the prior erases structures that are plain to see

    # The priors.
    lone_cell: float = 6.9  # nats at β = 1 for differing from all neighbours; less labels speckle
    strongest_face: float = 2.3  # nats per face that an estimated β may reach
    gain_deviations: tuple[float, ...] = (1.0, 0.25, 0.08)  # nepers, of each Legendre coefficient
    independent_depths: int = 6  # tissue varies over long stretches, so rows count for this many

    # Ranking starts, chains and numbers of classes.
    scored_face: float = 0.7  # nats for a face between unlike cells
    cooling: int = 3  # the inverse temperature at which a start is scored
    smallest_region: int = 15  # cells: smaller patches are the bright spots of a heavy tail

    # From cells back to voxels.
    blur: float = 0.9  # cells: the deviation of the Gaussian that spreads a cell's counts
    sharpening: int = 3  # a power, as that Gaussian is wider than the doubt about a boundary
    dark_bias: float = 0.7  # log odds for the darker class, per neper of contrast
    largest_contrast: float = 2.0  # nepers between successive classes that count for that
    rarity_power: float = 0.55  # how much a class that is rare nearby is favoured
    rarity_floor: float = 0.1  # added to its share nearby, which bounds that favour
    rarity_blur: float = 2.0  # cells: the deviation of the Gaussian that says what is nearby
    rarity_radius: int = 4  # cells: where that Gaussian ends


CELLS = CellCalibration()
