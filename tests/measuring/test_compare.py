import csv
from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

import napari_bayes_us as bus
from napari_bayes_us.cli import main
from napari_bayes_us.measuring.agreement import icc
from napari_bayes_us.measuring.agreement_plot import draw_agreement

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def oblique(shape=(30, 50, 64), steps=(0.9, 0.5, 0.4), turn=(0.3, -0.2, 0.5), centre=(4, -7, 11)):
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_rotvec(turn).as_matrix() * steps
    affine[:3, 3] = centre - affine[:3, :3] @ (np.array(shape) - 1) / 2
    return bus.Scan(np.zeros(shape, np.uint8), "display", affine=affine)


def ball(scan, radius, centre=(4, -7, 11)):
    places = np.moveaxis(np.indices(scan.shape), 0, -1) @ scan.voxel_edges + scan.affine[:3, 3]
    return bus.Labels(np.linalg.norm(places - centre, axis=-1) < radius, scan)


def disc(radius, side=64):
    return np.hypot(*np.ogrid[-side // 2 : side // 2, -side // 2 : side // 2]) < radius


def cropped(mask, box):
    affine = mask.scan.affine.copy()
    affine[:3, 3] += np.array([side.start for side in box]) @ mask.scan.voxel_edges
    return bus.Labels(mask.labels[box], bus.Scan(mask.labels[box], "display", affine=affine))


def test_overlap_and_distances_are_simpleitks_on_an_oblique_grid(tmp_path):
    scan = oblique()
    masks = ball(scan, 8), ball(scan, 6.5, (6, -6, 12))
    found = bus.compare(*masks)[1]
    a, b = (sitk.ReadImage(bus.write(tmp_path / f"{i}.nrrd", m)) for i, m in enumerate(masks))
    overlap = sitk.LabelOverlapMeasuresImageFilter()
    overlap.Execute(a, b)
    assert found.dice == pytest.approx(overlap.GetDiceCoefficient())
    rims = [sitk.BinaryContour(each, fullyConnected=False) for each in (a, b)]
    ways = []
    for start, end in (rims, rims[::-1]):
        to_end = sitk.SignedMaurerDistanceMap(end, squaredDistance=False, useImageSpacing=True)
        ways.append(abs(sitk.GetArrayFromImage(to_end))[sitk.GetArrayFromImage(start) > 0])
    assert found.hausdorff == pytest.approx(max(map(max, ways)), rel=1e-4)
    assert found.hausdorff_95 == pytest.approx(max(np.percentile(w, 95) for w in ways), rel=1e-4)
    assert found.mean_distance == pytest.approx(np.concatenate(ways).mean(), rel=1e-4)
    assert found.size_difference == pytest.approx(4 / 3 * np.pi * (6.5**3 - 8**3), rel=0.02)
    assert (found.unit, found.size_unit) == ("mm", "mm³")


def test_masks_on_different_grids_are_placed_by_geometry_either_way_round():
    fine, coarse = ball(oblique(), 9), ball(oblique((30, 31, 32), 0.7, (1, 0, 0.2)), 6)
    there, back = bus.compare(fine, coarse), bus.compare(coarse, fine)
    assert there[1].dice == back[1].dice == pytest.approx(2 * 6**3 / (6**3 + 9**3), abs=0.01)
    assert there[1].mean_distance == pytest.approx(3, abs=0.3)
    assert "resampled" in there.notes[0]


def test_two_crops_lose_no_voxel_even_if_they_have_one_shape():
    a, b = ball(oblique(), 4, (1, -7, 11)), ball(oblique(), 4, (5, -7, 11))
    found = bus.compare(cropped(a, np.s_[4:20, 8:40, 8:50]), cropped(b, np.s_[9:25, 9:41, 12:54]))
    assert found[1].row() == pytest.approx(bus.compare(a, b)[1].row())
    assert not found.notes


def test_masks_that_cannot_be_placed_are_refused():
    mask = ball(oblique(), 5)
    flat = bus.Labels(disc(9), bus.Scan(disc(9), "display", spacing=0.5))
    raised = flat.scan.to_patient + np.outer([0, 0, 1, 0], [0, 0, 0, 3])
    for a, b, message in (
        (mask, replace(mask, scan=replace(mask.scan, spacing=0.77)), "another spacing"),
        (disc(9), disc(9, 50), "calibration"),
        (mask, flat, "image and the other a volume"),
        (flat, replace(flat, scan=replace(flat.scan, affine=raised)), "different planes"),
        (mask, [mask], "same kind"),
        (mask, mask.scan, "takes masks"),
        ([mask], [mask, mask], "one per case"),
    ):
        with pytest.raises(bus.InputError, match=message):
            bus.compare(a, b)


def test_labels_are_paired_by_name_and_a_missed_one_is_reported():
    a = np.zeros((40, 40), np.uint8)
    a[2:10, 2:10], a[20:30, 20:30] = 1, 2
    b = np.array([0, 2, 1], np.uint8)[a]
    b[35:, 35:] = 3
    assert bus.compare(a, b)[1].dice == 0
    found = bus.compare(
        bus.Labels(da.from_array(a, 16), names={1: "Vein", 2: "nerve"}),
        bus.Labels(b, names={2: "vein", 1: "nerve", 3: "cyst"}),
    )
    assert [(each.name, each.dice) for each in found.values()] == [
        ("Vein", 1),
        ("nerve", 1),
        ("cyst", 0),
    ]
    assert np.isnan(found["cyst"].hausdorff) and "only in the second" in str(found)
    np.testing.assert_array_equal(found.consensus().labels, a)


def test_a_loop_is_compared_frame_by_frame():
    a, b = np.stack([disc(10), disc(20), disc(5)]), np.stack([disc(20), disc(10), disc(0)])
    loop = bus.Scan(np.zeros(a.shape), "display", spacing=0.5, time_axis=0)
    found = bus.compare(a, b, loop)[1]
    assert (found.mean_distance, found.size_unit) == (pytest.approx(5, abs=0.2), "mm²")


def test_the_consensus_lies_midway_whichever_mask_comes_first():
    a, b = disc(10), disc(20)
    comparison = bus.compare(a, b)
    midway = comparison.consensus().labels
    assert midway.sum() == pytest.approx(np.pi * 15**2, rel=0.03)
    np.testing.assert_array_equal(midway, bus.compare(b, a).consensus().labels)
    np.testing.assert_array_equal(comparison.consensus("both").labels, a)
    np.testing.assert_array_equal(comparison.consensus("either").labels, b)


def test_icc_is_that_of_shrout_and_fleiss_worked_example():
    table = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    found = icc(table)
    assert (found.value, found.low, found.high) == pytest.approx((0.29, 0.019, 0.761), abs=5e-4)
    assert icc([[1, 1], [2, 2], [5, 5]]).value == 1
    assert np.isnan(icc(np.ones((5, 2))).value)


def test_the_iccs_interval_covers_the_truth():
    rng = np.random.default_rng(0)
    tables = (
        rng.normal(0, 2, (25, 1)) + rng.normal(0, 0.2, 2) + rng.normal(size=(25, 2))
        for _ in range(500)
    )
    assert 0.92 < np.mean([x.low < 4 / 5.04 < x.high for x in map(icc, tables)]) < 0.98


def test_two_worklists_are_compared_on_the_cases_that_both_finished(tmp_path):
    (scans := tmp_path / "scans").mkdir()
    radii = [(8, 9), (14, 20), (20, 19), (26, 27), (0, 0), (9, 0), (9, None)]
    for number in range(len(radii)):
        bus.write(scans / f"Smith{number}.nrrd", bus.simulate_skin(0, (64, 64))[0])
    for reader, name in enumerate("ab"):
        worklist = bus.Worklist(scans, tmp_path / name)
        for case, radius in zip(worklist, (each[reader] for each in radii), strict=True):
            if radius is not None:
                work = worklist.load(case)
                work.labels[disc(radius)], work.names = reader + 1, {reader + 1: "lesion"}
                worklist.save(case, work, no_lesion=not radius)
    study = bus.compare(tmp_path / "a", tmp_path / "b")
    (summary,) = study.summaries
    sizes = np.array([[disc(r).sum() * 0.015 * 0.02 for r in each] for each in radii[:4]])
    differences = sizes[:, 1] - sizes[:, 0]
    assert summary.bias.high == pytest.approx(differences.mean() + 1.96 * differences.std(ddof=1))
    assert (summary.missed, list(study.left_out)) == (1, ["Smith6.nrrd"])
    assert [case.id for case in study.worst(2)] == ["case_006", "case_002"]
    assert study.worst(2)[1].open().b.labels.astype(bool).sum() == disc(20).sum()
    points = draw_agreement(study).axes[0].collections[0].get_offsets()
    np.testing.assert_allclose(points, np.c_[sizes.mean(1), differences])

    table, agreed, plot = (tmp_path / name for name in ("t.csv", "agreed", "p.png"))
    words = ["compare", tmp_path / "a", tmp_path / "b", table, "--consensus", agreed]
    assert main([*map(str, words), "--plot", str(plot)]) == 0
    assert "Smith" not in table.read_text("utf-8-sig") and plot.exists()
    assert len(list(csv.DictReader(table.read_text("utf-8-sig").splitlines()))) == 6
    assert bus.load(agreed / "case_002.seg.nrrd").labels.sum() == pytest.approx(908, rel=0.03)
    assert main(list(map(str, words))) == 1  # the consensus may have been edited since


def test_folders_of_masks_are_paired_by_name_and_a_bad_file_is_left_out(tmp_path):
    for name, suffix in (("a", ".png"), ("b", ".nii.gz")):
        (tmp_path / name).mkdir()
        for radius in (5, 10):
            bus.write(tmp_path / name / f"r{radius}{suffix}", disc(radius))
    (tmp_path / "a" / "r5.png").write_bytes(b"cut")
    study = bus.compare(tmp_path / "a", tmp_path / "b", file_names=True)
    assert [(case.id, case.dice) for case in study.cases] == [("r10", 1)]
    assert "r5.png" in study.left_out["r5"]


def test_a_missed_lesion_counts_under_its_name_though_the_other_reader_gives_none():
    disc = np.hypot(*np.ogrid[-20:20, -20:20]) < 10
    named = [bus.Labels(0 * disc), bus.Labels(disc, names={1: "lesion"})]
    (summary,) = bus.compare(named, [disc, disc]).summaries
    assert (summary.name, len(summary.cases), summary.missed) == ("lesion", 1, 1)
