"""Annotate from start to finish: autosave, the list, the planes and scripts."""

import shutil
import tracemalloc
from dataclasses import replace
from itertools import combinations

import dask.array as da
import imageio.v3 as iio
import npe2
import numpy as np
import pytest
from hands import LEFT, SHIFT, Hands
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QDockWidget, QFileDialog
from scipy import ndimage
from studies import BOX, FIRST, SECOND, dice, ellipse, make_study, picture

import napari_bayes_us as bus
from napari_bayes_us.core.boxes import bounds, grown
from napari_bayes_us.core.sparse import Sparse
from napari_bayes_us.plugin.docks.segment_list import LOCKED, NAME, SHOWN, SIZE
from napari_bayes_us.plugin.layers import scan_edits
from napari_bayes_us.plugin.layers.conversion import scan_of
from napari_bayes_us.plugin.planes.pictures import ScanPlanes
from napari_bayes_us.plugin.planes.plane import Plane, letters
from napari_bayes_us.plugin.window import canvas_of, qt_window
from napari_bayes_us.plugin.worklist_widget import WorklistWidget
from napari_bayes_us.speckle.field_of_view import field_of_view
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
    assert letters(bare := replace(volume, affine=None), 0) == ("", "")
    assert letters(replace(bare, affine=bare.to_patient), 0) == ("", "")  # as a file stores that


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


def test_a_lazy_volume_of_four_gigabytes_is_annotated_in_little_memory(viewer, idle, qapp):
    """Two lesions of one segment lie in opposite corners, so no one box around them is small."""
    read, block = set(), picture(1, ellipse((32, 64, 64), (14, 18, 22), (64, 128, 128)))

    def chunk(block_id):
        read.add(block_id)
        return block

    chunks = [(side,) * count for side, count in zip(block.shape, (24, 12, 14), strict=True)]
    scan = bus.Scan(da.map_blocks(chunk, chunks=chunks, meta=block[:0, :0, :0]), "display", 0.1)
    centres = [(96, 192, 192), (1440, 1344, 1600)]
    dock = bus.annotate(viewer, scan)
    assert {at[0] for at in read} <= {0, 11, 12}  # napari starts on the first plane
    tracemalloc.start()
    for centre in centres:
        dock.annotator.draw_box(tuple(slice(at - 28, at + 28) for at in centre))
        viewer.dims.set_current_step(0, centre[0])
        viewer.layers["Marks"].paint(centre, 1)
        dock.accept()
    dock.panel.buttons["Grow"].native.click()
    size = dock.annotator.segments.sizes[1]
    dock.panel.buttons["Keep largest"].native.click()
    assert dock.annotator.segments.sizes[1] == pytest.approx(size / 2, rel=0.1)
    dock.annotator.undo()
    viewer.layers.clear()
    back = bus.annotate(viewer, scan).segments()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert scan.data.nbytes > 4e9 and peak < 4e8 and len({at[0] for at in read}) < 12
    assert Sparse.of(back.labels).count() == size
    for centre in centres:
        around = tuple(slice(at - 32, at + 32) for at in centre)
        truth = ellipse((32,) * 3, (15, 19, 23), (64,) * 3)
        assert dice(np.asarray(back.labels[around]) == 1, truth) > 0.75


def test_a_large_scan_saves_for_slicer_and_its_study_opens_as_plain_arrays(
    viewer, tmp_path, monkeypatch
):
    monkeypatch.setattr("napari_bayes_us.core.sparse.LARGEST_IN_MEMORY", 0)
    scan = bus.Scan(da.from_array(picture(1, TUMOUR), 30), "display", 0.1)
    core = ellipse((18, 30, 40), (3, 4, 5), TUMOUR.shape)
    dock = bus.annotate(viewer, bus.Lesion(scan, TUMOUR, 0.9 * TUMOUR))
    dock.add(bus.Labels(core, scan, {1: "core"}))
    assert isinstance(viewer.layers["Lesions"].data, Sparse)
    dock.save(path := tmp_path / "a.seg.nrrd")
    assert np.array_equal([*by_name(bus.load(path)).values()], [TUMOUR, core])
    work = single.store_for(scan).load(scan)
    assert np.array_equal(work.layers, [TUMOUR, 2 * core])
    assert np.array_equal(work.outlines[0].probability, 0.9 * TUMOUR)


