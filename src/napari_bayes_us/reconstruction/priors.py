"""Gaussian priors, each given by its precision P (to be divided by the prior variance τ²)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from napari_bayes_us.reconstruction.basis import ALL, Basis


@dataclass(frozen=True, eq=False)
class Prior:
    """With G = Σ DᵀD / h² over the axes: P is I, G, G², G + anchor · I, 1 / spectrum, or 0.

    Attributes:
        name: "identity", "gradient", "laplacian", "markov", "spectrum" or "flat".
        couplings: 1 / h² per axis, and 0 along time.
    """

    name: str
    couplings: tuple[float, ...]
    anchor: float = 0.0
    spectrum: np.ndarray | None = None

    @property
    def ignores_level(self) -> bool:
        """Whether adding a constant (to any one frame of a cine loop) costs nothing."""
        return self.name in ("gradient", "laplacian")

    def free_directions(self, shape: tuple[int, ...]) -> int:
        """The dimension of P's null space."""
        if self.name == "flat":
            return int(np.prod(shape))
        frames = [n for n, coupling in zip(shape, self.couplings, strict=True) if not coupling]
        return int(np.prod(frames)) if self.ignores_level else 0

    def eigenvalues(self, basis: Basis) -> Callable[[slice], np.ndarray]:
        """P in `basis`, as a function of the rows wanted. A constant is returned as one value."""
        if self.spectrum is not None:
            spectrum = basis.interpolated(self.spectrum)
            return lambda rows: 1 / spectrum(rows)
        if self.name in ("identity", "flat"):
            return lambda rows: np.asarray(self.name == "identity", basis.real_dtype)
        pairs = zip(self.couplings, basis.frequencies, strict=True)
        first, *others = np.ix_(
            *((c * 4 * np.sin(np.pi * f) ** 2).astype(basis.real_dtype) for c, f in pairs)
        )
        rest = reduce(np.add, others) + self.anchor
        if self.name == "laplacian":
            return lambda rows: np.square(first[rows] + rest)
        return lambda rows: first[rows] + rest

    def precision(self, basis: Basis) -> Callable[[np.ndarray], np.ndarray]:
        """The function x → P x."""
        if self.name in ("identity", "flat"):
            return lambda image: image * (self.name == "identity")
        if self.spectrum is not None:
            eigenvalues = self.eigenvalues(basis)(ALL)
            return lambda image: basis.filter(image, eigenvalues)
        if self.name == "laplacian":
            return lambda image: self._curvature(self._curvature(image, basis), basis)
        return lambda image: self._curvature(image, basis, self.anchor)

    def penalty(self, image: np.ndarray, basis: Basis) -> np.ndarray:
        """Each voxel's share of xᴴ P x."""
        if self.name == "laplacian":
            return np.abs(self._curvature(image, basis)) ** 2
        if self.name not in ("gradient", "markov"):
            return (image.conj() * self.precision(basis)(image)).real
        total = self.anchor * np.abs(image) ** 2
        for axis, coupling in enumerate(self.couplings):
            beyond = image.take([0 if basis.periodic else -1], axis)
            total += coupling * np.abs(np.diff(image, axis=axis, append=beyond)) ** 2
        return total

    def _curvature(self, image: np.ndarray, basis: Basis, anchor: float = 0) -> np.ndarray:
        result = image * anchor
        for axis, coupling in enumerate(self.couplings):
            lines, out = np.moveaxis(image, axis, 0), np.moveaxis(result, axis, 0)
            steps = lines[1:] - lines[:-1]
            steps *= coupling
            out[1:] += steps
            out[:-1] -= steps
            if basis.periodic:
                seam = coupling * (lines[0] - lines[-1])
                out[0] += seam
                out[-1] -= seam
        return result
