"""Fitting the heads to planes whose every cell has a class."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage, optimize, special

from napari_bayes_us.learning import atlas
from napari_bayes_us.learning.calibration import ROUGH_SHARES
from napari_bayes_us.learning.features import Plane, places_of
from napari_bayes_us.learning.heads import Head, trained
from napari_bayes_us.learning.recognition import Recogniser

FOLDS = 3
CELLS = 300  # that are learnt from in one picture
MOST_STEPS = 700


class Example(NamedTuple):
    plane: Plane
    classes: np.ndarray
    fold: int


def _chosen(classes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Cells to learn from, of rare classes and by borders above all."""
    border = ndimage.maximum_filter(classes, 9) != ndimage.minimum_filter(classes, 9)
    kinds = (2 * classes + border).ravel()
    chances = np.bincount(kinds)[kinds] ** -0.5
    picked = rng.choice(len(kinds), CELLS, p=chances / chances.sum())
    return np.stack(np.unravel_index(picked, classes.shape), 1)


def piece_counts(examples: Sequence[Example], count: int) -> tuple[tuple[int, int], ...]:
    """The least and the most pieces, crumbs aside, that each class has in a plane."""
    counts = np.zeros((count, len(examples)), int)
    for k, at in np.ndindex(counts.shape):
        sizes = np.bincount(ndimage.label(examples[at].classes == k, np.ones((3, 3)))[0].ravel())
        counts[k, at] = np.sum(sizes[1:] > 0.1 * sizes[1:].max(initial=0))
    return tuple((int(each.min()), int(each.max())) for each in counts)


def rough_heads(
    examples: Sequence[Example], count: int, views: int, rng: np.random.Generator,
    step: Callable[[], None],
) -> list[Head]:  # fmt: skip
    """For each fold, a head that has not seen it; or one head, if there is one fold."""
    rows = []
    for plane, classes, fold in examples:
        for view in range(views):
            cells = _chosen(classes, rng)
            places = places_of(cells, plane.shape)
            mirrored = count == 2 and view % 2 == 1  # several structures may have a left and right
            features = (
                plane.varied_features_at(places, rng, mirrored)
                if view
                else plane.features_at(places)
            )
            rows.append((features, classes[*cells.T], np.full(CELLS, fold)))
        step()
    steps = min(MOST_STEPS, 20 + 6 * len(rows))
    features, classes, folds = map(np.concatenate, zip(*rows, strict=True))
    return [
        trained(features, classes, count, (folds != fold) | ~folds.any(), steps, rng)
        for fold in range(folds.max() + 1)
    ]


def cross_validated(
    plain: Recogniser, heads: Sequence[Head], examples: Sequence[Example], step: Callable[[], None]
) -> tuple[Recogniser, np.ndarray]:
    """The recogniser with shapes, shares and sureness, and each class's Dice on held-out planes.

    All are chosen by the answers for planes that the head had not seen.
    """
    count, truths = len(plain.pieces), [each.classes for each in examples]

    def worth(scores: Sequence[np.ndarray]) -> float:
        return np.delete(_dice(scores, truths), plain.surround).mean()

    raw = [plain._replace(rough=heads[fold]).rough_scores(plane) for plane, _, fold in examples]
    roughs, templates = raw, None
    if count > 2:
        kept = examples[:: 1 + (len(examples) - 1) // atlas.MOST_MASKS]
        shapes = np.array([atlas.template(each.classes, count) for each in kept])
        of_fold = np.array([each.fold for each in kept])
        if len(set(of_fold)) > 1:
            shaped = [
                atlas.with_shapes(rough, shapes[of_fold != each.fold], plain.surround)
                for rough, each in zip(raw, examples, strict=True)
            ]
            if worth(shaped) > worth(raw):
                roughs, templates = shaped, shapes
    opinions = []
    for example, rough in zip(examples, roughs, strict=True):
        opinions.append(plain.outlined_on(example.plane, rough))
        step()
    full = plain._replace(templates=templates, rough_shares=ROUGH_SHARES[:1] * count)
    for kind in set(range(count)) - {plain.surround}:
        shares = full.rough_shares
        trials = (
            full._replace(rough_shares=(*shares[:kind], share, *shares[kind + 1 :]))
            for share in ROUGH_SHARES
        )
        full = max(trials, key=lambda trial: worth([*map(trial.blended, opinions)]))
    answers = [*map(full.blended, opinions)]
    return full._replace(sureness=_sureness(answers, truths)), _dice(answers, truths)


def _sureness(answers: Sequence[np.ndarray], truths: Sequence[np.ndarray]) -> float:
    """The factor on the scores that makes the true classes likeliest."""
    scores = np.concatenate([each[::2, ::2].reshape(-1, each.shape[-1]) for each in answers])
    truth = np.concatenate([each[::2, ::2].ravel() for each in truths])
    scores -= scores[np.arange(len(truth)), truth, None]

    def surprise(factor: float) -> float:
        return special.logsumexp(factor * scores, 1).mean()

    return float(optimize.minimize_scalar(surprise, bounds=(0.3, 1.25), options={"xatol": 0.01}).x)


def _dice(scores: Sequence[np.ndarray], truths: Sequence[np.ndarray]) -> np.ndarray:
    """Each class's mean, over the planes in which it is found or should be."""
    totals, planes = np.zeros((2, count := scores[0].shape[-1]))
    for each, truth in zip(scores, truths, strict=True):
        found = each.argmax(-1)
        sizes = np.bincount(np.append(found, truth), minlength=count)
        totals += 2 * np.bincount(truth[found == truth], minlength=count) / np.maximum(sizes, 1)
        planes += sizes > 0
    return totals / np.maximum(planes, 1)
