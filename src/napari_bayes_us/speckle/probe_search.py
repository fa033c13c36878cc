"""Finding the probe from the shape of the tissue area, where the file does not place it."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy import ndimage

from napari_bayes_us.core.probe import Point, Probe
from napari_bayes_us.core.scan import Array, Scan
from napari_bayes_us.speckle.calibration import FAN
from napari_bayes_us.speckle.fan import Fan, fit_fan, is_upright
from napari_bayes_us.speckle.field_of_view import tissue_area

NARROWEST = 24  # voxels across a plane whose outline says anything
FRAMES = 4  # of a cine loop, pooled so that moving dark tissue leaves no holes
FEWEST_LEVELS = 4  # with fewer, the shape is a drawing's or a label's


def locate_probe(scan: Scan, has_image: bool = True) -> Probe:
    """`scan.probe`, completed: it has faces and a radius unless its place is not `known`."""
    stated = scan.probe or Probe()
    placed = stated.faces and all(face[scan.depth_axis] is not None for face in stated.faces)
    if not stated.known or (placed and stated.radius is not None):
        return stated
    if not has_image or scan.signal in ("rf", "iq"):  # beam lines have no outline
        return _parallel_probe(scan)
    return _search(scan, scan.depth_axis)[0]


def fan_direction(scan: Scan) -> tuple[int, bool]:
    """The axis that a fan clearly opens along, or else the scan's, and whether it is reversed."""
    found = {axis: _search(scan, axis) for axis in range(scan.ndim) if axis != scan.time_axis}
    support = {axis: each[1] for axis, each in found.items()}
    support[scan.depth_axis] = FAN.clearly * max(support[scan.depth_axis], FAN.shortest_side)
    axis = max(support, key=support.__getitem__)
    return axis, found[axis][0].reversed


def _parallel_probe(scan: Scan, row: float | None = None) -> Probe:
    """A flat probe where the scan says that it is, or else at `row`, or else at the grid's edge."""
    stated, axis = scan.probe or Probe(), scan.depth_axis
    if stated.faces and stated.faces[0][axis] is not None:
        row = stated.faces[0][axis]
    elif row is None:
        row = scan.shape[axis] - 0.5 if stated.reversed else -0.5
    return replace(stated, faces=(_point(scan, {axis: row}),), radius=0.0)


def _point(scan: Scan, coordinates: dict[int, float | None]) -> Point:
    return tuple(coordinates.get(axis) for axis in range(scan.ndim))


def _search(scan: Scan, axis: int) -> tuple[Probe, float]:
    """The probe, if depth runs along `axis`, and how well the outline bears a fan out."""
    stated = scan.probe or Probe()
    across = [each for each in range(scan.ndim) if each not in (axis, scan.time_axis)]
    is_volume = len(across) == 2 and min(scan.shape) > 1
    across = [each for each in across if min(scan.shape[each], scan.shape[axis]) >= NARROWEST]
    planes = {each: _Plane(scan, axis, each) for each in across}
    areas = [area for plane in planes.values() if (area := plane.area(stated.reversed)).any()]
    if all(area.all() for area in areas):
        return _parallel_probe(scan), 0.0

    def fan(backwards: bool) -> tuple[Probe, float] | None:
        found = {each: plane.fans(backwards) for each, plane in planes.items()}
        found = {each: fans for each, fans in found.items() if fans}
        if is_volume:
            return _volume_fan(scan, axis, found, backwards)
        return next((_probe_of(scan, axis, *each, backwards) for each in found.items()), None)

    usual = fan(stated.reversed)
    direction_is_open = scan.probe is None or (stated.faces and not stated.reversed)
    if direction_is_open and (turned := fan(True)):
        support = usual[1] if usual else FAN.shortest_side
        usual = turned if turned[1] > FAN.clearly * support else usual
    if usual:
        return usual
    if is_volume and not stated.faces and not all(map(is_upright, areas)):
        return Probe(known=False), 0.0
    row = min(area.any(axis=1).argmax() for area in areas) - 0.5
    return _parallel_probe(scan, scan.shape[axis] - 1 - row if stated.reversed else row), 0.0


