"""Training strategies. Each owns its steps, its gradient, its shots, and how it shrinks."""

from bisect import bisect
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import torch

from pl_qtsne.nn.circuit_function import expectations
from pl_qtsne.nn.circuit_map import CircuitMap
from pl_qtsne.nn.embedding import QuantumEmbedding
from pl_qtsne.nn.gradient_estimators import SampledShiftGradient, SurrogateGradient
from pl_qtsne.runs.usage import Plan
from pl_qtsne.simulator.simulation import require_room_to_train
from pl_qtsne.training.data import TrainingData
from pl_qtsne.training.device_steps import calibrating, refitting
from pl_qtsne.training.distillation import FreeMap, Guidance
from pl_qtsne.training.optimizers import SAM, SOAP, Adam, MomentumSAM
from pl_qtsne.training.schedule import Schedule
from pl_qtsne.training.sizing import (
    DEFAULT_STEPS,
    GUIDED_SHARE,
    can_be_simulated,
    sized_for_simulator,
    steps_or,
    structures_of,
)
from pl_qtsne.training.soap_settings import rate_factors, scale_first_weights, stretch_for
from pl_qtsne.tsne.loss import SparseKL

if TYPE_CHECKING:
    from pl_qtsne.training.config import Params

_STEPS_FOR_SHADOWS = 300  # their noise, not the optimiser, limits the map
_SCRATCH_STEPS, _FEWEST_SCRATCH_STEPS = 200, 10

# From scratch: the rate, the share of `shots` that reads a row for each copy on the chip, and the
# share of those for each shift. A fixed scale cannot shrink its noise away, so it reads with more.
_WITH_TRAINED_HEAD, _WITH_SCALE = (0.12, 0.05, 1 / 24), (0.06, 0.08, 1 / 50)
_SCRATCH_RATE = 0.02  # behind a network head
_MANY_SHOTS = 256
_SPARED_EARLY = 0.6  # of the shots of the first half of the steps, for the second half
_FEW_SHOTS = 1 / 8  # of the final shots; with so many, half of a value is the last step's
_MAX_SHARE_OF_JOBS = 0.4  # of the seconds for training; the rest buys shots
_SLACK = 0.97  # the share of a budget that a fit shrinks to


