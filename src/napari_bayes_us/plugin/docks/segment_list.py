"""The list of a scan's segments."""

from collections.abc import Callable

from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QColorDialog, QHeaderView, QTreeWidget, QTreeWidgetItem

from napari_bayes_us.core.scan import Scan
from napari_bayes_us.measuring.measurement import Measurement
from napari_bayes_us.plugin.docks.parts import Part
from napari_bayes_us.plugin.layers.segments import Segments
from napari_bayes_us.study import segments

COLOUR, NAME, SIZE, SHOWN, LOCKED = range(5)
_TICKS = {True: Qt.CheckState.Checked, False: Qt.CheckState.Unchecked}
Guard = Callable[[Callable[[], object]], Callable[..., None]]


class SegmentList(Part):
    """It takes no keyboard focus, so letters stay shortcuts.

    Args:
        guarded: Wraps an action so that a refusal is shown.
        on_pick: Receives the label of a segment that is clicked.
    """

    def __init__(self, guarded: Guard, on_pick: Callable[[int], None]) -> None:
        super().__init__()
        self._guarded, self._on_pick = guarded, on_pick
        self._segments: Segments | None = None
        self._rows: list[int] = []
        self.tree = tree = QTreeWidget()
        tree.setHeaderLabels(["", "Segment", "Size", "Show", "Lock"])
        tree.setRootIsDecorated(False)
        tree.setUniformRowHeights(True)
        tree.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        tree.setEditTriggers(QTreeWidget.EditTrigger.NoEditTriggers)
        tree.setToolTip(
            "Click a segment to go to it. Double-click its name or colour to change it."
        )
        tree.header().setStretchLastSection(False)
        tree.header().setMinimumSectionSize(20)
        tree.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        tree.header().setSectionResizeMode(NAME, QHeaderView.ResizeMode.Stretch)
        tree.setFixedHeight(140)
        tree.setStyleSheet(
            "QTreeWidget::item:selected {background: rgba(100, 140, 255, 110)}"
            "QTreeWidget::indicator:unchecked {border: 1px solid gray; width: 10px; height: 10px}"
        )
        tree.itemClicked.connect(self._clicked)
        tree.itemDoubleClicked.connect(self._double_clicked)
        tree.itemChanged.connect(self._edited)
        self.native.layout().addWidget(tree)

    @property
    def chosen(self) -> int | None:
        rows = [index.row() for index in self.tree.selectedIndexes()]
        return self._rows[rows[0]] if rows else None

    def choose(self, label: int | None) -> None:
        self.tree.clearSelection()
        if label in self._rows:
            self.tree.setCurrentItem(self._item(label))
            self._item(label).setSelected(True)

    def fill(self, shown: Segments | None) -> None:
        """The rows are reused: Qt may be in the middle of a click on one."""
        chosen = self.chosen if shown is self._segments else None
        self._segments, self._rows = shown, list(shown.sizes) if shown else []
        with QSignalBlocker(self.tree):
            while self.tree.topLevelItemCount() > len(self._rows):
                self.tree.takeTopLevelItem(len(self._rows))
            while self.tree.topLevelItemCount() < len(self._rows):
                item = QTreeWidgetItem(self.tree)
                item.setFlags(item.flags() | Qt.ItemFlag.ItemIsEditable)
            for label in self._rows if shown else ():
                self._describe(label)
            self.choose(chosen if chosen in self._rows else max(self._rows, default=None))

    def _item(self, label: int) -> QTreeWidgetItem:
        item = self.tree.topLevelItem(self._rows.index(label))
        assert item is not None
        return item

    def _describe(self, label: int) -> None:
        assert self._segments is not None
        work, item = self._segments.work, self._item(label)
        traits, swatch = work.traits_of(label), QPixmap(12, 12)
        swatch.fill(QColor.fromRgbF(*work.colour(label)))
        icon = QIcon(swatch)
        icon.addPixmap(swatch, QIcon.Mode.Selected)  # or the highlight would tint it
        item.setIcon(COLOUR, icon)
        item.setText(NAME, work.name(label))
        item.setToolTip(NAME, f"Accepted by {traits.reader}." if traits.reader else "")
        item.setText(SIZE, size_text(self._segments.sizes[label], work.scan))
        item.setCheckState(SHOWN, _TICKS[not traits.hidden])
        item.setCheckState(LOCKED, _TICKS[traits.locked])

    def _label_of(self, item: QTreeWidgetItem) -> int:
        return self._rows[self.tree.indexOfTopLevelItem(item)]

    def _clicked(self, item: QTreeWidgetItem, column: int) -> None:
        if column not in (SHOWN, LOCKED):
            self._on_pick(self._label_of(item))

    def _double_clicked(self, item: QTreeWidgetItem, column: int) -> None:
        label, shown = self._label_of(item), self._segments
        if column == NAME:
            self.tree.editItem(item, NAME)
        elif column == COLOUR and shown is not None:
            colour = QColorDialog.getColor(QColor.fromRgbF(*shown.work.colour(label)), self.tree)
            if colour.isValid():
                with shown.edit() as work:
                    work.set_traits(label, colour=(colour.redF(), colour.greenF(), colour.blueF()))

    def _edited(self, item: QTreeWidgetItem, column: int) -> None:
        label, shown = self._label_of(item), self._segments
        name, is_ticked = item.text(NAME), item.checkState(column) == _TICKS[True]

        def change() -> None:
            assert shown is not None
            with shown.edit() as work:
                if column == NAME:
                    segments.rename(work, label, name)
                elif column == SHOWN:
                    work.set_traits(label, hidden=not is_ticked)
                else:
                    work.set_traits(label, locked=is_ticked)
            if column == NAME:
                self._on_pick(label)

        self._guarded(change)()
        self.fill(shown)  # a name that was refused goes back


def size_text(voxels: int, scan: Scan) -> str:
    if scan.spacing is None or scan.time_axis is not None:
        return f"{voxels:,} pixels"
    return str(Measurement(voxels * scan.voxel_size, unit="mm²" if scan.ndim == 2 else "mm³"))
