import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pl_qtsne.states.span import span_of


def family(n_states, scales, is_complex=True, seed=0):
    """Unit vectors of 64 amplitudes, with components of these `scales` along random axes."""
    rng, unit = np.random.default_rng(seed), [1, 1j * is_complex]
    axes = np.linalg.qr(rng.normal(size=(64, len(scales), 2)) @ unit)[0].T
    vectors = (rng.normal(size=(n_states, len(scales), 2)) @ unit * scales) @ axes
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@given(st.integers(1, 700), st.floats(0.1, 0.6), st.booleans(), st.integers(0, 9))
def test_no_state_loses_more_than_is_allowed(n_states, ratio, is_complex, seed):
    vectors = family(n_states, ratio ** np.arange(64), is_complex, seed)
    rows = span_of(vectors, 1e-5, 32)
    np.testing.assert_allclose(rows @ rows.conj().T, np.eye(len(rows)), atol=1e-12)
    outside = vectors - vectors @ rows.conj().T @ rows
    assert (np.abs(outside) ** 2).sum(axis=1).max() <= 1e-5


def test_it_has_the_rank_of_the_states_and_is_none_above_the_limit():
    vectors = family(100, np.ones(12))
    assert len(span_of(vectors, 1e-5, 12)) == 12
    assert span_of(vectors, 1e-5, 11) is None
    assert span_of(vectors, 1e-5, 5) is None


def test_a_stranger_is_never_projected_away():
    vectors = family(2000, np.ones(3))
    for position in range(0, 2000, 250):
        with_stranger = vectors.copy()
        with_stranger[position] = family(1, np.ones(64), seed=1)[0]
        rows = span_of(with_stranger, 1e-5, 32)
        assert rows is None or np.linalg.norm(rows.conj() @ with_stranger[position]) > 0.9999
