"""A stand-in for IBM's REST service. The real client runs on top of it, and nothing leaves here.

It keeps IBM's published limits and its own clock. A row's shots are seeded by the step, the call
and the row's place in it, so a run's result does not depend on how its jobs were cut or repeated.
"""

import json
import math
import re
import zlib
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from qiskit.primitives import BitArray, DataBin, PrimitiveResult, SamplerPubResult
from qiskit_ibm_runtime import RuntimeDecoder, RuntimeEncoder
from qiskit_ibm_runtime.api.exceptions import RequestsApiError
from qiskit_ibm_runtime.exceptions import IBMNotAuthorizedError

from pl_qtsne.backends.fake.backends import local_backend
from pl_qtsne.backends.fake.local import LocalPubRunner
from pl_qtsne.backends.pubs import Pub

BACKEND, TOKEN = "ibm_manila", "stand-in-token-0123456789abcdef"
FREE, PAID = (f"crn:v1:bluemix:public:quantum-computing:us-east:a/0:{k}::" for k in "12")
QUEUE_SECONDS = 3
REASONS = {
    "system error": ("Failed", 9999, "Internal Error. Try again or contact support."),
    "user error": ("Failed", 1517, "Circuits do not match the target definition."),
    "too long": ("Cancelled", 1305, "Ran too long"),
    "session ends": ("Failed", 1217, "Session has been closed."),
    "cancelled": ("Cancelled", None, None),
}


class Killed(BaseException):
    """The process is dead: from here on it can neither write a file nor send a request."""


@dataclass
class Job:
    id: str
    request: dict
    instance: str
    pubs: list
    ready_at: float
    fate: str | None
    state: dict = field(default_factory=lambda: {"status": "Queued"})
    billed: float = 0.0

    @property
    def work(self):
        """The run, the call and the range of executions."""
        return tuple(self.request["tags"][1:4])

    @property
    def executions(self):
        return sum(len(pub.values) * pub.shots for pub in self.pubs)


