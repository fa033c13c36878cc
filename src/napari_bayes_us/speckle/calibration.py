"""The constants with which pictures and speckle are judged, where theory gives none.

No script fits them. They were chosen by hand on the public scans and on simulated ones.
`benchmarks/tissue.py` measures what a change to `SCREEN` does, and the tests of fans and of
speckle size cover `FAN` and `SPECKLE`.
"""

from math import radians
from typing import NamedTuple


class SpeckleCalibration(NamedTuple):
    # The grain's size, from the variogram.
    widest: int = 64  # voxels
    anatomy: float = 0.15  # of the sill: the most of it that is put down to anatomy
    independent: float = 0.97  # of Rayleigh's variogram, at one voxel: neighbours are independent
    least_correlation: float = 0.03  # between neighbours; less is chance
    raw_spread: float = 0.85  # of Rayleigh's: speckle that no filter has smoothed
    clear_correlation: float = 0.15  # between neighbours: enough to follow its decay under noise
    hidden: float = 1.5  # times wider by that decay, and noise has hidden the grain

    # A display image's dynamic range.
    usual_range: float = 60.0  # dB, taken where smoothing hides the true one
    raw_skew: float = -0.16  # Kelly's skew is -0.22 for log speckle, and smoothing takes it to 0


class ScreenCalibration(NamedTuple):
    solid: int = 3  # pixels: narrower black patches are speckle
    solid_share: float = 0.9  # of a patch of echoes is not black, unlike one of letters
    lit_share: float = 0.3  # of a picture is not black, unlike a page of text
    rectangle: float = 0.95  # of its bounding box, which a blanked box fills
    run: int = 13  # pixels: speckle does not keep one grey level for this long
    dim: int = 10  # grey levels above the surround that noise and compression reach
    lossy: int = 4  # grey levels by which compression or video noise moves a flat grey
    ink: int = 128  # the least contrast of a stroke, which echoes do not reach within two pixels
    word: tuple[int, int] = (5, 41)  # rows and columns in which a few letters fit
    smallest_pane: float = 0.05  # of the largest
    coloured: int = 32  # grey levels between channels; compression leaves less on a grey picture
    tinted: int = 8  # the same, over most echoes: the B-mode itself has a tint


class FanCalibration(NamedTuple):
    tolerance: float = 1.5  # pixels between a straight or round edge and the outline
    raggedness: float = 0.015  # of the area's height: how far lossy compression may move a side
    shortest_side: float = 0.3  # of the area's height
    widest_trapezoid: float = radians(50)
    most_tilt: float = radians(8)  # of a volume's fan
    smallest_pane: float = 0.3  # of the largest
    agreement: float = 0.06  # of the depth of the grid, between two readings of one place
    clearly: float = 1.5  # times the support, to overturn the usual direction or axis


SPECKLE = SpeckleCalibration()
SCREEN = ScreenCalibration()
FAN = FanCalibration()
