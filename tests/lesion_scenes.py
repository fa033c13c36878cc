"""Small B-mode scenes in which brightness does not give the lesion away."""

import numpy as np
from scipy import ndimage

import napari_bayes_us as bus


def scene(seed, shape=(96, 96)):
    """A dark round lesion in uneven tissue, above a band that is just as dark."""
    rng = np.random.default_rng(seed)
    *across, down, along = np.meshgrid(*(np.linspace(0, 1, n) for n in shape), indexing="ij")
    row, column, radius = rng.uniform((0.32, 0.35, 0.15), (0.42, 0.65, 0.2))
    offsets = (down - row, along - column, *(0.7 * (each - 0.5) for each in across))
    lesion = np.linalg.norm(offsets, axis=0) < radius
    uneven, grain = (ndimage.gaussian_filter(rng.normal(size=shape), w) for w in (8, 0.7))
    level = ndimage.gaussian_filter(np.where(lesion | (down > 0.75), 60.0, 140.0), 1)
    level += 15 * uneven / uneven.std() + 15 * grain / grain.std()
    return bus.Scan(level.clip(1, 255).astype(np.uint8), "display", spacing=0.3), lesion


def dice(first, second):
    return 2 * np.sum(first & second) / (np.sum(first) + np.sum(second))
