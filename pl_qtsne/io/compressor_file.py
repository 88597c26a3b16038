"""The file of a `StateCompressor`: an .npz without pickles, described in docs/formats.md."""

import os
from numbers import Integral
from typing import Any, Literal

import numpy as np
import torch

from pl_qtsne.circuits.blocks import QuantumFunction
from pl_qtsne.io.model_file import StoredObservable, as_terms, keywords_of, local_name
from pl_qtsne.io.stored_blocks import (
    BlockRecord,
    Record,
    require_same_block,
    restore_block,
    store_block,
)
from pl_qtsne.runs.usage import Usage
from pl_qtsne.storage import read_archive, reporting_damage, write_archive

KIND, VERSION = "pl_qtsne compressor", 1


class _Settings(Record):
    """The keywords, less code and anything that could lead to spending."""

    n_qubits: int
    scale: float
    perplexity: float | Literal["auto"]
    metric: str
    metric_observables: list[StoredObservable] | None
    fidelity_method: str
    n_layers: int | Literal["auto"]
    weight_shape: int | tuple[int, ...] | None
    train_circuit: bool
    optimizer: str
    learning_rate: float | Literal["auto"]
    max_iter: int | Literal["auto"]
    device: str
    shots: int | None
    verbose: bool | Literal["auto"]
    random_state: int | None


class _Header(Record):
    settings: _Settings
    n_input_qubits: int
    n_kept_qubits: int
    ansatz: BlockRecord
    kl_divergence: float
    usage: Usage


def write_compressor(path: str | os.PathLike[str], model: Any) -> None:
    """Store a fitted compressor with its keywords."""
    layer, seed = model.module_, model.random_state
    settings = {name: getattr(model, name) for name in _Settings.model_fields} | {
        "metric_observables": as_terms(model.metric_observables),
        "device": local_name(model.device),
        "random_state": seed if isinstance(seed, Integral) else None,
    }
    block, arrays = store_block("ansatz", layer.circuit.ansatz, layer.circuit.sources["ansatz"])
    header = _Header(
        settings=_Settings.model_validate(settings),
        n_input_qubits=layer.n_features,
        n_kept_qubits=len(model.kept_wires_),
        ansatz=block,
        kl_divergence=model.kl_divergence_,
        usage=model.usage_,
    )
    arrays |= {"weights": layer.weights.numpy(force=True), "history": model.history_}
    write_archive(path, KIND, VERSION, header.model_dump(), arrays)


def read_compressor(path: str | os.PathLike[str], kind: Any, ansatz: QuantumFunction | None) -> Any:
    """The fitted compressor of the class `kind`."""
    _, stored, arrays = read_archive(path, KIND, VERSION)
    with reporting_damage(path, KIND):
        header, weights = _Header(**stored), arrays["weights"]
        if not np.isfinite(weights).all():
            raise ValueError("its weights are not finite")
        settings = keywords_of(header.settings)
        function, settings["ansatz"] = restore_block("ansatz", header.ansatz, arrays, ansatz)
        shape = {"n_layers": len(weights), "weight_shape": weights.shape[1:], "ansatz": function}
        trained = kind(header.n_kept_qubits, **shape)
        model = kind(**settings | {"device": local_name(settings["device"])})
        model.module_ = trained.layer_config(header.n_input_qubits).build("qtsne.qubit").eval()
        require_same_block("ansatz", header.ansatz, arrays, model.module_.circuit.sources["ansatz"])
        model.module_.weights.data.copy_(torch.tensor(weights))
        model.kept_wires_ = np.array(sorted(model.module_.readouts.wires))
        model.history_, model.kl_divergence_ = arrays["history"], header.kl_divergence
        model.usage_ = header.usage
    return model
