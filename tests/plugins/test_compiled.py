"""`compile_qnode` against the QNode that it was given."""

import copy
import math
import pickle
import sys
from functools import partial
from types import SimpleNamespace

import autograd
import numpy as np
import pennylane as qp
import pytest
import torch
from autograd.tracer import getval

from pl_qtsne.circuits import paper_layer, ry_encoding
from pl_qtsne.errors import InputError
from pl_qtsne.plugins.compiled.qnode import compile_qnode

WIRES = ["b", 7, "a"]
H = qp.Hamiltonian([0.5, -1.2, 0.3], [qp.X("b") @ qp.Z(7), qp.Y("a"), qp.I(7)])
MATRIX = np.array([[1, 2 - 1j], [2 + 1j, -0.5]])
SCALE = 1.0
INTERFACES = {
    "numpy": np.array,
    "autograd": qp.numpy.array,
    "torch": partial(torch.tensor, requires_grad=True),
    "float32": partial(torch.tensor, requires_grad=True, dtype=torch.float32),
}


def both(function, device="default.qubit", wires=None, **settings):
    node = qp.QNode(function, qp.device(device, wires=wires), **settings)
    return node, compile_qnode(node)


def assert_same(found, expected, tolerance=1e-10):
    assert type(found) is type(expected)
    if isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, tolerance)
        return
    for name in ("dtype", "shape", "requires_grad"):
        assert getattr(found, name, None) == getattr(expected, name, None), name
    np.testing.assert_allclose(*qp.math.unwrap([getval(found), getval(expected)]), 0, tolerance)


def cost(results):
    """A real number that depends on every entry, and on its phase."""
    total = 0
    for k, result in enumerate(results if isinstance(results, list | tuple) else [results]):
        flat = qp.math.reshape(result, (-1,))
        factors = qp.math.convert_like(np.exp(1j * (k + np.arange(len(flat)))), flat)
        total = total + qp.math.sum(qp.math.real(flat * factors + flat**2))
    return total


def outcome(node, interface, *values):
    """The results, and the gradients where the interface has them."""
    args = [INTERFACES[interface](value) for value in values]
    results = node(*args)
    if interface == "numpy":
        return results
    if interface == "autograd":
        return results, qp.grad(lambda *given: cost(node(*given)))(*args)
    return results, torch.autograd.grad(cost(results), args, materialize_grads=True)


def compare(function, shapes, interface, mode, **settings):
    (node, fast), rng = both(function, **settings), np.random.default_rng(0)
    single = interface == "float32" or settings.get("device") == "lightning.qubit"
    for _ in range(2):
        values = [rng.uniform(-1, 1, shape) for shape in shapes]
        found, expected = (outcome(each, interface, *values) for each in (fast, node))
        assert_same(found, expected, 1e-4 if single else 1e-10)
    assert fast.mode in ([mode] if mode else ["replayed", "rebuilt"]), fast.reason


def classifier(x, w):
    qp.AngleEmbedding(x, WIRES, rotation="Y")
    qp.StronglyEntanglingLayers(w, WIRES)
    return [qp.expval(qp.Z(wire)) for wire in WIRES]


def kernel(x, w):
    qp.IQPEmbedding(x, WIRES)
    qp.adjoint(qp.IQPEmbedding)(w[0, 0], WIRES)
    return qp.probs(wires=["a", "b"])


def nonlinear(x, w):
    for k, wire in enumerate(WIRES):
        qp.RY(qp.math.arcsin(x[..., k] / 2) * w[0, k, 0] + 0.3, wire)
        qp.RX(np.pi - 3 * w[0, k, 1], wire)
        qp.CRZ(qp.math.sum(w**2), [wire, WIRES[k - 1]])
    return qp.expval(H), qp.var(H), qp.var(qp.X(7))


def whole_state(x, w):
    qp.adjoint(partial(qp.AngleEmbedding, wires=WIRES))(-x)
    qp.Rot(*w[0, 0], wires=7)
    qp.PhaseShift(w[0, 1, 0], "a")
    qp.GlobalPhase(w[0, 1, 1])
    return qp.state()


