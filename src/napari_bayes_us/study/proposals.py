"""A worklist that learns as a person goes through it, and proposes labels for the next case."""

from collections.abc import Callable, Iterator

import numpy as np

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.core.labels import Labels
from napari_bayes_us.core.progress import Progress
from napari_bayes_us.core.scan import Scan
from napari_bayes_us.learning.learn import learn
from napari_bayes_us.learning.model import Model
from napari_bayes_us.segmentation.sampler import segment
from napari_bayes_us.study.case import Case
from napari_bayes_us.study.store import DONE, NO_LESION, TO_DO
from napari_bayes_us.study.text import folded
from napari_bayes_us.study.worklist import Worklist

FEWEST_CASES = 3  # with labels, before anything is proposed
MOST_CASES = 40  # that are learnt from, so that neither time nor memory grows with the study
UNREADABLE = (InputError, OSError, MemoryError)  # such a case is reported when it is opened


def accepted(worklist: Worklist) -> dict[str, str]:
    """The revision of the labels of each case that a person has finished, by the case's id."""
    finished = (case for case in worklist if worklist.status(case) in (DONE, NO_LESION))
    return {case.id: worklist.store(case).record()["labels"] for case in finished}


def can_learn(worklist: Worklist) -> bool:
    """Whether there are enough cases to learn from, and any to propose for."""
    done = sum(worklist.status(case) == DONE for case in worklist)
    return done >= FEWEST_CASES and any(awaits_proposal(worklist, case) for case in worklist)


def is_worth_learning(before: dict[str, str], now: dict[str, str]) -> bool:
    """Whether what was `accepted` has been corrected, or has grown by a tenth."""
    return not before.items() <= now.items() or len(now) > 1.1 * len(before)


def learn_from_accepted(
    worklist: Worklist, seed: int = 0, progress: Callable[[Progress], object] | None = None
) -> Model:
    """A model of the cases that a person has finished. Batch results and drafts teach nothing."""
    done, empty = ([c for c in worklist if worklist.status(c) == s] for s in (DONE, NO_LESION))
    empty = _spread(empty, min(len(done), MOST_CASES // 4))
    found = []
    for case in (*_spread(done, MOST_CASES - len(empty)), *empty):
        try:
            found.append(worklist.load(case).mask())
        except UNREADABLE:
            continue
    if not found:
        raise InputError("No case has been accepted yet. Outline a few in the Worklist dock first.")
    masks = list(_numbered_alike(found))
    return learn([mask.scan for mask in masks], masks=masks, seed=seed, progress=progress)


def _spread(cases: list[Case], most: int) -> list[Case]:
    return [cases[at] for at in np.linspace(0, len(cases) - 1, min(most, len(cases))).astype(int)]


def _numbered_alike(masks: list[Labels]) -> Iterator[Labels]:
    """Each case numbers its labels in the order in which they were drawn, so names decide.

    Where segments overlap, the smaller one keeps the voxels.
    """
    legend: dict[str, tuple[int, str]] = {}
    for mask in masks:
        labels = np.zeros(mask.shape, np.uint8)
        parts = [(layer.labels == k, k, layer.name(k)) for layer, k in mask.segments()]
        for inside, value, name in sorted(parts, key=lambda part: -part[0].sum()):
            taken = {number for number, _ in legend.values()}
            number = value if value not in taken and value < 256 else min({*range(1, 256)} - taken)
            labels[inside], _ = legend.setdefault(folded(name), (number, name))
        yield Labels(labels, mask.scan, dict(legend.values()))


def awaits_proposal(worklist: Worklist, case: Case) -> bool:
    return worklist.status(case) == TO_DO and not case.boxes


def propose(model: Model, scan: Scan) -> tuple[Labels, float]:
    """Labels that nobody has reviewed, and the doubt in them.

    The doubt is one less the Dice that they expect of themselves, or 1 for an unlike scan.
    """
    result = segment(scan, model=model, beta=1.0)
    labels = np.array(result.labels)
    chances = {k: np.asarray(result.probability_of(k)) for k in model.labels if k}
    agreed = sum(chance[labels == k].sum() for k, chance in chances.items())
    size = sum(chance.sum() for chance in chances.values()) + np.count_nonzero(labels)
    doubt = 1.0 if result.cautions else float(1 - 2 * agreed / size) if size else 0.0
    names = {k: result.name(k) for k in chances if (labels == k).any()}
    return Labels(labels, scan, names, notes=result.cautions), doubt


def by_doubt(
    worklist: Worklist, model: Model, shown: Case | None = None
) -> Iterator[Progress | list[Case]]:
    """Progress, and at last the cases: those still to do come last, the most doubtful first.

    The case that is `shown` goes just before them.
    """
    waiting, doubts = [case for case in worklist if awaits_proposal(worklist, case)], {}
    for number, case in enumerate(waiting):
        yield Progress("Trying the model on each case", number, len(waiting))
        try:
            doubts[case.id] = propose(model, worklist.load(case).scan)[1]
        except UNREADABLE:
            doubts[case.id] = 0.0
    doubts |= {shown.id: 2.0} if shown else {}
    yield sorted(worklist, key=lambda case: -doubts.get(case.id, 3))
