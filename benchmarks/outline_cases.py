"""Cases and prompts for fitting and judging `outline`: the breast scans, varied, and phantoms."""

from functools import cache
from pathlib import Path

import numpy as np
from common import DATA, yardstick
from PIL import Image
from scipy import ndimage

prompts = yardstick("prompts")
FOLDS = 4


def fold_of(case_number):
    return case_number // 2 % FOLDS


def fold_file(fold):
    """The trees that were fitted without this fold's cases."""
    return Path(__file__).with_name("outline_folds") / f"without_{fold}.npz"


@cache
def breast():
    """(case number, image, the radiologists' mask) of each public breast case."""
    return [
        (
            int(path.stem[4:]),
            np.array(Image.open(path)),
            np.array(Image.open(path.with_stem(path.stem + "_tumor"))) > 0,
        )
        for path in sorted((DATA / "breast").glob("case???.png"))
    ]


def resized(image, truth, zoom):
    size = [max(8, round(n * z)) for n, z in zip(truth.shape, zoom, strict=True)][::-1]
    image, truth = (
        np.array(Image.fromarray(each.astype(np.float32)).resize(size, Image.Resampling.BILINEAR))
        for each in (image, truth)
    )
    return image, truth > 0.5


def as_another_scanner(image, truth, rng):
    """The case mirrored, sheared and resampled, with another grey map, gain and grain."""
    around = prompts.loose_box(truth, 0, (1.6, 1.6))
    image, truth = image[around], truth[around]
    if rng.random() < 0.5:
        image, truth = image[:, ::-1], truth[:, ::-1]
    zoom = min(1.3, rng.uniform(45, 130) / np.sqrt(truth.sum()))
    image, truth = resized(image, truth, zoom * np.exp(rng.normal(0, 0.1, 2)))
    shear = np.array([[1, rng.normal(0, 0.1)], [rng.normal(0, 0.1), 1]])
    centre = np.argwhere(truth).mean(0)
    image, truth = (
        ndimage.affine_transform(each, shear, centre - shear @ centre, order=1, mode="nearest")
        for each in (image, truth.astype(np.float32))
    )
    image = (image / 255).clip(0, 1) ** np.exp(rng.normal(0, 0.3))
    if rng.random() < 0.4:
        grain = ndimage.gaussian_filter(rng.normal(size=image.shape), (0.7, rng.uniform(0.7, 2)))
        image = image + grain / grain.std() * image.std() * rng.uniform(0, 0.35)
    image = image + np.linspace(-1, 1, len(image))[:, None] * rng.normal(0, 0.3) * image.std()
    image = np.maximum(image, np.quantile(image, rng.uniform(0, 0.2) ** 2 * 4))
    return (-image if rng.random() < 0.05 else image).astype(np.float32), truth > 0.5


def phantom(rng):
    """The log envelope of a lobed lesion, dark or bright, among layers and other structures."""
    shape = rng.integers(150, 260, 2)
    down, across = np.indices(shape) / shape[:, None, None]

    def waves(sigma):
        coarse = ndimage.gaussian_filter(rng.normal(size=(40, 40)), 40 * sigma, mode="wrap")
        return resized(coarse / coarse.std(), coarse, shape / 40)[0]

    centre, radii = rng.uniform(0.35, 0.6, 2), rng.uniform(0.1, 0.24, 2)
    y, x = (down - centre[0]) / radii[0], (across - centre[1]) / radii[1]
    lobes = rng.uniform(0, 0.2) * waves(rng.uniform(0.025, 0.08))
    parts, _ = ndimage.label(np.hypot(y + rng.normal(0, 0.25) * x, x) < 1 + lobes)
    truth = parts == np.bincount(parts[parts > 0]).argmax()
    contrast = rng.uniform(3.5, 16) * rng.choice((-1, 1), p=(0.65, 0.35))
    decibels = np.zeros(shape)
    for side in (-1, 1):
        edge = centre[0] + side * radii[0] * rng.uniform(0.8, 2.5) + 0.02 * waves(0.1)
        decibels[side * (down - edge) > 0] = contrast * rng.uniform(-0.5, 0.8)
    if rng.random() < 0.25:  # gel above the skin
        decibels[down < centre[0] - radii[0] * rng.uniform(1.1, 2)] = -rng.uniform(15, 30)
    decibels[truth] = contrast
    decibels += waves(0.04) * rng.uniform(0, 1.3) ** 2 - down * rng.uniform(-3, 14)
    echo = 10 ** (decibels / 20) * (rng.normal(size=shape) + 1j * rng.normal(size=shape))
    pulse = np.exp(rng.uniform(-0.7, 1.1)) * np.array([1, rng.uniform(1, 2)])
    return np.log(np.abs(ndimage.gaussian_filter(echo, pulse))).astype(np.float32), truth


def any_box(truth, rng):
    """Mostly a comfortable box, and often a tight or a very loose one."""
    kinds = ((0.15, 0.5), (0, 0.02), (0, 0.2), (0.4, 1), (0.9, 1.1), (0, 0.8))
    margins = kinds[rng.choice(len(kinds), p=(0.45, 0.12, 0.1, 0.1, 0.15, 0.08))]
    return prompts.loose_box(truth, rng.integers(2**31), margins)


def casual_dab(region, rng, radius):
    """A dab from a brush of fixed size, anywhere well inside the region."""
    depth = ndimage.distance_transform_edt(np.pad(region, 1))[1:-1, 1:-1]
    row, column = rng.choice(np.argwhere(depth >= 0.6 * depth.max()))
    rows, columns = np.ogrid[: len(region), : region.shape[1]]
    return region & (np.hypot(rows - row, columns - column) <= radius)


def largest_error(mask, truth):
    """The largest wrong region, and the mark that corrects it."""
    missed, count = ndimage.label(truth & ~mask)
    extra, _ = ndimage.label(mask & ~truth)
    regions = np.where(extra, extra + count, missed)
    largest = np.bincount(regions[regions > 0], minlength=2).argmax() or 1
    return regions == largest, 1 if largest <= count else 2
