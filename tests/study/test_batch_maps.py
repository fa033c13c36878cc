import numpy as np

import napari_bayes_us as bus


def test_a_batch_maps_each_case_within_its_labels_and_redoes_only_what_changed(tmp_path):
    scan, truth = bus.simulate_skin(0, (60, 80))
    bus.write(tmp_path / "a.nrrd", scan)
    bus.write(tmp_path / "blank.nrrd", bus.Scan(np.ones((60, 80)), "envelope"))

    def run(**more):
        report = bus.batch(tmp_path, settings={"maps": {"window": 0.6}} | more)
        alpha = bus.load(report.worklist.work / "case_001" / "maps.ome.zarr")["alpha"].values
        return [outcome.result for outcome in report.outcomes], alpha

    results, alpha = run()
    assert results == ["computed", "failed"]
    np.testing.assert_array_equal(alpha, bus.maps(scan, window=0.6)["alpha"].values)
    assert run()[0] == ["up to date", "failed"]

    worklist = bus.Worklist(tmp_path)
    assert worklist.status(worklist[0]) == "to do"
    work = worklist.load(worklist[0])
    work.labels[:] = truth
    worklist.save(worklist[0], work)
    results, alpha = run(segment={"iterations": 5})
    assert results[0] == "kept"
    np.testing.assert_array_equal(alpha, bus.maps(scan, truth, window=0.6)["alpha"].values)
