"""Saving a scan's segments, marks and settings whenever they change."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Shapes
from napari.qt import get_qapp
from qtpy.QtCore import QTimer

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.scan import Scan
from napari_bayes_us.core.sparse import Sparse
from napari_bayes_us.plugin import collector
from napari_bayes_us.plugin.jobs import EXPECTED
from napari_bayes_us.plugin.layers import calipers, scan_edits
from napari_bayes_us.plugin.layers.conversion import scan_of
from napari_bayes_us.plugin.layers.segments import Segments
from napari_bayes_us.plugin.links import LINK
from napari_bayes_us.plugin.window import single_shot
from napari_bayes_us.study import single
from napari_bayes_us.study.store import BY_A_PERSON, NO_LESION, CaseStore
from napari_bayes_us.study.work import Work

SETTLE_MS = 300
QUICK_TO_WRITE = 4_000_000  # voxels: up to here, an accept is on disk before the window answers
_writer = ThreadPoolExecutor(1, "napari-bayes-us autosave")  # one thread keeps the saves in order


class Autosave:
    """Keeps `store` up to date with `segments`, from their present state on, until they close.

    Args:
        reading: The keywords that the scan was read with.
        stored_scan: The scan as `store` has it, if it has been corrected since.

    Attributes:
        on_save: Callbacks for after each attempt, with what went wrong or with "".
    """

    def __init__(
        self,
        segments: Segments,
        store: CaseStore,
        reading: dict[str, Any] | None = None,
        stored_scan: Scan | None = None,
    ) -> None:
        self.segments, self.store, self._reading = segments, store, reading or {}
        self.on_save: list[Callable[[str], None]] = []
        viewer, image, work = segments.viewer, segments.image, segments.work
        status = store.record().get("status")
        self._negative = status == NO_LESION  # stands if a new box is taken back
        self._is_own = status in BY_A_PERSON
        self._scan, self._surface = stored_scan or work.scan, work.surface
        self._stored, self._revision = self._state(), work.revision
        self._version = segments.history.version
        self._pending: Future[None] | None = None
        self._soon, self._poll = single_shot(self._save_behind), QTimer()
        self._poll.timeout.connect(self._check)
        self._show_surface(work.surface)
        self._links = [(image.events.scale, self._save_soon)]
        self._links += [(image.events.metadata, self._save_soon)]
        self._links += [(viewer.layers.events.inserted, self._watch_surface)]
        for event, callback in self._links:
            event.connect(callback)
        self._watch_surface()
        segments.on_change.append(self._changed)
        segments.on_close.append(self._close)
        get_qapp().aboutToQuit.connect(self.attempt)
        if self._scan is not work.scan:
            self._save_soon()

    def save(self, confirmed: bool = False) -> None:
        """Store what has changed, and wait for it. `confirmed` says that the case is right."""
        self._submit(confirmed).result()
        self._report("")

    def attempt(self) -> bool:
        try:
            self.save()
        except EXPECTED as error:
            self._report(str(error))
            return False
        return True

    def _state(self) -> tuple[Any, ...]:
        work = self.segments.work
        traits = {label: work.traits_of(label) for label in self.segments.sizes}
        hidden = {label for label, each in traits.items() if each.hidden}
        traits = {label: replace(each, hidden=False) for label, each in traits.items()}
        return self.segments.history.version, work.draft or None, dict(work.names), traits, hidden

    def _submit(self, confirmed: bool) -> Future[None]:
        with_changes = self.segments.on_change
        with_changes.remove(self._changed)
        try:
            self.segments.notice()
        finally:
            with_changes.append(self._changed)
        self._soon.stop()
        self._poll.stop()
        if confirmed:
            self.segments.count_time()
        state, work = self._state(), self.segments.work
        self._version, work.surface = self.segments.history.version, self._drawn_surface()
        copy = work.copy(Sparse.of)
        collector.pause()
        self._pending = _writer.submit(self._write, copy, state, confirmed)
        self._pending.add_done_callback(lambda _: collector.resume())
        return self._pending

    def _write(self, work: Work, state: tuple[Any, ...], confirmed: bool) -> None:
        if work.surface != self._surface:
            self.store.note(surface=work.surface)
        self.store.correct(self._scan, work.scan)
        self._scan, self._surface = work.scan, work.surface
        # Hiding a segment of a batch's result, to look beneath it, does not approve that result.
        counted = slice(None if self._is_own else -1)
        if confirmed or state[counted] != self._stored[counted]:
            negative = (confirmed or (self._negative and not work.draft)) and not work.has_labels
            work.outlines, work.revision = work.standing_outlines(), self._revision
            work = work if self.segments.work.is_sparse else work.copy(np.asarray)
            self.store.commit(work, negative, self._reading)
            self._stored, self._revision, self._is_own = state, work.revision, True
            self._negative |= negative

    def _changed(self) -> None:
        if self._version == self.segments.history.version:
            self._save_soon()  # a dab can wait for its outline
        elif self.segments.work.labels.size <= QUICK_TO_WRITE:
            self.attempt()
        else:
            self._save_behind()

    def _save_soon(self) -> None:
        self._soon.start(SETTLE_MS)

    def _save_behind(self) -> None:
        self._submit(False)
        self._poll.start(50)

    def _check(self) -> None:
        if self._pending is not None and self._pending.done():
            self._poll.stop()
            error = self._pending.exception()
            self._report("" if error is None else str(error) or type(error).__name__)

    def _report(self, problem: str) -> None:
        collector.collect()
        self.segments.unsaved = problem and f"NOT SAVED: {problem}"
        with suppress(RuntimeError):  # the window has gone, and Qt's side of the controls too
            if problem:
                self.segments.complain(self.segments.unsaved)
            for callback in self.on_save:
                callback(problem)

    def _close(self) -> None:
        self.attempt()
        get_qapp().aboutToQuit.disconnect(self.attempt)
        self._soon.timeout.disconnect()
        self._poll.timeout.disconnect()
        for event, callback in self._links:
            event.disconnect(callback)
        self._links.clear()  # a cycle would keep the scan until Python's next full collection

    def _surface_layer(self) -> Shapes | None:
        return calipers.own_layer(self.segments.viewer, self.segments.image, calipers.SURFACE)

    def _show_surface(self, lines: list[Any]) -> None:
        if lines and self._surface_layer() is None:
            calipers.draw_surface(self.segments.viewer, self.segments.image)
            if (layer := self._surface_layer()) is not None:
                layer.add_paths([np.array(line) for line in lines])
                layer.mode = "pan_zoom"

    def _watch_surface(self) -> None:
        if (layer := self._surface_layer()) is not None:
            layer.events.data.connect(self._save_soon)
            self._links.append((layer.events.data, self._save_soon))

    def _drawn_surface(self) -> list[Any]:
        """The skin as the user drew it in the Measure dock, which exported depths must follow."""
        layer = self._surface_layer()
        if layer is None:
            return self.segments.work.surface
        corrected = calipers.corrected_surface(self.segments.viewer, self.segments.image)
        return [] if corrected is None else [line.tolist() for line in layer.data]


def resume(viewer: ViewerModel, image: Image) -> Autosave:
    """Bring back what was done on a scan outside any study, and go on saving it."""
    now, first = scan_of(image), image.metadata[LINK].as_read
    store = single.store_for(now)
    try:
        stored, scan = single.as_left(store, first if first.data is now.data else now, now)
        work = store.load(scan, sparse=True)
    except InputError as error:
        raise InputError(f"{error} To start again, delete {store.folder}.") from error
    if scan is not now:
        scan_edits.apply(viewer, image, scan)
    return Autosave(Segments(viewer, image, work), store, stored_scan=stored)
