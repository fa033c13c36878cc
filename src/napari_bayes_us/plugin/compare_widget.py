"""The dock that compares two masks or two readers' studies, and shows cases side by side."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import napari
import numpy as np
from magicgui.types import FileDialogMode
from magicgui.widgets import ComboBox, FileEdit, PushButton
from napari.components import ViewerModel
from napari.layers import Labels as LabelsLayer
from napari.layers import Layer

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import PALETTE, Labels
from napari_bayes_us.core.names import legible
from napari_bayes_us.measuring.measurement import Measurement
from napari_bayes_us.plugin.docks.forms import Dock, docks_of
from napari_bayes_us.plugin.docks.parts import LayerPicker, Part, RunStrip, row
from napari_bayes_us.plugin.docks.plots import FigureBox, Table
from napari_bayes_us.plugin.jobs import Job
from napari_bayes_us.plugin.layers import looks
from napari_bayes_us.plugin.layers.conversion import geometry_of, layers_of
from napari_bayes_us.plugin.layers.matching import labels_of
from napari_bayes_us.plugin.window import guard_canvas, qt_window, remove_layers

if TYPE_CHECKING:
    from napari_bayes_us.measuring.agreement import CaseAgreement, StudyComparison
    from napari_bayes_us.measuring.comparison import Comparison, LabelAgreement

COLUMNS = {
    "Dice": "The overlap, from 0 to 1.",
    "HD95": "The 95% Hausdorff distance between the surfaces.",
    "Size": "The second reader's size against the first's.",
}


class CompareWidget(Dock):
    """How far two readers agree."""

    purpose = "See how far two masks, or two readers of a study, agree."

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.comparison: Comparison | None = None
        self.study: StudyComparison | None = None
        self.pair_viewer: ViewerModel | None = None
        self._listed: list[CaseAgreement] = []
        self.kind = ComboBox(
            choices=["two layers", "two studies"], label="Compare", tooltip="What to compare."
        )
        self.layers = [
            LayerPicker(self, LabelsLayer, which, f"The {which.lower()} reader's labels.")
            for which in ("First", "Second")
        ]
        self.folders = [
            FileEdit(
                mode=FileDialogMode.EXISTING_DIRECTORY,
                label=which,
                tooltip="A work folder, or a folder of masks.",
            )
            for which in ("First", "Second")
        ]
        self.strip = RunStrip(self, self._job, "Measure the agreement.", "Compare")
        self.table = Table()
        self.open_button = PushButton(
            text="Side by side", tooltip="Open both masks of the selected case in a second window."
        )
        self.consensus_button = PushButton(
            text="Add consensus", tooltip="Add a layer with outlines midway between the two."
        )
        self.figure = FigureBox(self)
        self._results = Part(self.table, self.figure)
        self._buttons = row(self.open_button, self.consensus_button)
        inputs = [self.kind, *self.layers, *self.folders]
        self.extend([*inputs, self.strip, self._buttons, self._results])
        self.kind.changed.connect(self._kind_chosen)
        self.open_button.clicked.connect(self._open)
        self.table.doubleClicked.connect(self._open)
        self.consensus_button.clicked.connect(lambda: self.strip.run(self._consensus_job))
        if len(choices := self.layers[0].choices) > 1:
            self.layers[0].value, self.layers[1].value = choices[-2:]
        for dock in docks_of(self.viewer):
            if worklist := getattr(dock, "worklist", None):
                self.kind.value, self.folders[0].value = "two studies", worklist.work
        self._kind_chosen()

    def _kind_chosen(self) -> None:
        for picker, folder in zip(self.layers, self.folders, strict=True):
            picker.visible = self.kind.value == "two layers"
            folder.visible = self.kind.value != "two layers"
        self.strip.cancel()
        self.strip.status.say("")
        self.comparison = self.study = None
        self._results.visible = self._buttons.visible = False

    def _job(self) -> Job:
        from napari_bayes_us.study.compare import compare

        if self.kind.value == "two layers":
            layers = [picker.chosen() for picker in self.layers]
            if layers[0] is layers[1]:
                raise InputError("Choose two different layers.")
            a, b = (_snapshot(labels_of(layer, [])) for layer in layers)
            job = Job(lambda: compare(a, b), on_result=self._show_masks)
            return job.end_with(self.viewer, *layers)
        if not all(folder.line_edit.value.strip() for folder in self.folders):
            raise InputError("Choose each reader's work folder, or folder of masks.")
        first, second = (Path(folder.line_edit.value) for folder in self.folders)
        if not (first.is_dir() and second.is_dir()) or ".zarr" in (first.suffix, second.suffix):
            raise InputError("Choose two folders. To compare two files, open them as layers.")
        job = Job(lambda: compare(first, second, progress=job.report), on_result=self._show_study)
        return job.end_with(self.viewer)

    def _show_masks(self, comparison: "Comparison") -> None:
        self.comparison, labels = comparison, comparison.agreements
        self._fill("Label", [each.name for each in labels], list(labels))
        self.strip.status.say(" ".join(comparison.notes) if labels else str(comparison))

    def _show_study(self, study: "StudyComparison") -> None:
        from matplotlib.figure import Figure

        from napari_bayes_us.measuring.agreement_plot import draw_agreement

        self.study, self._listed = study, [case for case in study.worst(None) if case.labels]
        worst = [min(case.labels, key=lambda each: each.dice) for case in self._listed]
        self._fill("Case", [legible(case.name) for case in self._listed], worst)
        self.strip.status.say(study.summary())
        if any(summary.cases for summary in study.summaries):
            figure = draw_agreement(study, Figure(dpi=72))
            self.figure.show_figure(figure, 200 * len(figure.axes))

    def _fill(self, heading: str, names: list[str], labels: "list[LabelAgreement]") -> None:
        self.figure.show_figure(None)
        self.table.fill(
            {heading: "Point at a row for all its numbers."} | COLUMNS,
            [[name, *_cells(each)] for name, each in zip(names, labels, strict=True)],
            [looks.code_of(PALETTE[(each.label - 1) % len(PALETTE)]) for each in labels],
            list(map(str, labels)),
        )
        self.table.setFixedHeight(min(self.table.full_height(), 180))
        self.table.selectRow(0)
        self._results.visible = self._buttons.visible = bool(labels)
        self.consensus_button.visible = self.comparison is not None

    def _open(self, *_: object) -> None:
        if self.comparison is not None:
            self._side_by_side(self.comparison, "Two layers")
        elif self._listed:
            self.strip.run(self._case_job)

    def _case_job(self) -> Job:
        case, said = self._listed[self.table.currentRow()], self.strip.status.text

        def show(comparison: "Comparison") -> None:
            self._side_by_side(comparison, case.name)
            self.strip.status.say(said)

        return Job(case.open, on_result=show).end_with(self.viewer)

    def _side_by_side(self, comparison: "Comparison", title: str) -> None:
        """In a window of its own, so that the user's layers and view stay as they are."""
        viewer = self.pair_viewer
        has_window = qt_window(self.viewer) is not None
        if viewer is None or (has_window and not _is_showing(viewer)):
            viewer = self.pair_viewer = napari.Viewer() if has_window else ViewerModel()
        show_side_by_side(viewer, comparison)
        viewer.title = f"{title}: first reader on the left, second on the right"

    def _consensus_job(self) -> Job:
        comparison, first = self.comparison, self.layers[0].chosen()
        assert comparison is not None

        def show(consensus: Labels) -> None:
            ((data, keywords, kind),) = layers_of(consensus, "consensus")
            if consensus.shape == first.data.shape:
                keywords |= geometry_of(first) | {"metadata": keywords["metadata"]}
            self.viewer.add_layer(Layer.create(data, keywords, kind))

        return Job(comparison.consensus, on_result=show).end_with(self.viewer, first)


