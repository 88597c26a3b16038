import numpy as np
import pennylane as qp
import pytest

from pl_qtsne import States, fidelity_matrix
from pl_qtsne.circuits.readouts import local_words, word_operator
from pl_qtsne.errors import InputError

UP = np.reshape([1.0, 0], (1, 2, 1))


def test_fidelities_and_expectations_are_those_of_dense_vectors(random_mps, dense):
    chains = random_mps(7, 6, 5)
    states, vectors = States.from_mps(chains), dense(chains)
    assert np.allclose(fidelity_matrix(states), np.abs(vectors.conj() @ vectors.T) ** 2, 0, 1e-12)
    assert np.allclose(states[::2].preparations()[0].amplitudes, vectors[::2], 0, 1e-12)
    words = [*local_words(6)[::5], ((0, "Y"), (2, "Y"), (3, "Z"), (5, "Y"))]
    matrices = np.array([qp.matrix(word_operator(word), range(6)) for word in words])
    expected = np.einsum("si,wij,sj->sw", vectors.conj(), matrices, vectors).real
    assert np.allclose(states.expectations(words).means, expected, 0, 1e-12)


def test_one_state_and_ends_without_outer_bonds_are_taken(random_mps, dense):
    _, chain = random_mps(2, 4, 3)
    states = States.from_mps([chain[0][0], *chain[1:-1], chain[-1][..., 0]])
    assert np.allclose(states.preparations()[0].amplitudes, dense([chain]))


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_norm_of_a_long_chain_may_be_out_of_range(scale):
    states = States.from_mps([[scale * np.reshape([3, 4], (1, 2, 1))] * 50, [UP] * 50])
    assert np.isclose(fidelity_matrix(states)[0, 1], 0.36**50, 1e-10, 0)


@pytest.mark.parametrize(
    ("faulty", "message"),
    [
        ([UP, 0 * UP, UP], "has norm 0"),
        ([np.ones((1, 2, 2)), np.array([UP[0], -UP[0]]), UP], "has norm 0"),
        ([UP, np.nan * UP, UP], "holds NaN or infinity at site 1"),
        ([UP, UP, np.ones((1, 3, 1))], "has dimension 3 at site 2"),
        ([UP, UP], "has 2 sites, unlike state 0 with 3"),
        ([UP, np.ones((2, 2, 1)), UP], "has shape .* whose bonds differ"),
        ([np.ones((2, 2, 2))] * 3, "has outer bonds of sizes 2 and 2"),
        ([UP, np.ones((1, 2, 2, 1)), UP], r"has shape \(1, 2, 2, 1\) at site 1"),
        ([np.ones((2, 2)), np.ones((2, 2, 2)), np.ones((2, 2))], "has only axes of size 2"),
        ([UP, "up", UP], "has the type"),
        ([UP] * 1001, "has 1,001 sites"),
        ([], "has no sites"),
        (None, "is of type NoneType"),
    ],
)
def test_what_is_no_state_is_refused_by_number(faulty, message):
    with pytest.raises(InputError, match=f"State 1 {message}"):
        States.from_mps([[UP] * 3, faulty])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("conserve", ["Sz", "parity", None])
@pytest.mark.parametrize("name", ["SpinHalfSite", "SpinSite"])
def test_tenpy_ground_states_match_exact_diagonalisation(name, conserve):
    import tenpy

    n, fields = 6, np.linspace(-0.4, 0.9, 6)
    site = getattr(tenpy, name)(conserve=conserve)
    model = tenpy.CouplingModel(tenpy.Chain(n, site, bc="open", bc_MPS="finite"))
    model.add_coupling(2, 0, "Sp", 0, "Sm", 1, plus_hc=True)
    model.add_coupling(4, 0, "Sz", 0, "Sz", 1)
    model.add_onsite(2 * fields, 0, "Sz")
    psi = tenpy.MPS.from_product_state([site] * n, ["up", "down"] * 3, unit_cell_width=n)
    options = {"trunc_params": {"svd_min": 1e-14}, "max_E_err": 1e-14, "min_sweeps": 4}
    tenpy.algorithms.dmrg.run(psi, tenpy.MPOModel(model.lat, model.calc_H_MPO()), options)
    psi.convert_form(["A", "A", "C", "B", "A", "B"])
    terms = [p(k) @ p(k + 1) for k in range(n - 1) for p in (qp.X, qp.Y, qp.Z)]
    matrix = qp.matrix(qp.sum(*terms, *(h * qp.Z(k) for k, h in enumerate(fields))), range(n))
    (vector,) = States.from_mps(psi).preparations()[0].amplitudes
    assert abs(np.vdot(np.linalg.eigh(matrix)[1][:, 0], vector)) == pytest.approx(1, abs=1e-10)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_quimb_states_match_their_dense_vectors():
    import quimb.tensor as qtn

    dmrg = qtn.DMRG2(qtn.MPO_ham_ising(6, j=4, bx=1.5), p0=qtn.MPS_rand_state(6, 2, seed=0))
    dmrg.solve()
    items = [
        dmrg.state,
        qtn.MPS_rand_state(6, 2, dtype=complex, seed=1),
        qtn.MPS_computational_state("011010"),
    ]
    vectors = np.array([psi.to_dense().ravel() for psi in items])
    assert np.allclose(States.from_mps(items).preparations()[0].amplitudes, vectors, 0, 1e-10)
    with pytest.raises(InputError, match="State 0 is cyclic"):
        States.from_mps([qtn.MPS_rand_state(6, 2, cyclic=True, seed=0)])
