"""What IBM's service says it has billed, in seconds or in resource units."""

import math
from typing import Any, NamedTuple

from qiskit_ibm_runtime import QiskitRuntimeService, RuntimeJobV2, Session

from pl_qtsne.backends.ibm.client import retry

# IBM states no rate. Published bills have 60 to 61.2, which this gives once it is rounded up.
_SECONDS_PER_UNIT = 60


class Charge(NamedTuple):
    """A job's billed `seconds`, which are None if they are pending or cannot be read.

    Attributes:
        executed: The seconds that its shots took, if the service tells them.
    """

    seconds: float | None
    is_pending: bool
    executed: float | None = None


def charge_of(job: RuntimeJobV2) -> Charge:
    """From the job's metrics, since the client's `usage()` gives 0 or None for several causes."""
    metrics = retry(job.metrics)
    usage = metrics.get("usage") or {}
    seconds = _seconds(usage)
    if usage.get("status") == "pending" or (seconds == 0 and retry(job.done)):
        return Charge(None, True)
    executed = (metrics.get("circuits_execution_time_ns") or 0) / 1e9
    return Charge(seconds, seconds is None and "status" not in usage, executed or None)


def session_seconds(session: Session) -> float | None:
    """The seconds that a session has been billed so far, or None if they cannot be read."""
    details = session.details() or {}
    if details.get("usage_time") is not None:
        return details["usage_time"]
    return _seconds(details.get("usage") or {})


def seconds_on_account(service: QiskitRuntimeService) -> float:
    """The instance's remaining QPU seconds. Past them, a job stays queued for ever."""
    usage = retry(service.usage)
    if usage.get("usage_limit_reached"):
        return 0.0
    units = usage.get("usage_limit_ru") or usage.get("usage_allocation_ru") or math.inf
    by_units = _SECONDS_PER_UNIT * (units - usage.get("usage_consumed_ru", 0))
    return usage.get("usage_remaining_seconds", round(by_units, 3))


def _seconds(usage: dict[str, Any]) -> float | None:
    for field in ("qpu_charge_time_seconds", "quantum_seconds"):
        if usage.get(field) is not None:
            return usage[field]
    if usage.get("value") is None:
        return None
    # Each item of the details has the seconds for which its units were billed.
    items = [(item.get("metric") or {}).get("value") for item in usage.get("details") or ()]
    if len(items) == 1 and items[0] is not None:
        return items[0]
    return math.ceil(round(_SECONDS_PER_UNIT * usage["value"], 2))
