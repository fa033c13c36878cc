import dask.array as da
import numpy as np
import pytest

import napari_bayes_us as bus

TIME = np.arange(1000)
SWELL = 100 + 60 * np.sin(TIME / 70)


@pytest.mark.parametrize("lazy", [False, True])
def test_rf_with_an_offset_gives_its_modulation(lazy):
    rf = np.tile(500 + SWELL * np.cos(0.9 * TIME), (2, 3, 1)).transpose(0, 2, 1)
    scan = bus.Scan(da.from_array(rf, chunks=(1, 300, 2)) if lazy else rf, signal="rf")
    np.testing.assert_allclose(bus.envelope(scan)[1, 60:-60, 2], SWELL[60:-60], rtol=0.03)


def test_saturated_near_field_adds_no_offset():
    rf = 20 * np.cos(0.9 * TIME)
    rf[:40] = 2000 * np.sign(np.sin(TIME[:40] / 5 + 0.1))
    found = bus.envelope(bus.Scan(rf[None], signal="rf", depth_axis=1))
    assert np.median(np.abs(found[0, 400:800] - 20)) < 10
    assert abs(np.mean(found[0, 400:800] * np.cos(0.9 * TIME[400:800]))) < 1


def test_gaps_stay_where_they_are():
    rf = np.cos(0.9 * TIME)[:, None] * np.ones(2)
    rf[500, 0] = np.nan
    np.testing.assert_array_equal(np.isnan(bus.envelope(bus.Scan(rf, signal="rf"))), np.isnan(rf))
