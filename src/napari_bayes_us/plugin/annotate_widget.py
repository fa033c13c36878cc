"""The Annotate dock: box, dab, correct, accept, save."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

from magicgui import widgets as mg
from napari import Viewer
from napari.components import ViewerModel
from napari.layers import Image, Layer
from napari.layers import Labels as LabelsLayer
from napari.utils.events import Event
from qtpy.QtGui import QColor

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import Labels
from napari_bayes_us.outlining.options import OutlineOptions
from napari_bayes_us.plugin import collector
from napari_bayes_us.plugin.docks import autosave
from napari_bayes_us.plugin.docks.annotator import FIRST_STEP, Annotator, warm_up
from napari_bayes_us.plugin.docks.forms import Dock
from napari_bayes_us.plugin.docks.options_form import OptionsForm, let_shrink
from napari_bayes_us.plugin.docks.parts import Fold, LayerPicker, Status, is_scan, row
from napari_bayes_us.plugin.docks.segment_panel import SAVE, SegmentPanel
from napari_bayes_us.plugin.docks.shortcuts import SaveKey, Shortcuts
from napari_bayes_us.plugin.docks.start_page import StartPage
from napari_bayes_us.plugin.jobs import Job
from napari_bayes_us.plugin.layers import crosshair, joining
from napari_bayes_us.plugin.layers.draft import BOX, COLOURS, DAB, ERASE, EXCLUDE, DraftLayers
from napari_bayes_us.plugin.layers.segments import Segments
from napari_bayes_us.plugin.links import link_of
from napari_bayes_us.plugin.planes.guides import Subject, legible_colour
from napari_bayes_us.plugin.planes.views import Views
from napari_bayes_us.plugin.window import qt_window, single_shot, unwrapped
from napari_bayes_us.study.case import DEFAULT_LABEL
from napari_bayes_us.study.text import folded

_TOOLS = {
    BOX: ("Box", "R", "Drag a loose box around one lesion."),
    DAB: ("Lesion", "D", "Dab inside the lesion, or on a part that the outline missed."),
    EXCLUDE: ("Not lesion", "X", "Dab on a part that the outline should leave out."),
    ERASE: ("Erase", "E", "Rub out dabs."),
}
UNDO, REDO = "Control-Z", "Control-Shift-Z"

WELCOME = (
    "Outline, measure and save lesions in a scan. Open one to begin, or drop it on the window."
)


class AnnotateWidget(Dock):
    """Outline lesions with a box and a few dabs, collect them as segments, and save them.

    Attributes:
        case_bar: Where a worklist puts its buttons.
        views: The planes and what is drawn over the canvas; None without a window.
    """

    follows_cases = True

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.annotator: Annotator | None = None
        self.views: Views | None = None
        self.status = Status(self)
        self._keys = Shortcuts(self.status)
        self._names = [DEFAULT_LABEL]
        self._reopened: int | None = None
        self._layers: DraftLayers | None = None
        self._save_key: SaveKey | None = None
        self._wants_planes: dict[bool, bool] = {}  # by whether the scan is a cine loop
        self._wants_start = self._released = False
        # Layers cannot come and go while napari is moving one.
        self._later = single_shot(self._keys.guarded(self._settle), self.native)
        self._build()
        self.listen(self.viewer.layers.events.removed, self._layer_removed)
        self.listen(self.viewer.layers.events.inserted, self._layer_inserted)
        self.listen(self.viewer.layers.selection.events.active, self._refresh)
        self.on_close += [Job(warm_up, on_result=self._warmed).start().cancel, self.release]
        self._stop()
        self._choice_changed()

    def _build(self) -> None:
        button, act = self._keys.button, self._on_annotator
        self.start_page = StartPage(self.viewer, self._keys)
        self.case_bar = row()
        self.image = LayerPicker(self, Image, "Scan", "The scan to annotate.", accept=is_scan)
        self.source = LayerPicker(
            self, LabelsLayer, "Add", "Copy a layer's labels into the list.", "from a layer…",
            accept=joining.is_other,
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
        self.label_name.native.editTextChanged.connect(self._redraw)
        let_shrink(self.label_name)
        self.accept_button = button(
            "Accept as", "Put the outline into the named segment.", self.accept, "Enter", "A"
        )
        self.undo_button = button("Undo", "Take back the last change.", act("undo"), UNDO)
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
        self.planes_button = button(
            "Three planes", "Show or hide the side planes and the 3D view.", self.toggle_planes
        )
        self.planes_button.native.setCheckable(True)
        self._volume_row = row(self.doubt_button, self.planes_button)
        pick = self.label_name.native.setCurrentText
        self.panel = SegmentPanel(self._keys, self._say, pick, self._accept_any, self.reopen_chosen)
        kept = replace(OutlineOptions.specs()["refine"], default=False)  # reopening changes nothing
        self.form = OptionsForm(OutlineOptions, specs={"refine": kept})
        for control in self.form.controls.values():
            control.changed.connect(self._keys.guarded(self._options_changed))
        self.image.changed.connect(self._choice_changed)
        self.source.changed.connect(self._keys.guarded(self._source_chosen))
        settings = [self.image, self.source, self.panel.overlap, *self.form.controls.values()]
        self._drawing = [
            row(*self.tools.values()),
            row(self.accept_button, self.label_name),
            row(self.undo_button, self.redo_button, self.discard_button, self.reopen_button),
        ]
        self._keeping = [self.panel, Fold("Layers and settings", settings)]
        # The message comes last but for the fold, since its height changes.
        self.extend([self.case_bar, *self._drawing, self.delete_button, self._volume_row])
        self.extend([self.panel, self.status, self.start_page, self._keeping[1]])

    def start(self, image: Image) -> Annotator:
        """Annotate an Image layer, with whatever was done on its scan before."""
        image, self._released = unwrapped(image), False
        if self.annotator and self.annotator.image is image:
            self._wants_start = False
            return self.annotator
        with self.image.changed.blocked():
            self.image.value = image
        self._stop()
        shown = Segments.of(self.viewer, image)
        is_new = shown is None
        shown = shown or autosave.resume(self.viewer, image).segments
        self._look_at(Subject(self.viewer, image, shown.work))
        layers = self._layers_for(image)
        self.annotator = annotator = Annotator(shown, layers, self.form.values, self._say)
        shown.on_change.append(self._segments_changed)
        shown.on_problem.append(self._complain)
        for layer in layers.all:
            self._keys.bind(layer)
        self._segments_changed()
        if is_new:
            crosshair.go_to_work(self.viewer, image, shown.work)
        if is_new and shown.work.revision and not shown.work.draft:
            self._say(f"Your earlier work on this scan is back. {FIRST_STEP}")
        self._join_opened_masks()
        return annotator

    def add(self, labels: Labels | LabelsLayer) -> None:
        """Put each label of a mask, a result or a layer into the list, as one undo step."""
        shown = self._started().segments
        added = joining.join(shown, unwrapped(labels))
        names = ", ".join(f"“{shown.work.name(label)}”" for label in added)
        self._say(f"Added {names}." if added else "Those segments are in the list already.")
        if added:
            self.panel.list.choose(added[0])

    def segments(self) -> Labels:
        """A copy of the accepted segments, on their scan."""
        (shown := self._started().segments).notice()
        return shown.work.standing().copy().mask()

    def save(self, path: str | Path) -> None:
        """Write the segments, with any outline in hand, in the format that the suffix names."""
        self._started()
        self.panel.save(path)

    def pause(self) -> None:
        """Let go of the scan, and leave the drawing layers for the next."""
        self._stop()

    def end(self) -> None:
        """Take away the box, marks and outline. They come back with their scan."""
        self._stop()
        self._settle()

    def use_tool(self, tool: str) -> None:
        try:
            self._started().layers.tool = tool
        finally:
            self._refresh()

    def accept(self) -> None:
        name = self._next_name()
        if self.label_name.native.hasFocus():
            self.native.setFocus()
        self.panel.list.choose(self._started().accept(name, self.panel.overlap.value))
        self._offer(name)
        self.label_name.native.setCurrentText(name)

    def reopen(self) -> None:
        self.label_name.native.setCurrentText(self._started().reopen())

    def reopen_chosen(self) -> None:
        self.label_name.native.setCurrentText(self._started().reopen(self.panel.chosen()))

    def go_to_doubt(self) -> None:
        annotator = self._started()
        work = annotator.segments.work
        outlines = [annotator.lesion] if annotator.draft else work.standing_outlines()
        if annotator.image.ndim == 2 or not outlines or outlines[-1] is None:
            raise InputError("This needs an outline in a volume. Box a lesion first.")
        at = crosshair.go_to_least_certain(self.viewer, annotator.image, outlines[-1])
        self._say(f"Slice {at} is the least certain. Dab where its outline is wrong.")

    def toggle_planes(self) -> None:
        if self.views is not None and (subject := self.views.guides.subject) is not None:
            self._wants_planes[subject.scan.time_axis is not None] = not self.views.shows_planes
            self._look_at(subject)
        self._refresh()

    def _warmed(self, _: None) -> None:
        if qt_window(self.viewer) is not None:  # a full collection would stall it for 0.3 s
            self.on_close.append(collector.spare_old_objects(self.viewer))

    def _look_at(self, subject: Subject) -> None:
        if (window := qt_window(self.viewer)) is None:
            return
        if self.views is None:
            viewer = cast(Viewer, self.viewer)
            self.views = Views(viewer, lambda: self.annotator, self._banner, self._refresh)
            self._save_key = SaveKey(window, self._has_save_key)
        self.views.show_subject(subject)
        is_loop = subject.scan.time_axis is not None
        self.views.show_planes(
            subject.image.ndim == 3 and self._wants_planes.get(is_loop, not is_loop)
        )

    def _banner(self) -> tuple[str, QColor]:
        if self.annotator is None:
            return "", QColor()
        shown, name = self.annotator.segments, self._next_name()
        same = (label for label in shown.sizes if folded(shown.work.name(label)) == folded(name))
        label = next(same, None)
        colour = shown.work.colour(label or max(shown.sizes, default=0) + 1)
        verb = "Enter adds to" if label else "Enter accepts as"
        verb = verb if self.annotator.draft else "The next outline is"
        return f"{verb} “{name}”", legible_colour(colour)

    def _next_name(self) -> str:
        return str(self.label_name.native.currentText()).strip() or DEFAULT_LABEL

    def _has_save_key(self) -> bool:
        """Any other layer that is selected is still napari's to save."""
        if (now := self.annotator) is None:
            return False
        ours = (now.image, *now.segments.layers, *now.layers.all)
        return all(layer in ours for layer in self.viewer.layers.selection)

    def _accept_any(self) -> None:
        """A file that lacked the outline on screen would be a trap."""
        self._started().collect()
        if self._started().draft:
            self.accept()

    def _options_changed(self) -> None:
        if self.annotator is not None:
            self.annotator.refine()

    def _source_chosen(self) -> None:
        if (layer := self.source.value) is not None:
            with self.source.changed.blocked():
                self.source.value = None
            self.add(layer)
            self.use_tool(BOX if not self._started().draft else DAB)

    def _join_opened_masks(self) -> None:
        if (now := self.annotator) is not None:
            for layer in joining.opened_masks(now.segments):
                self.add(layer)
                now.layers.tool = DAB if now.draft else BOX

    def _segments_changed(self) -> None:
        assert self.annotator is not None
        shown = self.annotator.segments
        for layer in shown.layers:
            self._keys.bind(layer, UNDO, REDO, SAVE)
        self._offer(*shown.work.names.values())
        before, self._reopened = self._reopened, shown.work.draft.label
        if self._reopened and self._reopened != before:  # or Enter would move it to another segment
            self.label_name.native.setCurrentText(shown.work.name(self._reopened))
        self.panel.fill(shown)
        self._refresh()
        self._redraw()

    def _redraw(self) -> None:
        if self.views is not None:
            self.views.refresh()

    def _on_annotator(self, method: str) -> Callable[[], object]:
        return lambda: self.annotator and getattr(self.annotator, method)()

    def _started(self) -> Annotator:
        if self._wants_start or self.annotator is None:
            if self.image.value is None:
                raise InputError("Open a scan first.")
            return self.start(self.image.value)
        return self.annotator

    def _layers_for(self, image: Image) -> DraftLayers:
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
        self._reopened = None
        if annotator is not None:
            annotator.close()
            with suppress(ValueError):  # the segments have closed
                annotator.segments.on_change.remove(self._segments_changed)
                annotator.segments.on_problem.remove(self._complain)
        if self.views is not None:
            self.views.show_subject(None)
        self._keys.release()
        self._keys.bind(self.viewer)
        self.panel.fill(None)
        image = self.image.value
        self._say(WELCOME if image is None else f"Press Box to annotate {image.name}.")

    def _settle(self) -> None:
        if self._wants_start and self.image.value is not None:
            self._started()
        elif self.annotator is None:
            self._remove_layers()
            if self.views is not None and self.views.guides.subject is None:
                self.views.show_planes(False)
            self._refresh()
        else:
            self._join_opened_masks()

    def _choice_changed(self, *_: object) -> None:
        if not self._released:  # napari goes on updating the menus of a closed dock
            self._wants_start = True
            self._later.start(0)

    def _layer_inserted(self, event: Event) -> None:
        layer: Layer = event.value
        if isinstance(layer, Image) and is_scan(layer) and len(self.image.choices) > 1:
            self.image.value = layer  # it hides the earlier scan, so nothing is drawn on that
            self._stop()
            self._wants_start = not ((link := link_of(layer)) and link.result)
        self._later.start(0)

    def _layer_removed(self, event: Event) -> None:
        now = self.annotator
        if now is None or now.segments.closed or event.value in now.layers.all:
            self._stop()
            self._later.start(0)

    def _offer(self, *names: str) -> None:
        if {*names} <= {*self._names}:
            return
        typed = self.label_name.native.currentText()
        self._names += [name for name in dict.fromkeys(names) if name not in self._names]
        self.label_name.reset_choices()
        self.label_name.native.setCurrentText(typed)

    def _say(self, text: str, error: bool = False) -> None:
        unsaved = self.annotator.segments.unsaved if self.annotator else ""
        self.status.say(text if unsaved in text else f"{unsaved} {text}", error or bool(unsaved))
        self._refresh()
        self._redraw()

    def _complain(self, problem: str) -> None:
        self._say(problem, True)

    def _refresh(self, *_: object) -> None:
        now = self.annotator
        for tool, button in self.tools.items():
            button.native.setChecked(now is not None and now.layers.tool == tool)
        self.accept_button.enabled = self.discard_button.enabled = bool(now and now.draft)
        self.delete_button.native.setVisible(now is not None and now.draft.start is not None)
        image = self.image.value
        for part in (*self._drawing, *self._keeping):
            part.native.setVisible(image is not None)
        self.start_page.native.setVisible(image is None and not len(self.case_bar))
        self._volume_row.native.setVisible(image is not None and image.ndim == 3)
        self.planes_button.native.setChecked(self.views is not None and self.views.shows_planes)

    def release(self) -> None:
        """Give the viewer back its keys, and take the drawing layers away."""
        self._released = True
        with suppress(RuntimeError):  # the window has gone, and Qt's side of the controls too
            self.end()
        views, self.views = self.views, None
        with suppress(RuntimeError):
            if views is not None and self._save_key is not None:
                views.close()
                self._save_key.deleteLater()
        self._keys.release()
