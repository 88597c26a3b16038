"""Gradient descent on KL(P ‖ Q(encoder(x)))."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch

from pl_qtsne.errors import CircuitError, InputError, require_count, require_positive
from pl_qtsne.training.checkpoints import Checkpoints
from pl_qtsne.training.optimizers import Adam, looking_ahead, optimizer_named
from pl_qtsne.training.progress import progress_bar
from pl_qtsne.training.schedule import Pace, Stage
from pl_qtsne.tsne.loss import AllPairs, Evaluation, Objective

DEFAULT_STEPS = 600
_DEFAULT_RATE = 0.08
_MOMENTUM_OF_FEW_STEPS = 0.8


class Step(NamedTuple):
    """What a callback is told, before the weights are updated.

    In mini-batches the KL is the batch's estimate, and each point is where it was last read. In
    a rehearsal the module is on the simulator.
    """

    iteration: int
    kl_divergence: float
    embedding: np.ndarray
    module: torch.nn.Module


Callback = Callable[[Step], bool | None]


@dataclass
class Trainer:
    """Trains any torch module that maps rows to points. A callback returns True to stop it."""

    optimizer: str = "adam"
    learning_rate: float | str = "auto"
    max_iter: int | str = "auto"
    callbacks: Callback | Sequence[Callback] | None = None
    verbose: bool | str = "auto"

    def __post_init__(self) -> None:
        self._make_optimizer = optimizer_named(self.optimizer)
        rate, steps, callbacks = self.learning_rate, self.max_iter, self.callbacks
        self._rate = require_positive("learning_rate", _DEFAULT_RATE if rate == "auto" else rate)
        self.n_steps = require_count("max_iter", DEFAULT_STEPS if steps == "auto" else steps, 0)
        self._callbacks = [callbacks] if callable(callbacks) else callbacks or []
        if not (isinstance(self._callbacks, Sequence) and all(map(callable, self._callbacks))):
            raise InputError(f"callbacks must be a function or a list of them, not {callbacks!r}.")

    @torch.enable_grad()
    def train(
        self,
        module: torch.nn.Module,
        x: Any,
        p: torch.Tensor | Objective,
        *own: Callback,
        pace: Pace | None = None,
        checkpoints: Checkpoints | None = None,
        rehearsal: torch.nn.Module | None = None,
        saves_shots: bool = False,
        free_map: Callable[[], np.ndarray] | None = None,
    ) -> np.ndarray:
        """Train `module` in place on the affinities `p`, and return the KL before each step.

        Args:
            pace: Replaces `max_iter`.
            rehearsal: The same weights on the simulator, for the steps that rehearse.
            saves_shots: Whether steps are few and dear. SAM then makes one pass in each.
            free_map: Gives all the points at no cost, for the callbacks of mini-batches.
        """
        objective = AllPairs(p.numpy(force=True)) if torch.is_tensor(p) else p
        pace, factors = pace or Pace(self.n_steps), getattr(module, "rate_factors", {})
        groups = [
            {"params": [weights], "lr": self._rate * factors.get(name, 1)}
            for name, weights in module.named_parameters()
            if weights.requires_grad
        ]
        optimizer = (
            Adam(groups, _MOMENTUM_OF_FEW_STEPS) if saves_shots else self._make_optimizer(groups)
        )
        peaks = [group["lr"] for group in optimizer.param_groups]
        displaced = looking_ahead if saves_shots and self.optimizer == "sam" else nullcontext

        def encoder(stage: Stage) -> torch.nn.Module:
            return rehearsal if rehearsal is not None and stage.rehearses else module

        def evaluate(stage: Stage) -> Evaluation:
            for group in groups:
                group["params"][0].grad = None
            return objective.evaluate(encoder(stage), x, stage.exaggeration)

        def is_stopped(stage: Stage, found: Evaluation) -> bool:
            points = found.y.numpy(force=True)
            if latest is not None:
                latest[found.rows], points = points, latest
            step = Step(stage.iteration, found.kl, points.copy(), encoder(stage))
            with getattr(module, "without_reader", nullcontext)():
                verdicts = [callback(step) for callback in (*own, *self._callbacks)]
            return any(isinstance(v, bool | np.bool_) and v for v in verdicts)

        def evaluate_again(stage: Stage) -> None:
            evaluate(stage).backward()

        history, stopped = checkpoints.restore(module, optimizer) if checkpoints else [], False
        module.train()
        latest = free_map() if free_map and self._callbacks else None
        with progress_bar(pace.n_rehearsed + pace.n_steps, self.verbose, len(history)) as report:
            for stage in islice(pace.stages(history), len(history), None):
                if checkpoints:
                    checkpoints.before_step(module, optimizer, history, stage.rehearses)
                with displaced(optimizer):
                    found = evaluate(stage)
                    history.append(found.kl)
                    if stopped := is_stopped(stage, found):
                        break
                    found.backward()
                _require_finite_gradients(module, stage.iteration)
                for group, peak in zip(optimizer.param_groups, peaks, strict=True):
                    group["lr"] = peak * stage.rate
                optimizer.step(partial(evaluate_again, stage))
                report(found.kl)
        if checkpoints:
            checkpoints.after_steps(module, optimizer, history, stopped)
        module.eval()
        return np.array(history)


def _require_finite_gradients(module: torch.nn.Module, iteration: int) -> None:
    for name, weights in module.named_parameters():
        if weights.grad is not None and not np.isfinite(weights.grad.numpy()).all():
            raise CircuitError(
                f"At step {iteration}, the gradient by {name} is NaN or infinite: the encoding or "
                "the ansatz has no derivative there. For an encoding, pass train_inputs=False."
            )
