"""The two segmentation docks, which differ only in who chooses β."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

from magicgui import widgets as mg
from napari.components import ViewerModel
from napari.layers import Image, Labels, Shapes
from napari.utils.events import Event
from qtpy.QtGui import QColor

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import PALETTE
from napari_bayes_us.core.options import Option
from napari_bayes_us.plugin.docks.forms import OutputDock
from napari_bayes_us.plugin.docks.more_layers import MoreLayers
from napari_bayes_us.plugin.docks.options_form import OptionsForm
from napari_bayes_us.plugin.docks.parts import (
    Fold,
    LayerPicker,
    Part,
    RunStrip,
    Status,
    ask_path,
    is_scan,
    row,
)
from napari_bayes_us.plugin.docks.segment_report import ReportTabs
from napari_bayes_us.plugin.docks.teaching import Teaching
from napari_bayes_us.plugin.jobs import Job
from napari_bayes_us.plugin.live import LiveRun, Trace, warm_up
from napari_bayes_us.plugin.window import unwrapped
from napari_bayes_us.plugin.writer import write_layers
from napari_bayes_us.segmentation.options import SegmentOptions
from napari_bayes_us.segmentation.report import findings

if TYPE_CHECKING:
    from napari_bayes_us.segmentation.result import Segmentation

COLOURS = [QColor.fromRgbF(*colour) for colour in PALETTE]
SAVES = {
    "Labels for 3D Slicer (*.seg.nrrd)": ".seg.nrrd",
    "Whole analysis (*.ome.zarr)": ".ome.zarr",
    "NIfTI labels (*.nii.gz)": ".nii.gz",
}


class _SegmentDock(OutputDock):
    hidden: ClassVar[tuple[str, ...]] = ()
    changed_specs: ClassVar[dict[str, Option]] = {}

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.image = LayerPicker(self, Image, "Scan", "The scan to segment.", accept=is_scan)
        self.roi = LayerPicker(
            self, (Labels, Shapes), "Region",
            "Segment only what is painted or drawn in this layer. Shapes go through all slices.",
            none="whole scan",
        )  # fmt: skip
        self.scribbles = LayerPicker(
            self, Labels, "Scribbles",
            "Dab label 1 on one tissue, label 2 on the next, and so on. Your dabs always hold.",
            none="none",
        )  # fmt: skip
        self.form = OptionsForm(SegmentOptions, self.hidden, self.changed_specs)
        self.more = Fold("More settings", self.form.advanced)
        self.strip = RunStrip(self, self._job, "Label every tissue, and watch the labels form.")
        self.findings = Status(self)
        self.report = ReportTabs()
        self.save_button = mg.PushButton(
            text="Save labels…",
            tooltip="Save the labels for 3D Slicer, or the whole analysis to reopen here.",
        )
        self.save_button.clicked.connect(self._ask_and_save)
        self._saving = row(self.save_button)
        self.also = MoreLayers(self)
        self.min_width = 350  # for the table's four columns
        inputs = [self.image, *self.form.basic, self.roi, self.scribbles]
        self.extend([*inputs, self.more, self.strip, self.also, self.findings])
        self.extend([Part(self.report), self._saving])
        self._saving.native.setVisible(False)
        self.image.changed.connect(self._scan_chosen)
        warm_up()

    def _job(self) -> Job:
        outputs = self._outputs_over(self.image.chosen())
        options = SegmentOptions(**self.form.values())
        run = LiveRun(outputs, self.roi.value, self.scribbles.value, options)
        self._prepare(run)
        run.on_trace, run.on_result = self._show_trace, self._show_result
        self.findings.say("")
        self.report.begin()
        self._saving.native.setVisible(False)
        return run.job

    def _forget(self, event: Event) -> None:
        super()._forget(event)
        if self._outputs is None or self._outputs.labels is None:
            self.also.forget()

    def _prepare(self, run: LiveRun) -> None:
        """Change a run before it starts."""

    def _show_trace(self, trace: Trace) -> None:
        self.report.show_trace(trace, COLOURS)

    def _show_result(self, result: "Segmentation") -> None:
        self.strip.status.say(result.summary())
        if self._outputs is not None:
            self.also.offer(self._outputs, result)
        self.findings.say("\n".join([*result.notes, *findings(result)]))
        self.report.show_result(
            result, [QColor.fromRgbF(*result.colour(k)) for k in result.tissues]
        )
        self._saving.native.setVisible(True)

    def save(self, path: str) -> None:
        """Write the labels as they are now, with any painting on them."""
        layer = None if self._outputs is None else self._outputs.labels
        with self.strip.status.showing_errors():
            if layer is None:
                raise InputError("The labels' layer is gone, or is another run's input. Press Run.")
            write_layers(path, [layer.as_layer_data_tuple()])
            self.strip.status.say(f"Saved {path}.")

    def _ask_and_save(self) -> None:
        with self.strip.status.showing_errors():
            if path := ask_path(self.native, "Save labels", "labels.seg.nrrd", SAVES):
                self.save(str(path))

    def _scan_chosen(self) -> None:
        """A finished run's figures must not pass for those of another scan."""
        job = self.strip.job
        if job is not None and not job.running:
            self.findings.say("")
            self.report.hide()
            self.also.forget()
            self._saving.native.setVisible(False)
            if job.error is None:
                self.strip.status.say("")


class SupervisedWidget(_SegmentDock):
    """Segmentation with the smoothness β that the user sets, and tissues that they may teach."""

    purpose = "Divide a whole scan into tissue classes, with a smoothness that you choose."

    hidden = ("beta_method", "beta_start")
    changed_specs: ClassVar = {
        "beta": replace(SegmentOptions.specs()["beta"], default=1.0, words=())
    }

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.teaching = Teaching(self)
        self.insert(1, self.teaching.source)
        self.insert(self.index(self.more), self.teaching)

    def _prepare(self, run: LiveRun) -> None:
        self.teaching.prepare(run)

    def _show_result(self, result: "Segmentation") -> None:
        super()._show_result(result)
        self.teaching.finished(result)


class EstimatedBetaWidget(_SegmentDock):
    """Segmentation that finds the smoothness β from the scan."""

    purpose = "Divide a whole scan into tissue classes, and estimate their smoothness, β."

    hidden = ("beta",)


def send_to_segmentation(viewer: ViewerModel, layer: Image, **options: Any) -> Job | None:
    """Open a segmentation dock, choose `layer` and `options` in it, and press Run.

    Args:
        viewer: The napari viewer.
        layer: The scan's Image layer.
        **options: Those of `segment`.

    Returns:
        The running job, or None if the dock refused the input; it then says why.
    """
    viewer = unwrapped(viewer)
    supervised = options.get("beta", "estimate") != "estimate"
    if not supervised:
        options.pop("beta", None)
    name = "Supervised segmentation" if supervised else "Segmentation with estimated β"
    kind = SupervisedWidget if supervised else EstimatedBetaWidget
    dock = kind.opened(viewer, name, tabify=True)
    dock.image.value = unwrapped(layer)
    dock.form.set_values(**options)
    return dock.strip.run()
