"""The constants of the default models that do not follow from theory.

No script fits them. They were chosen by hand: `DECONVOLUTION` with the mouse, beef and BK scans and
a simulated wire in view, `DESPECKLING` on the skin phantoms and the public display images, and
`MISFIT` on blurred photographs. `benchmarks/reconstruction.py` measures what a change does.
"""

from typing import NamedTuple


class DeconvolutionCalibration(NamedTuple):
    # The PSF, from the speckle's spectrum.
    flat: float = 0.5  # a spectrum that stays above this share of its peak shows no blur
    plateau: float = 1.1  # times its median clears the scatter of a flat spectrum
    drift: float = 0.25  # of the centre frequency: below it lies only a line's wandering offset
    most_constant: float = 0.5  # of its peak response; a zone's RF pulse that passes more is drift
    faintest: float = 0.005  # of the PSF's peak response; below it an estimate is mostly noise

    # The filter divides by axial**undone + axial_doubt, not by the axial response itself: a root
    # of a bell-shaped band is a wider bell, whose pulse has no side lobes.
    undone: float = 0.8
    axial_doubt: float = 0.01
    lateral_doubt: float = 2.0  # far more, as a beam's width changes with depth and direction
    mirrored: float = 0.3  # of the centre frequency: how far from each end RF is sharpened less

    # The prior's variance, from the local power.
    window: float = 0.4  # of the PSF's length along each axis, which makes about three grains
    mean_over_least: float = 1.6  # speckle's power, over the least of its means within a window
    least_echo: float = 0.4  # of the noise's power: what the prior expects where it sees no echo
    prior_ratio: float = 4.0  # between the deviations that are solved for, and then blended
    darkest: float = 0.2  # the share of a zone that shows the noise, and likewise the echoes
    least_likeness: float = 0.3  # of neighbouring lines, for noise to be told from echoes

    # Depth zones.
    most_zones: int = 8
    zone_kernels: int = 2  # a zone is at least this many PSFs deep
    zone_voxels: int = 20_000  # and holds at least this many voxels


class DespecklingCalibration(NamedTuple):
    main_lobe: float = 0.1  # of the speckle spectrum's peak: scanners filter what lies below
    floor: float = 0.25  # of that peak; stops the finest grain from passing as detail
    least_speckle: float = 0.9  # of the power in the finer half of that lobe
    least_shown_speckle: float = 0.5  # the same in a display image, which is already smoothed
    widest_shown: float = 12  # voxels; a wider grain in a display image is more likely anatomy
    markov_range: float = 32  # voxels over which tissue stays alike, under the Markov prior


class MisfitCalibration(NamedTuple):
    fewest_voxels: int = 1000  # to test a prior on
    rejection: float = 5  # standard errors
    fewest_noisy_modes: float = 4  # per fitted mode, to trust the noise that EM finds
    louder: float = 1.1  # times that noise must a rival prior find, to be believed


DECONVOLUTION = DeconvolutionCalibration()
DESPECKLING = DespecklingCalibration()
MISFIT = MisfitCalibration()
