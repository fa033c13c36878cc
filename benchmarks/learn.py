"""Learning from strokes and masks, beside a random forest such as ilastik's.

The outlining network was trained on none of the scans that are taught or judged here. The forest
needs scikit-learn.
"""

import time
from functools import cache

import numpy as np
from common import DATA, print_table, run_sections, yardstick
from outline_cases import held_out, prostates
from PIL import Image

import napari_bayes_us as bus

clicks = yardstick("clicks")
JUDGED = 20  # images of each organ


@cache
def organs():
    """By organ, (image, mask) pairs to teach with, and those of other patients to judge on."""
    paths = sorted((DATA / "test_only/heart").glob("???.png"))
    heart = [
        tuple(np.array(Image.open(p.with_stem(p.stem + s))) for s in ("", "_mask"))
        for p in (paths[4 * patient + patient % 4] for patient in range(30))
    ]
    found = {"heart": (heart[:10], heart[10:])}
    for organ in ("breast", "fetal head"):
        pairs = [(image, np.uint8(mask)) for image, mask in held_out()[organ]]
        found[organ] = pairs[:10], pairs[10 : 10 + JUDGED]
    return found


def dice(found, truth):
    both = [(found == k, truth == k) for k in range(1, truth.max() + 1)]
    return float(np.mean([2 * np.sum(a & b) / (a.sum() + b.sum()) for a, b in both]))


def clocked(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def ours(images, marks=None, masks=None):
    model = bus.learn([bus.Scan(image, "display") for image in images], marks, masks=masks)
    return lambda image: bus.segment(bus.Scan(image, "display"), model=model)


def forest(images, marks):
    from skimage.feature import multiscale_basic_features
    from sklearn.ensemble import RandomForestClassifier

    rng, rows = np.random.default_rng(0), []
    features = {id(image): multiscale_basic_features(image) for image in images}
    for image, marked in zip(images, marks, strict=True):
        at = tuple(rng.permutation(np.argwhere(marked))[:3000].T)
        rows.append((features[id(image)][at], marked[at]))
    trees = RandomForestClassifier(50, max_depth=12, random_state=0)
    trees.fit(*map(np.concatenate, zip(*rows, strict=True)))

    def predict(image):
        maps = features[id(image)] if id(image) in features else multiscale_basic_features(image)
        return trees.predict(maps.reshape(image.size, -1)).reshape(image.shape) - 1

    return predict


@cache
def warm_up():
    image, mask = organs()["heart"][0][0]
    ours([image], [mask + 1])(image)


def strokes():
    def row(organ):
        rows = []
        for seed, (image, truth) in enumerate(organs()[organ][1]):
            marks = clicks.strokes(truth, np.random.default_rng(seed))
            result, seconds = clocked(lambda i, m: ours([i], [m])(i), image, marks)
            peer, peers = clocked(lambda i, m: forest([i], [m])(i), image, marks)
            rows.append((dice(result.labels - 1, truth), dice(peer, truth), seconds, peers))
        return organ, *np.mean(rows, 0)

    warm_up()
    print_table(("From strokes", "Dice", "Forest", "CPU s", "Forest's"), map(row, organs()))


def masks():
    def row(organ):
        taught, judged = organs()[organ]
        images, truths = map(list, zip(*taught, strict=True))
        apply, learning = clocked(ours, images, None, truths)
        peer, peers_learning = clocked(forest, images, [truth + 1 for truth in truths])
        rows, gaps = [], np.zeros(11)
        for image, truth in judged:
            (result, seconds), (found, peers) = clocked(apply, image), clocked(peer, image)
            rows.append((dice(result.labels, truth), dice(found, truth), seconds, peers))
            sure, right = 1 - result.uncertainty.ravel(), (result.labels == truth).ravel()
            gaps += np.bincount((10 * sure).astype(int), sure - right, 11) / sure.size
        error = np.abs(gaps).sum() / len(judged)
        return organ, *np.mean(rows, 0), learning, peers_learning, error

    warm_up()
    header = "Dice", "Forest", "CPU s", "Forest's", "Learning", "Forest's", "Calibration error"
    print_table(("From ten masks", *header), map(row, organs()))


def slices():
    def row(number, scan, truth):
        drawn = np.zeros(truth.shape, np.uint8)
        chosen = np.quantile(np.flatnonzero(truth.any((1, 2))), (0.25, 0.5, 0.75)).astype(int)
        drawn[chosen] = truth[chosen]
        result, seconds = clocked(lambda: bus.segment(scan, model=bus.learn(scan, masks=drawn)))
        return number, dice(result.labels, np.uint8(truth)), seconds

    warm_up()
    rows = (row(number, *each) for number, each in enumerate(prostates()))
    print_table(("Prostate, from three slices", "Dice", "CPU s"), rows)


def _clicks_needed(scan, truth, start, rng, most=20):
    """To reach Dice 0.9. A box counts as two, and accepting as one."""
    box, marks, used = None, np.zeros(truth.shape, np.uint8), 2
    if start is not None and dice(start, truth) >= 0.9:
        return 1
    if start is None or dice(start, truth) < 0.7:  # a poor proposal is ignored
        box, marks = clicks.first(truth > 0, rng)
        found, start, used = bus.outline(scan, box, marks).mask, None, 4
    else:
        found, start = start, bus.outline(scan, start=start, refine=False)
    while dice(found, truth) < 0.9 and used < most:
        marks, used = clicks.corrected(marks, found > 0, truth > 0, rng), used + 1
        found = bus.outline(scan, box, marks, start=start).mask
    return used


def study():
    """40 images, with a model of the accepted masks after 3, 10 and 20 of them."""

    def row(organ, pairs):
        images = [bus.Scan(image, "display") for image, _ in pairs]
        truths, totals, model = [np.uint8(mask) for _, mask in pairs], np.zeros(2, int), None
        for number, (scan, truth) in enumerate(zip(images, truths, strict=True)):
            if number in (3, 10, 20):
                model = bus.learn(images[:number], masks=truths[:number])
            proposal = model and bus.segment(scan, model=model).labels
            for at, start in enumerate((None, proposal)):
                totals[at] += _clicks_needed(scan, truth, start, np.random.default_rng(number))
        return organ, len(pairs), *totals

    taught, judged = organs()["heart"]
    paths = sorted((DATA / "test_only/heart").glob("???.png"))[2:80:8]
    more = [[np.array(Image.open(p.with_stem(p.stem + s))) for s in ("", "_mask")] for p in paths]
    studies = {
        "fetal head": held_out()["fetal head"][:40],
        "left ventricle": [(image, mask == 1) for image, mask in (*taught, *judged, *more)],
    }
    rows = (row(*each) for each in studies.items())
    print_table(("Study", "Images", "Clicks", "With proposals"), rows)


if __name__ == "__main__":
    run_sections(strokes, masks, slices, study)
