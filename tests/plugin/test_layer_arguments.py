"""The package's functions take napari's layers."""

import numpy as np
import pytest
from napari.layers import Image, Labels, Layer, Shapes

import napari_bayes_us as bus
from napari_bayes_us.core.layers import box_on, marks_on
from napari_bayes_us.plugin.layers.conversion import layers_of

PLACE = {"scale": (15, 20), "units": ("um", "um")}


@pytest.fixture
def case():
    scan, truth = bus.simulate_skin(0, (60, 80))
    return scan, truth, Image(scan.data, **PLACE)


def test_an_image_gives_its_spacing_unless_another_is_given(case):
    scan, _, image = case
    assert bus.Scan(image).spacing == pytest.approx((0.015, 0.02))
    changed = bus.Scan(image, signal="display", spacing=2, depth_axis=1)
    assert (changed.signal, changed.spacing, changed.depth_axis) == ("display", (2, 2), 1)
    assert np.array_equal(changed.data, scan.data) and bus.Scan(Image(scan.data)).spacing is None
    result = bus.segment(image, classes=2, beta=1.0, iterations=10)
    assert result.spacing == pytest.approx((0.015, 0.02))


def test_labels_are_measured_and_written_in_millimetres(case, tmp_path):
    _, truth, image = case
    layer = Labels(truth, features={"index": [1], "name": ["kyste"]}, **PLACE)
    area = pytest.approx((truth == 1).sum() * 0.015 * 0.02)
    assert bus.measure(layer, 1)["area"].value == area
    measured = bus.measure(layer, 1, scan=image)
    assert measured["area"].value == area and np.isfinite(measured["gamma"].value)
    assert bus.measure_lesions(layer, 1)[0].name == "kyste"
    stored = bus.load(bus.write(tmp_path / "a.seg.nrrd", layer))
    assert stored.name(1) == "kyste" and bus.measure(stored, 1)["area"].value == area
    assert bus.read(bus.write(tmp_path / "a.nrrd", image)).spacing == pytest.approx(stored.spacing)


def test_a_results_layer_has_intervals_until_it_is_painted(case):
    scan, truth, _ = case
    lesion = bus.Lesion(scan, truth == 1, 0.95 * (truth == 1))
    layer = Layer.create(*layers_of(lesion, "a")[0])
    assert bus.measure(layer)["area"] == bus.measure(lesion)["area"]
    layer.data[0, 0] = 1
    assert bus.measure(layer)["area"].low is None


def test_marks_and_boxes_are_placed_through_the_viewer(case):
    scan, _, image = case
    dab = Labels(np.ones((2, 2), "u1"), translate=(150, 400), **PLACE)
    assert np.argwhere(marks_on(dab, image)).tolist() == [[10, 20], [10, 21], [11, 20], [11, 21]]
    box = Shapes([np.array([[9.5, 19.5], [39.5, 59.5]]) * (15, 20)], units=PLACE["units"])
    assert box_on(box, image) == np.s_[10:40, 20:60]
    assert marks_on(box, image).sum() == 30 * 40
    with pytest.raises(bus.InputError, match="Image layer"):
        box_on(box, scan)
    with pytest.raises(bus.InputError, match="not a scan"):
        bus.Scan(dab)
    with pytest.raises(bus.InputError, match="takes a lesion"):
        bus.measure(image)


def test_an_outline_from_layers_is_the_one_from_arrays():
    scan, truth = bus.simulate_skin(0, (120, 160))
    rows, columns = np.nonzero(truth == 1)
    corners = np.array([[rows.min(), columns.min()], [rows.max() + 1, columns.max() + 1]])
    marks = np.zeros_like(truth)
    marks[int(rows.mean()), int(columns.mean())] = 1
    image = Image(scan.data, **PLACE)
    box = Shapes([corners - 0.5], **PLACE)
    drawn = bus.outline(image, box=box, scribbles=Labels(marks, **PLACE))
    typed = bus.outline(bus.Scan(image), box=tuple(map(slice, *corners)), scribbles=marks)
    assert drawn.box == typed.box and np.array_equal(drawn.mask, typed.mask)
    assert drawn.spacing == pytest.approx((0.015, 0.02))
