"""Fit the trees of the 2D outline, with cross-validation by case. Needs LightGBM.

    python benchmarks/outline_fit.py

Writes the product's trees, fitted to every case, and beside this script one set per fold, fitted
without that fold's cases, which benchmarks/outline.py uses to score them. Each stage learns from
what the earlier stages made of cases that they had not seen, as it will meet in use.
"""

from dataclasses import asdict, dataclass, replace

import lightgbm
import numpy as np
from outline_cases import (
    FOLDS,
    any_box,
    as_another_scanner,
    breast,
    casual_dab,
    fold_file,
    fold_of,
    largest_error,
    phantom,
    prompts,
)
from scipy import ndimage, special

from napari_bayes_us.annotation import outline_image as model
from napari_bayes_us.annotation import star
from napari_bayes_us.annotation.canvas import Estimate
from napari_bayes_us.annotation.prompts import extent, grown, within
from napari_bayes_us.annotation.trees import WEIGHTS, Trees

VARIANTS, PHANTOMS = 20, 600
RAYS_PER_CASE, RIVALS = 18, 11
SETTINGS = {
    "learning_rate": 0.15,
    "min_data_in_leaf": 300,
    "lambda_l2": 50,
    "feature_fraction": 0.35,
    "max_bin": 63,
    "num_threads": 1,
    "force_col_wise": True,
    "boost_from_average": False,
    "verbose": -1,
}


@dataclass
class Case:
    image: np.ndarray
    truth: np.ndarray
    box: tuple
    marks: np.ndarray
    brush: float | None  # None: dabs are centred, and as wide as suits what they mark
    fold: int
    real: bool
    estimate: Estimate | None = None

    def picture(self):
        return model.picture_of(self.image, self.box, self.marks, "auto")

    def dab(self, region, rng):
        return prompts.dab(region) if self.brush is None else casual_dab(region, rng, self.brush)

    def mask(self, estimate):
        found = estimate.canvas.undrawn(estimate.chance, self.truth.shape) > 0.5
        return np.where(self.marks, self.marks == 1, found)


def prompted(image, truth, fold, real, rng):
    box = any_box(truth, rng)
    crop = grown(box, model.CONTEXT * extent(box), truth.shape)
    image, truth = image[crop].copy(), truth[crop].copy()
    brush = None if rng.random() < 0.6 else max(1.5, np.sqrt(truth.sum()) * rng.uniform(0.01, 0.2))
    case = Case(image, truth, within(box, crop), np.zeros(truth.shape, "u1"), brush, fold, real)
    if rng.random() < 0.88:
        case.marks[case.dab(truth, rng)] = 1
    if brush and rng.random() < 0.1:  # a stroke across the lesion rather than a dab
        row = np.argwhere(casual_dab(truth, rng, 0))[0, 0]
        case.marks[:] = 0
        case.marks[row : row + 3] = ndimage.binary_erosion(truth, iterations=5)[row : row + 3]
    return case


def training_cases(rng):
    cases = [
        prompted(*as_another_scanner(image, truth, rng), fold_of(number), True, rng)
        for number, image, truth in breast()
        for _ in range(VARIANTS)
    ]
    return cases + [prompted(*phantom(rng), n % FOLDS, False, rng) for n in range(PHANTOMS)]


def ray_examples(case, view, corrected, rng):
    """For some rays, the cues at the true radius and then at `RIVALS` others."""
    cues = model.contour_cues(view, corrected)
    possible = model.possible_radii(cues)
    inside = star.to_polar(view.canvas.drawn(case.truth))
    gain = (inside - 0.5) * star.RADIUS
    true = np.where(possible, gain.cumsum(1) - gain / 2, -np.inf).argmax(1)
    order = np.where(possible, rng.random(possible.shape), 2)
    order[np.arange(star.RAYS), true] = -1
    usable = np.flatnonzero(possible.sum(1) > RIVALS)
    rays = rng.permutation(usable)[:RAYS_PER_CASE]
    picked = (order[rays].argsort(1)[:, : RIVALS + 1] + star.RADII * rays[:, None]).ravel()
    cues = {name: values[picked].astype("f4") for name, values in cues.items()}
    return cues, np.arange(len(picked)) % (RIVALS + 1) == 0, np.ones(len(picked))


def pixel_examples(case, view, enclosed, corrected, rng, count=170):
    """Cells drawn mostly where the answer is in doubt, weighted to stand for all."""
    cells = model.open_cells(view)
    near = ndimage.gaussian_filter(enclosed, 3)
    chance = np.minimum(1, (0.04 + near * (1 - near) * 4) * cells)
    chance *= min(1, count / chance.sum())
    wanted = rng.random(chance.shape) < chance
    cues = model.cell_cues(view, enclosed, wanted, corrected)
    cues = {name: values.astype("f4") for name, values in cues.items()}
    weights = 1 / chance[wanted]
    return cues, view.canvas.drawn(case.truth)[wanted] > 0.5, weights / 10


def choice_loss(scores, data):
    """Gradient and curvature of the log loss of picking the first of each ray's candidates."""
    chance = special.softmax(scores.reshape(-1, RIVALS + 1).astype("f4"), axis=1).ravel()
    return chance - data.get_label(), np.maximum(chance * (1 - chance), 1e-6)


