"""The layers that a live run fills. The next run refills them, unless the user has changed them."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer

from napari_bayes_us.core.labels import Labels
from napari_bayes_us.core.scan import Array
from napari_bayes_us.plugin.layers import looks
from napari_bayes_us.plugin.layers.conversion import LayerData, geometry_of, to_world

LABELS = "labels"
BUSY_SECONDS = 0.027  # napari takes about 0.04 s to add a layer, and half that to redraw


@dataclass
class _Written:
    """A layer, and what we last put in it. Labels get a copy, so that painting shows."""

    layer: Layer
    name: str
    data: Array

    def untouched(self) -> bool:
        now = self.layer.data
        if self.layer.name != self.name or type(now) is not type(self.data):
            return False
        if now is self.data or isinstance(now, np.ndarray):
            return now is self.data or np.array_equal(now, self.data)
        return now.name == self.data.name  # painting on a Dask array renames it


def _grid(image: Image) -> tuple[Any, ...]:
    return image.level_shapes[0].tolist(), to_world(image).tolist(), image.units


class Outputs:
    """The output layers over one image, by the ending of their names."""

    def __init__(self, viewer: ViewerModel, image: Image) -> None:
        self.viewer, self.image = viewer, image
        self._written: dict[str, _Written] = {}
        self._earlier: tuple[Array, dict[str, Any]] | None = None
        self._live = False
        self.filling: Any = None  # the job that is still adding a result's layers
        self._grid = _grid(image)

    def lie_over(self, image: Image) -> bool:
        """Whether `image` is the same layer, with the shape and place that it had."""
        return image is self.image and _grid(image) == self._grid

    @property
    def labels(self) -> Any:
        """The Labels layer, if there is one yet."""
        return self._written[LABELS].layer if LABELS in self._written else None

    def release(self, layer: Layer) -> None:
        """Never write to `layer` again."""
        self._written = {k: each for k, each in self._written.items() if each.layer is not layer}

    def show_sample(self, labels: Array) -> None:
        """Put one sample in the Labels layer, which is read-only until the run ends."""
        written = self._reusable(LABELS)
        if written is None:
            look = looks.labels(Labels(np.zeros((1, 1), np.uint8))) | geometry_of(self.image)
            self._add(LABELS, (labels, look, "labels"))
        else:
            if not self._live:
                self._earlier = written.data, dict(written.layer.metadata)
                written.layer.metadata = geometry_of(self.image)["metadata"]
                written.layer.visible = True
            self._fill(LABELS, labels)
        self._live, self.labels.editable = True, False

    def show_result(self, layers: list[LayerData]) -> Iterator[None]:
        """Show layers that were made with an empty name, pausing so that the window can redraw."""
        self._live, self._earlier = False, None
        place = geometry_of(self.image)
        del place["metadata"]
        endings = [keywords["name"] for _, keywords, _ in layers]
        paused = time.monotonic()
        for ending, (data, keywords, kind) in zip(endings, layers, strict=True):
            if time.monotonic() - paused > BUSY_SECONDS:
                yield
                paused = time.monotonic()
            if written := self._reusable(ending):
                written.layer.metadata = keywords["metadata"]
                if "features" in keywords:
                    written.layer.features = keywords["features"]
                self._fill(ending, data)
            else:
                self._add(ending, (data, keywords | place, kind))
        for ending in self._written.keys() - endings:  # left by a run with more classes
            if written := self._reusable(ending):
                self.viewer.layers.remove(written.layer)
                self.release(written.layer)
                yield

    def abandon(self) -> None:
        """After a run with no result: put the earlier result back, or say that this is none."""
        written = self._reusable(LABELS) if self._live else None
        if written and self._earlier:
            data, written.layer.metadata = self._earlier
            self._fill(LABELS, data)
        elif written:
            written.layer.name = f"{written.name} (unfinished)"
            written.layer.editable = isinstance(written.data, np.ndarray)
            written.name = written.layer.name
        self._live, self._earlier = False, None

    def _reusable(self, ending: str) -> _Written | None:
        written = self._written.get(ending)
        if written is None or (written.layer in self.viewer.layers and written.untouched()):
            return written
        if ending == LABELS:
            self._earlier, written.layer.editable = None, True
        del self._written[ending]
        return None

    def _fill(self, ending: str, data: Array) -> None:
        written = self._written[ending]
        layer = written.layer
        if written.name.endswith("(unfinished)"):
            layer.name = f"{self.image.name} {ending}"
        layer.data = data.copy() if ending == LABELS else data
        written.name, written.data = layer.name, data

    def _add(self, ending: str, layer_data: LayerData) -> None:
        data, keywords, kind = layer_data
        keywords = keywords | {"name": f"{self.image.name} {ending}"}
        layer = Layer.create(data.copy() if ending == LABELS else data, keywords, kind)
        # napari selects each new layer, and has no public way to leave the selection alone.
        self.viewer.layers._activate_on_insert = ending == LABELS
        try:
            self.viewer.add_layer(layer)
        finally:
            self.viewer.layers._activate_on_insert = True
        self._written[ending] = _Written(layer, layer.name, data)
