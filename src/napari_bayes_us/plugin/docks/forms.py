"""The frame of every dock, which holds controls from `parts`. A whole widget::

class BlurWidget(Dock):
    def __init__(self, napari_viewer):
        super().__init__(napari_viewer)
        self.image = LayerPicker(self, Image, "Scan", "The scan to blur.")
        self.form = OptionsForm(BlurOptions)
        self.strip = RunStrip(self, self._job, "Blur the scan.")
        more = Fold("More settings", self.form.advanced)
        self.extend([self.image, *self.form.basic, more, self.strip])

    def _job(self):  # an InputError, here or in the job, is shown in the strip
        layer, options = self.image.chosen(), self.form.values()
        scan = scan_of(layer)
        job = Job(lambda: blur(scan, **options), on_result=self._show)
        return job.end_with(self.viewer, layer)
"""

from abc import ABCMeta
from collections import defaultdict
from collections.abc import Callable
from typing import Any, ClassVar, Self, cast
from weakref import WeakValueDictionary

from magicgui import widgets as mg
from napari.components import ViewerModel
from napari.layers import Image
from napari.utils.events import Event, EventEmitter
from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QShowEvent
from qtpy.QtWidgets import (
    QDockWidget,
    QFrame,
    QLabel,
    QLayout,
    QScrollArea,
    QVBoxLayout,
    QWidget,
)

from napari_bayes_us.plugin.layers.outputs import Outputs
from napari_bayes_us.plugin.window import (
    drop_frame,
    guard_canvas,
    qt_window,
    single_shot,
    unwrapped,
)

NO_MARGINS = (0, 0, 0, 0)


class _OneOfEach(ABCMeta):
    """Gives the dock that a viewer shows already, in place of a second one.

    napari files a dock under one name from its menus and another from its API, so it would open
    both, and the two would compete for the same layers and keys.
    """

    def __call__(cls, napari_viewer: ViewerModel) -> Any:
        dock = _open_docks.get((cls, id(unwrapped(napari_viewer))))
        return super().__call__(napari_viewer) if dock is None else dock


_open_docks: "WeakValueDictionary[tuple[type, int], Dock]" = WeakValueDictionary()


def docks_of(viewer: ViewerModel) -> "list[Dock]":
    return [dock for dock in list(_open_docks.values()) if dock.viewer is viewer]


class Dock(mg.Container, metaclass=_OneOfEach):
    """A plugin widget. It scrolls on a short screen, and knows when it has been closed.

    Attributes:
        purpose: A line for the top, which says what the dock is for.
        follows_cases: Whether it notices when the worklist puts another scan in the same layer.
        viewer: The viewer, without napari's proxy.
        on_close: Callbacks for when the dock or its window closes.
        closed: Whether it has, and has not been opened again since.
    """

    purpose: ClassVar[str] = ""
    follows_cases: ClassVar[bool] = False

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__()
        self.viewer = unwrapped(napari_viewer)
        guard_canvas(self.viewer)
        self.closed = False
        self.on_close: list[Callable[[], None]] = []
        self._listeners: list[tuple[EventEmitter, Callable[..., object]]] = []
        self._frame: QDockWidget | None = None
        self._tabbing = single_shot(self._join_tabs, self.native)
        self.margins = (6, 6, 6, 6)
        self.native.layout().setSpacing(4)
        self.native.layout().addStretch()
        _Scroller.wrap(self.native, self.purpose)
        self.native_parent_changed.connect(self._parent_changed)
        self.native.destroyed.connect(self._closed)

    @classmethod
    def opened(
        cls, viewer: ViewerModel, name: str, tabify: bool | None = None, in_front: bool = True
    ) -> Self:
        """The viewer's dock of this kind, opened under its `name` in the menu if need be."""
        dock = _open_docks[cls, id(unwrapped(viewer))] = cls(viewer)
        if dock._frame is None and hasattr(viewer, "window"):
            viewer.window.add_plugin_dock_widget("napari-bayes-us", name, tabify=tabify)
        if in_front:
            dock.bring_to_front()
        return dock

    def bring_to_front(self) -> None:
        for dock in docks_of(self.viewer):  # or one opened just before would cover it again
            if dock._tabbing.isActive():
                dock._tabbing.stop()
                dock._join_tabs()
        if self._frame is not None:
            self._frame.show()
            self._frame.raise_()

    def _insert_widget(self, index: int, widget: mg.Widget) -> None:
        # A part with no label, such as a row, a fold or a plot, spans the whole width.
        self._labels = bool(widget.label)
        super()._insert_widget(index, widget)
        self._labels = True
        self._unify_label_widths()

    def listen(self, event: EventEmitter, callback: Callable[..., object]) -> None:
        """Connect to one of napari's events for as long as the dock is open."""
        event.connect(callback)
        self._listeners.append((event, callback))

    def _parent_changed(self, parent: mg.Widget | None) -> None:
        frame = self.native.parentWidget()
        earlier, self._frame = self._frame, frame if isinstance(frame, QDockWidget) else None
        self.closed = parent is None  # napari sends no close event
        self.reset_choices()
        if self.closed:
            self._closed()
            return
        _open_docks.setdefault((type(self), id(self.viewer)), self)
        for event, callback in self._listeners:
            event.connect(callback)
        if earlier is not None and earlier is not frame:
            drop_frame(self.viewer, earlier)
        self._tabbing.start(0)  # napari has yet to put the frame in its window

    def _join_tabs(self) -> None:
        """Share one area with our other docks. Stacked, each would be a sliver."""
        window, frame = qt_window(self.viewer), self._frame
        if window is None or frame is None or frame.parent() is not window:
            return
        frame.setWindowTitle(frame.windowTitle().partition(" (")[0])  # a tab has little room
        if frame.isFloating():
            return
        for other in (dock._frame for dock in docks_of(self.viewer)):
            if other is None or other is frame or other.isFloating():
                continue
            if window.dockWidgetArea(other) == window.dockWidgetArea(frame):
                window.tabifyDockWidget(other, frame)
                self.bring_to_front()
                return

    def _closed(self, *_: object) -> None:
        if _open_docks.get(key := (type(self), id(self.viewer))) is self:
            del _open_docks[key]
        for event, callback in self._listeners:
            event.disconnect(callback)
        for close in self.on_close:
            close()


