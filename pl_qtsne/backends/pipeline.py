"""From circuits and angles to mitigated counts: transpile once, bind, run together, mitigate."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from pl_qtsne.backends.compile.chip import Chip
from pl_qtsne.backends.compile.translation import CircuitSpec
from pl_qtsne.backends.compile.transpiling import Layouts, Transpiled, Transpiler
from pl_qtsne.backends.config import Config
from pl_qtsne.backends.estimation import MitigatedCounts
from pl_qtsne.backends.mitigation import Inverses, extrapolation_weights, folded, readout_inverses
from pl_qtsne.backends.pubs import Counts, Pub, PubRunner
from pl_qtsne.circuits.readouts import PARITY

_KEPT_CIRCUITS = 1024


class Request(NamedTuple):
    """A circuit with rows of angles to run it at.

    Attributes:
        words: The wires of each observable that is read by itself. With none, all the measured
            wires are read together.
        values: The words' eigenvalues on each group of wires, as in `MitigatedCounts.part_means`.
        layouts: The qubits of each copy, if copies of the circuit run side by side.
        needs_all_bits: Whether an error in any one bit spoils the result, as in a fidelity test.
        is_raw: Whether only samples are wanted, so that no mitigation is paid for.
    """

    spec: CircuitSpec
    table: np.ndarray  # (rows, parameters) or (rows, copies, parameters)
    shots: np.ndarray  # (rows,)
    words: tuple[tuple[int, ...], ...] = ()
    values: tuple[float, ...] = PARITY
    layouts: Layouts = ()
    needs_all_bits: bool = False
    is_raw: bool = False

    @property
    def n_copies(self) -> int:
        return max(1, len(self.layouts))

    @property
    def parts(self) -> tuple[tuple[int, ...], ...]:
        """The classical bits of each word, copy by copy."""
        n_bits, bit_of = len(self.spec.measured), self.spec.measured.index
        firsts = (copy * n_bits for copy in range(self.n_copies))
        return tuple(tuple(k + bit_of(w) for w in word) for k in firsts for word in self.words)


class Pipeline:
    """Transpiles, runs and mitigates the circuits of one run."""

    def __init__(self, config: Config, pub_runner: PubRunner) -> None:
        self.config, self.pub_runner = config, pub_runner
        self.transpiler = Transpiler(config, pub_runner)
        self._circuits: dict[tuple[CircuitSpec, bool, Layouts], dict[int, Transpiled]] = {}
        self._chip: Chip | None = None  # for which they were transpiled

    def read(self, requests: Sequence[Request]) -> list[MitigatedCounts]:
        """The counts of each request, from one call of the PUB runner."""
        group = PubGroup(self, requests)
        inverses = group.readout_inverses()
        return group.counts(iter(self.pub_runner.run(group.pubs) if group.pubs else []), inverses)

    def at_each_scale(self, request: Request) -> list[tuple[float, Transpiled]]:
        """The extrapolation weight and the transpiled circuit at each noise scale."""
        key = request.spec, request.needs_all_bits, request.layouts
        mitigation, chip = self.config.mitigation, self.transpiler.chip
        if chip is not self._chip:
            self._chip, self._circuits = chip, {}
        known = self._circuits.pop(key, None) or {1: self.transpiler(*key)}
        self._circuits[key] = known  # the latest goes last
        if len(self._circuits) > _KEPT_CIRCUITS:
            del self._circuits[next(iter(self._circuits))]
        if request.is_raw or not mitigation.zne_scales:
            return [(1.0, known[1])]
        for scale in mitigation.zne_scales:
            if scale not in known:
                known[scale] = known[1]._replace(circuit=folded(known[1].circuit, scale))
        weights = extrapolation_weights(mitigation.zne_scales, mitigation.zne_fit)
        return [(w, known[s]) for w, s in zip(weights, mitigation.zne_scales, strict=True)]


class PubGroup:
    """The Pubs of some requests: one for all the rows that share a circuit and a shot count.

    Every circuit is transpiled here, so that a refusal comes before anything is spent.
    """

    def __init__(self, pipeline: Pipeline, requests: Sequence[Request]) -> None:
        self._pipeline, self._requests = pipeline, requests
        self._circuits = list(map(pipeline.at_each_scale, requests))
        merged = defaultdict(list)
        for k, (request, scales) in enumerate(zip(requests, self._circuits, strict=True)):
            parts, n_copies = request.parts, request.n_copies
            for scale, (_, circuit) in enumerate(scales):
                for shots in np.unique(request.shots).tolist():
                    rows = np.flatnonzero(request.shots == shots)
                    is_whole = len(rows) == len(request.table)
                    pub = circuit.pub(request.table if is_whole else request.table[rows], shots)
                    pub = pub._replace(parts=parts, copies=n_copies)
                    merged[id(circuit), parts, shots].append((pub, (k, scale), rows))
        self._merged = [(_joined([pub for pub, *_ in own]), own) for own in merged.values()]
        self.pubs = [pub for pubs, _ in self._merged for pub in pubs]

    def readout_inverses(self) -> list[Inverses]:
        """For each request, by the config's mitigation. This may run a calibration.

        It covers the whole layout, so that it serves whichever of the wires are read.
        """
        mitigation, found = self._pipeline.config.mitigation, []
        for request, ((_, circuit), *_) in zip(self._requests, self._circuits, strict=True):
            qubits = sorted({*circuit.layout, *circuit.read})
            if request.is_raw or not mitigation.readout:
                found.append(dict.fromkeys(qubits, np.eye(2)))
            else:
                shots = mitigation.calibration_shots
                found.append(readout_inverses(self._pipeline.pub_runner, qubits, shots))
        return found

    def counts(
        self, results: Iterator[Counts], inverses: Sequence[Inverses]
    ) -> list[MitigatedCounts]:
        """The counts of each request. The next `len(pubs)` of the `results` are consumed."""
        pieces = defaultdict(list)  # by request and noise scale
        for pubs, members in self._merged:
            n_parts = len(pubs[0].parts) or 1
            firsts = range(0, len(pubs) * n_parts, n_parts)
            whole = Counts.joined(list(islice(results, len(pubs))), firsts)
            places = [
                (rows[:, None] * n_parts + np.arange(n_parts)).ravel() for *_, rows in members
            ]
            for (_, key, _), piece in zip(members, whole.split(places), strict=True):
                pieces[key].append(piece)
        found = []
        for k, (request, scales) in enumerate(zip(self._requests, self._circuits, strict=True)):
            by_scale = [(w, Counts.joined(pieces[k, s])) for s, (w, _) in enumerate(scales)]
            by_bit, wires = [inverses[k][q] for q in scales[0][1].read], request.spec.measured
            found.append(
                MitigatedCounts(len(request.table), wires, by_bit, by_scale, request.parts)
            )
        return found


def word_means(requests: Sequence[Request], counts: Sequence[MitigatedCounts]) -> np.ndarray:
    """The (rows, copies, words) expectation values of requests that have the same rows."""
    each = (
        own.part_means(request.values).reshape(own.n_rows, request.n_copies, -1)
        for request, own in zip(requests, counts, strict=True)
    )
    return np.concatenate(list(each), axis=2)


def _joined(pubs: list[Pub]) -> list[Pub]:
    """One Pub with all the rows, or a Pub for each row if the circuit has no parameters.

    IBM's newer clients drop the rows of such a circuit.
    """
    pub = pubs[0]._replace(values=np.vstack([p.values for p in pubs])) if pubs[1:] else pubs[0]
    return [pub] if pub.values.size else [pub._replace(values=pub.values[:1])] * len(pub.values)
