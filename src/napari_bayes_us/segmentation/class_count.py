"""Choosing the number of classes by their evidence."""

import numpy as np

from napari_bayes_us.segmentation.guesses import Guess
from napari_bayes_us.segmentation.start import Pilot, Search, Start

MOST_AUTOMATIC = 6


def choose_classes(pilot: Pilot, fewest: int, evidence: dict[int, float]) -> Search:
    """Add classes until two in a row gain nothing, filling in each number's relative `evidence`."""
    fewest, found = max(fewest, 2), dict[int, list[Start]]()
    for classes in range(fewest, max(MOST_AUTOMATIC, fewest) + 1):
        seeds: list[Guess] = []
        if classes > fewest:
            last = found[classes - 1][0]
            seeds = pilot.splits(last.labels, last.gain, classes, classes)
        found[classes] = yield from pilot.search(classes, tuple(seeds))
        evidence[classes] = found[classes][0].evidence
        best = max(evidence, key=evidence.__getitem__)
        if classes >= best + 2:
            break
    evidence.update({classes: value - evidence[best] for classes, value in evidence.items()})
    return found[best]