@dataclass(frozen=True)
class Strategy:
    """All steps run on the device, with its own gradient or with a shift of every angle.

    Attributes:
        n_steps, n_warm_steps, exaggerates, stops: Those of the `Schedule`.
        batch_rows: The rows of a mini-batch, or None for all of them in each step.
        shots: The mean shots that read a row in a step, or 0 for the layer's own.
        base_shots: The shots of a sampled shift's row. `shots` is a multiple of it.
        shift_share: The shots of each sampled shift, as a share of those that read all rows.
        guidance: The steps and rows in which a network head follows the free map.
    """

    n_steps: int
    n_warm_steps: int = 0
    batch_rows: int | None = None
    shots: int = 0
    base_shots: int = 0
    exaggerates: bool = False
    stops: bool = False
    learning_rate: float = 0.08
    shift_share: float = _WITH_TRAINED_HEAD[2]
    guidance: Guidance = field(default_factory=Guidance)

    name: ClassVar[str]
    for_shots: ClassVar[bool] = True  # whether the default circuit is the shallower one for shots
    packed: ClassVar[bool] = False  # whether circuits are packed, and fidelities frugal
    all_pairs: ClassVar[bool] = False  # whether the loss keeps negligible affinities too
    shrinks: ClassVar[bool] = False  # whether steps are dropped when bills are higher than planned
    layer_keywords: ClassVar[dict[str, Any]] = {}
    advice: ClassVar[str] = ""  # for a refusal; by default the steps or shots that would fit

    @classmethod
    def at_full_size(cls, params: "Params", data: TrainingData, layer: CircuitMap) -> Self:
        """The fit that is made where no budget stands in the way. `layer` is untrained."""
        raise NotImplementedError

    @property
    def schedule(self) -> Schedule:
        return Schedule(self.n_steps, self.n_warm_steps, self.exaggerates, self.stops)

    @property
    def n_exact_steps(self) -> int:
        """The first steps, which run on exact values."""
        return self.n_warm_steps

    def phases(self, n_points: int) -> list[tuple[int, int]]:
        """The steps on the device, in runs of equal cost: the steps, and the rows in each."""
        n_rows, n_early = (
            self.batch_rows // 2 * 2 if self.batch_rows else n_points,
            self.n_steps // 2,
        )
        return [(n_early, n_rows), (self.n_steps - n_early, n_rows)]

    def with_head_work(self, gradient: Any, layer: CircuitMap, loss: Any, start: FreeMap) -> Any:
        """`gradient`, with the classical work that a network head gets in each step."""
        return gradient

    def final_readout(self, layer: CircuitMap) -> Any:
        """What measures the trained layer's map."""
        return expectations

    def initialize(self, layer: CircuitMap) -> None:
        """Adjust the layer's first weights."""
        if self.guidance.is_preconditioned:
            scale_first_weights(layer)

    def gradient(
        self, layer: CircuitMap, n_points: int, loss: Any = None
    ) -> torch.nn.Module | None:
        """The gradient estimator for steps on the device, or None for the layer's own."""
        return None

    def optimizer(self, name: str, module: Any, rate: float | None) -> Adam:
        """Adam or SAM, at the user's `rate` or else at this strategy's."""
        is_soap = self.guidance.is_preconditioned
        stretch = stretch_for(self.n_exact_steps, bool(self.batch_rows)) if is_soap else 1
        own = self.learning_rate / stretch
        factors = rate_factors(module) if is_soap else getattr(module, "rate_factors", {})
        if rate and rate > own and getattr(module, "head_kind", None) == "network":
            # Longer steps of its inputs or its head would throw the map to one point.
            others = (name for name, _ in module.named_parameters() if name != "weights")
            factors |= {name: factors.get(name, 1) * own / rate for name in others}
        if is_soap:
            return SOAP(module, rate or own, factors, stretch)
        return (SAM if name == "sam" else Adam)(module, rate or own, factors=factors)

    def shrunk(self, plan: Callable[["Strategy"], Plan], seconds: float, keeps_steps: bool) -> Self:
        """A smaller fit whose `plan` is within `seconds`, or else the smallest.

        Args:
            keeps_steps: Whether the user has set their number.
        """
        return self

    def record(self) -> dict[str, Any]:
        """The fields, under the keys that a journal has for them."""
        fields = asdict(self)
        return {"strategy": self.name, "n_rehearsed": fields.pop("n_warm_steps"), **fields}

    def restored(self, record: dict[str, Any]) -> Self:
        """This strategy at the size of a journal's `record`."""
        kept = {k: record[k] for k in record if k in asdict(self) and record[k] != "auto"}
        kept["guidance"] = Guidance(*record.get("guidance", ()))
        return replace(self, **kept, n_warm_steps=record["n_rehearsed"])


class Textbook(Strategy):
    """Every shift of every point, and every pair of states, each with all the shots."""

    name, all_pairs = "textbook", True

    @classmethod
    def at_full_size(cls, params: "Params", data: TrainingData, layer: CircuitMap) -> Self:
        full = cls(steps_or(params.max_iter, DEFAULT_STEPS))
        if layer.head_kind != "network":
            return full
        guidance = Guidance(int(GUIDED_SHARE * full.n_steps), len(data.points))
        return replace(full, guidance=guidance, learning_rate=data.network_rate)


class Exact(Strategy):
    """Exact values, for as many steps as the circuit's size allows, with an early stop."""

    name, for_shots = "exact", False

    @classmethod
    def at_full_size(cls, params: "Params", data: TrainingData, layer: CircuitMap) -> Self:
        full = sized_for_simulator(cls, params, data, layer, may_batch=True)
        may_stop = params.max_iter == "auto" and params.scale is None and not full.batch_rows
        return replace(full, stops=may_stop and layer.head_kind != "network")

    @property
    def n_exact_steps(self) -> int:
        return self.n_steps

    def phases(self, n_points: int) -> list[tuple[int, int]]:
        (n_guided, n_real, n_synthetic, _), (_, n_rows) = self.guidance, super().phases(n_points)[0]
        guided = n_guided, min(n_real, n_points) + n_synthetic
        return [guided, (self.n_steps - n_guided, n_rows + n_synthetic)]


