"""Usage (circuits, shots, jobs and QPU seconds), and the plans that are counted in it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

USUAL_CIRCUIT_SECONDS = 100e-6  # with IBM's rep_delay, the 0.00035 of its quick formula
# In radii of a neighbourhood. Within them, maps on fake chips lose up to 0.1 of 5-NN accuracy.
MAX_FIT_DISPLACEMENT, MAX_TRANSFORM_DISPLACEMENT = 0.4, 0.4


@dataclass(frozen=True)
class Usage:
    """The cost of some work. On a simulator, jobs and seconds are those that a QPU would need.

    `depth` and `two_qubit_gates` are those of the largest circuit.
    """

    circuits: int = 0
    shots: int = 0
    jobs: int = 0
    qpu_seconds: float = 0.0
    depth: int = 0
    two_qubit_gates: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return self.plus(other, 1)

    def plus(self, other: "Usage", times: int) -> "Usage":
        """self + times · other, with the larger depth and gate count of the two."""
        return Usage(
            self.circuits + times * other.circuits,
            self.shots + times * other.shots,
            self.jobs + times * other.jobs,
            self.qpu_seconds + times * other.qpu_seconds,
            max(self.depth, other.depth),
            max(self.two_qubit_gates, other.two_qubit_gates),
        )

    def __str__(self) -> str:
        return (
            f"{self.circuits:,} circuits, {self.shots:,} shots, {self.jobs:,} jobs, "
            f"{self.qpu_seconds:,.1f} QPU seconds; depth up to {self.depth:,}, with up to "
            f"{self.two_qubit_gates:,} two-qubit gates"
        )


class Loading(NamedTuple):
    """How vectors or MPS are prepared on a noisy device.

    Attributes:
        fidelity, least_fidelity: The mean and the lowest between a state and its ideal circuit.
        noise_fidelity: The share of that which the errors of the circuit's gates leave.
    """

    n_two_qubit_gates: int
    fidelity: float
    least_fidelity: float
    noise_fidelity: float

    def __str__(self) -> str:
        return (
            f"Each state is loaded with {self.n_two_qubit_gates:,} two-qubit gates. Truncation "
            f"leaves a fidelity of {self.fidelity:.3f} (at least {self.least_fidelity:.3f}), and "
            f"the gates' errors {self.noise_fidelity:.0%} of that."
        )


@dataclass(frozen=True)
class PricedUsage(Usage):
    """Usage with its `price` in `currency`, which is None unless a config gives prices.

    Attributes:
        sources: Whose calibration and whose costs it was counted with, in words.
        loading: How a noisy device would prepare the states, if they are vectors or MPS.
    """

    price: float | None = None
    currency: str = ""
    sources: str = ""
    loading: Loading | None = None

    def forecast(self) -> str:
        """What the plan predicts and rests on, in words."""
        return f"{self.loading or ''} {self.sources}".strip()

    def __str__(self) -> str:
        money = "" if self.price is None else f"; {self.price:,.2f} {self.currency}"
        return super().__str__() + money + f". {self.forecast()}" * bool(self.forecast())


@dataclass(frozen=True)
class ChipPlan(PricedUsage):
    """A fit's usage on a chip, with the errors that the chip's calibration predicts.

    Attributes:
        signal: The share of their values that the readouts keep, after mitigation.
        displacement: How far the fit's points would move, in radii of their neighbourhoods, or
            None for a model that is too wide for a trial on the simulator.
        transform_displacement: The same for `transform` of the data, if the model is fitted.
        holds_states: False if vectors or MPS are refused, as too far from any shallow circuit.
    """

    signal: float = 1.0
    displacement: float | None = None
    transform_displacement: float | None = None
    holds_states: bool = True

    def forecast(self) -> str:
        """The prediction in words."""
        if not self.holds_states:
            refusal = "A fit would be refused, since no shallow circuit holds these states."
            return f"{refusal} {super().forecast()}"
        figures = [
            ("a fit", self.displacement, MAX_FIT_DISPLACEMENT),
            ("transform", self.transform_displacement, MAX_TRANSFORM_DISPLACEMENT),
        ]
        parts = [
            f"{value:.2f} in {name} ({'over' if value > limit else 'within'} the limit of {limit})"
            for name, value, limit in figures
            if value is not None
        ]
        moves = f" In radii of a neighbourhood, points are displaced by {' and '.join(parts)}."
        kept = f"Readouts keep {self.signal:.0%} of their signal."
        return f"{kept}{moves * bool(parts)} {super().forecast()}".rstrip()


class Plan(NamedTuple):
    """The count of a dry run, with its parts: calibration, and each training step."""

    total: Usage
    calibration: Usage = Usage()
    n_steps: int = 0
    step_seconds: float = 0.0
    readout_seconds: float = 0.0  # after the last step
    advice: str = ""  # for work that sizes itself
    step_shots: float = 0.0
    readout_shots: int = 0
    readout: Usage = Usage()
    optional_steps: tuple[tuple[int, Usage], ...] = ()  # how many of each cost may be dropped

    def in_shots(self) -> "Plan":
        """The plan with shots in place of seconds, so that what sizes to one sizes to the other."""
        return self._replace(
            total=replace(self.total, qpu_seconds=self.total.shots),
            calibration=replace(self.calibration, qpu_seconds=self.calibration.shots),
            step_seconds=self.step_shots,
            readout_seconds=self.readout_shots,
        )

    def what_fits(
        self, seconds: float, job_seconds: float, row_seconds: float | None = None
    ) -> str:
        """Advice on fitting into `seconds`, where each job takes `job_seconds` without shots.

        Args:
            row_seconds: Those of a row, on a device that also rounds each job's seconds up.
        """
        if self.advice:
            return self.advice
        total, ways = self.total, []
        if self.step_seconds:
            steps = int(self.n_steps - (total.qpu_seconds - seconds) / self.step_seconds)
            ways += [f"max_iter={steps}"] if steps > 0 else []
        rest = total.plus(self.calibration, -1)
        fixed = self.calibration.qpu_seconds + job_seconds * rest.jobs
        rounding = 0 if row_seconds is None else rest.jobs
        fixed += (row_seconds or 0) * rest.circuits
        if rest.shots and fixed + rounding < min(seconds, total.qpu_seconds):
            share = (seconds - fixed - rounding) / (total.qpu_seconds - fixed)
            shots = int(share * rest.shots / rest.circuits)
            ways += [f"about shots={shots}"] if shots > 0 else []
        if ways:
            return f"What would fit: {', or '.join(ways)}."
        return "Its jobs and its calibration alone take more than that."


class Cap(NamedTuple):
    """What is `left` of the budget or of `max_shots`, and what a job without shots takes of it."""

    left: float
    per_job: float
    is_on_shots: bool = False

    def measure(self, plan: Plan) -> Plan:
        """The plan with its seconds in the cap's unit."""
        return plan.in_shots() if self.is_on_shots else plan

    def admits(self, plan: Plan) -> bool:
        return self.measure(plan).total.qpu_seconds <= self.left + 5e-7  # sums round
