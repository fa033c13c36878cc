"""A user's hands: real Qt mouse and key events, sent to a napari window."""

import time

import numpy as np
from qtpy.QtCore import QEvent, QPointF, Qt
from qtpy.QtGui import QKeySequence, QMouseEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

LEFT, NONE = Qt.MouseButton.LeftButton, Qt.MouseButton.NoButton
PLAIN, SHIFT = Qt.KeyboardModifier.NoModifier, Qt.KeyboardModifier.ShiftModifier


class Hands:
    """Points are (row, column) in the voxels of the layer that is drawn on."""

    def __init__(self, viewer):
        self.viewer = viewer
        self.side = None  # a side view, to use in place of napari's canvas
        self.canvas = viewer.window._qt_viewer.canvas
        self.last_event = 0.0

    def drag(self, *points):
        self._mouse(QEvent.Type.MouseMove, points[0], NONE, NONE)
        self._mouse(QEvent.Type.MouseButtonPress, points[0], LEFT, LEFT)
        for point in points[1:]:
            QTest.qWait(25)  # napari drops moves that come faster than a screen refreshes
            self._mouse(QEvent.Type.MouseMove, point, NONE, LEFT)
            QTest.qWait(25)
        self._mouse(QEvent.Type.MouseButtonRelease, points[-1], LEFT, NONE)

    def box(self, box):
        rows, columns = box[-2:]
        self.drag((rows.start - 0.5, columns.start - 0.5), (rows.stop - 0.5, columns.stop - 0.5))

    def point_at(self, point, keys=PLAIN):
        QTest.qWait(25)
        self.move_to(point, keys)
        QTest.qWait(25)

    def move_to(self, point, keys=PLAIN):
        self._mouse(QEvent.Type.MouseMove, point, NONE, NONE, keys)

    def press(self, keys):
        combination = QKeySequence(keys)[0]
        self.last_event = time.perf_counter()
        target = self.side or self.canvas.native
        QTest.keyClick(target, combination.key(), combination.keyboardModifiers())
        QApplication.processEvents()

    def type_into(self, menu, text):
        """Click an editable menu, and type over what it says."""
        line = menu.native.lineEdit()
        QTest.mouseClick(line, LEFT)
        QTest.keyClick(line, Qt.Key.Key_A, Qt.KeyboardModifier.ControlModifier)
        QTest.keyClicks(line, text)

    def click(self, button):
        QApplication.processEvents()
        assert button.native.isVisible() and button.native.isEnabled()
        QTest.mouseClick(button.native, LEFT)
        QApplication.processEvents()

    def place_of(self, point):
        """Where a voxel is on napari's canvas, by vispy's own account."""
        layer = self.viewer.layers.selection.active
        shown = [axis - self.viewer.dims.ndim for axis in self.viewer.dims.displayed]
        world = np.array(point) * layer.scale[shown] + layer.translate[shown]
        return QPointF(*self.canvas.view.scene.transform.map(world[::-1])[:2])

    def _mouse(self, kind, point, button, buttons, keys=PLAIN):
        target = self.side or self.canvas.native
        place = self.side.placement().point(*point) if self.side else self.place_of(point)
        event = QMouseEvent(kind, place, target.mapToGlobal(place), button, buttons, keys)
        self.last_event = time.perf_counter()
        QApplication.sendEvent(target, event)
        QApplication.processEvents()
