"""Transpilation of a circuit to a backend's native gates, on the run's layout."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from qiskit import QuantumCircuit, QuantumRegister

from pl_qtsne.backends.compile.chip import Chip, calibration_of, loss
from pl_qtsne.backends.compile.layout import (
    best_chain,
    checked_layout,
    largest_region,
    listed_qubits,
    place_copies,
)
from pl_qtsne.backends.compile.presets import preset_passes
from pl_qtsne.backends.compile.translation import (
    STANDARD_GATES,
    CircuitSpec,
    backward_cone,
    bits_read,
    instructions_of,
    to_qiskit,
)
from pl_qtsne.backends.config import Config
from pl_qtsne.backends.fake.backends import is_aer
from pl_qtsne.backends.pubs import Pub, PubRunner
from pl_qtsne.errors import NoSignalError, TooLargeError

_SIMPLE_GATES = ("rx", "ry", "rz", "sx", "x", "h", "cx", "cz", "ecr")
_GENERAL_GATES = ("u", "u1", "u2", "u3")
_ROOM_FOR_SAVINGS = 3  # a transpiler is not expected to cut a circuit's errors by more than this

Layouts = tuple[tuple[int, ...], ...]  # the qubits of each copy of a circuit
_Loss = tuple[float, tuple[int, ...]]  # a gate's −ln(1 − error), and its qubits


class Transpiled(NamedTuple):
    """A circuit of native gates on physical qubits, with the map from our parameters to its own."""

    circuit: QuantumCircuit
    copies: np.ndarray  # the copy that each Qiskit parameter belongs to
    param_indices: np.ndarray  # and its angle there. The transpiler drops those with no effect
    layout: list[int]  # the qubit on which each wire starts
    read: list[int]  # the qubit that is read into each bit

    def pub(self, table: np.ndarray, shots: int) -> Pub:
        """The Pub for a (rows, parameters) or (rows, copies, parameters) table of angles."""
        columns = self.copies * table.shape[-1] + self.param_indices
        values = table.reshape(len(table), math.prod(table.shape[1:])).take(columns, axis=1)
        return Pub(self.circuit, np.ascontiguousarray(values, dtype=float), shots)


class Transpiler:
    """Transpiles with the run's own calibration, so that a resumed run sends equal circuits."""

    def __init__(self, config: Config, pub_runner: PubRunner) -> None:
        self._options, self._min_signal = config.transpilation, config.mitigation.min_signal
        self._pub_runner, self._max_copies = pub_runner, config.packing.max_copies
        self._latest: dict[int, list[int]] = {}
        self._calibration: Any = None

    @property
    def chip(self) -> Chip:
        """The run's calibration. It is another object once a resumed run has taken a new one."""
        backend = self._pub_runner.backend
        calibration = self._pub_runner.remember("errors", lambda: calibration_of(backend))
        if calibration is not self._calibration and calibration != self._calibration:
            self._chip, self._latest = Chip(backend.name, calibration, self._options.dead_error), {}
        self._calibration = calibration
        return self._chip

    def layout(self, n_wires: int) -> list[int]:
        """The qubits of the latest circuit of this width, or else the chain that one would get."""
        return list(self._latest.get(n_wires) or self._chain(n_wires))

    def copies(self, n_wires: int) -> Layouts:
        """The qubits of each copy of a packed circuit. A layout set by the user gives one copy."""
        first = self._chain(n_wires)
        if not self.chip.errors or self._options.layout != "best":
            return (tuple(first),)

        def choose() -> list[list[int]]:
            return list(map(list, place_copies(self.chip, tuple(first), self._max_copies)))

        return tuple(map(tuple, self._pub_runner.remember(f"copies/{n_wires}", choose)))

    def __call__(
        self, spec: CircuitSpec, needs_all_bits: bool = False, layouts: Layouts = ()
    ) -> Transpiled:
        """The transpiled circuit. It is refused if its predicted signal is below `min_signal`.

        Args:
            layouts: Where to put copies of the circuit side by side, if it is to be packed.
        """
        layout = self._chain(spec.n_wires)
        if not self.chip.errors:
            return _described(self._for_any_qubits(to_qiskit(spec), layout), layout, spec)
        self._refuse_early(spec, needs_all_bits)
        circuit = to_qiskit(spec)
        if layouts:
            # Each copy takes its chain in the order that suits the first.
            first = self._layout_for(spec, circuit, layout, within=sorted(layout))
            layout = [qubits[layout.index(qubit)] for qubits in layouts for qubit in first]
            circuit = to_qiskit(spec.side_by_side(len(layouts)))
            placed = self._placed(circuit, layout, region=sorted(layout))
        else:
            layout = self._layout_for(spec, circuit, layout)
            placed = self._placed(circuit, layout)
        found = _described(placed, layout, spec)
        first_bits = found.read[: len(spec.measured)]
        share = _signal(list(self._losses(placed)), first_bits, needs_all_bits)
        self._require_signal(share, spec)
        self._latest[spec.n_wires] = layout[: spec.n_wires]
        return found

    def _layout_for(
        self,
        spec: CircuitSpec,
        circuit: QuantumCircuit,
        chain: list[int],
        within: list[int] | None = None,
    ) -> list[int]:
        if self._options.layout != "best" or all(b - a == 1 for a, b in spec.couplings):
            return chain
        name = hashlib.sha256(repr(spec.couplings).encode()).hexdigest()[:12]
        key = f"layout/{spec.n_wires}/{name}" + "/packed" * bool(within)
        return self._pub_runner.remember(key, partial(self._better_layout, circuit, chain, within))

    def _chain(self, n_wires: int) -> list[int]:
        def choose() -> list[int]:
            wanted, chip = self._options.layout, self.chip
            if not chip.errors:
                return self._any_qubits(n_wires)
            if wanted == "best":
                return best_chain(chip, n_wires)
            return checked_layout(chip, range(n_wires) if wanted == "trivial" else wanted, n_wires)

        return self._pub_runner.remember(f"layout/{n_wires}", choose)

    def _any_qubits(self, n_wires: int) -> list[int]:
        backend, wanted = self._pub_runner.backend, self._options.layout
        qubits = listed_qubits(wanted if isinstance(wanted, list) else range(n_wires), n_wires)
        room = backend.num_qubits or np.inf
        if is_aer(backend):  # its limit is for a whole state vector, which a sweep never holds
            room = max(room, n_wires)
        if max(qubits) >= room:
            raise TooLargeError(
                f"The circuit has {max(qubits) + 1} qubits, but {backend.name} has room for only "
                f"{backend.num_qubits}. Use fewer qubits."
            )
        return qubits

    def _for_any_qubits(self, circuit: QuantumCircuit, layout: list[int]) -> QuantumCircuit:
        """A simulator with no couplers gets the gates as they were written."""
        basis = _basis_of(self._pub_runner.backend)
        passes = preset_passes(0, basis_gates=basis, seed_transpiler=1)
        return self._widened(passes.run(circuit), layout, max(layout) + 1)

    def _better_layout(
        self, circuit: QuantumCircuit, chain: list[int], within: list[int] | None
    ) -> list[int]:
        """The chain or Qiskit's own layout, whichever has the lower total error after routing."""
        region = within or largest_region(self.chip)
        chosen = self._passes(region).run(circuit).layout.initial_index_layout(filter_ancillas=True)

        def total_loss(layout: list[int]) -> float:
            return sum(value for value, _ in self._losses(self._placed(circuit, layout)))

        return min(chain, [region[k] for k in chosen], key=total_loss)

    def _placed(
        self, circuit: QuantumCircuit, layout: list[int], region: list[int] | None = None
    ) -> QuantumCircuit:
        region = region or self.chip.region_around(layout)
        routed = self._passes(region, [region.index(qubit) for qubit in layout]).run(circuit)
        return self._widened(routed, region, self._pub_runner.backend.num_qubits)

    def _passes(self, region: list[int], layout: list[int] | None = None) -> Any:
        return preset_passes(
            self._options.optimization_level,
            target=self.chip.target(region),
            initial_layout=layout,
            seed_transpiler=self._options.seed,
        )

    @staticmethod
    def _widened(circuit: QuantumCircuit, region: Sequence[int], width: int) -> QuantumCircuit:
        wide = QuantumCircuit(QuantumRegister(width, "q"), *circuit.cregs)
        wide.compose(circuit, region[: circuit.num_qubits], inplace=True)
        wide.global_phase = 0  # it can hold parameters that no gate has
        return wide

    def _losses(self, circuit: QuantumCircuit) -> Iterator[_Loss]:
        errors = self.chip.errors
        for step, qubits in instructions_of(circuit):
            yield loss(errors.get((step.name, qubits), 0.0)), qubits

    def _refuse_early(self, spec: CircuitSpec, needs_all_bits: bool) -> None:
        """Refuse before transpiling if even the chip's best coupler would leave no signal."""
        best = min((error for *_, error in self.chip.working.edges(data="error")), default=0.0)
        each = loss(best) / _ROOM_FOR_SAVINGS
        losses = [(each, gate.wires) for gate in spec.gates if len(gate.wires) > 1]
        self._require_signal(_signal(losses, spec.measured, needs_all_bits), spec)

    def _require_signal(self, share: float, spec: CircuitSpec) -> None:
        if share < self._min_signal:
            count = sum(len(gate.wires) > 1 for gate in spec.gates)
            raise NoSignalError(
                f"By the calibration of {self.chip.name}, a circuit of {spec.n_wires} qubits "
                f"with {count:,} entangling gates keeps at most {share:.1%} of its signal, and "
                f"min_signal is {self._min_signal:g}, so it was not run. Use shallower circuits "
                "for the states, or fewer qubits or layers."
            )


def _signal(losses: Sequence[_Loss], read: Sequence[int], needs_all_bits: bool) -> float:
    """Π(1 − error) over the light cone of all the `read` qubits, or else of the best one."""
    groups = [read] if needs_all_bits else [[qubit] for qubit in read]
    return math.exp(-min(sum(x for x, _ in backward_cone(losses, group)[1]) for group in groups))


def _basis_of(backend: Any) -> list[str]:
    """Simple gates, and those that a noise model names: it acts on no others."""
    model = getattr(backend.options, "noise_model", None)
    noisy = set(getattr(model, "noise_instructions", ())) & set(STANDARD_GATES)
    wanted = {*_SIMPLE_GATES, *noisy}
    if "rz" not in backend.target or (noisy & set(_GENERAL_GATES) and "sx" not in noisy):
        wanted = {"u3", "cx", "cz", *noisy}
    return sorted(name for name in wanted if name in backend.target)


def _described(circuit: QuantumCircuit, layout: list[int], spec: CircuitSpec) -> Transpiled:
    places = np.array([parameter.index for parameter in circuit.parameters], dtype=int)
    copies, param_indices = np.divmod(places, max(1, spec.n_params))
    return Transpiled(circuit, copies, param_indices, layout, bits_read(circuit))
