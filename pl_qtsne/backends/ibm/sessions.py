"""The execution mode: single jobs, a batch, or a session, which is billed by the clock."""

import math
from contextlib import suppress
from functools import partial
from typing import Any

from qiskit_ibm_runtime import Batch, IBMBackend, Session

from pl_qtsne.backends.ibm.billing import session_seconds
from pl_qtsne.backends.ibm.client import FAULTS, is_transient, retry
from pl_qtsne.runs.run import PaidRun

_LONGEST_SESSION = 8 * 3600


class ExecutionMode:
    """Opens a batch or a session when a job needs one, and another when that has expired."""

    def __init__(self, backend: IBMBackend, name: str, run: PaidRun) -> None:
        self._backend, self._name, self._run = backend, name, run
        self._open: Session | None = None

    @property
    def is_session(self) -> bool:
        return self._name == "session"

    @property
    def id(self) -> str | None:
        return None if self._open is None else self._open.session_id

    def seconds_left(self) -> float:
        """The QPU seconds available to the next job, after those reserved for other work."""
        if not (self.is_session and self._open):
            return self._run.left(True)
        session = self._run.journal.table("session")[str(self.id)]
        return session["limit"] - (retry(partial(session_seconds, self._open)) or 0)

    def target(self) -> Any:
        """The `mode` of SamplerV2. A session's time limit is set aside from the budget."""
        if self._name == "job":
            return self._backend
        if self._open is None and self.is_session:
            limit = max(1, min(math.floor(self._run.left(True)), _LONGEST_SESSION))
            self._open = retry(lambda: Session(self._backend, max_time=limit))
            fields = {"run": self._run.id, "session": self.id, "limit": limit, "billed": None}
            self._run.journal.put("session", str(self.id), **fields)
        elif self._open is None:
            self._open = retry(lambda: Batch(self._backend))
        return self._open

    def has_expired(self) -> bool:
        """Whether the batch or the session takes no more jobs. If so, it is given up."""
        if self._open is None or (retry(self._open.details) or {}).get("accepting_jobs"):
            return False
        self.close()
        return True

    def close(self) -> None:
        """Close the batch or session. Queued jobs still run, and can be collected later."""
        if self._open is not None:
            with suppress(*FAULTS):  # the service closes an idle one by itself
                self._open.close()
            self._open = None
        self.settle()

    def settle(self) -> None:
        """Close and book the sessions that are no longer in use, such as those of a killed run."""
        journal = self._run.journal
        for id, record in list(journal.table("session").items()):
            if record["billed"] is not None or id == self.id:
                continue
            is_busy = any(
                job["session"] == id and job["state"] == "sent"
                for job in journal.table("job").values()
            )
            try:
                session = Session.from_id(id, self._backend.service)
                session.close()
                if not is_busy or session.status() == "Closed":
                    journal.put("session", id, billed=session_seconds(session))
            except FAULTS as error:  # its whole limit stays set aside, unless it never started
                if not is_transient(error) and "backend of this session is unknown" in str(error):
                    journal.put("session", id, billed=0)
