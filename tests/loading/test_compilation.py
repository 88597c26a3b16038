import itertools
import pickle

import numpy as np
import pennylane as qp
import pytest
from qiskit.quantum_info import SparsePauliOp, Statevector
from scipy.linalg import expm
from scipy.stats import unitary_group

from pl_qtsne import States, datasets
from pl_qtsne.born import random_mps
from pl_qtsne.errors import FidelityWarning, InputError
from pl_qtsne.loading.compilation import (
    chosen_compilation,
    compilations,
    compile_states,
)
from pl_qtsne.loading.fitting import Fitter
from pl_qtsne.loading.layout import LEFT_END
from pl_qtsne.measure.distances import exact_fidelities
from pl_qtsne.mps.permutation import Truncation, vector_as_mps
from pl_qtsne.mps.tensors import amplitudes, right_canonical
from pl_qtsne.seeds import random_sample
from pl_qtsne.states.compiled import CompiledStates
from pl_qtsne.states.exact import amplitudes_of


def qiskit_fidelities(loaded, vectors):
    """Also checks the count of two-qubit gates, and that they join neighbours on the chain."""
    sites, found = np.argsort(loaded.wire_order), []
    for circuit, vector in zip(loaded.to_qiskit(), vectors, strict=True):
        pairs = [[circuit.find_bit(q).index for q in step.qubits] for step in circuit.data]
        gaps = [abs(sites[pair[0]] - sites[pair[1]]) for pair in pairs if len(pair) > 1]
        assert gaps == [1] * loaded.n_two_qubit_gates
        found.append(abs(np.vdot(vector, Statevector(circuit).reverse_qargs().data)) ** 2)
    return np.array(found)


def shuffled(vectors, seed):
    n = vectors.shape[1].bit_length() - 1
    order = np.random.default_rng(seed).permutation(n)
    return vectors.reshape(-1, *[2] * n).transpose(0, *1 + order).reshape(len(vectors), -1)


def random_vectors(n_states, n_qubits, dtype=complex, seed=0):
    values = np.random.default_rng(seed).normal(size=(n_states, 2 << n_qubits))
    vectors = values.view(dtype)[:, : 2**n_qubits]
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("n_qubits", [1, 2, 3, 4, 5])
def test_small_states_reach_the_fidelity(n_qubits, dtype):
    vectors = random_vectors(3, n_qubits, dtype)
    loaded = compile_states(States.from_vectors(vectors), 0.999)
    assert loaded.fidelities.min() >= 0.999
    assert qiskit_fidelities(loaded, vectors) == pytest.approx(loaded.fidelities, abs=1e-6)
    assert ("rz" in loaded.to_qiskit()[0].count_ops()) == (dtype is complex)


def test_compilations_rise_from_the_product_state():
    vectors = shuffled(datasets.xxz_chain(7, [0.0, 1.0, 2.0])[0].vectors, seed=0)
    order = np.argsort(np.random.default_rng(0).permutation(7))
    found = list(itertools.islice(compilations(States.from_vectors(vectors), order), 7))
    counts = [loaded.n_two_qubit_gates for loaded in found]
    assert counts[0] == 0 and 0 < np.diff(counts).min() < 12
    assert np.diff([np.log(loaded.fidelities).mean() for loaded in found]).min() > 0
    assert found[-1].fidelities.min() > 0.98
    for loaded in found:
        assert qiskit_fidelities(loaded, vectors) == pytest.approx(loaded.fidelities, abs=1e-6)


def test_the_result_is_a_set_of_states():
    states = States.from_mps([random_mps(5, 2, seed).cores for seed in range(4)])
    loaded = pickle.loads(pickle.dumps(compile_states(states, 0.9999)))
    assert exact_fidelities(loaded, "infidelity").whole(None) == pytest.approx(
        states.overlaps().whole(None), abs=0.02
    )
    part = loaded[[3, 1]]
    assert part.fidelities.tolist() == loaded.fidelities[[3, 1]].tolist()
    assert part.wire_order.tolist() == loaded.wire_order.tolist()
    assert part.to_qiskit()[0] == loaded.to_qiskit()[3]


