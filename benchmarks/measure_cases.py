"""Cases with known truth, for judging the intervals of `measure`."""

from dataclasses import replace

import numpy as np
import scenes
from common import yardstick
from scipy import ndimage

import napari_bayes_us as bus

phantoms = yardstick("phantoms")
PSF = np.array([0.5, 1.5, 2.5])
SIZES = ("volume", "area", "thickness", "diameter", "layer_thickness", "top_depth", "deepest_depth")


def _shape(rng):
    if rng.random() < 0.25:
        return (16, 200, 450)
    return tuple(rng.integers((8, 100, 140), (25, 230, 400)).tolist())


def skin(seed):
    """The shared phantom, at any contrast, attenuation, pulse width and shape."""
    rng = np.random.default_rng(seed)
    contrast = rng.choice([5, 10, rng.uniform(4, 16)], p=(0.25, 0.4, 0.35))
    attenuation = rng.choice([0, 12, rng.uniform(0, 14)])
    psf = PSF * rng.choice([1, 2 ** rng.uniform(-1, 1)], p=(0.35, 0.65))
    levels = (-contrast, -contrast / 2, 0)
    image, truth = phantoms.skin(seed, _shape(rng), levels, tuple(psf), attenuation)
    image = phantoms.display(image) if rng.random() < 0.35 else image
    return bus.Scan(image, spacing=phantoms.SKIN_SPACING_MM), truth, 1


def standard(seed):
    """The shared phantom: plain, attenuated or at half the contrast; odd seeds as a picture."""
    variant = ({}, {"attenuation_db": 12}, {"levels_db": (-5, -2.5, 0)})[seed % 3]
    image, truth = phantoms.skin(seed, **variant)
    image = phantoms.display(image) if seed % 2 else image
    return bus.Scan(image, spacing=phantoms.SKIN_SPACING_MM), truth, 1


def simulated(seed):
    """Heavy-tailed speckle, in any signal kind and often under gel."""
    rng = np.random.default_rng(seed)
    signal, gel = rng.choice(["envelope", "display", "rf"]), rng.random() < 0.5
    return *bus.simulate_skin(
        seed, _shape(rng), signal, gel=gel, attenuation_db=rng.uniform(0, 9)
    ), 1


def scene(seed):
    """A bright or a small lesion, or a curved gain, in another kind of speckle."""
    make = (scenes.bright_lesion, scenes.small_lesion, scenes.curved_gain)[seed % 3]
    image, truth = make(seed, _shape(np.random.default_rng(seed)))
    return bus.Scan(image, spacing=phantoms.SKIN_SPACING_MM), truth, 3 if seed % 3 == 0 else 1


def mottled(seed):
    """Uneven tissue and a soft edge, as in a patient."""
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers((16, 90, 120), (40, 160, 220)).tolist())
    truth = bus.simulate_skin(seed, shape)[1]
    levels = np.array([-1, -0.5, 0])[truth - 1] * rng.uniform(5, 14)
    levels = ndimage.gaussian_filter(levels, PSF * rng.uniform(0, 2))
    patches = ndimage.gaussian_filter(rng.normal(size=shape), PSF * rng.uniform(2, 5), mode="wrap")
    levels += patches / patches.std() * rng.uniform(0.5, 2.5)
    image = scenes.speckle(rng, truth, (0, 0, 0), levels)
    return bus.Scan(image, spacing=(0.06, 0.015, 0.02)), truth, 1


def flat(case):
    """The slice where the lesion is largest."""
    scan, truth, label = case
    index = (truth == label).sum((1, 2)).argmax()
    return bus.Scan(scan.data[index], scan.signal, scan.spacing[1:]), truth[index], label


def true_measurements(scan, truth, label):
    """Of the true label, below the true surface. Where the truth has 0 at the top, that is gel."""
    surface = 0 if truth.dtype == bool else (truth > 0).argmax(-2)
    return bus.measure(truth, label, replace(scan, data=truth), surface=surface)


def record(source, seed, measured, true):
    """What is kept of one case: whether each interval held, and its width."""
    names = [name for name in measured if name in SIZES]
    return {
        "source": source,
        "seed": seed,
        "held": {
            name: measured[name].low - 1e-9 <= true[name].value <= measured[name].high + 1e-9
            for name in names
        },
        "widths": {
            name: (measured[name].high - measured[name].low) / (measured[name].value or np.nan)
            for name in names
        },
    }


def phantom_segmentations(seeds, ndim):
    """Records of the lesion and of one other class."""
    for family, chosen in seeds.items():
        for seed in chosen:
            scan, truth, lesion = family(seed) if ndim == 3 else flat(family(seed))
            result = bus.segment(scan, classes=len(np.unique(truth)), seed=seed)
            other = [label for label in (1, 2, 3) if label != lesion][seed % 2]
            for label, part in ((lesion, ""), (other, ", layer")):
                found = np.bincount(result.labels[truth == label], minlength=2)[1:].argmax() + 1
                measured, true = bus.measure(result, found), true_measurements(scan, truth, label)
                yield record(family.__name__ + part, seed, measured, true)
