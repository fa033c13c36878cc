"""The dock that ranks amplitude laws on a region, and segments with the one chosen."""

from typing import TYPE_CHECKING

from magicgui.widgets import PushButton
from napari.components import ViewerModel
from napari.layers import Image, Labels, Shapes

from napari_bayes_us.plugin.docks.forms import Dock
from napari_bayes_us.plugin.docks.options_form import OptionsForm
from napari_bayes_us.plugin.docks.parts import Fold, LayerPicker, Part, RunStrip, is_scan
from napari_bayes_us.plugin.docks.plots import FigureBox, Table
from napari_bayes_us.plugin.jobs import Job
from napari_bayes_us.plugin.layers.conversion import scan_of
from napari_bayes_us.plugin.layers.regions import region_of
from napari_bayes_us.plugin.segment_widget import send_to_segmentation
from napari_bayes_us.speckle.comparison_options import LawsOptions

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from napari_bayes_us.speckle.comparison import LawComparison

COLUMNS = {
    "Law": "Best first. Point at a row to see the fitted parameters.",
    "BIC gap": "How much worse than the best law. Above 10 is strong evidence against it.",
    "Misfit": "The largest gap between the law and the region's echoes, from 0 to 1.",
}


class LawsWidget(Dock):
    """Which law of echo amplitude describes a tissue best."""

    purpose = "Find the law that best describes the echoes of a tissue."

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.comparison: LawComparison | None = None
        self.image = LayerPicker(self, Image, "Scan", "The scan to look at.", accept=is_scan)
        self.region = LayerPicker(
            self, (Labels, Shapes), "Region",
            "A layer that marks one tissue: a segmentation, your own painting, or a shape.",
            none="whole scan",
        )  # fmt: skip
        self.form = OptionsForm(LawsOptions)
        self.form.controls["label"].native.setSpecialValueText("all")
        self.strip = RunStrip(self, self._job, "Fit six laws to the region's echoes.", "Compare")
        self.table = Table()
        self.table.itemSelectionChanged.connect(self._law_chosen)
        self.segment_button = PushButton(
            tooltip="Segment the scan with the law that is selected in the table."
        )
        self.segment_button.clicked.connect(self._segment)
        self.figure = FigureBox(self)
        self.figure.setToolTip("Grey is the region's echoes. The lower plot magnifies the tail.")
        self._plot = Part(self.table, self.figure)
        more = Fold("More settings", self.form.advanced)
        inputs = [self.image, self.region, *self.form.basic, more]
        self.extend([*inputs, self.strip, self._plot, self.segment_button])
        self.region.changed.connect(self._region_chosen)
        self.image.changed.connect(self._clear)
        self._region_chosen()
        self._clear()

    def _region_chosen(self) -> None:
        layer = self.region.value
        painted = isinstance(layer, Labels)
        self.form.controls["label"].enabled = painted
        self.form.set_values(label=(layer.selected_label or None) if painted else None)

    def _clear(self) -> None:
        """A ranking belongs to the scan that it was made on."""
        self.strip.cancel()
        self.strip.status.say("")
        self.comparison = None
        self._plot.visible = self.segment_button.visible = False

    def _job(self) -> Job:
        image, options = self.image.chosen(), self.form.values()
        scan = scan_of(image)
        region = region_of(self.region.value, image, self.viewer)
        self._clear()

        def compare() -> "tuple[LawComparison, Figure]":
            from matplotlib.figure import Figure

            from napari_bayes_us.speckle.comparison import compare_laws
            from napari_bayes_us.speckle.comparison_plot import draw_laws

            comparison = compare_laws(scan, region, **options)
            figure = draw_laws(comparison, Figure(figsize=(3, 3)))
            _compact(figure)
            figure.draw_without_rendering()  # the first drawing loads fonts: not on the UI thread
            return comparison, figure

        return Job(compare, on_result=self._show).end_with(self.viewer, image)

    def _show(self, outcome: "tuple[LawComparison, Figure]") -> None:
        from napari_bayes_us.speckle.comparison import TITLES
        from napari_bayes_us.speckle.comparison_plot import STYLES

        self.comparison, figure = outcome
        rows = self.comparison.table()
        self.table.fill(
            COLUMNS,
            [[TITLES[r["law"]], f"{r['delta_bic']:.0f}", f"{r['distance']:.3f}"] for r in rows],
            [STYLES[row["law"]][0] for row in rows],
            [row["parameters"] for row in rows],
        )
        self.table.setFixedHeight(self.table.full_height())
        self.table.selectRow(0)
        self._law_chosen()
        self.figure.show_figure(figure, 250)
        self._plot.visible = self.segment_button.visible = True
        self.strip.status.say(self.comparison.summary())

    def _law_chosen(self) -> None:
        if title := self.table.item(self.table.currentRow(), 0):
            self.segment_button.text = f"Segment with {title.text()}"

    def _segment(self) -> None:
        if self.comparison is not None:
            law = self.comparison[self.table.currentRow()].law
            range_db = self.form.values()["dynamic_range"]
            send_to_segmentation(self.viewer, self.image.chosen(), law=law, dynamic_range=range_db)


def _compact(figure: "Figure") -> None:
    """Fit the plots in a dock, where the table serves as their legend."""
    body, tail = figure.axes
    body.legend().remove()
    body.set_xlabel("")
    tail.set_ylabel("Tail")
    for axes in figure.axes:
        axes.tick_params(labelsize=8)
        for label in (axes.xaxis.label, axes.yaxis.label):
            label.set_fontsize(8)
