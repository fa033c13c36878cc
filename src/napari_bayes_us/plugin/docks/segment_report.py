"""The lower half of the segmentation docks: live traces, then what was found."""

import numpy as np
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QTabWidget, QVBoxLayout, QWidget

from napari_bayes_us.plugin.docks.plots import Chart, Line, Table
from napari_bayes_us.plugin.live import Trace
from napari_bayes_us.segmentation.report import symbol, table_cells
from napari_bayes_us.segmentation.result import Segmentation

MOST_LINES = 24  # per chart; beyond it fewer chains are drawn
SCALES = ("gamma", "sigma", "omega", "scale")  # these span decades, so they get a log axis
MEANINGS = {
    "Class": "The label's number. Classes go from dark to bright.",
    "Share": "How much of the segmented scan has this label.",
    "α": "How even the tissue's echoes are: 2 is even speckle, lower means more bright spots.",
    "γ": "How bright the tissue is.",
    "β": "How smooth the outlines are.",
}


def _meaning(title: str) -> str:
    return MEANINGS.get(title, "A parameter of the echo law.")


class ReportTabs(QTabWidget):
    """Tabs for the traces, the parameter table, the depth gain and the number of classes."""

    def __init__(self) -> None:
        super().__init__()
        self.traces: dict[str, Chart] = {}
        self._trace_page = QWidget()
        self._trace_layout = QVBoxLayout(self._trace_page)
        self._trace_layout.setContentsMargins(0, 2, 0, 0)
        self._trace_layout.setSpacing(2)
        self.table = Table()
        self.gain = Chart(
            "dB", "How the scan dims or brightens with depth, apart from its tissues."
        )
        self.evidence = Chart("log", "The evidence for each number of tissues. The highest wins.")
        pages = (
            (self._trace_page, "Traces", "Each parameter as it is sampled. Level lines are good."),
            (self.table, "Table", "Each tissue's size and parameters, as mean ± deviation."),
            (self.gain, "Gain", self.gain.toolTip()),
            (self.evidence, "Count", self.evidence.toolTip()),
        )
        for page, title, tooltip in pages:
            self.setTabToolTip(self.addTab(page, title), tooltip)
        self.setMinimumHeight(210)
        self.hide()

    def begin(self) -> None:
        for index in range(1, self.count()):
            self.setTabVisible(index, False)
        self.setCurrentIndex(0)

    def show_trace(self, trace: Trace, colours: list[QColor]) -> None:
        if not trace.values:
            return
        for name in (name for name in trace.values if name not in self.traces):
            meaning = _meaning(symbol(name))
            self.traces[name] = Chart(symbol(name), f"{meaning} One line per class and chain.")
        for name, chart in self.traces.items():
            if name not in trace.values:
                chart.hide()
        for place, (name, values) in enumerate(trace.values.items()):
            if values.ndim == 2:
                lines = [Line(trace.iterations, chain) for chain in values]
            else:
                chains = values[: max(1, MOST_LINES // values.shape[2])]
                lines = [
                    Line(trace.iterations, series, colour)
                    for chain in chains
                    for series, colour in zip(chain.T, colours, strict=False)
                ]
            chart, last = self.traces[name], place == len(trace.values) - 1
            if self._trace_layout.indexOf(chart) != place:
                self._trace_layout.insertWidget(place, chart)
            chart.setMinimumHeight(66 if last else 50)
            chart.plot(lines, "iteration" if last else "", log=name in SCALES)
            chart.show()
        self.show()

    def show_result(self, result: Segmentation, colours: list[QColor]) -> None:
        header, *rows = table_cells(result)
        self.table.fill({title: _meaning(title) for title in header}, rows, colours)
        scan = result.scan
        step = scan.spacing[scan.depth_axis] if scan.spacing else None
        rows_shown = np.unique(np.linspace(0, len(result.gain_db) - 1, 100).astype(int))
        curve = Line(rows_shown * (step or 1), result.gain_db[rows_shown])
        self.gain.plot([curve], f"depth ({'mm' if step else 'voxels'})")
        counts, scores = np.reshape(sorted(result.class_evidence.items()), (-1, 2)).T
        self.evidence.plot([Line(counts, scores)], "tissues")
        for page, wanted in (
            (self.table, True),
            (self.gain, result.options.speckle == "auto"),
            (self.evidence, bool(result.class_evidence)),
        ):
            self.setTabVisible(self.indexOf(page), wanted)
        self.setCurrentWidget(self.table)
        self.show()
