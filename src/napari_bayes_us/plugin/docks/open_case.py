"""The worklist's current case in the viewer."""

from collections.abc import Callable

from napari.components import ViewerModel

from napari_bayes_us.core.names import legible
from napari_bayes_us.plugin.docks.autosave import Autosave
from napari_bayes_us.plugin.layers.calipers import LINES, SURFACE, own_layer
from napari_bayes_us.plugin.layers.conversion import layers_of
from napari_bayes_us.plugin.layers.draft import TEMPORARY, remove_layers
from napari_bayes_us.plugin.layers.segments import Segments
from napari_bayes_us.plugin.links import link_of
from napari_bayes_us.study.case import Case
from napari_bayes_us.study.work import Work
from napari_bayes_us.study.worklist import Worklist


class OpenCase:
    """A case's scan and segments as layers, saved whenever they change.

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
        self.viewer, self.case, self.work = viewer, case, work
        data, keywords, _ = layers_of(work.scan, case.alias or legible(case.path.name))[0]
        self.image = viewer.add_image(data, **keywords)
        self.segments = Segments(viewer, self.image, work, worklist.reader)
        self.labels = self.segments.layers[0]
        self.autosave = Autosave(self.segments, worklist.store(case), case.reading)
        self.autosave.on_save.append(on_save)

    def remove(self) -> None:
        """Take the case out of the viewer, and hide what other docks made from it."""
        self.autosave.on_save.clear()
        self.segments.close()
        drawn = [own_layer(self.viewer, self.image, role) for role in (LINES, SURFACE)]
        remove_layers(self.viewer, *filter(None, drawn), *self.segments.layers, self.image)
        for layer in self.viewer.layers:
            if (link := link_of(layer)) and link.scan.source == self.work.scan.source:
                layer.visible = TEMPORARY in layer.metadata
