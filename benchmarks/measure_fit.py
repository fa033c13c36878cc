"""Fit the intervals of a segmentation's sizes, and print their cross-validated coverage.

    python benchmarks/measure_fit.py ["segmentation 3D" ...] [--records FOLDER]

Rerun it whenever `segment` changes; it takes about ten minutes. Each error is
taken to be Student's t, with a log scale and a lean that are piecewise linear in the clues. The
reach, in scales, is then set so that 90% of held-out errors fall inside.
"""

import argparse
import json
from pathlib import Path

import measure_cases as cases
import numpy as np
from common import print_table
from scipy import optimize

from napari_bayes_us.measuring.intervals import CALIBRATION, CLUES, error_bounds, standardised

FOLDS, FREEDOM, RIDGE = 5, 6, 5.0
FAMILIES = (cases.standard, cases.skin, cases.simulated, cases.scene, cases.mottled)


def seeds(*counts):
    """From 1000 up: benchmarks/measure.py judges on lower ones."""
    return {family: range(1000, 1000 + n) for family, n in zip(FAMILIES, counts, strict=True)}


KINDS = {
    "segmentation 3D": lambda: cases.phantom_segmentations(seeds(24, 50, 24, 15, 10), 3),
    "segmentation 2D": lambda: cases.phantom_segmentations(seeds(24, 60, 24, 20, 15), 2),
}


def regression(clues, errors):
    model = {"mean": clues.mean(0), "deviation": np.maximum(clues.std(0), 0.1)}
    terms = standardised(model, clues)
    count = terms.shape[1]
    penalty = RIDGE * np.r_[0, np.ones(count - 1), 0.2, np.ones(count - 1)]
    # A length that the scan's border fixes is exact, which must not pull the scale to nothing.
    floor = (0.1 * abs(errors).mean()) ** 2 + 1e-8

    def cost(weights):
        log_spread, lean = terms @ weights[:count], terms @ weights[count:]
        precision = np.exp(-log_spread)
        scaled, least = errors * precision, floor * precision**2
        squared = (scaled - lean) ** 2 + least
        misfit = log_spread + (FREEDOM + 1) / 2 * np.log1p(squared / FREEDOM)
        pull = (FREEDOM + 1) / (FREEDOM + squared)
        slopes = np.array([1 - pull * ((scaled - lean) * scaled + least), pull * (lean - scaled)])
        return misfit.sum() + penalty @ weights**2 / 2, (slopes @ terms).ravel() + penalty * weights

    start = np.zeros(2 * count)
    start[0] = np.log(abs(errors).mean() + 1e-4)
    weights = optimize.minimize(cost, start, jac=True, method="L-BFGS-B").x
    return model | {"spread": weights[:count], "lean": weights[count:]}


def holds(model, clues, errors):
    low, high = error_bounds(model, clues)
    return (low <= errors) & (errors <= high)


def splits(groups):
    """One patient, or one phantom, is never on both sides."""
    folds = np.unique(groups, return_inverse=True)[1] % FOLDS
    return [folds == fold for fold in range(FOLDS)]


def fitted(clues, errors, groups):
    parts = [(regression(clues[~out], errors[~out]), out) for out in splits(groups)]
    for reach in np.arange(0.5, 12, 0.02):
        held = [holds(model | {"reach": reach}, clues[out], errors[out]) for model, out in parts]
        if np.concatenate(held).mean() >= 0.9:
            break
    return regression(clues, errors) | {"reach": reach}


def calibrate(kind, records):
    """The model of each quantity, and a table of how the whole fit does on held-out cases."""
    clues = np.array([[each["clues"][clue] for clue in CLUES] for each in records])
    sources, groups = (np.array([each[key] for each in records]) for key in ("source", "seed"))
    models, cells = {}, {source: [] for source in sources}
    for name in records[0]["errors"]:
        errors = np.array([each["errors"][name] for each in records])
        held, widths = np.empty((2, len(errors)))
        for out in splits(groups):
            model = fitted(clues[~out], errors[~out], groups[~out])
            held[out] = holds(model, clues[out], errors[out])
            widths[out] = np.ptp(error_bounds(model, clues[out]), axis=0)
        for source, row in cells.items():
            own = sources == source
            row.append(f"{held[own].mean():.0%} ({np.median(widths[own]):.1%} wide)")
        model = fitted(clues, errors, groups)
        models[name] = {key: np.round(value, 3).tolist() for key, value in model.items()}
    rows = ([source, (sources == source).sum(), *row] for source, row in cells.items())
    print_table([kind, "Cases", *models], rows)
    return models


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(KINDS))
    parser.add_argument("--records", type=Path, help="keep the measured cases here, and reuse them")
    arguments = parser.parse_args()
    for kind in arguments.kinds:
        kept = arguments.records and arguments.records / f"{kind}.json"
        records = json.loads(kept.read_text()) if kept and kept.exists() else list(KINDS[kind]())
        if kept:
            kept.write_text(json.dumps(records))
        fit = calibrate(kind, records)
        models = json.loads(CALIBRATION.read_text())["models"] | {kind: fit}
        text = json.dumps({"version": 1, "clues": CLUES, "models": models})
        CALIBRATION.write_text(text.replace("}, ", "},\n") + "\n")


if __name__ == "__main__":
    main()
