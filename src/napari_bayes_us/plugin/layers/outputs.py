"""The layers that a live run fills. The next run refills them, unless the user has changed them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer

from napari_bayes_us.core.labels import Labels
from napari_bayes_us.core.scan import Array
from napari_bayes_us.plugin.layers import looks
from napari_bayes_us.plugin.layers.conversion import LayerData, add_layers, geometry_of, to_world
from napari_bayes_us.plugin.window import remove_layers

LABELS = "labels"


@dataclass
class _Written:
    """A layer, and what we last put in it. Labels get a copy, so that painting shows."""

    layer: Layer
    name: str
    data: Array
    contrast: Any = None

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

    def show(self, layers: list[LayerData]) -> list[Any]:
        """Show layers that were made with an empty name. A contrast that the user set stays."""
        place = geometry_of(self.image)
        del place["metadata"]
        for data, keywords, kind in layers:
            if (ending := keywords["name"]) == LABELS:
                self._live, self._earlier = False, None
            if not (written := self._reusable(ending)):
                self._add(ending, (data, keywords | place, kind))
                continue
            written.layer.metadata, written.layer.visible = keywords["metadata"], True
            if "features" in keywords:
                written.layer.features = keywords["features"]
            self._fill(ending, data)
            if kind == "image" and written.layer.contrast_limits == written.contrast:
                written.layer.contrast_limits = keywords["contrast_limits"]
                written.contrast = written.layer.contrast_limits
        return [self._written[keywords["name"]].layer for _, keywords, _ in layers]

    def keep_only(self, *endings: str) -> None:
        """Remove the other layers, unless the user has changed them."""
        others = (self._reusable(ending) for ending in self._written.keys() - endings)
        for layer in (layers := [written.layer for written in others if written]):
            self.release(layer)
        remove_layers(self.viewer, *layers)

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
        main = self.viewer.layers.selection.active
        copy = data.copy() if ending == LABELS else data
        (layer,) = add_layers(self.viewer, [(copy, keywords, kind)])
        if ending != LABELS and main is not None:  # napari selects each new layer
            self.viewer.layers.selection.active = main
        contrast = getattr(layer, "contrast_limits", None)
        self._written[ending] = _Written(layer, layer.name, data, contrast)
