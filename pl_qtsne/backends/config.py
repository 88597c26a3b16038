"""Hardware configs: TOML files that say where circuits run, how, and within which limits."""

import difflib
import os
import tomllib
from numbers import Real
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from pl_qtsne.errors import FileFormatError, InputError

FORMAT_VERSION = 3  # each version has added keys, and an earlier file gets their defaults
ANY_IBM_BACKEND, USUAL_IBM_BACKEND = "ibm_any", "ibm_fez"  # the first prefers the second
USUAL_REP_DELAY = 250e-6
_MAX_BYTES = 2**20
_SECRETS = ("token", "apikey", "api_key", "password", "secret")

_Count = Annotated[int, Field(ge=1, le=10**9)]
_Seconds = Annotated[float, Field(ge=0)]
_Share = Annotated[float, Field(ge=0, le=1)]


class _Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, strict=True, allow_inf_nan=False, hide_input_in_errors=True
    )


class Transpilation(_Section):
    """How circuits are put on the chip. `layout` is "best", "trivial" or a list of qubits."""

    layout: Literal["best", "trivial"] | list[Annotated[int, Field(ge=0)]] = "best"
    optimization_level: Annotated[int, Field(ge=0, le=3)] = 2
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 1
    dead_error: _Share = 0.25

    @model_validator(mode="after")
    def _lists_each_qubit_once(self) -> Self:
        if isinstance(self.layout, list) and len(set(self.layout)) < len(self.layout):
            raise ValueError("layout must list each qubit once")
        return self


class Mitigation(_Section):
    """What is done about noise. Twirling and decoupling are the service's own."""

    readout: bool = True
    calibration_shots: _Count = 8192
    self_overlap: bool = True
    twirling: bool = False
    dynamical_decoupling: Literal["off", "XX", "XpXm", "XY4"] = "off"
    zne_scales: list[Annotated[int, Field(ge=1, le=99)]] = []
    zne_fit: Literal["linear", "richardson"] = "linear"
    min_signal: _Share = 0.05

    @model_validator(mode="after")
    def _scales_can_be_folded(self) -> Self:
        scales = self.zne_scales
        if len(scales) == 1 or len(set(scales)) < len(scales) or any(s % 2 == 0 for s in scales):
            raise ValueError("zne_scales must be empty, or two or more different odd numbers")
        return self


class Packing(_Section):
    """Copies of a circuit side by side. `calibration_shots` counts over all its circuits."""

    max_copies: _Count = 1000
    calibration_shots: Annotated[int, Field(ge=0, le=10**9)] = 10_000


class Limits(_Section):
    """The service's limits, and the terms of its formula for usage."""

    executions_per_job: _Count = 10_000_000
    instructions_per_qubit: _Count = 26_800_000
    jobs_per_minute: _Count = 5
    job_seconds: Annotated[float, Field(gt=0)] = 10_800.0
    job_overhead_seconds: _Seconds = 2.0
    rep_delay_seconds: _Seconds = USUAL_REP_DELAY  # which gives way to a backend's own
    row_seconds: _Seconds = 0.001
    shots_per_circuit: _Count | None = None  # these two are not IBM's; by default the backend's
    circuits_per_job: _Count | None = None


class Prices(_Section):
    """What a vendor bills for each shot and for each task, which is one job."""

    shot: Annotated[float, Field(ge=0)] = 0.0
    task: Annotated[float, Field(ge=0)] = 0.0
    currency: str = "USD"