def chain_of(bulk, n_sites):
    """The MPS that repeats one (bond, 2, bond) tensor, from bond index 0 to the sum of all."""
    bulk = np.asarray(bulk, dtype=float)
    return [bulk[:1], *[bulk] * (n_sites - 2), bulk.sum(axis=2, keepdims=True)]


def w_state(n_sites):
    bulk = np.array([[[1.0, 0], [0, 1]], [[0, 1], [0, 0]]])
    return [bulk[:1], *[bulk] * (n_sites - 2), bulk[..., 1:]]


def ghz_state(n_sites):
    bulk = np.array([[[1.0, 0], [0, 0]], [[0, 0], [0, 1]]])
    return [np.eye(2)[None], *[bulk] * (n_sites - 2), np.eye(2)[..., None]]


def singlets(n_sites):
    return [np.eye(2)[None], np.array([[0, 1.0], [-1, 0]])[..., None]] * (n_sites // 2)


def aklt_state(n_sites):
    """Singlets on the odd bonds, with each pair across an even bond projected on its triplet."""
    triplet = (np.eye(4) + np.eye(4)[[0, 2, 1, 3]]).reshape(2, 2, 2, 2)
    pair = np.einsum("stlm,mr->lstr", triplet, [[0, 1], [-1, 0]]).reshape(4, 2, 2)
    first, *rest, last = [np.eye(4).reshape(2, 2, 4), pair] * (n_sites // 2)
    return [first[:1], *rest, last[..., :1]]


def cluster_state(n_sites):
    return chain_of([[[1, 0], [0, 1]], [[1, 0], [0, -1]]], n_sites)


def product_state(n_sites):
    return list(random_vectors(n_sites, 1).reshape(-1, 1, 2, 1))


@pytest.mark.parametrize("n_sites", [6, 31])
@pytest.mark.parametrize(
    ("state", "most_gates"),
    [
        (product_state, lambda n: 0),
        (singlets, lambda n: n // 2),
        (ghz_state, lambda n: n - 1),
        (cluster_state, lambda n: n - 1),
        (w_state, lambda n: 2 * n - 3),
    ],
)
def test_known_states_take_no_more_gates_than_their_textbook_circuits(state, most_gates, n_sites):
    loaded = compile_states(States.from_mps([state(n_sites)]), fidelity=0.9999)
    assert loaded.n_two_qubit_gates <= most_gates(loaded.n_qubits)
    assert loaded.fidelities[0] >= 0.9999


def disguised(tensors, seed):
    """The (1, 2**n) state after a random unitary on each qubit, with its qubits shuffled."""
    turned = map(np.matmul, unitary_group.rvs(2, len(tensors), random_state=seed), tensors)
    return shuffled(amplitudes(right_canonical(list(turned)))[None], seed)


@pytest.mark.parametrize(
    ("state", "n_gates"),
    [(product_state, 0), (singlets, 4), (ghz_state, 7), (cluster_state, 7), (w_state, 13)],
)
def test_known_states_in_disguise_are_exact_with_their_textbook_gates(state, n_gates):
    vector = disguised(state(8), seed=4)
    for arguments in [(0.99, None), (1, n_gates)]:
        loaded = compile_states(States.from_vectors(vector), *arguments)
        assert loaded.n_two_qubit_gates <= n_gates
        assert qiskit_fidelities(loaded, vector) > arguments[0] - 1e-6


def test_a_gate_that_does_nothing_goes_where_no_other_can():
    assert compile_states(States.from_mps([w_state(30)])).n_two_qubit_gates <= 2 * 30 - 3


@pytest.mark.parametrize(
    ("state", "max_gates", "fidelity"),
    [
        *((w_state, 2 * m - 3, m / 10) for m in (5, 6, 8)),  # the W state of m qubits
        (cluster_state, 7, 1 / 2),  # an inner qubit in |0⟩ spares both of its gates
        (cluster_state, 5, 1 / 4),
        (singlets, 3, 1 / 4),
    ],
)
def test_a_tight_limit_prepares_a_part_of_the_state_exactly(state, max_gates, fidelity):
    vector = amplitudes(right_canonical(state(10)))[None]
    loaded = compile_states(States.from_vectors(vector), 1, max_gates)
    assert loaded.n_two_qubit_gates <= max_gates
    assert qiskit_fidelities(loaded, vector) > fidelity - 1e-3


def test_a_tight_limit_is_no_worse_than_a_search_for_a_fidelity():
    states = datasets.heisenberg_chains(10, 1, random_state=2)[0]
    n_gates = compile_states(states, 0.97).n_two_qubit_gates
    assert n_gates < 18 and compile_states(states, 1, n_gates).fidelities[0] >= 0.97


@pytest.mark.parametrize("dtype", [float, complex])
def test_layers_from_the_end_of_the_chain_give_their_true_fidelity(dtype):
    vectors, order = random_vectors(2, 6, dtype), np.arange(6)
    chains = [vector_as_mps(vector, Truncation(8)).tensors for vector in vectors]
    fitter = Fitter(chains, np.zeros(2), goal=0.01)
    first = fitter.first_layer(LEFT_END)
    fit = fitter.deepened_patiently(fitter.deepened_patiently(first))
    loaded = CompiledStates(fit.circuits.preparation(order), np.exp(-fit.losses), order)
    assert qiskit_fidelities(loaded, vectors) == pytest.approx(loaded.fidelities, abs=1e-9)
    assert (fit.losses < first.losses / 3).all()


def test_aklt_state_in_an_order_that_is_given():
    vector = amplitudes(right_canonical(aklt_state(8)))
    order = np.random.default_rng(1).permutation(8)
    mixed_up = shuffled(vector[None], seed=1)
    loaded = compile_states(States.from_vectors(mixed_up), 1, seriation=np.argsort(order))
    assert loaded.wire_order.tolist() == np.argsort(order).tolist()
    assert qiskit_fidelities(loaded, mixed_up) > 1 - 1e-6
    assert loaded.n_two_qubit_gates <= 21


def test_seriation_pays_at_equal_gates():
    vectors = shuffled(datasets.heisenberg_chains(12, 3, random_state=11)[0].vectors, seed=2)
    seriated, control = (
        compile_states(States.from_vectors(vectors), 0.999, 44, seriation=seriation)
        for seriation in ("auto", False)
    )
    assert max(seriated.n_two_qubit_gates, control.n_two_qubit_gates) <= 44
    assert np.median(seriated.fidelities) > 0.99 and np.median(control.fidelities) < 0.8
    assert control.wire_order.tolist() == list(range(12))
    # The control's bonds are truncated for the fit, and its fidelities must not hide that.
    for loaded in (seriated, control):
        assert qiskit_fidelities(loaded, vectors) == pytest.approx(loaded.fidelities, abs=1e-5)


def test_a_quench_given_as_shuffled_mps():
    n = 7
    terms = [("ZZ", [k, k + 1], 1) for k in range(n - 1)] + [("X", [k], 0.8) for k in range(n)]
    hamiltonian = SparsePauliOp.from_sparse_list(terms, n).to_matrix()
    vectors = shuffled(np.array([expm(-1j * t * hamiltonian)[:, 0] for t in (0.4, 1.0)]), seed=3)
    chains = [vector_as_mps(vector, Truncation(8)).tensors for vector in vectors]
    loaded = compile_states(States.from_mps(chains))
    assert loaded.n_two_qubit_gates <= 18
    assert qiskit_fidelities(loaded, vectors) == pytest.approx(loaded.fidelities, abs=1e-5)
    assert loaded.fidelities.min() >= 0.99


@pytest.mark.parametrize("max_gates", [0, 1, 4, 7, 13])
def test_the_limit_on_gates_holds_and_is_used(max_gates):
    states = datasets.xxz_chain(6, [0.5, 1.5])[0]
    loaded = compile_states(states, 1, max_gates)
    assert max_gates - 1 <= loaded.n_two_qubit_gates <= max_gates
    assert qiskit_fidelities(loaded, states.vectors) == pytest.approx(loaded.fidelities, abs=1e-6)


def test_a_lower_fidelity_takes_fewer_gates():
    states = datasets.xxz_chain(8, [0.7])[0]
    counts = [compile_states(states, f).n_two_qubit_gates for f in (0.01, 0.6, 0.9, 0.99)]
    assert counts[0] == 0 and np.diff(counts).min() > 0


@pytest.mark.parametrize("max_gates", [None, pytest.param(5000, marks=pytest.mark.slow)])
def test_a_random_state_gets_its_true_fidelity_and_a_warning(max_gates):
    vectors = np.vstack([np.eye(1, 2**12), random_vectors(1, 12)])
    with pytest.warns(FidelityWarning, match="1 of 2 states .* state 1 has the lowest"):
        loaded = compile_states(States.from_vectors(vectors), 0.99, max_gates, seriation=False)
    assert loaded.fidelities[0] > 0.99 and loaded.fidelities[1] < 0.5
    assert qiskit_fidelities(loaded, vectors) == pytest.approx(loaded.fidelities, abs=1e-5)


def test_a_global_phase_adds_no_rotations():
    vectors = datasets.ising_chain(5, [0.5, 1.5])[0].vectors * np.exp([[0.3j], [2j]])
    loaded = compile_states(States.from_vectors(vectors))
    assert set(loaded.to_qiskit()[0].count_ops()) == {"ry", "cz"}
    assert qiskit_fidelities(loaded, vectors).min() >= 0.99


def test_the_same_call_gives_the_same_circuits():
    states = datasets.heisenberg_chains(6, 2, random_state=0)[0]
    assert compile_states(states).to_qiskit() == compile_states(states).to_qiskit()


def test_staircases_start_at_the_centre():
    (circuit,) = compile_states(States.from_mps([ghz_state(20)])).to_qiskit()
    assert circuit.depth(lambda step: len(step.qubits) == 2) == 10


@pytest.mark.parametrize(
    ("states", "message"),
    [
        (np.eye(4), "Wrap amplitudes"),
        ([ghz_state(3)], "States.from_mps"),
        (States.from_circuit(lambda x: qp.RY(x[0], 0), [[0.1]], 1), "circuits already"),
        (States.from_density_matrices([np.eye(2) / 2]), "mixed density matrices"),
        (States.from_shadows(np.zeros((1, 9, 2), int), np.ones((1, 9, 2), int)), "shadows"),
        (States.from_samples([{"01": 5}]), "samples"),
    ],
)
def test_other_kinds_of_states_are_refused(states, message):
    with pytest.raises(InputError, match=message):
        compile_states(states)
    with pytest.raises(InputError, match=message):
        compilations(states, [0])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("fidelity", value) for value in (0, 99, np.nan, "high", None)),
        *(("max_two_qubit_gates", value) for value in (-1, 2.5, True)),
        *(("seriation", v) for v in ("yes", None, [0, 1], [0, 1, 1], [1, 2, 3], [[0], [1, 2], 3])),
        ("verbose", "no"),
    ],
)
def test_bad_settings_are_refused(name, value):
    with pytest.raises(InputError, match=name):
        compile_states(States.from_mps([ghz_state(3)]), **{name: value})


