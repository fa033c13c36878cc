from itertools import pairwise

import numpy as np
import pytest
from enumeration import enumerate_potts, exact_marginals, like_coupling
from scipy.special import logsumexp

from napari_bayes_us.potts.lattice import Chunking, Lattice
from napari_bayes_us.potts.layout import Layout, pack_axes
from napari_bayes_us.potts.plan import Plan, Sites

CODES = 7


def field(seed, shape, classes, chains=1):
    rng = np.random.default_rng(seed)
    codes = rng.integers(0, CODES, shape).astype(np.uint16)
    labels = rng.integers(1, classes + 1, (chains, *shape)).astype(np.uint8)
    pinned = rng.random(shape) < 0.1
    labels[:, pinned] = labels[0, pinned]
    labels *= rng.random(shape) > 0.1
    weights = np.exp(rng.normal(size=(CODES, classes)))
    return Sites(codes, labels, pinned), np.stack([weights] * chains)


def with_own_odds(sites, weights):
    """The same evidence as log odds, with a random coupling on every edge."""
    rng, shape = np.random.default_rng(0), sites.evidence.shape
    log_odds = np.moveaxis(np.log(weights[0])[sites.evidence], -1, 0)
    coupling = [rng.integers(0, 28, shape) / 16 for _ in shape]
    return sites._replace(evidence=log_odds, coupling=coupling), None, coupling


either_evidence = pytest.mark.parametrize("own_odds", [False, True], ids=["codes", "log odds"])


def lattice_of(sites, classes, coupling, cuts=None, spilled=(), threads=1):
    (chains, *shape), codes = sites.labels.shape, CODES * (sites.evidence.dtype == np.uint16)
    plan = Plan(Layout(tuple(shape)), pack_axes(coupling), classes, codes, chains, kept=4000)
    chunking = Chunking(plan, 1, 2**40)
    chunking.cuts, chunking.spilled = cuts or chunking.cuts, set(spilled)
    chunking.threads = threads
    lattice = Lattice(plan, lambda *planes: lambda: sites.planes(*planes), chunking)
    list(lattice.build())
    return lattice


def run(lattice, weights, beta, sweeps):
    rng, chains = np.random.default_rng(5), lattice.plan.chains
    for _ in range(sweeps):
        lattice.sweep(weights, np.full(chains, beta), rng.bit_generator.random_raw(chains), True)
    lattice.host.close()


@pytest.mark.parametrize(
    ("shape", "classes", "beta", "coupling", "window"),
    [
        ((3, 3), 3, 0.9, (1, 1), None),
        ((2, 2, 3), 2, 0.6, (0.5, 1, 1.75), None),
        ((2, 2), 9, 1.5, (1, 0.25), None),
        ((16, 3), 3, 1.1, (1, 1), np.s_[6:9]),
        ((16, 2, 2), 2, 0.7, (1.5, 1, 0.5), np.s_[6:10]),
    ],
)
@either_evidence
def test_frequencies_match_enumeration(shape, classes, beta, coupling, window, own_odds):
    sites, weights = field(len(shape) + classes, shape, classes, chains=8)
    if window is not None:  # a small free patch across the seam of two chunks
        kept = np.zeros(shape, bool)
        kept[window] = True
        sites.labels[:, ~kept] = 0
    log_odds = with_own_odds(sites, weights)[0].evidence
    if own_odds:
        sites, weights, coupling = with_own_odds(sites, weights)
    lattice = lattice_of(sites, classes, coupling, cuts=window and [0, 8, 16])
    run(lattice, weights, beta, 4000)

    fields, probability, _ = enumerate_potts(
        log_odds, beta, sites.labels[0], sites.pinned, coupling
    )
    exact = exact_marginals(fields, probability, classes)
    np.testing.assert_allclose(lattice.counts(4000) / (8 * 4000), exact, atol=0.015)


