"""Both devices and `compile_qnode` against default.qubit, over operations and templates.

The oracle runs one row at a time on plain numbers, and its gradient is a central difference of
exact values. So it does not share the faults of PennyLane's own batching and differentiation.
"""

import numpy as np
import pennylane as qp
import pytest
import torch

from pl_qtsne.plugins.compiled.qnode import compile_qnode

SHOTS = 10**5
DEVICES = {  # name, shots, tolerance for values and for gradients
    "exact": ("qtsne.qubit", None, 1e-9, 1e-6),
    "compiled": ("qtsne.qubit", None, 1e-9, 1e-6),
    "shots": ("qtsne.qubit", SHOTS, 0.02, 0.06),
    "qiskit": ("qtsne.qiskit", 100 * SHOTS, 0.003, 0.02),
}
SPECIAL = [0.0, np.pi, 2 * np.pi, -np.pi / 2]
H = qp.X(0) + 0.3 * qp.Z(0) @ qp.Z(1)


def spread(t, *shape):
    """An array of multiples of t, so that all its entries are at special angles together."""
    factors = np.resize([1.0, -1.0, 2.0], shape)
    return qp.math.reshape(t, (*t.shape, *[1] * len(shape))) * qp.math.convert_like(factors, t)


def by_angles(name):
    kind = getattr(qp, name)
    return lambda t: kind(*[t, -t, 2 * t][: kind.num_params], wires=range(kind.num_wires))


def on_angles(kind):
    """Whether an operation takes only angles and wires."""
    shapes = getattr(kind, "ndim_params", None)
    return isinstance(shapes, tuple) and set(shapes) == {0} and isinstance(kind.num_wires, int)


