"""Adam, and sharpness-aware minimisation (SAM) over it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from pl_qtsne.errors import InputError

# The short memory of squared gradients suits a map whose scale grows tenfold as it trains.
_BETAS = (0.9, 0.99)
SAM_RADIUS = 0.05

Groups = list[dict[str, Any]]  # as torch.optim takes them, each with "params" and "lr"


class Adam:
    """Adam on the parameters' NumPy views.

    `torch.optim.Adam` imports for a second on first use, longer than a small fit takes, and each
    of its steps leaves threads spinning on the cores that the simulator needs.
    """

    def __init__(self, groups: Groups, momentum: float = _BETAS[0]) -> None:
        self.param_groups, self._betas = groups, (momentum, _BETAS[1])
        self.moments = {p: np.zeros((2, *p.shape)) for group in groups for p in group["params"]}
        self.n_steps = 0

    def step(self, closure: Callable[[], object]) -> None:
        """Move along the gradients that the parameters hold. Only SAM calls `closure`."""
        self.n_steps += 1
        mean_bias, square_bias = (1 - beta**self.n_steps for beta in self._betas)
        for group in self.param_groups:
            for parameter in (p for p in group["params"] if p.grad is not None):
                (mean, square), slope = self.moments[parameter], parameter.grad.numpy()
                mean += (1 - self._betas[0]) * (slope - mean)
                square += (1 - self._betas[1]) * (slope**2 - square)
                change = mean / mean_bias / (np.sqrt(square / square_bias) + 1e-8)
                parameter.detach().numpy()[...] -= group["lr"] * change


@contextmanager
def looking_ahead(optimizer: Adam) -> Iterator[None]:
    """SAM in one pass: within the block, the weights stand uphill along the mean gradient."""
    length = np.sqrt(sum(np.square(mean).sum() for mean, _ in optimizer.moments.values()))
    views = [parameter.detach().numpy() for parameter in optimizer.moments]
    kept = [view.copy() for view in views]
    for view, (mean, _) in zip(views, optimizer.moments.values(), strict=True):
        view += SAM_RADIUS / (length or 1) * mean
    try:
        yield
    finally:
        for view, values in zip(views, kept, strict=True):
            view[...] = values


def moments_of(optimizer: Any) -> dict[str, np.ndarray]:
    """The running mean and mean square of each parameter's gradient, by its position."""
    numbered = list(enumerate(_parameters(optimizer)))
    if isinstance(optimizer, Adam):
        return {str(k): optimizer.moments[p] for k, p in numbered}
    kept = optimizer.base_optimizer.state
    return {
        str(k): np.stack([kept[p]["exp_avg"], kept[p]["exp_avg_sq"]])
        for k, p in numbered
        if kept.get(p)
    }


def restore_moments(optimizer: Any, moments: dict[str, np.ndarray], n_steps: int) -> None:
    """Make a new optimiser go on as the one that `moments_of` was given after `n_steps`."""
    parameters = _parameters(optimizer)
    for position, values in moments.items():
        parameter = parameters[int(position)]
        if isinstance(optimizer, Adam):
            optimizer.moments[parameter][...], optimizer.n_steps = values, n_steps
        else:
            mean, square = map(torch.tensor, values)
            state = {"step": torch.tensor(float(n_steps)), "exp_avg": mean, "exp_avg_sq": square}
            optimizer.base_optimizer.state[parameter] = state


def _parameters(optimizer: Any) -> list[torch.Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def _sam(groups: Groups) -> Any:
    from pytorch_optimizer import SAM  # slow to import

    return SAM(groups, torch.optim.Adam, rho=SAM_RADIUS, betas=_BETAS)


def optimizer_named(name: str) -> Callable[[Groups], Any]:
    """The maker of an optimiser that has `param_groups` and `step(closure)`."""
    if name not in ("adam", "sam"):
        raise InputError(f"optimizer must be 'adam' or 'sam', but it is {name!r}.")
    return Adam if name == "adam" else _sam