class FromShadows(Exact):
    """Values that are estimated from shots which the data already holds."""

    @classmethod
    def at_full_size(cls, params: "Params", data: TrainingData, layer: CircuitMap) -> Self:
        return cls(steps_or(params.max_iter, _STEPS_FOR_SHADOWS))


class _Frugal(Strategy):
    """A step is one job, with sampled shifts, and the fit shrinks to its budget."""

    packed = shrinks = True
    advice = (
        "A fit shrinks by itself to a budget that is too small for it, down to a least size. "
        "Beyond that, fewer shots, points or layers cost less."
    )

    def gradient(self, layer: CircuitMap, n_points: int, loss: Any = None) -> torch.nn.Module:
        return SampledShiftGradient(
            (n_points, len(layer.readouts.words)),
            self._shots_by_step(),
            self.shift_share,
            self.base_shots,
            loss.transition_matrix() if isinstance(loss, SparseKL) else None,
            _FEW_SHOTS * (layer.shots or 0),
        )

    def optimizer(self, name: str, module: Any, rate: float | None) -> Adam:
        if self.guidance.is_preconditioned:
            return super().optimizer(name, module, rate)
        kind = MomentumSAM if name == "sam" else Adam
        return kind(module, rate or self._highest_rate(), momentum=0.8)  # steps are few

    def _shots_by_step(self) -> list[int]:
        return [self.shots]

    def _highest_rate(self) -> float:
        return self.learning_rate

    def _with_shots(self, layer: CircuitMap, share: float) -> Self:
        spec = layer.device_spec
        assert spec.shots is not None
        base = min(spec.context.provider.cost_model.base_shots, spec.shots)
        shots = max(1, int(min(share, 1) * spec.shots / base)) * base
        return replace(self, shots=shots, base_shots=base)

    def _seconds_for_steps(self, full: Plan, seconds: float) -> float:
        """What is left of `seconds` beside the rest of the fit, and one `transform` after it."""
        fixed = full.total.qpu_seconds - self.n_steps * full.step_seconds
        return _SLACK * (seconds - full.readout_seconds - full.calibration.qpu_seconds) - fixed


