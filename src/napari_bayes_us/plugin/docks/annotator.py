"""Annotating one scan: prompts in, an outline out."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from napari.utils.events import Event

from napari_bayes_us.core.boxes import Box, sides, union
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.scan import Scan
from napari_bayes_us.core.sparse import Sparse
from napari_bayes_us.outlining.lesion import Lesion
from napari_bayes_us.outlining.prompts import checked_box
from napari_bayes_us.plugin.docks.segment_list import size_text
from napari_bayes_us.plugin.jobs import Job
from napari_bayes_us.plugin.layers import crosshair
from napari_bayes_us.plugin.layers.conversion import scan_of
from napari_bayes_us.plugin.layers.draft import BOX, DAB, DraftLayers
from napari_bayes_us.plugin.layers.segments import Segments
from napari_bayes_us.plugin.window import single_shot
from napari_bayes_us.study import segments
from napari_bayes_us.study.history import History
from napari_bayes_us.study.lesions import held
from napari_bayes_us.study.work import Draft

Stage = Callable[[], Lesion]
FIRST_STEP = "Drag a box around a lesion."


class Annotator:
    """Turns what is drawn over a scan into its segments.

    Args:
        options: Gives the keywords for `outline`.
        say: Shows a message, and whether it is an error.

    Attributes:
        lesion: The outline of the current draft, once it has been computed.
    """

    def __init__(
        self,
        shown: Segments,
        layers: DraftLayers,
        options: Callable[[], dict[str, Any]],
        say: Callable[..., None],
    ) -> None:
        self.segments, self.viewer, self.image = shown, shown.viewer, shown.image
        self.lesion: Lesion | None = None
        self._options, self._say = options, say
        self._job: Job | None = None
        self.layers = layers
        layers.lay_over(self.image)
        # napari announces an edit while it is still making it, so look a moment later.
        self._soon = single_shot(self.collect)
        self._box_edited = False
        self._links = [
            (self.layers.box.events.data, self._box_changed),
            (self.layers.marks.events.paint, self._marks_changed),
            (self.layers.marks.events.data, self._marks_changed),
            (self.image.events.metadata, self.refine),  # its spacing or signal kind was corrected
        ]
        for event, callback in self._links:
            event.connect(callback)
        shown.on_change.append(self._work_changed)
        self._use(self.draft)
        self._pick_tool()

    @property
    def draft(self) -> Draft:
        return self.segments.work.draft

    def close(self) -> None:
        """Stop listening. The draft stays with the segments, and comes back with them."""
        self._soon.stop()
        self._soon.timeout.disconnect()
        self._cancel()
        for event, callback in self._links:
            event.disconnect(callback)
        self._links.clear()  # a cycle would keep the scan until Python's next full collection
        with suppress(ValueError):  # the segments have closed
            self.segments.on_change.remove(self._work_changed)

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
            on_frame=self.layers.show_outline if self.image.ndim == 3 else None,
            finish=_finished,
            on_result=self._show,
        )
        self._job.shows_errors = False
        self._job.on_end.append(self._ended)
        self._say("Outlining…")
        self._job.start()

    def accept(self, name: str, overlap: bool = False) -> int:
        """Put the outline into the segment of this name, and return its label."""
        self.collect()
        if not self.draft:
            raise InputError(f"There is no outline to accept. {FIRST_STEP}")
        # Waiting here keeps the order of a quick stroke, Accept and Next.
        self._cancel()
        if self.lesion is None:
            self._show(_finished(deque(self._stages()(), maxlen=1).pop()))
        lesion = self.lesion
        assert lesion is not None
        with self.segments.edit() as work:
            label, kept = segments.accept(work, lesion, name, self.segments.reader, overlap)
        self._pick_tool()
        clipped = "" if kept is lesion else " Its neighbours keep the part that they had."
        self._say(f"Accepted as “{name}”: {_size(kept)}.{clipped} Box the next lesion, if any.")
        return label

    def discard(self) -> None:
        self.collect()
        if self.draft:
            self._change(Draft())
        self._pick_tool()

    def reopen(self, label: int | None = None) -> str:
        """Make a lesion the draft, and return its segment's name.

        It is the one nearest the pointer or, of a given segment, nearest the crosshair.
        """
        self.collect()
        self.segments.notice()
        place = self.viewer.dims.point if label else self.viewer.cursor.position
        work, voxel = self.segments.work, self.image.world_to_data(place)
        label, lesion = segments.nearest_lesion(work, voxel, label)
        if isinstance(lesion, Lesion):
            self._change(Draft(lesion.box, lesion.scribbles, lesion.mask, label), lesion)
        else:
            self._change(Draft(start=lesion, label=label))
        self._pick_tool()
        return work.name(label)

    def delete(self) -> None:
        with self.segments.edit() as work:
            segments.delete_reopened(work)
        self._pick_tool()
        self._say("Deleted. Undo brings it back.")

    def undo(self) -> None:
        self._travel(History.undo, "undo")

    def redo(self) -> None:
        self._travel(History.redo, "redo")

    def _travel(self, move: Callable[[History], bool], verb: str) -> None:
        self.collect()
        if not self.segments.travel(move):
            self._say(f"There is nothing to {verb}.")
            return
        if not self.draft:
            self._say(FIRST_STEP)
        if self.viewer.layers.selection.active not in self.segments.layers:
            self._pick_tool(keep_brush=True)

    def draw_box(self, box: Box) -> None:
        """Take a rectangle that was drawn outside napari's canvas."""
        self.collect()
        try:
            self._take(self._with_box(checked_box(box, self.segments.work.scan.shape)))
        except InputError as error:
            self._say(str(error), True)

    def _box_changed(self, event: Event) -> None:
        if str(event.action) in ("added", "changed", "removed"):
            self._box_edited = True
            self._soon.start(0)

    def _marks_changed(self) -> None:
        self._soon.start(0)

    def collect(self) -> None:
        """Take in whatever has been drawn since the last look."""
        self._soon.stop()
        draft, marks = self.draft, Sparse.of(self.layers.marks.data)
        if self._box_edited:
            try:
                draft = self._with_box(self.layers.usable_box())
            except InputError as error:
                self._display(draft)
                self._say(str(error), True)
                return
            self.layers.show_box(draft.box)
            self._box_edited = False
        if marks.any() if draft.marks is None else marks.differences(draft.marks):
            draft = replace(draft, marks=marks if marks.any() else None)
        self._take(draft)

    def _with_box(self, box: Box | None) -> Draft:
        draft = self.draft
        if box and draft.box and _cross(box, draft.box):
            box = union(box, draft.box)
        return draft if box == draft.box else replace(draft, box=box)

    def _take(self, draft: Draft) -> None:
        before = self.draft
        if draft is before:
            return
        self._change(draft)
        if self.layers.tool == BOX and draft.box:
            self.layers.tool = DAB
        # The other planes go to the lesion, and the one that was drawn on stays.
        if draft.box and draft.box != before.box:
            here = crosshair.voxel_at(self.viewer, self.image)
            is_within = all(s.start <= at < s.stop for s, at in zip(draft.box, here, strict=True))
            if not (is_within and min(sides(draft.box)) > 1):
                crosshair.move_to(self.viewer, self.image, crosshair.middle(draft.box))
        elif not before and draft.marks is not None:
            crosshair.move_to(self.viewer, self.image, segments.middle_of(draft.marks))

    def _change(self, draft: Draft, outline: Lesion | None = None) -> None:
        with self.segments.edit() as work:
            work.draft = draft
            self._use(draft, outline)

    def _work_changed(self) -> None:
        if self.draft is not self._in_hand and (self.draft or self._in_hand):
            self._use(self.draft)

    def _use(self, draft: Draft, outline: Lesion | None = None) -> None:
        self._in_hand = draft
        self._display(draft)
        if outline is None:
            self.refine()
        else:
            self._cancel()
            self._show(outline)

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
        outlines = reversed(self.segments.work.outlines) if start else ()
        same = (each for each in outlines if start and not start.differences(Sparse.of(each.mask)))
        return partial(_stages, scan_of(self.image), self.draft, next(same, None), self._options())

    def _show(self, lesion: Lesion) -> None:
        self.lesion = lesion
        self.layers.show_outline(Sparse.of(lesion.mask))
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
    scan: Scan, draft: Draft, earlier: Lesion | None, options: dict[str, Any]
) -> Iterator[Stage]:
    from napari_bayes_us.outlining.outline import outline_stages

    marks, start = (each and each.like(scan.data) for each in (draft.marks, draft.start))
    return outline_stages(scan, draft.box, marks, start=earlier or start, **options)


def _finished(stage: Stage) -> Lesion:
    return held(stage())


def _mask_so_far(stage: Stage) -> Sparse | None:
    with suppress(InputError):  # an early stage may hold nothing yet
        return Sparse.of(stage().mask)
    return None


def warm_up() -> None:
    """Load the network while the user is still finding the lesion."""
    radius = np.hypot(*np.ogrid[-24:24, -24:24])
    image = np.where(radius < 12, 40, 160) + np.random.default_rng(0).integers(30, size=(48, 48))
    deque(_stages(Scan(image.astype(np.uint8)), Draft((slice(4, 44),) * 2), None, {}))


def _size(lesion: Lesion) -> str:
    return size_text(Sparse.of(lesion.mask).count(), lesion.scan)