class StandIn:
    """`faults[n]` befalls the n-th POST of a job, and `outages[n]` the n-th request of any kind."""

    def __init__(self):
        self.now, self.quota, self.slowness = 1.7e9, math.inf, 1.0
        self.executions_per_job, self.billing_seconds = 10_000_000, 0
        self.poor_qubits, self.last_post = [], None
        self.instances = [
            {"crn": PAID, "name": "lab", "plan": "pay-as-you-go", "pricing_type": "paygo"},
            {"crn": FREE, "name": "mine", "plan": "open", "pricing_type": "free"},
        ]
        self.jobs, self.sessions, self.faults, self.outages = {}, {}, {}, {}
        self.n_requests = self.n_posts = self.n_refused = self.n_moments = 0
        self.dies_at, self.death = math.inf, Killed
        self._accepted_at, self._fake = [], local_backend("fake_manila")

    def time(self):
        return self.now

    def sleep(self, seconds):
        self.moment()
        self.now += seconds

    def moment(self):
        """A point at which the client's process may die. After Ctrl-C it can still tidy up."""
        self.n_moments += 1
        if self.n_moments >= self.dies_at:
            self.dies_at = self.dies_at if self.death is Killed else math.inf
            raise self.death

    @property
    def billed(self):
        self._advance()
        alone = (job for job in self.jobs.values() if self._mode_of(job) != "dedicated")
        by_clock = (s["elapsed_time"] for s in self.sessions.values() if s["mode"] == "dedicated")
        return sum(job.billed for job in alone) + sum(by_clock)

    @property
    def completed(self):
        self._advance()
        return [job for job in self.jobs.values() if job.state["status"] == "Completed"]

    def paid_twice(self):
        """The work that was completed more than once."""
        return [work for work, n in Counter(job.work for job in self.completed).items() if n > 1]

    def request(self, session, method, url, **options):
        """What replaces `RetrySession.request`."""
        self.moment()
        self.n_requests, self.now = self.n_requests + 1, self.now + 0.05
        if status := self.outages.get(self.n_requests):
            raise _error(status, "The connection timed out.")
        self._advance()
        body = json.loads(options["data"]) if options.get("data") else options.get("json")
        answer = self._route(method.upper(), url, session.auth.crn, body, options.get("params"))
        self.moment()
        text = answer if isinstance(answer, str) else json.dumps(answer)
        return SimpleNamespace(text=text, json=lambda **hooks: json.loads(text, **hooks))

    def _route(self, method, url, instance, body, query):
        kind, id, part = re.fullmatch(r"/(\w+)/?([^/]*)/?(\w*)", url).groups()
        if kind == "instances":
            limit = {"usage_limit_seconds": self.quota} if self.quota < math.inf else {}
            used = self.billed
            return {
                "usage_consumed_seconds": used,
                "usage_limit_reached": used >= self.quota,
            } | limit
        if kind == "backends":
            return self._backend(part)
        if kind == "sessions":
            return self._session(method, id, instance, body)
        if not id and method == "POST":
            return self._post(body, instance)
        if not id:
            found = [j for j in self.jobs.values() if set(query["tags"]) <= set(j.request["tags"])]
            page = found[query.get("offset", 0) :][: query["limit"]]
            return {"jobs": [self._described(job) for job in page], "count": len(found)}
        job = self.jobs[id]
        if part == "cancel" and job.state["status"] != "Queued":
            raise _error(409, "The job has ended.")
        if part == "cancel":
            job.state = {"status": "Cancelled"}
        if part == "metrics":
            names = ("quantum_seconds", "qpu_charge_time_seconds")
            if self.now < job.ready_at + self.billing_seconds and self.billing_seconds:
                return {"usage": {"status": "pending"}}
            return {"usage": dict.fromkeys(names, job.billed) | {"status": "complete"}}
        if part == "results":
            return self._result(job) if job.state["status"] == "Completed" else ""
        return self._described(job)

    def _backend(self, part):
        if not part:
            return {"devices": [{"name": BACKEND, "status": {"name": "online"}, "qubits": 5}]}
        if part == "status":
            return {"state": True, "status": "active", "length_queue": 7, "backend_version": "1"}
        name = self._fake.conf_filename if part == "configuration" else self._fake.props_filename
        described = json.loads(Path(self._fake.dirname, name).read_text())
        for qubit in self.poor_qubits if part == "properties" else []:
            for entry in described["qubits"][qubit]:
                entry["value"] = (
                    0.2
                    if entry["name"].startswith(("read", "prob")) and not entry["unit"]
                    else entry["value"]
                )
        return described | {"backend_name": BACKEND}

    def _session(self, method, id, instance, body):
        if method == "POST":
            if body["mode"] == "dedicated" and instance == FREE:
                raise _error(400, "Sessions are not allowed on the Open plan.")
            id = f"session{len(self.sessions)}"
            self.sessions[id] = {"id": id, "backend_name": BACKEND, "mode": body["mode"]}
            self.sessions[id] |= {"accepting_jobs": True, "state": "open", "elapsed_time": 0}
            self.sessions[id] |= {"max_ttl": body.get("max_ttl", 28_800), "since": None}
        if method == "PATCH":
            self.sessions[id]["accepting_jobs"] = False
            self._advance()
        return self.sessions[id]

    def _post(self, body, instance):
        self.n_posts, self.last_post = self.n_posts + 1, body
        fault, session = self.faults.get(self.n_posts), self.sessions.get(body.get("session_id"))
        if fault == "session expired":
            session |= {"accepting_jobs": False, "state": "closed"}
        if session and not session["accepting_jobs"]:
            raise _error(409, "Session has been closed, code 1217.")
        if sum(time > self.now - 60 for time in self._accepted_at) >= 5:
            self.n_refused += 1
            raise _error(429, "Too many requests.")
        if isinstance(fault, int):
            raise _error(fault, "The request was not accepted.")
        pubs = _decoded(body)
        assert len({pub.shots for pub in pubs}) == 1, "the newest client wants equal shots"
        assert 1 <= body["cost"] <= 10_800 and max(map(len, body["tags"])) <= 86
        self._accepted_at.append(self.now)
        wait = 5000 if fault == "long queue" else QUEUE_SECONDS
        for _ in range(2 if fault == "repeated POST" else 1):
            job = Job(f"job{len(self.jobs)}", body, instance, pubs, self.now + wait, fault)
            self.jobs[job.id] = job
        if fault == "lost reply":
            raise _error(-1, "DeviceSpec aborted.")
        return {"id": job.id, "backend": BACKEND}

    def _advance(self):
        for job in self.jobs.values():
            used = sum(other.billed for other in self.jobs.values())
            if job.state["status"] == "Queued" and self.now >= job.ready_at and used < self.quota:
                self._finish(job)
        for id, session in self.sessions.items():
            own = [job for job in self.jobs.values() if job.request.get("session_id") == id]
            if session["state"] == "closed":
                continue
            if session["since"] is not None:
                by_clock = min(self.now - session["since"], session["max_ttl"])
                session["elapsed_time"] = max(by_clock, sum(job.billed for job in own))
            is_busy = any(job.state["status"] == "Queued" for job in own)
            has_run_out = session["elapsed_time"] >= session["max_ttl"]
            if has_run_out or not (is_busy or session["accepting_jobs"]):
                session |= {"accepting_jobs": False, "state": "closed"}

    def _finish(self, job):
        seconds = 2 + self.slowness * sum(
            len(values) * shots * (250e-6 + circuit.estimate_duration(self._fake.target))
            for circuit, values, shots, *_ in job.pubs
        )
        fate = "user error" if job.executions > self.executions_per_job else job.fate
        fate = "too long" if seconds > job.request["cost"] else fate
        status, code, reason = REASONS.get(fate, ("Completed", None, None))
        job.state = {"status": status, "reason": reason, "reason_code": code}
        costs = {"system error": 0, "session ends": 0, "user error": 2, "cancelled": 2}
        job.billed = job.request["cost"] if fate == "too long" else costs.get(fate, seconds)
        if session := self.sessions.get(job.request.get("session_id")):
            session["since"] = session["since"] or job.ready_at
            session |= {"accepting_jobs": False} if fate == "session ends" else {}

    def _mode_of(self, job):
        return self.sessions.get(job.request.get("session_id"), {}).get("mode")

    def _described(self, job):
        program = {"id": job.request["program_id"]}
        fields = {"id": job.id, "backend": BACKEND, "program": program, "state": job.state}
        return fields | {key: job.request.get(key) for key in ("tags", "session_id")}

    def _result(self, job):
        _, call, executions = job.work
        at, simulator, arrays = int(executions.split("-")[0]), LocalPubRunner(self._fake, None), []
        for circuit, values, shots, *_ in job.pubs:
            rows = []
            for row in values:
                simulator.rng = np.random.default_rng([zlib.crc32(call.encode()), at])
                (counts,) = simulator.run([Pub(circuit, row[None], shots)])
                rows.append(np.repeat(counts.outcomes, counts.tallies, axis=0))
                at += shots
            arrays.append(BitArray(np.stack(rows), circuit.num_clbits))
        return _encoded(job, arrays)


