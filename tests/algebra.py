"""The model as dense matrices, written with none of the product's code."""

from functools import reduce

import numpy as np
from scipy import ndimage

MODES = {"reflect": "reflect", "periodic": "wrap"}


def matrix_of(function, shape):
    units = np.eye(np.prod(shape))
    return np.stack([function(unit.reshape(shape)).ravel() for unit in units], axis=1)


def blur(kernel, shape, boundary):
    return matrix_of(lambda x: ndimage.convolve(x, kernel, mode=MODES[boundary]), shape)


def precision(prior, shape, boundary, spacing=None, anchor=0.3):
    total = 0
    for axis, (n, h) in enumerate(zip(shape, spacing or [1] * len(shape), strict=True)):
        steps = np.roll(np.eye(n), 1, 1) - np.eye(n)
        steps = steps if boundary == "periodic" else steps[:-1]
        factors = [steps.T @ steps if a == axis else np.eye(m) for a, m in enumerate(shape)]
        total = total + (reduce(np.kron, factors) / h**2 if h else 0)
    eye = np.eye(len(total))
    return {
        "identity": eye,
        "gradient": total,
        "laplacian": total @ total,
        "markov": total + anchor * eye,
    }[prior]


def stationary(shape, boundary, strength):
    """A covariance that is a short symmetric convolution, and its spectrum on a fine grid."""
    kernel = reduce(np.multiply.outer, [np.array([strength, 1, strength])] * len(shape))
    lines = [1 + 2 * strength * np.cos(np.pi * np.arange(2 * n) / n) for n in shape]
    return blur(kernel, shape, boundary), reduce(np.multiply.outer, lines)


def posterior(y, a, r, p, x0=0):
    """The mean and standard deviation, with the NaN entries of y left out."""
    seen = np.isfinite(y.ravel())
    y, a, r = y.ravel()[seen], a[seen], r[np.ix_(seen, seen)]
    gain = a.conj().T @ np.linalg.inv(r)
    covariance = np.linalg.inv(gain @ a + p)
    mean = covariance @ (gain @ y + p @ (np.zeros(len(p)) + np.ravel(x0)))
    return mean, np.sqrt(covariance.diagonal().real)


def normal(rng, shape, complex_=False):
    if complex_:
        return (rng.normal(size=shape) + 1j * rng.normal(size=shape)) / np.sqrt(2)
    return rng.normal(size=shape)


def gaussian(sigma, ndim=2):
    line = np.exp(-0.5 * (np.arange(-int(3 * sigma), int(3 * sigma) + 1) / sigma) ** 2)
    return reduce(np.multiply.outer, [line / line.sum()] * ndim)


def smooth_draw(rng, shape, boundary="reflect"):
    """A draw from the gradient prior with variance 1."""
    from scipy import fft

    period = 1 if boundary == "periodic" else 2
    p = sum(np.ix_(*(2 - 2 * np.cos(2 * np.pi * np.arange(n) / (period * n)) for n in shape)))
    p.flat[0] = np.inf
    if boundary == "periodic":
        return fft.ifftn(fft.fftn(rng.normal(size=shape)) / np.sqrt(p)).real
    return fft.idctn(rng.normal(size=shape) / np.sqrt(p), norm="ortho")


def relative(a, b):
    return np.linalg.norm(np.ravel(a) - np.ravel(b)) / np.linalg.norm(np.ravel(b))
