"""A resumed run's new calibration, after a day has passed or one of its qubits has died.

A run's calibrations are numbered. Calls whose jobs were sent keep the calibration that they were
made with, so their results are still found and read correctly. Later calls use the newest.
"""

from collections.abc import Callable
from typing import Any

from qiskit.providers import BackendV2

from pl_qtsne.backends.compile.chip import Chip, calibration_of
from pl_qtsne.runs.run import BORROWED_NOTE, OLDEST_CALIBRATION, PaidRun, is_fresh

_NOTE = "recalibrations"  # for each, whether the circuits were placed anew
_PLACEMENTS = "errors", "layout/", "copies/"


class Calibrations:
    """Gives a run's remembered values and calls the number of their calibration, as a suffix."""

    def __init__(self, run: PaidRun) -> None:
        self._run = run
        self._moves: list[bool] = list(run.memory.get(_NOTE, []))
        self._measuring: int | None = None

    def renew_if_outdated(self, backend: BackendV2, dead_error: float) -> None:
        """Begin a new calibration if need be. It is measured only when a new job needs it."""
        if has_died := self._has_dead_parts(backend, dead_error):
            self._run.log("A qubit or a coupler has died, so further jobs are placed anew.")
        elif self._is_old():
            self._run.log("The calibration is over a day old, so any further job gets a new one.")
        else:
            return
        self._moves.append(has_died)
        self._run.note(_NOTE, self._moves)

    def remember(self, key: str, compute: Callable[[], Any]) -> Any:
        outer, self._measuring = self._measuring, self._of_next_call()
        number = (
            self._placed_in(self._measuring) if key.startswith(_PLACEMENTS) else self._measuring
        )
        try:
            return self._run.remember(key + _suffix(number), compute)
        finally:
            self._measuring = outer

    def next_suffix(self) -> str:
        return _suffix(self._of_next_call())

    def _of_next_call(self) -> int:
        if self._measuring is not None:
            return self._measuring
        return next(filter(self._is_kept, range(len(self._moves))), len(self._moves))

    def _is_kept(self, number: int) -> bool:
        """Whether the next call has jobs under this calibration: all, if it can send no more."""
        key = self._run.upcoming_call + _suffix(number)
        spans = self._run.spans(key, ("sent", "done"))
        if not spans or not any(self._moves[number:]):
            return bool(spans)
        cuts = self._run.journal.table("call")[f"{self._run.id}/{key}"]["cuts"]
        return sum(last - first for first, last in spans) == cuts[-1]

    def _placed_in(self, number: int) -> int:
        return max((k + 1 for k in range(number) if self._moves[k]), default=0)

    def _is_old(self) -> bool:
        borrowed = self._run.memory.get(BORROWED_NOTE, {}).values()
        if not self._moves and self._run.records("job") and not all(map(is_fresh, borrowed)):
            return True
        measured = [
            self._run.age_of(job)
            for job in self._run.records("job")
            if job["state"] == "done"
            and job["key"].startswith("once")
            and _number(job["key"].partition("_")[0]) == len(self._moves)
        ]
        return bool(measured) and max(measured) > OLDEST_CALIBRATION

    def _has_dead_parts(self, backend: BackendV2, dead_error: float) -> bool:
        number = self._placed_in(len(self._moves))
        kept = {key: value for key, value in self._run.memory.items() if _number(key) == number}
        chains = [chain for key in kept if key.startswith("copies/") for chain in kept[key]]
        chains += [kept[key] for key in kept if key.startswith("layout/")]
        if not chains:
            return False
        then, now = (
            Chip(backend.name, errors, dead_error).working.subgraph(q for c in chains for q in c)
            for errors in (kept["errors" + _suffix(number)], calibration_of(backend))
        )
        return not (all(map(now.has_node, then)) and all(now.has_edge(*e) for e in then.edges))


def _suffix(number: int) -> str:
    return f".c{number}" if number else ""


def _number(key: str) -> int:
    return int(key.partition(".c")[2] or 0)
