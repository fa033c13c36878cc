"""Finding the scan that a Labels layer belongs to."""

from dataclasses import replace
from typing import Any

import numpy as np
from napari.layers import Image, Layer
from napari.layers import Labels as LabelsLayer

from napari_bayes_us.core.boxes import bounds
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import Labels
from napari_bayes_us.core.scan import Scan
from napari_bayes_us.plugin.layers import accepted
from napari_bayes_us.plugin.layers.conversion import (
    grid_of,
    mask_of,
    painted,
    same_place,
    scan_of,
    to_world,
)
from napari_bayes_us.plugin.links import link_of, open_layers, recent_scans


def role_of(layer: Layer) -> str:
    link = link_of(layer)
    return link.role if link else "scan" if isinstance(layer, Image) else ""


def result_of(layer: Layer) -> Any:
    link = link_of(layer)
    return link and link.result


def labels_of(layer: LabelsLayer, chosen: list[Image]) -> Labels:
    """A layer on its scan, with the caveats of the run or the outlines that filled it."""
    labels = _on_its_scan(layer, chosen)
    notes = [note for outline in accepted.standing_outlines(layer) for note in outline.notes]
    return replace(labels, notes=(*labels.notes, *notes))


def _on_its_scan(labels: LabelsLayer, chosen: list[Image]) -> Labels:
    """A layer from "New labels" has no link, so its scan is looked for."""
    everything, link = open_layers(), link_of(labels)
    scans = [layer for layer in (*chosen, *(everything or ())) if role_of(layer) == "scan"]
    if link is not None and link.scan.shape == labels.data.shape:
        mask = painted(labels.data, link.scan, labels)
        for image in scans:
            own = link_of(image)
            if own is not None and own.scan.data is link.scan.data:
                return replace(mask, scan=scan_of(image))
        alone = link.mask is not None and not link.mask.has_image
        fitting = (scan for scan in map(scan_of, chosen if alone else ()) if mask.matches(scan))
        return mask.on(scan) if (scan := next(fitting, None)) else mask
    linked = [layer for layer in everything or () if layer is not labels and link_of(layer)]
    for group in (chosen, scans, linked):
        if twins := [layer for layer in group if same_place(layer, labels)]:
            return painted(labels.data, _one_scan(labels, twins), labels)
    if everything is None and not chosen:
        for recent in recent_scans():
            if (recent.scan.shape, recent.scale) == (labels.data.shape, tuple(labels.scale)):
                return painted(labels.data, recent.scan, labels)
    for image in sorted(scans, key=lambda layer: (layer in chosen, layer.visible))[::-1]:
        if _covers(image, labels):
            return mask_of(labels, image)
    mask = painted(labels.data, None, labels)
    return replace(mask, scan=replace(grid_of(labels), data=mask.labels))


def _one_scan(labels: LabelsLayer, twins: list[Layer]) -> Scan:
    """The scan of layers that all lie where `labels` does, but may differ in patient space."""
    named = [layer for layer in twins if labels.name.startswith(f"{layer.name} - Labels")]
    likely = named or [layer for layer in twins if layer.visible] or twins
    links = [None if role_of(layer) == "scan" else link_of(layer) for layer in likely]
    scans = [
        link.scan if link else scan_of(layer) for layer, link in zip(likely, links, strict=True)
    ]
    if not all(np.allclose(scan.to_patient, scans[0].to_patient, 0, 1e-6) for scan in scans):
        raise InputError(
            f"{labels.name} fits several open scans that lie differently in the patient. Select "
            "its scan as well, and save again."
        )
    return scans[-1]


def _covers(image: Image, labels: LabelsLayer) -> bool:
    """Whether all that was painted lies on `image`."""
    if image.ndim not in (2, 3) or labels.ndim not in (2, 3) or image.ndim > labels.ndim:
        return False
    ends = [(side.start, max(side.stop - 1, 0)) for side in bounds(np.asarray(labels.data))]
    corners = np.array(np.meshgrid(*[(0, 0), *ends][-3:], 1)).reshape(4, -1)
    places = np.linalg.solve(to_world(image), to_world(labels) @ corners)[3 - image.ndim : 3].T
    return bool((places > -1).all() and (places < image.data.shape[: image.ndim]).all())
