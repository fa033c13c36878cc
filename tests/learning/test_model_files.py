"""Models as files, on the command line, in batches and in a worklist."""

import json
import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import zarr
from lesion_scenes import dice, scene

import napari_bayes_us as bus
from napari_bayes_us.cli import main
from napari_bayes_us.study import proposals


def _study(folder, seeds):
    folder.mkdir()
    for seed in seeds:
        bus.write(folder / f"patient{seed}.nrrd", scene(seed)[0])
    return bus.Worklist(folder)


def test_a_model_file_gives_the_same_result_and_holds_only_numbers(taught, tmp_path):
    path = bus.write(tmp_path / "model.zarr", taught)
    scan = scene(10)[0]
    first, second = (bus.segment(scan, model=each) for each in (taught, bus.load(path)))
    np.testing.assert_array_equal(first.probabilities, second.probabilities)
    assert (first.names, first.model) == (second.names, second.model)
    members = zarr.open_group(path, mode="r").members(max_depth=None)
    arrays = [each for _, each in members if isinstance(each, zarr.Array)]
    assert all(each.dtype.kind in "fiu" and each.shape != scan.shape for each in arrays)

    again = bus.load(bus.write(tmp_path / "result.zarr", replace(first, cautions=("Odd.",))))
    assert (again.model, again.tissues, again.notes) == (taught.digest, (0, 7), ("Odd.",))
    for target, thing in (("model.zarr", first), ("result.zarr", taught), ("model.nrrd", taught)):
        with pytest.raises(bus.InputError):
            bus.write(tmp_path / target, thing)
    with pytest.raises(bus.InputError, match="learnt model"):
        bus.read(path)


def test_a_model_of_the_first_format_still_finds_its_lesions():
    model = bus.load(Path(__file__).with_name("stored") / "model_version_1.zarr")
    assert (model.names, model.cases) == ({7: "cyst"}, 3)
    for scan, lesion in map(scene, (10, 11)):
        assert dice(bus.segment(scan, model=model).labels == 7, lesion) > 0.85


def test_a_later_or_incomplete_model_is_refused(taught, tmp_path):
    path = bus.write(tmp_path / "model.zarr", replace(taught, network_version="0"))
    with pytest.raises(bus.InputError, match=r"version 0 of the encoder.*Learn it again"):
        bus.load(path)
    shutil.rmtree(path / "analysis/rough/into/c")
    with pytest.raises(bus.InputError, match="incomplete"):
        bus.load(path)
    record = json.loads((path / "zarr.json").read_text())
    record["attributes"]["bayes_us"]["version"] += 50
    (path / "zarr.json").write_text(json.dumps(record))
    with pytest.raises(bus.InputError, match="Upgrade"):
        bus.load(path)


def test_the_command_learns_from_strokes_and_segments(tmp_path, monkeypatch, clicks, capsys):
    monkeypatch.chdir(tmp_path)
    scan, lesion = scene(2)
    bus.write("smith.nrrd", scan)
    marks = clicks.strokes(np.uint8(lesion), np.random.default_rng(0))
    bus.write("smith.seg.nrrd", marks, scan=scan, names={1: "tissue", 2: "cyst"})
    assert main(["learn", "smith.nrrd", "m.zarr"]) == 1
    assert "--masks or --scribbles" in capsys.readouterr().err
    assert main(["learn", "smith.nrrd", "m.zarr", "--scribbles", "smith.seg.nrrd"]) == 0
    assert main(["segment", "smith.nrrd", "out.seg.nrrd", "--model", "m.zarr"]) == 0
    found = bus.load("out.seg.nrrd")
    assert found.name(2) == "cyst" and dice(found.labels == 2, lesion) > 0.85
    assert not any(b"smith" in file.read_bytes() for file in tmp_path.glob("m.zarr/**/*.json"))


def test_a_batch_applies_a_model_on_a_cluster_and_notices_another(taught, tmp_path):
    from distributed import Client

    worklist = _study(tmp_path / "study", (10, 11))
    path = bus.write(tmp_path / "study/model.zarr", taught)
    here = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, n_workers=1, **here):
        assert bus.batch(worklist.source, model=path).summary() == "Cases: 2 computed."
    work = worklist.load(worklist[1])
    assert work.names == {7: "cyst"} and dice(work.labels == 7, scene(11)[1]) > 0.85
    assert bus.batch(worklist, model=taught).summary() == "Cases: 2 up to date."
    renamed = replace(taught, names={7: "node"})
    assert bus.batch(worklist, model=renamed).summary() == "Cases: 2 computed."


def test_a_worklist_learns_only_from_accepted_cases_and_matches_them_by_name(
    taught, tmp_path, monkeypatch
):
    worklist = _study(tmp_path / "study", range(4))
    bus.batch(worklist, model=taught)
    assert not proposals.accepted(worklist)
    for number, label in ((0, 1), (2, 5)):
        work = worklist.load(worklist[number])
        work.labels, work.names = label * np.uint8(scene(number)[1]), {label: "Cyst"}
        worklist.save(worklist[number], work)
    monkeypatch.setattr(proposals, "learn", lambda scans, masks, **_: masks)
    masks = proposals.learn_from_accepted(worklist)
    assert [mask.names for mask in masks] == [{1: "Cyst"}] * 2
    for mask, number in zip(masks, (0, 2), strict=True):
        np.testing.assert_array_equal(mask.labels, scene(number)[1])


def test_the_command_learns_from_the_accepted_cases_of_a_folder(tmp_path, capsys):
    worklist, path = _study(tmp_path / "study", range(2)), tmp_path / "model.zarr"
    command = ["learn", str(worklist.source), str(path)]
    assert main(command) == 1 and not path.exists()
    assert "No case has been accepted" in capsys.readouterr().err
    work = worklist.load(worklist[1])
    work.labels, work.names = 3 * np.uint8(scene(1)[1]), {3: "Cyst"}
    worklist.save(worklist[1], work)
    assert main(command) == 0
    assert "Learnt Cyst from 1 scan." in capsys.readouterr().out
    scan, lesion = scene(0)
    assert dice(bus.segment(scan, model=bus.load(path), beta=1.0).labels == 3, lesion) > 0.8


def test_strokes_teach_for_other_scans_even_if_their_own_has_since_changed(clicks):
    (scan, lesion), (other, truth) = scene(0), scene(10)
    marks = clicks.strokes(np.uint8(lesion), np.random.default_rng(0))
    model = bus.learn(scan, marks)
    copy = pickle.loads(pickle.dumps(bus.learn(scan, marks)))  # as for a cluster
    assert model.digest == copy.digest != bus.learn(scan, np.roll(marks, 1, 0)).digest
    scan.data[:] = 0
    first, second = (bus.segment(other, model=each, beta=1.0) for each in (model, copy))
    np.testing.assert_array_equal(first.probabilities, second.probabilities)
    assert dice(first.labels == 2, truth) > 0.8


def test_cases_are_ordered_by_doubt_and_nothing_is_saved(taught, tmp_path):
    folder = _study(tmp_path / "study", (10, 11)).source
    bus.write(folder / "zoomed.nrrd", replace(scene(12)[0], spacing=0.05))
    worklist = bus.Worklist(folder)
    *_, order = proposals.by_doubt(worklist, taught)
    assert order[0].name == "zoomed.nrrd" and len(order) == 3
    assert {worklist.status(case) for case in worklist} == {"to do"}
