"""Undo and redo for all of a scan's work, whoever changed it."""

from collections import deque
from collections.abc import MutableSequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from napari_bayes_us.core.boxes import Box
from napari_bayes_us.core.sparse import Sparse
from napari_bayes_us.study.work import Draft, Traits, Work

MOST_STEPS, MOST_BYTES = 100, 500_000_000


class _Legend(NamedTuple):
    draft: Draft
    names: dict[int, str]
    traits: dict[int, Traits]
    tissues: tuple[int, ...]
    notes: tuple[str, ...]


class _Step(NamedTuple):
    """What to put back: the legend, and the boxes in which a layer differs."""

    legend: _Legend
    patches: list[tuple[int, Box, np.ndarray]]

    @property
    def size(self) -> int:
        return sum(values.nbytes for *_, values in self.patches)


class History:
    """It keeps a copy of the work, and so finds a change without being told what it was.

    Attributes:
        version: Goes up whenever a voxel is found to have changed.
    """

    def __init__(self, work: Work) -> None:
        self._work, self.version = work, 0
        self._layers = [*map(Sparse.of, work.layers)]
        self._legend = _legend_of(work)
        self._done: deque[_Step] = deque(maxlen=MOST_STEPS)
        self._undone: list[_Step] = []

    def record(self) -> bool:
        """Make all that has changed one step, and say whether there was anything."""
        step = self._catch_up()
        if changed := bool(step.patches) or step.legend != self._legend:
            self._done.append(step)
            self._undone.clear()
            while sum(step.size for step in self._done) > MOST_BYTES and len(self._done) > 1:
                self._done.popleft()
        return changed

    def undo(self) -> bool:
        return self._travel(self._done, self._undone)

    def redo(self) -> bool:
        return self._travel(self._undone, self._done)

    def restore_locked(self) -> bool:
        """Take back whatever has been painted on, or with, a locked segment since the last step."""
        locked = [label for label, traits in self._work.traits.items() if traits.locked]
        found = False
        for now, then in zip(self._work.layers if locked else (), self._layers, strict=False):
            for box in Sparse.of(now).differences(then):
                new, old = now[box], then[box]
                touched = (np.isin(new, locked) | np.isin(old, locked)) & (new != old)
                found |= bool(touched.any())
                now[box] = np.where(touched, old, new)
        return found

    def _travel(self, source: MutableSequence[_Step], target: MutableSequence[_Step]) -> bool:
        if not source:
            return False
        work, (legend, patches) = self._work, source.pop()
        work.draft, work.tissues, work.notes = legend.draft, legend.tissues, legend.notes
        work.names, work.traits = dict(legend.names), dict(legend.traits)
        for index, box, values in patches:
            while len(work.overlaps) < index:
                work.add_layer()
            work.layers[index][box] = values
        work.drop_empty_layers()
        target.append(self._catch_up())
        return True

    def _catch_up(self) -> _Step:
        """Bring the copy up to date, and return the way back."""
        layers, empty = [*map(Sparse.of, self._work.layers)], self._layers[0].map(np.zeros_like)
        patches = [
            (index, box, then[box])
            for index, (now, then) in enumerate(zip_longest(layers, self._layers, fillvalue=empty))
            for box in now.differences(then)
        ]
        self._layers = layers
        self.version += bool(patches)
        before, self._legend = self._legend, _legend_of(self._work)
        return _Step(before, patches)


def _legend_of(work: Work) -> _Legend:
    draft = work.draft or _NO_DRAFT
    return _Legend(draft, dict(work.names), dict(work.traits), work.tissues, work.notes)


_NO_DRAFT = Draft()
