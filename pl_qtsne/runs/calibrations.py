"""The calibrations that finished runs have measured, which a `transform` need not pay for again."""

from pl_qtsne.runs.journal import Journal, Record
from pl_qtsne.runs.run import is_fresh


class CalibrationStore:
    """The latest of each calibration, by device and by its key in a run's memory.

    A key names the qubits and the words, so a calibration serves no other layout.
    """

    def __init__(self, journal: Journal | None = None) -> None:
        self._journal = journal
        self._unjournalled: dict[str, Record] = {}

    def __bool__(self) -> bool:
        return bool(self._records())

    def fresh(self, device: str) -> dict[str, Record]:
        """Those of a device that are young enough to use, as `Run.calibrations` gave them."""
        own = (kept for kept in self._records().values() if kept["device"] == device)
        return {kept["key"]: kept for kept in own if is_fresh(kept)}

    def keep(self, device: str, calibrations: dict[str, Record]) -> None:
        for key, calibration in calibrations.items():
            record: Record = calibration | {"device": device, "key": key}
            known = self._records().get(id := f"{device}/{key}")
            if known == record or (known and (known["time"] or 0) > (record["time"] or 0)):
                continue  # a run was read back
            if self._journal is None:
                self._unjournalled[id] = record
            else:
                self._journal.put("calibration", id, **record)

    def include(self, other: "CalibrationStore") -> None:
        self._unjournalled |= other._records()

    def _records(self) -> dict[str, Record]:
        journalled = {} if self._journal is None else self._journal.table("calibration")
        return self._unjournalled | journalled