def amplitudes(x, w):
    qp.AmplitudeEmbedding(x, ["a", "b"], pad_with=0.5, normalize=True)
    qp.BasicEntanglerLayers(w[0], WIRES)
    return qp.expval(qp.Hermitian(MATRIX, "a")), qp.var(H), qp.probs()


def unnormalised(x, w):
    qp.StatePrep(x[..., :2] * qp.math.exp(1j * x[..., 1:]), "a")
    qp.StronglyEntanglingLayers(w, WIRES)
    return qp.expval(H), qp.var(qp.Z(7))


def bits(x, w):
    qp.BasisState(np.array([1, 0, 1]), WIRES)
    qp.QubitUnitary(qp.RX.compute_matrix(0.3), 7)
    qp.ctrl(qp.RY, ["a", "b"], control_values=[1, 1])(x[..., 0] * w[0, 0, 0], 7)
    return qp.expval(qp.Projector([1, 1], ["a", 7])), qp.var(qp.Hermitian(MATRIX, 7))


def layered(x, w):
    ry_encoding(x, wires=range(3))
    paper_layer(qp.math.reshape(w[0, [0, 1, 2, 0]], (2, 3, 2)), wires=range(3))
    return (qp.expval(qp.X(1)),)


CIRCUITS = {
    classifier: "replayed",
    kernel: "replayed",
    nonlinear: "replayed",
    whole_state: "replayed",
    amplitudes: "rebuilt",
    unnormalised: None,
    bits: None,
    layered: "replayed",
}


@pytest.mark.parametrize("function", CIRCUITS)
@pytest.mark.parametrize("interface", ["autograd", "torch"])
def test_results_and_gradients_of_a_batch(function, interface):
    compare(function, [(2, 3), (1, 3, 3)], interface, CIRCUITS[function])


@pytest.mark.slow
@pytest.mark.parametrize("function", CIRCUITS)
@pytest.mark.parametrize("interface", INTERFACES)
@pytest.mark.parametrize("rows", [(), (1,)])
def test_results_and_gradients_of_one_row(function, interface, rows):
    wires = None if function is layered else ["a", "spare", "b", 7]
    compare(function, [(*rows, 3), (1, 3, 3)], interface, CIRCUITS[function], wires=wires)


@pytest.mark.parametrize("device", ["lightning.qubit", "qtsne.qubit"])
@pytest.mark.parametrize("interface", ["numpy", "autograd", "torch"])
def test_other_exact_devices_keep_their_types(device, interface):
    compare(classifier, [(3,), (1, 3, 3)], interface, "replayed", device=device, wires=WIRES)


@pytest.mark.parametrize("interface", ["autograd", "torch", "float32"])
@pytest.mark.parametrize("function", [nonlinear, amplitudes])
def test_a_plain_qnode_whose_gates_the_device_fuses(function, interface):
    def circuit(x, w):
        tape = qp.tape.make_qscript(function)(x, w)
        for operator in tape.operations:
            qp.apply(operator)
        for wire in WIRES:
            qp.RY(0.3, wire)
            qp.RX(np.array([0.2, 0.4]), wire)
        return [qp.apply(measurement) for measurement in tape.measurements]

    values = [np.random.default_rng(0).uniform(-1, 1, shape) for shape in [(2, 3), (1, 3, 3)]]
    nodes = [qp.QNode(circuit, qp.device(name, WIRES)) for name in ("qtsne.qubit", "default.qubit")]
    found, expected = (outcome(node, interface, *values) for node in nodes)
    for ours, theirs in zip([*found[0], *found[1]], [*expected[0], *expected[1]], strict=True):
        np.testing.assert_allclose(*qp.math.unwrap([ours, theirs]), 0, 1e-5)


def rotated(angle):
    qp.RX(angle, 0)
    return qp.expval(qp.Z(0))


@pytest.mark.parametrize("x", [0.3, qp.numpy.array(0.3), qp.numpy.array([0.3], dtype="float32")])
def test_autograd_gradients_keep_their_types(x):
    node, fast = both(lambda x: rotated(x[0] if qp.math.ndim(x) else x))
    for _ in range(2):
        assert_same(qp.grad(fast, argnums=0)(x), qp.grad(node, argnums=0)(x), 1e-6)
    assert fast.mode == "replayed"


