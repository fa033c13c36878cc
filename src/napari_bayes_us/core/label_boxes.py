"""Where every label lies, from one pass through the voxels."""

from math import prod

import numpy as np
from scipy import ndimage

from napari_bayes_us.core.boxes import Box, outside, slabs, union, whole
from napari_bayes_us.core.labels import distinct
from napari_bayes_us.core.scan import Array
from napari_bayes_us.core.sparse import behind

SLAB_VOXELS = 2**23


def label_boxes(labels: Array, most_voxels: int = SLAB_VOXELS) -> dict[int, Box]:
    """The bounds of each label value that has voxels, in rising order of value."""
    boxes: dict[int, Box] = {}
    thickness = getattr(labels, "chunksize", (1,))[0]  # whole chunks, where they fit
    thickness = thickness if thickness * prod(labels.shape[1:]) <= most_voxels else 1
    cuts = slabs(whole(labels.shape), 0, min(most_voxels, SLAB_VOXELS), thickness)
    known = behind(labels)
    for slab, block in known.parts() if known else ((x, np.asarray(labels[x])) for x in cuts):
        values = range(2**16)
        if block.dtype.itemsize > 2:  # SciPy makes a list as long as the highest value
            values = np.union1d(distinct(block), [0]).tolist()
            block = np.searchsorted(values, block)
        for value, box in zip(values[1:], ndimage.find_objects(block), strict=False):
            if box is not None:
                box = outside(box, slab)
                boxes[value] = union(boxes.get(value, box), box)
    return dict(sorted(boxes.items()))
