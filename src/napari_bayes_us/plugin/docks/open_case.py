"""The worklist's current case in the viewer."""

from collections.abc import Callable
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Labels

from napari_bayes_us.core.names import legible
from napari_bayes_us.core.scan import Array, Scan
from napari_bayes_us.plugin import jobs
from napari_bayes_us.plugin.docks.autosave import Autosave
from napari_bayes_us.plugin.docks.forms import docks_of
from napari_bayes_us.plugin.layers import looks
from napari_bayes_us.plugin.layers.calipers import LINES, SURFACE, own_layer
from napari_bayes_us.plugin.layers.conversion import layers_of, move_over, placement, to_world
from napari_bayes_us.plugin.layers.draft import TEMPORARY
from napari_bayes_us.plugin.layers.segments import Segments
from napari_bayes_us.plugin.links import link_of
from napari_bayes_us.plugin.window import remove_layers
from napari_bayes_us.study.case import Case
from napari_bayes_us.study.work import Work
from napari_bayes_us.study.worklist import Worklist


class OpenCase:
    """A case's scan and segments as layers, saved whenever they change.

    Args:
        on_save: Called after each attempt to save, with what went wrong or with "".
        earlier: The closed case before this one. Its layers are used again, or else removed.
    """

    def __init__(
        self,
        viewer: ViewerModel,
        worklist: Worklist,
        case: Case,
        work: Work,
        on_save: Callable[[str], None],
        earlier: "OpenCase | None" = None,
    ) -> None:
        self.viewer, self.case, self.work = viewer, case, work
        ((data, keywords, _),) = layers_of(work.scan, case.alias or legible(case.path.name))
        if earlier is not None and earlier.can_show(work.scan, keywords):
            self.image: Image = earlier.image
            _refill(self.image, data, keywords)
        else:
            if earlier is not None:
                earlier.remove()
            self.image, earlier = viewer.add_image(data, **keywords), None
        looks.turn_upright(viewer, work.scan)
        spare = earlier and earlier.labels
        self.segments = Segments(viewer, self.image, work, worklist.reader, spare)
        self.labels: Labels = self.segments.layers[0]
        self.autosave = Autosave(self.segments, worklist.store(case), case.reading)
        self.autosave.on_save.append(on_save)

    def can_show(self, scan: Scan, keywords: dict[str, Any]) -> bool:
        """Whether its layers can show another scan. napari takes half a second to replace them.

        They cannot if anything might take them for the old scan: a layer, a dock or a job.
        """
        own, image = {self.image, self.labels}, self.image
        return (
            own == {layer for layer in self.viewer.layers if TEMPORARY not in layer.metadata}
            and (image.ndim, image.rgb) == (scan.ndim, keywords["rgb"])
            and keywords["units"] == placement(self.work.scan)["units"]
            and np.array_equal(to_world(image), np.diag([1, *image.scale, 1][-4:]))
            and all(dock.follows_cases for dock in docks_of(self.viewer))
            and not any(image in job.watched for job in jobs.running)
        )

    def close(self) -> None:
        self.autosave.on_save.clear()
        self.segments.close()

    def remove(self) -> None:
        """Take the case out of the viewer, and hide what other docks made from it."""
        self.close()
        drawn = [own_layer(self.viewer, self.image, role) for role in (LINES, SURFACE)]
        remove_layers(self.viewer, *filter(None, drawn), *self.segments.layers, self.image)
        for layer in self.viewer.layers:
            if (link := link_of(layer)) and link.scan.source == self.work.scan.source:
                layer.visible = TEMPORARY in layer.metadata


def _refill(image: Image, data: Array, keywords: dict[str, Any]) -> None:
    image.visible = False  # or each of these would redraw it
    image.data = data
    move_over(image, keywords | {"units": image.units})
    image.contrast_limits_range = keywords["contrast_limits"]
    for name in ("name", "contrast_limits", "gamma"):
        setattr(image, name, keywords[name])
    image.visible = True
