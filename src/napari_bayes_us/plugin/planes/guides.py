"""What is drawn over a plane: crosshair, box, segment names and the patient's sides."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image
from qtpy.QtCore import QEvent, QObject, QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent, QPen
from qtpy.QtWidgets import QWidget
from scipy import ndimage

from napari_bayes_us.core.boxes import bounds, outside
from napari_bayes_us.core.scan import Scan
from napari_bayes_us.plugin.layers import crosshair
from napari_bayes_us.plugin.planes.plane import Placement, Plane, letters
from napari_bayes_us.study.work import Work

AXIS_COLOURS = ("#ff6b6b", "#6bd66b", "#6bb5ff")  # of the plane across each axis
_GAP = 12  # pixels: the crosshair leaves free what it points at


@dataclass
class Subject:
    """What the views show."""

    viewer: ViewerModel
    image: Image
    work: Work

    @property
    def scan(self) -> Scan:
        return self.work.scan

    @property
    def voxel(self) -> np.ndarray:
        return crosshair.voxel_at(self.viewer, self.image)

    def main_plane(self) -> Plane | None:
        """The plane in napari's canvas, if that shows one of this scan's."""
        dims = self.viewer.dims
        axes = [axis - dims.ndim + self.image.ndim for axis in dims.displayed]
        return Plane(*axes) if len(axes) == 2 and min(axes) >= 0 else None


class Captions:
    """Text on a dark ground. One that would overprint another moves aside, or is left out."""

    def __init__(self, painter: QPainter, area: QRectF) -> None:
        self._painter, self.area = painter, area
        self.placed: list[tuple[str, QRectF]] = []

    def put(self, text: str, centre: QPointF, colour: QColor | None = None) -> None:
        metrics, area = self._painter.fontMetrics(), self.area
        text = metrics.elidedText(text, Qt.TextElideMode.ElideRight, int(area.width()) - 10)
        place = QRectF(0, 0, metrics.horizontalAdvance(text) + 8, metrics.height() + 2)
        for lines in (0, -1, 1, -2, 2) if text else ():
            place.moveCenter(centre + QPointF(0, lines * (place.height() + 1)))
            place.moveLeft(max(0, min(place.left(), area.right() - place.width())))
            place.moveTop(max(0, min(place.top(), area.bottom() - place.height())))
            if not any(place.intersects(other) for _, other in self.placed):
                self.placed.append((text, place))
                self._painter.fillRect(place, QColor(0, 0, 0, 170))
                self._painter.setPen(colour or QColor("white"))
                self._painter.drawText(place, Qt.AlignmentFlag.AlignCenter, text)
                return


def draw_lines(painter: QPainter, area: QRectF, subject: Subject, placement: Placement) -> None:
    """The other two planes of a volume, and the box."""
    voxel, (rows, columns) = subject.voxel, placement.plane
    centre, far = placement.point(voxel[rows], voxel[columns]), area.width() + area.height()
    far += centre.manhattanLength()
    for axis, way in ((rows, QPointF(1, 0)), (columns, QPointF(0, 1))):
        colour = QColor(AXIS_COLOURS[axis])
        colour.setAlpha(150)
        painter.setPen(colour)
        for sign in (-1, 1):
            painter.drawLine(centre + way * sign * _GAP, centre + way * sign * far)
    box = subject.work.draft.box
    if box and (cut := placement.cut(box, voxel)) is not None:
        painter.setPen(QPen(QColor("white"), 1, Qt.PenStyle.DashLine))
        painter.drawRect(cut)


def draw_words(captions: Captions, subject: Subject, placement: Placement) -> None:
    area, middle = captions.area, captions.area.center()
    sides = [(QPointF(0, middle.y()), QPointF(area.right(), middle.y()))]
    sides += [(QPointF(middle.x(), 0), QPointF(middle.x(), area.bottom()))]
    for axis, step, ends in zip(placement.plane[::-1], placement.steps, sides, strict=True):
        for text, end in zip(
            letters(subject.scan, axis)[:: 1 if step > 0 else -1], ends, strict=True
        ):
            captions.put(text, end)
    work = subject.work
    for label, box in _segments_in(work, placement.plane, subject.voxel):
        if (place := placement.rectangle(*box)).intersects(area):
            above = QPointF(place.center().x(), place.top() - 10)
            captions.put(work.name(label), above, legible_colour(work.colour(label)))


def legible_colour(colour: tuple[float, ...]) -> QColor:
    """Light enough to read on a dark ground."""
    return QColor.fromRgbF(*(0.35 + 0.65 * part for part in colour))


def _segments_in(
    work: Work, plane: Plane, voxel: np.ndarray
) -> Iterator[tuple[int, tuple[slice, ...]]]:
    for layer in work.layers:
        values = plane.of(layer, voxel)
        if not values.any():
            continue
        used = bounds(values)
        for label, box in enumerate(ndimage.find_objects(values[used]), 1):
            if box is not None and not work.traits_of(label).hidden:
                yield label, outside(box, used)


class CanvasGuides(QWidget):
    """A clear sheet over napari's canvas, which lets the mouse through.

    Args:
        banner: Gives the line for the top corner, and its colour.

    Attributes:
        captions: Each text that was last drawn, with its place.
    """

    def __init__(self, canvas: QWidget, banner: Callable[[], tuple[str, QColor]]) -> None:
        super().__init__(canvas)
        self.subject: Subject | None = None
        self.shows_planes = False
        self.captions: list[tuple[str, QRectF]] = []
        self._banner = banner
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.setStyleSheet("background: transparent")
        canvas.installEventFilter(self)
        self.resize(canvas.size())
        self.show()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize and isinstance(watched, QWidget):
            self.resize(watched.size())
        return False

    def placement(self) -> Placement | None:
        """None where the canvas shows no upright plane of the scan."""
        subject = self.subject
        if subject is None or (plane := subject.main_plane()) is None:
            return None
        viewer, image = subject.viewer, subject.image
        corners = np.vstack([np.zeros(image.ndim), np.eye(image.ndim)[list(plane)]])
        first, *others = (np.take(image.data_to_world(each), plane) for each in corners)
        edges, camera = np.array(others) - first, viewer.scene.camera
        if viewer.canvas.grid.enabled or not np.allclose(edges, np.diag(edges.diagonal())):
            return None
        is_usual = [str(way) in ("down", "right") for way in camera.orientation2d]
        zoom = camera.zoom * np.where(is_usual, 1, -1)
        origin = (first - camera.center[-2:]) * zoom + (self.height() / 2, self.width() / 2)
        return Placement(plane, origin[::-1], (edges.diagonal() * zoom)[::-1])

    def paintEvent(self, event: QPaintEvent) -> None:
        self.captions = []
        if self.subject is None or (placement := self.placement()) is None:
            return
        with QPainter(self) as painter:
            area, font = QRectF(self.rect()), painter.font()
            captions = Captions(painter, area)
            if self.shows_planes:
                draw_lines(painter, area, self.subject, placement)
            font.setBold(True)
            painter.setFont(font)
            text, colour = self._banner()
            captions.put(text, QPointF(0, 0), colour)
            painter.setFont(self.font())
            draw_words(captions, self.subject, placement)
            self.captions = captions.placed
