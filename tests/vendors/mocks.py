"""Stand-ins for vendors: a Qiskit backend and a PennyLane plugin that bill each shot."""

import math
import zlib
from pathlib import Path

import numpy as np
import pennylane as qp
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.providers import BackendV2, JobStatus, Options
from qiskit.transpiler import InstructionProperties, Target
from qiskit_aer import AerSimulator

GATES = get_standard_gate_name_mapping()


class Killed(BaseException):
    """The end of the process."""


class Service:
    """The vendor's side, which outlives a killed client. `log` gets each job's shots."""

    def __init__(self, log=None):
        self.jobs, self.log, self.faults = [], log, {}
        self.n_moments, self.dies_at, self.died_unconfirmed = 0, math.inf, False
        self.is_unconfirmed = False

    def moment(self):
        self.n_moments += 1
        if self.n_moments >= self.dies_at:
            self.died_unconfirmed = self.is_unconfirmed
            raise Killed

    @property
    def shots(self):
        return sum(job.shots * len(job.circuits) for job in self.jobs)

    @property
    def n_paid_twice(self):
        return len(self.jobs) - len({job.digest for job in self.jobs})


class Job:
    def __init__(self, service, circuits, shots):
        self.service, self.circuits, self.shots = service, circuits, shots
        self.number = len(service.jobs)
        gates = [(g.name, np.round(g.params, 9).tolist()) for c in circuits for g in c.data]
        self.digest = zlib.crc32(repr([shots, gates]).encode())

    def job_id(self):
        return f"job{self.number}"

    def status(self):
        return (
            JobStatus.ERROR if self.service.faults.get(self.number) == "fails" else JobStatus.DONE
        )

    def result(self):
        self.service.moment()
        if self.service.faults.get(self.number) == "offline":
            del self.service.faults[self.number]
            raise ConnectionError("no route")
        if self.status() == JobStatus.ERROR:
            raise RuntimeError("an ion was lost")
        return (
            AerSimulator().run(self.circuits, shots=self.shots, seed_simulator=self.digest).result()
        )


class Forgetful(BackendV2):
    """A backend that takes only its own gates, within its limits, and cannot find a job by id.

    Args:
        gates: Those of "ions", where any qubits are coupled, or others on a line of qubits.
    """

    max_circuits, max_shots, target = 5, 100, None

    def __init__(self, service, gates=("r", "rz", "rxx"), name="acme_1", is_line=False):
        super().__init__(name=name)
        self.service, self.target = service, Target(num_qubits=3)
        for gate in (GATES[name] for name in (*gates, "measure")):
            places = [(0, 1), (2, 1)] if gate.num_qubits == 2 else [(0,), (1,), (2,)]
            errors = {place: InstructionProperties(error=1e-4) for place in places}
            self.target.add_instruction(gate, errors if is_line else None)

    @classmethod
    def _default_options(cls):
        return Options(shots=10, noise_model="ideal")

    def run(self, circuits, shots):
        assert len(circuits) <= self.max_circuits and shots <= self.max_shots
        for circuit in circuits:
            assert not circuit.parameters
            for gate in circuit.data:
                qubits = tuple(circuit.find_bit(qubit).index for qubit in gate.qubits)
                assert gate.name == "barrier" or self.target.instruction_supported(
                    gate.name, qubits
                )
        self.service.moment()
        self.service.jobs.append(Job(self.service, circuits, shots))
        self.service.is_unconfirmed = True
        if self.service.log:
            with Path(self.service.log).open("a") as log:
                print(shots * len(circuits), file=log)
        return self.service.jobs[-1]


class Backend(Forgetful):
    def retrieve_job(self, job_id):
        self.service.moment()
        return self.service.jobs[int(job_id.removeprefix("job"))]


class Plugin(qp.devices.DefaultQubit):
    """A plugin's device. `calls` has the shots of each circuit of each call."""

    name = None

    def __init__(self, name="acme.qpu", **attributes):
        super().__init__(seed=0)
        vars(self).update(attributes, name=name, calls=[])

    def execute(self, circuits, execution_config=None):
        self.calls.append([circuit.shots.total_shots for circuit in circuits])
        return super().execute(circuits, execution_config)

    def preprocess_transforms(self, execution_config=None):
        pipeline = super().preprocess_transforms(execution_config)
        pipeline.add_transform(qp.transforms.broadcast_expand)
        return pipeline
