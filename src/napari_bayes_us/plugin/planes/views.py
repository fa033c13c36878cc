"""Keeps the guides on napari's canvas, and the strip of planes, in step with the viewer."""

from collections.abc import Callable
from functools import partial
from typing import Any

from napari import Viewer
from napari.utils.events import Event
from qtpy.compat import isalive
from qtpy.QtCore import Qt, QTimer
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QDockWidget

from napari_bayes_us.plugin.docks.annotator import Annotator
from napari_bayes_us.plugin.layers import crosshair
from napari_bayes_us.plugin.planes.guides import CanvasGuides, Subject
from napari_bayes_us.plugin.planes.panel import PlanesPanel
from napari_bayes_us.plugin.window import canvas_of, drop_frame, qt_window, single_shot

_LOOKS = {
    *("set_data", "labels_update", "paint", "metadata", "scale", "inserted", "removed", "moved"),
    *("visible", "opacity", "colormap", "contrast_limits", "gamma", "contour"),
}


class Views:
    """Everything that Annotate adds to a window, besides its dock and its layers.

    Attributes:
        panel: The strip of planes, once a volume has needed it.
    """

    def __init__(
        self,
        viewer: Viewer,
        annotator: Callable[[], Annotator | None],
        banner: Callable[[], tuple[str, QColor]],
        on_toggle: Callable[[], None],
    ) -> None:
        self._viewer, self._annotator, self._on_toggle = viewer, annotator, on_toggle
        self.guides = CanvasGuides(canvas_of(viewer), banner)
        self.panel: PlanesPanel | None = None
        self._frame: QDockWidget | None = None
        self._fitting = single_shot(lambda: viewer.reset_view(), self.guides)
        self._links = [(viewer.dims.events, self.refresh), (viewer.layers.events, self._changed)]
        self._links += [(viewer.scene.camera.events, self._camera_moved)]
        for events, callback in self._links:
            events.connect(callback)
        viewer.mouse_move_callbacks.append(self._pointer_moved)

    @property
    def shows_planes(self) -> bool:
        frame = self._frame
        return bool(frame and isalive(frame) and frame.widget() and not frame.isHidden())

    def show_subject(self, subject: Subject | None) -> None:
        self.guides.subject = subject
        if self.panel is not None and isalive(self.panel):
            self.panel.show_subject(subject if subject and subject.image.ndim == 3 else None)
        self.refresh()

    def show_planes(self, shown: bool) -> None:
        before = self.shows_planes
        if shown and not (self.panel and isalive(self.panel) and self.panel.parent()):
            self._add_panel()
        if self._frame is not None and isalive(self._frame):
            self._frame.setVisible(shown)
        if before != self.shows_planes:
            self._fitting.start(50)  # once the canvas has its new size
        self.refresh()

    def _add_panel(self) -> None:
        """A new one each time: OpenGL's objects do not survive a widget's leaving its window."""
        self._drop_panel()
        window = qt_window(self._viewer)
        assert window is not None
        # The strip lies under the canvas alone, and leaves the docks their height.
        window.setCorner(Qt.Corner.BottomLeftCorner, Qt.DockWidgetArea.LeftDockWidgetArea)
        window.setCorner(Qt.Corner.BottomRightCorner, Qt.DockWidgetArea.RightDockWidgetArea)
        self.panel = PlanesPanel(self._annotator)
        self._frame = frame = self._viewer.window.add_dock_widget(
            self.panel, name="Planes", area="bottom", add_vertical_stretch=False
        )
        window.resizeDocks([frame], [window.height() // 3], Qt.Orientation.Vertical)
        frame.visibilityChanged.connect(self._toggled)
        self.show_subject(self.guides.subject)

    def _drop_panel(self) -> None:
        panel, frame, self.panel, self._frame = self.panel, self._frame, None, None
        if panel is not None and isalive(panel):
            panel.show_subject(None)
            panel.space.close()
        if frame is not None:  # later, since the window may be going, and taking the frame along
            QTimer.singleShot(0, partial(drop_frame, self._viewer, frame))

    def _toggled(self) -> None:
        self.refresh()
        self._on_toggle()

    def refresh(self) -> None:
        if not isalive(self.guides):
            return
        subject = self.guides.subject
        self.guides.shows_planes = bool(subject and subject.image.ndim == 3 and self.shows_planes)
        self.guides.update()
        if self.panel is not None and self.shows_planes:
            self.panel.refresh()

    def _changed(self, event: Event) -> None:
        if event.type in _LOOKS:
            self.refresh()

    def _camera_moved(self) -> None:
        if isalive(self.guides):
            self.guides.update()

    def _pointer_moved(self, viewer: Viewer, event: Any) -> None:
        subject = self.guides.subject
        if subject and subject.main_plane() and "Shift" in event.modifiers:
            voxel = subject.image.world_to_data(event.position)
            crosshair.move_to(self._viewer, subject.image, voxel)

    def close(self) -> None:
        for events, callback in self._links:
            events.disconnect(callback)
        self._viewer.mouse_move_callbacks.remove(self._pointer_moved)
        self.guides.subject = None
        self._drop_panel()
        if isalive(self.guides):
            self.guides.deleteLater()
