"""`qtsne.qiskit`: any Qiskit backend as a PennyLane device for any QNode."""

import copy
import os
from concurrent.futures import Executor
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any, Self

import numpy as np
import pennylane as qp
import qiskit  # noqa: F401  # before its submodules, or two threads' first imports can clash
from pennylane.devices import Device, ExecutionConfig, preprocess
from pennylane.devices.modifiers import simulator_tracking, single_tape_support
from pennylane.measurements import ExpectationMP, SampleMeasurement
from pennylane.tape import QuantumScript
from qiskit.providers import BackendV2

from pl_qtsne.backends.config import Config, load_config, shipped_configs
from pl_qtsne.backends.estimation import MitigatedCounts
from pl_qtsne.backends.fake.backends import is_local_backend, local_backend, noise_model_of
from pl_qtsne.backends.fake.local import LocalPubRunner
from pl_qtsne.backends.pipeline import Pipeline, Request
from pl_qtsne.backends.pubs import PubRunner
from pl_qtsne.backends.vendor.backend import VendorBackend, is_vendors
from pl_qtsne.backends.vendor.paid import PaidPubRunner
from pl_qtsne.backends.vendor.runners import FreePubRunner
from pl_qtsne.circuits.decomposition import is_differentiated
from pl_qtsne.circuits.gates import operators
from pl_qtsne.circuits.preparation import Preparation
from pl_qtsne.errors import InputError, require_count, require_flag, require_positive
from pl_qtsne.plugins.preprocessing import (
    Transformed,
    configured,
    name_measured_wires,
    to_gates,
    unbatch_single_row,
)
from pl_qtsne.plugins.qubit import seeded
from pl_qtsne.plugins.sampled_tapes import LINEAR, SampledTape
from pl_qtsne.plugins.tape_derivatives import Ragged
from pl_qtsne.plugins.tapes import starts_with_amplitudes
from pl_qtsne.runs.ledger import Ledger, no_max_shots

NAME = "qtsne.qiskit"