def test_colour_flow_is_shown_in_colour_and_is_no_tissue(viewer, tmp_path):
    colours = np.dstack([picture(0)] * 3)
    iio.imwrite(tmp_path / "grey.png", colours)
    colours[FIRST] = (220, 40, 20)
    iio.imwrite(tmp_path / "flow.png", colours)
    grey, flow = (bus.show(viewer, bus.read(tmp_path / f"{x}.png"))[0] for x in ("grey", "flow"))
    assert not grey.rgb and flow.rgb and np.array_equal(flow.data, colours)
    scan = scan_of(flow)
    assert scan.ndim == 2 and not field_of_view(scan)[FIRST].any() and field_of_view(scan).any()
    assert not bus.segment(flow, 2, iterations=10).labels[FIRST].any()
    assert not bus.show(viewer, replace(scan, data=scan.data // 2))[0].rgb
    assert bus.annotate(viewer, flow).segments().shape == FIRST.shape


def test_a_changed_setting_keeps_the_contrast(viewer, scan):
    (image,) = bus.show(viewer, scan)
    image.contrast_limits, image.gamma = (40, 200), 0.8
    for change in ({"spacing": 0.2}, {"signal": "envelope"}, {"depth_axis": 1}):
        scan_edits.apply(viewer, image, replace(scan_of(image), **change))
        assert (image.contrast_limits, image.gamma) == ([40, 200], 0.8)


def is_legible(dock):
    """Whether the list's text stands out from its ground, and the dock needs no scrolling."""
    tree = dock.panel.list.tree
    shot = tree.viewport().grab(tree.visualRect(tree.model().index(0, SIZE))).toImage()
    greys = [shot.pixelColor(x, shot.height() // 2).lightness() for x in range(shot.width())]
    return np.ptp(greys) > 90 and not dock.panel.save_button.native.visibleRegion().isEmpty()


@pytest.mark.window
def test_the_brain_tumour_takes_ten_actions_and_survives_a_kill(
    window, open_dock, idle, data, tmp_path, user_data, monkeypatch, qtbot
):
    path = shutil.copy(data / "test_only/brain_3d.nii.gz", tmp_path)
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (path, ""))
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda _, __, usual, ___: (usual, ""))
    dock, hands = open_dock("Annotate"), Hands(window)

    def in_side(number, action, *arguments):
        hands.side = dock.views.panel.sides[number]
        action(*arguments)
        hands.side = None

    actions = [
        lambda: (hands.click(dock.start_page.scan_button), qtbot.wait(200)),
        lambda: in_side(0, hands.point_at, (172, 118), SHIFT),
        lambda: hands.box(np.s_[78:138, 92:142]),
        lambda: hands.drag((106, 118)),
        lambda: hands.press("X"),
        lambda: in_side(0, hands.drag, (172, 132)),
        lambda: hands.press("Return"),
        lambda: hands.press("Ctrl+S"),
    ]
    for action in actions:
        action()
        idle()
    saved = bus.load(tmp_path / "brain_3d.seg.nrrd", bus.read(path))
    assert saved.labels[172, 106, 118] and not saved.labels[172, 106, 132]
    size = float(dock.panel.list.tree.topLevelItem(0).text(SIZE).removesuffix(" mm³"))
    assert size == pytest.approx(saved.labels.sum() * saved.scan.voxel_size, rel=0.01)
    assert is_legible(dock)

    store = single.store_for(saved.scan)
    qtbot.waitUntil(lambda: store.record().get("status") == "done", timeout=60_000)
    killed = shutil.copytree(user_data, tmp_path / "as a kill would leave it")
    window.layers.clear()
    shutil.rmtree(user_data)
    killed.rename(user_data)
    window.theme = "light"
    actions[0]()
    assert np.array_equal(dock.segments().labels, saved.labels) and is_legible(dock)
    assert saved.labels[tuple(dock.views.guides.subject.voxel)]


@pytest.mark.window
def test_a_heart_gets_its_three_parts_in_the_light_theme(window, data, tmp_path, idle, monkeypatch):
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "heart"), ""))
    window.theme, truth = "light", iio.imread(data / "test_only/heart/000_mask.png")
    dock, hands = bus.annotate(window, bus.read(data / "test_only/heart/000.png")), Hands(window)
    QTest.qWait(100)
    for name, labels in {"ventricle": [1], "myocardium": [1, 2], "atrium": [3]}.items():
        hands.box(grown(bounds(np.isin(truth, labels)), 2, truth.shape))
        wall = ndimage.distance_transform_edt(truth == labels[-1])
        for half in np.array_split(np.arange(truth.shape[1]), 2) if len(labels) > 1 else ():
            at = np.unravel_index(wall[:, half].argmax(), (len(wall), len(half)))
            hands.drag((at[0], half[at[1]]))
        idle()
        hands.type_into(dock.label_name, name)
        hands.click(dock.accept_button)
        if name == "myocardium":
            hands.click(dock.panel.buttons["Cut out"])
    hands.press("Ctrl+S")
    back, made = by_name(bus.load(tmp_path / "heart.seg.nrrd")), by_name(dock.segments())
    assert sorted(back) == ["atrium", "myocardium", "ventricle"] and is_legible(dock)
    assert all(np.array_equal(back[name], made[name]) for name in made)
    for label, name in enumerate(("ventricle", "myocardium", "atrium"), 1):
        assert dice(back[name], truth == label) > 0.4


@pytest.mark.window
def test_dropped_pictures_of_one_size_are_a_study_unless_the_user_says_not(window, tmp_path, qtbot):
    window.open(make_study(tmp_path / "scans"), plugin="napari-bayes-us")
    qtbot.wait(20)
    hands, dock = Hands(window), WorklistWidget(window)
    assert len(dock.worklist) == 3 and window.dims.ndim == 2
    hands.click(dock.volume_button)
    qtbot.waitUntil(lambda: "Lesions" in window.layers)
    assert [x.data.shape for x in window.layers if x.name in ("scans", "Lesions")] == [
        (3, 120, 200)
    ] * 2


@pytest.mark.window
def test_a_newcomer_does_a_volume_in_one_dock(
    window, open_dock, idle, tmp_path, monkeypatch, qtbot
):
    affine = np.diag([0.2, 0.1, 0.1, 1])[[2, 1, 0, 3]]
    affine[0, 3] = 1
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
    assert centre == pytest.approx((5, 3, 3.6), abs=0.4)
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
        larger = dock.segments().labels
        qtbot.wait(210)
        leave()
        window.layers.clear()
        dock = bus.annotate(window, bus.read(path))
        assert dock.views.shows_planes and np.array_equal(dock.segments().labels, larger)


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
    hands.type_into(dock.label_name, "cyst")
    window.layers["Marks"].data[CYST] = 1
    hands.box((slice(45, 66), slice(48, 73)))
    hands.press("Return")
    hands.click(dock.case_bar[0][1][2])
    worklist = bus.Worklist(study)
    parts = by_name(worklist.load(worklist[0]).mask())
    assert window.layers[0].name == "scan 2.png" and (parts["lesion"] & parts["cyst"])[CYST].all()