class OutputDock(Dock):
    """A dock whose runs fill layers over a scan. It keeps no layer that has been deleted."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self._outputs: Outputs | None = None
        self.listen(self.viewer.layers.events.removed, self._forget)
        self.on_close.append(self._forget_all)

    def _outputs_over(self, image: Image) -> Outputs:
        if self._outputs is None or not self._outputs.lie_over(image):
            self._forget_all()
            self._outputs = Outputs(self.viewer, image)
        return self._outputs

    def _forget(self, event: Event) -> None:
        if self._outputs is not None and event.value is self._outputs.image:
            self._outputs = None
        elif self._outputs is not None:
            self._outputs.release(event.value)

    def _forget_all(self) -> None:
        self._outputs = None


class _Scroller(QScrollArea):
    """Scrolls up and down only, and asks for the size of its content."""

    content: QWidget

    @classmethod
    def wrap(cls, native: QWidget, heading: str) -> None:
        scroller, content = cls(), QWidget()
        content.setLayout(cast(QLayout, native.layout()))  # magicgui goes on inserting into it
        scroller.content = content
        scroller.setWidget(content)
        scroller.setWidgetResizable(True)
        scroller.setFrameShape(QFrame.Shape.NoFrame)
        scroller.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        outer = QVBoxLayout(native)
        outer.setContentsMargins(*NO_MARGINS)
        if heading:
            line = QLabel(heading)
            line.setWordWrap(True)
            line.setContentsMargins(6, 2, 6, 0)
            outer.addWidget(line)
        outer.addWidget(scroller, 1)

    def showEvent(self, event: QShowEvent) -> None:
        # magicgui lines labels up by their width in a smaller font than napari's.
        columns = defaultdict(list)
        for label in self.findChildren(QLabel):
            columns[label.minimumWidth()].append(label)
        columns.pop(0, None)
        for labels in columns.values():
            widest = max(label.sizeHint().width() for label in labels)
            for label in labels:
                label.setMinimumWidth(widest)
        super().showEvent(event)

    def minimumSizeHint(self) -> QSize:
        bar = self.verticalScrollBar().sizeHint().width()
        return QSize(max(300, self.content.minimumSizeHint().width() + bar), 120)

    def sizeHint(self) -> QSize:
        return QSize(self.minimumSizeHint().width(), self.content.sizeHint().height())
