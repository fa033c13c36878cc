"""The scans and labels given to `learn`, checked and put in one form."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from napari_bayes_us.core.boxes import along
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import Colour, Labels, distinct
from napari_bayes_us.core.layers import marks_on
from napari_bayes_us.core.scan import Array, Scan, as_scan, is_lazy
from napari_bayes_us.learning.features import Plane
from napari_bayes_us.learning.view import View
from napari_bayes_us.segmentation.options import MOST_CLASSES

LARGEST_LABEL = 255
SIDES = 128, 256  # the least and most pixels that the network sees; the least, in a volume


class Legend(NamedTuple):
    """The label number of each class, in rising order, and the labels' names and colours."""

    labels: tuple[int, ...]
    names: dict[int, str]
    colours: dict[int, Colour]


class Marks(NamedTuple):
    """Voxels of a scan, one to a row, and the class of each, counted from 0."""

    points: np.ndarray
    classes: np.ndarray


@dataclass(frozen=True, eq=False)
class Lesson:
    """One scan with its labels: a whole `mask` of label numbers, or else `marks`."""

    view: View
    side: int  # see `Plane`
    labels: tuple[int, ...]
    mask: Array = None
    marks: Marks | None = None

    def plane(self, index: int) -> Plane:
        return Plane.of(self.view, index, self.side)

    def masked(self, index: int) -> np.ndarray:
        """The commonest class in each cell of one plane."""
        values = self.view.padded(np.asarray(self.mask[self.view.slab(index)]))
        return np.argmax([self.view.cell_means(values == k) for k in self.labels], axis=0)

    @cached_property
    def marked(self) -> np.ndarray:
        """A class that is marked in each cell, or -1."""
        assert self.marks is not None
        cells = np.full(self.view.shape, -1, np.int8)
        cells[*self.view.cells_of(self.marks.points).T] = self.marks.classes
        return cells


def lessons_from(scans: object, scribbles: object, masks: object) -> tuple[list[Lesson], Legend]:
    if (scribbles is None) == (masks is None):
        raise InputError(
            "Give either scribbles, in which 0 is unmarked, or masks, in which 0 is the background."
        )
    what, given = ("scribbles", scribbles) if masks is None else ("masks", masks)
    cases = list(_paired(scans, given, what))
    used = [set(map(int, distinct(case.labels))) for case in cases]
    labels = set().union(*used)
    labels = labels - {0} if masks is None else labels
    legend = Legend(_checked_numbers(labels, what), _names(cases, labels), _colours(cases, labels))
    lessons, first = [], View.of(cases[0].scan)
    side = int(np.clip(np.sqrt(np.prod(first.voxels[1:])) * (not first.is_solid), *SIDES))
    points: np.ndarray | None
    for case, own in zip(cases, used, strict=True):
        view = View.of(case.scan)
        if masks is None and own != {0}:
            points = np.asarray(np.argwhere(case.labels))
        elif masks is None:
            continue
        elif (points := _drawn_slices(case.labels)) is None:
            lessons.append(Lesson(view, side, legend.labels, mask=case.labels))
            continue
        picked = (case.labels.vindex if is_lazy(case.labels) else case.labels)[tuple(points.T)]
        classes = np.searchsorted(legend.labels, np.asarray(picked)).astype(np.uint8)
        lessons.append(Lesson(view, side, legend.labels, marks=Marks(points, classes)))
    return lessons, legend


def _paired(scans: object, given: object, what: str) -> Iterator[Labels]:
    several = isinstance(scans, list | tuple)
    scans, given = (each if isinstance(each, list | tuple) else [each] for each in (scans, given))
    if len(scans) != len(given) or not scans:
        raise InputError(
            f"There are {len(scans)} scans and {len(given)} {what}. Give one scan with its "
            f"{what}, or two lists of the same length."
        )
    for number, (image, drawn) in enumerate(zip(scans, given, strict=True), 1):
        try:
            drawn, scan = marks_on(drawn, image), as_scan(image)
            yield _on(drawn, scan) if isinstance(drawn, Labels) else Labels(drawn, scan)
        except InputError as error:
            raise InputError(f"Case {number}: {error}" if several else str(error)) from None


def _on(drawn: Labels, scan: Scan) -> Labels:
    if not drawn.matches(scan):
        raise InputError(
            f"The labels, of shape {drawn.shape}, are on another grid than the scan, of shape "
            f"{scan.shape}. Check that they belong together; if so, pass labels.on(scan)."
        )
    return drawn.on(scan)


def _checked_numbers(labels: set[int], what: str) -> tuple[int, ...]:
    if len(labels) < 2:
        remedy = (
            "Mark at least two, such as a lesion with label 2 and the tissue around it with 1."
            if what == "scribbles"
            else "Give masks that show a structure and its background."
        )
        raise InputError(f"The {what} have {'only one' if labels else 'no'} class. {remedy}")
    if len(labels) > MOST_CLASSES or max(labels) > LARGEST_LABEL:
        raise InputError(
            f"The {what} have {len(labels)} labels, up to number {max(labels)}, but a model takes "
            f"{MOST_CLASSES}, up to {LARGEST_LABEL}. Use one number for each kind of tissue."
        )
    return tuple(sorted(labels))


def _names(cases: Sequence[Labels], labels: set[int]) -> dict[int, str]:
    first: dict[int, tuple[int, str]] = {}
    for number, case in enumerate(cases, 1):
        for value, name in case.names.items():
            if value not in labels or name in ("", f"Label {value}", f"Class {value}"):
                continue
            for other, (earlier, known) in first.items():
                same_name = known.strip().casefold() == name.strip().casefold()
                renamed = other == value and not same_name
                renumbered = same_name and value not in first and earlier != number
                if renamed or renumbered:
                    raise InputError(
                        f"The label names conflict: case {earlier} calls label {other} {known!r}, "
                        f"and case {number} calls label {value} {name!r}. Give each tissue one "
                        "number and one name in all cases."
                    )
            first.setdefault(value, (number, name))
    return {value: name for value, (_, name) in sorted(first.items())}


def _colours(cases: Sequence[Labels], labels: set[int]) -> dict[int, Colour]:
    return {k: rgb for case in cases[::-1] for k, rgb in case.colours.items() if k in labels}


def _drawn_slices(mask: Array) -> np.ndarray | None:
    """The voxels of the labelled slices, if a mask was drawn on separate slices only."""
    if sum(length > 1 for length in mask.shape) < 3:
        return None
    filled, slices = mask > 0, []
    for axis in range(3):
        areas = np.asarray(filled.sum(tuple({0, 1, 2} - {axis})))
        around = np.convolve(areas, (1, 0, 1))[1:-1]
        slices += [(axis, at, areas[at]) for at in np.flatnonzero(areas > 2 * around)]
    if not slices or sum(area for *_, area in slices) < 0.95 * areas.sum():
        return None
    points = []
    for axis, at, _ in slices:
        plane = np.indices(mask[along(axis, slice(at, at + 1))].shape).reshape(3, -1).T
        points.append(plane + at * np.eye(3, dtype=int)[axis])
    return np.concatenate(points)
