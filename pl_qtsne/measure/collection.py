"""`collect_shadows`: measure each state once in a few bases, and learn from the shots offline."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from pennylane.devices import Device

from pl_qtsne.circuits.batch import Batch, row_chunks
from pl_qtsne.circuits.preparation import Preparation
from pl_qtsne.circuits.readouts import PAULIS, Shots
from pl_qtsne.errors import require_count, require_memory
from pl_qtsne.execution.context import ExecutionContext
from pl_qtsne.execution.device_spec import DEFAULT_SHOTS, MAX_SHOTS, DeviceSpec
from pl_qtsne.execution.metering import MeteredRunner
from pl_qtsne.execution.runner import Runner
from pl_qtsne.measure.bases import LEAST_SETTINGS, balanced_recipes, basis_rotations
from pl_qtsne.measure.collected import CollectedShadows
from pl_qtsne.measure.distances import contracted
from pl_qtsne.measure.loading import loaded
from pl_qtsne.mps.sampling import sample_bits
from pl_qtsne.plugins.qubit import NAME
from pl_qtsne.runs.guard import PILOT_SECONDS, OutOfBudgetError
from pl_qtsne.runs.ledger import RunDir, RunName
from pl_qtsne.runs.rates import MOST_ROW_SECONDS
from pl_qtsne.runs.usage import Cap, Plan, Usage
from pl_qtsne.seeds import own_generator, seed_identity
from pl_qtsne.states.base import States, require_states
from pl_qtsne.states.measured import require_one_width, require_room
from pl_qtsne.states.mps import MpsStates

LEAST_SHOTS = 16 * LEAST_SETTINGS  # to which a budget may shrink the shots of a state
_TO_Z_BASIS = np.linalg.eigh(-PAULIS[1:])[1].conj().mT  # for X, Y and Z: row 0 is the outcome +1
_HIDDEN_SHARE = 0.5  # of a job's seconds, which the rounding of a calibration's bill can hide
_SHOTS_NOTE = "shadow_shots"  # the key under which a journal keeps a collection's size
_STAGE_NOTE = "shadow_stage"  # and the stage of its jobs, once bills have made it smaller

Planner = Callable[[int], Plan]  # the plan for a number of shots


def collect_shadows(
    states: States,
    device: str | Device = NAME,
    shots: int | None = None,
    *,
    assume_local: bool = False,
    budget: float | None = None,
    max_shots: int | None = None,
    run_dir: RunDir = None,
    random_state: Any = None,
) -> CollectedShadows:
    """Measure each state in Pauli bases that give all correlators of nearby qubits equal shots.

    A chip runs one job of readout calibration and one of packed circuits. The result is `States`
    with `usage` and `save(path)`, and maps of it need no device. A noisy device prepares vectors
    and MPS by shallow circuits, whose fidelity is in the result's `loading`.

    Args:
        device: A PennyLane device, its name, or the name or path of a hardware config.
        shots: For each state, over all its bases, rounded up to give them equal shares. None is
            the device's own number or 1,024, and fewer if the budget requires that.
        assume_local: Allow a device that is not known to be a free, local simulator.
        budget, max_shots: The QPU seconds and the shots that may be spent. IBM's QPUs need the
            first, and other paid devices the second.
        run_dir: The folder for a paid device's jobs, from which the same call carries on.
        random_state: A seed for shot noise. A journal answers the same call again with the same
            shots, at no cost, so give another seed for new ones.

    Examples:
        >>> from pl_qtsne import States, collect_shadows
        >>> shadows = collect_shadows(States.from_vectors([[1, 0], [0.6, 0.8]]), shots=900)
        >>> shadows, shadows.usage.shots
        (<States: 2 classical shadows of 1 qubits>, 1800)
    """
    context = ExecutionContext(device, assume_local, budget, run_dir, max_shots=max_shots)
    context.require_cap()
    states, wanted = require_states(states), DeviceSpec(context.counting(), shots).shots
    name = context.name_of(
        "shadows", lambda: [states.identity(), shots, seed_identity(random_state)]
    )
    collection = Collection.planned(states, context, name, wanted or DEFAULT_SHOTS, shots is None)
    return collection.run(context, random_state)


class Collection(NamedTuple):
    """The measurement of some states with `shots` for each, counted but not yet run."""

    states: States
    shots: int
    name: RunName
    plan: Plan
    may_shrink: bool = False

    @classmethod
    def planned(
        cls, states: States, context: ExecutionContext, name: RunName, shots: int, may_shrink: bool
    ) -> "Collection":
        """Count the circuits. If `may_shrink`, the shots are cut to what the budget has left."""
        wanted = require_count("shots", shots, LEAST_SETTINGS, MAX_SHOTS)
        require_one_width([states.n_qubits])
        counted = _counter(states, context.counting(name))
        if begun := context.notes(name).get(_SHOTS_NOTE):
            return cls(states, begun, name, counted(begun), may_shrink)
        caps, is_billed = context.caps_left(), may_shrink and context.provider.sends_bills
        padded = _with_room(counted, _expected_doubt) if is_billed else counted
        fewer = _shots_within(caps, padded, counted, wanted)
        if fewer is None:
            advice = "Measure fewer states."
        elif may_shrink:
            plan = padded(fewer) if caps[0].admits(padded(fewer)) else counted(fewer)
            return cls(states, fewer, name, plan, True)
        else:
            advice = f"What would fit: shots={fewer}."
        return cls(states, wanted, name, counted(wanted)._replace(advice=advice))

    def run(self, context: ExecutionContext, random_state: Any) -> CollectedShadows:
        """Measure, as one run that the same call resumes. Bills may make it smaller."""
        with context.start_run(self.name, self.plan if context.is_capped else None) as run:
            shots, stage = self.shots, run.memory.get(_STAGE_NOTE)
            if run.folder is not None:  # so that a simulated run counts as begun, too
                run.folder.mkdir(parents=True, exist_ok=True)
            while True:
                if run.guard is not None and self.may_shrink:
                    run.guard.plan, run.guard.may_shrink = None, shots > LEAST_SHOTS
                run.note(_SHOTS_NOTE, shots)
                if stage is not None:
                    run.begin(f"shots{shots}")
                rng = own_generator(run.seed if random_state is None else random_state)
                try:
                    spec = DeviceSpec(context, rng=rng, packed=True)
                    codes, readout = _measured(self.states, spec, shots)
                    break
                except OutOfBudgetError:
                    if not (self.may_shrink and (fewer := self._resized(context, shots))):
                        raise
                shots = stage = fewer
                run.log(f"The bills leave room for only {shots:,} shots of each state.")
                run.note(_STAGE_NOTE, stage)
        shadows = CollectedShadows(codes, readout, run.usage)
        shadows.loading = context.loading
        return shadows

    def _resized(self, context: ExecutionContext, shots: int) -> int | None:
        """Fewer shots, which fit into what the run has left beside the calibration that it has."""
        counting, guard = context.counting(), context.run.guard
        if guard is None or shots <= LEAST_SHOTS:
            return None
        counting.run.memory = dict(context.run.memory)
        counted = _counter(self.states, counting)
        padded = _with_room(counted, lambda plan: guard.doubt(plan.total, PILOT_SECONDS))
        fewer = max(LEAST_SHOTS, int(0.95 * shots))
        return _shots_within(context.caps_left(), padded, counted, fewer)


def _counter(states: States, counting: ExecutionContext) -> Planner:
    spec, start = DeviceSpec(counting, packed=True), counting.run.snapshot()

    @cache
    def counted(shots: int) -> Plan:
        counting.run.roll_back(start)
        runner, _, calls = _circuits(states, spec, shots)
        for call in calls:
            runner.sample([batch for _, batch in call], states.n_qubits)
        return Plan(counting.run.usage, counting.run.calibration)

    return counted


def _with_room(counted: Planner, doubt: Callable[[Plan], float]) -> Planner:
    """Plans with seconds to spare, since all is lost if the one large job runs out of time."""

    def padded(shots: int) -> Plan:
        plan = counted(shots)
        return plan._replace(total=plan.total + Usage(qpu_seconds=doubt(plan)))

    return padded


def _expected_doubt(plan: Plan) -> float:
    """`BudgetGuard.doubt` as it will be after the calibration."""
    rest = plan.total.plus(plan.calibration, -1)
    return min(
        PILOT_SECONDS, max(MOST_ROW_SECONDS * rest.circuits, _HIDDEN_SHARE * rest.qpu_seconds)
    )


def _shots_within(caps: list[Cap], padded: Planner, counted: Planner, shots: int) -> int | None:
    """`shots` or fewer, whose plan every cap admits, or None. The least size needs no padding."""
    for cap in caps:
        while not cap.admits(padded(shots)) and shots > LEAST_SHOTS:
            share = np.clip(_share_that_fits(cap.measure(padded(shots)), cap), 0.5, 0.95)
            shots = max(LEAST_SHOTS, int(shots * share))
    return shots if all(cap.admits(counted(shots)) for cap in caps) else None


def _share_that_fits(plan: Plan, cap: Cap) -> float:
    """The factor on the shots at which the plan takes what is left of the cap."""
    jobs = plan.total.jobs - plan.calibration.jobs
    fixed = plan.calibration.qpu_seconds + jobs * cap.per_job
    return (cap.left - fixed) / max(plan.total.qpu_seconds - fixed, 1e-9)


def _measured(states: States, spec: DeviceSpec, shots: int) -> tuple[np.ndarray, np.ndarray]:
    """The `codes` and the `readout` of `CollectedShadows`."""
    runner, recipes, calls = _circuits(states, spec, shots)
    n_settings, n_qubits = recipes.shape
    codes = np.empty((len(states), n_settings, -(-shots // n_settings), n_qubits), np.uint8)
    readout = np.empty((len(states), n_settings, n_qubits, 2), np.float32)
    for call in calls:
        if _is_sampled_as_mps(states, spec):
            results = [_mps_shots(states[rows], recipes, batch, runner) for rows, batch in call]
        else:
            results = runner.sample([batch for _, batch in call], n_qubits)
        for (rows, _), found in zip(call, results, strict=True):
            bits = found.bits.reshape(len(rows), *codes.shape[1:])
            codes[rows] = 2 * recipes[:, None].astype(np.uint8) + bits
            readout[rows] = found.values.reshape(len(rows), *readout.shape[1:])
    return codes.reshape(len(states), -1, n_qubits), readout


def _is_sampled_as_mps(states: States, spec: DeviceSpec) -> bool:
    return isinstance(states, MpsStates) and contracted(states, spec) is not None


def _mps_shots(states: States, recipes: np.ndarray, batch: Batch, runner: Runner) -> Shots:
    """What `runner.sample` would give for the batch, if it began in these MPS."""
    assert isinstance(states, MpsStates) and isinstance(runner, MeteredRunner)
    assert batch.shots is not None
    runner.charge(batch)
    bits = [
        sample_bits([list(map(np.matmul, rotations, tensors))], batch.shots[0], runner.rng)
        for tensors in states.tensors
        for rotations in _TO_Z_BASIS[recipes]
    ]
    return Shots.unmitigated(np.concatenate(bits))


def _circuits(
    states: States, spec: DeviceSpec, shots: int
) -> tuple[Runner, np.ndarray, Iterator[list[tuple[np.ndarray, Batch]]]]:
    """The runner, the (settings, n) recipes, and for each call its batches with their states."""
    require_room([shots] * len(states), states.n_qubits)
    if _is_sampled_as_mps(states, spec):  # only the rotations are counted
        no_angles = np.zeros((len(states), 0))
        parts = [Preparation(np.arange(len(states)), states.n_qubits, (), no_angles)]
    else:
        parts = loaded(states, spec).preparations()
    n_wires = parts[0].n_wires
    runner = spec.runner(n_wires)
    # A setting runs on the same copy for every state, so no difference between copies can pass
    # for one between states. Copies that would be idle repeat the first settings.
    n_copies, recipes = len(runner.copies(n_wires)) or 1, balanced_recipes(states.n_qubits, shots)
    recipes = recipes[np.arange(-(-len(recipes) // n_copies) * n_copies) % len(recipes)]
    gates, angles = basis_rotations(recipes)

    def rotated(part: Preparation) -> tuple[np.ndarray, Batch]:
        n_rows, n_angles = len(part.rows) * len(recipes), part.angles.shape[1] + angles.shape[1]
        require_memory(32 * n_rows * n_angles, "Binding the circuits", "Take fewer states.")
        each = part.take(np.arange(n_rows) // len(recipes))
        turns = each._replace(gates=gates, angles=np.tile(angles, (len(part.rows), 1)))
        return part.rows, each.then(turns).batch(shots=-(-shots // len(recipes)))

    if runner.capabilities.is_chip:
        return runner, recipes, iter([[rotated(part.as_gates()) for part in parts]])
    calls = (
        [rotated(part.take(rows))]
        for part in parts
        for rows in row_chunks(
            len(part.rows), (part.amplitudes is not None) * len(recipes) << n_wires
        )
    )
    return runner, recipes, calls
