"""Small classifiers from features to log probabilities."""

from typing import NamedTuple

import numpy as np
from scipy import special

UNITS, BATCH, RATE = 48, 128, 0.02


class Head(NamedTuple):
    """A linear map of the features, plus one hidden layer of rectified units."""

    linear: np.ndarray
    bias: np.ndarray
    into: np.ndarray
    thresholds: np.ndarray
    out: np.ndarray

    def __call__(self, features: np.ndarray) -> np.ndarray:
        rows = features.reshape(-1, features.shape[-1])
        scores = rows @ self.linear + np.maximum(rows @ self.into + self.thresholds, 0) @ self.out
        return (scores + self.bias).reshape(*features.shape[:-1], -1)


def averaged(heads: list[Head]) -> Head:
    """The head whose scores are the mean of theirs."""
    linear, bias, into, thresholds, out = zip(*heads, strict=True)
    return Head(
        np.mean(linear, 0), np.mean(bias, 0), np.hstack(into), np.hstack(thresholds),
        np.vstack(out) / len(heads),
    )  # fmt: skip


def discriminant(features: np.ndarray, classes: np.ndarray, count: int) -> Head:
    """Gaussian classes with one covariance, shrunk towards its diagonal."""
    members = np.eye(count)[classes]
    members /= np.maximum(members.sum(0), 1)
    means = members.T @ features
    rest = features - means[classes]
    covariance = (rest.T * members.sum(1)) @ rest / count
    covariance += np.diag(0.2 * covariance.diagonal() + 1e-4)
    linear = np.linalg.solve(covariance, means.T)
    hidden = np.zeros((len(linear), 0)), np.zeros(0), np.zeros((0, count))
    parts = linear, -(means.T * linear).sum(0) / 2, *hidden
    return Head(*(each.astype(np.float32) for each in parts))


def trained(
    features: np.ndarray, classes: np.ndarray, count: int, used: np.ndarray, steps: int,
    rng: np.random.Generator, noise: float = 1.0,
) -> Head:  # fmt: skip
    """By AdamW on the cross-entropy of the rows that are `used`.

    The `noise` on the standardised features keeps it from overfitting.
    """
    few = features[:: 1 + len(features) // 2000]
    mean, deviation = few.mean(0), few.std(0)
    deviation += 0.1 * deviation.mean() + 1e-6
    width = features.shape[1]
    shapes = (width, count), (count,), (width, UNITS), (UNITS,), (UNITS, count)
    head = Head(*(np.zeros(shape, np.float32) for shape in shapes))
    head.into[:] = rng.standard_normal(head.into.shape) * 0.5 / np.sqrt(width)
    head.out[:] = rng.standard_normal(head.out.shape) * 0.3 / np.sqrt(UNITS)
    moments = [[np.zeros_like(each), np.zeros_like(each)] for each in head]
    jitter = noise * rng.standard_normal((4 * BATCH, width), np.float32)
    for step, rows in enumerate(rng.choice(np.flatnonzero(used), (steps, BATCH)), 1):
        start = rng.integers(3 * BATCH)
        shown = (features[rows] - mean) / deviation + jitter[start : start + BATCH]
        hidden = np.maximum(shown @ head.into + head.thresholds, 0)
        scores = shown @ head.linear + hidden @ head.out + head.bias
        error = special.softmax(scores, axis=1)
        error[np.arange(BATCH), classes[rows]] -= 1
        back = error @ head.out.T * (hidden > 0)
        slopes = shown.T @ error, error.sum(0), shown.T @ back, back.sum(0), hidden.T @ error
        pace = float(RATE * min(1, step / 10) * (1.02 - step / steps))
        for values, slope, (first, second) in zip(head, slopes, moments, strict=True):
            first += 0.1 * (slope - first)
            second += max(0.02, 1 / step) * (slope * slope - second)
            wide = (20 / max(len(values), 20)) ** 0.5  # many inputs each take small steps
            values -= pace * (wide * first / (np.sqrt(second) + 1e-6) + 0.1 * values)
    linear, into = head.linear / deviation[:, None], head.into / deviation[:, None]
    return Head(linear, head.bias - mean @ linear, into, head.thresholds - mean @ into, head.out)
