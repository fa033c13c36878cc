import json
import runpy
import shutil
from dataclasses import fields, is_dataclass, replace
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import yaozarrs
import zarr

import napari_bayes_us as bus
from napari_bayes_us.core.labels import Labels
from napari_bayes_us.io.analysis import FORMAT_VERSION
from napari_bayes_us.io.files import open_any

STORED = Path(__file__).with_name("stored")
KINDS = ["scan", "mask", "segmentation", "lesion", "reconstruction"]
DERIVED = {
    "make_probabilities": ["probabilities"],
    "details": ["std", "std_error", "residual", "log_evidence", "resolution"],
    "source": [],
}


@pytest.fixture(scope="module")
def things():
    return runpy.run_path(str(STORED / "make.py"))["things"]()


def assert_same(ours, theirs):
    """Every field, so that one added to a result fails here until it is stored."""
    if is_dataclass(theirs):
        assert type(ours) is type(theirs)
        for field in fields(theirs):
            for name in DERIVED.get(field.name, [field.name]):
                assert_same(getattr(ours, name), getattr(theirs, name))
    elif isinstance(theirs, tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_equal(ours, theirs)


@pytest.mark.parametrize("kind", KINDS)
def test_a_result_reopens_whole_and_valid(tmp_path, things, kind):
    path = bus.write(tmp_path / "a.ome.zarr", things[kind])
    yaozarrs.validate_zarr_store(str(path))
    assert_same(bus.load(path), things[kind])
    np.testing.assert_array_equal(
        bus.read(path).data, getattr(things[kind], "scan", things[kind]).data
    )
    bus.write(path, bus.load(path))
    assert_same(bus.load(path), things[kind])


@pytest.mark.parametrize("settings", [{}, {"spacing": (None, 1, 2)}, {"time_axis": 2}])
def test_volumes_and_cine_loops_are_valid(tmp_path, things, speckle, settings):
    scan = bus.Scan(speckle(), **settings)
    chances = np.full((2, *scan.shape), 0.5, "f4")
    result = replace(
        things["segmentation"], scan=scan, labels=np.ones(scan.shape, "u1"), scribbles=None,
        make_probabilities=lambda: chances, rhat={"alpha": np.nan, "gamma": np.inf},
    )  # fmt: skip
    path = bus.write(tmp_path / "a.ome.zarr", result)
    for group in (path, path / "probabilities"):
        yaozarrs.validate_zarr_store(str(group))
    json.loads((path / "zarr.json").read_text(), parse_constant=pytest.fail)
    assert_same(bus.load(path), result)


def test_a_lazy_analysis_is_saved_over_itself(tmp_path, things, everything_is_large):
    path = bus.write(tmp_path / "a.ome.zarr", things["segmentation"])
    opened = bus.load(path)
    assert isinstance(opened.labels, da.Array) and isinstance(opened.probabilities, da.Array)
    bus.write(path, replace(opened, labels=opened.labels.rechunk(7)))
    for result in (opened, bus.load(path)):
        np.testing.assert_array_equal(result.labels, things["segmentation"].labels)
        np.testing.assert_array_equal(result.scan.data, things["segmentation"].scan.data)


def test_arrays_that_share_a_graph_are_computed_once(tmp_path, things):
    result, calls = things["segmentation"], []
    chances = da.from_array(result.probabilities, (2, (11, 10, 11), 40))
    chances = chances.map_blocks(lambda block: calls.append(1) or block, meta=np.empty(0, "f4"))
    labels = chances.argmax(axis=0).astype("u1") + 1
    lazy = replace(result, labels=labels, make_probabilities=lambda: chances)
    stored = bus.load(bus.write(tmp_path / "a.ome.zarr", lazy))
    assert len(calls) == 3
    np.testing.assert_array_equal(stored.labels, result.probabilities.argmax(axis=0) + 1)


def test_no_path_is_stored_and_a_newer_format_is_refused(tmp_path, things):
    result = things["segmentation"]
    result = replace(result, options=replace(result.options, checkpoint="/home/Zzyzx"))
    path = bus.write(tmp_path / "a.ome.zarr", result)
    assert "Zzyzx" not in (path / "zarr.json").read_text()
    root = zarr.open_group(path)
    root.attrs["bayes_us"] = root.attrs["bayes_us"] | {"version": FORMAT_VERSION + 1}
    with pytest.raises(bus.InputError, match="Upgrade"):
        bus.load(path)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_stores_of_every_released_format_open_whole(tmp_path, version):
    shutil.unpack_archive(STORED / f"version{version}.zip", tmp_path)
    scan, mask, tissues, lesion, image = (bus.load(tmp_path / f"{k}.ome.zarr") for k in KINDS)
    square = np.zeros((32, 40), bool)
    square[10:22, 14:26] = True
    for grid in (scan, mask.scan, tissues.scan, lesion.scan, image.scan):
        np.testing.assert_allclose(grid.affine @ (0, 1, 1, 1), (7.22, 8.04, 9, 1))
        assert grid.spacing == pytest.approx((0.1, 0.2)) and grid.valid.sum() == 32 * 39
    np.testing.assert_array_equal(scan.data, 1j * mask.scan.data)

    assert isinstance(mask, Labels) and np.array_equal(mask.labels, square)
    assert (mask.names, mask.colours) == ({1: "lésion"}, {1: (1, 0, 0.5)})
    assert mask.overlaps[0].names == {1: "edge"} and mask.overlaps[0].labels.trace() == 32

    assert ((tissues.labels == 1) == square).mean() > 0.95 and tissues.scribbles.sum() == 4
    np.testing.assert_allclose(tissues.probabilities.sum(axis=0), tissues.labels > 0, atol=1e-6)
    assert tissues.draws["gamma"].shape == (2, 10, 2) and (tissues.draws["beta"] == 1).all()
    assert tissues.options.seed == 7 and "20 iterations" in tissues.summary()
    assert [row["voxels"] for row in tissues.table()] == np.bincount(tissues.labels.flat)[
        1:
    ].tolist()

    assert (lesion.mask == square).mean() > 0.95 and lesion.probability[15, 20] > 0.9
    assert lesion.box == (slice(7, 25), slice(11, 29)) and lesion.scribbles.sum() == 4
    assert lesion.notes == ("Check it.",)
    area = bus.measure(lesion)["area"]
    assert area.low <= area.value <= area.high and area.value == pytest.approx(2.88, rel=0.3)

    assert image.mean[square].mean() < image.mean[~square].mean() / 3
    assert image.std.shape == image.residual.shape == square.shape and image.noise_variance > 0
    assert "mm wide" in image.summary()


@pytest.mark.parametrize("kind", KINDS)
def test_a_store_with_a_lost_or_cut_chunk_is_refused(tmp_path, kind):
    shutil.unpack_archive(STORED / "version1.zip", tmp_path)
    path = tmp_path / f"{kind}.ome.zarr"
    chunks = sorted(file for file in path.glob("**/c/**/*") if file.is_file())
    for chunk in (chunks[0], chunks[-1]):
        whole = chunk.read_bytes()
        for spoil in (chunk.unlink, partial(chunk.write_bytes, whole[:-1])):
            spoil()
            for opening in (bus.load, bus.read, lambda store: bus.read(store / "0")):
                with pytest.raises(bus.InputError, match="incomplete"):
                    opening(path)
        chunk.write_bytes(whole)


def test_blank_chunks_are_not_taken_for_lost_ones(tmp_path):
    blank = da.zeros((4, 8, 8), dtype="u1", chunks=(1, 8, 8))
    assert not bus.load(bus.write(tmp_path / "ours.zarr", blank)).labels.any()
    zarr.create_array(tmp_path / "theirs.zarr", shape=(4, 8, 8), chunks=(1, 8, 8), dtype="f4")[
        0
    ] = 1
    assert bus.read(tmp_path / "theirs.zarr").data.sum() == 64


def test_saving_over_the_source_drops_neither_layers_nor_a_scan(tmp_path, things):
    painted = {"painted": Labels(things["mask"].labels)}
    path = bus.write(tmp_path / "a.ome.zarr", things["lesion"], layers=painted)
    bus.write(path, bus.load(path))
    np.testing.assert_array_equal(open_any(path).layers["painted"], painted["painted"])
    path = bus.write(tmp_path / "scan.ome.zarr", things["lesion"].scan)
    with pytest.raises(bus.InputError, match="never replaced"):
        bus.write(path, bus.read(path), layers=painted)


def test_results_in_other_formats(tmp_path, things):
    tissues, lesion, image = (things[kind] for kind in KINDS[2:])
    np.testing.assert_array_equal(
        bus.load(bus.write(tmp_path / "a.seg.nrrd", tissues)), tissues.labels
    )
    np.testing.assert_array_equal(bus.load(bus.write(tmp_path / "a.png", lesion)), lesion.mask)
    np.testing.assert_array_equal(bus.read(bus.write(tmp_path / "a.mha", image)).data, image.mean)
    assert bus.write(tmp_path / "a.csv", tissues).read_text().startswith("class,voxels,")
    for thing in (lesion, bus.measure(lesion)):
        text = bus.write(tmp_path / "a.csv", thing).read_text("utf-8-sig")
        assert f"area,{bus.measure(lesion)['area'].value}," in text
    assert "1,lésion,area,2.88" in bus.write(tmp_path / "a.csv", things["mask"]).read_text("utf-8")
