"""The stored result of `pl-qtsne check`, from which later plans take a chip's costs and errors."""

import math
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal
from urllib.parse import quote

from pydantic import AwareDatetime, BaseModel, ConfigDict, ValidationError

from pl_qtsne.errors import FileFormatError
from pl_qtsne.runs.ledger import default_root
from pl_qtsne.runs.rates import Bill
from pl_qtsne.storage import atomic_write

VERSION = 1
VALID_DAYS = 28  # one period of IBM's Open plan
_TOLERANCE = 0.03  # of a signal, within which a calibration's prediction is not expected to hold


class ChipCheck(BaseModel):
    """What one job has measured. A signal is the share of ±1 that a known outcome reads.

    Attributes:
        signal, predicted_signal: With all copies running, after readout mitigation.
        spaced_signal: With a quarter of them running, or None if there is only one.
        uncertainty: The standard error of either measured signal.
        readout_error, reported_readout_error: The means over the qubits.
        bit_order: "reversed" if the bits came back in the opposite order, "unknown" if none fits.
        bill: That of the job, if the device is billed in seconds.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    format: Literal["pl_qtsne check"] = "pl_qtsne check"
    format_version: Literal[1] = 1
    backend: str
    time: AwareDatetime
    copies: list[list[int]]
    signal: float
    predicted_signal: float
    spaced_signal: float | None
    uncertainty: float
    readout_error: float
    reported_readout_error: float
    bit_order: Literal["right", "reversed", "unknown"]
    bill: Bill | None

    @property
    def tolerance(self) -> float:
        """The least difference between two signals that counts."""
        return _TOLERANCE + 3 * self.uncertainty

    @property
    def error_factor(self) -> float:
        """How many times the calibration's errors the chip has. It is 1 unless clearly more."""
        if self.signal > self.predicted_signal - self.tolerance or self.predicted_signal >= 1:
            return 1.0
        return math.log(max(self.signal, 1e-3)) / math.log(self.predicted_signal)

    def save(self) -> Path:
        (path := _path(self.backend)).parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            file.write(self.model_dump_json(indent=1).encode())
        return path


def recent_check(backend: str) -> ChipCheck | None:
    """The backend's stored check, unless there is none or it is too old."""
    if not (path := _path(backend)).exists():
        return None
    try:
        check = ChipCheck.model_validate_json(path.read_bytes())
    except ValidationError as error:
        is_newer = any(fault["loc"] == ("format_version",) for fault in error.errors())
        cause = (
            f"is not of format version {VERSION}. Upgrade pl_qtsne" if is_newer else "is damaged"
        )
        raise FileFormatError(f"{path} {cause}. To go on without that check, delete it.") from None
    return check if datetime.now(UTC) - check.time < timedelta(days=VALID_DAYS) else None


def checked_bills(backend: str) -> list[Bill]:
    check = recent_check(backend)
    return [check.bill] if check and check.bill else []


def _path(backend: str) -> Path:
    return default_root() / "checks" / f"{quote(backend, safe='')}.json"
