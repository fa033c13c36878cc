"""`learn`: from scans with strokes or masks to a model."""

import hashlib
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import count as counting

import numpy as np

from napari_bayes_us.core.labels import Labels
from napari_bayes_us.core.progress import Progress
from napari_bayes_us.core.scan import Array, Scan
from napari_bayes_us.core.threads import serial_blas
from napari_bayes_us.learning import encoder, training
from napari_bayes_us.learning.completion import Completion, completed, surrounding_class
from napari_bayes_us.learning.features import Plane
from napari_bayes_us.learning.heads import averaged
from napari_bayes_us.learning.lessons import Lesson, lessons_from
from napari_bayes_us.learning.likeness import Look
from napari_bayes_us.learning.model import Knowledge, Model
from napari_bayes_us.learning.recognition import Recogniser
from napari_bayes_us.learning.texture import speckle_head
from napari_bayes_us.learning.training import FOLDS, Example
from napari_bayes_us.segmentation.options import SegmentOptions

Labelled = list[tuple[Plane, np.ndarray]]  # planes, each with its cells' classes or -1

PICTURES = 120  # that are learnt from in all, as far as that leaves one for each plane
VIEWS_OF_A_MASK, VIEWS_OF_STROKES = 12, 2
MOST_PLANES = 12  # of one scan