class Config(_Section):
    """A validated config. docs/hardware.md describes each key."""

    format_version: Literal[1, 2, 3] = 3
    description: str = ""
    backend: Annotated[str, Field(min_length=1)]
    shots: _Count = 1024
    mode: Literal["job", "batch", "session"] = "job"
    plan: Literal["open", "paid"] = "open"
    instance: str | None = None
    account: str | None = None
    budget: Annotated[float, Field(gt=0)] | None = None
    max_shots: Annotated[int, Field(ge=1)] | None = None
    transpilation: Transpilation = Transpilation()
    mitigation: Mitigation = Mitigation()
    packing: Packing = Packing()
    limits: Limits = Limits()
    prices: Prices = Prices()
    options: dict[str, Any] = {}  # keywords of `qp.device`, if `backend` names a PennyLane device

    @model_validator(mode="after")
    def _options_hold_no_token(self) -> Self:
        for key, value in self.options.items():
            if _is_secret(key):
                raise ValueError(f"A config never holds a token: remove options.{key}")
            if isinstance(value, dict):
                raise ValueError(f"options.{key} must be a value, not a table")
        return self

    @model_validator(mode="after")
    def _mode_suits_the_plan(self) -> Self:
        if self.mode == "session" and self.plan == "open" and not self.is_local:
            raise ValueError("IBM's Open plan has no sessions, so mode must be 'job' or 'batch'")
        return self

    @property
    def is_local(self) -> bool:
        """Whether the backend's name is that of a simulator on this machine."""
        return self.backend == "aer" or self.backend.startswith("fake_")

    def sampler_options(self) -> dict[str, Any]:
        """Twirling and dynamical decoupling, as the `options` of IBM's SamplerV2."""
        sequence = self.mitigation.dynamical_decoupling
        decoupling = {"enable": True, "sequence_type": sequence}
        return {
            "twirling": {"enable_gates": self.mitigation.twirling, "enable_measure": False},
            "dynamical_decoupling": {"enable": False} if sequence == "off" else decoupling,
        }

    def changed(self, **settings: Any) -> "Config":
        """A copy with some keys replaced. A section is given as a dict of the keys that change."""
        merged = self.model_dump()
        for key, value in settings.items():
            both = isinstance(value, dict) and isinstance(merged.get(key), dict)
            merged[key] = merged[key] | value if both else value
        return _validated(merged, "The hardware settings")


def shipped_configs() -> dict[str, Path]:
    """The configs that come with the package, by name."""
    here = Path(__file__).parent
    in_wheel, in_checkout = here / "configs", here.parents[1] / "hardware_configs"
    folder = in_wheel if in_wheel.is_dir() else in_checkout
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def names_a_config(device: object) -> bool:
    """Whether a user's `device` is a config, or the name or path of one."""
    if isinstance(device, str):
        return device in shipped_configs() or device.lower().endswith(".toml")
    return isinstance(device, Config | os.PathLike)


def load_config(source: str | os.PathLike[str] | Config) -> Config:
    """A shipped config by its name, or a user's own by its path."""
    if isinstance(source, Config):
        return source
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"config must be the name or the path of a config, but it is {source!r}.")
    shipped = shipped_configs()
    path = shipped[source] if source in shipped else Path(source).expanduser()
    if not path.is_file():
        close = difflib.get_close_matches(path.stem.lower(), shipped, n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise InputError(
            f"There is no hardware config {str(source)!r}.{hint} Give the path of a TOML file, or "
            f"one of {', '.join(shipped)}."
        )
    if path.stat().st_size > _MAX_BYTES:
        raise FileFormatError(f"{path} is over 1 MiB, so it is not a hardware config.")
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise FileFormatError(f"{path} is not valid TOML: {error}.") from None
    version = settings.get("format_version", FORMAT_VERSION)
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise FileFormatError(
            f"{path} has format version {version}, and this release reads up to version "
            f"{FORMAT_VERSION}. Upgrade pl_qtsne."
        )
    return _validated(settings, str(path))


def _validated(settings: dict[str, Any], where: str) -> Config:
    try:
        return Config.model_validate(settings)
    except ValidationError as error:
        faults = dict.fromkeys(map(_fault, error.errors()))
    raise InputError(f"{where} cannot be used. {' '.join(faults)}")


def _is_secret(key: str) -> bool:
    return any(word in key.lower() for word in _SECRETS)


def _fault(error: Any) -> str:
    """One sentence, which never shows the value of an unknown key: that may be a token."""
    key = ".".join(part for part in error["loc"][:2] if str(part).isidentifier())
    if error["type"] == "extra_forbidden":
        key = ".".join(map(str, error["loc"]))
        if _is_secret(key):
            return (
                f"A config never holds a token: remove {key}, and save the account with "
                "QiskitRuntimeService.save_account."
            )
        if len(error["loc"]) > 1 and error["loc"][-1] in Config.model_fields:
            return f"The key {error['loc'][-1]} belongs above the first [section], not in {key}."
        others = [Config, Transpilation, Mitigation, Packing, Limits]
        sections: list[Any] = [Prices] if error["loc"][0] == "prices" else others
        known = [name for section in sections for name in section.model_fields]
        close = difflib.get_close_matches(str(error["loc"][-1]), known, n=1)
        hint = f" Did you mean {close[0]}?" if close and close[0] != error["loc"][-1] else ""
        return f"The key {key} is unknown.{hint}"
    if error["type"] == "missing":
        return f"The key {key} is missing."
    if error["type"] == "value_error":
        return f"{error['ctx']['error']}."
    shown = f", but it is {error['input']!r}" if isinstance(error["input"], str | Real) else ""
    return f"{key} {error['msg'].replace('Input should', 'must', 1)}{shown}."
