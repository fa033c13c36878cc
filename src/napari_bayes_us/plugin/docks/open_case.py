"""The worklist's current case in the viewer, saved whenever it changes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from napari.components import ViewerModel
from qtpy.QtCore import QTimer

from napari_bayes_us.core.names import legible
from napari_bayes_us.core.scan import Scan
from napari_bayes_us.plugin.jobs import EXPECTED
from napari_bayes_us.plugin.layers import accepted
from napari_bayes_us.plugin.layers import calipers as measure_layers
from napari_bayes_us.plugin.layers.calipers import LINES, SURFACE
from napari_bayes_us.plugin.layers.conversion import layers_of, scan_of
from napari_bayes_us.plugin.layers.draft import TEMPORARY, remove_layers
from napari_bayes_us.plugin.links import link_of
from napari_bayes_us.study.case import Case
from napari_bayes_us.study.store import NO_LESION, Draft, Work
from napari_bayes_us.study.worklist import Worklist

SETTLE_MS = 300


class OpenCase:
    """A case's scan and labels as layers.

    Args:
        on_save: Called after each attempt to save, with what went wrong or with "".
    """

    def __init__(
        self,
        viewer: ViewerModel,
        worklist: Worklist,
        case: Case,
        work: Work,
        on_save: Callable[[str], None],
    ) -> None:
        self.viewer, self.worklist, self.case = viewer, worklist, case
        self._saved, self._on_save = work, on_save
        self._negative = worklist.status(case) == NO_LESION  # stands if a new box is taken back
        data, keywords, _ = layers_of(work.scan, case.alias or legible(case.path.name))[0]
        self.image = viewer.add_image(data, **keywords)
        self.labels = accepted.add_labels(viewer, self.image, work)
        if work.surface:
            measure_layers.draw_surface(viewer, self.image)
            for line in work.surface:
                self._measure_layer(SURFACE).add_paths([np.array(line)])
            self._measure_layer(SURFACE).mode = "pan_zoom"
        self._soon = QTimer()
        self._soon.setSingleShot(True)
        self._soon.timeout.connect(self.autosave)
        labels, image = self.labels.events, self.image.events
        # Undo announces nothing but a redraw (`set_data`).
        slow = (labels.paint, labels.set_data, labels.features, image.scale, image.metadata)
        self._links = [(event, self._save_soon) for event in slow]
        self._links += [(labels.metadata, self._annotated)]
        self._links += [(viewer.layers.events.inserted, self._watch_surface)]
        for event, callback in self._links:
            event.connect(callback)
        self._watch_surface()

    @property
    def scan(self) -> Scan:
        return self._saved.scan

    def centre_view(self) -> None:
        """Fit the scan to the canvas, on the slice with the box, the most labels or the middle."""
        self.viewer.reset_view()
        work = self._saved
        if work.scan.ndim == 3:
            sizes = np.count_nonzero(work.labels, axis=(1, 2))
            across = work.draft.box[0] if work.draft.box else slice(0, len(sizes))
            middle = (across.start + across.stop - 1) // 2
            at = sizes.argmax() if sizes.any() and not work.draft.box else middle
            self.viewer.dims.set_point(-3, self.image.data_to_world((at, 0, 0))[0])

    def save(self, confirmed: bool = False) -> None:
        """Store what has changed. `confirmed` says that the case is right as it is."""
        self._soon.stop()
        saved, labels = self._saved, self.labels
        work = Work(
            scan_of(self.image),
            np.array(labels.data),
            accepted.names_in(labels),
            accepted.standing_outlines(labels),
            labels.metadata.get(accepted.DRAFT, Draft()),
            saved.tissues,
            self._surface(),
            saved.revision,
            saved.provenance,
            saved.notes,
        )
        if work.surface != saved.surface:
            self.worklist.store(self.case).note(surface=work.surface)
        self.worklist.correct(self.case, saved.scan, work.scan)
        same_draft = work.draft is saved.draft or not (work.draft or saved.draft)
        same = (
            same_draft and work.names == saved.names and np.array_equal(work.labels, saved.labels)
        )
        if confirmed or not same:
            negative = (confirmed or (self._negative and not work.draft)) and not work.labels.any()
            self.worklist.save(self.case, work, no_lesion=negative)
            self._negative |= negative
        self._saved = work
        self._on_save("")

    def release(self) -> None:
        """Stop saving, and leave the layers where they are."""
        self._soon.stop()
        for event, callback in self._links:
            event.disconnect(callback)

    def remove(self) -> None:
        """Take the case out of the viewer, and hide what other docks made from it."""
        self.release()
        drawn = [self._measure_layer(role) for role in (LINES, SURFACE)]
        remove_layers(self.viewer, *filter(None, drawn), self.labels, self.image)
        for layer in self.viewer.layers:
            if (link := link_of(layer)) and link.scan.source == self.scan.source:
                layer.visible = TEMPORARY in layer.metadata

    def _measure_layer(self, role: str) -> Any:
        return measure_layers.own_layer(self.viewer, self.image, role)

    def _watch_surface(self) -> None:
        if (layer := self._measure_layer(SURFACE)) is not None:
            layer.events.data.connect(self._save_soon)
            self._links.append((layer.events.data, self._save_soon))

    def _surface(self) -> list[Any]:
        """The skin as the user drew it in the Measure dock, which exported depths must follow."""
        layer = self._measure_layer(SURFACE)
        if layer is None:
            return self._saved.surface
        corrected = measure_layers.corrected_surface(self.viewer, self.image) is not None
        return [line.tolist() for line in layer.data] if corrected else []

    def _save_soon(self) -> None:
        self._soon.start(SETTLE_MS)

    def _annotated(self) -> None:
        """An accept is on disk before the window answers. A dab can wait for its outline."""
        if np.array_equal(self.labels.data, self._saved.labels):
            self._save_soon()
        else:
            self.autosave()

    def autosave(self) -> bool:
        try:
            self.save()
        except EXPECTED as error:
            self._on_save(str(error))
            return False
        return True