NAMES = sorted(qp.ops.qubit.__ops__ | {"CRX", "CRY", "CRZ", "CRot", "ControlledPhaseShift"})
BROADCASTING = {name: by_angles(name) for name in NAMES if on_angles(getattr(qp, name, None))} | {
    "MultiRZ": lambda t: qp.MultiRZ(t, [0, 1, 2]),
    "PauliRot": lambda t: qp.PauliRot(t, "XIY", [0, 1, 2]),
    "PCPhase": lambda t: qp.PCPhase(t, 3, [0, 1, 2]),
    "GlobalPhase": lambda t: qp.GlobalPhase(t, 0),
    "evolve word": lambda t: qp.evolve(qp.X(0) @ qp.Y(1), t),
    "evolve commuting": lambda t: qp.evolve(qp.X(0) @ qp.X(1) - 0.4 * qp.Y(0) @ qp.Y(1), t),
    "evolve sum": lambda t: qp.evolve(H, t),
    "exp": lambda t: qp.exp(qp.X(0) @ qp.Y(1), 1j * t),
    "prod": lambda t: qp.prod(qp.RX(t, 0), qp.CNOT([0, 1]), qp.RY(t, 1)),
    "pow": lambda t: qp.pow(qp.CRX(t, [0, 1]), 2),
    "QubitUnitary": lambda t: qp.QubitUnitary(qp.RX.compute_matrix(t), 0),
    "SpecialUnitary": lambda t: qp.SpecialUnitary(spread(t, 3), 0),
    "AngleEmbedding": lambda t: qp.AngleEmbedding(spread(t, 2), [0, 1]),
    "IQPEmbedding": lambda t: qp.IQPEmbedding(spread(t, 2) / 4, [0, 1]),
    "QAOAEmbedding": lambda t: qp.QAOAEmbedding(spread(t, 2), np.ones((1, 3)), [0, 1]),
    "BasicEntangler": lambda t: qp.BasicEntanglerLayers(spread(t, 1, 3), [0, 1, 2]),
    "StronglyEntangling": lambda t: qp.StronglyEntanglingLayers(spread(t, 1, 2, 3), [0, 1]),
}
SINGLE = {
    "two-qubit matrix": lambda t: qp.QubitUnitary(qp.CRY.compute_matrix(t), [1, 0]),
    "Diagonal": lambda t: qp.DiagonalQubitUnitary(qp.math.exp(1j * spread(t, 4)), [0, 1]),
    "evolve coefficient": lambda t: qp.evolve(qp.dot([t, 0.5], [qp.X(0), qp.Z(0)]), 0.7),
    "TrotterProduct": lambda t: qp.TrotterProduct(H, t, n=2, order=2),
    "ApproxTimeEvolution": lambda t: qp.ApproxTimeEvolution(H, t, 2),
    "CommutingEvolution": lambda t: qp.CommutingEvolution(qp.X(0) @ qp.Y(1) + qp.Z(2), t),
    "Select": lambda t: qp.Select([qp.RX(t, 0), qp.Y(0), qp.PhaseShift(t, 0)], control=[1, 2]),
    "SelectPauliRot": lambda t: qp.SelectPauliRot(spread(t, 4), [0, 1], 2, "Y"),
    "ControlledSequence": lambda t: qp.ControlledSequence(qp.RX(t / 2, 0), [1, 2]),
    "PhaseEstimation": lambda t: qp.QuantumPhaseEstimation(qp.RY(t, 0), estimation_wires=[1, 2]),
    "Reflection": lambda t: qp.Reflection(qp.prod(qp.H(0), qp.RY(t, 1)), t),
    "FABLE": lambda t: qp.FABLE(qp.math.sin(spread(t, 2, 2)) / 2, [0, 1, 2]),
    "QDrift": lambda t: qp.QDrift(H, t, n=3, seed=1),
    "Amplification": lambda t: qp.AmplitudeAmplification(qp.RY(t, 0), qp.Z(0)),
    "phase factor": lambda t: qp.s_prod(qp.math.exp(1j * t), qp.X(0)),
    "QSVT": lambda t: qp.QSVT(qp.H(0), [qp.PCPhase(t, 1, [0, 1]), qp.PCPhase(-t, 3, [0, 1])]),
    "ArbitraryUnitary": lambda t: qp.ArbitraryUnitary(spread(t, 3), [1]),
    "ArbitraryState": lambda t: qp.ArbitraryStatePreparation(spread(t, 6), [0, 1]),
    "TwoDesign": lambda t: qp.SimplifiedTwoDesign(spread(t, 2), spread(t, 1, 1, 2), [0, 1]),
    "RandomLayers": lambda t: qp.RandomLayers(spread(t, 1, 3), [0, 1], seed=1),
    "FermionicSingle": lambda t: qp.FermionicSingleExcitation(t, wires=[0, 1, 2]),
    "FermionicDouble": lambda t: qp.FermionicDoubleExcitation(t, wires1=[0, 1], wires2=[2, 3]),
    "ConservingU1": lambda t: qp.ParticleConservingU1(spread(t, 1, 1, 2), [0, 1]),
    "ConservingU2": lambda t: qp.ParticleConservingU2(spread(t, 1, 3), [0, 1]),
    "GateFabric": lambda t: qp.GateFabric(spread(t, 1, 1, 2), range(4), np.zeros(4, int)),
    "QFT": lambda t: qp.prod(qp.QFT([0, 1, 2]), qp.RY(t, 0), qp.GroverOperator([0, 1, 2])),
    "fixed": lambda t: qp.prod(qp.ISWAP([0, 1]), qp.RY(t, 0), qp.ECR([1, 2]), qp.CCZ([0, 1, 2])),
}
GATES = BROADCASTING | SINGLE
# Under autograd, PennyLane itself cannot build or control these.
TORCH_ONLY = {"QubitUnitary", "two-qubit matrix", "SpecialUnitary"}
FORMS = {
    "plain": lambda gate: gate,
    "adjoint": qp.adjoint,
    "controlled": lambda gate: qp.ctrl(gate, [4]),
    "twice controlled": lambda gate: qp.ctrl(gate, [4, 5], control_values=[1, 0]),
}


def circuit_of(name, form):
    with qp.QueuingManager.stop_recording():
        wires = list(FORMS[form](GATES[name](np.array(0.1))).wires)
    before, after = np.random.default_rng(0).uniform(0.6, 2.5, (2, len(wires), 2))

    def circuit(t):
        for wire, (polar, azimuth) in zip(wires, before, strict=True):
            qp.U3(polar, azimuth, 0.0, wire)
        with qp.QueuingManager.stop_recording():
            gate = FORMS[form](GATES[name](t))
        qp.apply(gate)
        for wire, (polar, azimuth) in zip(wires, after, strict=True):
            qp.U3(polar, 0.0, azimuth, wire)
        return qp.probs(wires)

    return circuit, np.random.default_rng(1).choice([-1.0, 1.0], 2 ** len(wires))


