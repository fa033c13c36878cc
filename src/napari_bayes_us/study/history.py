"""Undo and redo for all of a scan's work, whoever changed it."""

from collections import deque
from collections.abc import MutableSequence
from typing import NamedTuple

import numpy as np

from napari_bayes_us.core.boxes import Box, bounds
from napari_bayes_us.study.segments import drop_empty_layers
from napari_bayes_us.study.work import Draft, Traits, Work

HISTORY_BYTES = 500_000_000


class _Legend(NamedTuple):
    draft: Draft
    names: dict[int, str]
    traits: dict[int, Traits]
    tissues: tuple[int, ...]
    notes: tuple[str, ...]


class _Step(NamedTuple):
    """What to put back: the legend, and a box of each layer that differs."""

    legend: _Legend
    patches: list[tuple[int, Box, np.ndarray]]


class History:
    """It keeps a copy of the work, and so finds a change without being told what it was.

    Attributes:
        version: Goes up whenever a voxel is found to have changed.
    """

    def __init__(self, work: Work) -> None:
        self._work, self.version = work, 0
        self._layers = [np.array(layer) for layer in work.layers]
        self._legend = _legend_of(work)
        steps = int(np.clip(HISTORY_BYTES // work.labels.size, 5, 100))
        self._done: deque[_Step] = deque(maxlen=steps)
        self._undone: list[_Step] = []

    def record(self) -> bool:
        """Make all that has changed one step, and say whether there was anything."""
        step = self._catch_up()
        if changed := bool(step.patches) or step.legend != self._legend:
            self._done.append(step)
            self._undone.clear()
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
            box = bounds(now != then)
            touched = np.isin(now[box], locked) | np.isin(then[box], locked)
            found |= bool((touched & (now[box] != then[box])).any())
            np.copyto(now[box], then[box], where=touched)
        return found

    def _travel(self, source: MutableSequence[_Step], target: MutableSequence[_Step]) -> bool:
        if not source:
            return False
        work, (legend, patches) = self._work, source.pop()
        work.draft, work.tissues, work.notes = legend.draft, legend.tissues, legend.notes
        work.names, work.traits = dict(legend.names), dict(legend.traits)
        for index, box, values in patches:
            work.overlaps += [np.zeros_like(work.labels) for _ in range(len(work.overlaps), index)]
            work.layers[index][box] = values
        drop_empty_layers(work)
        target.append(self._catch_up())
        return True

    def _catch_up(self) -> _Step:
        """Bring the copy up to date, and return the way back."""
        layers, patches = self._work.layers, []
        self._layers += [np.zeros_like(layer) for layer in layers[len(self._layers) :]]
        for index, then in enumerate(self._layers):
            now = layers[index] if index < len(layers) else np.zeros_like(then)
            if (differs := now != then).any():
                patches.append((index, box := bounds(differs), then[box].copy()))
                then[box] = now[box]
        del self._layers[len(layers) :]
        self.version += bool(patches)
        before, self._legend = self._legend, _legend_of(self._work)
        return _Step(before, patches)


def _legend_of(work: Work) -> _Legend:
    draft = work.draft or _NO_DRAFT
    return _Legend(draft, dict(work.names), dict(work.traits), work.tissues, work.notes)


_NO_DRAFT = Draft()
