"""Accuracy and speed of `outline`, beside scikit-image's random walker.

    python benchmarks/outline.py [breast] [speed] [volumes] [habits] [scanners]

The first three run by default. Each breast case is outlined by trees that were fitted without it
(see outline_fit.py).
"""

import sys
import time
from unittest.mock import patch

import numpy as np
from common import print_table, timed, yardstick
from napari_bayes_us.annotation import trees
from outline_cases import (
    FOLDS,
    breast,
    casual_dab,
    fold_file,
    fold_of,
    largest_error,
    prompts,
    resized,
)
from scipy import ndimage
from skimage import filters, segmentation

import napari_bayes_us as bus

phantoms = yardstick("phantoms")
USUAL, TIGHT, LOOSE = (0.15, 0.5), (0, 0), (1, 1)


def held_out_cases():
    """Each breast case, while the product uses trees that never saw it."""
    for fold in range(FOLDS):
        with patch.object(trees, "WEIGHTS", fold_file(fold)):
            trees.fitted_trees.cache_clear()
            yield from (case for case in breast() if fold_of(case[0]) == fold)
    trees.fitted_trees.cache_clear()


def ours(image, box, marks):
    return bus.outline(bus.Scan(image, "display"), box, marks).mask


def random_walker(image, box, marks, side=64, beta=1000, blur=1, core=0.25, cut=0.35):
    """On the box at a fixed size, seeded at its rim and core. Tuned on all the breast cases."""
    zoom = side / np.array(image[box].shape)
    small = filters.gaussian(resized(image[box], image[box], zoom)[0] / 255, blur)
    radius = np.hypot(*(np.indices(small.shape) / (side - 1) * 2 - 1))
    seeds = np.select([radius < core, radius > 0.99], [1, 2])
    marked = np.argwhere(marks[box])
    seeds[tuple((marked * zoom).astype(int).T)] = marks[box][tuple(marked.T)]
    chance = segmentation.random_walker(small, seeds, beta, "bf", return_full_prob=True)[0]
    mask = np.zeros(image.shape, bool)
    mask[box] = resized(chance, chance, 1 / zoom)[0] > cut
    return np.where(marks, marks == 1, mask)


def session(method, image, truth, box, marks, corrections=0, correct=prompts.corrected):
    """Dice at first and after each correction, then the mean seconds that each took."""
    scores, seconds = [], 0
    for done in range(corrections + 1):
        start = time.perf_counter()
        mask = method(image, box, marks)
        seconds += time.perf_counter() - start
        scores.append(prompts.dice(mask, truth))
        if done < corrections:
            marks = marks.copy()
            marks[box] = correct(marks[box], mask[box], truth[box])
    return [*scores, seconds / len(scores)]


def first_dab(truth):
    marks, box = np.zeros(truth.shape, np.uint8), prompts.loose_box(truth, 0, TIGHT)
    marks[box] = prompts.first_scribbles(truth[box])
    return marks


def breast_table():
    def row(name, method):
        scores = []
        for number, image, truth in held_out_cases():
            marks, boxes = first_dab(truth), (USUAL, TIGHT, LOOSE)
            usual, *others = (prompts.loose_box(truth, number, margins) for margins in boxes)
            *dice, seconds = session(method, image, truth, usual, marks, 3)
            dice += [session(method, image, truth, box, marks)[0] for box in others]
            scores.append([*dice, seconds])
        return name, *np.mean(scores, 0)

    print_table(
        ["Mean Dice, 124 cases", "Box and dab", "1 correction", "2", "3", "Tight", "100%", "s"],
        (row(*each) for each in (("`outline`", ours), ("Random walker", random_walker))),
    )