@simulator_tracking
@single_tape_support
class QiskitDevice(Device):
    """Transpiles each circuit structure once, and sends a batch as arrays of bindings.

    Expectation values, variances and probabilities are mitigated. Samples and counts are raw.
    Making the device contacts nobody.

    Args:
        wires: The number of wires or their labels, in the order of the chain. By default, those
            that a circuit uses.
        shots: For a QNode that sets none. By default the config's.
        backend: "aer" (the default), a name such as "fake_fez" or "ibm_fez", or a Qiskit backend.
        hardware_config: The name or the path of one. `backend` replaces its own.
        budget: The QPU seconds that may be spent. IBM's QPUs get nothing without one.
        max_shots: The shots that may be spent. Other vendors' backends get nothing without it.
        assume_local: Whether such a backend costs nothing, and so needs no cap.
        run_dir: The folder that keeps the jobs and the spending of a real backend.
        seed: For local shots: anything that `numpy.random.default_rng` takes, or "global".
        pub_runner: Runs the transpiled circuits, in place of the simulator or IBM's service.
        settings: Keys of the config, such as `mitigation={"zne_scales": [1, 3]}`.
    """

    def __init__(
        self,
        wires: Any = None,
        shots: Any = None,
        *,
        backend: str | BackendV2 | None = None,
        hardware_config: str | os.PathLike[str] | Config | None = None,
        budget: float | None = None,
        max_shots: int | None = None,
        assume_local: bool = False,
        run_dir: str | os.PathLike[str] | None = None,
        seed: Any = "global",
        pub_runner: PubRunner | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(wires=wires, shots=shots)
        if not isinstance(backend, str | BackendV2 | None):
            raise InputError(f"backend must be a name or a Qiskit backend, but it is {backend!r}.")
        self.given_backend = backend if isinstance(backend, BackendV2) else None
        name = backend.name if isinstance(backend, BackendV2) else backend
        self.config = _config_for(hardware_config, name, settings)
        self.vendor = VendorBackend(backend) if is_vendors(self.given_backend) else None
        self.assume_local = require_flag("assume_local", assume_local)
        self.budget = self.config.budget if budget is None else require_positive("budget", budget)
        self.max_shots = self.config.max_shots
        if max_shots is not None:
            self.max_shots = require_count("max_shots", max_shots)
        self.run_dir, self._given_pub_runner, self._rng = run_dir, pub_runner, seeded(seed)
        if self.given_backend is None and self.config.is_local:
            local_backend(self.config.backend)  # a misspelt name is refused now
        self._require_settings_apply()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """A real backend's device is shared, or each clone would get the whole budget."""
        if self.vendor is not None:
            self.ledger.for_clone()
            return self
        if not self.is_local:
            if self.budget and self._given_pub_runner is None:
                service: Any = self.pub_runner
                service.ledger.for_clone()  # so that its copies in other processes share it too
            return self
        twin = memo[id(self)] = copy.copy(self)
        twin.__dict__.update(copy.deepcopy(self.__dict__, memo))
        return twin

    @property
    def name(self) -> str:
        return NAME

    @property
    def is_local(self) -> bool:
        """Whether the backend is a simulator on this machine."""
        given = self.given_backend
        return self.config.is_local if given is None else is_local_backend(given)

    @property
    def has_vendor_limits(self) -> bool:
        """Whether jobs are limited in shots and circuits, as other vendors' are, unlike IBM's."""
        limits = self.config.limits
        return any((self.vendor, limits.shots_per_circuit, limits.circuits_per_job))

    @property
    def is_billed_in_shots(self) -> bool:
        """Whether the backend is another vendor's, and is not known to cost nothing."""
        return self.vendor is not None and not (self.vendor.is_offline or self.assume_local)

    @cached_property
    def ledger(self) -> Ledger:
        """What was spent on a vendor's backend under this device's own caps."""
        return Ledger(self.run_dir)

    @cached_property
    def pub_runner(self) -> PubRunner:
        """What runs the transpiled circuits: the given runner, a simulator, or a service."""
        if self._given_pub_runner is not None:
            return self._given_pub_runner
        if self.vendor is not None and self.is_billed_in_shots:
            if self.max_shots is None:
                raise no_max_shots(self.vendor.name)
            return PaidPubRunner(self.vendor, self.config, self.ledger, self.budget, self.max_shots)
        if self.is_local or self.vendor is not None:
            return self.simulator(self._rng)
        from pl_qtsne.backends.ibm.service import open_pub_runner

        service = open_pub_runner(
            self.config, backend=self.given_backend, budget=self.budget, run_dir=self.run_dir
        )
        service.ledger.max_shots = self.max_shots
        return service

    @cached_property
    def pipeline(self) -> Pipeline:
        return Pipeline(self.config, self.pub_runner)

    def layout(self, n_wires: int | None = None) -> list[int]:
        """The physical qubit of each wire, for circuits of `n_wires` or of all the device's."""
        width = len(self.wires) if n_wires is None and self.wires else n_wires
        return self.pipeline.transpiler.layout(require_count("n_wires", width))

    def layouts(self, n_wires: int) -> list[list[int]]:
        """The chain of each copy of a packed circuit. The first is the best."""
        return list(map(list, self.pipeline.transpiler.copies(require_count("n_wires", n_wires))))

    def simulator(self, rng: np.random.Generator, executor: Executor | None = None) -> PubRunner:
        """The given PUB runner, or else a local one with this generator and these workers."""
        if self.vendor is not None:
            return self._given_pub_runner or FreePubRunner(self.vendor, self.config, rng)
        backend = self.given_backend or local_backend(self.config.backend)
        return self._given_pub_runner or LocalPubRunner(backend, rng, executor)

    def through(self, pub_runner: PubRunner, rng: np.random.Generator) -> Self:
        """A copy of this device with another PUB runner and another generator."""
        twin = copy.copy(self)
        twin._given_pub_runner, twin._rng = pub_runner, rng
        for name in ("pub_runner", "pipeline"):
            twin.__dict__.pop(name, None)
        return twin

    def supports_derivatives(
        self, execution_config: ExecutionConfig | None = None, circuit: QuantumScript | None = None
    ) -> bool:
        """Only for batches, where PennyLane's own parameter-shift cannot serve."""
        if execution_config is None or circuit is None or execution_config.derivative_order > 1:
            return False
        return (
            execution_config.gradient_method in ("best", "parameter-shift", "device")
            and execution_config.interface.value in ("autograd", "torch")
            and circuit.batch_size is not None
            and not circuit.shots.has_partitioned_shots
            and all(isinstance(measurement, LINEAR) for measurement in circuit.measurements)
        )

    def supports_vjp(
        self, execution_config: ExecutionConfig | None = None, circuit: QuantumScript | None = None
    ) -> bool:
        if execution_config is not None and execution_config.gradient_method == "device":
            return circuit is None or self.supports_derivatives(execution_config, circuit)
        return self.supports_derivatives(execution_config, circuit)

    def setup_execution_config(
        self, config: ExecutionConfig | None = None, circuit: QuantumScript | None = None
    ) -> ExecutionConfig:
        config = configured(NAME, config, self.wires, circuit)
        if not self.supports_derivatives(config, circuit):
            return config
        return replace(
            config,
            gradient_method="device",
            use_device_gradient=True,
            use_device_jacobian_product=True,
            grad_on_execution=False,
        )

    def preprocess_transforms(self, execution_config: ExecutionConfig | None = None) -> Any:
        differentiates = (execution_config or ExecutionConfig()).gradient_method == "device"
        pipeline = qp.CompilePipeline()
        pipeline.add_transform(_with_shots, shots=self.shots or self.config.shots)
        pipeline.add_transform(qp.defer_measurements, allow_postselect=False)
        pipeline.add_transform(
            preprocess.validate_measurements,
            sample_measurements=lambda measurement: isinstance(measurement, SampleMeasurement),
            name=NAME,
        )
        pipeline.add_transform(name_measured_wires, self.wires)
        pipeline.add_transform(_prepare_by_gates)
        pipeline.add_transform(to_gates, differentiates=differentiates, takes_amplitudes=False)
        pipeline.add_transform(unbatch_single_row)
        pipeline.add_transform(_split_means)
        pipeline.add_transform(
            preprocess.validate_observables, lambda obs: obs.has_diagonalizing_gates, name=NAME
        )
        pipeline.add_transform(
            preprocess.device_resolve_dynamic_wires, wires=self.wires, allow_resets=False
        )
        pipeline.add_transform(preprocess.validate_device_wires, self.wires, name=NAME)
        return pipeline

    def execute(self, circuits: Any, execution_config: ExecutionConfig | None = None) -> Any:
        tapes = [self._sampled(tape) for tape in circuits]
        counts = self._read([tape.requests() for tape in tapes])
        return tuple(t.results(own, self._rng) for t, own in zip(tapes, counts, strict=True))

    def compute_vjp(
        self, circuits: Any, cotangents: Any, execution_config: ExecutionConfig | None = None
    ) -> Any:
        tapes = [self._sampled(tape) for tape in circuits]
        counts = self._read([tape.shifted_requests() for tape in tapes])
        gradients = map(SampledTape.pull_back, tapes, counts, cotangents)
        for_torch = execution_config is not None and execution_config.interface.value == "torch"
        return tuple(map(Ragged, gradients) if for_torch else gradients)

    def _require_settings_apply(self) -> None:
        config = self.config
        if config.options:
            raise InputError(
                f"A config's options are for a PennyLane device, but {config.backend!r} is not one."
            )
        if self.has_vendor_limits and not (self.is_local or self.vendor):
            raise InputError(
                "shots_per_circuit and circuits_per_job are not limits of IBM's service. Set "
                "executions_per_job."
            )
        mitigation = config.mitigation
        if self.vendor and (mitigation.twirling or mitigation.dynamical_decoupling != "off"):
            raise InputError(
                f"Only IBM's service does twirling and dynamical_decoupling, so {self.vendor.name} "
                "would run without them. Turn them off."
            )

    def _read(self, by_tape: list[list[Request]]) -> list[list[MitigatedCounts]]:
        counts = iter(self.pipeline.read([request for own in by_tape for request in own]))
        return [list(islice(counts, len(own))) for own in by_tape]

    def _sampled(self, tape: QuantumScript) -> SampledTape:
        """The tape on wires 0, 1, …. Idle wires are kept if the user has chosen the qubits."""
        used, noise = set(tape.wires), noise_model_of(self.given_backend)
        places_all = self.config.transpilation.layout != "best" or bool(
            noise and noise.noise_qubits
        )
        if self.wires:
            labels = [label for label in self.wires if places_all or label in used]
        elif all(isinstance(label, int | np.integer) and label >= 0 for label in used):
            labels = list(range(max(used, default=0) + 1)) if places_all else sorted(used)
        else:
            labels = list(tape.wires)
        numbers = {label: k for k, label in enumerate(labels) if label != k}
        numbered = qp.map_wires(tape, numbers)[0][0] if numbers else tape
        numbered = numbered if tape.shots else numbered.copy(shots=self.config.shots)
        numbered.trainable_params = tape.trainable_params
        return SampledTape(numbered, max(len(labels), 1))


def _config_for(source: Any, backend: str | None, settings: dict[str, Any]) -> Config:
    if source is None:
        backend = backend or "aer"
        shipped = backend in shipped_configs()
        config = load_config(backend) if shipped else Config(backend=backend)
        return config.changed(**settings)
    return load_config(source).changed(**settings, **({"backend": backend} if backend else {}))


@qp.transform
def _with_shots(tape: QuantumScript, shots: Any) -> Transformed:
    return (tape if tape.shots else tape.copy(shots=shots),), preprocess.null_postprocessing


@qp.transform
@qp.QueuingManager.stop_recording()
def _split_means(tape: QuantumScript) -> Transformed:
    """Split expectation values into terms. Other measurements of a sum stay in its eigenbasis."""
    # PennyLane's transform refuses those, so each has a placeholder on a wire of its own.
    measurements, kept = list(tape.measurements), {}
    for k, measurement in enumerate(measurements):
        if measurement.obs is not None and not isinstance(measurement, ExpectationMP):
            measurements[k] = qp.probs(wires=[f"{NAME} placeholder {k}"])
            kept[measurements[k]] = measurement
    if not kept:
        return qp.transforms.split_to_single_terms(tape)
    (split,), combine = qp.transforms.split_to_single_terms(tape.copy(measurements=measurements))
    return (split.copy(measurements=[kept.get(m, m) for m in split.measurements]),), combine


@qp.transform
def _prepare_by_gates(tape: QuantumScript) -> Transformed:
    if starts_with_amplitudes(tape) and not is_differentiated(tape[0].data[0]):
        tape = tape.copy(operations=[*_preparing(tape[0]), *tape.operations[1:]])
    return (tape,), preprocess.null_postprocessing


@qp.QueuingManager.stop_recording()
def _preparing(preparation: qp.StatePrep) -> list[qp.operation.Operator]:
    """Gates that are the same for every state, so that one transpiled circuit serves them all."""
    given = preparation.data[0]
    amplitudes = given.toarray() if hasattr(given, "nnz") else qp.math.to_numpy(given)
    found = Preparation.of_amplitudes(np.atleast_2d(amplitudes).astype(complex)).as_gates()
    angles = found.angles[0] if preparation.batch_size is None else found.angles.T
    labels = dict(enumerate(preparation.wires))
    return [operator.map_wires(labels) for operator in operators(found.gates, angles)]
