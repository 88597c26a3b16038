"""A stand-in for IBM's REST service. The real client runs on top of it, and nothing leaves here.

It keeps IBM's published limits and its own clock, and bills whole seconds. A row's shots are seeded
by the step, the call and the row's place in it, so a run's result does not depend on how its jobs
were cut or repeated.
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
UNITS_PER_SECOND = 0.01635  # as in published bills
REASONS = {
    "system error": ("Failed", 9999, "Internal Error. Try again or contact support."),
    "user error": ("Failed", 1517, "Circuits do not match the target definition."),
    "too long": ("Cancelled", 1305, "Ran too long"),
    "session ends": ("Failed", 1217, "Session has been closed."),
    "cancelled": ("Cancelled", None, None),
    "cancelled in the queue": ("Cancelled", None, None),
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
    billed: int = 0
    executing: float = 0.0  # the seconds of its shots alone

    @property
    def work(self):
        """The run, the call and the range of executions."""
        return tuple(self.request["tags"][1:4])

    @property
    def executions(self):
        return sum(len(pub.values) * self.shots_of(pub) for pub in self.pubs)

    def shots_of(self, pub):
        """Twirling runs whole randomisations of at least 64 shots."""
        options = self.request["params"].get("options", {})
        is_twirled = options.get("twirling", {}).get("enable_gates")
        each = max(64, math.ceil(pub.shots / 32)) if is_twirled else 1
        return each * math.ceil(pub.shots / each)


class StandIn:
    """`faults[n]` befalls the n-th POST of a job, and `outages[n]` the n-th request of any kind.

    Attributes:
        rep_delays: In µs, for each of the account's backends. All are copies of Manila.
        overhead, row_seconds, slowness: A job's and a row's seconds, and a factor on a shot's.
        overrun: The seconds that a job runs past its time limit before it is stopped.
        bills_in: The fields of a bill: "seconds", "units", "bare units" or "nothing".
        refusal: The status and the message with which every request is answered.
        n_empty_results: How many requests for results get an empty reply.
    """

    def __init__(self):
        self.now, self.quota, self.slowness = 1.7e9, math.inf, 1.0
        self.executions_per_job, self.billing_seconds = 10_000_000, 0
        self.rep_delays, self.overhead, self.row_seconds = {BACKEND: 250}, 1.7, 0.001
        self.overrun, self.bills_in, self.tells_execution_time = 1, "seconds", True
        self.refusal, self.n_empty_results, self.untimed = None, 0, []
        self.poor_qubits, self.dead_qubits, self.last_post = [], [], None
        self.instances = [
            {"crn": PAID, "name": "lab", "plan": "pay-as-you-go", "pricing_type": "paygo"},
            {"crn": FREE, "name": "mine", "plan": "open", "pricing_type": "free"},
        ]
        self.jobs, self.sessions, self.faults, self.outages = {}, {}, {}, {}
        self.n_requests = self.n_posts = self.n_refused = self.n_moments = 0
        self.dies_at, self.death = math.inf, Killed
        self._accepted_at, self.chip = [], local_backend("fake_manila")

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
        if self.refusal:
            raise _error(*self.refusal)
        timeout = options.get("timeout", session._timeout)
        if None in np.ravel(timeout).tolist():
            self.untimed.append(url)
        self._advance()
        body = json.loads(options["data"]) if options.get("data") else options.get("json")
        answer = self._route(method.upper(), url, session.auth.crn, body, options.get("params"))
        self.moment()
        text = answer if isinstance(answer, str) else json.dumps(answer)
        return SimpleNamespace(text=text, json=lambda **hooks: json.loads(text, **hooks))

    def _route(self, method, url, instance, body, query):
        kind, id, part = re.fullmatch(r"/(\w+)/?([^/]*)/?(\w*)", url).groups()
        if kind == "instances":
            unit, rate = ("seconds", 1) if self.bills_in == "seconds" else ("ru", 1 / 60)
            limit = {f"usage_limit_{unit}": rate * self.quota} if self.quota < math.inf else {}
            used = self.billed
            return {
                f"usage_consumed_{unit}": rate * used,
                "usage_limit_reached": used >= self.quota,
            } | limit
        if kind == "backends":
            return self._backend(id, part)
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
            if self.now < job.ready_at + self.billing_seconds and self.billing_seconds:
                return {"usage": {"status": "pending"}}
            executing = round(1e9 * job.executing * self.tells_execution_time)
            return {"usage": self._bill(job.billed), "circuits_execution_time_ns": executing}
        if part == "results" and self.n_empty_results:
            self.n_empty_results -= 1
            return ""
        if part == "results":
            return self._result(job) if job.state["status"] == "Completed" else ""
        return self._described(job)

    def _bill(self, seconds):
        """As API version 2026-04-15 gives it, or with the fields that are to remain."""
        units = {"value": UNITS_PER_SECOND * seconds, "unit": "resource_units"}
        details = {"details": [units | {"metric": {"id": "qpu", "value": seconds}}]}
        fields = {
            "seconds": {"qpu_charge_time_seconds": seconds} | units | details,
            "units": units | details,
            "bare units": units,
            "nothing": {},
        }
        return fields[self.bills_in] | {"status": "complete"}

    def _backend(self, name, part):
        if not part:
            online = {"status": {"name": "online"}, "qubits": 5}
            return {"devices": [{"name": name} | online for name in self.rep_delays]}
        if part == "status":
            return {"state": True, "status": "active", "length_queue": 7, "backend_version": "1"}
        fake = local_backend("fake_manila")
        file = fake.conf_filename if part == "configuration" else fake.props_filename
        described = json.loads(Path(fake.dirname, file).read_text()) | {"backend_name": name}
        if part == "configuration":
            return described | {"default_rep_delay": self.rep_delays[name]}
        for qubit in self.poor_qubits:
            for entry in described["qubits"][qubit]:
                if entry["name"].startswith(("read", "prob")) and not entry["unit"]:
                    entry["value"] = 0.2
        for entries in (described["qubits"][qubit] for qubit in self.dead_qubits):
            entries.append(entries[0] | {"name": "operational", "unit": "", "value": 0})
        return described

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
        session = self.sessions[id]
        if self.bills_in == "seconds":
            return session
        kept = {key: value for key, value in session.items() if key != "elapsed_time"}
        return kept | {"usage": self._bill(session["elapsed_time"])}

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
        return {"id": job.id, "backend": body["backend"]}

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
                by_clock = min(math.ceil(self.now - session["since"]), session["max_ttl"])
                session["elapsed_time"] = max(by_clock, sum(job.billed for job in own))
            is_busy = any(job.state["status"] == "Queued" for job in own)
            has_run_out = session["elapsed_time"] >= session["max_ttl"]
            if has_run_out or not (is_busy or session["accepting_jobs"]):
                session |= {"accepting_jobs": False, "state": "closed"}

    def _finish(self, job):
        delay = 1e-6 * (self.rep_delays[job.request["backend"]] + 9)
        job.executing = self.slowness * sum(
            len(pub.values)
            * job.shots_of(pub)
            * (delay + pub.circuit.estimate_duration(self.chip.target))
            for pub in job.pubs
        )
        n_rows = sum(len(pub.values) for pub in job.pubs)
        seconds = math.ceil(self.overhead + self.row_seconds * n_rows + job.executing)
        circuits = [pub.circuit for pub in job.pubs]
        used = {c.find_bit(q).index for c in circuits for step in c.data for q in step.qubits}
        is_invalid = job.executions > self.executions_per_job or used & set(self.dead_qubits)
        limit = job.request["cost"] + self.overrun
        fate = "user error" if is_invalid else "too long" if seconds > limit else job.fate
        status, code, reason = REASONS.get(fate, ("Completed", None, None))
        job.state = {"status": status, "reason": reason, "reason_code": code}
        costs = {"system error": 0, "session ends": 0, "cancelled in the queue": 0}
        job.billed = (costs | {"user error": 2, "cancelled": 2, "too long": limit}).get(
            fate, seconds
        )
        job.executing *= status == "Completed"
        if session := self.sessions.get(job.request.get("session_id")):
            session["since"] = session["since"] or job.ready_at
            session |= {"accepting_jobs": False} if fate == "session ends" else {}

    def _mode_of(self, job):
        return self.sessions.get(job.request.get("session_id"), {}).get("mode")

    def _described(self, job):
        program = {"id": job.request["program_id"]}
        fields = {"id": job.id, "program": program, "state": job.state}
        return fields | {key: job.request.get(key) for key in ("backend", "tags", "session_id")}

    def _result(self, job):
        _, call, executions = job.work
        at, simulator, arrays = int(executions.split("-")[0]), LocalPubRunner(self.chip, None), []
        for pub in job.pubs:
            circuit, rows = pub.circuit, []
            for row in pub.values:
                simulator.rng = np.random.default_rng([zlib.crc32(call.encode()), at])
                (counts,) = simulator.run([Pub(circuit, row[None], job.shots_of(pub))])
                shots = np.repeat(counts.outcomes, counts.tallies, axis=0)
                rows.append(simulator.rng.permutation(shots))
                at += pub.shots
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
        found = [_bound(item, program.shots) for item in program.items]
    return [Pub(circuit, np.atleast_2d(values), shots) for circuit, values, shots in found]


def _bound(item, shots):
    """A twirled item runs all its randomisations' shots on one of them."""
    if not hasattr(item, "samplex"):
        return item.circuit, item.circuit_arguments, shots
    item.samplex.finalize()
    given = dict(item.samplex_arguments)
    rows = np.atleast_2d(given.get("parameter_values", []))
    inputs = [{"parameter_values": row} if given else {} for row in rows]
    drawn = [item.samplex.sample(own, num_randomizations=1, rng=0) for own in inputs]
    values = np.vstack([own["parameter_values"] for own in drawn]).astype(float)
    return item.circuit, values, shots * item.shape[0]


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

    program, tensors = _program(job.request), []
    for item, array in zip(program.items, arrays, strict=True):
        bits = array.to_bool_array("little")
        if hasattr(item, "samplex"):
            by_twirl = np.stack(np.split(bits, item.shape[0], axis=1))
            bits = by_twirl.reshape(*item.shape, *by_twirl.shape[-2:])
        tensors.append(TensorModel.from_numpy(bits).model_dump())
    items = [{"results": {n: t}, "metadata": {}} for n, t in zip(names, tensors, strict=True)]
    result = {"schema_version": "v1.0", "data": items, "metadata": {"chunk_timing": []}}
    return result | {"passthrough_data": program.passthrough_data, "semantic_role": "sampler_v2"}