@serial_blas
def learn(
    scans: Scan | Array | Sequence[Scan | Array],
    scribbles: Labels | Array | Sequence[Labels | Array] | None = None,
    *,
    masks: Labels | Array | Sequence[Labels | Array] | None = None,
    seed: int = 0,
    progress: Callable[[Progress], object] | None = None,
) -> Model:
    """Learn your own tissues from strokes or from whole masks, to label the rest with `segment`.

    Strokes are enough for the scan that they are on. For other scans, give masks of about ten.
    Names and colours are taken from `Labels`. docs/learning.md is the guide.

    Args:
        scans: A 2D or 3D scan, or a list of them.
        scribbles: For each scan, label numbers on its grid, with 0 where there is no mark. Mark
            the tissue around the structures too, with a label of its own.
        masks: In place of scribbles, whole masks in which 0 is the background. A mask of a volume
            or a loop that is drawn on separate slices says nothing of the slices between them.
        seed: The same seed gives the same model.
        progress: It is told how far learning is, and may raise to stop it.

    Returns:
        The model, for `segment(scan, model=model)` and for `write`.

    Raises:
        InputError: There is only one class, labels are on another grid than their scan, or the
            names of the labels conflict between cases.

    Examples:
        >>> import numpy as np
        >>> import napari_bayes_us as bus
        >>> scan, truth = bus.simulate_skin(0, (120, 160))
        >>> marks = np.zeros(scan.shape, np.uint8)
        >>> marks[::20] = 10 * truth[::20]  # a few rows are labelled 10, 20 and 30
        >>> result = bus.segment(scan, model=bus.learn(scan, scribbles=marks))
        >>> result.values(), bool(np.mean(result.labels == 10 * truth) > 0.9)
        ([10, 20, 30], True)
    """
    SegmentOptions(seed=seed)  # checks it
    lessons, legend = lessons_from(scans, scribbles, masks)
    most = int(np.clip(PICTURES // 3 // len(lessons), 3, MOST_PLANES if masks is not None else 6))
    labelled = [_labelled_planes(lesson, most) for lesson in lessons]
    done, total = counting(1), 2 * sum(map(len, labelled))

    def step() -> None:
        if progress is not None:
            progress(Progress("Learning", min(next(done), total), total))

    model = partial(
        Model, **legend._asdict(), cases=len(lessons), network_version=encoder.VERSION,
        side=lessons[0].side, origin=_origin(lessons, labelled, seed),
    )  # fmt: skip
    if head := speckle_head([each for planes in labelled for each in planes], len(legend.labels)):
        known = Knowledge(head, _looks(labelled), {})
        return model(knowledge=lambda: known, completions={})
    surround, completions = _surround(lessons), {}
    for number, lesson in enumerate(lessons):
        if lesson.marks is not None:
            completions[lesson.view.digest] = completion = completed(lesson, surround, step)
            labelled[number] = _completed_planes(lesson, completion, surround, most)
    views = VIEWS_OF_STROKES if masks is None else VIEWS_OF_A_MASK
    study = partial(_knowledge, lessons, labelled, surround, views, seed)
    if len(lessons) == 1 and completions:  # mostly for that scan alone, while the user waits
        return model(knowledge=cache(partial(study, lambda: None)), completions=completions)
    known = study(step)
    return model(knowledge=lambda: known, completions=completions)


@serial_blas
def _knowledge(
    lessons: Sequence[Lesson], labelled: Sequence[Labelled], surround: int, views: int, seed: int,
    step: Callable[[], None],
) -> Knowledge:  # fmt: skip
    rng, labels = np.random.default_rng(seed), lessons[0].labels
    is_image = [each.mask is not None and not each.view.is_solid for each in lessons]
    folds = FOLDS if sum(is_image) >= FOLDS else 1
    examples, images = [], []
    for fold, planes, whole in zip(np.cumsum(is_image) % folds, labelled, is_image, strict=True):
        examples += (own := [Example(*each, fold) for each in planes])
        images += own * whole
    views = int(np.clip(PICTURES // len(examples), 1, views))
    heads = training.rough_heads(examples, len(labels), views, rng, step)
    plain = Recogniser(averaged(heads), surround, training.piece_counts(examples, len(labels)))
    if folds == 1:
        return Knowledge(plain, _looks(labelled), {})
    full, dice = training.cross_validated(plain, heads, images, step)
    accuracy = {k: float(each) for k, each in zip(labels, dice, strict=True) if k}
    return Knowledge(full, _looks(labelled), accuracy)


def _looks(labelled: Sequence[Labelled]) -> tuple[Look, ...]:
    return tuple(Look.of(planes[len(planes) // 2][0]) for planes in labelled)


def _origin(lessons: Sequence[Lesson], labelled: Sequence[Labelled], seed: int) -> str:
    """A digest of all that a model is learnt from."""
    digest = hashlib.sha256(str(seed).encode())
    for lesson, planes in zip(lessons, labelled, strict=True):
        digest.update(lesson.view.scan.signal.encode() + lesson.view.steps.tobytes())
        shown = (each for plane, classes in planes for each in (plane.speckle[..., 0], classes))
        for array in (*(lesson.marks or ()), *shown):
            digest.update(array.tobytes())
    return digest.hexdigest()


def _spread(wanted: np.ndarray, most: int) -> np.ndarray:
    """At most that many evenly spread indices: most of them `wanted`, and a quarter of them not."""

    def some(indices: np.ndarray, number: int) -> np.ndarray:
        return indices[((np.arange(number) + 0.5) * len(indices) / max(number, 1)).astype(int)]

    inside, outside = np.flatnonzero(wanted), np.flatnonzero(~wanted)
    empty = min(len(outside), max(1, most // 4))
    return np.union1d(some(inside, min(len(inside), most - empty)), some(outside, empty))


def _labelled_planes(lesson: Lesson, most: int) -> Labelled:
    """Some of the planes that have labels."""
    view = lesson.view
    if lesson.marks is None:
        used = np.array([bool(lesson.mask[view.slab(at)].any()) for at in range(view.shape[0])])
        return [(lesson.plane(at), lesson.masked(at)) for at in _spread(used, most)]
    used = np.flatnonzero((lesson.marked >= 0).any((1, 2)))
    # Each class keeps the plane on which it is marked most.
    best = [(lesson.marked == k).sum((1, 2)).argmax() for k in np.unique(lesson.marks.classes)]
    chosen = np.union1d(used[_spread(used >= 0, most)], best)
    return [(lesson.plane(at), lesson.marked[at]) for at in chosen]


def _completed_planes(lesson: Lesson, completion: Completion, surround: int, most: int) -> Labelled:
    classes = completion.scores.argmax(-1)
    chosen = _spread((classes != surround).any((1, 2)), most)
    return [(lesson.plane(completion.planes[at]), classes[at]) for at in chosen]


def _surround(lessons: Sequence[Lesson]) -> int:
    if lessons[0].labels[0] == 0:
        return 0
    votes = [surrounding_class(each.view, each.marks) if each.marks else 0 for each in lessons]
    return int(np.bincount(votes).argmax())
