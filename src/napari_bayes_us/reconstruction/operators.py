"""Acquisition operators: the A of y = A x + noise, acting on arrays that keep their shape."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Union

import numpy as np
from scipy import fft

from napari_bayes_us.core.boxes import Box, along, on_axis
from napari_bayes_us.core.errors import InputError
from napari_bayes_us.reconstruction.basis import ALL, Basis, centred

if TYPE_CHECKING:
    from scipy.sparse import sparray
    from scipy.sparse.linalg import LinearOperator

AnyMatrix = Union[np.ndarray, "sparray", "LinearOperator"]


class Operator(ABC):
    """A linear map from an image to data.

    Attributes:
        kernel: The stationary blur that it resembles, for preconditioning; None for no blur.
        diagonal: Whether it is exactly that blur, and diagonal in the image's basis.
    """

    kernel: np.ndarray | None = None
    diagonal = False

    @abstractmethod
    def forward(self, image: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def adjoint(self, data: np.ndarray) -> np.ndarray: ...


class Identity(Operator):
    diagonal = True

    def forward(self, image: np.ndarray) -> np.ndarray:
        return image

    adjoint = forward  # type: ignore[assignment]


class Blur(Operator):
    """`scipy.ndimage.convolve(x, kernel, mode="reflect" or "wrap")`, by fast transforms."""

    kernel: np.ndarray

    def __init__(self, kernel: np.ndarray, basis: Basis):
        self.kernel, self._basis = kernel, basis
        self.diagonal = basis.diagonalises(kernel)
        if not self.diagonal:  # mirror the edges explicitly, then convolve periodically
            self._reach = [n // 2 for n in centred(kernel).shape]
            pairs = list(zip(basis.shape, self._reach, strict=True))
            padded = tuple(fft.next_fast_len(n + 2 * r, real=True) if r else n for n, r in pairs)
            self._basis = basis.like(padded, "periodic")
            self._inside = tuple(slice(r, r + n) for n, r in pairs)
            self._padding = [(r, m - n - r) for (n, r), m in zip(pairs, padded, strict=True)]

    @cached_property
    def _response(self) -> np.ndarray:
        return self._basis.response(self.kernel)(ALL)

    def forward(self, image: np.ndarray) -> np.ndarray:
        if self.diagonal:
            return self._basis.filter(image, self._response)
        padded = np.pad(image, self._padding, mode="symmetric")
        return self._basis.filter(padded, self._response)[self._inside]

    def adjoint(self, data: np.ndarray) -> np.ndarray:
        if self.diagonal:
            return self._basis.filter(data, self._response.conj())
        image = self._basis.filter(np.pad(data, self._padding), self._response.conj())
        for axis, (r, n) in enumerate(zip(self._reach, data.shape, strict=True)):
            lines = np.moveaxis(image, axis, 0)
            lines[r : 2 * r] += lines[:r][::-1]
            lines[n : n + r] += lines[n + r : n + 2 * r][::-1]
            image = np.moveaxis(lines[r : r + n], 0, axis)
        return image


def depth_shares(
    depths: list[float], reaches: list[int], basis: Basis, axis: int
) -> list[tuple[Box, np.ndarray] | None]:
    """For each depth, its share in linear blends along `axis`, or None if it has none.

    A share comes with the rows that it covers: where it is positive, and its reach beyond.
    """
    result: list[tuple[Box, np.ndarray] | None] = []
    n = basis.shape[axis]
    for peak, reach in zip(np.eye(len(depths)), reaches, strict=True):
        share = np.interp(np.arange(n), depths, peak).astype(basis.real_dtype)
        held = np.flatnonzero(share)
        if not held.size:
            result.append(None)
            continue
        start = max(int(held[0]) - reach, 0)
        length = fft.next_fast_len(min(int(held[-1]) + reach + 1, n) - start)
        start = min(start, n - length)
        rows = ALL if basis.periodic or length >= n else slice(start, start + length)
        result.append((along(axis, rows), on_axis(share[rows], axis, len(basis.shape))))
    return result


class DepthBlur(Operator):
    """Σ w_j · (k_j * x): each kernel holds at its depth index, with linear blends between."""

    def __init__(self, kernels: dict[float, np.ndarray], basis: Basis, axis: int):
        depths = sorted(kernels)
        self.kernel = kernels[depths[len(depths) // 2]]
        self._zones = []
        shares = depth_shares(depths, [kernels[at].shape[axis] for at in depths], basis, axis)
        for depth, held in zip(depths, shares, strict=True):
            if held is not None:
                rows, share = held
                shape = (*basis.shape[:axis], len(share), *basis.shape[axis + 1 :])
                self._zones.append((rows, share, Blur(kernels[depth], basis.like(shape))))

    def forward(self, image: np.ndarray) -> np.ndarray:
        data = np.zeros_like(image)
        for rows, share, blur in self._zones:
            data[rows] += share * blur.forward(image[rows])
        return data

    def adjoint(self, data: np.ndarray) -> np.ndarray:
        image = np.zeros_like(data)
        for rows, share, blur in self._zones:
            image[rows] += blur.adjoint(share * data[rows])
        return image


class Matrix(Operator):
    """A dense or sparse matrix or a `LinearOperator` on the flattened image, after `first`."""

    def __init__(
        self, matrix: AnyMatrix, first: Operator, basis: Basis, data_shape: tuple[int, ...]
    ):
        from scipy.sparse.linalg import aslinearoperator

        self._matrix, self._first, self._basis = aslinearoperator(matrix), first, basis
        self._data_shape, self.kernel = data_shape, first.kernel

    def forward(self, image: np.ndarray) -> np.ndarray:
        data = self._matrix.matvec(self._first.forward(image).ravel())
        return np.asarray(data, self._basis.dtype).reshape(self._data_shape)

    def adjoint(self, data: np.ndarray) -> np.ndarray:
        try:
            image = np.asarray(self._matrix.rmatvec(data.ravel()), self._basis.dtype)
        except NotImplementedError:
            raise InputError("The operator has no adjoint. Give it an rmatvec.") from None
        return self._first.adjoint(image.reshape(self._basis.shape))
