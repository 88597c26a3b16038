"""Shots in JSON, as Qiskit, IBM Runtime and Amazon Braket save them, with column k as qubit k."""

import base64
import io
import json
import re
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pl_qtsne import storage
from pl_qtsne.errors import InputError, TooLargeError
from pl_qtsne.io.bitstrings import BITS, QISKIT_ORDER, repeated_bits
from pl_qtsne.io.cells import read_text
from pl_qtsne.io.strings import counts_up

_EXPECTED = (
    'Qiskit\'s counts, such as {"011": 40, "101": 24}, a list of them, or a result of Qiskit, IBM '
    "Runtime or Braket"
)
_BRAKET_ORDER = "as in Braket, the leftmost is the lowest measured qubit"


class Shots(NamedTuple):
    """The shots of one setting."""

    bits: np.ndarray  # (shots, n)
    order: str  # how the bits were matched with qubits, for a note
    name: str = ""  # if the file gives one
    is_width_known: bool = True  # and not only that of the highest bit that is ever 1


def read_results(path: Path) -> list[Shots]:
    """The shots of each circuit, or of each of its parameter values, in a JSON file."""
    try:
        content = json.loads(read_text(path, "a JSON file").content)
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not JSON ({error}). Expected are {_EXPECTED}.") from None
    reader = _Reader(path)
    try:
        reader.add(content)
    except InputError:
        raise
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
        zlib.error,
    ) as error:
        raise InputError(f"{path} must hold {_EXPECTED}, but cannot be read ({error!r}).") from None
    if not reader.found:
        raise InputError(f"{path} holds no shots. Expected are {_EXPECTED}.")
    return reader.found


def to_one_width(sets: list[Shots]) -> list[np.ndarray]:
    """The bits, where those of unknown width get the leading zeros that the widest set has."""
    width = max(shots.bits.shape[1] for shots in sets)
    return [
        s.bits if s.is_width_known else np.pad(s.bits, [(0, 0), (0, width - s.bits.shape[1])])
        for s in sets
    ]


