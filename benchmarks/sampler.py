"""Speed of `segment` against a textbook compiled Gibbs sweep, timed in the same run.

python benchmarks/sampler.py [sweeps] [default]
"""

import numpy as np
from common import print_table, run_sections, timed, yardstick

import napari_bayes_us as bus

VOLUME = (16, 200, 450)


def sweeps():
    """1,000 complete iterations of one chain, set-up included, against 1,000 bare sweeps."""
    mixture, baseline = yardstick("phantoms").mixture, yardstick("baseline").seconds_per_sweep
    three = mixture(0, VOLUME)
    eight = mixture(0, VOLUME, alpha=(1.9,) * 8, gamma=2.0 ** np.arange(8))
    cases = [
        ("16×200×450, β = 1", three, 1.0),
        ("β estimated", three, "estimate"),
        ("β = 0.6", three, 0.6),
        ("8 classes", eight, 1.0),
        ("2D, 256×256", mixture(0), 1.0),
        ("2D, 1200×1200", mixture(0, (1200, 1200)), 1.0),
    ]
    bus.segment(three[0][:, :50, :50], iterations=20)

    def row(name, phantom, beta):
        image, truth = phantom
        theirs = 1000 * baseline(image, truth, 1.0 if beta == "estimate" else beta)
        options = {"beta": beta, "speckle": "independent", "chains": 1, "iterations": 1000}
        one, two = (
            timed(lambda n=n: bus.segment(image, int(truth.max()), workers=n, **options), 2)[0]
            for n in (1, 2)
        )
        return name, one, one / image.size * 1e6, theirs / one, theirs / two

    header = ["Case", "Seconds", "ns per voxel", "× baseline", "× on two threads"]
    print_table(header, (row(*case) for case in cases))


def default():
    """The whole default job, until it has converged."""
    skin, baseline = yardstick("phantoms").skin, yardstick("baseline").seconds_per_sweep
    bus.segment(skin(0, (8, 60, 60))[0])

    def row(shape, seeds):
        cases = [skin(seed, shape) for seed in range(seeds)]
        seconds = [timed(lambda image=image: bus.segment(image), 1)[0] for image, _ in cases]
        sweep = baseline(*cases[0])
        return shape, float(np.mean(seconds)), np.mean(seconds) / sweep, max(seconds) / sweep

    header = ["Skin phantom", "Mean seconds", "Baseline sweeps", "Slowest seed"]
    print_table(header, (row(*case) for case in ((VOLUME, 10), ((40, 400, 900), 2))))


if __name__ == "__main__":
    run_sections(sweeps, default)
