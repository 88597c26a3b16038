"""The training loop: gradient descent on a loss, for any torch module from rows to points."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from pl_qtsne._kernels.bridge import all_finite
from pl_qtsne.errors import CircuitError
from pl_qtsne.progress import showing
from pl_qtsne.training.backpropagation import pass_of
from pl_qtsne.training.checkpoints import Checkpoints
from pl_qtsne.training.distillation import SyntheticRows
from pl_qtsne.training.optimizers import Adam
from pl_qtsne.training.pacing import Pacer
from pl_qtsne.training.schedule import Schedule, ScheduledStep
from pl_qtsne.tsne.loss import Loss


class Step(NamedTuple):
    """What a callback gets, before the weights are updated.

    In mini-batches, the KL is the batch's estimate, and each point is where it was last read.
    During a warm start, `module` is on the simulator.
    """

    iteration: int
    kl_divergence: float
    embedding: np.ndarray
    module: torch.nn.Module


Callback = Callable[[Step], bool | None]


@torch.enable_grad()
def train(
    module: torch.nn.Module,
    x: Any,
    loss: Loss,
    schedule: Schedule,
    optimizer: Adam,
    *,
    gradient: Any = None,
    simulator: torch.nn.Module | None = None,
    checkpoints: Checkpoints | None = None,
    pacer: Pacer | None = None,
    callbacks: Sequence[Callback] = (),
    all_points: Callable[[], np.ndarray] | None = None,
    verbose: bool | str = False,
) -> np.ndarray:
    """Train `module` in place on the input `x`, and return the KL before each step.

    Args:
        gradient: The gradient estimator for steps on the device, if not the module's own.
        simulator: A module with the same weights, for the steps of a warm start.
        pacer: Drops the steps that a QPU's bills leave no room for.
        callbacks: One that returns True stops the training.
        all_points: Gives the whole map at no cost, for callbacks between mini-batches.
    """

    on_device = pass_of(module, gradient)
    on_simulator = on_device if simulator is None else pass_of(simulator)

    def forward(step: ScheduledStep) -> tuple[Any, np.ndarray, float, Callable[[], None]]:
        optimizer.zero_grad()
        rows = loss.next_rows(step.iteration)
        y, pullback = (on_simulator if step.on_simulator else on_device)(take_rows(x, rows))
        kl, by_y = loss.evaluate(y, rows, step.iteration, step.exaggeration)
        return rows, y, kl, partial(pullback, by_y)

    def closure(step: ScheduledStep) -> None:
        *_, backward = forward(step)
        backward()

    history, stopped = checkpoints.restore(optimizer) if checkpoints else [], False
    module.train()
    pacer, parameters = pacer or Pacer(), dict(module.named_parameters())
    latest = all_points() if all_points else None
    n_steps = schedule.n_warm_steps + schedule.n_steps
    with showing("Training", verbose, n_steps, len(history)) as task:
        for step in pacer.steps(schedule.steps(history), len(history)):
            if checkpoints:
                checkpoints.before_step(optimizer, history, step.on_simulator)
            with pacer.optional(step), optimizer.perturbed():
                rows, points, kl, backward = forward(step)
                history.append(kl)
                if rows is not None and latest is not None:
                    n_real = np.count_nonzero(rows < len(latest))  # synthetic rows come after them
                    latest[rows[:n_real]], points = points[:n_real], latest
                current = simulator if step.on_simulator and simulator is not None else module
                shown = Step(step.iteration, kl, points.copy(), current)
                answers = [callback(shown) for callback in callbacks]
                if stopped := any(isinstance(a, bool | np.bool_) and a for a in answers):
                    break
                backward()
            if pacer.has_ended:
                break
            _require_finite_gradients(parameters, step.iteration)
            optimizer.step(step.rate, partial(closure, step))
            task.done, task.detail = len(history), f"KL {kl:.3f}"
    if checkpoints:
        checkpoints.after_steps(optimizer, history, stopped)
    module.eval()
    return np.array(history)


def take_rows(x: Any, rows: np.ndarray | None) -> Any:
    """`x[rows]`, or all of x. torch's own indexing would leave its threads spinning."""
    if rows is None:
        return x.real if isinstance(x, SyntheticRows) else x
    return torch.from_numpy(x.numpy()[rows]) if torch.is_tensor(x) else x[rows]


def _require_finite_gradients(parameters: dict[str, Any], iteration: int) -> None:
    for name, weights in parameters.items():
        if weights.grad is not None and not all_finite(weights.grad.numpy()):
            raise CircuitError(
                f"At step {iteration}, the gradient by {name} is NaN or infinite: the encoding or "
                "the ansatz has no derivative there. For an encoding, pass train_inputs=False."
            )
