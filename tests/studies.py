"""Small made-up studies for the worklist's tests."""

import imageio.v3 as iio
import numpy as np
from scipy import ndimage

SHAPE = (120, 200)
BOX, SECOND_BOX = (slice(25, 85), slice(20, 100)), (slice(45, 105), slice(120, 185))
BOX_TEXT, SECOND_BOX_TEXT = "25:85, 20:100", "45:105, 120:185"


def ellipse(centre, radii, shape=SHAPE):
    axes = np.ogrid[tuple(slice(n) for n in shape)]
    return sum(((a - c) / r) ** 2 for a, c, r in zip(axes, centre, radii, strict=True)) <= 1


FIRST, SECOND = ellipse((55, 60), (18, 26)), ellipse((75, 152), (17, 20))


def picture(seed, lesions=FIRST | SECOND):
    """8-bit speckle with dark lesions."""
    noise = np.random.default_rng(seed).normal(size=(2, *lesions.shape))
    echo = np.hypot(*(ndimage.gaussian_filter(part, 0.8) for part in noise))
    decibels = 20 * np.log10(echo / echo.mean() * np.where(lesions, 0.15, 1))
    return np.clip(160 + 4.5 * decibels, 1, 255).astype(np.uint8)


def make_study(folder, names=("scan 1.png", "scan 2.png", "scan 10.png")):
    for seed, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        iio.imwrite(folder / name, picture(seed))
    return folder


def dice(mask, truth):
    return 2 * (mask & truth).sum() / (mask.sum() + truth.sum())
