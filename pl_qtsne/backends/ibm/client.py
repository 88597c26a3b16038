"""Connection to IBM's service: the account, the choice of instance, and retries."""

import math
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from qiskit.exceptions import QiskitError
from qiskit.providers.exceptions import QiskitBackendNotFoundError
from qiskit_ibm_runtime import IBMBackend, QiskitRuntimeService
from qiskit_ibm_runtime.accounts import AccountNotFoundError
from qiskit_ibm_runtime.api.exceptions import RequestsApiError

from pl_qtsne.backends.config import Config
from pl_qtsne.errors import InputError, ServiceError

T = TypeVar("T")

FAULTS = (QiskitError, OSError)  # the client's errors, and those of `requests`
RESUME_HINT = "Finished and queued jobs are kept, and the same call carries on."
_PAUSES = (1, 2, 4, 8, 15, 30, *[60] * 14)  # a quarter of an hour


def connect(config: Config, given: Any = None) -> IBMBackend:
    """The backend, on a free instance or on one that the user has named."""
    if given is not None and not isinstance(given, IBMBackend):
        raise InputError(
            f"backend must be a simulator or one of IBM's, but it is a {type(given).__name__}."
        )
    if given is None and config.plan == "paid" and config.instance is None:
        raise InputError(
            "A paid instance is used only when it is named. Set instance in your copy of the "
            "config."
        )
    try:
        return _by_name(config) if given is None else _vetted(given, config)
    except AccountNotFoundError:
        raise InputError(
            "No IBM account was found. Save one with QiskitRuntimeService.save_account, or set "
            "QISKIT_IBM_TOKEN and QISKIT_IBM_CHANNEL."
        ) from None
    except QiskitBackendNotFoundError:
        raise InputError(f"The IBM instance has no backend named {config.backend!r}.") from None
    except FAULTS as error:
        raise ServiceError(f"IBM's service could not be used: {error}") from None


def seconds_on_account(service: QiskitRuntimeService) -> float:
    """The instance's remaining QPU seconds. Past them, a job stays queued for ever."""
    usage = retry(service.usage)
    if usage.get("usage_limit_reached"):
        return 0.0
    return usage.get("usage_remaining_seconds", math.inf)


def retry(ask: Callable[[], T]) -> T:
    """The result of a free request, which is repeated with backoff after transient errors."""
    for _ in tries():
        try:
            return ask()
        except FAULTS as error:
            last = error
            if not is_transient(error):
                break
    raise stopped_by(last)


def tries() -> Iterator[None]:
    """Yield once for each attempt, with growing pauses in between."""
    yield
    for pause in _PAUSES:
        time.sleep(pause)
        yield


def is_transient(error: BaseException | None) -> bool:
    """Whether the error's chain of causes has a lost connection, a 429 or a 5xx."""
    while error is not None:
        if isinstance(error, RequestsApiError):
            return error.status_code in (-1, 429) or error.status_code >= 500
        if isinstance(error, OSError):
            return True
        if isinstance(error, QiskitError) and "NotAuthorized" in type(error).__name__:
            return False
        error = error.__context__
    return False


def stopped_by(error: BaseException) -> ServiceError:
    return ServiceError(f"IBM's service answered: {error}. {RESUME_HINT}")


def _by_name(config: Config) -> IBMBackend:
    service = QiskitRuntimeService(name=config.account, instance=config.instance)
    if config.instance is not None:
        return _suited(service.backend(config.backend), config)
    free = [instance["crn"] for instance in service.instances() if _is_free(instance)]
    if not free:
        raise InputError(
            "This IBM account has no free instance, and a paid one is used only when it is named. "
            "Set instance in your config."
        )
    for crn in free:
        # A service of its own, as the client submits to whichever instance it has used last.
        service = QiskitRuntimeService(name=config.account, instance=crn)
        if backends := service.backends(config.backend):
            return _suited(backends[0], config)
    raise QiskitBackendNotFoundError


def _vetted(backend: IBMBackend, config: Config) -> IBMBackend:
    """A user's backend, unless it is on a paid instance that the user has not named."""
    instance, service = _instance_of(backend), backend.service
    named = config.instance or (service.active_account() or {}).get("instance")
    is_named = named is not None and named in (instance["crn"], instance.get("name"))
    if not is_named and (config.instance is not None or not _is_free(instance)):
        raise InputError(
            f"The backend belongs to the instance {instance.get('name')!r}, which was not named. "
            "A paid instance is used only when it is: pass instance= to QiskitRuntimeService."
        )
    service.backends(backend.name, instance=instance["crn"])  # makes that instance the active one
    return _suited(backend, config)


def _suited(backend: IBMBackend, config: Config) -> IBMBackend:
    """The backend, unless its instance does not offer the config's execution mode."""
    if config.mode == "session" and _is_free(_instance_of(backend)):
        raise InputError("IBM's Open plan has no sessions, so mode must be 'job' or 'batch'.")
    return backend


def _instance_of(backend: IBMBackend) -> dict[str, Any]:
    crn = backend._instance  # the client has no public name for it
    return next((i for i in backend.service.instances() if i["crn"] == crn), {"crn": crn})


def _is_free(instance: dict[str, Any]) -> bool:
    return instance.get("plan") == "open" or instance.get("pricing_type") == "free"
