"""The controls that docks share."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from weakref import ref

from magicgui import widgets as mg
from napari.layers import Layer
from napari.utils.theme import get_theme
from qtpy.QtCore import Qt
from qtpy.QtGui import QResizeEvent
from qtpy.QtWidgets import (
    QFileDialog,
    QLabel,
    QSizePolicy,
    QWidget,
)

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.names import legible
from napari_bayes_us.core.progress import Progress
from napari_bayes_us.plugin.docks.forms import NO_MARGINS, Dock
from napari_bayes_us.plugin.docks.options_form import let_shrink
from napari_bayes_us.plugin.jobs import EXPECTED, Job


class LayerPicker(mg.ComboBox):
    """A menu of the viewer's layers of some `kinds`. It keeps its choice through renames.

    Args:
        none: The text of a first entry whose value is None, for an optional input.
        accept: Narrows the layers on offer.
    """

    def __init__(
        self,
        dock: Dock,
        kinds: type[Layer] | tuple[type[Layer], ...],
        label: str,
        tooltip: str,
        none: str | None = None,
        accept: Callable[[Layer], bool] = lambda layer: True,
    ) -> None:
        layers, self._dock = dock.viewer.layers, dock
        self._last: Callable[[], Layer | None] = lambda: None

        def choices(_: object) -> list[tuple[str, Layer | None]]:
            # Qt hides the choices from the garbage collector, so a closed dock keeps none.
            shown = [] if dock.closed else layers
            offered = [(x.name, x) for x in shown if isinstance(x, kinds) and accept(x)]
            return offered if none is None else [(none, None), *offered]

        super().__init__(choices=choices, label=label, tooltip=tooltip)
        let_shrink(self)
        if none is None and layers.selection.active in self.choices:
            self.value = layers.selection.active
        for change in ("inserted", "removed", "renamed"):
            dock.listen(getattr(layers.events, change), self.reset_choices)

    def reset_choices(self, *_: object) -> None:
        before = self._last() if self.value is None else self.value
        self._last = ref(before) if self._dock.closed and before is not None else lambda: None
        with self.changed.blocked():
            super().reset_choices()
            if before is not None and before in self.choices:
                self.value = before
        if self.value is not before and not self._dock.closed:
            self.changed.emit(self.value)

    def chosen(self) -> Any:
        """The layer, or an error that asks for one."""
        if self.value is None:
            raise InputError(f"Choose a layer under “{self.label}”. Open one first if need be.")
        return self.value


class Part(mg.Container):
    """Controls, or a Qt widget such as a plot, that span a dock without a label or margins."""

    def __init__(self, *widgets: mg.Widget | QWidget, layout: str = "vertical") -> None:
        super().__init__(layout=layout, labels=False, gui_only=True)
        self.margins = NO_MARGINS
        for each in widgets:
            add = self.native.layout().addWidget if isinstance(each, QWidget) else self.append
            add(each)


class Fold(Part):
    """Controls folded away under a heading. `opened.value` folds and unfolds them."""

    def __init__(self, title: str, widgets: Sequence[mg.Widget], tooltip: str = "") -> None:
        super().__init__()
        self._title = title
        self.opened = mg.PushButton(tooltip=tooltip or f"Show or hide {title.lower()}.")
        self.opened.native.setCheckable(True)
        self.opened.native.setStyleSheet("QPushButton {text-align: left; background: none}")
        self.opened.native.toggled.connect(self._toggle)
        self.body: mg.Container = mg.Container()
        self.body.extend(widgets)
        self.body.margins = NO_MARGINS
        self.body.native.layout().setSpacing(4)
        self.extend([self.opened, self.body])
        self._toggle(False)

    def _toggle(self, opened: bool) -> None:
        self.opened.text = f"{'▾' if opened else '▸'} {self._title}"
        self.body.native.setVisible(opened)


class _Paragraph(QLabel):
    """It insists on the height of its lines, which nested layouts would cut short."""

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.fit()

    def fit(self) -> None:
        before = self.minimumHeight()
        self.setMinimumHeight(0)
        self.setMinimumHeight(max(0, self.heightForWidth(self.width())))
        holder = self.parentWidget() if self.minimumHeight() != before else None
        while holder is not None and (layout := holder.layout()) is not None:
            layout.invalidate()  # in a dock, the news does not reach the outer ones by itself
            holder.updateGeometry()
            holder = holder.parentWidget()


class Status(Part):
    """A line of plain text that wraps, spans the dock and is hidden while empty."""

    def __init__(self, dock: Dock) -> None:
        self._line = line = _Paragraph()
        super().__init__(self._line)
        self._viewer = dock.viewer
        self.is_error = False
        self.echoes: list[Status] = []  # they repeat it in other docks
        line.setWordWrap(True)
        line.setTextFormat(Qt.TextFormat.PlainText)
        line.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        line.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.say("")

    @property
    def text(self) -> str:
        return self._line.text()

    @contextmanager
    def showing_errors(self) -> Iterator[None]:
        """Ends a block that is refused, and says why."""
        try:
            yield
        except EXPECTED as error:
            self.say(str(error), error=True)

    def say(self, text: str, error: bool = False) -> None:
        if error != self.is_error:
            red = get_theme(self._viewer.theme).error.as_hex()
            bar = f"border-left: 4px solid {red}; padding-left: 4px"
            self._line.setStyleSheet(f"QLabel {{{bar}}}" if error else "")
        self.is_error = error
        self._line.setText(legible(text))
        self._line.setVisible(bool(text))
        self._line.fit()
        for echo in self.echoes:
            echo.say(text, error)


class RunStrip(Part):
    """Run and Stop buttons, a progress bar and a status line, for one job at a time.

    Args:
        make_job: Reads the dock's controls and returns a job that has not been started.
        tooltip: What Run does.

    Attributes:
        job: The newest job.
        status: Say how the job went here, from its `on_result`.
    """

    def __init__(
        self, dock: Dock, make_job: Callable[[], Job], tooltip: str, text: str = "Run"
    ) -> None:
        super().__init__()
        self.job: Job | None = None
        self._make_job = make_job
        self.run_button = mg.PushButton(text=text, tooltip=tooltip)
        self.stop_button = mg.PushButton(text="Stop", tooltip="End now, and keep what there is.")
        self.bar = mg.ProgressBar(tooltip="Steps done, out of the most that may be needed.")
        self.bar.native.setFormat("%v / %m")
        self.status = Status(dock)
        self.extend([row(self.run_button, self.stop_button), self.bar, self.status])
        self.run_button.clicked.connect(lambda: self.run())
        self.stop_button.clicked.connect(self.stop)
        dock.on_close.append(self.cancel)
        self._show_busy(False)

    def run(self, make_job: Callable[[], Job] | None = None) -> Job | None:
        """Start a job in place of any running one. None means that the input was refused."""
        job = None
        with self.status.showing_errors():
            job = (make_job or self._make_job)()
        if job is None:
            return None
        self.cancel()
        self.job, job.shows_errors = job, False
        job.on_progress.append(self._show_progress)
        job.on_end.append(self._ended)
        self._show_busy(True)
        self._show_progress(Progress("Working…"))
        return job.start()

    def stop(self) -> None:
        if self.job is not None and self.job.stoppable:
            self.stop_button.enabled = False
            self._show_progress(Progress("Stopping…"))
            self.job.stop()

    def cancel(self) -> None:
        if self.job is not None:
            self.job.cancel()

    def _show_busy(self, busy: bool) -> None:
        self.run_button.enabled, self.stop_button.enabled = not busy, busy
        self.bar.native.setVisible(busy)

    def _show_progress(self, progress: Progress) -> None:
        self.bar.max = progress.total if progress.iteration else 0  # 0 is Qt's "busy" bar
        self.bar.value = min(progress.iteration, self.bar.max)
        self._passing = progress.message
        self.status.say(progress.message)

    def _ended(self, job: Job) -> None:
        with suppress(RuntimeError):  # the window has gone, and Qt's side of the controls too
            self._show_busy(False)
            if job.error is not None:
                failed = not isinstance(job.error, CancelledError)
                self.status.say(str(job.error) or type(job.error).__name__, error=failed)
            elif self.status.text == self._passing:
                self.status.say("")


def row(*widgets: mg.Widget) -> Part:
    """Controls side by side."""
    return Part(*widgets, layout="horizontal")


def ask_path(parent: QWidget, title: str, start: str, kinds: dict[str, str]) -> Path | None:
    """Ask where to save. `kinds` gives the suffix for each entry of the dialog's menu."""
    typed, kind = QFileDialog.getSaveFileName(parent, title, start, ";;".join(kinds))
    if not typed or Path(typed).suffix:
        return Path(typed) if typed else None
    path = Path(typed + kinds.get(kind, next(iter(kinds.values()))))
    if path.exists():  # the dialog asked about another name
        raise InputError(f"{path.name} exists. To replace it, choose it by its full name.")
    return path


def is_scan(layer: Layer) -> bool:
    """For a picker's `accept`: leaves out probability maps and other layers of a result."""
    return not layer.metadata.get("derived")
