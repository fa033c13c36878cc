import numpy as np
import pytest

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.plugin.layers.regions import marks_of, region_of

SHAPE = (4, 40, 60)


@pytest.fixture
def image(viewer):
    return viewer.add_image(np.ones(SHAPE), scale=(2, 0.5, 0.25), translate=(0, 10, 0))


@pytest.mark.parametrize("flat", [False, True])
def test_a_rectangle_is_placed_by_world_coordinates_on_every_slice(viewer, image, flat):
    corners = np.array([[2, 12.4, 4.9], [2, 12.4, 10.1], [2, 20.1, 10.1], [2, 20.1, 4.9]])
    shapes = viewer.add_shapes([corners[:, flat:]], shape_type="rectangle")
    expected = np.zeros(SHAPE, bool)
    expected[:, 5:21, 20:41] = True
    assert np.array_equal(region_of(shapes, image, viewer), expected)


def test_an_ellipse_has_its_area_and_lines_enclose_nothing(viewer):
    image, shapes = viewer.add_image(np.ones((100, 100))), viewer.add_shapes()
    shapes.add_lines([[[0, 0], [99, 99]]])
    with pytest.raises(InputError, match="empty"):
        region_of(shapes, image, viewer)
    shapes.add_ellipses([[[50, 50], [20, 40]]])
    assert region_of(shapes, image, viewer).sum() == pytest.approx(np.pi * 800, rel=0.02)


def test_painting_on_after_the_start_leaves_the_marks_as_they_were(viewer, image):
    layer = viewer.add_labels(np.zeros(SHAPE, np.uint8), scale=image.scale, translate=(0, 10, 0))
    marks = marks_of(layer, image, viewer)
    layer.data[:] = 1
    assert not marks.any()


def test_new_labels_over_two_scans_serve_either_but_a_stray_shape_is_refused(viewer):
    small, _ = viewer.add_image(np.ones((20, 30))), viewer.add_image(np.ones((50, 25)))
    viewer._new_labels()
    viewer.layers[-1].data[3, 4] = 2
    assert np.argwhere(marks_of(viewer.layers[-1], small, viewer)).tolist() == [[3, 4]]
    for shape in ((20, 29), (51, 30), (1, 20, 30)):
        with pytest.raises(InputError, match="New labels"):
            marks_of(viewer.add_labels(np.ones(shape, int)), small, viewer)
