"""The part of the Supervised segmentation dock that learns from strokes, or applies a model."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from magicgui import widgets as mg
from napari.layers import Labels as LabelsLayer
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication, QFileDialog

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import Labels, distinct
from napari_bayes_us.io.files import load_model
from napari_bayes_us.plugin.docks.parts import Part, row
from napari_bayes_us.plugin.jobs import Job
from napari_bayes_us.plugin.layers import crosshair, looks
from napari_bayes_us.plugin.layers.conversion import geometry_of
from napari_bayes_us.plugin.window import single_shot
from napari_bayes_us.saving import write

if TYPE_CHECKING:
    from napari_bayes_us.learning.model import Model
    from napari_bayes_us.plugin.live import LiveRun
    from napari_bayes_us.plugin.segment_widget import SupervisedWidget
    from napari_bayes_us.segmentation.result import Segmentation

SPECKLE, STROKES, MODEL = "their brightness", "my strokes", "a saved model"
HOW = (
    "Paint a few strokes of label 1 in the surroundings, then label 2 in a structure, and so on. "
    "Press = for the next label."
)


class Teaching(Part):
    """The buttons. `source` is the menu that says what the tissues are told by.

    Attributes:
        opened: The model from a file.
    """

    def __init__(self, dock: "SupervisedWidget") -> None:
        super().__init__()
        self._dock = dock
        self.opened: Model | None = None
        self._run: LiveRun | None = None
        self._result: Segmentation | None = None
        self._watched: LabelsLayer | None = None
        self._learnt_from: np.ndarray | None = None
        self.source = mg.ComboBox(
            choices=(SPECKLE, STROKES, MODEL),
            label="Tissues by",
            tooltip="What tells the tissues apart. Strokes are learnt whenever the brush lifts.",
        )
        buttons = [
            ("Paint strokes", "Teach your own tissues, by painting on them.", self.paint),
            ("Open model…", "Label the scan by a model that was saved.", self._ask_and_open),
            ("Save model…", "Keep what was learnt, for other scans.", self._ask_and_save),
            ("Slice in doubt", "Go to the slice where another stroke helps most.", self.point),
        ]
        made = [mg.PushButton(text=text, tooltip=tooltip) for text, tooltip, _ in buttons]
        for button, (*_, action) in zip(made, buttons, strict=True):
            button.clicked.connect(action)
        self.paint_button, self.open_button, self.save_button, self.doubt_button = made
        self.extend([row(*made[:2]), row(*made[2:])])
        self._soon = single_shot(self._relearn, self.native)
        self.source.changed.connect(self._watch)
        dock.scribbles.changed.connect(self._watch)
        dock.image.changed.connect(self._forget)
        dock.on_close += [self._release, self._forget]
        self.native_parent_changed.connect(self._watch)
        self._show_buttons()

    def prepare(self, run: "LiveRun") -> None:
        """Give a run its model, or have it learn one."""
        if self.source.value == STROKES:
            run.learn_from(self._dock.scribbles.chosen())
        elif self.source.value == MODEL:
            if self.opened is None:
                raise InputError("Press “Open model…” to choose a model first.")
            run.model = self.opened
        self._watch()
        self._run, self._result = run, None
        self._show_buttons()

    def finished(self, result: "Segmentation") -> None:
        self._result = result
        self._show_buttons()
        layers, strokes = self._dock.viewer.layers, self._watched
        if strokes is not None and strokes in layers:  # a new layer of labels took the brush away
            layers.move(layers.index(strokes), len(layers))
            layers.selection.active = strokes

    def paint(self) -> None:
        """Hand the user the brush, in a new layer unless one is chosen as Scribbles."""
        dock = self._dock
        with dock.strip.status.showing_errors():
            image = dock.image.chosen()
            if dock.scribbles.value is None:
                shape = tuple(map(int, image.level_shapes[0]))
                look = looks.labels(Labels(np.zeros((1, 1), np.uint8))) | geometry_of(image)
                look |= {"name": f"{image.name} strokes", "opacity": 1.0}
                layer = dock.viewer.add_labels(np.zeros(shape, np.uint8), **look)
                layer.brush_size = max(2, min(shape[-2:]) // 80)
                dock.scribbles.value = layer
            self.source.value = STROKES
            dock.viewer.layers.selection.active = dock.scribbles.value
            dock.scribbles.value.mode = "paint"
            dock.strip.status.say(HOW)

    def open(self, path: str | Path) -> None:
        with self._dock.strip.status.showing_errors():
            self.opened = load_model(path)
            self.source.value = MODEL
            self._dock.strip.status.say(f"{self.opened.summary()} Press Run to apply it.")

    def save(self, path: str | Path) -> None:
        with self._dock.strip.status.showing_errors():
            if self._run is None or self._run.model is None:
                raise InputError("Nothing has been learnt yet. Paint some strokes first.")
            self._dock.strip.status.say(f"Saved {write(path, self._run.model)}.")

    def point(self) -> Job | None:
        """Move the slider to the slice whose labels are in most doubt."""
        viewer, image, result = self._dock.viewer, self._dock.image.value, self._result
        if result is None or result.scan.ndim < 3:
            return None
        axis = crosshair.slice_axis(viewer)

        def go(at: int) -> None:
            crosshair.go_to_slice(viewer, image, at)
            self._dock.strip.status.say(f"Another stroke would help most here, in slice {at}.")

        return Job(lambda: result.most_doubtful_slice(axis), on_result=go).start()

    def _ask_and_open(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self.native, "Open a model (.zarr)"):
            self.open(folder)

    def _ask_and_save(self) -> None:
        if path := QFileDialog.getSaveFileName(self.native, "Save model", "model.zarr")[0]:
            self.save(path if path.endswith(".zarr") else f"{path}.zarr")

    def _show_buttons(self) -> None:
        result = self._result if self._result and self._result.model else None
        self[1].native.setVisible(result is not None)
        self.doubt_button.native.setVisible(result is not None and result.scan.ndim == 3)

    def _watch(self) -> None:
        wanted = self._dock.scribbles.value if self.source.value == STROKES else None
        self._dock.form.basic[0].enabled = self.source.value == SPECKLE
        if wanted is not self._watched:
            self._release()
            self._watched = wanted
            if wanted is not None:
                wanted.events.paint.connect(self._painted)
                wanted.events.set_data.connect(self._painted)  # undo announces nothing else

    def _release(self) -> None:
        if self._watched is not None:
            self._watched.events.paint.disconnect(self._painted)
            self._watched.events.set_data.disconnect(self._painted)
        self._watched = self._learnt_from = None

    def _forget(self) -> None:
        self._run = self._result = None
        if not self._dock.closed:
            self._show_buttons()

    def _painted(self) -> None:
        self._soon.start(0)

    def _relearn(self) -> None:
        if self._watched is None or QApplication.mouseButtons() != Qt.MouseButton.NoButton:
            return
        marks = np.asarray(self._watched.data)
        if self._learnt_from is not None and np.array_equal(marks, self._learnt_from):
            return
        self._learnt_from = marks.copy()
        if np.count_nonzero(distinct(marks)) > 1:
            self._dock.strip.run()
        else:
            self._dock.strip.status.say(HOW)
