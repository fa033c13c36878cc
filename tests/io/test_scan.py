import copy
import pickle
from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
import zarr

from napari_bayes_us import InputError, Scan

VOLUME = np.ones((3, 4, 5), np.float32)


@pytest.mark.parametrize(("dtype", "stored"), [(">c8", "c8"), (">i2", "i2"), ("f2", "f4")])
def test_type_becomes_native(dtype, stored):
    scan = Scan((3 * VOLUME).astype(dtype))
    assert (scan.data.dtype, scan.data[0, 0, 0]) == (np.dtype(stored), 3)


def test_axes_and_spacing_are_normalised():
    assert Scan(VOLUME, depth_axis=-1).depth_axis == 2
    assert Scan(VOLUME, spacing=0.5).spacing == (0.5, 0.5, 0.5)
    assert Scan(VOLUME, spacing=(0.1, 0.2), time_axis=-3).spacing == (None, 0.1, 0.2)
    assert Scan(VOLUME, spacing=(9, 0.1, 0.2), time_axis=0).spacing == (None, 0.1, 0.2)
    assert Scan(VOLUME, spacing=(None, 0.1, 0.2)).time_axis == 0


def test_x_runs_along_the_last_axis():
    assert (Scan(VOLUME, spacing=(3, 2, 1)).to_patient @ (1, 1, 1, 1)).tolist() == [1, 2, 3, 1]
    assert (Scan(VOLUME[0], spacing=(2, 5)).to_patient @ (0, 1, 1, 1)).tolist() == [5, 2, 0, 1]


def test_a_new_spacing_keeps_origin_and_directions():
    affine = np.array([[0, 3, 4, 7], [0, -4, 3, 8], [2, 0, 0, 9], [0, 0, 0, 1]])
    scan = Scan(VOLUME, affine=affine)
    assert scan.spacing == (2, 5, 5)
    np.testing.assert_allclose(replace(scan, spacing=(1, 1, 10)).affine, affine * (0.5, 0.2, 2, 1))


def test_stored_arrays_become_dask_arrays():
    assert isinstance(Scan(zarr.array(VOLUME)).data, da.Array)


def test_valid_may_be_deferred_and_shared_by_frames():
    calls = []
    scan = Scan(VOLUME, time_axis=0, valid=lambda: calls.append(1) or np.eye(4, 5))
    assert not calls
    assert scan.valid.dtype == bool and scan.valid.sum() == 12 and calls == [1]
    assert pickle.loads(pickle.dumps(scan)).valid.sum() == 12
    assert copy.deepcopy(scan) is scan


@pytest.mark.parametrize(
    ("data", "settings", "cause"),
    [
        (np.ones(5), {}, "2D or 3D"),
        (np.ones((2, 2, 2, 2)), {}, "2D or 3D"),
        (np.ones((0, 4)), {}, "2D or 3D"),
        ([[1, 2], [3]], {}, "equal length"),
        (np.array([["a"]]), {}, "numbers"),
        ("scan.mha", {}, "read"),
        (np.broadcast_to(1, (2**13,) * 3), {}, "impossible"),
        (VOLUME, {"signal": "doppler"}, "one of"),
        (VOLUME, {"signal": "iq"}, "complex"),
        (VOLUME * 1j, {"signal": "rf"}, "IQ"),
        (VOLUME, {"spacing": (1, 1)}, "3 positive"),
        (VOLUME, {"spacing": (1, 0, 1)}, "3 positive"),
        (VOLUME, {"spacing": (1, np.nan, 1)}, "3 positive"),
        (VOLUME, {"spacing": "wide"}, "3 positive"),
        (VOLUME, {"depth_axis": 3}, "from -3 to 2"),
        (VOLUME, {"depth_axis": 0, "time_axis": 0}, "both"),
        (VOLUME, {"affine": np.zeros((4, 4))}, "invertible"),
        (VOLUME, {"valid": np.ones((4, 5))}, "shape"),
    ],
)
def test_bad_input_names_the_cause(data, settings, cause):
    with pytest.raises(InputError, match=cause):
        Scan(data, **settings)
