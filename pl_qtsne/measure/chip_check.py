"""One small job that compares a chip with its calibration.

Each copy runs a circuit and its inverse, and then flips random qubits, so its outcome is known.
"""

from datetime import UTC, datetime
from statistics import fmean
from typing import Any

import numpy as np

from pl_qtsne.backends import mitigation
from pl_qtsne.backends.checks import ChipCheck
from pl_qtsne.backends.compile.translation import CircuitSpec, couplings_of
from pl_qtsne.backends.cost import formula_for
from pl_qtsne.backends.pipeline import Pipeline, Request
from pl_qtsne.backends.pubs import Counts
from pl_qtsne.backends.signal import circuit_signals
from pl_qtsne.circuits.gates import Gate
from pl_qtsne.errors import InputError
from pl_qtsne.execution.context import ExecutionContext
from pl_qtsne.execution.provider import CountingProvider, RunnerOptions
from pl_qtsne.execution.qiskit_runner import QiskitRunner
from pl_qtsne.runs.rates import Rates, bills_of
from pl_qtsne.runs.run import PaidRun
from pl_qtsne.runs.usage import Usage

_WIRES, _LAYERS = 4, 3  # with the inverse, as many gates on a coupler as the default model has
_ROWS, _READOUT_ROWS, _GROUPS = 64, 16, 4
_N_ROWS = _ROWS + 2 * _READOUT_ROWS + _GROUPS * _ROWS // 2  # at most
_SHOTS, _SHOT_SECONDS = (4, 32), 2.0  # of a row, and what all of them should take


def check_chip(context: ExecutionContext) -> tuple[ChipCheck, Usage, Rates]:
    """Run the job. Also returns its usage, and the formula's rates."""
    context.require_cap()
    if not isinstance(context.counting().runner(_options()), QiskitRunner):
        raise InputError(
            "A check compares a Qiskit backend with its calibration, and "
            f"{context.provider.name!r} is not one. Give a hardware config, such as "
            "ibm_open_plan or fake_fez."
        )
    return context.execute(context.name_of("check", list), _measured)


def _options() -> RunnerOptions:
    return RunnerOptions(_WIRES, np.random.default_rng(), packed=True)


def _measured(context: ExecutionContext) -> Any:
    runner: Any = context.runner(_options())
    pipeline: Pipeline = runner.device.pipeline
    backend, chip, run = pipeline.pub_runner.backend, pipeline.transpiler.chip, context.run
    n_wires = min(_WIRES, backend.num_qubits or _WIRES)
    layouts, formula = pipeline.transpiler.copies(n_wires), formula_for(backend, pipeline.config)
    # So that a resumed check sends the same circuits.
    rng, spec = np.random.default_rng(0), _mirror(n_wires)
    turns = rng.uniform(0.5, np.pi - 0.5, (_LAYERS, n_wires))
    angles = np.concatenate([turns.ravel(), -turns[::-1].ravel()])
    affordable = min(_SHOT_SECONDS / formula.shot, context.max_shots or np.inf)
    shots = int(np.clip(affordable / _N_ROWS, *_SHOTS))

    n_groups = min(_GROUPS, len(layouts)) if layouts[1:] else 0
    groups = [layouts, *(layouts[k::n_groups] for k in range(n_groups))]
    pubs, flipped, transpiled = [], [], []
    for group, n_rows in zip(groups, [_ROWS, *[_ROWS // 2] * n_groups], strict=True):
        flips = rng.integers(2, size=(n_rows, len(group), n_wires))
        table = np.concatenate([np.tile(angles, (n_rows, len(group), 1)), np.pi * flips], axis=2)
        request = Request(spec, table, np.full(n_rows, shots), layouts=group, is_raw=True)
        ((_, circuit),) = pipeline.at_each_scale(request)
        pubs.append(circuit.pub(table, shots))
        flipped.append(flips.reshape(n_rows, -1))
        transpiled.append(circuit)
    qubits = transpiled[0].read
    readouts = mitigation.readout_pubs(backend, qubits, shots) * _READOUT_ROWS
    results = pipeline.pub_runner.run([*pubs, *readouts])
    if isinstance(context.provider, CountingProvider):
        return None

    errors = mitigation.flip_rates(results[len(pubs) :], len(qubits))
    contrast = float(np.clip(1 - errors.sum(axis=0).mean(), 0.1, 1))
    together, *spaced = (_agreement(*each) for each in zip(results, flipped, strict=False))
    backwards = _agreement(results[0], flipped[0][:, ::-1]).mean()
    noise = (_ROWS // 2 * shots * len(qubits)) ** -0.5
    is_right, is_reversed = (value > 10 * noise for value in (together.mean(), backwards))
    bound = pubs[0].circuit.assign_parameters(pubs[0].values[0])
    bills = bills_of(run.records("job"), backend.name) if isinstance(run, PaidRun) else []
    check = ChipCheck(
        backend=backend.name,
        time=datetime.now(UTC),
        copies=list(map(list, layouts)),
        signal=together.mean() / contrast,
        predicted_signal=circuit_signals(bound, [[q] for q in qubits], chip, True).mean(),
        spaced_signal=np.concatenate(spaced).mean() / contrast if spaced else None,
        uncertainty=noise * np.sqrt(1 - together.mean() ** 2) / contrast,
        readout_error=errors.mean(),
        reported_readout_error=fmean(chip.errors.get(("measure", (q,)), 0) for q in qubits),
        bit_order="reversed"
        if is_reversed and backwards > together.mean()
        else "right"
        if is_right
        else "unknown",
        bill=max(bills, key=lambda bill: bill.rows, default=None),
    )
    return check, run.usage, formula


def _mirror(n_wires: int) -> CircuitSpec:
    """Layers of RY and CZ, their inverse, and a last RY on each wire, with an angle for each RY."""
    chain = [Gate("CZ", (w, w + 1)) for first in (0, 1) for w in range(first, n_wires - 1, 2)]

    def turns(layer: int) -> list[Gate]:
        return [Gate("RY", (wire,), layer * n_wires + wire) for wire in range(n_wires)]

    there = [gate for layer in range(_LAYERS) for gate in (*turns(layer), *chain)]
    back = [gate for layer in range(_LAYERS) for gate in (*chain, *turns(_LAYERS + layer))]
    gates = (*there, *back, *turns(2 * _LAYERS))
    return CircuitSpec(n_wires, gates, tuple(range(n_wires)), couplings_of(gates), len(there))


def _agreement(counts: Counts, expected: np.ndarray) -> np.ndarray:
    """For each bit, the mean of +1 where it is as (rows, bits) `expected`, and −1 where not."""
    is_same = counts.bits(expected.shape[1]) == expected[counts.rows]
    return counts.tallies @ (2.0 * is_same - 1) / counts.tallies.sum()