def compare(name, form, kind, angles, interface="torch"):
    """Probabilities, and the gradient of a signed sum of them, for one angle or a batch."""
    (circuit, signs), angles = circuit_of(name, form), np.array(angles)
    device, shots, value_tolerance, gradient_tolerance = DEVICES[kind]
    node = qp.QNode(circuit, qp.device(device, seed=0), shots=shots)
    exact = qp.QNode(circuit, qp.device("default.qubit"), diff_method=None)

    def oracle(step):
        rows = [exact(np.array(angle + step)) for angle in angles.ravel()]
        return np.reshape(rows, (*angles.shape, -1))

    def differentiated(at):
        if interface == "torch":
            leaf = torch.tensor(at, requires_grad=True)
            result = node(leaf)
            total = result.matmul(torch.tensor(signs)).sum()
            return result.detach(), torch.autograd.grad(total, leaf)[0]
        leaf = qp.numpy.array(at)
        return node(leaf), qp.grad(lambda t: qp.math.sum(node(t) * signs))(leaf)

    if kind == "compiled":
        node = compile_qnode(node)
        differentiated(0.4 * (angles == 0))  # a trace at a special angle must hold at others too
    values, slopes = differentiated(angles)
    up, down, case = oracle(1e-5), oracle(-1e-5), f"{form} {name}, {kind}, {interface}, {angles}"
    assert values.shape == up.shape, case
    np.testing.assert_allclose(values, (up + down) / 2, 0, value_tolerance + 1e-8, err_msg=case)
    np.testing.assert_allclose(
        slopes, (up - down) @ signs / 2e-5, 0, gradient_tolerance, err_msg=case
    )


@pytest.mark.parametrize(
    "case",
    [
        ("RY", "twice controlled", "exact", SPECIAL, "autograd"),
        ("PhaseShift", "twice controlled", "exact", 0.0),
        ("PCPhase", "plain", "exact", SPECIAL),
        ("RX", "twice controlled", "shots", 0.0),
        ("TrotterProduct", "plain", "shots", 0.7, "autograd"),
        ("Select", "plain", "qiskit", 0.0),
        ("exp", "plain", "qiskit", 0.7, "autograd"),
        ("evolve sum", "adjoint", "exact", [0.0, 0.7]),
        ("prod", "plain", "shots", [0.7]),
        ("FermionicSWAP", "plain", "qiskit", [0.0, 0.7]),
        ("MultiRZ", "plain", "qiskit", [0.7]),
        ("evolve coefficient", "plain", "exact", 0.0, "autograd"),
        ("QubitUnitary", "twice controlled", "exact", [0.0, np.pi]),
        ("Rot", "controlled", "compiled", SPECIAL, "autograd"),
        ("evolve commuting", "adjoint", "compiled", 0.7),
    ],
    ids=str,
)
def test_gates_that_pennylane_decomposes_by_value_or_cannot_shift(case):
    compare(*case)


@pytest.mark.slow
@pytest.mark.parametrize("name", GATES)
def test_every_gate_in_every_form(name):
    """Exact in all forms. Sampling is slow, so there the seed picks a form for each device."""
    rng = np.random.default_rng(list(name.encode()))
    angles = [0.0, rng.choice(SPECIAL[1:]), rng.uniform(-3, 3)]
    interfaces = rng.permutation(["torch", "torch" if name in TORCH_ONLY else "autograd"] * 2)
    for form, interface in zip(FORMS, interfaces, strict=True):
        for given in [0.0, angles] if name in BROADCASTING else angles:
            compare(name, form, "exact", given, interface)
    for kind in ("shots", "qiskit"):
        given = rng.choice(angles, rng.integers(1, 3) if name in BROADCASTING else None)
        compare(name, rng.choice(list(FORMS)[:3]), kind, given, rng.choice(interfaces))


@pytest.mark.slow
@pytest.mark.parametrize("name", GATES)
def test_every_gate_compiled(name):
    """Plain under both interfaces, and in one other form, which the seed picks."""
    rng = np.random.default_rng(list(name.encode()))
    angles = [0.0, rng.uniform(-3, 3)]
    interfaces = rng.permutation(["torch", "torch" if name in TORCH_ONLY else "autograd"])
    for interface, angle in zip(interfaces, angles, strict=True):
        compare(name, "plain", "compiled", angle, interface)
    given = angles if name in BROADCASTING else angles[1]
    compare(name, rng.choice(list(FORMS)[1:]), "compiled", given, interfaces[0])
