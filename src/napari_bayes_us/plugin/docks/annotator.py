"""Annotating one scan: prompts in, an outline out, and one history for undo."""

from collections import deque
from collections.abc import Callable, Iterator, MutableSequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Labels
from napari.utils.events import Event
from qtpy.QtCore import QTimer

from napari_bayes_us.core.boxes import Box, sides, union
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.scan import Scan
from napari_bayes_us.measuring.measurement import Measurement
from napari_bayes_us.outlining.lesion import Lesion
from napari_bayes_us.plugin.jobs import Job
from napari_bayes_us.plugin.layers import accepted
from napari_bayes_us.plugin.layers.conversion import scan_of
from napari_bayes_us.plugin.layers.draft import BOX, DAB, DraftLayers
from napari_bayes_us.study.store import Draft

Stage = Callable[[], Lesion]
HISTORY_BYTES = 500_000_000
FIRST_STEP = "Drag a box around a lesion."


class _Step(NamedTuple):
    draft: Draft
    changed_labels: bool


class Annotator:
    """Turns what is drawn over `image` into lesions in `labels`.

    Args:
        options: Gives the keywords for `outline`.
        say: Shows a message, and whether it is an error.

    Attributes:
        lesion: The outline of the current draft, once it has been computed.
    """

    def __init__(
        self,
        viewer: ViewerModel,
        image: Image,
        labels: Labels,
        layers: DraftLayers,
        options: Callable[[], dict[str, Any]],
        say: Callable[..., None],
    ) -> None:
        self.viewer, self.image, self.labels = viewer, image, labels
        self.lesion: Lesion | None = None
        self._options, self._say = options, say
        self._job: Job | None = None
        steps = int(np.clip(HISTORY_BYTES // labels.data.size, 5, 100))
        self._undone: list[_Step] = []
        self._done: deque[_Step] = deque(maxlen=steps)
        self.layers = layers
        layers.lay_over(image)
        # napari announces an edit while it is still making it, so look a moment later.
        self._soon = QTimer()
        self._soon.setSingleShot(True)
        self._soon.timeout.connect(self._collect)
        self._box_edited = False
        self._links = [
            (self.layers.box.events.data, self._box_changed),
            (self.layers.marks.events.paint, self._marks_changed),
            (self.layers.marks.events.data, self._marks_changed),
            (labels.events.paint, self._labels_painted),
            (image.events.metadata, self.refine),  # its spacing or signal kind was corrected
        ]
        for event, callback in self._links:
            event.connect(callback)
        self._use(self.draft)
        self._pick_tool()

    @property
    def draft(self) -> Draft:
        return self.labels.metadata.setdefault(accepted.DRAFT, Draft())

    def close(self) -> None:
        """Stop listening. The draft stays with the labels, and comes back with them."""
        self._soon.stop()
        self._soon.timeout.disconnect()
        self._cancel()
        for event, callback in self._links:
            event.disconnect(callback)

    def refine(self) -> None:
        """Compute the draft's outline in the background."""
        self._cancel()
        self.lesion = None
        if not self.draft:
            self.layers.show_outline(None)
            self._say(FIRST_STEP)
            return
        self._job = Job(
            self._stages(),
            frame=_mask_so_far,
            on_frame=self.layers.show_outline if self.labels.ndim == 3 else None,
            finish=_finished,
            on_result=self._show,
        )
        self._job.shows_errors = False
        self._job.on_end.append(self._ended)
        self._say("Outlining…")
        self._job.start()

    def accept(self, name: str) -> None:
        self._collect()
        if not self.draft:
            raise InputError(f"There is no outline to accept. {FIRST_STEP}")
        # Waiting here keeps the order of a quick stroke, Accept and Next.
        self._cancel()
        lesion = self.lesion or _finished(deque(self._stages()(), maxlen=1).pop())
        kept = self._edit_labels(partial(accepted.put, self.labels, lesion, name, self.draft.start))
        clipped = "" if kept is lesion else " Other labels keep the part that they had."
        self._say(f"Accepted as “{name}”: {_size(kept)}.{clipped} Box the next lesion, if any.")

    def discard(self) -> None:
        self._collect()
        if self.draft:
            self._change(Draft())
        self._pick_tool()

    def reopen(self) -> str:
        """Make the accepted lesion nearest the pointer the draft, and return its label's name."""
        self._collect()
        name, lesion = accepted.nearest_lesion(self.labels, self.viewer.cursor.position)
        if isinstance(lesion, Lesion):
            self._change(Draft(lesion.box, lesion.scribbles, lesion.mask), lesion)
        else:
            self._change(Draft(start=lesion))
        self._pick_tool()
        return name

    def delete(self) -> None:
        if self.draft.start is None:
            raise InputError("Reopen the lesion that you want to delete first.")
        self._edit_labels(partial(accepted.erase, self.labels, self.draft.start))
        self._say("Deleted. Undo brings it back.")

    def undo(self) -> None:
        self._travel(self._done, self._undone, self.labels.undo, "undo")

    def redo(self) -> None:
        self._travel(self._undone, self._done, self.labels.redo, "redo")

    def _travel(
        self,
        source: MutableSequence[_Step],
        target: MutableSequence[_Step],
        move_labels: Callable[[], None],
        verb: str,
    ) -> None:
        self._collect()
        if not source:
            self._say(f"There is nothing to {verb}.")
            return
        step = source.pop()
        target.append(step._replace(draft=self.draft))
        if step.changed_labels:
            move_labels()
        self._use(step.draft)
        if self.viewer.layers.selection.active is not self.labels:
            self._pick_tool(keep_brush=True)

    def _edit_labels(self, edit: Callable[[], Any]) -> Any:
        """Change the labels and end the draft, as one step."""
        step = _Step(self.draft, False)
        last = self._done[-1] if self._done else None
        result = edit()
        if (self._done[-1] if self._done else None) is last:  # no voxel changed, so no paint event
            self._remember(step)
        self._use(Draft())
        self._pick_tool()
        return result

    def _labels_painted(self) -> None:
        self._remember(_Step(self.draft, True))

    def _box_changed(self, event: Event) -> None:
        if str(event.action) in ("added", "changed", "removed"):
            self._box_edited = True
            self._soon.start(0)

    def _marks_changed(self) -> None:
        self._soon.start(0)

    def _collect(self) -> None:
        """Take in whatever has been drawn since the last look."""
        self._soon.stop()
        draft, marks = self.draft, self.layers.marks.data
        if self._box_edited:
            self._box_edited = False
            try:
                box = self.layers.usable_box()
            except InputError as error:
                self._display(draft)
                self._say(str(error), True)
                return
            if box and draft.box and _cross(box, draft.box):
                box = union(box, draft.box)
            if box != draft.box:
                draft = replace(draft, box=box)
            self.layers.show_box(box)
            self._box_edited = False
        if marks.any() if draft.marks is None else not np.array_equal(marks, draft.marks):
            draft = replace(draft, marks=marks.copy() if marks.any() else None)
        if draft is not self.draft:
            self._change(draft)
            if self.layers.tool == BOX and draft.box:
                self.layers.tool = DAB

    def _remember(self, step: _Step) -> None:
        self._done.append(step)
        self._undone.clear()

    def _change(self, draft: Draft, outline: Lesion | None = None) -> None:
        self._remember(_Step(self.draft, False))
        self._use(draft, outline)

    def _use(self, draft: Draft, outline: Lesion | None = None) -> None:
        self.labels.metadata[accepted.DRAFT] = draft
        self._display(draft)
        if outline is None:
            self.refine()
        else:
            self._cancel()
            self._show(outline)
        self.labels.events.metadata()

    def _display(self, draft: Draft) -> None:
        self.layers.show(draft)
        self._box_edited = False
        self._soon.stop()

    def _pick_tool(self, keep_brush: bool = False) -> None:
        if not self.draft:
            self.layers.tool = BOX
        elif not keep_brush or self.layers.tool in (None, BOX):
            self.layers.tool = DAB

    def _stages(self) -> Callable[[], Iterator[Stage]]:
        start = self.draft.start
        outlines = reversed(self.labels.metadata.get(accepted.OUTLINES, ()))
        same = (each for each in outlines if start is not None and np.array_equal(each.mask, start))
        return partial(_stages, scan_of(self.image), self.draft, next(same, start), self._options())

    def _show(self, lesion: Lesion) -> None:
        self.lesion = lesion
        self.layers.show_outline(lesion.mask)
        advice = " ".join(lesion.notes) or "Dab where it is wrong, or press Enter to accept."
        self._say(f"Outlined {_size(lesion)}. {advice}")

    def _ended(self, job: Job) -> None:
        if job is self._job and job.error is not None:
            self.layers.show_outline(None)
            self._say(str(job.error), True)

    def _cancel(self) -> None:
        job, self._job = self._job, None
        if job is not None:
            job.cancel()


def _cross(first: Box, second: Box) -> bool:
    """Whether two rectangles lie in different planes and meet, and so make one 3D box."""
    flat = [np.flatnonzero(np.equal(sides(box), 1)).tolist() for box in (first, second)]
    meet = all(a.start < b.stop and b.start < a.stop for a, b in zip(first, second, strict=True))
    return all(flat) and flat[0] != flat[1] and meet


def _stages(
    scan: Scan, draft: Draft, start: Lesion | np.ndarray | None, options: dict[str, Any]
) -> Iterator[Stage]:
    from napari_bayes_us.outlining.outline import outline_stages

    return outline_stages(scan, draft.box, draft.marks, start=start, **options)


def _finished(stage: Stage) -> Lesion:
    return stage().in_memory()


def _mask_so_far(stage: Stage) -> np.ndarray | None:
    with suppress(InputError):  # an early stage may hold nothing yet
        return np.asarray(stage().mask)
    return None


def warm_up() -> None:
    """Load the network while the user is still finding the lesion."""
    radius = np.hypot(*np.ogrid[-24:24, -24:24])
    image = np.where(radius < 12, 40, 160) + np.random.default_rng(0).integers(30, size=(48, 48))
    deque(_stages(Scan(image.astype(np.uint8)), Draft((slice(4, 44),) * 2), None, {}))


def _size(lesion: Lesion) -> str:
    scan, voxels = lesion.scan, int(np.count_nonzero(lesion.mask))
    if scan.spacing is None or scan.time_axis is not None:
        return f"{voxels:,} pixels"
    size = voxels * scan.voxel_size
    return str(Measurement(size, unit="mm²" if scan.ndim == 2 else "mm³"))
