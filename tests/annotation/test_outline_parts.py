"""The numerical parts of `outline`, each against an independent calculation."""

import itertools

import numpy as np
from scipy import ndimage, special

from napari_bayes_us.annotation import posterior, star
from napari_bayes_us.annotation.canvas import Canvas
from napari_bayes_us.annotation.resampling import blurred
from napari_bayes_us.annotation.spread import spread
from napari_bayes_us.annotation.trees import Trees


def test_trees_agree_with_walking_them_by_hand():
    rng = np.random.default_rng(0)
    features = rng.integers(3, size=(5, 7), dtype=np.uint8)
    thresholds, leaves, points = (rng.random(s, np.float32) for s in ((5, 7), (5, 8), (3, 50)))

    def walk(tree, point, node=0):
        if node >= 7:
            return leaves[tree, node - 7]
        right = point[features[tree, node]] > thresholds[tree, node]
        return walk(tree, point, 2 * node + (2 if right else 1))

    trees = Trees(np.array(["a", "b", "c"]), features, thresholds, leaves)
    scores = trees({"c": points[2], "a": points[0], "b": points[1]})
    assert np.allclose(scores, [sum(walk(t, point) for t in range(5)) for point in points.T])


def test_messages_round_the_circle_match_the_exact_cyclic_chain():
    noise = np.random.default_rng(0).normal(size=(star.RAYS, star.RADII))
    scores = noise - ((star.RADIUS - 20) / 8) ** 2
    steps = [np.exp(star.TEMPER * ray)[:, None] * star.TRANSITION for ray in scores]
    for ray in (0, 20, star.RAYS - 1):
        exact = np.linalg.multi_dot([star.TRANSITION, *steps[ray + 1 :], *steps[:ray]]).diagonal()
        assert np.allclose(star.support(scores)[ray], exact / exact.sum(), atol=2e-3)


def test_potts_odds_match_enumeration(monkeypatch):
    monkeypatch.setattr(posterior, "SWEEPS", 4000)
    odds, beta = np.random.default_rng(0).normal(size=(3, 3)), 0.3
    marks = np.zeros((3, 3), np.uint8)
    marks[0, 0] = 1
    states = np.array(list(itertools.product((0, 1), repeat=9))).reshape(-1, 3, 3)[256:]
    alike = sum((np.diff(states, axis=axis) == 0).sum((1, 2)) for axis in (1, 2))
    exact = np.tensordot(special.softmax((states * odds).sum((1, 2)) + beta * alike), states, 1)
    found = special.expit(posterior.potts_log_odds(odds, marks, beta, None, 0))
    assert np.abs(found - exact)[marks == 0].max() < 0.025


def test_blur_matches_scipy():
    values = np.random.default_rng(0).random((5, 20, 31), np.float32)
    expected = ndimage.gaussian_filter(values, (0.5, 2, 4), mode="nearest")
    assert np.allclose(blurred(values, (0.5, 2, 4)), expected, atol=1e-5)


def test_a_canvas_keeps_positions():
    ramp = np.add.outer(np.arange(300.0), 2 * np.arange(200.0))
    canvas = Canvas(np.array([140.0, 90.5]), np.array([100.0, 30.0]))
    inner = np.s_[60:220, 70:110]
    assert np.allclose(canvas.undrawn(canvas.drawn(ramp), ramp.shape)[inner], ramp[inner], atol=0.3)


def test_spreading_stops_at_an_edge():
    level, values = np.zeros((2, 20, 20), np.float32)
    level[:, 10:], values[:, 8] = 1, 1
    result = spread(values, level, 10, 100)
    assert result[:, 2].min() > 100 * result[:, 11].max()
