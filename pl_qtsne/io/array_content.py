"""What the arrays of a file are: a table, or states of some kind."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse

from pl_qtsne import storage
from pl_qtsne.errors import InputError
from pl_qtsne.io import hdf5_files
from pl_qtsne.io.array_files import ArrayFile
from pl_qtsne.io.sparse_files import sparse_table
from pl_qtsne.io.strings import listed, numbered_names
from pl_qtsne.states import States

PAIRWISE = ("pairwise", "similarities")
_USUAL_NAMES = ("states", "vectors", "psi", "rho", "density_matrices", "shadows", "samples", "x")
_RECIPES = ("recipes", "bases")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")


class Record(NamedTuple):
    """One state as a file holds it."""

    kind: str  # as --holds names it
    value: Any  # an array, a list of tensors, or the bits and the recipes of a shadow


def states_of(records: list[Record]) -> States:
    """The states of records of one kind."""
    values = [record.value for record in records]
    if records[0].kind == "shadows":
        return States.from_shadows(*map(list, zip(*values, strict=True)))
    constructors = {"vectors": States.from_vectors, "matrices": States.from_density_matrices}
    constructors |= {"samples": States.from_samples, "mps": States.from_mps}
    return constructors[records[0].kind](values)


def content(
    file: ArrayFile,
    name: str | None,
    holds: str | None,
    labels: Sequence[str],
    transpose: bool,
    are_new: bool,
) -> tuple[States | pd.DataFrame, str]:
    """The file's data, and a note on where it came from.

    `name` defaults to the only array that can be the data, and `holds` to what its shape implies.
    `transpose` takes the last axis for that of the rows or the states. Rows that `are_new` are to
    be placed on a map.
    """
    if name is None and holds in (None, "shadows") and {"header", "codes"} <= set(file.names):
        from pl_qtsne.measure.collected import CollectedShadows  # PennyLane is slow to import

        return CollectedShadows.load(file.path), "as collect_shadows saved them"
    if records := _separate_states(file, name, holds, labels):
        return states_of(records), f"from {file.path.name}"
    if name is None and holds in (None, "shadows", "samples") and file.find("bits"):
        return _measured(file, holds)
    name = name or _only_data(file, labels)
    shape, dtype = file.header(name)
    shape = shape[::-1] if transpose else shape
    if len(shape) == 2 and dtype.kind != "c":
        is_table = holds in ("table", *PAIRWISE) or not _is_power_of_two(shape[1])
        storage.require_table_size(file.path, shape[0], is_table * shape[0] * shape[1], 16)
    array, source = file[name], f"from the array {name!r}"
    if scipy.sparse.issparse(array):
        table, note = sparse_table(file.path, array.T if transpose else array, holds, are_new)
        if holds != "vectors" and dtype.kind != "c":
            return table, source + note
        return States.from_vectors(table.to_numpy()), source
    array = np.moveaxis(array, -1, 0) if transpose and array.ndim else array
    match holds or _kind_of(array):
        case "vectors":
            hint = "" if holds or np.iscomplexobj(array) else ". For a table, pass --holds table"
            return States.from_vectors(array), source + hint
        case "matrices":
            return States.from_density_matrices(array), source
        case "samples":
            return States.from_samples(_as_bits(array)), f"{source}, as shots in one basis"
        case "shadows" if array.ndim == 4 and array.shape[1] == 2:
            return States.from_shadows(array[:, 0], array[:, 1]), source
        case "shadows" if array.dtype.kind in "iuf" and array.max(initial=0) > 1:
            states = States.from_shadows(array % 2, array // 2)
            return states, f"{source}, whose entries are taken as 2·basis + outcome"
        case "table" | "pairwise" | "similarities" if array.ndim == 2 and dtype.kind in "biuf":
            storage.require_table_size(file.path, len(array), array.size, cell_bytes=16)
            return pd.DataFrame(array, columns=numbered_names(array.shape[1])), source
    raise InputError(
        f"The array {name!r} in {file.path} has shape {array.shape} and type {array.dtype}. "
        "Expected are a real table, vectors (N, 2**n), matrices (N, 2**n, 2**n), shots (N, shots, "
        "n), or shadows: arrays bits and recipes of that shape, or one of 2·basis + outcome."
    )


def records_in(
    file: ArrayFile, name: str | None, holds: str | None, labels: Sequence[str]
) -> list[Record]:
    """The state in one of several files, or its several matrix product states."""
    if records := _separate_states(file, name, holds, labels):
        return records
    if name is None and file.find("bits") and (recipes := file.find(*_RECIPES)):
        return [Record("shadows", (file["bits"], file[recipes]))]
    name = name or file.find("bits") or _only_data(file, labels)
    return [record_of(file[name], holds, f"The array {name!r} in {file.path}")]


def record_of(array: Any, holds: str | None, subject: str) -> Record:
    """One state's vector, density matrix, shots or shadow, known by its shape and values."""
    is_numeric = isinstance(array, np.ndarray) and array.dtype.kind in "biufc" and array.size
    if is_numeric and (array.ndim == 1 or (array.ndim == 2 and 1 in array.shape)):
        if holds in (None, "vectors") and _is_power_of_two(array.size):
            return Record("vectors", array.ravel())
    elif is_numeric and array.ndim == 3 and len(array) == 2 and holds in (None, "shadows"):
        return Record("shadows", tuple(array))
    if is_numeric and array.ndim == 2:
        is_square = array.shape[0] == array.shape[1]
        is_projector = is_square and abs(array).sum() == array.trace() == 1
        if holds == "samples" or (holds is None and _are_shots(array) and not is_projector):
            return Record("samples", _as_bits(array))
        if holds in (None, "shadows") and np.isin(array, range(6)).all() and array.max() > 1:
            return Record("shadows", (array % 2, array // 2))
        is_pair = array.shape[1] == 2 and array.dtype.kind != "c"  # real and imaginary parts
        if is_pair and (holds == "vectors" or not (holds or is_square)):
            return Record("vectors", array @ [1, 1j])
        if is_square and holds in (None, "matrices"):
            return Record("matrices", array)
    raise InputError(
        f"{subject} has shape {array.shape}, and is no state. Where there are several, each must "
        "be one state's vector, density matrix, (shots, n) bits, shadow or MPS."
    )


def are_state_vectors(rows: np.ndarray) -> bool:
    """Whether real rows have a length of 2**n, and mostly a norm of 1."""
    # By most rows and not by all, so that one faulty state is named and not mapped as a table.
    norms = np.linalg.norm(rows[:1000].astype(float), axis=1)
    return _is_power_of_two(rows.shape[1]) and bool(np.mean(abs(norms - 1) < 5e-3) > 0.5)


def _measured(file: ArrayFile, holds: str | None) -> tuple[States, str]:
    """The array `bits`, with any bases, less the shots that are not `valid`."""
    bits, recipes = file["bits"], file.find(*_RECIPES)
    if holds != "samples" and (unitaries := file.find("unitaries")):
        return States.from_shadows(bits, unitaries=file[unitaries]), "from bits and unitaries"
    alike = [name for name in file.names if file.header(name)[0] == bits.shape]
    arrays: list[Any]
    if holds == "samples" or not (holds or recipes or len(alike) > 1):
        arrays, note = [_as_bits(bits)], "from the array bits, as shots in one basis"
    else:
        arrays, note = [bits, file[recipes or "recipes"]], "from the arrays bits and recipes"
    if file.find("valid") and (valid := file["valid"]).shape == bits.shape[:2]:
        note += f", less the {np.count_nonzero(valid == 0):,} shots that are not valid"
        arrays = [
            [own[kept != 0] for own, kept in zip(whole, valid, strict=True)]
            for whole in np.broadcast_arrays(*arrays)
        ]
    return States.from_samples(*arrays) if len(arrays) == 1 else States.from_shadows(*arrays), note


def _separate_states(
    file: ArrayFile, name: str | None, holds: str | None, labels: Sequence[str]
) -> list[Record]:
    """The states that take one or more arrays each: TeNPy's MPS, or arrays that are numbered."""
    chosen = [own for own in file.tenpy if name is None or f"/{name}/" in f"/{own}/"]
    if chosen and holds in (None, "mps"):
        with storage.reporting_damage(file.path, "file of TeNPy", passing=InputError):
            return [
                Record("mps", hdf5_files.read_mps(file.path, own, file.tenpy[own]))
                for own in chosen
            ]
    if (
        name
        or holds in ("table", *PAIRWISE)
        or (holds != "mps" and file.find("bits", *_USUAL_NAMES))
    ):
        return []
    families = _families(own for own in file.names if own not in map(file.find, labels))
    axes = {key: max(len(file.header(n)[0]) for n in own.values()) for key, own in families.items()}
    pattern = max(families, key=lambda key: (axes[key], len(families[key])), default="")
    if pattern and holds in (None, "mps") and (holds or axes[pattern] > 2):
        if vectors := [key for key in families if axes[key] == 1 and not holds]:
            raise InputError(
                f"{file.path} has the tensors {pattern} and the vectors {vectors[0]}, which may be "
                "Schmidt values. If the tensors include them, pass --holds mps."
            )
        return [Record("mps", tensors) for tensors in _chains(file, pattern, families[pattern])]
    if holds == "mps":
        raise InputError(f"{file.path} must have a numbered array for each site of an MPS.")
    if not pattern or len(families[pattern]) < 3:
        return []
    if axes[pattern] < max(len(file.header(own)[0]) for own in file.names):
        return []  # parameters, beside the data
    if sum(count == axes[pattern] for count in axes.values()) > 1:
        raise InputError(f"{file.path} has the arrays {listed(list(families))}. Keep one kind.")
    try:
        return [
            record_of(file[own], holds, f"The array {own!r} in {file.path}")
            for own in families[pattern].values()
        ]
    except InputError as error:
        raise InputError(f"{error} Choose with --array to use only one.") from None


def _families(names: Iterable[str]) -> dict[str, dict[tuple[float, ...], str]]:
    """The names that differ only in their numbers, in the order of those, by their pattern."""
    families: dict[str, dict[tuple[float, ...], str]] = defaultdict(dict)
    for name in names:
        families[_NUMBER.sub("#", name)][tuple(map(float, _NUMBER.findall(name)))] = name
    return {key: dict(sorted(own.items())) for key, own in families.items() if len(own) > 1}


def _chains(file: ArrayFile, pattern: str, names: dict[tuple[float, ...], str]) -> list[Any]:
    """Each state's tensors. A name's last number is the site, unless another is called so."""
    parts = pattern.casefold().split("#")[:-1]
    site = next((k for k, part in enumerate(parts) if "site" in part), len(parts) - 1)
    chains: dict[tuple[float, ...], dict[float, np.ndarray]] = defaultdict(dict)
    for numbers, name in names.items():
        chains[numbers[:site] + numbers[site + 1 :]][numbers[site]] = file[name]
    if any((np.diff(list(chain)) != 1).any() for chain in chains.values()):
        raise InputError(f"The sites of the tensors {pattern} in {file.path} have a gap.")
    states = [list(chains[key].values()) for key in sorted(chains)]
    are_stacked = len(states) == 1 and max(tensor.ndim for tensor in states[0]) == 4
    if are_stacked and len(set(map(len, states[0]))) == 1:
        return list(map(list, zip(*states[0], strict=True)))
    return states


def _only_data(file: ArrayFile, labels: Sequence[str]) -> str:
    others = [name for name in file.names if name not in map(file.find, labels)]
    usual = [name for name in others if name.rpartition("/")[2].casefold() in _USUAL_NAMES]
    if len(usual) == 1 or len(others) == 1:
        return (usual or others)[0]
    if len(wide := [name for name in others if np.greater(file.header(name)[0], 1).sum() > 1]) == 1:
        return wide[0]
    raise InputError(f"{file.path} has the arrays {listed(file.names)}. Choose with --array.")


def _is_power_of_two(width: int) -> bool:
    return width > 1 and not width & (width - 1)


def _are_shots(array: np.ndarray) -> bool:
    is_one = array == 1
    return array.dtype.kind != "c" and any((is_one | (array == k)).all() for k in (0, -1))


def _as_bits(shots: np.ndarray) -> np.ndarray:
    """Spins of +1 and −1 as the bits 0 and 1, and anything else as it is."""
    return shots < 0 if _are_shots(shots) and shots.min(initial=0) < 0 else shots


def _kind_of(array: np.ndarray) -> str:
    if array.dtype.kind not in "biufc" or not array.size:
        return "table"
    if array.ndim > 2:
        is_square = array.ndim == 3 and array.shape[1] == array.shape[2]
        if array.ndim == 3 and _are_shots(array) and (abs(array).sum(axis=(1, 2)) != 1).any():
            return "samples"
        is_whole = array.dtype.kind != "c" and not (array[0] % 1).any() and array[0].max() > 1
        if array.ndim == 3 and array.shape[2] == 1 and not is_whole:
            return "vectors"
        return "matrices" if (is_square and not is_whole) or array.dtype.kind == "c" else "shadows"
    if array.dtype.kind == "c":
        return "vectors"
    return "vectors" if are_state_vectors(np.atleast_2d(array)) else "table"
