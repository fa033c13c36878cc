import csv
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import special
from scipy.spatial.transform import Rotation

import napari_bayes_us as bus
from napari_bayes_us.cli import main
from napari_bayes_us.measuring import backdrop, echo_levels
from napari_bayes_us.measuring.measurement import Measurement

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
AXES = ("major_diameter", "middle_diameter", "minor_diameter")


def ellipsoid(steps, radii, shear=0.0, seed=0):
    """Tilted at random, on an oblique grid."""
    shape = np.ceil((2.3 + 3 * shear) * max(radii) / np.array(steps)).astype(int)
    grid, tilt = Rotation.random(2, random_state=seed).as_matrix()
    affine = np.eye(4)
    affine[:3, :3] = grid @ (np.eye(3) + shear * np.eye(3, k=1)) * steps
    places = (np.moveaxis(np.indices(shape), 0, -1) - shape / 2.03) @ affine[:3, :3].T
    mask = np.linalg.norm(places @ tilt / radii, axis=-1) < 1
    return bus.Labels(mask, bus.Scan(mask, "display", affine=affine))


@pytest.mark.parametrize(
    ("steps", "shear"), [((0.5, 0.4, 0.3), 0), ((1, 0.15, 0.2), 0), ((0.4, 0.4, 0.5), 0.3)]
)
def test_an_ellipsoid_has_its_closed_forms(steps, shear):
    a, b, c = 10, 7, 5
    measured = bus.measure(ellipsoid(steps, (a, b, c), shear))
    volume = 4 / 3 * np.pi * a * b * c
    area = 4 * np.pi * special.elliprg((a * b) ** 2, (a * c) ** 2, (b * c) ** 2)
    assert measured["volume_ml"].value == pytest.approx(volume / 1000, rel=0.01)
    assert measured["surface_area"].value == pytest.approx(area, rel=0.025)
    sphericity = (36 * np.pi * volume**2) ** (1 / 3) / area
    assert measured["sphericity"].value == pytest.approx(sphericity, abs=0.025)
    assert [measured[name].value for name in AXES] == pytest.approx([20, 14, 10], abs=max(steps))
    assert (measured["volume_ml"].unit, measured["surface_area"].unit) == ("mL", "mm²")


def test_a_dented_shape_agrees_with_simpleitk(tmp_path):
    whole = ellipsoid((0.5, 0.4, 0.3), (10, 7, 5), seed=1)
    dent = np.roll(ellipsoid((0.5, 0.4, 0.3), (10, 3, 3), seed=2).labels, 8, 1)
    mask = replace(whole, labels=whole.labels & ~dent)
    theirs = sitk.LabelShapeStatisticsImageFilter()
    theirs.ComputeOrientedBoundingBoxOn()
    theirs.Execute(sitk.ReadImage(bus.write(tmp_path / "mask.nrrd", mask)))
    ours = bus.measure(mask)
    assert ours["volume"].value == pytest.approx(theirs.GetPhysicalSize(1))
    assert ours["surface_area"].value == pytest.approx(theirs.GetPerimeter(1), rel=0.03)
    assert ours["sphericity"].value == pytest.approx(theirs.GetRoundness(1), rel=0.03)
    box = sorted(theirs.GetOrientedBoundingBoxSize(1), reverse=True)
    assert [ours[name].value for name in AXES] == pytest.approx(box, abs=0.5)  # theirs to corners


def test_an_ellipse_and_a_square_have_their_perimeters():
    y, x = np.ogrid[-15:15:0.1, -15:15:0.25]
    scan = bus.Scan(np.zeros((300, 120)), "display", (0.1, 0.25))
    ellipse = bus.measure(
        np.hypot((0.6 * x + 0.8 * y) / 12, (0.8 * x - 0.6 * y) / 5) < 1, scan=scan
    )
    assert ellipse["perimeter"].value == pytest.approx(48 * special.ellipe(119 / 144), rel=0.01)
    assert [ellipse[name].value for name in AXES[::2]] == pytest.approx([24, 10], abs=0.25)
    square = bus.measure(np.pad(np.ones((80, 80), bool), 3))
    assert square["perimeter"].value == pytest.approx(320, rel=0.03)
    assert [square[name].value for name in AXES[::2]] == pytest.approx([80, 80])


