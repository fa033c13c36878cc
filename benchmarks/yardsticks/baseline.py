"""The speed baseline: a textbook compiled Gibbs sweep, labels only, on one thread."""

import time

import numba
import numpy as np


@numba.njit
def _sweep(labels, log_likelihood, beta):
    classes = log_likelihood.shape[3]
    cumulative = np.empty(classes)
    for z in range(1, labels.shape[0] - 1):
        for y in range(1, labels.shape[1] - 1):
            for x in range(1, labels.shape[2] - 1):
                total = 0.0
                for k in range(classes):
                    agree = (labels[z - 1, y, x] == k) + (labels[z + 1, y, x] == k)
                    agree += (labels[z, y - 1, x] == k) + (labels[z, y + 1, x] == k)
                    agree += (labels[z, y, x - 1] == k) + (labels[z, y, x + 1] == k)
                    total += np.exp(log_likelihood[z, y, x, k] + beta * agree)
                    cumulative[k] = total
                draw, k = np.random.random() * total, 0  # noqa: NPY002 (Numba's own)
                while cumulative[k] < draw:
                    k += 1
                labels[z, y, x] = k


def seconds_per_sweep(image: np.ndarray, truth: np.ndarray, beta: float = 1.0) -> float:
    """The fastest of five sweeps over a phantom, its log-likelihoods computed beforehand."""
    if image.ndim == 2:
        image, truth = image[None], truth[None]
    classes = range(1, int(truth.max()) + 1)
    power = np.array([np.median(image[truth == k]) ** 2 / np.log(2) for k in classes])
    log_likelihood = -np.log(power) - np.pad(image, 1)[..., None] ** 2 / power
    log_likelihood -= log_likelihood.max(axis=-1, keepdims=True)
    labels = np.pad(truth - 1, 1, constant_values=255)
    times = []
    for _ in range(6):  # the first one compiles
        start = time.perf_counter()
        _sweep(labels, log_likelihood, beta)
        times.append(time.perf_counter() - start)
    return min(times[1:])
