"""Annotate from start to finish: autosave, the list, the planes and scripts."""

from dataclasses import replace
from itertools import combinations

import dask.array as da
import npe2
import numpy as np
import pytest
from hands import LEFT, SHIFT, Hands
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QDockWidget, QFileDialog
from studies import BOX, FIRST, SECOND, dice, ellipse, make_study, picture

import napari_bayes_us as bus
from napari_bayes_us.plugin.docks.segment_list import LOCKED, NAME, SHOWN, SIZE
from napari_bayes_us.plugin.layers import scan_edits
from napari_bayes_us.plugin.planes.pictures import ScanPlanes
from napari_bayes_us.plugin.planes.plane import Plane, letters
from napari_bayes_us.plugin.window import canvas_of, qt_window
from napari_bayes_us.study import single
from napari_bayes_us.study.store import CaseStore

CYST = ellipse((55, 60), (6, 8))
TUMOUR = ellipse((18, 30, 40), (9, 13, 18), (36, 60, 80))


@pytest.fixture
def scan():
    return bus.Scan(picture(0), "display")


def nested(scan):
    return bus.Labels(FIRST, scan, {1: "mass"}, overlaps=[bus.Labels(CYST, scan, {1: "cyst"})])


def by_name(labels):
    return {layer.name(v): (layer.labels == v).squeeze() for layer, v in labels.segments()}


def test_a_scan_comes_back_as_it_was_under_any_name(viewer, scan, tmp_path, user_data, qtbot):
    path = bus.write(tmp_path / "Jane Doe.png", scan)
    dock = bus.annotate(viewer, nested(bus.read(path)))
    image, shown = dock.annotator.image, dock.annotator.segments
    probe = bus.Probe(reversed=True)
    scan_edits.apply(viewer, image, replace(shown.work.scan, spacing=(0.1, 0.2), probe=probe))
    with shown.edit() as work:
        work.set_traits(2, colour=(0.0, 0.5, 1.0), locked=True, hidden=True)
    viewer.layers["Marks"].paint((75, 152), 1)
    store = single.store_for(work.scan)
    qtbot.waitUntil(lambda: store.record()["status"] == "in progress", timeout=60_000)
    viewer.layers.clear()
    for file in user_data.rglob("*"):
        assert "Doe" not in str(file) and (file.is_dir() or b"Doe" not in file.read_bytes())

    bus.annotate(viewer, bus.read(path.rename(tmp_path / "other.png")))
    back = dock.annotator.segments.work
    assert (back.names, back.traits) == (work.names, work.traits)
    assert np.array_equal(back.layers, [FIRST, 2 * CYST]) and viewer.layers["Marks"].data[75, 152]
    assert (back.scan.spacing, back.scan.probe.reversed) == ((0.1, 0.2), True)
    assert viewer.layers["Lesions 2"].scale == pytest.approx((0.1, 0.2))
    assert not bus.annotate(viewer, bus.Scan(picture(1))).segments().values()


def test_a_spacing_given_before_annotate_opened_is_kept(viewer, scan):
    (image,) = bus.show(viewer, scan)
    scan_edits.apply(viewer, image, replace(scan, spacing=0.3))
    bus.annotate(viewer, image)
    viewer.layers.clear()
    assert bus.annotate(viewer, scan).segments().spacing == (0.3, 0.3)


def test_looking_at_a_scan_writes_nothing(viewer, scan, user_data):
    bus.annotate(viewer, scan)
    viewer.layers.clear()
    assert not user_data.exists()