def test_echo_contrast_is_the_planted_one_and_its_interval_covers_it():
    mask, rng, covered = np.hypot(*np.ogrid[-30:30, -30:30]) < 12, np.random.default_rng(0), []
    for _ in range(150):
        scan = bus.Scan(rng.rayleigh(size=mask.shape) * np.where(mask, 10 ** (-9 / 20), 1))
        found = echo_levels.echo_contrast(backdrop.Echoes.of(scan), mask, np.array([6, 6]), True)
        covered.append(found.low < -9 < found.high)
    assert 0.83 < np.mean(covered) < 0.96
    assert bus.measure(mask, scan=scan)["echo_contrast"].value == pytest.approx(found.value)
    assert np.isnan(bus.measure(mask)["echo_contrast"].value)


def test_an_outlines_new_sizes_have_intervals_from_its_nested_shapes():
    radius = np.hypot(*np.ogrid[-40:40, -40:40])
    scan = bus.Scan(np.random.default_rng(0).rayleigh(size=radius.shape))
    probability = np.select([radius < 15, radius < 20, radius < 25], [1, 0.6, 0.4])
    measured = bus.measure(bus.Lesion(scan, radius < 20, probability))
    perimeter, minor = measured["perimeter"], measured["minor_diameter"]
    assert (perimeter.low, perimeter.high) == pytest.approx((30 * np.pi, 50 * np.pi), rel=0.02)
    assert (minor.low, minor.high) == pytest.approx((30, 50), abs=1)


def test_a_loop_has_its_area_in_every_frame(tmp_path, capsys):
    loop = np.zeros((4, 30, 30), np.uint8)
    for frame, side in enumerate((10, 20, 6)):
        loop[frame, :side, :side] = 1
    grid = bus.Scan(loop, "display", 0.5, time_axis=0)
    assert [area.value for area in bus.measure(loop, scan=grid).areas] == [25, 100, 9, 0]
    path, table = bus.write(tmp_path / "loop.nrrd", loop, scan=grid), tmp_path / "frames.csv"
    assert main(["measure", str(path), "--frames", str(table)]) == 0
    rows = csv.DictReader(table.read_text("utf-8-sig").splitlines())
    assert [float(row["area"]) for row in rows] == [25, 100, 9, 0]
    assert "9.00 mm², in frame 2" in capsys.readouterr().out


def test_depths_come_first_only_under_a_skin_surface():
    scan, truth = bus.simulate_skin(0, (120, 160), gel=True)
    skin = bus.measure(truth, 1, scan)
    organ = bus.measure(truth[40:], 1, replace(scan, data=scan.data[40:]))
    assert list(skin)[:3] == ["area", "thickness", "top_depth"]
    assert list(organ)[:3] == ["area", "diameter", "major_diameter"]
    assert list(skin.row()) == list(organ.row())


def test_an_interval_over_the_whole_range_is_not_determined():
    measured = bus.measure(np.ones((5, 5), bool))
    vague, known = (
        replace(measured, quantities=measured.quantities | {"alpha": Measurement(1.4, low, 2.0)})
        for low in (0.3, 1.1)
    )
    assert (str(vague["alpha"]), vague.row()["alpha"]) == ("not determined", None)
    assert (str(known["alpha"]), known.row()["alpha"]) == ("1.40 (1.10 to 2.00)", 1.4)


def test_many_labels_share_one_look_at_the_scan_and_measure_as_they_do_alone(monkeypatch):
    scan = replace(bus.simulate_skin(0, (100, 120), gel=True)[0], probe=bus.Probe(reversed=True))
    labels = np.zeros(scan.shape, np.uint32)
    for number in range(12):
        row, column = 10 + 28 * (number // 4), 5 + 28 * (number % 4)
        labels[row : row + 8 + number, column : column + 14] = 1 + 70_000 * number
    alone = [bus.measure(labels, int(value), scan).row() for value in np.unique(labels)[1:]]
    looks, original = [], backdrop.part_of
    monkeypatch.setattr(backdrop, "part_of", lambda *given: looks.append(1) or original(*given))
    together = bus.measure_lesions(bus.Labels(labels, scan))
    assert [each.measurements.row() for each in together] == alone
    assert len(looks) == 1


def test_the_interval_of_sphericity_allows_for_lobes_that_the_outline_smoothed_away():
    y, x = np.ogrid[-60:60, -60:60]
    radius, angle = np.hypot(y, x), np.arctan2(y, x)
    chance = np.clip((40 - radius) / 12 + 0.5, 0, 1)
    lesion = bus.Lesion(bus.Scan(1 + radius, "envelope"), chance > 0.5, chance)
    lobed = bus.measure(radius < 40 + 3 * np.sin(6 * angle))["sphericity"].value
    assert 0.85 < bus.measure(lesion)["sphericity"].low < lobed < 0.97
