"""The orthonormal transforms in which stationary blur, noise and priors are diagonal."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from itertools import compress, product
from math import prod
from operator import iadd
from typing import TypeVar

import numpy as np
from scipy import fft

from napari_bayes_us.core.boxes import IN_CACHE, on_axis, slabs, whole

T = TypeVar("T")
ALL = slice(None)


def centred(kernel: np.ndarray) -> np.ndarray:
    """`kernel` padded to odd lengths, so that its origin (index `n // 2`) is its middle."""
    return np.pad(kernel, [(0, 1 - n % 2) for n in kernel.shape])


def _mirrors(kernel: np.ndarray, mirrored: np.ndarray, dtype: np.dtype) -> bool:
    return bool(np.abs(kernel - mirrored).max() <= 8 * np.finfo(dtype).eps * np.abs(kernel).max())


def _cubic(values: np.ndarray, turns: np.ndarray, axis: int) -> np.ndarray:
    """Catmull-Rom interpolation of periodic values. A constant stays one value."""
    if values.shape[axis] == 1:
        return values
    position = turns * values.shape[axis]
    below = np.floor(position + 1e-9).astype(int)
    t = on_axis(position - below, axis, values.ndim)
    if t.max() < 1e-9:
        return values.take(below, axis, mode="wrap")
    u = 1 - t
    weights = (-t * u * u / 2, u + t * u * (1 - 1.5 * t), t + t * u * (1 - 1.5 * u), -t * t * u / 2)
    terms = (
        weight.astype(values.dtype) * values.take(below + shift, axis, mode="wrap")
        for shift, weight in enumerate(weights, -1)
    )
    return reduce(iadd, terms)


class Basis:
    """Fourier modes for the periodic boundary, or cosines (DCT-II) for the reflective one."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype, boundary: str, workers: int):
        self.shape, self.dtype, self.workers = shape, np.dtype(dtype), workers
        self.real_dtype = np.finfo(dtype).dtype
        self.boundary, self.periodic = boundary, boundary == "periodic"
        self.halved = self.periodic and self.dtype.kind != "c"  # real data mirror their spectrum
        self.modes = (*shape[:-1], shape[-1] // 2 + 1) if self.halved else shape
        self.periods = tuple(n if self.periodic else 2 * n for n in shape)
        # In cycles per voxel, from 0 up to 1.
        self.frequencies = [np.arange(m) / n for m, n in zip(self.modes, self.periods, strict=True)]
        self.multiplicity = np.ones(self.modes[-1])
        if self.halved:
            self.multiplicity[1 : (shape[-1] + 1) // 2] = 2

    def like(self, shape: tuple[int, ...], boundary: str = "") -> "Basis":
        """This basis for another shape, and perhaps another boundary."""
        return Basis(shape, self.dtype, boundary or self.boundary, self.workers)

    def suited_to(self, kernel: np.ndarray | None) -> "Basis":
        """This basis if it diagonalises blur by `kernel`, or else the periodic one, which does."""
        fits = kernel is None or self.diagonalises(kernel)
        return self if fits else self.like(self.shape, "periodic")

    def forward(self, image: np.ndarray) -> np.ndarray:
        transform = fft.rfftn if self.halved else fft.fftn if self.periodic else fft.dctn
        return transform(image, norm="ortho", workers=self.workers)

    def inverse(self, coefficients: np.ndarray) -> np.ndarray:
        """The image with these coefficients, which are overwritten."""
        settings = {"norm": "ortho", "workers": self.workers, "overwrite_x": True}
        if not self.halved:
            return (fft.ifftn if self.periodic else fft.idctn)(coefficients, **settings)
        # irfftn would copy the coefficients first.
        lines = fft.ifftn(coefficients, axes=range(len(self.shape) - 1), **settings)
        return fft.irfft(lines, self.shape[-1], **settings)

    def filter(self, image: np.ndarray, gain: np.ndarray) -> np.ndarray:
        coefficients = self.forward(image)
        coefficients *= gain
        return self.inverse(coefficients)

    def each_slab(self, function: Callable[[slice], T]) -> list[T]:
        """Call `function` with slices that cover the first axis of the coefficients."""
        parts = [slab[0] for slab in slabs(whole(self.modes), 0, IN_CACHE)]
        if self.workers == 1 or len(parts) < 8:
            return [function(rows) for rows in parts]
        with ThreadPoolExecutor(self.workers) as pool:
            return list(pool.map(function, parts))

    def diagonalises(self, kernel: np.ndarray) -> bool:
        """Whether blur by `kernel` is diagonal. Cosines need symmetry along each axis."""
        odd = centred(kernel)
        axes = range(kernel.ndim)
        return self.periodic or all(_mirrors(odd, np.flip(odd, a), self.dtype) for a in axes)

    def response(self, kernel: np.ndarray) -> Callable[[slice], np.ndarray]:
        """The kernel's frequency response, as a function of the rows wanted."""
        partial = odd = centred(kernel)
        for axis in range(kernel.ndim - 1, 0, -1):
            length, period = odd.shape[axis], self.periods[axis]
            wrapped = np.zeros((period, *np.delete(partial.shape, axis)), partial.dtype)
            lags = (np.arange(length) - length // 2) % period
            np.add.at(wrapped, lags, np.moveaxis(partial, axis, 0))
            spectrum = fft.fft(wrapped, axis=0, workers=self.workers)
            partial = np.moveaxis(spectrum[: self.modes[axis]], 0, axis)
        lags = np.arange(len(odd)) - len(odd) // 2
        waves = np.exp(-2j * np.pi * np.outer(self.frequencies[0], lags))
        partial = partial.reshape(len(odd), -1)
        if _mirrors(odd, np.flip(odd).conj(), self.dtype):  # a real response is far less work
            waves, partial = (waves * np.where(lags, 2, 1))[:, lags >= 0], partial[lags >= 0]
            if len(odd) == 1 or _mirrors(odd, odd[::-1], self.dtype):
                waves, partial = waves.real.astype(self.real_dtype), partial.real
            else:
                waves = np.hstack([waves.real, -waves.imag]).astype(self.real_dtype)
                partial = np.vstack([partial.real, partial.imag])
        else:
            waves = waves.astype(np.result_type(self.dtype, np.complex64))
        partial = np.ascontiguousarray(partial, waves.dtype)
        long = len(partial) > 32  # otherwise BLAS is no faster

        def at(rows: slice) -> np.ndarray:
            values = np.einsum("ik,kj->ij", waves[rows], partial, optimize=long)
            return values.reshape(-1, *self.modes[1:])

        return at

    def interpolated(self, spectrum: np.ndarray) -> Callable[[slice], np.ndarray]:
        """A positive spectrum on an `fftn` grid of any size, as a function of the rows wanted.

        Frequencies that share a mode are averaged. The interpolation is cubic in the log: the
        kinks of a linear one would give the filter long tails, and tiles wide halos.
        """
        axes = tuple(range(spectrum.ndim))
        if not self.periodic:
            flips = [tuple(compress(axes, on)) for on in product((0, 1), repeat=len(axes))]
        else:
            flips = [(), axes] if self.halved else [()]
        views = (np.roll(np.flip(spectrum, f), 1, f) if f else spectrum for f in flips)
        logs = np.log(sum(views) / len(flips)).astype(self.real_dtype)

        def at(rows: slice) -> np.ndarray:
            values = logs
            for axis, frequencies in enumerate(self.frequencies):
                values = _cubic(values, frequencies if axis else frequencies[rows], axis)
            return np.exp(values)

        return at

    def diagonal_of(self, eigenvalues: np.ndarray) -> np.ndarray:
        """The diagonal, as an image, of the matrix with these eigenvalues. They are overwritten."""
        if self.periodic:
            by_column = eigenvalues.reshape(-1, self.modes[-1]).sum(0, dtype=np.float64)
            value = by_column @ self.multiplicity / prod(self.shape)
            return np.full([1] * len(self.shape), value, self.real_dtype)
        for axis, n in enumerate(self.shape):
            # A squared cosine is a constant plus a cosine of twice the frequency, which aliases.
            lines = np.moveaxis(eigenvalues, axis, 0)
            total = lines.sum(0)
            doubled = (lines[1 : (n + 1) // 2] - lines[: n // 2 : -1]) / (2 * n)
            lines[:] = 0
            lines[0], lines[2::2] = total / n, doubled
        return fft.idctn(eigenvalues, norm="forward", workers=self.workers, overwrite_x=True)