@pytest.mark.slow
def test_twenty_shuffled_heisenberg_chains():
    states = datasets.heisenberg_chains(12, 20, random_state=7)[0]
    vectors = [shuffled(vector[None], seed) for seed, vector in enumerate(states.vectors)]
    for max_gates, least in ((44, 0.99), (66, 0.997)):
        loaded = [compile_states(States.from_vectors(one), 1, max_gates) for one in vectors]
        assert max(one.n_two_qubit_gates for one in loaded) <= max_gates
        assert np.median(list(map(qiskit_fidelities, loaded, vectors))) >= least


def quimb_fidelity(loaded, states):
    import quimb.tensor as qtn

    first, *bulk, last = states.tensors[0]
    exact = qtn.MatrixProductState([first[0], *bulk, last[..., 0]], shape="lpr")
    circuit, (part,) = qtn.CircuitMPS(states.n_qubits), loaded.preparations()
    for gate in part.gates:
        angle = () if gate.param_index is None else (part.angles[0, gate.param_index],)
        circuit.apply_gate(gate.name, *angle, *gate.wires)
    return abs(exact.H @ circuit.psi) ** 2


@pytest.mark.slow
def test_a_long_chain_against_quimb():
    from tenpy import MPS, TFIChain
    from tenpy.algorithms import dmrg

    model = TFIChain({"L": 64, "J": 1.0, "g": 1.0, "bc_MPS": "finite", "conserve": "parity"})
    psi = MPS.from_lat_product_state(model.lat, [["up"]])
    dmrg.run(psi, model, {"trunc_params": {"chi_max": 16, "svd_min": 1e-5}, "max_E_err": 1e-6})
    loaded = compile_states(states := States.from_mps([psi]), 0.9, 252)
    assert quimb_fidelity(loaded, states) == pytest.approx(loaded.fidelities[0], abs=1e-5)
    assert loaded.fidelities[0] >= 0.9 and loaded.n_two_qubit_gates <= 189


