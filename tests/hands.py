"""A user's hands: real Qt mouse and key events, sent to a napari window."""

import time

import numpy as np
from qtpy.QtCore import QEvent, QPointF, Qt
from qtpy.QtGui import QKeySequence, QMouseEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

LEFT, NONE = Qt.MouseButton.LeftButton, Qt.MouseButton.NoButton


class Hands:
    """Points are (row, column) in the voxels of the layer that is drawn on."""

    def __init__(self, viewer):
        self.viewer = viewer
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

    def point_at(self, point):
        QTest.qWait(25)
        self._mouse(QEvent.Type.MouseMove, point, NONE, NONE)
        QTest.qWait(25)

    def press(self, keys):
        combination = QKeySequence(keys)[0]
        self.last_event = time.perf_counter()
        QTest.keyClick(self.canvas.native, combination.key(), combination.keyboardModifiers())
        QApplication.processEvents()

    def click(self, button):
        QApplication.processEvents()
        assert button.native.isVisible() and button.native.isEnabled()
        QTest.mouseClick(button.native, LEFT)
        QApplication.processEvents()

    def _mouse(self, kind, point, button, buttons):
        layer = self.viewer.layers.selection.active
        world = np.array(point) * layer.scale[-2:] + layer.translate[-2:]
        place = QPointF(*self.canvas.view.scene.transform.map(world[::-1])[:2])
        target, plain = self.canvas.native, Qt.KeyboardModifier.NoModifier
        event = QMouseEvent(kind, place, target.mapToGlobal(place), button, buttons, plain)
        self.last_event = time.perf_counter()
        QApplication.sendEvent(target, event)
        QApplication.processEvents()
