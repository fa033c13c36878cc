"""Choosing the number of classes by their evidence."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from napari_bayes_us.segmentation.guesses import Guess
from napari_bayes_us.segmentation.start import Pilot, Search, Start

MOST_AUTOMATIC = 6
# The prior's price for a class, in nats per cell. No tissue follows its law exactly, so without a
# price that grows with the scan a large scan would always support one class more.
PRICE = 0.003
SPECKS = 0.003  # a class with a smaller share of the cells is no tissue
SMALLEST_REGION = 15  # speckle grains; smaller patches are the bright spots of a heavy tail


def choose_classes(pilot: Pilot, scribbled: int, evidence: dict[int, float]) -> Search:
    """Add classes until two in a row gain nothing, filling in each number's relative `evidence`.

    `scribbled` is the highest class that has scribbles.
    """
    fewest, found = max(scribbled, 2), dict[int, list[Start]]()
    pooled = pilot.survey.grid.volume > 1
    for classes in range(fewest, max(MOST_AUTOMATIC, fewest) + 1):
        seeds: list[Guess] = []
        if classes > fewest:
            last = found[classes - 1][0]
            seeds = pilot.splits(last.labels, last.gain, classes, classes)
        found[classes] = yield from pilot.search(classes, tuple(seeds))
        for start in list(found[classes]):
            while (smaller := _without_spare(start, fewest, scribbled, pooled)) is not None:
                start = smaller  # it speaks for the smaller number
                found[len(start.parameters)].append(start)
                found[len(start.parameters)].sort(key=lambda each: -each.evidence)
        price = PRICE * int(pilot.inside.sum())
        evidence.update({k: starts[0].evidence - price * k for k, starts in found.items()})
        best = max(evidence, key=evidence.__getitem__)
        if classes >= best + 2:
            break
    evidence.update({classes: value - evidence[best] for classes, value in evidence.items()})
    return found[best]


def _without_spare(start: Start, fewest: int, scribbled: int, pooled: bool) -> Start | None:
    """`start` less a class that holds only specks, if it has one. Scribbled classes stay."""
    classes = len(start.parameters)
    sizes = np.bincount(start.labels.ravel(), minlength=classes + 1)[1:]
    spare = int(np.argmin(sizes))
    if classes <= fewest or spare < scribbled:
        return None
    if sizes[spare] > SPECKS * sizes.sum():
        patches = np.bincount(ndimage.label(start.labels == spare + 1)[0].ravel())[1:]
        if not pooled or np.average(patches, weights=patches) >= SMALLEST_REGION:
            return None
    numbers = np.r_[0, np.arange(1, classes + 1) - (np.arange(classes) > spare)].astype(np.uint8)
    numbers[spare + 1] = numbers[1 + np.argmax(sizes)]
    parameters = np.delete(start.parameters, spare, axis=0)
    return replace(start, labels=numbers[start.labels], parameters=parameters)