class _Reader:
    """Gathers the sets of shots of one file, whose limits hold for all of them together."""

    def __init__(self, path: Path) -> None:
        self._path, self._n_shots = path, 0
        self.found: list[Shots] = []

    def add(self, content: Any, name: str = "") -> None:
        """Add the shots in any part of the file."""
        match content:
            case {"__type__": _, "__value__": value}:  # IBM's RuntimeEncoder
                self.add(value, name)
            case {"pub_results": list(parts)} | {"results": list(parts)}:
                for part in parts:
                    self.add(part)
            case {"data": {"__type__": "DataBin", "__value__": {"fields": registers}}}:
                self._add_bit_arrays(list(registers.values()))
            case {"data": {"counts": counts}}:  # an experiment of Result.to_dict()
                self._add_counts(counts, name, (content.get("header") or {}).get("memory_slots"))
            case {"data": dict(registers)} if registers and all(
                isinstance(register, dict) and "samples" in register
                for register in registers.values()
            ):
                self._add_hexadecimal_samples(list(registers.values()))
            case {"measurements": [{"shotResult": _}, *_] as shots}:
                self._add_atoms(shots)
            case {"measurements": [[*_], *_] as shots}:
                self._add_braket(np.array(shots, float), content)  # simulators write "0" and "1"
            case {"measurementProbabilities": dict(shares), "taskMetadata": {"shots": n_shots}}:
                counts = np.round(np.array(list(shares.values()), float) * n_shots)
                self._add_braket(self._repeated(list(shares), counts), content)
            case {"counts": dict(counts) | list(counts)}:
                self.add(counts, name)
            case [[int(), *_], *_]:
                self._keep(np.array(content), "the leftmost is site 0", name)
            case [str(), *_]:  # get_memory() or get_bitstrings()
                self._add_outcomes(content, [1] * len(content), name)
            case list():
                for part in content:
                    self.add(part)
            case dict() if content and all(isinstance(v, dict | list) for v in content.values()):
                for key, part in content.items():
                    self.add(part, key)
            case dict() if content:
                self._add_counts(content, name)
            case _:
                raise InputError(f"{self._path} must hold {_EXPECTED}.")

    def _keep(self, bits: np.ndarray, order: str, name: str = "", is_known: bool = True) -> None:
        if not np.isin(bits, (0, 1)).all():
            raise InputError(f"{self._path} has shots with other values than 0 and 1.")
        self._n_shots += len(bits)
        self._require_room(0, bits.shape[1])
        self.found.append(Shots(bits.astype(np.uint8), order, name, is_known))

    def _require_room(self, n_shots: int, width: int) -> None:
        storage.require_sample_size(self._path, self._n_shots + n_shots, width)

    def _repeated(self, strings: list[str], counts: np.ndarray) -> np.ndarray:
        return repeated_bits(self._path, strings, counts, self._n_shots)

    def _add_counts(self, counts: dict[str, Any], name: str, width: int | None = None) -> None:
        self._add_outcomes(list(counts), list(counts.values()), name, width)

    def _add_outcomes(
        self, keys: list[str], counts: list[Any], name: str, width: int | None = None
    ) -> None:
        """Qiskit's outcomes, as bitstrings or as hexadecimal or decimal numbers."""
        strings, is_known, order = keys, True, QISKIT_ORDER
        are_decimal = all(map(str.isdecimal, keys)) and not all(map(BITS.fullmatch, keys))
        if are_decimal and name and counts_up(keys):
            raise InputError(
                f"{name!r} in {self._path} could be counts, or a column of a table as pandas saves "
                "it. Save counts by their bitstrings, and a table as CSV."
            )
        if are_decimal or all(re.fullmatch("0x[0-9a-fA-F]+", key) for key in keys):
            numbers = [int(key, 0) for key in keys]  # which refuses 012, an outcome of qutrits
            is_known, width = bool(width), width or max(1, max(numbers).bit_length())
            self._require_room(len(keys), width)
            strings = [f"{number:0{width}b}" for number in numbers]
            order += "" if is_known else ", and the highest bit that is ever 1 sets their number"
        for string, key, count in zip(strings, keys, counts, strict=True):
            if not BITS.fullmatch(string) or type(count) not in (int, float) or count > 1e18:
                raise InputError(
                    f"{self._path} has the entry {key[:40]!r}, but must hold {_EXPECTED}."
                )
        self._keep(self._repeated(strings, np.array(counts, float))[:, ::-1], order, name, is_known)

    def _add_bit_arrays(self, registers: list[Any]) -> None:
        """A Sampler's registers, each of which packs (…, shots, bytes) with bit 0 last."""
        parts: list[np.ndarray] = []
        for register in registers:
            if not (isinstance(register, dict) and register.get("__type__") == "BitArray"):
                raise InputError(f"{self._path} holds other results than a Sampler's shots.")
            packed = self._array(register["__value__"]["array"]["__value__"])
            width = register["__value__"]["num_bits"]
            self._require_room(packed[..., 0].size, width + sum(p.shape[-1] for p in parts))
            parts.append(np.unpackbits(packed[..., ::-1], -1, count=width, bitorder="little"))
        self._add_registers(parts)

    def _array(self, encoded: str) -> np.ndarray:
        # IBM's own decoder imports whatever module the file names, and unpacks without a limit.
        unpacker = zlib.decompressobj()
        raw = unpacker.decompress(base64.b64decode(encoded), storage.MAX_BITS // 8)
        if unpacker.unconsumed_tail:
            raise TooLargeError(f"{self._path} unpacks to over {storage.MAX_BITS:,} bits.")
        with storage.reporting_damage(self._path, "result of IBM Runtime"):
            return np.load(io.BytesIO(raw), allow_pickle=False)

    def _add_hexadecimal_samples(self, registers: list[dict[str, Any]]) -> None:
        """A Sampler's registers as IBM's REST API gives them, with a number for each shot."""
        parts: list[np.ndarray] = []
        for register in registers:
            samples, width = np.array(register["samples"], object), register["num_bits"]
            self._require_room(samples.size, width + sum(p.shape[-1] for p in parts))
            strings = [f"{int(sample, 16):0{width}b}" for sample in samples.flat]
            bits = self._repeated(strings, np.ones(samples.size))[:, ::-1]
            parts.append(bits.reshape(*samples.shape, width))
        self._add_registers(parts)

    def _add_registers(self, parts: list[np.ndarray]) -> None:
        bits = np.concatenate(parts, axis=-1)
        order = QISKIT_ORDER + ", and registers follow in the file's order" * (len(parts) > 1)
        for setting in bits.reshape(-1, *bits.shape[-2:]):
            self._keep(setting, order)

    def _add_braket(self, bits: np.ndarray, result: dict[str, Any]) -> None:
        qubits = result.get("measuredQubits") or []
        # A device may return all of its qubits, and name those that were asked for.
        columns = np.argsort(qubits) if len(qubits) == bits.shape[1] else sorted(qubits)
        self._keep(bits[:, columns] if qubits else bits, _BRAKET_ORDER)

    def _add_atoms(self, shots: list[dict[str, Any]]) -> None:
        """An analog task's shots. An empty site reads as a Rydberg atom, so those are dropped."""
        done = [s["shotResult"] for s in shots if s["shotMetadata"]["shotStatus"] == "Success"]
        filled = np.array([shot["preSequence"] for shot in done], ndmin=2)
        is_whole = (filled == filled.max(axis=0, initial=0)).all(axis=1)
        after = np.array([shot["postSequence"] for shot in done], ndmin=2)
        order = "1 is a Rydberg atom, and shots that began with an atom missing are left out"
        self._keep(1 - after[is_whole][:, filled.any(axis=0)], order)
