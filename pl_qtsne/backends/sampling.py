"""Single shots from a chip, with what each bit counts as once readout error is undone."""

from collections.abc import Sequence

import numpy as np

from pl_qtsne.backends import mitigation
from pl_qtsne.backends.pipeline import Pipeline, PubGroup, Request
from pl_qtsne.circuits.readouts import PARITY, Shots

_LEAST_CONTRAST = 0.5  # below it, a qubit's shots add more noise than they are worth


def read_shots(
    pipeline: Pipeline, requests: Sequence[Request], rng: np.random.Generator
) -> list[Shots]:
    """The shots of raw requests, from one job after one of calibration.

    Row r on copy c of a request is row r · copies + c of its result.
    """
    group = PubGroup(pipeline, requests)
    reads = [pipeline.at_each_scale(request)[0][1].read for request in requests]
    values = _bit_values(pipeline, sorted({qubit for read in reads for qubit in read}))
    counts = group.counts(iter(pipeline.pub_runner.run(group.pubs)), group.readout_inverses())
    found = []
    for request, read, own in zip(requests, reads, counts, strict=True):
        shots, n_bits = int(request.shots[0]), len(request.spec.measured)
        bits = own.samples(shots, rng, np.uint8).reshape(
            own.n_rows, shots, request.n_copies, n_bits
        )
        by_row = np.tile([values[qubit] for qubit in read], (own.n_rows, 1))
        found.append(
            Shots(bits.swapaxes(1, 2).reshape(-1, shots, n_bits), by_row.reshape(-1, n_bits, 2))
        )
    return found


def _bit_values(pipeline: Pipeline, qubits: list[int]) -> dict[int, np.ndarray]:
    """For each qubit, the values of a read 0 and 1 whose mean is <Z>. Both are 0 if it is dead."""
    config, pub_runner = pipeline.config.mitigation, pipeline.pub_runner
    flips = np.zeros((2, len(qubits)))
    if config.readout:
        flips = mitigation.readout_flips(pub_runner, qubits, config.calibration_shots)
    contrasts = 1 - flips.sum(axis=0)
    best = contrasts.argmax()
    mitigation.require_contrast(pub_runner.backend, [qubits[best]], flips[:, [best]])
    inverses = mitigation.inverses_of(qubits, flips)
    is_live = contrasts >= _LEAST_CONTRAST * contrasts[best]
    return {q: PARITY @ inverses[q] * live for q, live in zip(qubits, is_live, strict=True)}
