"""Seats, the copies' places on a chip, and their agreement: the parts that run no circuit."""

from itertools import combinations, pairwise

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pl_qtsne.backends.compile.chip import Chip, calibration_of
from pl_qtsne.backends.compile.layout import best_chain, place_copies
from pl_qtsne.backends.fake.backends import local_backend
from pl_qtsne.backends.packing.assignment import EMPTY, assign_rows, base_shots
from pl_qtsne.backends.packing.rows import fit_response
from pl_qtsne.errors import InputError, TooLargeError

BUNDLES = st.lists(st.tuples(st.sampled_from([1, 2, 4]), st.integers(1, 6)), min_size=1)


def batch_of(shapes, rng):
    """The shots and bundles of shuffled rows, from each bundle's size and multiple of 64 shots."""
    sizes, multiples = np.transpose([*shapes, (1, 1)])
    bundles = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return rng.normal(size=(len(bundles), 3)), 64 * multiples[bundles], 7 * bundles


@given(BUNDLES, st.integers(1, 30), st.integers(0, 99))
def test_each_row_gets_its_shots_on_the_copies_of_its_bundle(shapes, n_copies, seed):
    table, shots, bundles = batch_of(shapes, np.random.default_rng(seed))
    rows, base = assign_rows(table, shots, bundles, np.ones(n_copies, dtype=bool))
    on_copy = np.array([(rows == row).sum(axis=0) for row in range(len(table))])
    np.testing.assert_array_equal(base * on_copy.sum(axis=1), shots)
    assert all(
        (on_copy[bundles == bundle] == on_copy[row]).all() for row, bundle in enumerate(bundles)
    )
    assert len(rows) < shots.sum() / base / n_copies + max(size for size, _ in shapes)

    other = assign_rows(
        *batch_of(shapes, np.random.default_rng(seed + 1)), np.ones(n_copies, dtype=bool)
    )
    assert other.executions == len(rows) * base


@pytest.mark.parametrize("repeat", [np.tile, np.repeat])
def test_equal_rows_go_to_different_copies(repeat):
    points = repeat(np.arange(50), 8)
    table = np.random.default_rng(0).normal(size=(50, 7))[points]
    rows, _ = assign_rows(table, np.full(400, 64), np.arange(400), np.ones(25, dtype=bool))
    assert rows.shape == (16, 25)
    assert {len(set(np.nonzero(points[rows] == point)[1])) for point in range(50)} == {8}


def test_a_row_with_many_shots_is_spread():
    rows, base = assign_rows(np.eye(3), np.full(3, 1024), np.arange(3), np.ones(24, dtype=bool))
    assert (base, np.bincount(rows[0]).tolist(), len(rows)) == (128, [8, 8, 8], 1)
    assert [base_shots(np.array(s), 25) for s in ([128, 192], [100, 101], [10**6])] == [
        64,
        100,
        40_000,
    ]


@given(BUNDLES, st.lists(st.booleans(), min_size=1, max_size=9))
def test_bad_copies_are_left_empty_at_no_extra_cost(shapes, others):
    batch, usable = batch_of(shapes, np.random.default_rng(0)), np.array([*others, True])
    found = assign_rows(*batch, usable)
    assert (found.rows[:, ~usable] == EMPTY).all()
    assert set(found.rows.ravel()) - {EMPTY} == set(range(len(batch[0])))
    assert found.executions <= assign_rows(*batch, usable | True).executions


def test_unequal_shots_are_refused():
    with pytest.raises(InputError, match="equal shots"):
        assign_rows(np.eye(2), np.array([64, 128]), np.zeros(2), np.ones(3, dtype=bool))
    with pytest.raises(TooLargeError, match="less unequal"):
        assign_rows(np.eye(2), np.array([1, 10**12]), np.arange(2), np.ones(3, dtype=bool))


@pytest.mark.parametrize(
    ("name", "n_wires", "least"), [("fake_fez", 4, 25), ("fake_torino", 4, 18), ("fake_fez", 40, 2)]
)
def test_copies_are_working_chains_that_no_coupler_joins(name, n_wires, least):
    chip = Chip(name, calibration_of(local_backend(name)), 0.25)
    first = tuple(best_chain(chip, n_wires))
    copies = place_copies(chip, first, 1000)
    assert copies[0] == first and len(copies) >= least
    assert len({qubit for qubits in copies for qubit in qubits}) == n_wires * len(copies)
    assert all(chip.working.has_edge(*pair) for qubits in copies for pair in pairwise(qubits))
    assert not any(nx.cut_size(chip.graph, *pair) for pair in combinations(copies, 2))


def test_known_scales_are_found_and_a_copy_without_signal_is_dropped():
    rng = np.random.default_rng(0)
    scales, truth = rng.uniform(0.8, 1, (12, 3)), rng.uniform(-1, 1, (14, 1, 3))
    scales[5], contrasts = 0.1, np.where(np.arange(12) == 0, 0.05, 0.95)
    read = scales * truth + rng.normal(0, 0.01, (12, 3))
    response = fit_response(read + rng.normal(0, 1e-4, read.shape), 1e-8, contrasts)
    assert np.flatnonzero(~response.usable).tolist() == [0, 5]
    undone = response.undone(read)[:, response.usable]
    assert np.ptp(undone, axis=1).max() < 1e-3
    np.testing.assert_allclose(undone[:, 0], read[:, 1], atol=0.03)


def test_probes_without_signal_change_nothing():
    noise = np.random.default_rng(0).normal(0, 0.045, (14, 25, 4))
    response = fit_response(noise, 0.045**2, np.ones(25))
    assert response.usable.all() and np.abs(response.scales - 1).max() < 0.06