@pytest.mark.parametrize(
    ("shape", "classes", "coupling"), [((3, 3), 3, (1, 0.5)), ((2, 2, 3), 2, (0.5, 1, 1.75))]
)
def test_cluster_moves_alone_match_enumeration(shape, classes, coupling):
    sites, weights = field(7, shape, classes, chains=8)
    sites.pinned.flat[1], sites.labels.reshape(8, -1)[:, 1] = True, 2
    lattice, rng = lattice_of(sites, classes, coupling), np.random.default_rng(0)
    drawn = []
    for _ in range(1000):
        lattice.flip_clusters(weights, np.full(8, 0.8), rng.bit_generator.random_raw(8))
        drawn += list(lattice.plan.layout.join(lattice.export(0, shape[0])[0])[:, : shape[0]])
    log_odds = with_own_odds(sites, weights)[0].evidence
    fields, chance, like = enumerate_potts(log_odds, 0.8, sites.labels[0], sites.pinned, coupling)
    found = exact_marginals(np.array(drawn), np.full(len(drawn), 1 / len(drawn)), classes)
    np.testing.assert_allclose(found, exact_marginals(fields, chance, classes), atol=0.025)
    assert like_coupling(np.array(drawn), coupling).mean() == pytest.approx(like @ chance, rel=0.02)
    counts = [np.bincount(sites.evidence[drawn[-1] == k + 1], None, CODES) for k in range(classes)]
    np.testing.assert_array_equal(lattice.histogram[-1], counts)


def test_doubt_is_the_chance_that_two_draws_differ():
    sites, weights = field(3, (20, 9), 3, chains=2)
    lattice = lattice_of(sites, 3, (1, 1), cuts=[0, 8, 20])
    run(lattice, weights, 0.5, 30)
    shares = lattice.counts(30)[:, sites.labels[0] > 0] / 60
    assert lattice.doubt(30) == pytest.approx(1 - np.square(shares).sum(axis=0).mean(), abs=1e-5)


@pytest.mark.parametrize("shape", [(41, 30), (37, 9, 14), (40, 1, 700)])
@either_evidence
def test_chunks_threads_and_disk_change_nothing(shape, own_odds):
    sites, weights = field(1, shape, 4, chains=2)
    coupling, planes = (1, 0.75, 1.25)[: len(shape)], shape[0]
    sites.labels[:, 14:] *= shape[1] != 9  # in one case a chunk on disk has no free site
    if own_odds:
        sites, weights, coupling = with_own_odds(sites, weights)
    outcomes = []
    for layout in ({}, {"cuts": [0, 8, 20, 28, planes], "spilled": [1, 3], "threads": 3}):
        lattice = lattice_of(sites, 4, coupling, **layout)
        run(lattice, weights, 0.6, 6)
        betas, keys = np.array([0.5, 0.9]), np.array([3, 4], np.uint64)
        outcomes.append(
            [
                lattice.labels(0, planes),
                lattice.counts(6, 3, planes - 2),
                lattice.histogram,
                lattice.simulate(betas, keys),
                lattice.conditionals(betas, weights),
                lattice.total_coupling,
            ]
        )
    for whole, cut in zip(*outcomes, strict=True):
        np.testing.assert_array_equal(whole, cut)


@either_evidence
def test_sums_agree_with_a_recount(own_odds):
    shape, coupling, beta = (18, 5, 6), (0.5, 1, 1.5), 0.8
    sites, weights = field(2, shape, 3)
    codes, rows = (0 * sites.evidence, 1) if own_odds else (sites.evidence, CODES)
    if own_odds:
        sites, weights, coupling = with_own_odds(sites, weights)
    lattice = lattice_of(sites, 3, coupling, cuts=[0, 8, 18])
    run(lattice, weights, beta, 3)
    labels = lattice.labels(0, 18)

    counts = [np.bincount(codes[labels == k], minlength=rows) for k in (1, 2, 3)]
    np.testing.assert_array_equal(lattice.histogram[0], counts)
    assert lattice.like_coupling() == like_coupling(labels[None], coupling)

    def pseudolikelihood(beta):
        total = 0
        for site in map(tuple, np.argwhere((labels > 0) & ~sites.pinned)):
            trials = np.repeat(labels[None], 3, axis=0)
            trials[(slice(None), *site)] = 1, 2, 3
            energy = beta * like_coupling(trials, coupling)
            total += energy[labels[site] - 1] - logsumexp(energy)
        return total

    low, middle, high = map(pseudolikelihood, (beta - 0.01, beta, beta + 0.01))
    expected = middle, (high - low) / 0.02, (2 * middle - low - high) / 1e-4
    np.testing.assert_allclose(lattice.conditionals(np.array([beta]))[:, 0], expected, atol=0.03)


@pytest.mark.parametrize("seed", range(20))
def test_any_plan_is_cut_into_chunks_that_can_hold_a_halo(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(1, 1500, 3))
    plan = Plan(Layout(shape), pack_axes((1, 1, 1)), 3, CODES, int(rng.integers(1, 5)))
    cuts = Chunking(plan, int(rng.integers(1, 40)), 10**9).cuts
    assert (cuts[0], cuts[-1]) == (0, shape[0])
    assert len(cuts) == 2 or all(a % 2 == 0 and b - a >= 6 for a, b in pairwise(cuts))
