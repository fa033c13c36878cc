import re

import numpy as np
import pytest
from studies import BOX, FIRST, SECOND, SECOND_BOX, dice, ellipse, picture

import napari_bayes_us as bus
from napari_bayes_us.plugin.annotate_widget import AnnotateWidget
from napari_bayes_us.plugin.layers.conversion import names_in


class User:
    """Edits the layers as napari's tools do, without a window."""

    def __init__(self, viewer, settle):
        self.viewer, self.settle = viewer, settle
        self.dock = AnnotateWidget(viewer)
        settle()

    def __getattr__(self, name):
        return self.viewer.layers[name.capitalize()]

    def draw(self, box, *at):
        (top, bottom), (left, right) = ((side.start - 0.5, side.stop - 0.5) for side in box)
        corners = [(top, left), (top, right), (bottom, right), (bottom, left)]
        self.box.add_rectangles([[(*at, *corner) for corner in corners]])
        self.settle()

    def dab(self, point, value):
        self.marks.paint(point, value)
        self.settle()

    def press(self, button, name=None):
        if name is not None:
            self.dock.label_name.native.setCurrentText(name)
        getattr(self.dock, f"{button}_button").native.click()
        self.settle()


@pytest.fixture
def settle(qapp, idle):
    return lambda: (qapp.processEvents(), idle())


@pytest.fixture
def user(viewer, settle):
    viewer.add_image(picture(0), name="scan", scale=(0.1, 0.2), translate=(3, 5), units="mm")
    return User(viewer, settle)


def test_the_outline_is_that_of_the_function_and_follows_each_stroke(user):
    user.draw(BOX)
    assert user.dock.annotator.draft.box == BOX and user.dock.annotator.layers.tool == "lesion"
    assert dice(user.outline.data > 0, FIRST) > 0.8 and "mm²" in user.dock.status.text
    user.dab((55, 82), 2)
    lesion = user.dock.annotator.lesion
    assert not user.outline.data[55, 82]
    assert np.array_equal(user.outline.data, bus.outline(lesion.scan, BOX, user.marks.data).mask)


def test_accept_spares_other_labels_and_is_one_undo_step(user):
    user.lesions.data[50:60, :60] = 4
    before = user.lesions.data.copy()
    user.draw(BOX)
    outlined = user.outline.data > 0
    user.press("accept", "mass")
    assert np.array_equal(user.lesions.data, np.where(before, 4, 5 * outlined))
    assert names_in(user.lesions) == {5: "mass"} and "neighbours" in user.dock.status.text
    assert not user.box.nshapes and not user.outline.data.any()
    user.press("undo")
    assert np.array_equal(user.lesions.data, before)


def test_a_name_keeps_its_label(user):
    for box, name in [(BOX, "mass"), (SECOND_BOX, " Mass ")]:
        user.draw(box)
        user.press("accept", name)
    assert dice(user.lesions.data == 1, FIRST | SECOND) > 0.8
    assert names_in(user.lesions) == {1: "mass"}


def test_undo_and_redo_retrace_any_sequence(user):
    def state():
        draft = user.dock.annotator.draft
        return user.lesions.data.tobytes(), user.marks.data.tobytes(), draft.box, user.box.nshapes

    rng, states = np.random.default_rng(0), [state()]
    moves = [
        lambda: user.draw([BOX, SECOND_BOX][rng.integers(2)]),
        lambda: user.dab(rng.integers(100, size=2), 2),
        lambda: (user.lesions.paint(rng.integers(100, size=2), 9), user.settle()),
        lambda: user.press("accept", "abc"[rng.integers(3)]),
        lambda: user.press("discard"),
    ]
    for move in [0, 3, *rng.integers(len(moves), size=20)]:
        moves[move]()
        states += [state()] if state() != states[-1] else []
    assert len(states) > 10
    for button, expected in [("undo", states[-2::-1]), ("redo", states[1:])]:
        for each in expected:
            user.press(button)
            assert state() == each


def test_accept_straight_after_a_stroke_includes_that_stroke(user):
    user.draw(BOX)
    user.marks.paint((55, 82), 2)
    user.dock.accept()
    assert user.lesions.data[55, 60] and not user.lesions.data[55, 82]


