"""How many times each job reads a lazy volume."""

from dataclasses import replace

import dask.array as da
import numpy as np
import pytest

import napari_bayes_us as bus
from napari_bayes_us.reconstruction import blocks


def passes(array, job):
    """The voxels that `job` reads of a lazy `array`, over its size."""
    sizes = []

    def counted(block):
        sizes.append(block.size)
        return block

    job(da.from_array(array, (2, -1, -1)).map_blocks(counted, meta=array[:0, :0, :0]))
    return sum(sizes) / array.size


def skin(signal, slices=16):
    scan, truth = bus.simulate_skin(0, (slices, 64, 96), signal)
    if signal == "display":
        scan.data[..., :16] = 0  # a surround, whose mask is made from the same voxels
    return scan, truth


@pytest.mark.parametrize("signal", ["rf", "display"])
def test_a_scan_that_fits_is_read_once(signal, tmp_path):
    scan, truth = skin(signal)
    jobs = [
        lambda lazy: bus.write(tmp_path / "sharp.ome.zarr", bus.reconstruct(lazy)),
        bus.maps,
        lambda lazy: bus.write(tmp_path / "a.nrrd", lazy),
        lambda lazy: bus.write(tmp_path / "a.ome.zarr", lazy),
    ]
    for job in jobs:
        assert passes(scan.data, lambda data, job=job: job(replace(scan, data=data))) == 1
    # The probe is sought in one slice first.
    assert passes(scan.data, lambda x: bus.measure(truth, 1, replace(scan, data=x))) <= 1 + 2 / 16
    assert passes(truth, lambda labels: bus.measure(labels, 1, scan)) == 1
    assert passes(truth, lambda x: bus.write(tmp_path / "a.seg.nrrd", x, scan=scan)) == 1


@pytest.mark.parametrize("signal", ["rf", "display"])
def test_a_scan_that_does_not_fit_is_sampled_and_then_tiled(signal, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_VOXELS", 2**12)
    scan, _ = skin(signal, 80)

    def reconstruct(data):
        np.asarray(bus.reconstruct(replace(scan, data=data), memory="14MB").mean)

    def maps(data):
        found = bus.maps(replace(scan, data=data), window=0.3, memory="14MB")
        np.testing.assert_array_equal(found["alpha"], bus.maps(scan, window=0.3)["alpha"])

    # The mask, the speckle and the tiles take a pass each. Halos and sampled blocks take the rest,
    # which weighs less in a larger scan.
    assert passes(scan.data, reconstruct) < {"rf": 6, "display": 9}[signal]
    assert passes(scan.data, maps) <= 1 + 18 / 80


@pytest.mark.parametrize("signal", ["rf", "display"])
@pytest.mark.parametrize("memory", [None, "3MB"])
def test_a_segmentation_reads_once_however_many_rounds_it_takes(signal, memory):
    scan, _ = skin(signal, 32)
    options = {"iterations": 23, "burn_in": 2, "chains": 1}

    def segment(data):
        found = bus.segment(replace(scan, data=data), memory=memory, **options)
        assert isinstance(found.labels, da.Array)
        np.testing.assert_array_equal(found.uncertainty, bus.segment(scan, **options).uncertainty)

    assert passes(scan.data, segment) == 1