def test_keywords_containers_and_other_arguments():
    def circuit(pair, /, options, repeats=1, gate="RX"):
        for _ in range(repeats):
            {"RX": qp.RX, "RZ": qp.RZ}[gate](pair[0] + pair[1][0] * options["scale"], 0)
        return qp.expval(qp.Z(0))

    node, fast = both(circuit)
    for settings in [{}, {"repeats": 2}, {"repeats": 3}, {"gate": "RZ"}]:
        for value in (0.1, 0.7):
            args, kwargs = [(value, [np.array([value, 2])])], {"options": {"scale": -value}}
            assert_same(fast(*args, **kwargs, **settings), node(*args, **kwargs, **settings))
        assert fast.mode == "replayed"


def caught(x):
    try:
        return 1 / (float(x) - 1234.5)
    except Exception:
        return 2.0


@pytest.mark.parametrize("interface", ["numpy", "torch"])
@pytest.mark.parametrize(
    "angle_of",
    [
        lambda x: 0.3 if x == 1234.5 else x,
        lambda x: x if x < 1000 else 2 * x,
        lambda x: max(x, 1000.0),
        lambda x: math.floor(x.item() / 1000),
        lambda x: len(x[x > 1000]),
        lambda x: len(qp.math.where(x[None] > 1000)[0]),
        lambda x: 1.0 if qp.math.allclose(x, 1234.5) else x,
        lambda x: len(f"{x}"),
        lambda x: [0.1, 0.2][int(x > 1000)],
        lambda x: x * (x > 1000),
        caught,
    ],
)
def test_a_rare_branch_is_taken(angle_of, interface):
    node, fast = both(lambda x: rotated(angle_of(x)))
    for value in (0.5, 0.5, 1234.5, 0.25):
        x = torch.tensor(value, dtype=torch.float64) if interface == "torch" else np.array(value)
        assert_same(fast(x), node(x))


def test_changes_outside_the_function_are_seen(monkeypatch):
    number, array, tensor, nested = 0.1, np.array([0.2]), torch.tensor(0.3), {"a": [0.4]}
    this, observable = sys.modules[__name__], qp.Hamiltonian([1.0], [qp.Z(0)])

    settings = SimpleNamespace(angle=0.0)

    def helper(shift=0.5):
        return SCALE + shift + helper.extra + settings.angle

    def circuit(x):
        qp.RX(x + number + array[0] + float(tensor) + sum(nested["a"]) + helper(), 0)
        qp.RY(this.MATRIX[0, 0].real, 0)
        return qp.expval(observable)

    def rebind():
        nonlocal number, observable
        number, observable = 0.9, qp.Y(0)

    helper.extra = 0.0
    for change in [
        partial(array.fill, 0.7),
        partial(tensor.numpy().fill, 0.8),  # torch's version counter misses this
        partial(nested["a"].append, 0.6),
        partial(monkeypatch.setattr, this, "SCALE", 2.0),
        partial(monkeypatch.setattr, this, "MATRIX", 2 * MATRIX),
        partial(setattr, helper, "extra", 0.3),
        partial(setattr, helper, "__defaults__", (0.1,)),
        partial(setattr, settings, "angle", 0.4),
        rebind,
    ]:
        node, fast = both(circuit)
        before = [fast(0.2), fast(0.2)][-1]
        assert fast.mode == "replayed", fast.reason
        change()
        assert abs(node(0.2) - before) > 1e-3
        assert_same([fast(0.2), fast(0.2)], [node(0.2)] * 2)
        assert fast.mode == "replayed"


@pytest.mark.parametrize(
    "wrap",
    [qp.math.multi_dispatch(argnum=[0]), partial(np.frompyfunc, nin=1, nout=1), np.vectorize],
)
def test_a_global_is_seen_through_a_wrapper(wrap, monkeypatch):
    scaled = wrap(lambda angle, like=None: SCALE * angle)
    node, fast = both(lambda x: rotated(x + scaled(0.5)))
    for scale in (1.0, 1.0, 2.0):
        monkeypatch.setattr(sys.modules[__name__], "SCALE", scale)
        assert_same(fast(0.2), node(0.2))


