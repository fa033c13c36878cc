"""A scan's segments as Labels layers: one, and a further one wherever segments overlap."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

from napari.components import ViewerModel
from napari.layers import Image, Layer
from napari.layers import Labels as LabelsLayer
from napari.utils.colormaps import DirectLabelColormap
from napari.utils.events import Event
from napari.utils.notifications import show_error
from qtpy.QtCore import QTimer

from napari_bayes_us.core.labels import Labels
from napari_bayes_us.plugin.layers import looks
from napari_bayes_us.plugin.layers.accepted import OUTLINES
from napari_bayes_us.plugin.layers.conversion import geometry_of, move_over, names_in, scan_of
from napari_bayes_us.plugin.links import LINK, Link
from napari_bayes_us.plugin.window import remove_layers, single_shot
from napari_bayes_us.study import segments
from napari_bayes_us.study.history import History
from napari_bayes_us.study.work import Work

SEGMENTS = "bayes_us_segments"
LONGEST_PAUSE = 60  # seconds: a longer wait between two changes is a break, and not work
_LOOK_MS = 300
_LARGE, _SHELVE_MS = 4_000_000, 100  # on so many voxels, an edit is drawn before a layer is added


class Segments:
    """The layers show the arrays of `work` themselves, so napari's brush edits the work too.

    They are followed until the scan or one of them leaves the viewer.

    Args:
        spare: The first layer of segments that have closed, to use again.

    Attributes:
        sizes: The number of voxels of each segment.
        reader: Who is annotating.
        unsaved: Why the last attempt to save them automatically failed, if it did.
        file: Where the user last saved them.
        on_change: Callbacks for after any change, undo or redo.
        on_problem: Callbacks that get the reason why painting was taken back, or saving failed.
        on_close: Callbacks for just before the layers stop being followed.
    """

    def __init__(
        self,
        viewer: ViewerModel,
        image: Image,
        work: Work,
        reader: str = "",
        spare: LabelsLayer | None = None,
    ) -> None:
        self.viewer, self.image, self.work, self.reader = viewer, image, work, reader
        self.history, self.sizes = History(work), segments.sizes(work)
        self.layers: list[LabelsLayer] = []
        self.on_change: list[Callable[[], None]] = []
        self.on_problem: list[Callable[[str], None]] = []
        self.on_close: list[Callable[[], object]] = []
        self.closed = False
        self.unsaved = ""
        self.file: Path | None = None
        self._shown: tuple[Any, ...] = ()
        self._version, self._last_change = 0, time.monotonic()
        # napari announces an edit while it is still making it.
        self._soon = single_shot(self.notice)
        self._shelving = single_shot(self._shelve)
        viewer.layers.events.removing.connect(self._layer_leaving)
        self._match_layers(spare)
        self._show()

    def __deepcopy__(self, memo: dict[int, Any]) -> None:
        return None  # a duplicate of one of the layers is a plain layer

    @staticmethod
    def of(viewer: ViewerModel, image: Image | None) -> "Segments | None":
        found = (layer.metadata.get(SEGMENTS) for layer in viewer.layers)
        return next((each for each in found if each and each.image is image), None)

    @contextmanager
    def edit(self) -> Iterator[Work]:
        """Whatever the block does to the work is one step of its history."""
        self.notice()
        yield self.work
        if self.history.record():
            self._changed()

    def join(self, labels: Labels) -> list[int]:
        """Add each label of a mask or result as a segment, and return the new ones."""
        with self.edit() as work:
            return segments.join(work, labels.on(work.scan))

    def travel(self, move: Callable[[History], bool]) -> bool:
        """Undo or redo, and say whether there was anything to."""
        self.notice()
        if moved := move(self.history):
            self._changed()
        return moved

    def notice(self) -> None:
        """Take in what napari's tools or a script have done to the layers."""
        self._soon.stop()
        if self.closed:
            return
        self.work.scan = scan_of(self.image)
        for layer, values in zip(self.layers, self.work.layers, strict=False):
            if layer.data is not values and layer.data.shape == values.shape:
                values[()] = layer.data
        if self.history.restore_locked():
            self._version = -1
            self._show()
            self.complain("A locked segment was left as it is. Unlock it in the list to paint it.")
        if self.history.record():
            self._changed()

    def complain(self, problem: str) -> None:
        """Tell the dock or, if that has been closed, napari."""
        for callback in self.on_problem or [show_error]:
            callback(problem)

    def count_time(self) -> None:
        before, self._last_change = self._last_change, time.monotonic()
        self.work.seconds += min(self._last_change - before, LONGEST_PAUSE)

    def close(self) -> None:
        """Stop following the layers, and leave them where they are."""
        if self.closed:
            return
        while self.on_close:
            self.on_close.pop(0)()
        self.closed = True
        for timer in (self._soon, self._shelving):
            timer.stop()
            timer.timeout.disconnect()
        self.viewer.layers.events.removing.disconnect(self._layer_leaving)
        self.on_change, self.on_problem = [], []
        for layer in self.layers:
            self._let_go(layer)

    def _changed(self) -> None:
        self.count_time()
        self._show()
        for callback in list(self.on_change):
            callback()

    def _show(self) -> None:
        work, repainted = self.work, self._version != self.history.version
        self._version = self.history.version
        self._match_layers()
        if repainted:
            self.sizes = segments.sizes(work)
        used = {label: size for label, size in self.sizes.items() if size}
        self.sizes = dict(sorted((dict.fromkeys(work.names, 0) | used).items()))
        colours = {x: (t.colour, t.hidden) for x, t in work.traits.items() if t.colour or t.hidden}
        colours |= {x: (None, False) for x in self.sizes if x > looks.SPARE and x not in colours}
        legend = (dict(work.names), colours, len(self.layers))
        for layer, values in zip(self.layers, work.layers, strict=True):
            layer.metadata[OUTLINES] = work.outlines
            if layer.data is not values:
                layer.data = values
            if legend != self._shown:
                with layer.events.features.blocker(self._renamed):
                    layer.features = {"index": [*work.names], "name": [*work.names.values()]}
            if self._shown and legend[1] != self._shown[1]:
                layer.colormap = self._colormap()
            if repainted:
                layer.refresh()
        self._shown = legend
        self._soon.stop()

    def _colormap(self) -> DirectLabelColormap:
        hidden = {label for label, traits in self.work.traits.items() if traits.hidden}
        return looks.label_colours(self.work.colour, {*self.sizes, *self.work.traits}, hidden)

    def _match_layers(self, old: LabelsLayer | None = None) -> None:
        work, selection = self.work, self.viewer.layers.selection
        selected = selection.active
        while len(self.layers) > len(work.layers):
            self._let_go(spare := self.layers.pop())
            remove_layers(self.viewer, spare)
            if selected in self.viewer.layers:
                selection.active = selected
        for values in work.layers[len(self.layers) :]:
            caveats = {"notes": work.notes, "tissues": work.tissues, "provenance": work.provenance}
            link = Link(work.scan, "labels", mask=Labels(values, work.scan, **caveats))  # type: ignore[arg-type]
            geometry = geometry_of(self.image)
            geometry["metadata"] = {LINK: link, "derived": True, SEGMENTS: self}
            colormap = self._colormap()
            if old is not None and not self.layers:
                layer, old.editable = old, False  # which makes napari forget its own undo steps
                layer.data, layer.visible, layer.editable = values, True, True
                move_over(layer, geometry)
                layer.colormap = colormap
            else:
                name = f"Lesions {len(self.layers) + 1}" if self.layers else "Lesions"
                layer = LabelsLayer(values, name=name, opacity=0.35, colormap=colormap, **geometry)
            for event, callback in self._links(layer):
                event.connect(callback)
            self.layers.append(layer)
        if self._shown and work.labels.size > _LARGE:
            self._shelving.start(_SHELVE_MS)
        else:
            self._shelve()

    def _shelve(self) -> None:
        """Add the layers that the viewer lacks."""
        shelf = self.viewer.layers
        selected = shelf.selection.active
        for below, layer in pairwise([None, *self.layers]):
            if layer not in shelf:
                shelf.insert(len(shelf) if below is None else shelf.index(below) + 1, layer)
        if self._shown and selected in shelf and shelf.selection.active is not selected:
            shelf.selection.active = selected

    def _links(self, layer: LabelsLayer) -> list[tuple[Any, Callable[..., None]]]:
        events = layer.events
        painted = [(events.paint, self._painted), (events.data, self._painted)]
        return [*painted, (events.set_data, self._redrawn), (events.features, self._renamed)]

    def _let_go(self, layer: LabelsLayer) -> None:
        layer.metadata[SEGMENTS] = None
        for event, callback in self._links(layer):
            event.disconnect(callback)

    def _painted(self) -> None:
        self._soon.start(0)

    def _redrawn(self) -> None:
        """napari's own undo announces nothing else."""
        if not self._soon.isActive() or self._soon.interval():
            self._soon.start(_LOOK_MS)

    def _renamed(self, event: Event) -> None:
        self.work.names |= names_in(event.source)
        self._soon.start(0)

    def _layer_leaving(self, event: Event) -> None:
        layer: Layer = self.viewer.layers[event.index]
        if layer is self.image or layer in self.layers:
            self.close()
        if layer in self.layers:  # the others alone would pass for all the segments
            viewer, others = self.viewer, [each for each in self.layers if each is not layer]
            QTimer.singleShot(0, lambda: remove_layers(viewer, *others))
