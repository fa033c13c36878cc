"""Small line charts and tables, drawn by Qt: they cost a millisecond and follow the theme."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np
from napari.utils.theme import get_theme
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import (
    QColor,
    QGuiApplication,
    QKeyEvent,
    QKeySequence,
    QPainter,
    QPaintEvent,
    QPen,
    QPolygonF,
    QTransform,
)
from qtpy.QtWidgets import (
    QHeaderView,
    QSizePolicy,
    QTableWidget,
    QTableWidgetItem,
    QVBoxLayout,
    QWidget,
)

from napari_bayes_us.measuring.measurement import Measurement
from napari_bayes_us.plugin.docks.forms import Dock

if TYPE_CHECKING:
    from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
    from matplotlib.figure import Figure

Align = Qt.AlignmentFlag


def _number(value: float) -> str:
    return Measurement(value).value_text if 1e-3 < abs(value) < 1e7 else f"{value:.2g}"


class Line(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    colour: QColor | None = None  # None is the colour of the text


class Chart(QWidget):
    """Lines in a frame, with the range of each axis written beside it."""

    def __init__(self, title: str, tooltip: str, height: int = 48) -> None:
        super().__init__()
        self.title = title
        self.lines: list[Line] = []
        self._paths: list[QPolygonF] = []
        self._x_label = ""
        self._log = False
        self.setToolTip(tooltip)
        self.setMinimumHeight(height)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)

    def plot(self, lines: Sequence[Line], x_label: str = "", log: bool = False) -> None:
        """Replace the lines. The x axis gets numbers only if it has a label."""
        self.lines, self._paths, self._x_label, self._log = [], [], x_label, log
        for x, y, colour in lines:
            known = np.isfinite(y) & ((y > 0) | (not log))
            if known.any():
                self.lines.append(Line(x[known], y[known], colour))
                heights = np.log(y[known]) if log else y[known]
                points = map(QPointF, x[known].tolist(), heights.tolist())
                self._paths.append(QPolygonF(list(points)))
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self.lines:
            return
        xs, ys = (np.concatenate([line[axis] for line in self.lines]) for axis in (0, 1))
        left, right, low, high = map(float, (xs.min(), xs.max(), ys.min(), ys.max()))
        ink, text = self.palette().windowText().color(), self.fontMetrics()
        margin = text.horizontalAdvance("0.00000")
        frame = QRectF(self.rect()).adjusted(
            margin, 2, -2, -2 - text.height() * bool(self._x_label)
        )
        numbers = QRectF(0, frame.top(), margin - 4, frame.height())
        with QPainter(self) as painter:
            painter.setPen(QColor(ink.red(), ink.green(), ink.blue(), 70))
            painter.drawRect(frame)
            painter.setPen(ink)
            painter.drawText(numbers, Align.AlignRight | Align.AlignTop, _number(high))
            painter.drawText(numbers, Align.AlignRight | Align.AlignBottom, _number(low))
            painter.drawText(numbers, Align.AlignHCenter | Align.AlignVCenter, self.title)
            if self._x_label:
                below = QRectF(frame.left(), frame.bottom(), frame.width(), text.height())
                painter.drawText(below, Align.AlignLeft, f"{left:.4g}")
                painter.drawText(below, Align.AlignHCenter, self._x_label)
                painter.drawText(below, Align.AlignRight, f"{right:.4g}")
            if self._log:
                low, high = np.log([low, high]).tolist()
            inner = frame.adjusted(2, 3, -2, -3)
            to_screen = QTransform.fromTranslate(inner.center().x(), inner.center().y())
            to_screen.scale(
                inner.width() / (right - left or 1), -inner.height() / (high - low or 1)
            )
            to_screen.translate(-(left + right) / 2, -(low + high) / 2)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            shade = 100 if ink.lightness() > 127 else 135  # yellow fades on a light theme
            for line, path in zip(self.lines, self._paths, strict=True):
                painter.setPen(QPen(line.colour.darker(shade) if line.colour else ink, 1))
                on_screen = to_screen.map(path)
                painter.drawPolyline(on_screen)
                if len(line.x) <= 16:
                    for index in range(len(line.x)):
                        painter.drawEllipse(on_screen.at(index), 2, 2)


class FigureBox(QWidget):
    """Holds one Matplotlib figure at a time, in the colours of napari's theme."""

    def __init__(self, dock: Dock) -> None:
        super().__init__()
        self.canvas: FigureCanvasQTAgg | None = None
        self._viewer = dock.viewer
        QVBoxLayout(self).setContentsMargins(0, 0, 0, 0)
        dock.listen(dock.viewer.events.theme, self._recolour)

    def show_figure(self, figure: "Figure | None", height: int = 0) -> None:
        if self.canvas is not None:
            self.canvas.hide()
            self.canvas.deleteLater()
        self.canvas = None
        if figure is not None:
            from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg

            self.canvas = FigureCanvasQTAgg(figure)
            self.canvas.setFixedHeight(height)
            cast(QVBoxLayout, self.layout()).addWidget(self.canvas)
            self._recolour()

    def _recolour(self, *_: object) -> None:
        if self.canvas is None:
            return
        theme = get_theme(self._viewer.theme)
        ink, paper = theme.text.as_hex(), theme.background.as_hex()
        self.canvas.figure.set_facecolor(paper)
        for axes in self.canvas.figure.axes:
            axes.set_facecolor(paper)
            axes.tick_params(which="both", colors=ink)
            texts = (axes.title, axes.xaxis.label, axes.yaxis.label, *axes.texts)
            for part in (*texts, *axes.spines.values()):
                part.set(color=ink)
        self.canvas.draw_idle()


class Table(QTableWidget):
    """Read-only rows, each with a swatch. Ctrl+C copies them all, for a spreadsheet."""

    def __init__(self) -> None:
        super().__init__()
        self.cells: list[Sequence[str]] = []
        self.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.setSelectionBehavior(QTableWidget.SelectionBehavior.SelectRows)
        self.setSelectionMode(QTableWidget.SelectionMode.SingleSelection)
        self.setWordWrap(False)
        self.verticalHeader().hide()
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.horizontalHeader().setStretchLastSection(True)

    def fill(
        self,
        columns: Mapping[str, str],
        rows: Sequence[Sequence[str]],
        colours: Sequence[QColor | str],
        tooltips: Sequence[str] = (),
    ) -> None:
        """`columns` maps each heading to its tooltip; `tooltips` are those of the rows."""
        self.cells = [list(columns), *rows]
        self.setColumnCount(len(columns))
        self.setRowCount(len(rows))
        for column, (heading, meaning) in enumerate(columns.items()):
            self.setHorizontalHeaderItem(column, item := QTableWidgetItem(heading))
            item.setToolTip(meaning)
        for row, cells in enumerate(rows):
            for column, cell in enumerate(cells):
                self.setItem(row, column, item := QTableWidgetItem(cell))
                item.setToolTip(tooltips[row] if tooltips else "")
                if column == 0 and colours[row]:
                    item.setData(Qt.ItemDataRole.DecorationRole, QColor(colours[row]))
        self.resizeRowsToContents()

    def full_height(self) -> int:
        heading = self.horizontalHeader().sizeHint().height()
        return heading + self.verticalHeader().length() + 2 * self.frameWidth() + 2

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Copy):
            QGuiApplication.clipboard().setText("\n".join("\t".join(row) for row in self.cells))
        else:
            super().keyPressEvent(event)
