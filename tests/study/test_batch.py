import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import imageio.v3 as iio
import numpy as np
import pytest
import zarr
from studies import BOX_TEXT, FIRST, SECOND, SECOND_BOX_TEXT, dice, picture

import napari_bayes_us as bus
from napari_bayes_us.cli import main

QUICK = {"segment": {"classes": 2, "beta": 1.0, "iterations": 20, "chains": 1}}


@pytest.fixture
def table(study):
    (study / "broken.png").write_bytes((study / "scan 1.png").read_bytes()[:200])
    (study / "cases.csv").write_text(
        "path;spacing;box;label\n"
        f"scan 1.png;0,1;{BOX_TEXT};mass\n"
        f"broken.png;0,1;{BOX_TEXT};\n"
        f"scan 1.png;0,1;{SECOND_BOX_TEXT};cyst\n"
        "scan 2.png;0,1;500:600,0:50;\n"
        f"missing.png;0,1;{BOX_TEXT};\n"
        f"scan 10.png;0,1;{SECOND_BOX_TEXT};cyst\n"
    )
    return study / "cases.csv"


def results(report):
    return [outcome.result for outcome in report.outcomes]


def labels_of(report, position):
    return report.worklist.load(report.worklist[position]).labels


def test_a_table_is_outlined_and_bad_cases_are_reported(table):
    report = bus.batch(table)
    assert results(report) == ["computed", "failed", "failed", "failed", "computed"]
    for outcome, cause in zip(report.failed, ["damaged", "outside", "no such file"], strict=True):
        assert cause in outcome.message
    work = report.worklist.load(report.worklist[0])
    assert work.names == {1: "mass", 2: "cyst"} and work.scan.spacing == (0.1, 0.1)
    assert dice(work.labels == 1, FIRST) > 0.8 and dice(work.labels == 2, SECOND) > 0.8


def test_an_interrupted_batch_resumes_and_redoes_only_what_changed(study):
    def interrupt(outcome):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        bus.batch(study, settings=QUICK, progress=interrupt)
    report = bus.batch(study, settings=QUICK)
    assert results(report) == ["up to date", "computed", "computed"]
    direct = bus.segment(bus.read(study / "scan 2.png"), **QUICK["segment"])
    assert np.array_equal(labels_of(report, 1), direct.labels)

    os.utime(study / "scan 2.png", (0, 0))
    saved = report.worklist.work / "last-settings.toml"
    assert results(bus.batch(study, settings=saved)) == ["up to date", "computed", "up to date"]
    other = {"segment": QUICK["segment"] | {"seed": 1}}
    assert results(bus.batch(study, settings=other)) == ["computed"] * 3


@pytest.mark.parametrize("name", ["slices", "a.ome.zarr", "a.mhd", "a.nhdr"])
def test_a_case_is_redone_when_any_of_its_files_changes(tmp_path, name):
    scan, volume = tmp_path / name, np.stack([picture(seed)[:40, :40] for seed in range(4)])
    if name == "slices":
        scan.mkdir()
        for index, plane in enumerate(volume):
            iio.imwrite(scan / f"{index}.png", plane)
    else:
        bus.write(scan, bus.Scan(volume))
    table = tmp_path / "cases.csv"
    table.write_text(f"path\n{name}\n")
    assert [results(bus.batch(table, settings=QUICK)) for _ in range(2)] == [
        ["computed"],
        ["up to date"],
    ]
    if name == "slices":
        iio.imwrite(scan / "3.png", volume[0])
    elif scan.is_dir():
        zarr.open_array(scan / "0")[3] = volume[0]
    else:
        next(tmp_path.glob("*.raw")).write_bytes(volume[::-1].tobytes())
    assert results(bus.batch(table, settings=QUICK)) == ["computed"]


def test_a_case_is_redone_when_its_tissue_area_is_corrected(study):
    worklist = bus.batch(study, settings=QUICK).worklist
    scan = worklist.load(worklist[0]).scan
    worklist.correct(worklist[0], scan, replace(scan, valid=~SECOND))
    report = bus.batch(study, settings=QUICK)
    assert results(report) == ["computed", "up to date", "up to date"]
    assert not labels_of(report, 0)[SECOND].any()


