"""Checked tensors from TeNPy's MPS, quimb's MPS, or a list of arrays.

The libraries' objects are read by their methods, so neither is imported. An `InputError` from here
continues a sentence whose subject is the state.
"""

from typing import Any

import numpy as np

from pl_qtsne.errors import InputError
from pl_qtsne.mps.tensors import Mps


def is_library_mps(item: Any) -> bool:
    """Whether this is an MPS of TeNPy or of quimb."""
    return _is_tenpy(item) or _is_quimb(item)


def holds_mps(values: Any) -> bool:
    """Whether this is a library's MPS, a list of those, or a list of lists of site tensors."""
    first = values[0] if isinstance(values, list | tuple) and values else values
    if isinstance(first, list | tuple) and first:
        return _ndim(first[len(first) // 2]) == 3
    return is_library_mps(first)


def tensors_of(item: Any) -> Mps:
    """The (left, 2, right) arrays of one state in double precision, real where they can be."""
    is_plain = not is_library_mps(item)
    if _is_tenpy(item):
        item = _from_tenpy(item)
    elif _is_quimb(item):
        item = _from_quimb(item)
    if not isinstance(item, list | tuple) and not (hasattr(item, "__len__") and _ndim(item)):
        raise InputError(
            f"is of type {type(item).__name__}, and must be an MPS of TeNPy or quimb, or a list of "
            "(left, physical, right) arrays"
        )
    if not len(item):
        raise InputError("has no sites")
    tensors = [_checked_site(values, site, len(item)) for site, values in enumerate(item)]
    if is_plain and _ndim(item[0]) == 2 and all(set(np.shape(t)) == {2} for t in item):
        raise InputError(
            "has only axes of size 2 and no outer bonds, so their order is unclear. Pass quimb's "
            "MPS itself, or (left, physical, right) arrays with outer bonds of size 1"
        )
    for site, tensor in enumerate(tensors[1:]):
        if tensors[site].shape[2] != len(tensor):
            raise InputError(
                f"has shape {tensors[site].shape} at site {site} and {tensor.shape} at site "
                f"{site + 1}, whose bonds differ. The axes must be (left, physical, right)"
            )
    if (ends := (len(tensors[0]), tensors[-1].shape[2])) != (1, 1):
        raise InputError(
            f"has outer bonds of sizes {ends[0]} and {ends[1]}, where a finite, open chain has 1"
        )
    return tensors


def _ndim(item: Any) -> int:
    return getattr(item, "ndim", 0)


def _is_tenpy(item: Any) -> bool:
    return hasattr(item, "get_B") and hasattr(item, "sites")


def _is_quimb(item: Any) -> bool:
    return hasattr(item, "permute_arrays") and hasattr(item, "site_ind")


def _from_tenpy(psi: Any) -> Mps:
    if psi.bc != "finite":
        raise InputError(f"has bc={psi.bc!r}, and must be a finite MPS")
    # The B form includes the Schmidt values. Tensors in no canonical form are the state as it is.
    form = None if None in psi.form else "B"
    tensors = []
    for k, site in enumerate(psi.sites):
        tensor = psi.get_B(k, form)
        if tensor.rank != 3:
            raise InputError(f"has the legs {tensor.get_leg_labels()}, and must be a pure state")
        # A conserved charge sorts the basis, and SpinSite lists spin down first.
        order = np.argsort(site.perm)
        if site.dim == 2 and {"up", "down"} <= site.state_labels.keys():
            order = site.state_indices(["up", "down"])
        tensors.append(tensor.to_ndarray().transpose(tensor.get_leg_indices(["vL", "p", "vR"])))
        tensors[-1] = tensors[-1][:, order]
    return tensors


def _from_quimb(psi: Any) -> Mps:
    if psi.cyclic:
        raise InputError("is cyclic, and must have open boundaries")
    if psi.num_tensors != psi.L:
        raise InputError(
            f"has {psi.num_tensors} tensors on {psi.L} sites. Contract its gates into the sites"
        )
    psi = psi.fuse_multibonds()  # a copy
    psi.permute_arrays("lpr")
    return [psi[site].data for site in range(psi.L)]


def _checked_site(values: Any, site: int, n_sites: int) -> np.ndarray:
    try:
        given = np.asarray(values.numpy(force=True) if hasattr(values, "detach") else values)
    except (ValueError, TypeError) as error:
        raise InputError(f"has no array of numbers at site {site}: {error}") from error
    if given.dtype.kind not in "biufc":
        raise InputError(f"has the type {given.dtype} at site {site}, and must hold numbers")
    tensor = given
    if given.ndim == 3 - (site == 0) - (site == n_sites - 1):  # the outer bonds may be left out
        tensor = tensor[None] if site == 0 else tensor
        tensor = tensor[..., None] if site == n_sites - 1 else tensor
    if tensor.ndim != 3 or not tensor.size:
        raise InputError(
            f"has shape {given.shape} at site {site}, and must have (left, physical, right)"
        )
    if tensor.shape[1] != 2:
        raise InputError(
            f"has dimension {tensor.shape[1]} at site {site}, where a qubit has 2. Its shape "
            f"{tensor.shape} is read as (left, physical, right)"
        )
    if not np.isfinite(tensor).all():
        raise InputError(f"holds NaN or infinity at site {site}")
    return np.asarray(tensor, complex) if tensor.imag.any() else np.asarray(tensor.real, float)
