"""A layer that computes on the CPU inside a model that lives on a GPU."""

from collections.abc import Callable
from typing import Any, Self

import torch


class HostModule(torch.nn.Module):
    """Keeps its parameters beside the simulator when it is moved, and only sends answers there."""

    _destination = torch.device("cpu")

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Self:
        """What `to`, `cuda` and `float` call, on a parent module too."""

        def without_moving(tensor: torch.Tensor) -> torch.Tensor:
            like = fn(tensor.new_empty(0))
            return fn(tensor) if like.is_cpu else tensor.to(like.dtype)

        self._destination = fn(torch.empty(0, device=self._destination)).device
        return super()._apply(without_moving, recurse)

    def _answer(self, y: torch.Tensor, x: Any) -> torch.Tensor:
        """`y` on the device of a tensor `x` and in its precision, or else on the module's."""
        if not torch.is_tensor(x):
            return y.to(self._destination)
        if x.dtype is y.dtype and x.is_cpu and y.is_cpu:
            return y
        return y.to(x) if x.is_floating_point() else y.to(x.device)
