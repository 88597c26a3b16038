"""The model file: an .npz without pickles, described in docs/formats.md."""

import os
from dataclasses import fields
from numbers import Integral
from typing import Any, Literal

import numpy as np
import torch
from pydantic import NonNegativeInt, StrictBool

from pl_qtsne.analysis.landscape import Plane
from pl_qtsne.analysis.novelty import Novelty
from pl_qtsne.analysis.shot_needs import ShotNeeds
from pl_qtsne.backends.config import load_config, shipped_configs
from pl_qtsne.circuits.blocks import QuantumFunction
from pl_qtsne.circuits.readouts import observable_from_terms, pauli_terms
from pl_qtsne.execution.pennylane_providers import LOCAL_DEVICES
from pl_qtsne.io.stored_blocks import (
    BlockRecord,
    Record,
    require_same_block,
    restore_block,
    store_block,
)
from pl_qtsne.nn.circuit_map import CircuitMap
from pl_qtsne.nn.correlator_input import CorrelatorInput
from pl_qtsne.nn.decoder import Decoder, StateDecoder
from pl_qtsne.nn.embedding import QuantumEmbedding
from pl_qtsne.nn.scaling import ColumnScaler
from pl_qtsne.nn.state_embedding import StateEmbedding
from pl_qtsne.plugins.qubit import NAME
from pl_qtsne.runs.usage import Loading, Usage
from pl_qtsne.storage import read_archive, reporting_damage, write_archive
from pl_qtsne.training.fitted import FittedMap

KIND = "pl_qtsne model"
VERSION = 5
_OPTIONAL = ("embedding_std", "similarity", "signals")
_OBSERVABLES = ("observables", "metric_observables")

_Auto = Literal["auto"]
StoredObservable = list[tuple[list[tuple[NonNegativeInt, Literal["X", "Y", "Z"]]], float]]


class _Shape(Record):
    """The settings that define the map's function."""

    n_components: int
    n_qubits: int | _Auto
    n_layers: int | _Auto
    weight_shape: int | tuple[int, ...] | None
    observables: list[StoredObservable] | None
    reupload: bool
    train_inputs: bool
    scale: float | Literal["trained", "per_point"] | None
    head: str
    train_shots: int | None
    train_circuit: bool = True


class _Settings(_Shape):
    """The estimator's keywords, less code and anything that could lead to spending."""

    perplexity: float | _Auto
    metric: str
    metric_observables: list[StoredObservable] | None
    fidelity_method: str
    seriation: StrictBool | str | list[int | str] | None
    scale_columns: bool
    keep_rows: bool
    decoder: bool = False
    optimizer: str
    learning_rate: float | _Auto
    max_iter: int | _Auto
    device: str
    shots: int | None
    strategy: str = "auto"
    verbose: bool | _Auto
    random_state: int | None


class _Circuit(Record):
    """The shape of a decoder of states."""

    n_layers: int
    is_real: bool
    wire_order: list[int]


class _Header(Record):
    settings: _Settings
    trained: _Shape  # apart from the settings, which have "auto" and may have been changed since
    takes: Literal["rows", "distances", "states"]
    wire_order: list[int]
    columns: list[str] | None
    encoding: BlockRecord | None = None
    ansatz: BlockRecord
    kl_divergence: float
    shot_needs: ShotNeeds
    usage: Usage = Usage()
    layout: list[int] | None = None
    seed: int | None = None
    strategy: str = "textbook"
    outliers: tuple[int, ...] = ()
    decoder: _Circuit | None = None
    n_warm_steps: int | None = None
    loading: Loading | None = None