class _Plane:
    """The tissue area in one plane of a scan, as (depth, across)."""

    def __init__(self, scan: Scan, axis: int, across: int, place: float = 0.5) -> None:
        self.scan, self.axes, self.place = scan, (axis, across), place
        self.picture = np.nan_to_num(self._cut(scan.data), posinf=0, neginf=0).max(axis=0)
        self._areas: dict[bool, np.ndarray] = {}

    def area(self, backwards: bool) -> np.ndarray:
        """With rows counted from the probe's end of the axis."""
        if backwards not in self._areas:
            picture = self.picture[::-1] if backwards else self.picture
            if self.scan.signal == "display":
                found = tissue_area(picture)
            else:  # only a converter's padding is exactly zero
                found = ndimage.binary_fill_holes(picture != 0)
            self._areas[backwards] = np.ones(picture.shape, bool) if found is None else found
        return self._areas[backwards]

    def _cut(self, array: Array) -> np.ndarray:
        """As (frame, depth, across)."""
        index = [slice(None)] * array.ndim
        for other in set(range(array.ndim)) - set(self.axes):
            count, first = array.shape[other], int(self.place * array.shape[other])
            is_time = other == self.scan.time_axis
            index[other] = (
                slice(0, count, 1 + count // FRAMES) if is_time else slice(first, first + 1)
            )
        frames = np.moveaxis(np.asarray(array[tuple(index)]), self.axes, (-2, -1))
        return frames.reshape(-1, *frames.shape[-2:])

    def fans(self, backwards: bool) -> list[Fan]:
        """One for each pane that has one, with rows counted from the probe's end of the axis."""
        axis, across = self.axes
        aspect = self.scan.steps[across] / self.scan.steps[axis]
        area, rows = self.area(backwards), slice(None, None, -1 if backwards else 1)
        if area.all() or len(np.unique(self.picture[rows][area][::7])) < FEWEST_LEVELS:
            return []
        # The area bridges black tissue with straight lines, which are not the fan's.
        outlines = [area & (self.picture[rows] > np.median(self.picture[rows][~area]))]
        if self.scan.valid is not None:
            # A file's regions leave out what else is drawn, but a user may have erased a side.
            outlines.insert(0, outlines[0] & self._cut(self.scan.valid)[:, rows].any(axis=0))
        for outline in outlines:
            if fans := [fan for pane in self._panes(outline) if (fan := fit_fan(pane, aspect))]:
                return fans
        return []

    def _panes(self, area: np.ndarray) -> list[np.ndarray]:
        """Panes lie side by side, parted by blank columns or midway between the file's faces."""
        faces = self.scan.probe.faces if self.scan.probe else ()
        middles = sorted(at for face in faces if (at := face[self.axes[1]]) is not None)
        cuts = [(left + right) / 2 for left, right in pairwise(middles)]
        pane_of = np.searchsorted(cuts, np.arange(area.shape[1]))
        if not cuts:
            pane_of = ndimage.label(area.any(axis=0))[0]
        sizes = np.bincount(pane_of, area.sum(axis=0))
        kept = np.argsort(-sizes)[: np.count_nonzero(sizes > FAN.smallest_pane * sizes.max())]
        return [area & (pane_of == pane) for pane in kept]


def _probe_of(
    scan: Scan, axis: int, across: int, fans: list[Fan], backwards: bool
) -> tuple[Probe, float]:
    """The file's face replaces the fitted one, unless it is some other point, such as a corner."""
    main, last, faces = fans[0], scan.shape[axis] - 1, []
    radius, near = main.radius, FAN.agreement * last
    for fan in fans:
        row, column = fan.row + fan.radius, fan.column
        for face in scan.probe.faces if scan.probe else ():
            stated_row, stated_column = face[axis], face[across]
            if stated_row is None or stated_column is None:
                continue
            stated_row = last - stated_row if backwards else stated_row
            # A dark near field hides the stretch between a sector's apex and its first echoes.
            if abs(stated_column - column) < near and fan.row - near < stated_row < row + near:
                row, column = stated_row, stated_column
                radius = max(row - fan.row, 0) if fan is main else radius
        faces.append(_point(scan, {axis: last - row if backwards else row, across: column}))
    return Probe(backwards, tuple(faces), radius, flat=main.flat), main.support


def _volume_fan(
    scan: Scan, axis: int, found: dict[int, list[Fan]], backwards: bool
) -> tuple[Probe, float] | None:
    """A pyramid, or one fan on every slice. A freehand sweep's outline may be a wedge by chance."""
    fans = {across: each[0] for across, each in found.items() if abs(each[0].tilt) < FAN.most_tilt}
    near = FAN.agreement * scan.shape[axis]
    if len(fans) == 2:
        (across, fan), (other, second) = fans.items()
        if abs(fan.row + fan.radius - second.row - second.radius) < near:
            probe, support = _probe_of(scan, axis, across, [fan], backwards)
            face = dict(enumerate(probe.faces[0])) | {other: second.column}
            radius = (fan.radius + second.radius) / 2
            return replace(probe, faces=(_point(scan, face),), radius=radius), support
    for across, fan in fans.items():
        beside = [_Plane(scan, axis, across, place).fans(backwards) for place in (0.3, 0.7)]
        if all(each and np.allclose(each[0][:2], fan[:2], 0, near) for each in beside):
            return _probe_of(scan, axis, across, found[across], backwards)
    return None
