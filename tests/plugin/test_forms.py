import gc
import threading
import weakref
from dataclasses import asdict

import numpy as np
import pytest
from napari.layers import Image
from qtpy.QtWidgets import QWidget

from napari_bayes_us.core.errors import InputError
from napari_bayes_us.plugin.docks.forms import Dock
from napari_bayes_us.plugin.docks.options_form import OptionsForm
from napari_bayes_us.plugin.docks.parts import Fold, LayerPicker, RunStrip
from napari_bayes_us.plugin.jobs import Job
from napari_bayes_us.segmentation.options import SegmentOptions


class Waiting(Dock):
    def __init__(self, napari_viewer):
        super().__init__(napari_viewer)
        self.release = threading.Event()
        self.image = LayerPicker(self, Image, "Scan", "The scan.")
        self.form = OptionsForm(SegmentOptions)
        self.strip = RunStrip(self, self._job, "Wait.")
        self.more = Fold("More settings", self.form.advanced)
        self.extend([self.image, *self.form.basic, self.more, self.strip])

    def _job(self):
        return Job(lambda: self.release.wait(60)).end_with(self.viewer, self.image.chosen())


def test_a_form_starts_at_the_defaults_and_holds_words_numbers_and_blanks():
    form = OptionsForm(SegmentOptions)
    assert form.values() == asdict(SegmentOptions())
    assert form.controls["burn_in"].native.text() == "automatic"
    changed = {"classes": "auto", "beta": 0.7, "burn_in": 0, "memory": "2GB", "law": "weibull"}
    form.set_values(**changed)
    assert form.values() == asdict(SegmentOptions(**changed))
    form.controls["dynamic_range"].value = "loud"
    with pytest.raises(InputError, match=r"Dynamic range.*from 10 to 150"):
        form.values()


def test_a_picker_keeps_its_layer_through_renames_and_additions(viewer):
    dock = Waiting(viewer)
    first, second = (viewer.add_image(np.ones((4, 4))) for _ in range(2))
    viewer.add_labels(np.ones((4, 4), int))
    assert dock.image.choices == (first, second)
    dock.image.value = second
    changes = []
    dock.image.changed.connect(changes.append)
    second.name = "renamed"
    third = viewer.add_image(np.ones((4, 4)))
    assert (dock.image.value, dock.image.current_choice, changes) == (second, "renamed", [])
    viewer.layers.remove(second)
    assert changes == [first]
    assert set(dock.image.choices) == {first, third}


def test_the_strip_shows_refused_input_and_works_afterwards(viewer):
    dock = Waiting(viewer)
    dock.strip.run_button.native.click()
    assert dock.strip.status.is_error
    assert "Choose a layer" in dock.strip.status.text
    viewer.add_image(np.ones((4, 4)))
    dock.strip.run_button.native.click()
    assert dock.strip.stop_button.enabled
    dock.release.set()
    assert dock.strip.job.result(60)
    assert (dock.strip.status.text, dock.strip.run_button.enabled) == ("", True)


@pytest.mark.window
def test_closing_the_dock_ends_its_job_and_its_listeners(window, qtbot):
    window.add_image(np.ones((4, 4)))
    dock = Waiting(window)
    frame = window.window.add_dock_widget(dock)
    dock.more.opened.native.click()
    qtbot.waitUntil(lambda: dock.form.controls["seed"].visible)
    assert dock.native.minimumSizeHint().height() < 200
    heard = []
    dock.listen(window.layers.events.inserted, lambda event: heard.append(event))
    job = dock.strip.run()
    frame.destroyOnClose()
    assert not job.running
    dock.release.set()
    window.add_image(np.ones((4, 4)))
    assert not heard


def test_a_closed_dock_holds_no_layer_and_reopens_on_its_choice(viewer):
    dock, frame = Dock(viewer), QWidget()
    picker = LayerPicker(dock, Image, "Scan", "")
    dock.append(picker)
    dock.native.setParent(frame)
    other = weakref.ref(viewer.add_image(np.eye(3)))
    chosen = picker.value = viewer.add_image(np.eye(4))
    viewer.add_image(np.eye(5))
    dock.native.setParent(None)
    viewer.layers.remove(other())
    gc.collect()
    assert other() is None
    viewer.layers.reverse()
    dock.native.setParent(frame)
    assert picker.chosen() is chosen