def test_objects_and_trainable_tensors_are_read_at_every_call():
    model = SimpleNamespace(weight=torch.tensor(0.1, dtype=torch.float64, requires_grad=True))
    _, fast = both(lambda: rotated(model.weight))
    for value in (0.1, 0.5, 0.9):
        model.weight.data.fill_(value)
        assert torch.autograd.grad(fast(), model.weight)[0] == pytest.approx(-np.sin(value))
    assert fast.mode == "rebuilt"


def test_a_function_with_side_effects_runs_once_for_each_call():
    calls = []

    def circuit(x):
        calls.append(None)
        return rotated(x * len(calls))

    _, fast = both(circuit)
    assert [fast(0.3) for _ in range(4)] == pytest.approx(np.cos(0.3 * np.arange(1, 5)))


@pytest.mark.parametrize(
    "draw",
    [
        lambda: float(torch.rand(()) > 0.8),
        lambda: float(np.random.rand() > 0.8),  # noqa: NPY002
        lambda: float(qp.numpy.random.rand() > 0.8),
    ],
)
def test_random_numbers_are_drawn_as_the_qnode_draws_them(draw):
    runs = []
    for node in both(lambda x: rotated(x + draw())):
        torch.manual_seed(0)
        np.random.seed(0)  # noqa: NPY002
        runs.append([node(0.3) for _ in range(12)])
    assert len(set(runs[0])) == 2
    assert_same(*runs)


def test_a_function_that_changes_its_argument_keeps_doing_so():
    def circuit(x):
        x += 1
        return rotated(x)

    (_, fast), x = both(circuit), np.array(0.0)
    assert [fast(x) for _ in range(3)] == pytest.approx(np.cos([1, 2, 3]))


def test_a_function_that_changes_a_container_keeps_doing_so():
    (_, popping), last = both(lambda angles: rotated(angles.pop())), {}
    for _ in range(3):
        angles = [0.0, 0.0]
        assert (popping(angles), angles) == (1, [0.0])

    def remembering(x):
        last["x"] = x
        return rotated(x)

    for node in both(remembering):
        node(0.5)
        assert last == {"x": 0.5}


def test_integers_that_choose_entries_or_shapes_are_read_again():
    for angle_of in (lambda k: k[k][0], lambda k: len(np.sum(np.ones((2, 3)) * k[0], axis=k[1]))):
        node, fast = both(lambda k, angle_of=angle_of: rotated(1.0 * angle_of(k)))
        for k in ([0, 1], [0, 1], [1, 1], [1, 0]):
            assert_same(fast(np.array(k)), node(np.array(k)))


