"""Named arrays in NumPy, MATLAB and HDF5 files. Nothing is unpickled."""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast
from zipfile import ZipFile

import h5py
import numpy as np
import scipy.io
import scipy.sparse
from numpy.lib import format as npy
from numpy.lib.npyio import NpzFile

from pl_qtsne import storage
from pl_qtsne.errors import InputError
from pl_qtsne.io import hdf5_files
from pl_qtsne.io.strings import listed

SUFFIXES = (".npy", ".npz", ".mat", ".h5", ".hdf5")
_MATLAB_HEADER, _MATLAB_COMPRESSED = 128, 15  # its length in bytes, and an element's type
_BYTES_AT_ONCE = 2**14  # compressed, so at most a thousand times as many once unpacked


class ArrayFile:
    """The arrays of one file by name, in any letter case. A sparse one stays sparse.

    Attributes:
        tenpy: The HDF5 groups that hold an MPS of TeNPy, by name.
    """

    def __init__(self, path: Path) -> None:
        self.path, suffix = path, path.suffix.lower()
        self.tenpy: dict[str, Any] = {}
        self.kind = {".n": "NumPy", ".m": "MATLAB"}.get(
            suffix[:2], "HDF5"
        ) + " file of plain arrays"
        storage.require_size(path, storage.MAX_ARRAY_BYTES, f"a {self.kind}")
        with storage.reporting_damage(path, self.kind):
            if suffix in (".npy", ".npz"):
                self._arrays = _numpy_arrays(path)
            elif suffix == ".mat" and not h5py.is_hdf5(path):
                self._arrays = _matlab_arrays(path)
            else:
                self._arrays, self.tenpy = hdf5_files.contents(path)
                size = sum(dataset.nbytes for dataset in self._arrays.values())
                size += sum(map(hdf5_files.mps_bytes, self.tenpy.values()))
                storage.require_unpacked_size(path, size, storage.MAX_ARRAY_BYTES, f"a {self.kind}")
        self.names = list(self._arrays)

    def find(self, *names: str) -> str | None:
        """The file's own spelling of the first of `names` that it has, in whichever group."""
        for name in names:
            if name in self._arrays:
                return name
            ending = "/" + name.casefold().lstrip("/")
            if len(alike := [n for n in self.names if f"/{n}".casefold().endswith(ending)]) == 1:
                return alike[0]
        return None

    def __getitem__(self, name: str) -> Any:
        if (found := self.find(name)) is None:
            raise InputError(f"{self.path} has no array {name!r}. It has {listed(self.names)}.")
        with storage.reporting_damage(self.path, self.kind):
            if isinstance(array := self._arrays[found], h5py.Dataset):
                return hdf5_files.read_array(self.path, array)
            return array if scipy.sparse.issparse(array) else np.asarray(array)

    def header(self, name: str) -> tuple[tuple[int, ...], np.dtype]:
        """An array's shape and type, without unpacking it."""
        found = self.find(name)
        if found is None or not isinstance(self._arrays, NpzFile):
            if isinstance(array := self._arrays.get(found), h5py.Dataset):
                return hdf5_files.shape_and_type(array)
            return self[name].shape, self[name].dtype
        with (
            storage.reporting_damage(self.path, self.kind),
            cast(ZipFile, self._arrays.zip).open(f"{found}.npy") as file,
        ):
            is_first = npy.read_magic(file) == (1, 0)
            read = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
            shape, _, dtype = read(file)
        return shape, dtype


def _numpy_arrays(path: Path) -> Any:
    loaded = np.load(path, mmap_mode="r", allow_pickle=False)
    if not isinstance(loaded, NpzFile):
        return {path.stem: loaded}
    is_sparse = {"format", "shape", "data"} <= set(loaded)
    return {path.stem: scipy.sparse.load_npz(path)} if is_sparse else loaded


def _matlab_arrays(path: Path) -> dict[str, Any]:
    size = 0
    for unpacked in _matlab_sizes(path):
        storage.require_unpacked_size(
            path, size := size + unpacked, storage.MAX_ARRAY_BYTES, "a MATLAB file"
        )
    try:
        variables = scipy.io.loadmat(path, simplify_cells=True)
    except scipy.io.matlab.MatReadError as error:
        raise ValueError(error) from error
    return dict(_flattened("", {k: v for k, v in variables.items() if not k.startswith("__")}))


def _matlab_sizes(path: Path) -> Iterator[int]:
    """The unpacked size of each piece of the compressed variables. The file states none."""
    with path.open("rb") as file:
        order = {b"IM": "<", b"MI": ">"}.get(file.read(_MATLAB_HEADER)[-2:])
        while order and len(tag := file.read(8)) == 8:
            kind, length = struct.unpack(f"{order}II", tag)
            end, unpacker = file.tell() + length, zlib.decompressobj()
            while kind == _MATLAB_COMPRESSED and (
                piece := file.read(min(_BYTES_AT_ONCE, end - file.tell()))
            ):
                yield len(unpacker.decompress(piece))
            file.seek(end)


def _flattened(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The arrays in structs and cell arrays, by their paths. A cell array of text is one array."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flattened(f"{name}/{key}".lstrip("/"), item)
    elif not isinstance(value, list) and getattr(value, "dtype", None) != "O":
        is_text = getattr(value, "dtype", np.dtype(float)).kind == "U"  # which MATLAB pads
        yield name, np.strings.rstrip(value) if is_text else value
    elif all(map(np.isscalar, value)):
        yield name, np.array(list(value))
    else:
        yield from _flattened(name, dict(enumerate(value, 1)))
