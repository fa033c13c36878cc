"""The part of Annotate that lists the segments, touches them up and saves them to a file."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from magicgui import widgets as mg

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.names import legible
from napari_bayes_us.io import registry
from napari_bayes_us.measuring.lesions import measure_lesions
from napari_bayes_us.plugin.docks.autosave import QUICK_TO_WRITE
from napari_bayes_us.plugin.docks.parts import Part, ask_path, row
from napari_bayes_us.plugin.docks.segment_list import SegmentList, size_text
from napari_bayes_us.plugin.docks.shortcuts import Shortcuts
from napari_bayes_us.plugin.jobs import Job
from napari_bayes_us.plugin.layers import crosshair
from napari_bayes_us.plugin.layers.segments import Segments
from napari_bayes_us.saving import write
from napari_bayes_us.study import segments, touch_up
from napari_bayes_us.study.work import Work

SAVE = "Control-S"
_TOUCH_UPS = {
    "Smooth": (touch_up.smooth, "Round off the edge, and keep the size."),
    "Grow": (touch_up.grow, "Move the edge out by a voxel."),
    "Shrink": (touch_up.shrink, "Move the edge in by a voxel."),
    "Fill holes": (touch_up.fill_holes, "Take in whatever the segment encloses."),
    "Keep largest": (touch_up.keep_largest, "Remove all its pieces but the largest."),
}
_KINDS = {
    "3D Slicer segmentation (*.seg.nrrd)": ".seg.nrrd",
    "NIfTI, for ITK-SNAP (*.nii.gz)": ".nii.gz",
    "Scan and segments (*.ome.zarr)": ".ome.zarr",
    "Surface (*.stl)": ".stl",
    "Measurements (*.csv)": ".csv",
}


class SegmentPanel(Part):
    """Its buttons act on the segment that is chosen in the list.

    Args:
        say: Shows a message.
        on_pick: Receives the name of a segment that is clicked.
        before_saving: Deals with the outline in hand.
        reopen: Makes the chosen segment the outline in hand.
    """

    def __init__(
        self,
        keys: Shortcuts,
        say: Callable[[str], None],
        on_pick: Callable[[str], None],
        before_saving: Callable[[], None],
        reopen: Callable[[], None],
    ) -> None:
        super().__init__()
        self.native.layout().setSpacing(4)
        self._say, self._on_pick, self._before_saving = say, on_pick, before_saving
        self._segments: Segments | None = None
        self.list = SegmentList(keys.guarded, self.go_to)
        self.overlap = mg.CheckBox(
            text="Let neighbours overlap",
            tooltip="Otherwise only a segment that lies mostly within another shares its voxels.",
        )
        self.buttons = {
            text: keys.button(text, tooltip, partial(self.touch_up, change))
            for text, (change, tooltip) in _TOUCH_UPS.items()
        }
        self.buttons["Cut out"] = keys.button(
            "Cut out",
            "Give up the voxels that other segments have, as a wall gives up its cavity.",
            partial(self._change, segments.cut_out),
        )
        self.buttons["Correct"] = keys.button(
            "Correct", "Reopen it, to dab where it is wrong.", reopen
        )
        self.buttons["Delete"] = keys.button("Delete", "Remove the whole segment.", self.delete)
        self.save_button = keys.button("Save", "Write the segments to a file.", self.save, SAVE)
        self.save_as_button = keys.button(
            "Save as…", "Write them to another file, or in another format.", self.save_as
        )
        buttons = list(self.buttons.values())
        saving = row(self.save_button, self.save_as_button)
        self.extend([self.list, row(*buttons[:4]), row(*buttons[4:]), saving])

    def fill(self, shown: Segments | None) -> None:
        self._segments = shown
        self.list.fill(shown)
        for button in self.buttons.values():
            button.enabled = bool(shown and shown.sizes)

    def go_to(self, label: int) -> None:
        shown = self._opened()
        if shown.sizes[label]:
            inside = shown.work.voxels(label)
            crosshair.move_to(shown.viewer, shown.image, middle := segments.middle_of(inside))
            if shown.viewer.dims.ndisplay == 2 and shown.image.ndim == shown.viewer.dims.ndim:
                place = shown.image.data_to_world(middle)
                shown.viewer.cursor.position = place  # Reopen takes the lesion at the pointer
                shown.viewer.scene.camera.center = tuple(
                    place[a] for a in shown.viewer.dims.displayed
                )
        for layer in shown.layers:
            layer.selected_label = label
        self._on_pick(shown.work.name(label))

    def touch_up(self, change: touch_up.TouchUp) -> None:
        self._change(partial(segments.reshape, change=change, overlap=self.overlap.value))

    def _change(self, edit: Callable[[Work, int], None]) -> None:
        shown, label = self._opened(), self.chosen()
        with shown.edit() as work:
            before = size_text(shown.sizes[label], work.scan)
            edit(work, label)
        now = size_text(shown.sizes[label], work.scan)
        self._say(f"“{work.name(label)}” was {before}, and is now {now}.")

    def delete(self) -> None:
        label = self.chosen()
        with self._opened().edit() as work:
            name = work.name(label)
            segments.delete(work, label)
        self._say(f"Deleted “{name}”. Undo brings it back.")

    def save(self, path: str | Path | None = None) -> None:
        """Write to `path`, or else to the file that these segments were last saved in."""
        shown = self._ready()
        path = path or shown.file
        if path is None:
            self.save_as()
            return
        work, form = shown.work.standing().copy(), registry.writer_for(Path(path))

        def write_it() -> Path:
            if form is not registry.TABLE:
                return write(path, work.mask())
            measured = measure_lesions(work.mask(), outlines=work.outlines, surface=work.skin)
            return write(path, [each.row() for each in measured])

        if work.labels.size > QUICK_TO_WRITE:  # the window stays alive meanwhile
            self._say("Saving…")
            job = Job(write_it)
            job.shows_errors = False
            written = job.start().result()
        else:
            written = write_it()
        if form not in (registry.TABLE, registry.MESH):
            shown.file = written  # a table or a surface does not hold the segments
        self._say(f"Saved to {legible(str(written))}.")

    def save_as(self) -> None:
        shown = self._ready()
        source = shown.work.scan.source
        usual = source and source.with_name(f"{registry.stem(source)}.seg.nrrd")
        start = str(shown.file or usual or "segments.seg.nrrd")
        if path := ask_path(self.native, "Save the segments", start, _KINDS):
            self.save(path)

    def _ready(self) -> Segments:
        self._before_saving()
        (shown := self._opened()).notice()
        if not shown.work.has_labels and shown.file is None:
            raise InputError("There is no segment to save yet. Drag a box around a lesion.")
        return shown

    def _opened(self) -> Segments:
        if self._segments is None:
            raise InputError("Open a scan first.")
        return self._segments

    def chosen(self) -> int:
        if self.list.chosen is None:
            raise InputError("Click a segment in the list first.")
        return self.list.chosen
