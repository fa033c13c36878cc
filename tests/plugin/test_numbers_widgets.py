import numpy as np
import pytest

import napari_bayes_us as bus
from napari_bayes_us.plugin.compare_widget import CompareWidget
from napari_bayes_us.plugin.maps_widget import MapsWidget
from napari_bayes_us.plugin.measure_widget import MeasureWidget
from napari_bayes_us.plugin.reader import read_layers
from napari_bayes_us.plugin.writer import write_layers

PATIENCE = 120


def disc(radius):
    return (np.hypot(*np.ogrid[-32:32, -32:32]) < radius).astype(np.uint8)


def test_the_maps_dock_shows_one_map_at_a_time_and_reuses_its_layers(viewer):
    scan, truth = bus.simulate_skin(0, (90, 120))
    image = viewer.add_image(scan.data, name="skin", scale=scan.spacing)
    dock = MapsWidget(viewer)
    dock.borders.value = viewer.add_labels(truth, scale=scan.spacing)
    for window in (0.5, 0.8):
        dock.form.set_values(window=window)
        dock.strip.run().result(PATIENCE)
    assert len(viewer.layers) == 4
    alpha, expected = viewer.layers["skin α"], bus.maps(scan, truth, window=0.8)["alpha"]
    np.testing.assert_array_equal(alpha.data, expected.values)
    np.testing.assert_array_equal(viewer.layers["skin α doubt"].data, expected.std / alpha.data)
    assert alpha.colorbar.visible and tuple(alpha.scale) == tuple(image.scale)
    dock.quantity.value = "nakagami_m"
    shown = [layer.name for layer in viewer.layers[2:] if layer.visible]
    assert shown == ["skin Nakagami m", "skin Nakagami m doubt"]
    assert list(dock.image.choices) == [image]


@pytest.mark.parametrize(("name", "layers"), [("m.ome.zarr", 3), ("m.nrrd", 2)])
def test_map_layers_are_saved_and_opened_as_maps(viewer, tmp_path, name, layers):
    image = viewer.add_image(bus.simulate_skin(0, (90, 120))[0].data, name="skin")
    dock = MapsWidget(viewer)
    dock.strip.run().result(PATIENCE)
    write_layers(path := str(tmp_path / name), [x.as_layer_data_tuple() for x in viewer.layers])
    np.testing.assert_array_equal(bus.load(path)["gamma"].std, dock.maps["gamma"].std)
    opened = read_layers(path)
    assert len(opened) == layers and opened[-2][1]["name"] == "m α"
    dock.quantity.value = "gamma"
    assert bus.load(bus.write(tmp_path / "g.tif", viewer.layers[1])).unit == "scan units"
    viewer.add_labels(np.ones(image.data.shape, np.uint8))
    write_layers(
        path := str(tmp_path / "all.zarr"), [x.as_layer_data_tuple() for x in viewer.layers]
    )
    assert len(read_layers(path)) == 4


def test_two_layers_are_compared_and_get_a_consensus(viewer):
    viewer.add_image(np.random.default_rng(0).rayleigh(size=(64, 64)), scale=(0.5, 0.5))
    for radius in (10, 20):
        viewer.add_labels(disc(radius), scale=(0.5, 0.5))
    dock = CompareWidget(viewer)
    dock.strip.run().result(PATIENCE)
    assert dock.table.cells[1][:2] == ["Label 1", "0.39"]
    assert dock.comparison[1].mean_distance == pytest.approx(5, abs=0.2)
    dock.consensus_button.clicked.emit(False)
    dock.strip.job.result(PATIENCE)
    consensus = viewer.layers["consensus"]
    assert consensus.data.sum() == pytest.approx(np.pi * 15**2, rel=0.03)
    assert tuple(consensus.scale) == (0.5, 0.5)


def test_the_worst_case_of_a_study_opens_side_by_side(viewer, tmp_path):
    dock = CompareWidget(viewer)
    dock.kind.value = "two studies"
    assert dock.strip.run() is None and "Choose" in dock.strip.status.text
    for folder, name, radii in zip(dock.folders, "ab", ((8, 12, 20), (9, 20, 21)), strict=True):
        (tmp_path / name).mkdir()
        folder.value = tmp_path / name
        for number, radius in enumerate(radii):
            bus.write(tmp_path / name / f"{number}.png", disc(radius))
    dock.strip.run().result(PATIENCE)
    assert [row[0] for row in dock.table.cells[1:]] == ["1", "0", "2"]
    for row, radii in ((1, (8, 9)), (0, (12, 20))):
        dock.table.selectRow(row)
        dock.open_button.clicked.emit(False)
        dock.strip.job.result(PATIENCE)
        shown = [layer.data.sum() for layer in dock.pair_viewer.layers]
        assert shown == [disc(radius).sum() for radius in radii]
    assert dock.pair_viewer.canvas.grid.enabled and not viewer.layers


def test_the_measure_dock_plots_a_loops_area_against_time(viewer, tmp_path):
    from napari_bayes_us.plugin.layers.conversion import layers_of

    loop = np.stack([disc(radius) for radius in (10, 20, 15)])
    scan = bus.Scan(np.random.default_rng(0).rayleigh(size=loop.shape), time_axis=0)
    data, keywords, _ = layers_of(scan, "loop")[0]
    viewer.add_image(data, **keywords)
    viewer.add_labels(loop)
    dock = MeasureWidget(viewer)
    dock.strip.run().result(PATIENCE)
    np.testing.assert_array_equal(dock.areas.lines[-1].y, loop.sum(axis=(1, 2)))
    dock.save(tmp_path / "areas.csv", frames=True)
    assert len((tmp_path / "areas.csv").read_bytes().splitlines()) == 4