def _error(status, message):
    return IBMNotAuthorizedError(message) if status == 401 else RequestsApiError(message, status)


def _decoded(body):
    """The Pubs of a request, which the newest client sends to another program."""
    if body["program_id"] == "sampler":
        found = json.loads(json.dumps(body["params"]["pubs"]), cls=RuntimeDecoder)
    else:
        program = _program(body)
        found = [(item.circuit, item.circuit_arguments, program.shots) for item in program.items]
    return [Pub(circuit, np.atleast_2d(values), shots) for circuit, values, shots in found]


def _program(body):
    from qiskit_ibm_runtime.quantum_program import params_converters

    params = body["params"]
    converter = params_converters.QUANTUM_PROGRAM_PARAMS_CONVERTERS[params["schema_version"]]
    return converter.decoder(converter.model.model_validate(params))[0]


def _encoded(job, arrays):
    names = [pub.circuit.cregs[0].name for pub in job.pubs]
    if job.request["program_id"] == "sampler":
        bins = [DataBin(**{n: a}, shape=a.shape) for n, a in zip(names, arrays, strict=True)]
        return json.dumps(PrimitiveResult(list(map(SamplerPubResult, bins))), cls=RuntimeEncoder)

    from ibm_quantum_schemas.common import TensorModel

    tensors = [TensorModel.from_numpy(a.to_bool_array("little")).model_dump() for a in arrays]
    items = [{"results": {n: t}, "metadata": {}} for n, t in zip(names, tensors, strict=True)]
    program = _program(job.request)
    result = {"schema_version": "v1.0", "data": items, "metadata": {"chunk_timing": []}}
    return result | {"passthrough_data": program.passthrough_data, "semantic_role": "sampler_v2"}
