"""The arrays of an HDF5 file, and the matrix product states that TeNPy saves in one.

TeNPy's own loader runs what a file names, as pickle does, so its layout is read with h5py.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from pl_qtsne import storage
from pl_qtsne.errors import InputError
from pl_qtsne.io.strings import natural_key

_MOST_LEVELS = 16


def contents(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The datasets and the groups of TeNPy's MPS, by their paths. No value is read yet."""
    arrays: dict[str, Any] = {}
    states: dict[str, Any] = {}
    for name, item in _walk(h5py.File(path, "r"), "", set()):
        (arrays if isinstance(item, h5py.Dataset) else states)[name] = item
    return arrays, states


def _walk(group: Any, prefix: str, seen: set[Any]) -> Iterator[tuple[str, Any]]:
    if group.attrs.get("module") == "tenpy.networks.mps" and "tensors" in group:
        yield prefix.rstrip("/") or "psi", group
    elif group.id not in seen and prefix.count("/") < _MOST_LEVELS:
        seen.add(group.id)
        is_object = str(group.attrs.get("module")).startswith("tenpy.")  # such as a model
        for name in [] if is_object else sorted(group, key=natural_key):
            if name.startswith("#"):  # MATLAB's own records
                continue
            if not isinstance(group.get(name, getlink=True), h5py.HardLink):
                continue
            if isinstance(item := group[name], h5py.Group):
                yield from _walk(item, f"{prefix}{name}/", seen)
            elif isinstance(item, h5py.Dataset):
                yield prefix + name, item


def shape_and_type(dataset: Any) -> tuple[tuple[int, ...], np.dtype]:
    """Those of `read_array`'s result."""
    shape, dtype = dataset.shape or (), dataset.dtype
    is_complex = len(dtype.names or ()) == 2
    return shape[::-1] if _is_matlabs(dataset) else shape, np.dtype(
        complex
    ) if is_complex else dtype


def read_array(path: Path, dataset: Any) -> np.ndarray:
    """A dataset's values, with MATLAB's axes and complex numbers as NumPy has them."""
    if dataset.external or dataset.is_virtual:
        raise InputError(f"{path} keeps {dataset.name} in other files, which are not opened.")
    storage.require_unpacked_size(path, dataset.nbytes, storage.MAX_ARRAY_BYTES, "an array")
    values = np.asarray(dataset.asstr()[()] if h5py.check_string_dtype(dataset.dtype) else dataset)
    if values.dtype.names in (("real", "imag"), ("re", "im")):
        values = values[values.dtype.names[0]] + 1j * values[values.dtype.names[1]]
    return values.T if _is_matlabs(dataset) else values


def _is_matlabs(dataset: Any) -> bool:
    return "MATLAB_class" in dataset.attrs


def mps_bytes(psi: Any) -> int:
    """The size of the dense tensors of a TeNPy MPS."""
    return int(sum(16 * np.prod(t.attrs["shape"], dtype=float) for t in psi["tensors"].values()))


def read_mps(path: Path, name: str, psi: Any) -> list[np.ndarray]:
    """The (left, physical, right) arrays of a TeNPy MPS, with spin up as |0⟩."""
    if (ends := str(read_array(path, psi["boundary_condition"]))) != "finite":
        raise InputError(f"{name} in {path} has bc={ends!r}, and must be a finite MPS.")
    # A tensor is S^a Γ S^b for its form (a, b), and the state needs each S once between two Γ.
    forms = [_numbers(path, form) for form in _items(psi["canonical_form"])]
    tensors = []
    for k, (stored, site) in enumerate(
        zip(_items(psi["tensors"]), _items(psi["sites"]), strict=True)
    ):
        tensor = _dense(path, name, stored)
        if k and all(forms) and (power := 1 - forms[k - 1][1] - forms[k][0]):
            schmidt = read_array(path, psi[f"singular_values/{k}"])
            tensor = (
                tensor * np.power(schmidt, power, where=schmidt > 0, out=0 * schmidt)[:, None, None]
            )
        order = np.argsort(read_array(path, site["perm"]))
        if len(order) == 2 and {"up", "down"} <= set(labels := site["state_labels"]):
            order = np.array([read_array(path, labels[spin]) for spin in ("up", "down")])
        tensors.append(tensor[:, order])
    return tensors


def _items(sequence: Any) -> list[Any]:
    return [sequence[str(k)] for k in range(len(sequence))]


def _numbers(path: Path, sequence: Any) -> list[float]:
    """A tuple of numbers, or an empty list for None."""
    is_tuple = isinstance(sequence, h5py.Group)
    return [float(read_array(path, item)) for item in _items(sequence)] if is_tuple else []


def _dense(path: Path, name: str, stored: Any) -> np.ndarray:
    """A tensor from its blocks, one for each combination of charges."""
    labels = [str(read_array(path, label)) for label in _items(stored["labels"])]
    if sorted(labels) != ["p", "vL", "vR"]:
        raise InputError(f"{name} in {path} has the legs {labels}, and must be a pure state.")
    edges = [_block_edges(path, leg) for leg in _items(stored["legs"])]
    tensor = np.zeros(stored.attrs["shape"], complex)
    places = read_array(path, stored["block_inds"])
    for place, block in zip(places, _items(stored["blocks"]), strict=True):
        region = tuple(slice(own[k], own[k + 1]) for own, k in zip(edges, place, strict=True))
        tensor[region] = read_array(path, block)
    return tensor.transpose([labels.index(label) for label in ("vL", "p", "vR")])


def _block_edges(path: Path, leg: Any) -> np.ndarray:
    if leg.attrs["format"] == "compact":
        return np.append(read_array(path, leg["blockcharges"])[:, 0], leg.attrs["ind_len"])
    return read_array(path, leg["slices"])
