"""The Measure dock."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from magicgui import widgets as mg
from napari.components import ViewerModel
from napari.layers import Image, Layer
from napari.layers import Labels as LabelsLayer
from napari.utils.events import Event
from qtpy.QtGui import QColor

from napari_bayes_us.core.labels import Labels
from napari_bayes_us.measuring.lesions import measure_lesions
from napari_bayes_us.measuring.measure import measure
from napari_bayes_us.measuring.measurement import TITLES, Measurements
from napari_bayes_us.outlining.lesion import Lesion
from napari_bayes_us.plugin.docks.forms import Dock
from napari_bayes_us.plugin.docks.parts import LayerPicker, Part, RunStrip, ask_path, is_scan, row
from napari_bayes_us.plugin.docks.plots import Chart, Line, Table
from napari_bayes_us.plugin.jobs import Job
from napari_bayes_us.plugin.layers import calipers as drawn
from napari_bayes_us.plugin.layers import crosshair
from napari_bayes_us.plugin.layers.accepted import OUTLINES
from napari_bayes_us.plugin.layers.conversion import link_of, on_grid, record_of, scan_of
from napari_bayes_us.plugin.layers.draft import TEMPORARY
from napari_bayes_us.plugin.window import single_shot
from napari_bayes_us.saving import write
from napari_bayes_us.segmentation.result import Segmentation
from napari_bayes_us.study.lesions import held

WHOLE = "Whole label"
MEANINGS = {
    "volume": "All voxels of the label.",
    "area": "All pixels of the label.",
    "thickness": "From top to bottom along the beam, where that is longest.",
    "diameter": "The longest straight line between two points of the outline.",
    "volume_ml": "The same volume, in millilitres.",
    "major_diameter": "The widest of its diameters along its own axes, which are at right angles.",
    "middle_diameter": "The second of its diameters along its own axes.",
    "minor_diameter": "The narrowest of its diameters along its own axes.",
    "surface_area": "The area of its boundary, without the steps of the voxels.",
    "perimeter": "The length of its outline, without the steps of the pixels.",
    "sphericity": "1 for a ball or a disc, and less the longer or rougher it is.",
    "echo_contrast": "Its median echo level against the tissue around it. Below 0 it is darker.",
    "top_depth": "How close it comes to the skin surface, along the beam.",
    "deepest_depth": "How far below the skin surface it reaches, along the beam.",
    "layer_thickness": "The mean thickness along the beam, as for a layer of skin.",
    "alpha": "How even its echoes are: 2 is even speckle, lower means more bright spots.",
    "gamma": "How bright it is, in the scan's own units.",
    "pieces": "How many separate parts the label has.",
    "frame": "The frame of the cine loop where it is largest.",
    "touches_border": "Whether it reaches the edge of what was scanned.",
}


class MeasureWidget(Dock):
    """Sizes and depths of one label, drawn over the scan.

    Attributes:
        results: The newest measurements: of the whole label, and of each lesion in it.
    """

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.results: dict[str, Measurements] = {}
        self._measured: tuple[Image, int] | None = None
        self.image = LayerPicker(self, Image, "Scan", "The scan under the labels.", accept=is_scan)
        self.mask = LayerPicker(
            self, LabelsLayer, "Labels", "Accepted lesions, a segmentation or a painted mask.",
            accept=lambda layer: not layer.metadata.get(TEMPORARY),
        )  # fmt: skip
        self.value_picker = mg.SpinBox(
            value=1, min=1, max=2**31 - 1, label="Label",
            tooltip="Which label to measure. It follows the label selected in the layer.",
        )  # fmt: skip
        self.strip = RunStrip(self, self._job, "Measure the label and draw its lines.", "Measure")
        self.lesion = mg.ComboBox(
            choices=lambda _: list(self.results), gui_only=True, label="",
            tooltip="The label has separate lesions. Choose the one to show.",
        )  # fmt: skip
        self.table = Table()
        self.draw_button = mg.PushButton(
            text="Draw skin",
            tooltip="Click along the skin and double-click to finish. Depths are then measured "
            "from your line. In a volume, draw on a few slices.",
        )
        self.find_button = mg.PushButton(
            text="Find it again", tooltip="Drop your line, and find the skin automatically."
        )
        self.save_button = mg.PushButton(text="Save as CSV…", tooltip="Save these measurements.")
        self.areas = Chart("Area", "The area in each frame, within its 90% interval.", 90)
        self.frames_button = mg.PushButton(
            text="Save areas as CSV…", tooltip="Save the area in each frame of the loop."
        )
        self._loop = Part(self.areas)
        self._loop.native.layout().addWidget(self.frames_button.native)
        self._choice = row(self.lesion)
        self._report = [row(self.save_button, self.draw_button, self.find_button), Part(self.table)]
        self.min_width = 350  # for the table's three columns
        self.extend([self.image, self.mask, self.value_picker, self.strip, self._choice])
        self.extend([self._loop, *self._report])

        self._again = single_shot(lambda: self.strip.run(), self.native)
        self.mask.changed.connect(self._follow_label)
        self.image.changed.connect(self._scan_chosen)
        self.lesion.changed.connect(self._show_chosen)
        self.table.cellClicked.connect(self._go_to_row)
        self.draw_button.clicked.connect(lambda: self._with_image(drawn.draw_surface))
        self.find_button.clicked.connect(self._find_again)
        self.save_button.clicked.connect(lambda: self._ask_and_save(frames=False))
        self.frames_button.clicked.connect(lambda: self._ask_and_save(frames=True))
        self._follow_label()
        self._forget()

    def save(self, path: str | Path, frames: bool = False) -> None:
        """Write one row for each lesion that was measured, or for each of its `frames`."""
        label = self._measured and self._measured[1]
        rows = [
            {"label": label, "part": part} | cells
            for part, each in self.results.items()
            for cells in (each.frame_rows() if frames else [each.row()])
        ]
        with self.strip.status.showing_errors():
            self.strip.status.say(f"Saved {write(path, rows)}.")

    def _job(self) -> Job:
        self._forget()
        image, layer, label = self.image.chosen(), self.mask.chosen(), self.value_picker.value
        link, data = link_of(layer), on_grid(layer, image).copy()  # the user may paint on meanwhile
        work = partial(
            _measure_parts,
            partial(Labels, data, scan_of(image), **record_of(layer)),
            label,
            [*layer.metadata.get(OUTLINES, ()), link and link.result],
            drawn.corrected_surface(self.viewer, image),
        )
        job = Job(work, on_result=partial(self._show, image, label))
        return job.end_with(self.viewer, image, layer)

    def _forget(self) -> None:
        """Numbers of an earlier label must not stand beside a new label's name or error."""
        self.results, self._measured = {}, None
        for part in (self._choice, self._loop, *self._report):
            part.native.setVisible(False)

    def _scan_chosen(self) -> None:
        if self._measured and self._measured[0] is not self.image.value:
            self._forget()
            self.strip.status.say("")

    def _show(self, image: Image, label: int, results: dict[str, Measurements]) -> None:
        self.results, self._measured = results, (image, label)
        with self.lesion.changed.blocked():
            self.lesion.reset_choices()
        self._choice.native.setVisible(len(results) > 1)
        self._show_chosen()
        for part in self._report:  # after the table is filled, so that it gets its full height
            part.native.setVisible(True)

    def _show_chosen(self) -> None:
        if self.lesion.value not in self.results:
            return
        measured = self.results[self.lesion.value]
        _fill(self.table, measured)
        _plot(self.areas, measured)
        self._loop.native.setVisible(bool(measured.areas))
        self.strip.status.say(" ".join(measured.notes()))
        self.find_button.enabled = measured.surface_source == "given"
        self._with_image(self._draw, measured)

    def _draw(self, viewer: ViewerModel, image: Image, measured: Measurements) -> None:
        drawn.show_lines(viewer, image, measured)
        self._watch(drawn.own_layer(viewer, image, drawn.SURFACE), "data", self._surface_edited)

    def _with_image(self, action: Callable[..., None], *arguments: object) -> None:
        if self._measured and self._measured[0] in self.viewer.layers:
            action(self.viewer, self._measured[0], *arguments)

    def _watch(self, layer: Layer, event: str, callback: Callable[..., None]) -> None:
        emitter = getattr(layer.events, event)
        if (emitter, callback) not in self._listeners:
            self.listen(emitter, callback)

    def _surface_edited(self, event: Event) -> None:
        if str(event.action).endswith("ed"):  # not while the mouse is still at it
            self._again.start()

    def _find_again(self) -> None:
        self._with_image(drawn.forget_surface)
        self.strip.run()

    def _follow_label(self, *_: object) -> None:
        if (layer := self.mask.value) is not None:
            self.value_picker.value = int(np.clip(layer.selected_label, 1, self.value_picker.max))
            self._watch(layer, "selected_label", self._follow_label)

    def _go_to_row(self, index: int, _: int) -> None:
        measured = self.results[self.lesion.value]
        name = list(measured)[index]
        if name in measured.lines:
            # The diameter's shadow lies on the thickest slice.
            line = measured.lines["thickness" if name == "diameter" else name]
            self._with_image(crosshair.move_to, line.mean(axis=0))

    def _ask_and_save(self, frames: bool) -> None:
        kinds = {"CSV (*.csv)": ".csv"}
        with self.strip.status.showing_errors():
            if path := ask_path(self.native, "Save measurements", "measurements.csv", kinds):
                self.save(path, frames)