def write_model(
    path: str | os.PathLike[str],
    settings: dict[str, Any],
    fitted: FittedMap,
    columns: list[str] | None,
) -> None:
    """Store a fit with the estimator's keywords."""
    module, circuit = fitted.module, fitted.module.circuit
    arrays = {f"module.{name}": values for name, values in module.state_dict().items()}
    scaler = fitted.scaler
    if scaler is not None and not settings["keep_rows"]:
        scaler = scaler.without_rows()
    for prefix, part in (("scaler", scaler), ("plane", fitted.plane)):
        names = [field.name for field in fields(part)] if part else []
        arrays |= {
            f"{prefix}.{name}": v for name in names if (v := getattr(part, name)) is not None
        }
    arrays |= {name: v for name in _OPTIONAL if (v := getattr(fitted, name)) is not None}
    arrays |= {"embedding": fitted.embedding, "history": fitted.history}
    for prefix, stored in (("correlators", fitted.correlators), ("novelty", fitted.novelty)):
        if stored is not None:
            arrays |= {f"{prefix}.{name}": values for name, values in stored.arrays().items()}
    blocks: dict[str, Any] = {}
    if (decoder := fitted.decoder) is not None:
        arrays |= {f"decoder.{name}": values for name, values in decoder.state_dict().items()}
    if isinstance(decoder, StateDecoder):
        order = decoder.wire_order.tolist()
        blocks["decoder"] = _Circuit(
            n_layers=decoder.n_layers, is_real=decoder.is_real, wire_order=order
        )
    for role, source in circuit.sources.items():
        blocks[role], block_arrays = store_block(role, getattr(circuit, role), source)
        arrays |= block_arrays

    seed, order = settings["random_state"], settings["seriation"]
    kept = {name: settings[name] for name in _Settings.model_fields} | {
        **{name: as_terms(settings[name]) for name in _OBSERVABLES},
        "seriation": np.array(getattr(order, "order", order), dtype=object).tolist(),
        "device": local_name(settings["device"]),
        "random_state": seed if isinstance(seed, Integral) else None,
    }
    header = _Header(
        settings=_Settings.model_validate(kept),
        trained=_shape_of(module),
        takes="distances" if fitted.takes_distances else "rows" if fitted.scaler else "states",
        wire_order=module.wire_order.tolist(),
        columns=columns,
        kl_divergence=fitted.kl_divergence,
        shot_needs=fitted.shot_needs,
        usage=fitted.usage,
        layout=fitted.layout,
        seed=fitted.seed,
        strategy=fitted.strategy,
        outliers=fitted.outliers,
        n_warm_steps=fitted.n_warm_steps,
        loading=fitted.loading,
        **blocks,
    )
    write_archive(path, KIND, VERSION, header.model_dump(), arrays)


def read_model(
    path: str | os.PathLike[str], encoding: QuantumFunction | None, ansatz: QuantumFunction | None
) -> tuple[dict[str, Any], FittedMap, list[str] | None]:
    """The estimator's keywords, the fit and the column names."""
    version, stored, arrays = read_archive(path, KIND, VERSION)
    with reporting_damage(path, KIND):
        stored = _from_version_1(stored, arrays) if version == 1 else stored
        header = _Header(**(_from_version_3(stored, arrays) if version <= 3 else stored))
        settings, trained = keywords_of(header.settings), keywords_of(header.trained)
        settings["device"] = local_name(settings["device"])
        for role, given in (("encoding", encoding), ("ansatz", ansatz)):
            if record := getattr(header, role):
                trained[role], settings[role] = restore_block(role, record, arrays, given)

        trained |= {"wire_order": header.wire_order, "n_points": len(arrays["embedding"])}
        if "module.hidden.layers.1" in arrays:
            trained["head_width"] = min(arrays["module.hidden.layers.1"].shape, default=0)
        trained["random_state"] = settings["random_state"]
        if header.takes == "states":
            del trained["reupload"], trained["train_inputs"]
        kind = StateEmbedding if header.takes == "states" else QuantumEmbedding
        module = kind(len(header.wire_order), **trained)
        for role, source in module.circuit.sources.items():
            require_same_block(role, getattr(header, role), arrays, source)
        state = {name: torch.tensor(values) for name, values in _part(arrays, "module").items()}
        module.load_state_dict(state)
        module.eval()
        scaler = None if header.takes == "states" else ColumnScaler(**_part(arrays, "scaler"))
        _require_consistent(module, scaler, header.columns)
        if version <= 3 and (header.layout is None or settings["device"] == "aer"):
            arrays["signals"] = np.ones(len(module.readouts.words))
        plane, correlators = _part(arrays, "plane"), None
        if stored_input := _part(arrays, "correlators"):
            correlators = CorrelatorInput.from_arrays(module.n_features, **stored_input)
        novelty = None
        if stored_score := _part(arrays, "novelty"):
            words = correlators.words if correlators else None if scaler else module.readouts.words
            shape = len(arrays["embedding"]), len(words) if words else module.n_features
            novelty = Novelty.from_arrays(shape, words is not None, **stored_score)
        fitted = FittedMap(
            module,
            scaler,
            header.takes == "distances",
            arrays["embedding"],
            header.kl_divergence,
            arrays["history"],
            header.shot_needs,
            Plane(**plane) if plane else None,
            header.usage,
            header.layout,
            header.seed,
            header.strategy,
            **{name: arrays.get(name) for name in _OPTIONAL},
            outliers=header.outliers,
            correlators=correlators,
            novelty=novelty,
            decoder=None,
            n_warm_steps=header.n_warm_steps,
            loading=header.loading,
        )
        if weights := _part(arrays, "decoder"):
            fitted = fitted._replace(decoder=_restored_decoder(fitted, header.decoder, weights))
    return settings, fitted, header.columns


