"""One plane of a volume beside napari's canvas. Qt paints it, so it needs no OpenGL."""

from collections.abc import Callable

import numpy as np
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QPen, QWheelEvent
from qtpy.QtWidgets import QHBoxLayout, QToolButton, QWidget
from skimage.draw import ellipse

from napari_bayes_us.core.boxes import Box
from napari_bayes_us.outlining.strokes import LESION, NOT_LESION
from napari_bayes_us.plugin.docks.annotator import Annotator
from napari_bayes_us.plugin.layers import crosshair
from napari_bayes_us.plugin.layers.draft import BOX, DAB, ERASE, EXCLUDE, box_around
from napari_bayes_us.plugin.planes.guides import (
    AXIS_COLOURS,
    Captions,
    Subject,
    draw_lines,
    draw_words,
)
from napari_bayes_us.plugin.planes.pictures import Picture
from napari_bayes_us.plugin.planes.plane import Placement, Plane

_MARKS = {DAB: LESION, EXCLUDE: NOT_LESION, ERASE: 0}
_NOTCH = 120  # of a mouse wheel, in Qt's units


class SideView(QWidget):
    """The left button uses Annotate's tool; the right one, or Shift, moves the crosshair.

    Args:
        annotator: Gives the annotator, if there is one.
        on_stroke: Called whenever a stroke has grown.
    """

    def __init__(
        self, annotator: Callable[[], Annotator | None], on_stroke: Callable[[], None]
    ) -> None:
        super().__init__()
        self.subject: Subject | None = None
        self.plane, self.zoom = Plane(0, 1), 1.0
        self._annotator, self._on_stroke = annotator, on_stroke
        self._pictures: list[tuple[QImage, Box]] = []
        self._centre, self._turned = np.zeros(3), 0
        self._tool: str | None = None
        self._drag: list[QPointF] = []
        self.enlarge_button = QToolButton()
        self.enlarge_button.setText("Enlarge")
        self.enlarge_button.setToolTip("Show this plane in the main view.")
        self.enlarge_button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.enlarge_button.clicked.connect(self.enlarge)
        corner = QHBoxLayout(self)
        corner.setContentsMargins(3, 3, 3, 3)
        top_right = Qt.AlignmentFlag.AlignTop | Qt.AlignmentFlag.AlignRight
        corner.addWidget(self.enlarge_button, alignment=top_right)
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.setMinimumSize(120, 120)

    def show_pictures(self, pictures: list[Picture]) -> None:
        """From the bottom up."""
        kind = QImage.Format.Format_RGBA8888
        self._pictures = [
            (QImage(each.tobytes(), each.shape[1], len(each), 4 * each.shape[1], kind).copy(), box)
            for each, box in pictures
        ]
        self.update()

    def enlarge(self) -> None:
        if self.subject is not None:
            viewer = self.subject.viewer
            extra = viewer.dims.ndim - 3
            viewer.dims.ndisplay = 2
            axes = (self.plane.normal, *self.plane)
            viewer.dims.order = (*range(extra), *(extra + axis for axis in axes))

    def placement(self) -> Placement:
        """The whole plane in true proportions or, zoomed, a part around the crosshair."""
        assert self.subject is not None
        scan, axes = self.subject.scan, list(self.plane[::-1])
        counts, steps = np.take(scan.shape, axes), np.take(scan.steps, axes)
        size = np.array([self.width(), self.height()])
        steps = steps * (size / (counts * steps)).min() * self.zoom
        centre = (counts - 1) / 2 if self.zoom == 1 else self._centre[axes]
        return Placement(self.plane, size / 2 - centre * steps, steps)

    def close_in(self, box: Box | None) -> None:
        """Zoom until a box takes up half of the view, or with None, back out."""
        if self._drag:
            return
        self.zoom = 1.0
        if box is not None and self.subject is not None:
            place = self.placement().rectangle(box[self.plane.rows], box[self.plane.columns])
            self.zoom = max(
                1, min(self.width() / place.width(), self.height() / place.height()) / 2
            )
            self._centre = np.array(crosshair.middle(box))

    def follow(self) -> None:
        """Bring the crosshair back, if it has left a zoomed view."""
        if self.subject is not None and not self._drag:
            voxel = self.subject.voxel
            if not QRectF(self.rect()).contains(self.placement().point(*voxel[list(self.plane)])):
                self._centre = voxel

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(area := QRectF(self.rect()), QColor("black"))
            if (subject := self.subject) is None:
                return
            placement, normal = self.placement(), self.plane.normal
            # Shrunk without smoothing, a thin outline would have gaps.
            shrunk = bool(placement.steps.min() < 1)
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, shrunk)
            for picture, box in self._pictures:
                painter.drawImage(placement.rectangle(*box), picture)
            draw_lines(painter, area, subject, placement)
            if self._tool == BOX and self._drag:
                painter.setPen(QColor("white"))
                painter.drawRect(QRectF(self._drag[0], self._drag[-1]))
            captions, colour = Captions(painter, area), QColor(AXIS_COLOURS[normal])
            captions.placed.append(("", QRectF(self.enlarge_button.geometry())))
            where = f"{subject.image.axis_labels[normal]} {subject.voxel[normal]}"
            captions.put(where, QPointF(0, 0), colour)
            draw_words(captions, subject, placement)
            painter.setPen(QPen(colour, 2))
            painter.drawRect(area)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        annotator = self._annotator()
        is_shifted = bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier)
        draws = event.button() == Qt.MouseButton.LeftButton and not is_shifted
        self._tool = annotator.layers.tool if annotator and draws else None
        self._drag = [event.position()]
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if (subject := self.subject) is None:
            return
        voxel = self._voxel(event.position())
        viewer, is_shifted = subject.viewer, event.modifiers() & Qt.KeyboardModifier.ShiftModifier
        viewer.cursor.position = (*viewer.dims.point[:-3], *subject.image.data_to_world(voxel))
        if self._drag and self._tool:
            if self._tool in _MARKS:
                self._stroke(self._voxel(self._drag[-1]), voxel, _MARKS[self._tool])
            self._drag = [self._drag[0], event.position()]
            self.update()
        elif self._drag or is_shifted:
            crosshair.move_to(viewer, subject.image, voxel)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        drag, self._drag, annotator = self._drag, [], self._annotator()
        if annotator is None or self.subject is None or not drag:
            return
        if self._tool in _MARKS:
            annotator.layers.marks.refresh()
            annotator.collect()
        elif self._tool == BOX and (event.position() - drag[0]).manhattanLength() > 4:
            annotator.draw_box(
                box_around(np.array([*map(self._voxel, (drag[0], event.position()))]))
            )
        elif self._tool == BOX:  # a click is no box
            crosshair.move_to(self.subject.viewer, self.subject.image, self._voxel(drag[0]))
        self.update()

    def wheelEvent(self, event: QWheelEvent) -> None:
        if (subject := self.subject) is None or self._drag:
            return
        voxel, turn = subject.voxel, event.angleDelta().y()
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            self.zoom, self._centre = (
                float(np.clip(self.zoom * 1.25 ** (turn / _NOTCH), 1, 30)),
                voxel,
            )
            self.update()
            return
        self._turned += turn  # a touchpad sends parts of a notch
        notches = int(self._turned / _NOTCH)
        self._turned -= notches * _NOTCH
        voxel[self.plane.normal] += notches
        crosshair.move_to(subject.viewer, subject.image, voxel)

    def _voxel(self, point: QPointF) -> np.ndarray:
        assert self.subject is not None
        return self.placement().voxel(point, self.subject.voxel)

    def _stroke(self, start: np.ndarray, end: np.ndarray, mark: int) -> None:
        """Paint with a brush that is round, and as wide as napari's on an image of the scan."""
        annotator = self._annotator()
        if annotator is None or self.subject is None:
            return
        marks, axes = annotator.layers.marks, list(self.plane)
        steps = np.array(self.subject.scan.steps)
        radii = np.maximum(marks.brush_size / 2 * steps[-2:].min() / steps[axes], 0.5)
        image = self.plane.of(marks.data, self.subject.voxel)
        count = 2 + int(np.abs(end - start).max())
        for row, column in np.unique(np.linspace(start[axes], end[axes], count).round(), axis=0):
            image[ellipse(row, column, radii[0], radii[1], image.shape)] = mark
        self.plane.put(image, marks.data, self.subject.voxel)
        self._on_stroke()
