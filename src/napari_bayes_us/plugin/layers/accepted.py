"""The Labels layer that holds a scan's accepted lesions.

Its names are in `features`. Its `metadata` holds the accepted outlines and the draft, which is
how the Annotate, Worklist and Measure docks share them.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Labels

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.measuring.lesions import lesions_in
from napari_bayes_us.outlining.lesion import Lesion
from napari_bayes_us.plugin.layers.conversion import layers_of, names_in, to_world
from napari_bayes_us.plugin.layers.draft import TEMPORARY
from napari_bayes_us.study.lesions import clear_of, label_for, voxels_of
from napari_bayes_us.study.store import Work

OUTLINES, DRAFT, OWNER = "lesions", "draft", "annotates"
_SPARE_OUTLINES = 5  # undone or replaced ones, kept so that redo brings their intervals back


def add_labels(viewer: ViewerModel, image: Image, work: Work) -> Labels:
    mask = replace(work.mask(), notes=work.notes)  # an outline keeps its own notes
    data, keywords, _ = layers_of(mask, "Lesions", over=image)[0]
    keywords["metadata"] |= {OUTLINES: work.outlines, DRAFT: work.draft, OWNER: image.unique_id}
    return viewer.add_labels(data, **keywords | {"opacity": 0.35})


def can_hold(labels: Labels, image: Image) -> bool:
    """Whether outlines on `image` can be painted into `labels`."""
    return (
        image is not None
        and TEMPORARY not in labels.metadata
        and isinstance(labels.data, np.ndarray)
        and labels.data.flags.writeable
        and labels.data.shape == image.data.shape[: image.ndim]
        and np.allclose(to_world(labels), to_world(image))
    )


def standing_outlines(labels: Labels) -> list[Lesion]:
    """The accepted outlines that have not been undone or erased."""
    return [each for each in labels.metadata.get(OUTLINES, ()) if labels.data[each.mask].all()]


def put(labels: Labels, lesion: Lesion, name: str, replaced: np.ndarray | None) -> Lesion:
    """Add an outline to the label `name`, in place of `replaced`, as one undo step."""
    data, names = labels.data, names_in(labels)
    label = label_for(name, {v: f"Label {v}" for v in _unnamed(labels)} | names, data)
    taken = (data != 0) & (data != label)
    kept = clear_of(lesion, taken if replaced is None else taken & ~replaced)
    if label not in names:
        _name(labels, label, name)
    earlier = labels.metadata.get(OUTLINES, [])
    wanted = {*standing_outlines(labels), *earlier[-_SPARE_OUTLINES:]}
    labels.metadata[OUTLINES] = [*(each for each in earlier if each in wanted), kept]
    labels.visible = True
    with labels.block_history():
        if replaced is not None:
            labels.data_setitem(np.nonzero(replaced & ~kept.mask), 0, refresh=False)
        labels.data_setitem(np.nonzero(kept.mask), label, refresh=False)
    labels.selected_label = label
    labels.refresh()
    return kept


def erase(labels: Labels, mask: np.ndarray) -> None:
    labels.visible = True
    with labels.block_history():
        labels.data_setitem(np.nonzero(mask), 0)


def nearest_lesion(labels: Labels, position: Sequence[float]) -> tuple[str, Lesion | np.ndarray]:
    """The lesion nearest to a point of the viewer, and its label's name."""
    voxels = np.argwhere(labels.data)
    if not len(voxels):
        raise InputError("There is no accepted lesion to reopen. Draw a box around a new one.")
    offsets = (voxels - labels.world_to_data(position)) * labels.scale
    voxel = tuple(voxels[np.square(offsets).sum(axis=1).argmin()])
    label = int(labels.data[voxel])
    lesions = lesions_in(labels.data, label, labels.metadata.get(OUTLINES, ()))
    lesion = next(each for each in lesions if voxels_of(each)[voxel])
    return names_in(labels).get(label, f"Label {label}"), lesion


def _unnamed(labels: Labels) -> set[int]:
    return set(np.unique(labels.data[labels.data != 0]).tolist()) - names_in(labels).keys()


def _name(labels: Labels, label: int, name: str) -> None:
    table = labels.features
    values = table.get("index", table.index)
    rows = dict(zip(values, table.to_dict("records"), strict=False))
    rows[label] = rows.get(label, {}) | {"name": name}
    columns = dict.fromkeys([*table.columns, "name"])
    features = {column: [row.get(column) for row in rows.values()] for column in columns}
    labels.features = features | {"index": list(rows)}
