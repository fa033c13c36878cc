"""Segmenting by a model that the user taught: its classes in, the user's label numbers out."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from napari_bayes_us.core.boxes import Box
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import distinct, require_grid, whole_numbers
from napari_bayes_us.core.layers import marks_on
from napari_bayes_us.core.scan import Array, Scan, as_scan, is_lazy
from napari_bayes_us.evidence.log_odds import LogOdds
from napari_bayes_us.segmentation.result import Segmentation
from napari_bayes_us.segmentation.state import State

if TYPE_CHECKING:
    from napari_bayes_us.learning.model import Model

States = Generator[State, None, None]


def states_under(
    model: "Model", run: Callable[..., States], scan: Scan | Array, roi: Array | Box | None,
    scribbles: Array | None, evidence: LogOdds | None,
) -> States:  # fmt: skip
    """The states of `run` on the model's log odds."""
    if getattr(model, "kind", None) != "model":
        raise InputError(f"model must come from learn or load, but is a {type(model).__name__}.")
    if evidence is not None:
        raise InputError("Give a model or evidence, not both.")
    roi, scribbles, scan = marks_on(roi, scan), marks_on(scribbles, scan), as_scan(scan)
    pins = None if scribbles is None else _as_classes(scribbles, model.labels, scan)
    for log_odds in model.log_odds(scan):
        if log_odds is None:
            yield State("preparing", "Applying the model", 0, 0)
    # A model of masks has learnt the scan's surround, and outlines that pass the edge of the fan.
    everywhere = model.labels[0] == 0 and scan.valid is None
    shown = replace(scan, valid=np.broadcast_to(True, scan.shape)) if everywhere else scan
    numbers, cautions = np.array((0, *model.labels), np.uint8), model.cautions(scan)

    def labels(state: State) -> Array:
        return _looked_up(numbers, state.labels)

    def result(state: State) -> Segmentation:
        found = state.result()
        return replace(
            found,
            scan=scan,
            labels=_looked_up(numbers, found.labels),
            tissues=model.labels,
            names={k: model.names.get(k, f"Label {k}") for k in model.labels if k},
            colours=model.colours,
            scribbles=None if pins is None else _looked_up(numbers, pins),
            model=model.digest,
            cautions=cautions,
        )

    with closing(run(shown, roi, pins, log_odds)) as states:
        for state in states:
            yield replace(
                state,
                make_labels=state.make_labels and partial(labels, state),
                make_result=state.make_result and partial(result, state),
            )


def _looked_up(table: np.ndarray, values: Array) -> Array:
    return values.map_blocks(table.take, dtype=table.dtype) if is_lazy(values) else table[values]


def _as_classes(scribbles: Array, labels: tuple[int, ...], scan: Scan) -> Array:
    marks = whole_numbers(scribbles)
    require_grid(marks.shape, scan, "scribbles")
    if unknown := {*map(int, distinct(marks))} - {0, *labels}:
        raise InputError(
            f"The scribbles use label {min(unknown)}, which the model was not taught. Paint with "
            f"{', '.join(str(k) for k in labels if k)}, or learn again."
        )
    table = np.zeros(max(labels) + 1, np.uint8)
    table[list(labels)] = np.arange(1, len(labels) + 1)
    table[0] = 0
    return _looked_up(table, marks)