@pytest.mark.slow
def test_a_gapless_chain_that_needs_many_layers_reaches_the_fidelity():
    from tenpy import MPS, SpinChain
    from tenpy.algorithms import dmrg

    model = SpinChain({"L": 32, "Jz": -0.5, "bc_MPS": "finite", "conserve": "Sz"})
    psi = MPS.from_lat_product_state(model.lat, [["up"], ["down"]])
    dmrg.run(psi, model, {"trunc_params": {"chi_max": 40, "svd_min": 1e-6}, "max_E_err": 1e-6})
    loaded = compile_states(states := States.from_mps([psi]), 0.99)
    assert quimb_fidelity(loaded, states) == pytest.approx(loaded.fidelities[0], abs=1e-5)
    assert loaded.fidelities[0] >= 0.99 and loaded.n_two_qubit_gates <= 400


@pytest.mark.parametrize("has_stranger", [False, True])
def test_a_choice_on_a_sample_stands_only_if_it_holds_the_other_states(has_stranger):
    angles = np.linspace(0, 1.5, 60)
    qubits = np.column_stack([np.cos(angles), np.sin(angles)])
    vectors = np.einsum("si,sj,sk->sijk", qubits, qubits, qubits).reshape(60, 8)
    if has_stranger:
        unseen = np.setdiff1d(np.arange(60), random_sample(60, 20))[0]
        vectors[unseen] = (np.eye(8)[0] + np.eye(8)[7]) / np.sqrt(2)
    sizes = []

    def choose(options):
        chosen = next(option for option in options if option.fidelities.min() > 0.99)
        sizes.append(len(chosen))
        return chosen

    found = chosen_compilation(States.from_vectors(vectors), [0, 1, 2], choose, 0.8)
    assert sizes == ([20, 60] if has_stranger else [20])
    assert found.n_two_qubit_gates == 2 * has_stranger
    overlaps = np.abs(np.vecdot(amplitudes_of(found.preparations()), vectors)) ** 2
    assert overlaps.min() > 0.99
    assert found.fidelities == pytest.approx(overlaps)