def test_basis_states_and_matrices_may_change():
    def circuit(bits, matrix):
        qp.BasisState(bits, [0, 1])
        qp.QubitUnitary(matrix, 0)
        return qp.probs()

    node, fast = both(circuit)
    for k in [*range(12)] * 3:
        matrix = qp.RX.compute_matrix(k // 4)
        args = np.array([k % 2, k // 2 % 2]), torch.tensor(matrix) if k == 11 else matrix
        assert_same(fast(*args), node(*args))
    assert fast.mode == "rebuilt"


def test_shapes_may_change():
    node, fast = both(lambda x: rotated(x * len(x)))
    for size in (2, 3, 1, 2, 3):
        x = np.linspace(0.1, 1, size)
        assert_same(fast(x), node(x))


def test_shots_noise_and_transforms_stay_with_the_device():
    def noisy(x):
        qp.BitFlip(0.25, 0)
        return rotated(x)

    def sampled():
        return qp.QNode(rotated, qp.device("default.qubit", seed=1), shots=10)

    exact, compiled = both(rotated)
    noise = qp.noise.insert(qp.device("default.mixed", wires=1), qp.BitFlip, 0.1)
    for node, fast in [
        (sampled(), compile_qnode(sampled())),
        both(noisy, "default.mixed", 1),
        (qp.QNode(rotated, noise), compile_qnode(qp.QNode(rotated, noise))),
        (qp.noise.insert(exact, qp.RX, 0.1), compile_qnode(qp.noise.insert(exact, qp.RX, 0.1))),
    ]:
        assert_same([fast(1.0) for _ in range(3)], [node(1.0) for _ in range(3)])
        assert fast.mode == "qnode"
    assert compiled(1.0) == pytest.approx(compiled(1.0))
    assert abs(qp.set_shots(compiled, 1)(1.0)) == 1
    with qp.Tracker(compiled.device) as tracker:
        compiled(1.0)
    assert tracker.totals["executions"] == 1


def test_what_is_not_compiled_goes_through_the_qnode():
    def measured(x):
        qp.RY(x, 1)
        qp.cond(qp.measure(1), qp.X)(0)
        return rotated(x)

    def weighted(x):
        qp.RX(x, 0)
        return qp.expval(x * qp.Z(0))

    def reduced(x):
        qp.IsingXX(x, [0, 1])
        return qp.density_matrix([0])

    for function in (measured, weighted, reduced):
        compare(function, [()], "torch", "qnode")
    _, fast = both(rotated)
    assert np.isnan([fast(0.1), fast(np.nan)]).tolist() == [False, True]


def test_higher_derivatives_and_vectorised_jacobians():
    node, fast = both(nonlinear)
    x, w = np.array([[0.1, 0.5, -0.3]] * 2), np.linspace(0, 1, 9).reshape(1, 3, 3)

    def derivatives(each):
        def of_tensor(x):
            return cost(each(x, torch.tensor(w)))

        functional, given = torch.autograd.functional, torch.tensor(x)
        return [
            functional.jacobian(of_tensor, given, vectorize=True),
            functional.hvp(of_tensor, given, given)[1],
            torch.func.grad(of_tensor)(given),
            autograd.hessian_vector_product(lambda x: cost(each(x, w)))(x, x),
            qp.jacobian(lambda x: each(x, w)[0])(qp.numpy.array(x)),
        ]

    expected = derivatives(node)
    for _ in range(2):
        assert_same(derivatives(fast), expected)


def test_torch_layer_trains_alike():
    def circuit(inputs, weights):
        return classifier(inputs, weights)

    runs, x = [], torch.linspace(-1, 1, 12).reshape(2, 2, 3)
    for node in both(circuit):
        torch.manual_seed(0)
        layer = qp.qnn.TorchLayer(node, {"weights": (1, 3, 3)})
        optimiser = torch.optim.SGD(layer.parameters(), 0.1)
        for _ in range(3):
            optimiser.zero_grad()
            layer(x).square().sum().backward()
            optimiser.step()
        runs.append(layer(x))
    assert_same(*runs, 1e-5)
    assert node.mode == "replayed"


@pytest.mark.parametrize("optimiser", [qp.AdamOptimizer, qp.QNGOptimizer])
def test_pennylane_optimisers_take_the_same_steps(optimiser):
    def circuit(w):
        qp.RY(w[0], 0)
        return rotated(w[1])

    runs = []
    for node in both(circuit, wires=2):
        w, stepper = qp.numpy.array([0.3, 0.8]), optimiser(0.1)
        for _ in range(3):
            w, value = stepper.step_and_cost(node, w)
        runs.append((w, value))
    assert_same(*runs)


def test_it_draws_copies_and_pickles_as_a_qnode():
    node, fast = both(rotated)
    fast(0.1)
    assert qp.draw(fast)(0.2) == qp.draw(node)(0.2)
    for other in (copy.deepcopy(fast), pickle.loads(pickle.dumps(fast))):
        assert [other(0.2), other(0.4)] == pytest.approx(np.cos([0.2, 0.4]))
        assert other.mode == "replayed"


def test_only_a_qnode_is_taken():
    with pytest.raises(InputError, match="takes a QNode, but was given a function"):
        compile_qnode(rotated)


def test_a_tensors_grad_is_never_stale():
    scale, angle = torch.ones(1), torch.tensor(0.5)

    @compile_qnode
    @qp.qnode(qp.device("default.qubit"))
    def circuit(x):
        qp.RX(x * scale.grad[0], 0)
        return qp.expval(qp.Z(0))

    for value in (1.0, 1.0, 2.0, 3.0):
        scale.grad = torch.tensor([value])
        assert circuit(angle).item() == pytest.approx(np.cos(0.5 * value), abs=1e-6)
