"""Taking other Labels layers into a scan's segments."""

from dataclasses import replace

import numpy as np
from napari.layers import Labels as LabelsLayer
from napari.layers import Layer

from napari_bayes_us.core.labels import Labels
from napari_bayes_us.plugin.layers.conversion import mask_of, same_place
from napari_bayes_us.plugin.layers.draft import TEMPORARY
from napari_bayes_us.plugin.layers.segments import SEGMENTS, Segments
from napari_bayes_us.plugin.links import link_of

_JOINED = "bayes_us_joined"


def is_other(layer: Layer) -> bool:
    """Whether it is none of Annotate's own layers."""
    return not layer.metadata.get(SEGMENTS) and TEMPORARY not in layer.metadata


def opened_masks(shown: Segments) -> list[LabelsLayer]:
    """The layers from mask files that lie on the scan, and have not been taken in yet."""
    return [
        layer
        for layer in shown.viewer.layers
        if isinstance(layer, LabelsLayer) and layer.source.path and layer.visible
        if _JOINED not in layer.metadata and _is_mask_on(layer, shown)
    ]


def _is_mask_on(layer: LabelsLayer, shown: Segments) -> bool:
    link, scan = link_of(layer), shown.work.scan
    if link is None or link.mask is None:
        return same_place(layer, shown.image)
    if link.mask.has_image:  # the reader has placed it on a scan, which may be another one
        return link.scan.data is scan.data and link.result is None and link.role == "labels"
    return link.mask.matches(scan)


def join(shown: Segments, labels: Labels | LabelsLayer) -> list[int]:
    """A layer is hidden afterwards, since the segments now show what it did."""
    if isinstance(labels, Labels):
        return shown.join(labels)
    labels.metadata[_JOINED], link = True, link_of(labels)
    if link is not None and link.mask is not None and link.mask.equals(np.asarray(labels.data)):
        mask = replace(link.mask, overlaps=()) if link.mask.overlaps else link.mask
    else:
        mask = mask_of(labels, shown.image)
    added = shown.join(mask)
    labels.visible = False
    return added