def test_a_reopened_lesion_is_replaced_or_deleted_and_its_neighbour_stays(user):
    user.lesions.data[SECOND] = 1
    user.draw(BOX)
    user.press("accept", "mass")
    user.viewer.cursor.position = user.lesions.data_to_world((50, 20))
    user.press("reopen", "other")
    assert user.dock.annotator.draft.box == BOX
    user.dab((55, 82), 2)
    user.press("accept")
    assert (user.lesions.data[55, 60], user.lesions.data[55, 82]) == (2, 0)
    user.press("reopen")
    user.press("delete")
    assert np.array_equal(user.lesions.data, SECOND)

    user.press("reopen")  # a painted mask is a start too
    assert dice(user.outline.data > 0, SECOND) > 0.8


@pytest.mark.parametrize(
    ("box", "mark", "message"),
    [
        ((slice(-50, -10), slice(0, 40)), None, "outside the image"),
        ((slice(30, 31), slice(20, 80)), None, "no area"),
        (BOX, (100, 180), "contradict"),
    ],
)
def test_bad_prompts_are_explained(user, box, mark, message):
    user.draw(box)
    if mark:
        user.dab(mark, 1)
    assert message in user.dock.status.text and user.dock.status.is_error
    user.press("accept")
    assert not user.outline.data.any() and not user.lesions.data.any()


def test_a_box_with_no_lesion_is_explained(viewer, settle):
    viewer.add_image(picture(0, np.zeros_like(FIRST)))
    user = User(viewer, settle)
    user.draw(BOX)
    assert re.search("no lesion|hardly stands out", user.dock.status.text, re.IGNORECASE)


def test_a_volume_from_one_slice_with_its_least_certain_slice(viewer, settle):
    truth = ellipse((6, 30, 40), (4, 13, 18), (12, 60, 80))
    viewer.add_image(picture(1, truth), scale=(0.3, 0.1, 0.1), units="mm", rgb=False)
    user = User(viewer, settle)
    user.draw((slice(10, 50), slice(14, 66)), 6)
    viewer.dims.set_current_step(0, 6)
    assert user.box.get_value((6, 30, 40))[0] == 0  # the box shows on its own slice
    user.dab((6, 30, 40), 1)
    assert dice(user.outline.data > 0, truth) > 0.8
    chance = user.dock.annotator.lesion.probability
    doubts = {z: np.minimum(p, 1 - p).sum() for z, p in enumerate(chance) if z != 6}
    user.press("doubt")
    assert viewer.dims.current_step[0] == max(doubts, key=doubts.get)


def test_each_scan_keeps_its_own_labels_and_draft(user):
    first, labels = user.viewer.layers["scan"], user.lesions
    user.draw(BOX)
    user.viewer.add_image(picture(1), scale=(0.1, 0.2), translate=(3, 5), units="mm")
    user.dock.use_tool("box")
    user.draw(SECOND_BOX)
    user.press("accept")
    assert not labels.data.any()
    user.dock.image.value = first
    user.settle()
    assert (
        user.dock.annotator.segments.layers == [labels] and dice(user.outline.data > 0, FIRST) > 0.8
    )


@pytest.mark.parametrize("name", ["scan", "Lesions", "Marks", "Box", "Outline"])
def test_deleting_a_layer_mid_run_ends_cleanly(user, name):
    user.draw(BOX)
    user.dock.annotator.refine()
    user.viewer.layers.remove(name)
    user.settle()
    assert {layer.name for layer in user.viewer.layers} == {"scan", "Lesions"} - {name}
    user.dock.tools["box"].native.click()
    assert len(user.viewer.layers) == (1 if name == "scan" else 5)


def test_closing_the_dock_gives_the_keys_back_and_keeps_the_draft(user):
    user.draw(BOX)
    user.dock.native_parent_changed.emit(None)
    assert not any(user.viewer.keymap.values()) and not any(user.lesions.keymap.values())
    assert len(user.viewer.layers) == 2
    assert dice(User(user.viewer, user.settle).outline.data > 0, FIRST) > 0.8


def test_a_closed_dock_ignores_new_scans(user):
    user.dock.native_parent_changed.emit(None)
    user.viewer.layers.clear()
    user.viewer.add_image(picture(1))
    user.dock.reset_choices()  # as napari does, even after the dock has closed
    user.settle()
    assert len(user.viewer.layers) == 1


@pytest.mark.parametrize("by_undo", [False, True])
def test_a_reopened_lesion_comes_back_under_its_own_name(user, by_undo):
    user.draw(BOX)
    user.press("accept", "cyst")
    user.press("reopen")
    if by_undo:
        user.press("discard", "mass")
        user.press("undo")
    else:
        user.dock.end()
        user.dock.label_name.native.setCurrentText("mass")
        user.dock.start(user.viewer.layers["scan"])
    user.press("accept")
    assert names_in(user.lesions) == {1: "cyst"}
