"""The list of cases with their status."""

from collections.abc import Callable

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem

from napari_bayes_us.plugin.docks.parts import Part
from napari_bayes_us.study import store

_MARKS = {
    store.TO_DO: "",
    store.IN_PROGRESS: "…",
    store.DONE: "✓",
    store.NO_LESION: "✓",
    store.AUTOMATIC: "?",
    store.FAILED: "✗",
}


class CaseList(Part):
    """It takes no keyboard focus, so letters stay shortcuts."""

    def __init__(self, on_click: Callable[[], None]) -> None:
        super().__init__()
        self.statuses: list[str] = []
        self.tree = tree = QTreeWidget()
        tree.setColumnCount(2)
        tree.setHeaderHidden(True)
        tree.setRootIsDecorated(False)
        tree.setUniformRowHeights(True)
        tree.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        tree.setTextElideMode(Qt.TextElideMode.ElideLeft)
        tree.setToolTip("Click a case to open it.")
        tree.header().setStretchLastSection(False)
        tree.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        tree.setColumnWidth(1, tree.fontMetrics().horizontalAdvance(f"MMM {store.IN_PROGRESS}"))
        tree.setMinimumHeight(120)
        tree.itemClicked.connect(on_click)
        self.native.layout().addWidget(tree)

    @property
    def clicked_row(self) -> int:
        return self.tree.currentIndex().row()

    def fill(self, cases: list[tuple[str, str]]) -> None:
        self.tree.clear()
        self.statuses = [status for _, status in cases]
        self.tree.addTopLevelItems([QTreeWidgetItem([name, _text(s)]) for name, s in cases])

    def set_status(self, position: int, status: str) -> None:
        self.statuses[position] = status
        if item := self.tree.topLevelItem(position):
            item.setText(1, _text(status))

    def select(self, position: int) -> None:
        if item := self.tree.topLevelItem(position):
            self.tree.setCurrentItem(item)


def _text(status: str) -> str:
    return f"{_MARKS.get(status, '')} {status}".strip()