def test_a_failed_autosave_is_said_and_made_good(viewer, scan, monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(CaseStore, "commit", full)
        dock = bus.annotate(viewer, nested(scan))
    assert dock.status.is_error and "NOT SAVED: No space" in dock.status.text
    viewer.layers.clear()
    assert by_name(bus.annotate(viewer, scan).segments()).keys() == {"mass", "cyst"}


def test_nested_segments_survive_a_file_and_join_only_once(viewer, scan, tmp_path, qapp):
    dock = bus.annotate(viewer, nested(scan))
    npe2.PluginManager.instance().discover()
    dock.save(path := tmp_path / "a.seg.nrrd")
    for button in ("Delete", "Delete"):
        dock.panel.buttons[button].native.click()
    assert not dock.segments().values() and "Lesions 2" not in viewer.layers
    for _ in range(2):
        viewer.open(path, plugin="napari-bayes-us")
        qapp.processEvents()
        back = by_name(dock.segments())
        assert list(back) == ["mass", "cyst"] and np.array_equal([*back.values()], [FIRST, CYST])
    dock.panel.list.choose(1)
    dock.panel.buttons["Cut out"].native.click()
    assert np.array_equal(by_name(dock.segments())["mass"], FIRST & ~CYST)


def test_the_list_renames_hides_and_locks(viewer, scan, qapp):
    dock = bus.annotate(viewer, bus.Labels(FIRST + 2 * SECOND, scan, {1: "a", 2: "b"}))
    first, layer = dock.panel.list.tree.topLevelItem(0), viewer.layers["Lesions"]
    assert first.text(SIZE) == f"{FIRST.sum():,} pixels"
    first.setText(NAME, "B")
    assert first.text(NAME) == "a" and dock.status.is_error
    first.setText(NAME, "mass")
    first.setCheckState(SHOWN, Qt.CheckState.Unchecked)
    assert [layer.colormap.map(label)[3] for label in (1, 2)] == [0, 1]
    first.setCheckState(LOCKED, Qt.CheckState.Checked)
    layer.paint((55, 86), 2)
    qapp.processEvents()
    dock.panel.buttons["Grow"].native.click()
    assert "locked" in dock.status.text
    assert np.array_equal(layer.data == 1, FIRST) and layer.data[55, 88] == 2
    for _ in range(4):
        dock.undo_button.native.click()
    assert dock.segments().names[1] == "a" and np.array_equal(layer.data, FIRST + 2 * SECOND)


def test_show_lays_a_result_over_its_scan(viewer, scan):
    (image,) = bus.show(viewer, replace(scan, spacing=(0.1, 0.2)), "a")
    first, *_ = bus.show(viewer, bus.Lesion(scan, FIRST, 0.9 * FIRST))
    assert first.name == "a lesion" and np.array_equal(first.scale, image.scale)
    with pytest.raises(bus.InputError, match="Wrap an array"):
        bus.show(viewer, FIRST)


def test_letters_name_the_side_that_each_axis_points_to(scan):
    import nibabel

    lps = np.array([[0, 0, -2, 0], [3, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1.0]])
    volume = bus.Scan(np.ones((5, 6, 7)), "envelope", affine=lps)
    codes = nibabel.aff2axcodes(np.diag([-1, -1, 1, 1]) @ lps)
    assert tuple(letters(volume, axis)[1] for axis in range(3)) == codes
    assert letters(replace(volume, affine=None), 0) == ("", "")


def test_a_lazy_volume_is_read_only_where_a_plane_cuts_it(viewer, idle):
    read = set()

    def chunk(block_id):
        read.add(block_id)
        return np.full((128,) * 3, block_id[1], np.uint8)

    data = da.map_blocks(chunk, chunks=[(128,) * 4] * 3, meta=np.zeros((0, 0, 0), np.uint8))
    planes = ScanPlanes(viewer.add_image(data, contrast_limits=(0, 3)), lambda: None)
    read.clear()
    place = Plane(0, 2), np.array([0, 400, 0])
    assert planes.picture(*place) is None
    idle()
    assert (planes.picture(*place).colours == 255).all() and {at[1] for at in read} == {3}


@pytest.mark.window
def test_a_newcomer_does_a_volume_in_one_dock(
    window, open_dock, idle, tmp_path, monkeypatch, qtbot
):
    affine = np.diag([0.2, 0.1, 0.1, 1])[[2, 1, 0, 3]]
    path = bus.write(tmp_path / "a.nii.gz", bus.Scan(picture(1, TUMOUR), "display", affine=affine))
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(path), ""))
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda _, __, usual, ___: (usual, ""))
    dock, hands = open_dock("Annotate"), Hands(window)
    hands.click(dock.start_page.scan_button)
    qtbot.wait(200)
    guides, panel = dock.views.guides, dock.views.panel
    assert (guides.placement().point(9, 70) - hands.place_of((9, 70))).manhattanLength() < 1.5
    hands.point_at((31, 42), SHIFT)
    assert guides.subject.voxel.tolist() == [17, 31, 42]

    hands.box((slice(12, 49), slice(16, 65)))
    hands.side = panel.sides[0]
    hands.press("R")
    hands.box((slice(5, 32), slice(16, 65)))
    assert dock.annotator.draft.box == (slice(5, 32), slice(12, 49), slice(16, 65))
    idle()
    assert dock.annotator.lesion.mask[18, 30, 53]
    hands.press("X")
    hands.drag((16, 53), (20, 53))
    hands.press("Return")
    mask = dock.segments().labels > 0
    assert not mask[18, 30, 53] and dice(mask, TUMOUR) > 0.7
    size = dock.panel.list.tree.topLevelItem(0).text(SIZE)
    assert float(size.removesuffix(" mm³")) == pytest.approx(mask.sum() * 0.002, rel=0.01)
    hands.press("Ctrl+S")
    assert np.array_equal(bus.load(tmp_path / "a.seg.nrrd").labels, mask)

    qtbot.waitUntil(lambda: len(panel.space.surfaces) == 1, timeout=60_000)
    centre = panel.space.surfaces[0].vertices.mean(axis=0)
    assert centre == pytest.approx((4, 3, 3.6), abs=0.4)
    shot = panel.sides[1].grab().toImage()
    inside, outside = (
        shot.pixelColor(panel.sides[1].placement().point(*at).toPoint())
        for at in [(26, 15), (8, 8)]
    )
    assert inside.red() > inside.blue() + 30 and outside.red() == outside.blue()
    guides.repaint()
    assert {"lesion", "The next outline is “lesion”", *"RLAP"} == {
        text for text, _ in guides.captions
    }
    assert not any(a.intersects(b) for (_, a), (_, b) in combinations(guides.captions, 2))

    QTest.mouseClick(panel.sides[1].enlarge_button, LEFT)
    qtbot.wait(20)
    assert window.dims.displayed == (1, 0) and panel.sides[0].plane == (1, 2)
    hands.point_at((2, 2), SHIFT)
    tree = dock.panel.list.tree
    QTest.mouseClick(tree.viewport(), LEFT, pos=QPoint(60, 5))
    assert mask[tuple(guides.subject.voxel)]
    assert window.window.geometry()[2:] == (1366, 768)

    # The views come and go with the scan and the dock, in the middle of their work.
    for leave in (window.layers.clear, dock.native.parentWidget().destroyOnClose):
        dock.panel.buttons["Grow"].native.click()
        grown = dock.segments().labels
        qtbot.wait(210)
        leave()
        window.layers.clear()
        dock = bus.annotate(window, bus.read(path))
        assert dock.views.shows_planes and np.array_equal(dock.segments().labels, grown)


@pytest.mark.window
def test_a_dropped_study_opens_in_tabs_and_a_part_nests(window, open_dock, tmp_path, qtbot):
    study = make_study(tmp_path / "scans")
    bus.write(study / "scan 1_mask.png", FIRST)
    window.open(study, plugin="napari-bayes-us")
    qtbot.wait(20)
    dock, hands, main = open_dock("Annotate"), Hands(window), qt_window(window)
    assert isinstance(frame := dock.native.parentWidget(), QDockWidget)
    assert len(main.tabifiedDockWidgets(frame)) == 1 and not frame.visibleRegion().isEmpty()
    assert canvas_of(window) is hands.canvas.native  # napari's private names are still there
    hands.box(BOX)
    hands.press("Return")
    dock.label_name.native.setCurrentText("cyst")
    window.layers["Marks"].data[CYST] = 1
    hands.box((slice(45, 66), slice(48, 73)))
    hands.press("Return")
    hands.click(dock.case_bar[0][1][2])
    worklist = bus.Worklist(study)
    parts = by_name(worklist.load(worklist[0]).mask())
    assert window.layers[0].name == "scan 2.png" and (parts["lesion"] & parts["cyst"])[CYST].all()
