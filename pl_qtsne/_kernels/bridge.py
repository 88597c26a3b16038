"""Between torch and NumPy at the least cost, since a small step is mostly such calls."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.autograd import function


def numbers(tensor: torch.Tensor) -> np.ndarray:
    """`tensor.numpy(force=True)`, which takes four operations, for a real tensor."""
    if tensor.is_cpu and not tensor.is_neg():
        return (tensor.detach() if tensor.requires_grad else tensor).numpy()
    return tensor.numpy(force=True)


def as_doubles(tensor: torch.Tensor) -> torch.Tensor:
    """`tensor.cpu().double()`."""
    return tensor if tensor.is_cpu and tensor.dtype is torch.float64 else tensor.cpu().double()


def all_finite(array: np.ndarray) -> bool:
    return np.count_nonzero(np.isfinite(array)) == array.size


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """torch's decorator, which has nothing to do unless a graph of the gradient is being built."""
    guarded = function.once_differentiable(backward)
    return lambda *given: (guarded if torch.is_grad_enabled() else backward)(*given)
