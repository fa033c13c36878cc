import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from napari_bayes_us.io import voxels


@pytest.fixture
def speckle():
    """Makes arrays that nobody would take for labels."""

    def make(shape=(5, 20, 30), dtype="f4", seed=0):
        rng = np.random.default_rng(seed)
        values = np.minimum(rng.rayleigh(30, shape), 120)
        return (
            values + 1j * rng.normal(size=shape) if np.dtype(dtype).kind == "c" else values
        ).astype(dtype)

    return make


@pytest.fixture
def oblique(speckle):
    """Makes a SimpleITK volume that is tilted, flipped and unequally spaced."""

    def make(seed=0, dtype="f4"):
        image = sitk.GetImageFromArray(speckle(dtype=dtype, seed=seed))
        turn = Rotation.random(rng=seed).as_matrix() * (1, -1 if seed % 2 else 1, 1)
        image.SetDirection(turn.ravel().tolist())
        image.SetSpacing((0.021, 0.0137, 0.31))
        image.SetOrigin((-3.25, 5.123456789, 7.7))
        return image

    return make


@pytest.fixture
def everything_is_large(monkeypatch):
    """Sends small files down the paths that are meant for large ones."""
    monkeypatch.setattr(voxels, "LAZY_BYTES", 200)
    monkeypatch.setattr(voxels, "SLAB_BYTES", 5000)
