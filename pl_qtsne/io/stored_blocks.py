"""An encoding or an ansatz in a model file: its gates and numbers, never its code."""

import math
from typing import Any

import numpy as np
import pennylane as qp
import torch
from pydantic import BaseModel, ConfigDict

from pl_qtsne.circuits.blocks import AffineBlock, Block, QuantumFunction, TracedBlock, name_of
from pl_qtsne.circuits.gates import MATRIX_GATE, NAMED_GATES, ROTATIONS, Gate
from pl_qtsne.circuits.library import local_layer, pair_layer, paper_layer, ry_encoding
from pl_qtsne.errors import FileFormatError

_N_PROBES = 16
_DEFAULTS = (paper_layer, pair_layer, local_layer, ry_encoding)


class Record(BaseModel):
    """A part of a file's header."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class GateRecord(Record):
    name: str
    wires: list[int]
    matrix: list[float] | None = None  # row by row, each real part before its imaginary part

    @classmethod
    def of(cls, gate: Gate) -> "GateRecord":
        matrix = None if gate.entries is None else np.frombuffer(gate.entries).tolist()
        return cls(name=gate.name, wires=list(gate.wires), matrix=matrix)


class BlockRecord(Record):
    """A compiled block has `gates`. A traced one has the gates that it gave for some probes."""

    name: str
    importable: bool  # whether `name` is one of ours or one of PennyLane's templates
    gates: list[GateRecord] | None = None
    probe_gates: list[list[GateRecord]] | None = None


def store_block(role: str, block: Block, source: TracedBlock) -> tuple[BlockRecord, dict[str, Any]]:
    """The header entry and the arrays for a block."""
    name = name_of(source.function)
    importable = getattr(source.function, "importable", _library_function(name) is source.function)
    record = BlockRecord(name=name, importable=importable)
    if isinstance(block, AffineBlock):
        record.gates = list(map(GateRecord.of, block.gates))
        return record, {f"{role}.matrix": block.matrix, f"{role}.offsets": block.offsets}
    probes = np.random.default_rng(0).uniform(-1, 1, (_N_PROBES, math.prod(block.shape)))
    record.probe_gates, angles = _fingerprint(block, probes)
    return record, {f"{role}.probes": probes, f"{role}.angles": angles}


def restore_block(
    role: str, record: BlockRecord, arrays: dict[str, np.ndarray], given: QuantumFunction | None
) -> tuple[QuantumFunction, QuantumFunction | None]:
    """The function to run, and the one to show in the model's settings."""
    named = given or (_library_function(record.name) if record.importable else None)
    if record.gates is not None:
        matrix, offsets = (torch.tensor(arrays[f"{role}.{part}"]) for part in ("matrix", "offsets"))
        gates = _gates(record.gates)
        n_params = sum(gate.param_index is not None for gate in gates)
        if not len(offsets) == matrix.shape[1] == n_params:
            raise ValueError(f"the {role}'s angles do not match its gates")
        compiled = AffineBlock(record.name, gates, matrix, offsets, record.importable)
        return compiled, None if named in _DEFAULTS else named or compiled
    if named is None:
        raise FileFormatError(
            f"This model's {role}, {record.name}, computes with its argument, and a model file "
            f"holds no code. Pass it again: QuantumTSNE.load(path, {role}={record.name})."
        )
    return named, named


def require_same_block(
    role: str, record: BlockRecord, arrays: dict[str, np.ndarray], source: TracedBlock
) -> None:
    """Refuse a function that is not the one that the model was trained with."""
    if record.probe_gates is None:
        return
    gates, angles = _fingerprint(source, arrays[f"{role}.probes"])
    stored = arrays[f"{role}.angles"]
    if gates != record.probe_gates or not np.allclose(angles, stored, atol=1e-7, equal_nan=True):
        raise FileFormatError(
            f"The {role} {name_of(source.function)} gives another circuit than {record.name} did "
            "when this model was saved. Pass the function as it was then."
        )


def _fingerprint(block: TracedBlock, probes: np.ndarray) -> tuple[list[Any], np.ndarray]:
    traces = [block.trace(torch.tensor(probe)) for probe in probes]
    gates = [list(map(GateRecord.of, gates)) for gates, _ in traces]
    return gates, torch.cat([angles for _, angles in traces]).numpy(force=True)


def _library_function(name: str) -> QuantumFunction | None:
    ours = {function.__name__: function for function in _DEFAULTS}
    template = getattr(qp.templates, name, None)
    is_template = isinstance(template, type) and issubclass(template, qp.operation.Operator)
    return ours.get(name, template if is_template else None)


def _gates(records: list[GateRecord]) -> tuple[Gate, ...]:
    gates, n_params = [], 0
    for record in records:
        if record.name not in (NAMED_GATES if record.matrix is None else {MATRIX_GATE}):
            raise ValueError(f"{record.name!r} is no gate")
        entries = None if record.matrix is None else np.array(record.matrix).tobytes()
        param_index = n_params if record.name in ROTATIONS else None
        gates.append(Gate(record.name, tuple(record.wires), param_index, entries))
        n_params += param_index is not None
    return tuple(gates)
