"""Choosing the number of classes by their evidence."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from napari_bayes_us.evidence.speckle_law import Start
from napari_bayes_us.segmentation.clustering import Clustering
from napari_bayes_us.segmentation.initialisation import Search, StartSearch

MOST_AUTOMATIC = 6
# The prior's price for a class, in nats per cell. No tissue follows its law exactly, so without a
# price that grows with the scan a large scan would always support one class more. It was set by
# hand on the scenes that `benchmarks/accuracy.py` counts classes in.
PRICE = 0.003
SPECKS = 0.003  # a class with a smaller share of the cells is no tissue


def choose_classes(search: StartSearch) -> Search:
    """Add classes until two in a row gain nothing, filling in the search's `class_evidence`."""
    scribbled, evidence = max(search.scribbled, default=0) + 1, search.class_evidence
    fewest, found = max(scribbled, 2), dict[int, list[Start]]()
    smallest = search.model.smallest_region
    for classes in range(fewest, max(MOST_AUTOMATIC, fewest) + 1):
        seeds: list[Clustering] = []
        if classes > fewest:
            last = found[classes - 1][0]
            seeds = search.splits(last.labels, last.gain, classes, classes)
        found[classes] = yield from search.run(classes, tuple(seeds))
        for start in list(found[classes]):
            while (smaller := _without_spare(start, fewest, scribbled, smallest)) is not None:
                start = smaller  # it speaks for the smaller number
                found[len(start.parameters)].append(start)
                found[len(start.parameters)].sort(key=lambda each: -each.score)
        price = PRICE * int(search.inside.sum())
        evidence.update({k: starts[0].score - price * k for k, starts in found.items()})
        best = max(evidence, key=evidence.__getitem__)
        if classes >= best + 2:
            break
    evidence.update({classes: value - evidence[best] for classes, value in evidence.items()})
    return found[best]


def _without_spare(start: Start, fewest: int, scribbled: int, smallest: int) -> Start | None:
    """`start` less a class that holds only specks, if it has one. Scribbled classes stay."""
    classes, sizes = len(start.parameters), start.sizes
    spare = int(np.argmin(sizes))
    if classes <= fewest or spare < scribbled:
        return None
    if sizes[spare] > SPECKS * sizes.sum():
        patches = np.bincount(ndimage.label(start.labels == spare + 1)[0].ravel())[1:]
        if np.average(patches, weights=patches) >= smallest:
            return None
    numbers = np.r_[0, np.arange(1, classes + 1) - (np.arange(classes) > spare)].astype(np.uint8)
    numbers[spare + 1] = numbers[1 + np.argmax(sizes)]
    parameters = np.delete(start.parameters, spare, axis=0)
    return replace(start, labels=numbers[start.labels], parameters=parameters)
