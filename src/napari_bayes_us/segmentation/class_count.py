"""Choosing the number of classes by their evidence."""

import numpy as np

from napari_bayes_us.segmentation.evidence import NEGLIGIBLE
from napari_bayes_us.segmentation.guesses import Guess
from napari_bayes_us.segmentation.start import Pilot, Search, Start

MOST_AUTOMATIC = 6
# The prior's price for a class, in nats per cell. No tissue follows its law exactly, so without a
# price that grows with the scan a large scan would always support one class more.
PRICE = 0.003


def choose_classes(pilot: Pilot, fewest: int, evidence: dict[int, float]) -> Search:
    """Add classes until two in a row gain nothing, filling in each number's relative `evidence`."""
    fewest, found = max(fewest, 2), dict[int, list[Start]]()
    for classes in range(fewest, max(MOST_AUTOMATIC, fewest) + 1):
        seeds: list[Guess] = []
        if classes > fewest:
            last = found[classes - 1][0]
            seeds = pilot.splits(last.labels, last.gain, classes, classes)
        found[classes] = yield from pilot.search(classes, tuple(seeds))
        for start in found[classes] if classes > fewest else ():
            sizes = np.bincount(start.labels.ravel(), minlength=classes + 1)[1:]
            spare = int(np.argmin(sizes)) + 1
            if sizes.min() <= NEGLIGIBLE * sizes.sum() and spare >= fewest:
                # It leaves a class unused, so it speaks for the smaller number.
                found[classes - 1].append(_without(start, spare))
                found[classes - 1].sort(key=lambda each: -each.evidence)
        price = PRICE * np.count_nonzero(pilot.inside)
        evidence.update({k: starts[0].evidence - price * k for k, starts in found.items()})
        best = max(evidence, key=evidence.__getitem__)
        if classes >= best + 2:
            break
    evidence.update({classes: value - evidence[best] for classes, value in evidence.items()})
    return found[best]


def _without(start: Start, label: int) -> Start:
    labels = start.labels - (start.labels >= label).astype(np.uint8)
    parameters = np.delete(start.parameters, label - 1, axis=0)
    return Start(labels, start.gain, parameters, start.beta, start.evidence)