def habits_table():
    """Prompts other than the yardstick's, whose dab is centred and in proportion to the lesion."""
    rng = np.random.default_rng(0)

    def centred(truth):
        centre = np.argwhere(first_dab(truth)).mean(0)
        return truth & (np.hypot(*(np.indices(truth.shape).T - centre).T) <= 5)

    def careless(marks, mask, truth):
        region, value = largest_error(mask, truth)
        return np.where(casual_dab(region, rng, 5), value, marks) if region.any() else marks

    def row(name, boxed, dab, corrections):
        scores = []
        for number, image, truth in held_out_cases():
            box = prompts.loose_box(truth, number)
            method = ours if boxed else lambda image, _, marks: ours(image, None, marks)
            marks = dab(truth).astype(np.uint8)
            scores.append(session(method, image, truth, box, marks, corrections, careless))
        dice = np.mean(scores, 0)[:-1]
        return name, dice[0], dice[-1] if corrections else ""

    habits = (
        ("Box, centred dab from a 10-pixel brush", True, centred, 0),
        ("Box, that brush anywhere well inside", True, lambda t: casual_dab(t, rng, 5), 3),
        ("Box alone", True, np.zeros_like, 0),
        ("Dab alone", False, first_dab, 0),
    )
    print_table(["Prompts", "Dice", "3 corrections"], (row(*habit) for habit in habits))


def scanners_table():
    rng = np.random.default_rng(0)

    def grainy(image, truth):
        grain = ndimage.gaussian_filter(rng.normal(size=image.shape), 1)
        return image + 15 * grain / grain.std(), truth

    changes = {
        "Half the resolution": lambda image, truth: resized(image, truth, (0.5, 0.5)),
        "Grey levels squared": lambda image, truth: (image**2.0, truth),
        "Square root of grey levels": lambda image, truth: (image**0.5, truth),
        "Added grain of 15 grey levels": grainy,
        "Inverted, so that lesions are bright": lambda image, truth: (255 - image, truth),
    }

    def score(change, number, *case):
        image, truth = change(*case)
        return session(ours, image, truth, prompts.loose_box(truth, number), first_dab(truth))[0]

    print_table(
        ["Breast images", "Dice"],
        (
            (name, np.mean([score(c, *case) for case in held_out_cases()]))
            for name, c in changes.items()
        ),
    )


def volumes_table(seeds=4):
    variants = {
        "`skin`": {},
        "12 dB attenuation": {"attenuation_db": 12},
        "Half the contrast": {"levels_db": (-5, -2.5, 0)},
        "Bright lesion": {"levels_db": (6, -5, 0)},
        "PSF half as wide": {"psf_sigma": (0.25, 0.75, 1.25)},
        "PSF twice as wide": {"psf_sigma": (1, 3, 5)},
    }

    def scores(seed, settings):
        echo, truth = phantoms.skin(seed, **settings)
        truth = truth == phantoms.SKIN_LESION
        marks = prompts.first_scribbles(truth, one_slice=True)
        return [
            prompts.dice(bus.outline(scan, prompts.loose_box(truth, seed, m), marks).mask, truth)
            for scan, m in (
                (echo, USUAL),
                (phantoms.display(echo), USUAL),
                (echo, TIGHT),
                (echo, LOOSE),
            )
        ]

    print_table(
        [f"Mean Dice, {seeds} seeds", "Envelope", "Display", "Tight box", "100% margins"],
        (
            (name, *np.mean([scores(seed, settings) for seed in range(seeds)], 0))
            for name, settings in variants.items()
        ),
    )


def speed_table():
    def row(name, image, truth):
        box = prompts.loose_box(truth, 0)
        marks = prompts.first_scribbles(truth, one_slice=truth.ndim == 3)
        first, lesion = timed(lambda: bus.outline(image, box, marks))
        marks = prompts.corrected(marks, lesion.mask, truth)
        return name, first, timed(lambda: bus.outline(image, box, marks))[0]

    by_area = sorted(breast(), key=lambda case: case[2].sum())
    median, largest = by_area[len(by_area) // 2][1:], by_area[-1][1:]
    image, truth = resized(*largest, (3, 3))
    inputs = [
        ("Breast, median lesion", *median),
        ("Breast, largest lesion", *largest),
        (f"The same at {' × '.join(map(str, truth.shape))}", image.astype(np.uint8), truth),
    ]
    for shape in ((16, 200, 450), (64, 300, 600)):
        echo, truth = phantoms.skin(0, shape)
        inputs.append((" × ".join(map(str, shape)), echo, truth == phantoms.SKIN_LESION))
    print_table(["Seconds", "Outline", "With a correction"], (row(*each) for each in inputs))


if __name__ == "__main__":
    for table in sys.argv[1:] or ("breast", "speed", "volumes"):
        globals()[f"{table}_table"]()
