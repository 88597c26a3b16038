"""Gradient descent on KL(P ‖ Q(encoder(x)))."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from pl_qtsne.errors import CircuitError, InputError, require_count, require_positive
from pl_qtsne.nn.loss import KLLoss
from pl_qtsne.training.checkpoints import Checkpoints
from pl_qtsne.training.optimizers import optimizer_named
from pl_qtsne.training.progress import progress_bar

_DEFAULT_STEPS = 600
_DEFAULT_RATE = 0.08
_WARM_UP, _COOL_DOWN = 0.05, 0.5  # the parts of a run in which the rate rises and falls


class Step(NamedTuple):
    """What a callback is told, before the weights are updated."""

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
        self.n_steps = require_count("max_iter", _DEFAULT_STEPS if steps == "auto" else steps, 0)
        self._callbacks = [callbacks] if callable(callbacks) else callbacks or []
        if not (isinstance(self._callbacks, Sequence) and all(map(callable, self._callbacks))):
            raise InputError(f"callbacks must be a function or a list of them, not {callbacks!r}.")

    @torch.enable_grad()
    def train(
        self,
        module: torch.nn.Module,
        x: Any,
        p: torch.Tensor,
        *own: Callback,
        checkpoints: Checkpoints | None = None,
    ) -> np.ndarray:
        """Train `module` in place on the affinities `p`, and return the KL before each step."""
        loss, factors = KLLoss(), getattr(module, "rate_factors", {})
        groups = [
            {"params": [weights], "lr": self._rate * factors.get(name, 1)}
            for name, weights in module.named_parameters()
            if weights.requires_grad
        ]
        optimizer = self._make_optimizer(groups)
        peaks = [group["lr"] for group in optimizer.param_groups]

        def evaluate() -> tuple[torch.Tensor, torch.Tensor]:
            module.zero_grad()
            y = module(x)
            return y, loss(y, p)

        history, stopped = checkpoints.restore(module, optimizer) if checkpoints else [], False
        module.train()
        with progress_bar(self.n_steps, self.verbose, len(history)) as report:
            for iteration in range(len(history), self.n_steps):
                if checkpoints:
                    checkpoints.before_step(module, optimizer, history)
                y, kl = evaluate()
                history.append(kl.item())
                step = Step(iteration, history[-1], y.detach().numpy().copy(), module)
                verdicts = [callback(step) for callback in (*own, *self._callbacks)]
                if any(isinstance(stop, bool | np.bool_) and stop for stop in verdicts):
                    stopped = True
                    break
                kl.backward()
                _require_finite_gradients(module, iteration)
                for group, peak in zip(optimizer.param_groups, peaks, strict=True):
                    group["lr"] = peak * self._rate_factor(iteration)
                optimizer.step(lambda: evaluate()[1].backward())
                report(history[-1])
        if checkpoints:
            checkpoints.after_steps(module, optimizer, history, stopped)
        module.eval()
        return np.array(history)

    def _rate_factor(self, iteration: int) -> float:
        rising = (iteration + 1) / (_WARM_UP * self.n_steps)
        return min(1.0, rising, (self.n_steps - iteration) / (_COOL_DOWN * self.n_steps))


def _require_finite_gradients(module: torch.nn.Module, iteration: int) -> None:
    for name, weights in module.named_parameters():
        if weights.grad is not None and not np.isfinite(weights.grad.numpy()).all():
            raise CircuitError(
                f"At step {iteration}, the gradient by {name} is NaN or infinite: the encoding or "
                "the ansatz has no derivative there. For an encoding, pass train_inputs=False."
            )
