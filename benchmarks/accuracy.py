"""Accuracy of `segment` with default settings, beside its peers.

python benchmarks/accuracy.py [phantoms] [published] [beta] [classes] [peers]
"""

from collections import deque

import numpy as np
import scenes
from common import print_table, run_sections, timed, yardstick
from potts_field import states
from scipy import ndimage

import napari_bayes_us as bus

SEEDS = range(10)
LOW = {"levels_db": (-5, -2.5, 0)}
HALF, TWICE = {"psf_sigma": (0.25, 0.75, 1.25)}, {"psf_sigma": (1, 3, 5)}
VARIANTS = {
    "skin": {},
    "12 dB attenuation": {"attenuation_db": 12},
    "half the contrast": LOW,
    "half the PSF": HALF,
    "twice the PSF": TWICE,
    "twice the PSF, half the contrast": TWICE | LOW,
    "shape 32×128×256": {"shape": (32, 128, 256)},
}
ALPHA, GAMMA = (1.99, 1.99, 1.8), (1, 5, 10)


def dice(mask, truth):
    return float(2 * (mask & truth).sum() / (mask.sum() + truth.sum()))


def calibration_error(result, truth):
    """Expected calibration error, in ten bins, within two speckle widths of a true boundary."""
    edge = ndimage.maximum_filter(truth, 3) != ndimage.minimum_filter(truth, 3)
    near = ndimage.maximum_filter(edge, [2 * round(2 * w) - 1 for w in result.speckle_size])
    confidence, right = result.probabilities.max(axis=0)[near], (result.labels == truth)[near]
    bins = np.minimum(10 * confidence, 9).astype(int)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / near.sum())


def phantoms():
    shared = yardstick("phantoms")

    def row(name, make, label=1):
        scores = []
        for seed in SEEDS[:5]:
            image, truth = make(seed)
            plain, shown = bus.segment(image), bus.segment(shared.display(image))
            found = [dice(each.labels == label, truth == label) for each in (plain, shown)]
            scores.append([*found, calibration_error(plain, truth), plain.converged])
        mean, least = np.mean(scores, axis=0), np.min(scores, axis=0)
        return name, mean[0], least[0], mean[1], least[1], mean[2], f"{mean[3]:.0%}"

    def rows():
        for name, variant in VARIANTS.items():
            yield row(name, lambda seed, variant=variant: shared.skin(seed, **variant))
        yield row("bright lesion", scenes.bright_lesion, 3)
        yield row("lesion of 1%", scenes.small_lesion)
        yield row("curved gain", scenes.curved_gain)
        yield row("epidermis of 6 voxels", scenes.thin_epidermis, 3)

    header = ["Phantom", "Dice", "Worst", "Display Dice", "Worst", "Calibration", "Converged"]
    print_table(header, rows())

    def two_of_three(seed):
        """The two largest classes are the two tissues, whatever their numbers."""
        image, truth = scenes.no_lesion(seed)
        result = bus.segment(image)
        dark, bright = np.sort(np.argsort(result.voxels)[1:]) + 1
        return np.mean(result.labels == np.where(truth == 2, dark, bright))

    def right(make, seeds=SEEDS, **options):
        cases = map(make, seeds)
        return f"{np.mean([np.mean(bus.segment(i, **options).labels == t) for i, t in cases]):.2%}"

    print_table(
        ["Phantom", "Voxels right"],
        [
            ("no lesion, with a class to spare", f"{np.mean(list(map(two_of_three, SEEDS))):.2%}"),
            ("tails (3 seeds)", right(shared.tails, range(3), classes=2)),
            ("mixture", right(shared.mixture)),
            ("mixture, independent", right(shared.mixture, speckle="independent")),
        ],
    )


def published():
    images = [yardstick("phantoms").mixture(seed)[0] for seed in SEEDS]
    results = [bus.segment(image, speckle="independent") for image in images]
    rows = []
    for name, values in (("alpha", ALPHA), ("gamma", GAMMA)):
        for k, value in enumerate(values):
            draws = [result.draws[name][..., k] for result in results]
            mean, spread = (np.mean([f(each) for each in draws]) for f in (np.mean, np.std))
            rows.append((f"{name} {k + 1}", value, f"{mean:.3f}", f"{spread:.4f}"))
    print_table(["Parameter", "True", "Posterior mean", "Posterior deviation"], rows)


def beta():
    def row(shape, true):
        rng, image = np.random.default_rng(0), np.empty(shape, np.float32)
        start = rng.integers(1, 4, shape).astype(np.uint8)
        labels = deque(states(np.zeros((3, *shape)), true, start, sweeps=500), 1)[0].labels()
        for k, law in enumerate(zip(ALPHA, GAMMA, strict=True), 1):
            image[labels == k] = yardstick("phantoms").alpha_rayleigh(
                rng, *law, (labels == k).sum()
            )
        yield "×".join(map(str, shape))
        yield true
        for method, offset in (("abc", -0.2), ("exchange", 0.2), ("pseudolikelihood", -0.2)):
            options = {"beta_method": method, "beta_start": true + offset}
            result = bus.segment(image, speckle="independent", **options)
            yield f"{result.draws['beta'].mean():.3f} ({result.ess['beta']:.0f})"

    fields = [((256, 256), b) for b in (0.6, 0.8, 1.0, 1.2)] + [((64,) * 3, b) for b in (0.3, 0.45)]
    header = ["Field", "β", "abc (effective draws)", "exchange", "pseudolikelihood"]
    print_table(header, (tuple(row(*field)) for field in fields))


def classes():
    def hits(make, number):
        found = [bus.segment(make(seed)[0], "auto", iterations=2).classes for seed in SEEDS]
        return f"{found.count(number)}/{len(found)}"

    shared = yardstick("phantoms")
    print_table(
        ["Classes", "Correlated speckle", "Independent voxels"],
        (
            (
                k,
                hits(lambda seed, k=k: scenes.tissues(seed, k), k),
                hits(
                    lambda s, k=k: shared.mixture(s, alpha=[1.9] * k, gamma=2.5 ** np.arange(k)), k
                ),
            )
            for k in (2, 3, 4)
        ),
    )


def peers():
    from peers import PEERS

    shared = yardstick("phantoms")
    cases = [shared.skin(0, **variant) for variant in list(VARIANTS.values())[:3]]
    bus.segment(cases[0][0])

    def row(name, method):
        try:
            runs = [timed(lambda image=image: method(image), 1) for image, _ in cases]
        except ImportError as error:
            return name, f"not installed ({error.name})", "", "", ""
        scores = [
            dice(labels == 1, t == 1) for (_, labels), (_, t) in zip(runs, cases, strict=True)
        ]
        return name, *scores, float(np.mean([seconds for seconds, _ in runs]))

    methods = {"napari-bayes-us": lambda image: bus.segment(image).labels, **PEERS}
    print_table(
        ["Method", *list(VARIANTS)[:3], "Seconds"], (row(*each) for each in methods.items())
    )


if __name__ == "__main__":
    run_sections(phantoms, published, beta, classes, peers)