class WarmShift(_Frugal):
    """A warm start on the simulator, and then a few steps on the device by sampled shifts."""

    name = "warm_shift"
    _may_batch: ClassVar[bool] = False  # sampled shifts keep an importance for each point
    _tuning_steps: ClassVar[int] = 10

    @classmethod
    def at_full_size(cls, params: "Params", data: TrainingData, layer: CircuitMap) -> Self:
        if not can_be_simulated(layer, data.points):  # before the affinities are paid for
            require_room_to_train(structures_of(layer, data.points)[0])
        full = sized_for_simulator(cls, params, data, layer, cls._may_batch)
        n_tuning = min(cls._tuning_steps, -(-full.n_steps // 2))
        guidance = full.guidance._replace(
            n_steps=min(full.guidance.n_steps, full.n_steps - n_tuning)
        )
        return replace(full, guidance=guidance)._with_steps(n_tuning)._with_shots(layer, 1.0)

    def shrunk(self, plan: Callable[[Strategy], Plan], seconds: float, keeps_steps: bool) -> Self:
        """Fewer steps on the device. Fewer shots would undo what was trained for all of them."""
        full = plan(self)
        return self._with_steps(
            max(0, int(self._seconds_for_steps(full, seconds) / full.step_seconds))
        )

    def with_head_work(self, gradient: Any, layer: CircuitMap, loss: Any, start: FreeMap) -> Any:
        return (
            gradient if layer.device_spec.capabilities.is_native else calibrating(gradient, layer)
        )

    def final_readout(self, layer: CircuitMap) -> Any:
        is_calibrated = (
            layer.head_kind == "network" and not layer.device_spec.capabilities.is_native
        )
        return calibrating(expectations, layer) if is_calibrated else expectations

    def _with_steps(self, n_steps: int) -> Self:
        return replace(
            self, n_steps=n_steps, n_warm_steps=self.n_warm_steps + self.n_steps - n_steps
        )


class Warm(WarmShift):
    """A warm start, and then two steps on the device's values with the simulator's gradient."""

    name, _may_batch = "warm", True
    _tuning_steps = 2  # each waits in the queue. With a calibration and the readout, four jobs

    def gradient(self, layer: CircuitMap, n_points: int, loss: Any = None) -> torch.nn.Module:
        return SurrogateGradient(self.shots)


class Scratch(_Frugal):
    """All steps on the device, by sampled shifts. No simulator is used."""

    name = "scratch"
    layer_keywords: ClassVar = {"correlators": True}  # the same shots give them

    @classmethod
    def at_full_size(cls, params: "Params", data: TrainingData, layer: CircuitMap) -> Self:
        n_wires = structures_of(layer, data.points)[0].n_wires
        n_copies = len(layer.device_spec.runner(n_wires).copies(n_wires)) or 1
        rate, share, shift_share = _WITH_TRAINED_HEAD if params.scale is None else _WITH_SCALE
        if layer.head_kind == "network":  # with many shots, the circuit has little to gain
            rate = _SCRATCH_RATE / (2 if (layer.shots or 0) >= _MANY_SHOTS else 1)
        n_steps = steps_or(params.max_iter, _SCRATCH_STEPS)
        full = cls(n_steps, learning_rate=rate, shift_share=shift_share)
        return full._with_shots(layer, share * n_copies)

    def with_head_work(self, gradient: Any, layer: CircuitMap, loss: Any, start: FreeMap) -> Any:
        return refitting(gradient, layer, loss, start)

    @torch.no_grad()
    def initialize(self, layer: CircuitMap) -> None:
        """Nearly linear and already magnified: a hundred noisy steps do not undo a folded map."""
        if layer.scale is not None or layer.head_kind == "shallow":
            return
        layer.weights.mul_(0.3)
        if layer.head_kind == "linear":
            layer.head.mul_(4)
            layer.head[layer.n_qubits if layer.reads_correlators else len(layer.head) :] = 0
        if isinstance(layer, QuantumEmbedding) and layer.circuit.n_uploads > 1:
            for weights in layer.inputs.parameters():
                weights.mul_(0.5 if layer.inputs.is_weighted else 1)

    def shrunk(self, plan: Callable[[Strategy], Plan], seconds: float, keeps_steps: bool) -> Self:
        """Fewer shots, and fewer steps until the overhead of their jobs is a fair share."""
        full, base = plan(self), self.base_shots
        spare, cheapest = self._seconds_for_steps(full, seconds), plan(replace(self, shots=base))
        n_extra, n_steps, least = self.shots // base - 1, self.n_steps, cheapest.step_seconds
        per_base = (full.step_seconds - least) / n_extra if n_extra else 0.0
        if not keeps_steps:
            most = min(_MAX_SHARE_OF_JOBS * spare / max(least - per_base, 1e-9), spare / least)
            n_steps = int(
                max(min(max(most, spare / full.step_seconds), n_steps), _FEWEST_SCRATCH_STEPS)
            )

        def seconds_with(multiple: int) -> float:
            smaller = replace(self, n_steps=n_steps, shots=multiple * base)
            return n_steps * plan(smaller).step_seconds

        # Shifts are made on whole rows and jobs billed in whole seconds, so the cost is not linear.
        extra = bisect(range(2, n_extra + 2), spare / _SLACK, key=seconds_with)
        return replace(self, n_steps=n_steps, shots=(1 + extra) * base)

    def _shots_by_step(self) -> list[int]:
        """The first half needs only a rough direction, and leaves shots to the second."""
        spared = int(_SPARED_EARLY * self.shots / self.base_shots) * self.base_shots
        n_early = self.n_steps // 2
        return [self.shots - spared] * n_early + [self.shots + spared] * (self.n_steps - n_early)

    def _highest_rate(self) -> float:
        """A fit that has been cut short takes longer steps."""
        if self.learning_rate <= _SCRATCH_RATE:  # a network head could not follow them
            return self.learning_rate
        longer = self.learning_rate * (_SCRATCH_STEPS / max(self.n_steps, 1)) ** 0.5
        return min(longer, _WITH_TRAINED_HEAD[0])


STRATEGIES: dict[str, type[Strategy]] = {s.name: s for s in (Warm, WarmShift, Scratch, Textbook)}