def show_side_by_side(viewer: ViewerModel, comparison: "Comparison") -> None:
    """Replace the last pair in `viewer` by the two masks, each over the scan and read-only.

    A volume opens at the slice where they differ most.
    """
    guard_canvas(viewer)
    remove_layers(viewer, *(layer for layer in viewer.layers if layer.metadata.get("compared")))
    a, b = comparison.a, comparison.b
    for mask, name in ((a, "first reader"), (b, "second reader")):
        scan = layers_of(a.scan, "scan")[:1] if a.has_image else []
        for data, keywords, kind in (*scan, layers_of(mask.plain(), name)[0]):
            keywords["metadata"]["compared"] = True
            layer = viewer.add_layer(Layer.create(data, keywords, kind))
        layer.editable, layer.contour, layer.opacity = False, 2 * a.has_image, 1
    viewer.canvas.grid.stride, viewer.canvas.grid.shape = 1 + a.has_image, (1, 2)
    viewer.canvas.grid.enabled = True
    if a.scan.ndim == 3:
        differing = ((a.labels > 0) != (b.labels > 0)).sum(axis=(1, 2))
        viewer.dims.set_current_step(0, int(np.argmax(np.asarray(differing))))
    viewer.reset_view()


def _is_showing(viewer: ViewerModel) -> bool:
    window = qt_window(viewer)
    return window is not None and window.isVisible()


def _snapshot(mask: Labels) -> Labels:
    """The user may paint on while the job reads it."""
    values = mask.labels.copy()
    scan = mask.scan if mask.has_image else replace(mask.scan, data=values)
    return replace(mask, labels=values, scan=scan)


def _cells(each: "LabelAgreement") -> list[str]:
    if not (each.size_a and each.size_b):
        return ["0", "", "first only" if each.size_a else "second only"]
    distance = str(Measurement(float(each.hausdorff_95), unit=each.unit))
    return [f"{each.dice:.2f}", distance, f"{each.size_difference / each.size_a:+.0%}"]