def _restored_decoder(
    fitted: FittedMap, circuit: _Circuit | None, weights: dict[str, np.ndarray]
) -> Decoder:
    shape = fitted.n_features, fitted.module.n_components
    takes_states = fitted.scaler is None or fitted.correlators is not None
    if takes_states != bool(circuit) or not all(np.isfinite(w).all() for w in weights.values()):
        raise ValueError("its decoder is of another kind of data, or is not finite")
    decoder = StateDecoder(*shape, **dict(circuit)) if circuit else Decoder(*shape)
    decoder.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})
    return decoder.eval()


def _from_version_1(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    """Version 1 held maps of tables, by Euclidean distance and with the columns in their order."""
    added = {"metric": "auto", "metric_observables": None, "fidelity_method": "auto"}
    return header | {
        "settings": header["settings"] | added | {"seriation": False, "head": "auto"},
        "trained": header["trained"] | {"head": "linear"},
        "takes": "rows",
        "wire_order": list(range(len(arrays["scaler.unit"]))),
    }


def _from_version_3(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    """Up to version 3, a table's model kept rows, and a network head was today's shallow one."""
    if header["takes"] != "states":
        arrays["module.inputs.centre"] = np.zeros(len(header["wire_order"]))
        arrays["scaler.holds_rows"] = np.array(True)
    head = header["trained"]["head"].replace("network", "shallow")
    return header | {
        "settings": header["settings"] | {"keep_rows": header["takes"] != "states"},
        "trained": header["trained"] | {"head": head},
    }


def _shape_of(module: CircuitMap) -> _Shape:
    return _Shape.model_validate(
        {
            "n_components": module.n_components,
            "n_qubits": module.n_qubits,
            "n_layers": module.circuit.n_layers,
            "weight_shape": module.circuit.weight_shape,
            "observables": as_terms(module.observables),
            "reupload": getattr(module.circuit, "n_uploads", 0) > 1,
            "train_inputs": isinstance(module, QuantumEmbedding) and module.inputs.is_weighted,
            "scale": module.scale,
            "head": module.head_kind,
            "train_circuit": module.train_circuit,
            "train_shots": module.train_shots,
        }
    )


def _require_consistent(
    module: CircuitMap, scaler: ColumnScaler | None, columns: list[str] | None
) -> None:
    ranges = [] if scaler is None else [scaler.lowest, scaler.highest]
    if scaler is not None:
        ranges += [a for a in (scaler.knots, scaler.levels, scaler.anchors) if a is not None]
    units = np.ones(module.n_features) if scaler is None else scaler.unit
    sizes = {len(columns or units), len(units), *(values.shape[-1] for values in ranges)}
    finite = all(np.isfinite(np.asarray(a)).all() for a in [*module.state_dict().values(), *ranges])
    if sizes != {module.n_features} or not finite or not (units > 0).all():
        raise ValueError("its arrays do not fit together, or are not finite")


def local_name(device: Any) -> str:
    """Only the name of a local simulator is kept. An instance or a user's config is not."""
    if not isinstance(device, str):
        return NAME
    is_local_config = device in shipped_configs() and load_config(device).is_local
    return device if device in LOCAL_DEVICES or is_local_config else NAME


def _part(arrays: dict[str, np.ndarray], prefix: str) -> dict[str, Any]:
    found = {name: values for name, values in arrays.items() if name.startswith(f"{prefix}.")}
    return {name.removeprefix(f"{prefix}."): values for name, values in found.items()}


def as_terms(observables: Any) -> Any:
    """Observables, or None, as lists of Pauli words and factors."""
    return None if observables is None else [list(pauli_terms(o).items()) for o in observables]


def keywords_of(record: Record) -> dict[str, Any]:
    """The fields of a record, with its observables as PennyLane's."""
    keywords = dict(record)
    for name in _OBSERVABLES:
        if keywords.get(name) is not None:
            keywords[name] = list(map(observable_from_terms, keywords[name]))
    return keywords