def fitted(stage, examples, cases, objective, rounds):
    """Trees without each fold in turn, and last from every case."""
    names = list(examples[0][0])
    table = np.concatenate([np.stack(list(cues.values()), 1) for cues, _, _ in examples])
    labels, weights = (np.concatenate([each[part] for each in examples]) for part in (1, 2))
    folds = np.repeat([case.fold for case in cases], [len(each[1]) for each in examples])
    data = lightgbm.Dataset(table, labels, weight=weights, params=SETTINGS).construct()
    # Corrections are mostly geometry, which deeper trees can learn without learning the cases.
    depth = 6 if stage.startswith("corrected") else 5
    settings = SETTINGS | {"objective": objective, "max_depth": depth, "num_leaves": 2**depth}
    subsets = (data.subset(np.flatnonzero(folds != fold)) for fold in range(FOLDS + 1))
    return [as_trees(lightgbm.train(settings, subset, rounds), names, depth) for subset in subsets]


def as_trees(booster, names, depth):
    roots = [tree["tree_structure"] for tree in booster.dump_model()["tree_info"]]
    splits = 2**depth - 1
    features = np.zeros((len(roots), splits), np.uint8)
    thresholds = np.zeros((len(roots), splits), np.float32)
    leaves = np.zeros((len(roots), splits + 1), np.float32)

    def fill(tree, place, node):
        if place >= splits:
            leaves[tree, place - splits] = node["leaf_value"]
            return
        features[tree, place] = node.get("split_feature", 0)
        thresholds[tree, place] = node.get("threshold", 0)
        fill(tree, 2 * place + 1, node.get("left_child", node))
        fill(tree, 2 * place + 2, node.get("right_child", node))

    for tree, root in enumerate(roots):
        fill(tree, 0, root)
    return Trees(np.array(names), features, thresholds, leaves)


def report(stage, cases, estimates):
    dice = np.array(
        [
            prompts.dice(case.mask(each), case.truth)
            for case, each in zip(cases, estimates, strict=True)
        ]
    )
    real = np.array([case.real for case in cases])
    print(f"{stage}: held-out Dice {dice[real].mean():.4f}, phantoms {dice[~real].mean():.4f}")


def fit_contour(stage, cases, views, models, rng, rounds):
    corrected = stage.startswith("corrected")
    pairs = list(zip(cases, views, strict=True))
    examples = [ray_examples(case, view, corrected, rng) for case, view in pairs]
    for stages, trees in zip(
        models, fitted(stage, examples, cases, choice_loss, rounds), strict=True
    ):
        stages[stage] = trees
    estimates = [model.contour(view, models[case.fold][stage], corrected) for case, view in pairs]
    report(stage, cases, estimates)
    return estimates


def fit_pixels(stage, cases, views, contours, models, rng, rounds):
    corrected = stage.startswith("corrected")
    rows = list(zip(cases, views, [each.chance for each in contours], strict=True))
    examples = [pixel_examples(*row, corrected, rng) for row in rows]
    for stages, trees in zip(models, fitted(stage, examples, cases, "binary", rounds), strict=True):
        stages[stage] = trees
    estimates = [
        model.pixels(view, enclosed, models[case.fold][stage], corrected)
        for case, view, enclosed in rows
    ]
    report(stage, cases, estimates)
    return estimates


def fit_first(cases, models, rng):
    views = [model.first_view(case.picture()) for case in cases]
    estimates = fit_contour("locate", cases, views, models, rng, 150)
    views = [model.next_view(v.picture, e) for v, e in zip(views, estimates, strict=True)]
    contours = fit_contour("contour", cases, views, models, rng, 250)
    estimates = fit_pixels("pixels", cases, views, contours, models, rng, 80)
    for case, estimate in zip(cases, estimates, strict=True):
        case.estimate = estimate


def with_corrections(case, stages, rng):
    """The case with its largest errors dabbed in turn.

    Until there are trees to answer a correction, each error is taken to vanish once dabbed.
    """
    case = replace(case, marks=case.marks.copy())
    mask = case.mask(case.estimate)
    for done in range(rng.choice((1, 2, 3, 4, 6), p=(0.2, 0.25, 0.35, 0.15, 0.05))):
        if done and "corrected_pixels" in stages:
            mask = case.mask(model.corrected_estimate(case.picture(), case.estimate, stages))
        region, value = largest_error(mask, case.truth)
        if region.any():
            case.marks[case.dab(region, rng)] = value
            mask ^= region
    return case


def fit_corrections(cases, models, rng, rounds):
    cases = [with_corrections(case, models[case.fold], rng) for case in cases]
    views = [model.next_view(case.picture(), case.estimate, corrected=True) for case in cases]
    contours = fit_contour("corrected_contour", cases, views, models, rng, rounds)
    fit_pixels("corrected_pixels", cases, views, contours, models, rng, rounds * 2 // 3)


def save(models, paths):
    for stages, path in zip(models, paths, strict=True):
        path.parent.mkdir(exist_ok=True)
        parts = {f"{s}_{name}": v for s in stages for name, v in asdict(stages[s]).items()}
        np.savez_compressed(path, **parts)


def main():
    rng = np.random.default_rng(0)
    cases = training_cases(rng)
    models = [{} for _ in range(FOLDS + 1)]
    fit_first(cases, models, rng)
    fit_corrections(cases[::5], models, rng, 70)
    fit_corrections(cases, models, rng, 190)
    save(models, [*map(fold_file, range(FOLDS)), WEIGHTS])


if __name__ == "__main__":
    main()
