"""Connection to IBM's service: the account, the choice of instance, and retries."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import qiskit_ibm_runtime
from qiskit.exceptions import QiskitError
from qiskit_ibm_runtime import IBMBackend, QiskitRuntimeService
from qiskit_ibm_runtime.accounts import AccountNotFoundError
from qiskit_ibm_runtime.api.exceptions import RequestsApiError

from pl_qtsne.backends.config import ANY_IBM_BACKEND, USUAL_IBM_BACKEND, Config
from pl_qtsne.backends.cost import rep_delay_of
from pl_qtsne.errors import InputError, ServiceError

T = TypeVar("T")

FAULTS = (QiskitError, OSError)  # the client's errors, and those of `requests`
RESUME_HINT = "Finished and queued jobs are kept, and the same call carries on."
_PAUSES = (1, 2, 4, 8, 15, 30, *[60] * 14)  # a quarter of an hour
_TIMEOUTS = 5, 120  # seconds to connect, and of silence. The client's own waits for ever
_OLDEST_CURRENT_CLIENT = 0, 48  # earlier ones ask for an API version whose support has ended


class NoAccountError(InputError):
    """No account is saved, or none of its instances may be used."""


class EmptyReplyError(ConnectionError):
    """The service answered with no content."""


def connect(config: Config, given: Any = None) -> IBMBackend:
    """The backend, on a free instance or on one that the user has named."""
    if given is not None and not isinstance(given, IBMBackend):
        raise InputError(
            f"backend must be a simulator or one of IBM's, but it is a {type(given).__name__}."
        )
    if given is None and config.plan == "paid" and config.instance is None:
        raise NoAccountError(
            "A paid instance is used only when it is named. Set instance in your copy of the "
            "config."
        )
    try:
        backend = _by_name(config) if given is None else _vetted(given, config)
        backend.properties()
    except AccountNotFoundError:
        raise NoAccountError(
            "No IBM account was found. Save one with QiskitRuntimeService.save_account, or set "
            "QISKIT_IBM_TOKEN and QISKIT_IBM_CHANNEL."
        ) from None
    except FAULTS as error:
        raise ServiceError(f"IBM's service could not be used: {error}{_upgrade_hint()}") from None
    return backend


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
    return ServiceError(f"IBM's service answered: {error}. {RESUME_HINT}{_upgrade_hint()}")


def _upgrade_hint() -> str:
    release = qiskit_ibm_runtime.__version__
    if tuple(map(int, release.split(".")[:2])) >= _OLDEST_CURRENT_CLIENT:
        return ""
    return (
        f" Your qiskit-ibm-runtime {release} asks for a version of IBM's API that may no longer be "
        "served. Run: pip install --upgrade qiskit qiskit-ibm-runtime. pennylane-qiskit holds "
        "them back, and is not needed."
    )


def _by_name(config: Config) -> IBMBackend:
    offered: list[str] = []
    for service in _services(config):
        # `service.backends` would pass over a refusal, and list nothing.
        listed = _timed(service)._active_api_client.list_backends()
        names = sorted(item["name"] for item in listed if item.get("class") != "mock")
        if config.backend == ANY_IBM_BACKEND and names:
            return _suited(_any_backend(service, names), config)
        if config.backend in names:
            return _suited(_backend(service, config.backend), config)
        offered += names
    raise InputError(
        f"This IBM account has no backend named {config.backend!r}, which may have been retired. "
        f"It has {', '.join(dict.fromkeys(offered)) or 'none'}."
    )


def _services(config: Config) -> Iterator[QiskitRuntimeService]:
    """One for each instance that may be used, as the client submits to the one it used last."""
    service = QiskitRuntimeService(name=config.account, instance=config.instance)
    if config.instance is not None:
        yield service
        return
    free = [instance["crn"] for instance in service.instances() if _is_free(instance)]
    if not free:
        raise NoAccountError(
            "This IBM account has no free instance, and a paid one is used only when it is named. "
            "Set instance in your config."
        )
    for crn in free:
        yield QiskitRuntimeService(name=config.account, instance=crn)


def _any_backend(service: QiskitRuntimeService, names: list[str]) -> IBMBackend:
    """The usual one, or else that with the cheapest shots. The same account gives the same."""
    if USUAL_IBM_BACKEND in names:
        return _backend(service, USUAL_IBM_BACKEND)
    return min((_backend(service, name) for name in names), key=rep_delay_of)


def _backend(service: QiskitRuntimeService, name: str) -> IBMBackend:
    if not (found := service.backends(name)):
        service._active_api_client.backend_configuration(name)  # raises what was passed over
        raise ServiceError(f"IBM's client cannot read what {name} is.{_upgrade_hint()}")
    return found[0]


def _timed(service: QiskitRuntimeService) -> QiskitRuntimeService:
    """The service, with a timeout on every request. The client has no option for that."""
    for api in (service._active_api_client, *service._api_clients.values()):
        api._session.request = partial(_request, api._session)
    return service


def _request(session: Any, *arguments: Any, timeout: Any = None, **options: Any) -> Any:
    return type(session).request(session, *arguments, timeout=timeout or _TIMEOUTS, **options)


def _vetted(backend: IBMBackend, config: Config) -> IBMBackend:
    """A user's backend, unless it is on a paid instance that the user has not named."""
    instance, service = _instance_of(backend), _timed(backend.service)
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
