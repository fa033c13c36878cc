import numpy as np
import pytest
from studies import BOX_TEXT, FIRST, SECOND, SHAPE, ellipse, picture

import napari_bayes_us as bus
from napari_bayes_us.core.sparse import Sparse
from napari_bayes_us.study import segments, touch_up
from napari_bayes_us.study.history import History
from napari_bayes_us.study.work import Work

CYST = ellipse((55, 60), (6, 8))


def accept(work, mask, name, **more):
    return segments.accept(work, bus.Lesion(work.scan, mask, 0.9 * mask), name, **more)[0]


@pytest.fixture
def work():
    return Work.blank(bus.Scan(picture(0), "display"))


def test_a_part_nests_in_either_order_and_a_neighbour_keeps_its_sliver(work):
    beside = ellipse((55, 100), (18, 20))
    for mask, name in [(CYST, "cyst"), (FIRST, "mass"), (beside, "node")]:
        accept(work, mask, name)
    assert np.array_equal([*map(work.voxels, (1, 2, 3))], [CYST, FIRST, beside & ~FIRST])
    assert np.array_equal(work.voxels(accept(work, beside, "node", overlap=True)), beside)


def test_a_wall_gives_up_its_cavity_and_needs_no_further_layer(work):
    wall, _ = accept(work, FIRST, "wall"), accept(work, CYST, "cavity")
    segments.cut_out(work, wall)
    assert np.array_equal(work.layers, [1 * FIRST + CYST])


def test_any_edits_spare_other_segments_and_are_undone_and_redone(work):
    def state():
        return {work.name(x): np.asarray(work.voxels(x)).tobytes() for x in segments.sizes(work)}

    rng, history, states = np.random.default_rng(0), History(work), [{}]
    for _ in range(40):
        name, move = "abcd"[rng.integers(4)], rng.integers(4)
        label = segments.named(work, name)
        if label is None or move == 0:
            accept(
                work, ellipse(rng.integers(40, 80, 2), rng.integers(5, 30, 2)), name, overlap=True
            )
        elif move == 1:
            segments.delete(work, label)
        else:
            segments.reshape(work, label, (touch_up.grow, touch_up.smooth)[move - 2])
        assert state() | {name: 0} == states[-1] | {name: 0}
        states += [state()] * history.record()
    for move, expected in [(history.undo, states[-2::-1]), (history.redo, states[1:])]:
        assert [move() and state() for _ in expected] == expected and not move()


def test_touch_ups_work_in_millimetres_and_frame_by_frame():
    box = np.zeros((9, 30, 40), bool)
    box[3:6, 10:20, 10:30] = True
    thick = bus.Scan(np.ones(box.shape), "envelope", (1.0, 0.1, 0.05))
    sides = [
        np.ptp(np.argwhere(change(Sparse.of(box), thick)[()]), axis=0) + 1
        for change in (touch_up.grow, touch_up.shrink)
    ]
    assert np.array_equal(sides, [(3, 12, 24), (3, 8, 16)])
    assert touch_up.smooth(Sparse.of(box), thick).count() == pytest.approx(box.sum(), rel=0.03)
    tube, loop = box.copy(), bus.Scan(np.ones(box.shape), "envelope", (None, 0.1, 0.1))
    tube[:, 15, 15] = False
    assert np.array_equal(touch_up.fill_holes(Sparse.of(tube), loop), box)
    assert np.array_equal(touch_up.fill_holes(Sparse.of(tube), thick), tube)
    assert np.array_equal(
        touch_up.keep_largest(Sparse.of(FIRST | SECOND), bus.Scan(np.ones(SHAPE))), FIRST
    )


def test_an_export_keeps_layers_for_slicer_and_the_inner_label_for_nnunet(study, tmp_path):
    worklist = bus.Worklist(study)
    work = worklist.load(worklist[0])
    accept(work, CYST, "cyst"), accept(work, FIRST, "mass")
    worklist.save(worklist[0], work)
    rows = bus.export(worklist, out := tmp_path / "out").rows
    assert {row["label"]: row["area"] for row in rows} == {"cyst": CYST.sum(), "mass": FIRST.sum()}
    layers = bus.load(out / "masks/case_001.seg.nrrd").layers
    assert np.array_equal([layer.labels.squeeze() for layer in layers], [CYST, 2 * FIRST])
    (flat,) = out.rglob("labelsTr/*")
    assert np.array_equal(bus.load(flat).labels.squeeze(), 2 * FIRST - CYST)


def test_a_deleted_class_is_forgotten_and_its_number_can_be_a_lesion(study, tmp_path):
    worklist = bus.Worklist(study)
    work = worklist.load(worklist[0])
    segments.join(work, bus.Labels(FIRST + 2 * SECOND, work.scan, tissues=(1, 2)))
    segments.delete(work, 2)
    worklist.save(worklist[0], work)
    assert [row["area"] for row in bus.export(worklist, tmp_path / "out").rows] == [FIRST.sum()]
    assert accept(work, SECOND, "mass") == 2 and work.tissues == (1,)


def test_a_batch_nests_outlines_as_annotate_does(study):
    rows = ["path;box;label", f"scan 1.png;{BOX_TEXT};mass", "scan 1.png;47:63, 50:70;cyst"]
    (study / "cases.csv").write_text("\n".join(rows))
    report = bus.batch(study / "cases.csv")
    assert not report.failed
    work = report.worklist.load(report.worklist[0])
    assert work.voxels(1)[55, 60] and work.voxels(2)[55, 60]