def test_a_persons_work_is_kept(study):
    worklist = bus.Worklist(study)
    work = worklist.load(worklist[0])
    worklist.save(worklist[1], worklist.load(worklist[1]), no_lesion=True)
    work.labels[SECOND] = 1
    worklist.save(worklist[0], work)
    report = bus.batch(study, settings=QUICK)
    assert results(report) == ["kept", "kept", "computed"]
    assert np.array_equal(labels_of(report, 0), SECOND)


def test_a_saved_segmentation_gives_the_settings_and_reconstruction_can_come_first(study, tmp_path):
    scan = bus.read(study / "scan 1.png")
    direct = bus.segment(scan, **QUICK["segment"], seed=5)
    bus.write(tmp_path / "tuned.ome.zarr", direct)
    report = bus.batch(study, settings=tmp_path / "tuned.ome.zarr")
    assert np.array_equal(labels_of(report, 0), direct.labels)
    report = bus.batch(study, settings=QUICK | {"reconstruct": {}})
    chained = bus.segment(bus.reconstruct(scan).scan, **QUICK["segment"])
    assert np.array_equal(labels_of(report, 0), chained.labels)


def test_the_commands(table, study, tmp_path, capsys):
    work, out = tmp_path / "work", tmp_path / "out"
    assert main(["batch", str(table), str(work)]) == 1
    printed = capsys.readouterr()
    assert "2 computed, 3 failed" in printed.out and "broken.png: failed" in printed.err
    assert main(["export", str(work), str(out)]) == 1
    assert "Exported 2 cases with 3 rows" in capsys.readouterr().out

    (study / "broken.png").unlink()
    flags = ["--classes", "2", "--iterations", "20", "--chains", "1", "--export", str(out)]
    assert main(["batch", str(study), *flags]) == 0
    assert "Exported 3 cases with 6 rows" in capsys.readouterr().out


def test_a_cluster_shares_the_cases_and_gives_the_same_labels(table, tmp_path):
    distributed = pytest.importorskip("distributed")
    alone = bus.batch(table, tmp_path / "alone")
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        with distributed.Client(cluster) as client:
            spread = bus.batch(table, tmp_path / "spread")
            counts = client.run(lambda dask_worker: dask_worker.state.executed_count)
        assert sum(counts.values()) == 5 and min(counts.values()) > 0
        address = ["--scheduler", cluster.scheduler_address]
        assert main(["batch", str(table), str(tmp_path / "command"), *address]) == 1
        with distributed.Client(cluster) as client:
            counts = client.run(lambda dask_worker: dask_worker.state.executed_count)
        assert sum(counts.values()) == 10
    assert results(spread) == results(alone)
    for position in (0, 4):
        assert np.array_equal(labels_of(spread, position), labels_of(alone, position))


def test_lazy_scans_do_not_stall_a_cluster_whose_workers_are_all_busy(tmp_path):
    distributed = pytest.importorskip("distributed")
    for seed in range(3):
        bus.write(tmp_path / f"{seed}.ome.zarr", bus.Scan(picture(seed)[:60, :80]))
    alone = bus.batch(tmp_path, tmp_path / "alone", settings=QUICK)
    one_thread = {"n_workers": 1, "threads_per_worker": 1, "processes": False, "protocol": "tcp"}
    with (
        ThreadPoolExecutor() as pool,
        distributed.Client(**one_thread, host="127.0.0.1", dashboard_address=None) as client,
    ):
        spread = pool.submit(bus.batch, tmp_path, tmp_path / "spread", settings=QUICK).result(120)
        tasks = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(tasks.values()) == 3  # no case has sent its chunks out as tasks
    assert results(spread) == ["computed"] * 3
    assert np.array_equal(labels_of(spread, 2), labels_of(alone, 2))
