"""NumPy's .npy and .npz files: states of any kind, or a table."""

import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.lib import format as npy
from numpy.lib.npyio import NpzFile

from pl_qtsne import storage
from pl_qtsne.errors import InputError
from pl_qtsne.io.strings import listed, numbered_names
from pl_qtsne.states import States

SUFFIXES = (".npy", ".npz")
_USUAL_NAMES = ("states", "vectors", "psi", "rho", "density_matrices", "shadows", "samples", "x")
_KIND = "NumPy file of plain arrays"


class ArrayFile:
    """The arrays of one file by name, in any letter case. Nothing is unpickled."""

    def __init__(self, path: Path) -> None:
        self.path = path
        storage.require_size(path, storage.MAX_ARRAY_BYTES, f"a {_KIND}")
        with storage.reporting_damage(path, _KIND):
            loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        self._arrays = loaded if isinstance(loaded, NpzFile) else {path.stem: loaded}
        self.names = list(self._arrays)

    def find(self, name: str) -> str | None:
        """The file's own spelling of `name`, or None if it is absent or ambiguous."""
        alike = [own for own in self.names if own.casefold() == name.casefold()]
        return name if name in alike else alike[0] if len(alike) == 1 else None

    def __getitem__(self, name: str) -> np.ndarray:
        if (found := self.find(name)) is None:
            raise InputError(f"{self.path} has no array {name!r}. It has {listed(self.names)}.")
        with storage.reporting_damage(self.path, _KIND):
            return np.asarray(self._arrays[found])

    def header(self, name: str) -> tuple[tuple[int, ...], np.dtype]:
        """An array's shape and type, without unpacking it."""
        if not isinstance(self._arrays, NpzFile) or (found := self.find(name)) is None:
            return self[name].shape, self[name].dtype
        with (
            storage.reporting_damage(self.path, _KIND),
            zipfile.Path(self.path, f"{found}.npy").open("rb") as file,
        ):
            is_first = npy.read_magic(file) == (1, 0)
            read = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
            shape, _, dtype = read(file)
        return shape, dtype

    def content(
        self, name: str | None, holds: str | None, label: str | None
    ) -> tuple[States | pd.DataFrame, str]:
        """The data, and a note on where it came from.

        `name` defaults to the only array that can be the data, and `holds` to what its shape
        implies.
        """
        if name is None and holds in (None, "shadows") and {"header", "codes"} <= set(self.names):
            from pl_qtsne.measure.collected import CollectedShadows  # PennyLane is slow to import

            return CollectedShadows.load(self.path), "as collect_shadows saved them"
        if name is None and holds in (None, "shadows") and self.find("bits"):
            states = States.from_shadows(self["bits"], self["recipes"])
            return states, "from the arrays bits and recipes"
        name = name or self._only_data(label)
        shape, dtype = self.header(name)
        if len(shape) == 2 and dtype.kind != "c":
            is_table = holds == "table" or not _is_power_of_two(shape[1])
            storage.require_table_size(self.path, shape[0], is_table * shape[0] * shape[1], 16)
        array = self[name]
        source = f"from the array {name!r}"
        match holds or _kind_of(array):
            case "vectors":
                hint = (
                    "" if holds or np.iscomplexobj(array) else ". For a table, pass --holds table"
                )
                return States.from_vectors(array), source + hint
            case "matrices":
                return States.from_density_matrices(array), source
            case "shadows" if array.ndim == 4 and array.shape[1] == 2:
                return States.from_shadows(array[:, 0], array[:, 1]), source
            case "shadows" if array.dtype.kind in "iuf" and array.max(initial=0) > 1:
                states = States.from_shadows(array % 2, array // 2)
                return states, f"{source}, whose entries are taken as 2·basis + outcome"
            case "table" if array.ndim == 2 and array.dtype.kind in "biuf":
                storage.require_table_size(self.path, len(array), array.size, cell_bytes=16)
                names = numbered_names(array.shape[1])
                return pd.DataFrame(array, columns=names), source
        raise InputError(
            f"The array {name!r} in {self.path} has shape {array.shape} and type {array.dtype}. "
            "Expected are a real table, vectors (N, 2**n), matrices (N, 2**n, 2**n), or shadows: "
            "arrays bits and recipes of (N, shots, n), or one such array of 2·basis + outcome."
        )

    def _only_data(self, label: str | None) -> str:
        others = [name for name in self.names if name != self.find(label or "")]
        usual = [name for name in others if name.casefold() in _USUAL_NAMES]
        if len(usual) == 1 or len(others) == 1:
            return (usual or others)[0]
        if len(wide := [name for name in others if len(self.header(name)[0]) > 1]) == 1:
            return wide[0]
        raise InputError(f"{self.path} has the arrays {listed(self.names)}. Choose with --array.")


def _is_power_of_two(width: int) -> bool:
    return width > 1 and not width & (width - 1)


def _kind_of(array: np.ndarray) -> str:
    if array.dtype.kind not in "biufc" or not array.size:
        return "table"
    if array.ndim > 2:
        is_square = array.ndim == 3 and array.shape[1] == array.shape[2]
        is_whole = array.dtype.kind != "c" and not (array[0] % 1).any() and array[0].max() > 1
        if array.ndim == 3 and array.shape[2] == 1 and not is_whole:
            return "vectors"
        return "matrices" if (is_square and not is_whole) or array.dtype.kind == "c" else "shadows"
    if array.dtype.kind == "c":
        return "vectors"
    return "vectors" if are_state_vectors(np.atleast_2d(array)) else "table"


def are_state_vectors(rows: np.ndarray) -> bool:
    """Whether real rows have a length of 2**n, and mostly a norm of 1."""
    # By most rows and not by all, so that one faulty state is named and not mapped as a table.
    norms = np.linalg.norm(rows[:1000].astype(float), axis=1)
    return _is_power_of_two(rows.shape[1]) and bool(np.mean(abs(norms - 1) < 5e-3) > 0.5)
