"""Accuracy, intervals and speed of `outline`, on scans that its network never saw.

Name sections to run only those: images, habits, volumes, planted, phantoms, calibration, speed.
"""

import os
import time

import numpy as np
import outline_cases as cases
from common import print_table, run_sections, yardstick
from scipy import ndimage

import napari_bayes_us as bus

clicks, prompts, simulated = (yardstick(name) for name in ("clicks", "prompts", "phantoms"))
MOST = int(os.environ.get("BAYES_US_CASES", 1000))  # of each kind, for a quick look
INTERVALS = ["Coverage", "Width", "Coverage, corrected", "Width, corrected"]


def some(items):
    return items[:: max(1, len(items) // MOST)][:MOST]


def interval(lesion, truth):
    """Whether the size's interval holds the truth, and its width as a share of that."""
    measured = bus.measure(lesion)
    size = measured["area" if "area" in measured else "volume"]
    frame = int(measured["frame"].value) if "frame" in measured else ...
    true = size.value * truth[frame].sum() / lesion.mask[frame].sum()
    return size.low <= true <= size.high, (size.high - size.low) / true


def blind(box, truth):
    """The Dice of an ellipse in the box, as large as a structure in such a box usually is."""
    axes = np.ix_(*(np.linspace(-1.35, 1.35, side.stop - side.start) for side in box))
    mask = np.zeros_like(truth)
    mask[box] = sum(axis**2 for axis in axes) < 1
    return prompts.dice(mask, truth)


def session(scan, truth, seed, corrections):
    """The blind Dice, the Dice at first and after each correction, and the two intervals."""
    rng = np.random.default_rng(seed)
    box, marks = clicks.first(truth, rng)
    lesions = [bus.outline(scan, box, marks)]
    for _ in range(corrections):
        marks = clicks.corrected(marks, lesions[-1].mask, truth, rng)
        lesions.append(bus.outline(scan, box, marks))
    scores = [prompts.dice(lesion.mask, truth) for lesion in lesions]
    return blind(box, truth), *scores, *interval(lesions[0], truth), *interval(lesions[-1], truth)


def row(name, items, corrections, repeats=1):
    items = list(items) * repeats
    results = np.array([session(*case, seed, corrections) for seed, case in enumerate(items)])
    held, widths = results[:, -4::2].mean(0), np.median(results[:, -3::2], 0)
    shares = (f"{share:.0%}" for pair in zip(held, widths, strict=True) for share in pair)
    return name, len(items), *results[:, :-4].mean(0), *shares


def header(corrections):
    return ["Target", "Runs", "Blind", "Box and click", *map(str, range(1, corrections + 1))]


def images():
    targets = (cases.held_out() | cases.heart()).items()
    rows = (row(name, [(bus.Scan(a, "display"), b) for a, b in some(c)], 3) for name, c in targets)
    print_table(header(3) + INTERVALS, rows)


def habits():
    """Other ways to prompt, on the breast patients that were held out."""

    def loop(truth):
        return ndimage.binary_dilation(truth, iterations=2) & ~ndimage.binary_erosion(truth)

    def rough(truth):
        return np.roll(truth, round(0.15 * np.sqrt(truth.sum())), (0, 1))

    ways = {
        "Loose box and centred dab": lambda t, n: (
            prompts.loose_box(t, n),
            prompts.first_scribbles(t),
        ),
        "Tight box and that dab": lambda t, n: (
            prompts.loose_box(t, n, (0, 0)),
            prompts.first_scribbles(t),
        ),
        "100% margins and that dab": lambda t, n: (
            prompts.loose_box(t, n, (1, 1)),
            prompts.first_scribbles(t),
        ),
        "Box alone": lambda t, n: (clicks.box(t, np.random.default_rng(n)),),
        "Click alone": lambda t, n: (None, clicks.click(t, np.random.default_rng(n))),
        "Strokes alone": lambda t, n: (None, (3 - clicks.strokes(t, np.random.default_rng(n))) % 3),
        "A loop on the border": lambda t, n: (None, loop(t)),
    }
    breast = some(cases.held_out()["breast"])

    def score(outline):
        return np.mean([prompts.dice(outline(a, b, n).mask, b) for n, (a, b) in enumerate(breast)])

    rows = [
        (name, score(lambda image, truth, n, way=way: bus.outline(image, *way(truth, n))))
        for name, way in ways.items()
    ]
    given = np.mean([prompts.dice(rough(truth), truth) for _, truth in breast])
    refined = score(lambda image, truth, _: bus.outline(image, start=rough(truth)))
    print_table(["Prompts", "Dice"], [*rows, (f"A misplaced mask of Dice {given:.2f}", refined)])


def volumes():
    repeats = min(MOST, 4)
    targets = {
        "prostate": cases.prostates(),
        "ventricle through a loop": [cases.cine()],
        "the same, opened as a volume": [cases.cine(as_loop=False)],
    }
    print_table(header(5) + INTERVALS, (row(*each, 5, repeats) for each in targets.items()))


def planted():
    scans = {
        "mouse liver, RF": "scans/MouseLiverRF.mha",
        "beef, RF": "scans/EyeRoundOverChuck_5.0MHz_20V.mha",
        "BK phantom, IQ": "scans/BkCurvilinearRfData.igs.mhd",
        "brain sweep": "test_only/brain_3d.nii.gz",
    }
    seeds = range(min(MOST, 8))
    rows = (row(name, [cases.planted(path, n) for n in seeds], 1) for name, path in scans.items())
    print_table(header(1) + INTERVALS, rows)


def skin(seed, **settings):
    echo, labels = simulated.skin(seed, **settings)
    return echo, labels == simulated.SKIN_LESION


def dabbed(scan, truth, seed):
    marks = prompts.first_scribbles(truth, one_slice=truth.ndim == 3)
    return bus.outline(scan, prompts.loose_box(truth, seed), marks)


SKINS = {
    "`skin`": {},
    "12 dB attenuation": {"attenuation_db": 12},
    "Half the contrast": {"levels_db": (-5, -2.5, 0)},
    "Bright lesion": {"levels_db": (6, -5, 0)},
    "PSF half as wide": {"psf_sigma": (0.25, 0.75, 1.25)},
    "PSF twice as wide": {"psf_sigma": (1, 3, 5)},
}


def phantoms():
    def scores(seed, settings):
        echo, truth = skin(seed, **settings)
        forms = ((echo, truth), (simulated.display(echo), truth), (echo[8], truth[8]))
        lesions = [dabbed(*form, seed) for form in forms]
        dice = [prompts.dice(a.mask, form[1]) for a, form in zip(lesions, forms, strict=True)]
        thickness = bus.measure(lesions[0])["thickness"]
        holds = thickness.low <= bus.measure(truth)["thickness"].value <= thickness.high
        return *dice, *interval(lesions[0], truth), holds

    print_table(
        ["Phantom", "Envelope", "Display", "One slice", "Volume held", "Width", "Thickness held"],
        (
            (name, *np.mean([scores(seed, settings) for seed in range(min(MOST, 8))], 0))
            for name, settings in SKINS.items()
        ),
    )


def calibration():
    """The probability at which nested outlines hold nine sizes in ten: outlining/calibration.py."""

    def doubt(lesion, truth):
        """How near to one half a level set must lie to reach the true size."""
        chance = np.sort(lesion.probability[lesion.probability > 0])[::-1]
        at_size = chance[truth.sum()] if truth.sum() < len(chance) else 0
        return min(at_size, 1 - at_size)

    def clicked(scan, truth, seed):
        return bus.outline(scan, *clicks.first(truth, np.random.default_rng(seed)))

    real = [case for organ in cases.held_out().values() for case in some(organ)]
    seeds = range(1000, 1000 + min(MOST, 36))
    groups = {
        "Held-out patients": (clicked, real),
        "Their images, revolved": (clicked, map(cases.revolved, seeds)),
        "Skin phantoms": (dabbed, (skin(n, **[*SKINS.values()][n % 6]) for n in seeds)),
    }
    rows = (
        (name, np.quantile([doubt(ask(*case, n), case[1]) for n, case in enumerate(items)], 0.1))
        for name, (ask, items) in groups.items()
    )
    print_table(["Cases", "Doubt"], ((name, float(level)) for name, level in rows))


def speed():
    def times(scan, truth, seed):
        rng = np.random.default_rng(seed)
        box, marks = clicks.first(truth, rng)
        for _ in range(4):
            start = time.perf_counter()
            lesion = bus.outline(scan, box, marks)
            yield time.perf_counter() - start
            marks = clicks.corrected(marks, lesion.mask, truth, rng)

    inputs = {
        "Breast images": cases.held_out()["breast"][:12],
        "Liver images": cases.held_out()["liver"][:12],
        "Prostates": cases.prostates(),
        "A lesion of about 100³": [cases.revolved(seed, 200) for seed in range(2)],
        "16 × 200 × 450 of raw speckle": [skin(seed) for seed in range(3)],
        "A loop of 18 frames": [cases.cine()],
    }
    bus.outline(*skin(9)[:1], prompts.loose_box(skin(9)[1], 0))  # loads the network
    print_table(
        ["Median seconds", "Outline", "Correction 1", "2", "3"],
        (
            (
                name,
                *np.median(
                    [
                        [*times(bus.Scan(a) if isinstance(a, np.ndarray) else a, b, 77)]
                        for a, b in items
                    ],
                    0,
                ),
            )
            for name, items in inputs.items()
        ),
    )


if __name__ == "__main__":
    run_sections(images, habits, volumes, planted, phantoms, calibration, speed)
