"""The Annotate dock: box, dab, correct, accept."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from magicgui import widgets as mg
from napari.components import ViewerModel
from napari.layers import Image, Labels
from napari.utils.events import Event
from qtpy.QtCore import QTimer

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.outlining.options import OutlineOptions
from napari_bayes_us.plugin.docks.annotator import Annotator, warm_up
from napari_bayes_us.plugin.docks.forms import (
    Dock,
    Fold,
    LayerPicker,
    OptionsForm,
    Status,
    is_scan,
    row,
)
from napari_bayes_us.plugin.docks.options_form import let_shrink
from napari_bayes_us.plugin.docks.shortcuts import Shortcuts
from napari_bayes_us.plugin.jobs import Job, unwrapped
from napari_bayes_us.plugin.layers import accepted, lesion_views
from napari_bayes_us.plugin.layers.conversion import scan_of
from napari_bayes_us.plugin.layers.draft import BOX, COLOURS, DAB, ERASE, EXCLUDE, DraftLayers
from napari_bayes_us.study.case import DEFAULT_LABEL
from napari_bayes_us.study.store import Work

_TOOLS = {
    BOX: ("Box", "R", "Drag a loose box around one lesion."),
    DAB: ("Lesion", "D", "Dab inside the lesion, or on a part that the outline missed."),
    EXCLUDE: ("Not lesion", "X", "Dab on a part that the outline should leave out."),
    ERASE: ("Erase", "E", "Rub out dabs."),
}
UNDO, REDO = "Control-Z", "Control-Shift-Z"


class AnnotateWidget(Dock):
    """Outline lesions with a box and a few dabs, and collect them in a Labels layer."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.annotator: Annotator | None = None
        self.status = Status(self)
        self._keys = Shortcuts(self.status)
        self._names = [DEFAULT_LABEL]
        self._mesh: lesion_views.MeshView | None = None
        self._layers: DraftLayers | None = None
        self._wants_start = self._released = False
        self._later = QTimer(self.native)  # layers cannot come and go while napari is moving one
        self._later.setSingleShot(True)
        self._later.timeout.connect(self._keys.guarded(self._settle))
        self._build()
        self.min_height = 215  # another dock must not squeeze the message out of sight
        self.listen(self.viewer.layers.events.removed, self._layer_removed)
        self.listen(self.viewer.layers.events.inserted, self._layer_inserted)
        self.listen(self.viewer.layers.selection.events.active, self._refresh)
        self.on_close += [Job(warm_up).start().cancel, self.release]
        self._stop()
        self._image_changed()

    def _build(self) -> None:
        button, act = self._keys.button, self._on_annotator
        self.image = LayerPicker(self, Image, "Scan", "The scan to annotate.", accept=is_scan)
        self.target = LayerPicker(
            self, Labels, "Labels", "The layer that accepted lesions go into.", "a new layer",
            accept=lambda labels: accepted.can_hold(labels, self.image.value),
        )  # fmt: skip
        self.tools = {
            tool: button(text, tooltip, partial(self.use_tool, tool), key)
            for tool, (text, key, tooltip) in _TOOLS.items()
        }
        for tool, each in self.tools.items():
            each.native.setCheckable(True)
            underline = f"border-bottom: 3px solid {COLOURS.get(tool, 'gray')}"
            each.native.setStyleSheet(f"QPushButton:checked {{{underline}}}")
        self.label_name = mg.ComboBox(
            choices=lambda _: list(self._names),
            tooltip="What to call the lesion. Type a new name for another kind.",
        )
        self.label_name.native.setEditable(True)
        self.label_name.native.setInsertPolicy(self.label_name.native.InsertPolicy.NoInsert)
        # Hand the keyboard back, or the next shortcut would be typed into the name.
        self.label_name.native.activated.connect(lambda: self.native.setFocus())
        self.label_name.native.lineEdit().returnPressed.connect(lambda: self.native.setFocus())
        let_shrink(self.label_name)
        self.accept_button = button(
            "Accept as", "Put the outline into the named label.", self.accept, "Enter", "A"
        )
        self.undo_button = button("Undo", "Take back a box, dab or accept.", act("undo"), UNDO)
        self.redo_button = button("Redo", "Do again what was undone.", act("redo"), REDO)
        self.discard_button = button(
            "Discard", "Drop this box and its dabs.", act("discard"), "Escape"
        )
        self.reopen_button = button(
            "Reopen", "Correct or delete the accepted lesion nearest the pointer.", self.reopen, "O"
        )
        self.delete_button = button("Delete lesion", "Remove the reopened lesion.", act("delete"))
        self.doubt_button = button(
            "Least certain slice", "Go to where a dab would help most.", self.go_to_doubt, "U"
        )
        self.surface_button = button(
            "3D surface", "Switch between the lesion's surface and the slices.", self.toggle_surface
        )
        self.surface_button.native.setCheckable(True)
        self._volume_row = row(self.doubt_button, self.surface_button)
        kept = replace(OutlineOptions.specs()["refine"], default=False)  # reopening changes nothing
        self.form = OptionsForm(OutlineOptions, specs={"refine": kept})
        for control in self.form.controls.values():
            control.changed.connect(self._keys.guarded(self._options_changed))
        self.image.changed.connect(self._image_changed)
        self.target.changed.connect(self._choice_changed)
        self.extend(
            [
                row(*self.tools.values()),
                row(self.accept_button, self.label_name),
                row(self.undo_button, self.redo_button, self.discard_button, self.reopen_button),
                self.delete_button,
                self._volume_row,
                self.status,
                Fold(
                    "Layers and settings", [self.image, self.target, *self.form.controls.values()]
                ),
            ]
        )

    def start(self, image: Image, labels: Labels | None = None) -> Annotator:
        """Annotate an Image layer, into `labels` or a new layer."""
        image, labels, self._released = unwrapped(image), unwrapped(labels), False
        if self.annotator and self.annotator.image is image and self.annotator.labels is labels:
            self._wants_start = False
            return self.annotator
        self._stop()
        if labels is None:
            labels = accepted.add_labels(self.viewer, image, Work.blank(scan_of(image)))
        with self.image.changed.blocked(), self.target.changed.blocked():
            self.image.value = image
            self.target.reset_choices()
            self.target.value = labels
        self._wants_start = False
        layers = self._layers_for(image)
        annotator = Annotator(self.viewer, image, labels, layers, self.form.values, self._say)
        self.annotator = annotator
        for layer in layers.all:
            self._keys.bind(layer)
        self._keys.bind(labels, UNDO, REDO)
        self._offer(*accepted.names_in(labels).values())
        self._refresh()
        return annotator

    def end(self) -> None:
        """Take away the box, marks and outline. They come back with their Labels layer."""
        self._stop()
        self._settle()

    def use_tool(self, tool: str) -> None:
        try:
            self._started().layers.tool = tool
        finally:
            self._refresh()

    def accept(self) -> None:
        name = self.label_name.native.currentText().strip() or DEFAULT_LABEL
        if self.label_name.native.hasFocus():
            self.native.setFocus()
        self._started().accept(name)
        self._offer(name)
        self.label_name.native.setCurrentText(name)

    def reopen(self) -> None:
        self.label_name.native.setCurrentText(self._started().reopen())

    def go_to_doubt(self) -> None:
        annotator = self._started()
        outlines = (
            [annotator.lesion] if annotator.draft else accepted.standing_outlines(annotator.labels)
        )
        if annotator.image.ndim == 2 or not outlines or outlines[-1] is None:
            raise InputError("This needs an outline in a volume. Box a lesion first.")
        at = lesion_views.go_to_least_certain(self.viewer, annotator.image, outlines[-1])
        self._say(f"Slice {at} is the least certain. Dab where its outline is wrong.")

    def toggle_surface(self) -> None:
        annotator = self._started()
        if self._mesh is not None:
            self.viewer.dims.ndisplay = 2
            return
        self.surface_button.native.setChecked(False)
        mask = annotator.labels.data != 0 if annotator.lesion is None else annotator.lesion.mask
        if mask.ndim == 2 or not mask.any():
            raise InputError("This needs an outline in a volume. Box a lesion first.")
        self._mesh = lesion_views.MeshView(annotator, mask, self._mesh_closed)
        self._refresh()

    def _options_changed(self) -> None:
        if self.annotator is not None:
            self.annotator.refine()

    def _mesh_closed(self) -> None:
        self._mesh = None
        self._refresh()

    def _on_annotator(self, method: str) -> Callable[[], object]:
        return lambda: self.annotator and getattr(self.annotator, method)()

    def _started(self) -> Annotator:
        if self._wants_start or self.annotator is None:
            if self.image.value is None:
                raise InputError("Open a scan first.")
            return self.start(self.image.value, self.target.value)
        return self.annotator

    def _layers_for(self, image: Image) -> DraftLayers:
        if self._mesh is not None:
            self._mesh.close()
        if self._layers is None or not self._layers.can_move_to(image):
            self._remove_layers()
            self._layers = layers = DraftLayers(self.viewer, image.ndim)
            marks = layers.marks.events
            for event in (layers.box.events.mode, marks.mode, marks.selected_label):
                event.connect(self._refresh)
        return self._layers

    def _remove_layers(self) -> None:
        layers, self._layers = self._layers, None
        if layers is not None:
            layers.remove()

    def _stop(self) -> None:
        annotator, self.annotator, self._wants_start = self.annotator, None, False
        if annotator is not None:
            annotator.close()
        self._keys.release()
        self._keys.bind(self.viewer)
        image = self.image.value
        self._say(
            "Open a scan to begin." if image is None else f"Press Box to annotate {image.name}."
        )

    def _settle(self) -> None:
        if self._wants_start and self.image.value is not None:
            self._started()
        elif self.annotator is None:
            if self._mesh is not None:
                self._mesh.close()
            self._remove_layers()

    def _image_changed(self, *_: object) -> None:
        self.target.reset_choices()
        owner = getattr(self.image.value, "unique_id", None)
        own = [x for x in self.target.choices if x and x.metadata.get(accepted.OWNER) == owner]
        self.target.value = own[-1] if own else None
        self._choice_changed()

    def _choice_changed(self, *_: object) -> None:
        if not self._released:  # napari goes on updating the menus of a closed dock
            self._wants_start = True
            self._later.start(0)

    def _layer_inserted(self, event: Event) -> None:
        layer = event.value
        if isinstance(layer, Image) and is_scan(layer) and len(self.image.choices) > 1:
            self.image.value = layer  # it hides the earlier scan, so nothing is drawn on that
            self._stop()

    def _layer_removed(self, event: Event) -> None:
        now = self.annotator
        if now is None or event.value in (now.image, now.labels, *now.layers.all):
            self._stop()
            self._later.start(0)

    def _offer(self, *names: str) -> None:
        typed = self.label_name.native.currentText()
        self._names += [name for name in dict.fromkeys(names) if name not in self._names]
        self.label_name.reset_choices()
        self.label_name.native.setCurrentText(typed)

    def _say(self, text: str, error: bool = False) -> None:
        self.status.say(text, error)
        self._refresh()

    def _refresh(self, *_: object) -> None:
        now = self.annotator
        for tool, button in self.tools.items():
            button.native.setChecked(now is not None and now.layers.tool == tool)
        self.accept_button.enabled = self.discard_button.enabled = bool(now and now.draft)
        self.delete_button.native.setVisible(now is not None and now.draft.start is not None)
        self._volume_row.native.setVisible(now is not None and now.image.ndim == 3)
        self.surface_button.native.setChecked(self._mesh is not None)

    def release(self) -> None:
        """Give the viewer back its keys, and take the drawing layers away."""
        self._released = True
        with suppress(RuntimeError):  # the window has gone, and Qt's side of the controls too
            self.end()
        self._keys.release()