def _measure_parts(
    labels: Callable[[], Labels], label: int, results: Sequence[object], surface: np.ndarray | None
) -> dict[str, Measurements]:
    """A result stands in for its voxels, with its intervals, until they are edited."""
    painted = labels()  # this may read all of a lazy layer
    for result in results:
        if isinstance(result, Segmentation) and result.equals(painted.labels, label):
            painted = replace(result, scan=painted.scan)
    outlines = [held(each) for each in results if isinstance(each, Lesion)]
    lesions = measure_lesions(painted, label, outlines=outlines, surface=surface)
    if len(lesions) == 1:
        return {WHOLE: lesions[0].measurements}
    parts = {f"Lesion {each.lesion}": each.measurements for each in lesions}
    return parts | {WHOLE: measure(painted, label, surface=surface)}


def _plot(chart: Chart, measured: Measurements) -> None:
    if measured.areas:
        frames = np.arange(len(measured.areas))
        low, high, value = np.array([(x.low, x.high, x.value) for x in measured.areas], float).T
        chart.title, grey = measured.areas[0].unit, QColor("grey")
        chart.plot(
            [Line(frames, low, grey), Line(frames, high, grey), Line(frames, value)], "frame"
        )


def _fill(table: Table, measured: Measurements) -> None:
    columns = {"": "", "Value": "Click a length to see its slice.", "90% interval": ""}
    table.fill(
        columns,
        [[TITLES[name], each.value_text, each.interval_text] for name, each in measured.items()],
        [drawn.COLOURS.get(name, "") for name in measured],
        [MEANINGS[name] for name in measured],
    )
    table.setColumnHidden(2, measured["thickness"].low is None)
    table.setFixedHeight(table.full_height())
