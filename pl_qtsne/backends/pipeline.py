"""From templates and angles to readings: transpile once, bind, run together, mitigate."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pl_qtsne.backends.compile.translation import CircuitSpec
from pl_qtsne.backends.compile.transpiling import Layouts, Transpiled, Transpiler
from pl_qtsne.backends.config import Config
from pl_qtsne.backends.mitigation import Inverses, extrapolation_weights, folded, readout_inverses
from pl_qtsne.backends.pubs import Counts, Pub, PubRunner, as_sent
from pl_qtsne.backends.readings import MitigatedCounts, Shots

_KEPT_CIRCUITS = 1024


class Request(NamedTuple):
    """Rows of one spec.

    Attributes:
        needs_all_bits: Whether an error in any one bit spoils the result, as in a fidelity test.
        is_raw: Whether only the shots themselves are wanted, so that mitigation is spared.
    """

    spec: CircuitSpec
    table: np.ndarray  # (rows, parameters)
    shots: np.ndarray  # (rows,)
    needs_all_bits: bool = False
    is_raw: bool = False


class Pipeline:
    """Everything between a circuit's definition and its pub_runner, for one run."""

    def __init__(self, config: Config, pub_runner: PubRunner) -> None:
        self.config, self.pub_runner = config, pub_runner
        self.transpiler = Transpiler(config, pub_runner)
        self._circuits: dict[tuple[CircuitSpec, bool, Layouts], dict[int, Transpiled]] = {}

    def read(self, requests: Sequence[Request]) -> list[MitigatedCounts]:
        """Run all requests in one call, with a Pub for each circuit and shot count."""
        # All are transpiled first, so that a refusal comes before anything is spent.
        circuits = [self.at_each_scale(r.spec, r.needs_all_bits, r.is_raw) for r in requests]
        inverses = [self._by_wire(r, c[0][1]) for r, c in zip(requests, circuits, strict=True)]
        bundle = _Bundle()
        tickets = [
            [(weight, bundle.add(circuit, request)) for weight, circuit in scales]
            for request, scales in zip(requests, circuits, strict=True)
        ]
        bundle.run(self.pub_runner)
        return [
            MitigatedCounts(
                len(request.table), undo, [Shots(w, bundle.counts(t)) for w, t in scales]
            )
            for request, undo, scales in zip(requests, inverses, tickets, strict=True)
        ]

    def at_each_scale(
        self,
        spec: CircuitSpec,
        needs_all_bits: bool = False,
        is_raw: bool = False,
        layouts: Layouts = (),
    ) -> list[tuple[float, Transpiled]]:
        """The circuit at each noise scale, with that scale's weight in the extrapolation."""
        key, mitigation = (spec, needs_all_bits, layouts), self.config.mitigation
        known = self._circuits.pop(key, None) or {1: self.transpiler(*key)}
        self._circuits[key] = known  # the latest goes last
        if len(self._circuits) > _KEPT_CIRCUITS:
            del self._circuits[next(iter(self._circuits))]
        if is_raw or not mitigation.zne_scales:
            return [(1.0, known[1])]
        for scale in mitigation.zne_scales:
            if scale not in known:
                known[scale] = known[1]._replace(circuit=folded(known[1].circuit, scale))
        weights = extrapolation_weights(mitigation.zne_scales, mitigation.zne_fit)
        return [(w, known[s]) for w, s in zip(weights, mitigation.zne_scales, strict=True)]

    def inverses(self, circuit: Transpiled, is_raw: bool = False) -> Inverses:
        """For the whole layout, so that one calibration serves whichever of its wires are read."""
        qubits, mitigation = sorted({*circuit.layout, *circuit.read}), self.config.mitigation
        if is_raw or not mitigation.readout:
            return dict.fromkeys(qubits, np.eye(2))
        return readout_inverses(self.pub_runner, qubits, mitigation.calibration_shots)

    def _by_wire(self, request: Request, circuit: Transpiled) -> dict[int, np.ndarray]:
        by_qubit, wires = self.inverses(circuit, request.is_raw), request.spec.measured
        return {wire: by_qubit[qubit] for wire, qubit in zip(wires, circuit.read, strict=True)}


class _Ticket(NamedTuple):
    """Where some rows of a request lie in a Pub."""

    pub: tuple[int, int]
    start: int
    rows: np.ndarray


class _Bundle:
    """Gathers the rows that share a circuit and a shot count, and hands their counts back."""

    def __init__(self) -> None:
        self._parts: dict[tuple[int, int], list[Pub]] = defaultdict(list)
        self._sizes: dict[tuple[int, int], int] = defaultdict(int)
        self._results: dict[tuple[int, int], Counts] = {}

    def add(self, circuit: Transpiled, request: Request) -> list[_Ticket]:
        tickets = []
        for shots in np.unique(request.shots).tolist():
            rows, key = np.flatnonzero(request.shots == shots), (id(circuit), shots)
            self._parts[key].append(circuit.pub(request.table[rows], shots))
            tickets.append(_Ticket(key, self._sizes[key], rows))
            self._sizes[key] += len(rows)
        return tickets

    def run(self, pub_runner: PubRunner) -> None:
        pubs = {key: _as_one(parts) for key, parts in self._parts.items()}
        results = iter(
            pub_runner.run([pub for own in pubs.values() for pub in own]) if pubs else []
        )
        for key, own in pubs.items():
            counts = Counts.joined([next(results) for _ in own], range(len(own)))
            order = np.argsort(counts.rows, kind="stable")
            self._results[key] = Counts(*(array[order] for array in counts))

    def counts(self, tickets: list[_Ticket]) -> Counts:
        parts = []
        for pub, start, rows in tickets:
            whole = self._results[pub]
            own = slice(*np.searchsorted(whole.rows, [start, start + len(rows)]))
            parts.append(Counts(rows[whole.rows[own] - start], *(a[own] for a in whole[1:])))
        return Counts.joined(parts)


def _as_one(parts: list[Pub]) -> list[Pub]:
    return as_sent(parts[0]._replace(values=np.vstack([part.values for part in parts])))
