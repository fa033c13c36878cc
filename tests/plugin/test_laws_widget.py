import numpy as np
import pytest

from napari_bayes_us.plugin.laws_widget import LawsWidget

PATIENCE = 120


def two_tissues(viewer):
    """Weibull echoes under label 1, and Nakagami echoes under label 2."""
    rng = np.random.default_rng(0)
    halves = rng.weibull(1.1, (100, 200)), np.sqrt(rng.gamma(3, 5, (100, 200)))
    viewer.add_image(np.vstack(halves), name="scan")
    return viewer.add_labels(np.repeat([1, 2], 100 * 200).reshape(200, 200))


def test_each_label_gets_the_law_that_made_it(viewer):
    labels, dock = two_tissues(viewer), LawsWidget(viewer)
    dock.region.value = labels
    for label, title in ((1, "Weibull"), (2, "Nakagami")):
        dock.form.set_values(label=label)
        dock.strip.run().result(PATIENCE)
        assert dock.table.item(0, 0).text() == title
        assert dock.segment_button.text == f"Segment with {title}"
    assert dock.figure.canvas.figure.axes[1].get_yscale() == "log"


def test_an_absent_label_is_explained_and_leaves_no_old_ranking(viewer, idle):
    labels, dock = two_tissues(viewer), LawsWidget(viewer)
    dock.region.value = labels
    dock.strip.run().result(PATIENCE)
    dock.form.set_values(label=9)
    dock.strip.run()
    idle()
    assert dock.strip.status.is_error
    assert "region" in dock.strip.status.text
    assert dock.comparison is None


@pytest.mark.window
def test_the_selected_law_goes_on_to_segmentation(window, open_dock):
    two_tissues(window)
    dock = open_dock("Compare echo laws")
    dock.strip.run().result(PATIENCE)
    dock.table.selectRow(2)
    dock.segment_button.native.click()
    job = open_dock("Segmentation with estimated β").strip.job
    assert job.result(PATIENCE).options.law == dock.comparison[2].law
