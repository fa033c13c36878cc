"""The strip under napari's canvas: the other two planes of a volume, and the 3D view."""

from collections.abc import Callable
from functools import partial

import numpy as np
from napari.layers import Labels
from qtpy.QtCore import QSize
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QHBoxLayout, QWidget

from napari_bayes_us.core.sparse import Sparse, exact_bounds
from napari_bayes_us.outlining.lesion import Lesion
from napari_bayes_us.plugin.docks.annotator import Annotator
from napari_bayes_us.plugin.jobs import Job
from napari_bayes_us.plugin.layers.conversion import same_place
from napari_bayes_us.plugin.layers.crosshair import slice_axis
from napari_bayes_us.plugin.layers.draft import COLOURS
from napari_bayes_us.plugin.planes.guides import Subject
from napari_bayes_us.plugin.planes.pictures import Picture, ScanPlanes, labels_picture
from napari_bayes_us.plugin.planes.plane import Plane
from napari_bayes_us.plugin.planes.side_view import SideView
from napari_bayes_us.plugin.planes.space_view import SpaceView, Surface, surface_of
from napari_bayes_us.plugin.window import single_shot
from napari_bayes_us.study.work import Work

REST_MS = 200  # the 3D view waits until the crosshair rests


class PlanesPanel(QWidget):
    def __init__(self, annotator: Callable[[], Annotator | None]) -> None:
        super().__init__()
        self._annotator = annotator
        self._subject: Subject | None = None
        self._scan: ScanPlanes | None = None
        self._job: Job | None = None
        self._meshed: tuple[object, ...] = ()
        self._framed: tuple[object, ...] = ()
        self.sides = [SideView(annotator, self.refresh) for _ in range(2)]
        self.space = SpaceView()
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(3)
        for view in (*self.sides, self.space.native):
            layout.addWidget(view, 1)
        self._soon = single_shot(self._draw, self)
        self._at_rest = single_shot(self._draw_space, self)

    def sizeHint(self) -> QSize:
        return QSize(600, 250)

    def show_subject(self, subject: Subject | None) -> None:
        self._subject, self._meshed, self._framed = subject, (), ()
        if self._scan is not None:
            self._scan.close()
        if self._job is not None:
            self._job.cancel()
        self._scan = self._job = None
        for view in self.sides:
            view.subject, view.zoom = subject, 1.0
            view.show_pictures([])
        self.refresh()

    def refresh(self) -> None:
        """Redraw once the events in hand have been dealt with."""
        self._soon.start(0)

    def _scan_picture(self, subject: Subject, plane: Plane) -> Picture | None:
        if self._scan is None or self._scan.data is not subject.image.data:
            self._scan = ScanPlanes(subject.image, self.refresh)
        return self._scan.picture(plane, subject.voxel)

    def _draw(self) -> None:
        if (subject := self._subject) is None or not self.isVisible():
            return
        main, voxel = slice_axis(subject.viewer), subject.voxel
        overlays = [
            layer
            for layer in subject.viewer.layers
            if isinstance(layer, Labels)
            and layer.visible
            and isinstance(layer.data, np.ndarray | Sparse)
            if same_place(layer, subject.image)
        ]
        # Once for each box, so that a dab does not move what is under the pointer.
        annotator, draft, framed = self._annotator(), subject.work.draft, self._framed
        if (lesion := annotator.lesion if annotator else None) or not draft:
            framed = (main, draft.box, draft.label) if draft else ()
        for view, axis in zip(self.sides, sorted({0, 1, 2} - {main}), strict=True):
            view.plane = Plane.across(axis, subject.scan)
            if self._framed != framed:
                view.close_in(exact_bounds(lesion.mask) if lesion else None)
            view.follow()
            pictures = [self._scan_picture(subject, view.plane)]
            pictures += [labels_picture(layer, view.plane, voxel) for layer in overlays]
            view.show_pictures([each for each in pictures if each is not None])
        self._framed = framed
        self._at_rest.start(REST_MS)

    def _draw_space(self) -> None:
        if (subject := self._subject) is None:
            return
        planes = [Plane.across(axis, subject.scan) for axis in range(3)]
        pictures = {plane: self._scan_picture(subject, plane) for plane in planes}
        ready = {
            plane: picture.colours for plane, picture in pictures.items() if picture is not None
        }
        self.space.show_planes(subject.scan, subject.voxel, ready)
        if (annotator := self._annotator()) is None:
            self.space.show_surfaces([])
            return
        shown, lesion = annotator.segments, annotator.lesion
        state = (shown.history.version, dict(shown.work.traits), lesion, shown.work.scan.spacing)
        if state != self._meshed:
            self._meshed = state
            if self._job is not None:
                self._job.cancel()
            labels = sorted(shown.sizes, key=shown.sizes.__getitem__, reverse=True)
            work = partial(_surfaces, shown.work.copy(Sparse.of), labels, lesion)
            self._job = Job(work, on_result=self.space.show_surfaces).start()


def _surfaces(work: Work, labels: list[int], outline: Lesion | None) -> list[Surface]:
    """In the order of drawing: one that lies inside another must come after it."""
    opacity = 0.6 if work.overlaps else 0.9
    shown = [(work.voxels(x), work.colour(x)) for x in labels if not work.traits_of(x).hidden]
    if outline is not None:
        yellow = QColor(COLOURS["outline"])
        shown.append((Sparse.of(outline.mask), (yellow.redF(), yellow.greenF(), yellow.blueF())))
    return [
        surface_of(box, island, colour, work.scan, opacity)
        for inside, colour in shown
        for box, island in inside.islands()
    ]
