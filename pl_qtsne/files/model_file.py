"""The model file: an .npz without pickles, described in docs/formats.md."""

import os
from dataclasses import asdict
from numbers import Integral
from typing import Any, Literal

import numpy as np
import torch
from pydantic import NonNegativeInt

from pl_qtsne.circuits.blocks import QuantumFunction
from pl_qtsne.circuits.readouts import observable_from_terms, pauli_terms
from pl_qtsne.devices.qubit import NAME
from pl_qtsne.devices.selection import LOCAL_DEVICES
from pl_qtsne.files.stored_blocks import (
    BlockRecord,
    Record,
    require_same_block,
    restore_block,
    store_block,
)
from pl_qtsne.nn.embedding import QuantumEmbedding
from pl_qtsne.nn.scaling import ColumnScaler
from pl_qtsne.storage import read_archive, reporting_damage, write_archive
from pl_qtsne.training.fitted import FittedMap
from pl_qtsne.training.shot_needs import ShotNeeds

KIND = "pl_qtsne model"
VERSION = 1
_ROLES = ("encoding", "ansatz")

_Auto = Literal["auto"]
_Observable = list[tuple[list[tuple[NonNegativeInt, Literal["X", "Y", "Z"]]], float]]


class _Shape(Record):
    """The settings that define the map's function."""

    n_components: int
    n_qubits: int | _Auto
    n_layers: int | _Auto
    weight_shape: int | tuple[int, ...] | None
    observables: list[_Observable] | None
    reupload: bool
    train_inputs: bool
    scale: float | None
    train_shots: int | None


class _Settings(_Shape):
    """The estimator's keywords, less code and anything that could lead to spending."""

    perplexity: float | _Auto
    scale_columns: bool
    optimizer: str
    learning_rate: float | _Auto
    max_iter: int | _Auto
    device: str
    shots: int | None
    verbose: bool | _Auto
    random_state: int | None


class _Header(Record):
    settings: _Settings
    trained: _Shape  # apart from the settings, which have "auto" and may have been changed since
    columns: list[str] | None
    encoding: BlockRecord
    ansatz: BlockRecord
    kl_divergence: float
    shot_needs: ShotNeeds


def write_model(
    path: str | os.PathLike[str],
    settings: dict[str, Any],
    fitted: FittedMap,
    columns: list[str] | None,
) -> None:
    """Store a fit with the estimator's keywords."""
    module, circuit = fitted.module, fitted.module.circuit
    arrays = {f"module.{name}": values for name, values in module.state_dict().items()}
    arrays |= {f"scaler.{name}": values for name, values in asdict(fitted.scaler).items()}
    arrays |= {"embedding": fitted.embedding, "history": fitted.history}
    blocks = {}
    for role, source in zip(_ROLES, circuit.sources, strict=True):
        blocks[role], block_arrays = store_block(role, getattr(circuit, role), source)
        arrays |= block_arrays

    seed, device = settings["random_state"], settings["device"]
    kept = {name: settings[name] for name in _Settings.model_fields} | {
        "observables": _as_terms(settings["observables"]),
        "device": _local_name(device),
        "random_state": seed if isinstance(seed, Integral) else None,
    }
    header = _Header(
        settings=_Settings.model_validate(kept),
        trained=_Shape(
            n_components=module.n_components,
            n_qubits=module.n_qubits,
            n_layers=circuit.n_layers,
            weight_shape=circuit.weight_shape,
            observables=_as_terms(module.readouts.observables()),
            reupload=circuit.n_uploads > 1,
            train_inputs=module.inputs.weight.requires_grad,
            scale=module.scale,
            train_shots=module.train_shots,
        ),
        columns=columns,
        kl_divergence=fitted.kl_divergence,
        shot_needs=fitted.shot_needs,
        **blocks,
    )
    write_archive(path, KIND, VERSION, header.model_dump(), arrays)


def read_model(
    path: str | os.PathLike[str], encoding: QuantumFunction | None, ansatz: QuantumFunction | None
) -> tuple[dict[str, Any], FittedMap, list[str] | None]:
    """The estimator's keywords, the fit and the column names."""
    stored, arrays = read_archive(path, KIND, VERSION)
    with reporting_damage(path, KIND):
        header = _Header(**stored)
        settings, trained = _keywords(header.settings), _keywords(header.trained)
        settings["device"] = _local_name(settings["device"])
        for role, given in zip(_ROLES, (encoding, ansatz), strict=True):
            trained[role], settings[role] = restore_block(
                role, getattr(header, role), arrays, given
            )

        scaler = ColumnScaler(**_part(arrays, "scaler"))
        n_features = len(scaler.unit)
        module = QuantumEmbedding(n_features, random_state=settings["random_state"], **trained)
        for role, source in zip(_ROLES, module.circuit.sources, strict=True):
            require_same_block(role, getattr(header, role), arrays, source)
        state = {name: torch.tensor(values) for name, values in _part(arrays, "module").items()}
        module.load_state_dict(state)
        module.eval()
        ranges = [scaler.lowest, scaler.highest, scaler.anchors]
        sizes = {len(header.columns or scaler.unit), *(values.shape[-1] for values in ranges)}
        finite = all(np.isfinite(np.asarray(a)).all() for a in [*state.values(), *ranges])
        if sizes != {n_features} or not finite or not (scaler.unit > 0).all():
            raise ValueError("its arrays do not fit together, or are not finite")
        fitted = FittedMap(
            module,
            scaler,
            arrays["embedding"],
            header.kl_divergence,
            arrays["history"],
            header.shot_needs,
        )
    return settings, fitted, header.columns


def _local_name(device: Any) -> str:
    """Only the name of a local simulator is kept. A device instance cannot be stored."""
    return device if isinstance(device, str) and device in LOCAL_DEVICES else NAME


def _part(arrays: dict[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    found = {name: values for name, values in arrays.items() if name.startswith(f"{prefix}.")}
    return {name.removeprefix(f"{prefix}."): values for name, values in found.items()}


def _as_terms(observables: Any) -> Any:
    return None if observables is None else [list(pauli_terms(o).items()) for o in observables]


def _keywords(record: _Shape) -> dict[str, Any]:
    keywords = dict(record)
    if record.observables is not None:
        keywords["observables"] = list(map(observable_from_terms, record.observables))
    return keywords
