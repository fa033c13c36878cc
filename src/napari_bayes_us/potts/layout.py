"""How a lattice lies in memory.

Rows and planes are padded to odd lengths, so the two colours of the checkerboard are the even and
the odd elements of the flat array. Each colour is stored contiguously, and a site's neighbours lie
at fixed offsets in the other colour. Padding has label 0, like everything outside the region.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from napari_bayes_us.core.boxes import IN_CACHE, Shape, slabs, whole

COUPLING_UNIT = 16  # couplings are whole sixteenths of β, so their sums are exact
LARGEST_COUPLING = 42  # six of them must fit in a byte
SITES = 64  # that a kernel reads at once, so each colour has as many to spare at its end
GUARD = 2  # empty planes on either side, where the outermost planes look for neighbours


def whole_coupling(coupling: float | np.ndarray) -> np.ndarray:
    """Multiples of β as whole sixteenths."""
    return np.clip(np.rint(np.multiply(coupling, COUPLING_UNIT)), 0, LARGEST_COUPLING).astype("u1")


@dataclass(frozen=True)
class Layout:
    """The padded form of a 2D or 3D lattice. A plane is one index of the first axis."""

    shape: Shape

    @cached_property
    def padded_plane(self) -> Shape:
        return tuple((length + 1) | 1 for length in self.shape[1:])

    @cached_property
    def plane_size(self) -> int:
        return int(np.prod(self.padded_plane))

    @cached_property
    def steps(self) -> tuple[int, int, int]:
        """Flat distance to the next site along each axis. In 2D the third has no coupling."""
        return (self.plane_size, self.padded_plane[-1] if len(self.shape) == 3 else 1, 1)

    def split(self, block: np.ndarray, fill: int) -> np.ndarray:
        """(..., *planes) as (..., colour, site), between `GUARD` planes of `fill`."""
        leading, shape = block.shape[: -len(self.shape)], block.shape[-len(self.shape) :]
        size = self.plane_size
        stored = ((shape[0] + 1) // 2 + GUARD) * size + SITES
        colours = np.full((*leading, 2, stored), fill, block.dtype)
        for each, slab in product(np.ndindex(leading), slabs(whole(shape), 0, IN_CACHE, 2)):
            part, first = block[each][slab], (GUARD + slab[0].start) // 2 * size
            padded = np.full((len(part) + len(part) % 2, *self.padded_plane), fill, block.dtype)
            padded[whole(part.shape)] = part
            for colour, target in enumerate(colours[each]):
                target[first : first + padded.size // 2] = padded.ravel()[colour::2]
        return colours

    def join(self, colours: np.ndarray) -> np.ndarray:
        """Undo `split` on the last two axes, keeping every plane."""
        leading = colours.shape[:-2]
        flat = np.empty((*leading, 2 * colours.shape[-1]), colours.dtype)
        flat[..., 0::2], flat[..., 1::2] = colours[..., 0, :], colours[..., 1, :]
        padded = flat.reshape(*leading, -1, *self.padded_plane)
        return padded[(slice(None),) * (len(leading) + 1) + whole(self.shape[1:])]


def pack_axes(couplings: Sequence[float | np.ndarray]) -> int | None:
    """One byte per neighbour: before and after along each axis in turn. None if they vary."""
    if any(map(np.ndim, couplings)):
        return None
    return sum(0x101 * int(whole_coupling(c)) << 16 * a for a, c in enumerate(couplings))


def pack_edges(couplings: Sequence[float | np.ndarray], shape: Shape) -> np.ndarray:
    """The same for every site, from the coupling of each site to the next along each axis."""
    packed = np.zeros((*shape, 8), np.uint8)
    for axis, coupling in enumerate(couplings):
        packed[..., 2 * axis + 1] = whole_coupling(coupling)
        packed[..., 2 * axis] = np.roll(packed[..., 2 * axis + 1], 1, axis)
    return packed.view("<i8")[..., 0]
