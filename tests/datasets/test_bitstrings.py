from itertools import product

import numpy as np
import pennylane as qp
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from scipy.stats import chisquare

from pl_qtsne.datasets.bitstrings import bars_and_stripes, random_ising_tree
from pl_qtsne.errors import InputError


@pytest.mark.parametrize("shape", [(1, 1), (1, 3), (3, 1), (2, 2), (4, 3), (2, 5)])
def test_bars_and_stripes_are_those_found_among_all_images(shape):
    images = np.reshape(list(product([0, 1], repeat=np.prod(shape))), (-1, *shape))
    plain = (images == images[:, :1]).all((1, 2)) | (images == images[:, :, :1]).all((1, 2))
    assert (
        sorted(bars_and_stripes(*shape).tolist()) == images[plain].reshape(plain.sum(), -1).tolist()
    )


@settings(max_examples=20)
@given(st.integers(2, 7), st.integers(0, 2**32))
def test_a_trees_ground_state_is_that_of_pennylanes_hamiltonian(n_spins, seed):
    tree = random_ising_tree(n_spins, seed)
    edges = np.argwhere(np.triu(tree.couplings)).tolist()
    assert len(edges) == n_spins - 1 and connected_components(tree.couplings)[0] == 1
    assert all(0.5 <= abs(tree.couplings[j, i]) <= 1.5 for i, j in edges)
    terms = [tree.couplings[i, j] * qp.Z(i) @ qp.Z(j) for i, j in edges]
    hamiltonian = -qp.matrix(qp.sum(*terms, *map(qp.X, range(n_spins))), range(n_spins))
    assert abs(np.linalg.eigh(hamiltonian)[1][:, 0] @ tree.ground_state) == pytest.approx(1)


def test_a_trees_samples_follow_its_ground_state():
    tree = random_ising_tree(5, 0)
    counts = np.bincount(tree.sample(50_000, 0) @ 2 ** np.arange(5)[::-1], minlength=32)
    assert chisquare(counts, 50_000 * tree.ground_state**2).pvalue > 0.01
    np.testing.assert_array_equal(tree.sample(50, 1), random_ising_tree(5, 0).sample(50, 1))


def test_all_sixteen_trees_on_four_spins_are_equally_likely():
    rng = np.random.default_rng(0)
    couplings = np.array([random_ising_tree(4, rng).couplings for _ in range(240)])
    counts = np.unique(couplings != 0, axis=0, return_counts=True)[1]
    assert len(counts) == 16 and chisquare(counts).pvalue > 0.01
    assert (couplings < 0).sum() == pytest.approx((couplings > 0).sum(), rel=0.25)


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (lambda: bars_and_stripes(0), "n_rows must be a whole number from 1 to 16"),
        (lambda: bars_and_stripes(4, 100), "n_columns must be a whole number from 1 to 16"),
        (lambda: random_ising_tree(1), "n_spins must be a whole number of at least 2"),
        (lambda: random_ising_tree(50), "n_spins must be at most 20"),
        (lambda: random_ising_tree(4, -1), "random_state must be"),
        (lambda: random_ising_tree(4).sample(0), "n_samples must be"),
        (lambda: random_ising_tree(4).sample(10**15), "of memory"),
    ],
)
def test_bad_input_is_refused(job, message):
    with pytest.raises(InputError, match=message):
        job()
