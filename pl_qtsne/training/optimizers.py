"""Adam, and sharpness-aware minimisation (SAM) over it."""

from collections.abc import Callable
from typing import Any

import torch
from torch.optim.adam import adam

from pl_qtsne.errors import InputError

# The short memory of squared gradients suits a map whose scale grows tenfold as it trains.
_BETAS = (0.9, 0.99)
SAM_RADIUS = 0.05

Groups = list[dict[str, Any]]  # as torch.optim takes them, each with "params" and "lr"


class Adam:
    """torch's Adam without its `Optimizer` class, whose first use imports for a second."""

    def __init__(self, groups: Groups) -> None:
        self.param_groups = groups
        self._states: list[tuple[Any, Any, Any, Any]] = [
            (
                [torch.zeros_like(p) for p in group["params"]],
                [torch.zeros_like(p) for p in group["params"]],
                [],
                [torch.zeros(()) for _ in group["params"]],
            )
            for group in groups
        ]

    @torch.no_grad()
    def step(self, closure: Callable[[], object]) -> None:
        """Move along the gradients that the parameters hold. Only SAM calls `closure`."""
        for group, state in zip(self.param_groups, self._states, strict=True):
            adam(
                group["params"],
                [torch.zeros_like(p) if p.grad is None else p.grad for p in group["params"]],
                *state,
                foreach=False,
                amsgrad=False,
                beta1=_BETAS[0],
                beta2=_BETAS[1],
                lr=group["lr"],
                weight_decay=0,
                eps=1e-8,
                maximize=False,
            )


def _sam(groups: Groups) -> Any:
    from pytorch_optimizer import SAM  # slow to import

    return SAM(groups, torch.optim.Adam, rho=SAM_RADIUS, betas=_BETAS)


def optimizer_named(name: str) -> Callable[[Groups], Any]:
    """The maker of an optimiser that has `param_groups` and `step(closure)`."""
    if name not in ("adam", "sam"):
        raise InputError(f"optimizer must be 'adam' or 'sam', but it is {name!r}.")
    return Adam if name == "adam" else _sam
