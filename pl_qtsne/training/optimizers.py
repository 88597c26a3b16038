"""Adam, and sharpness-aware minimisation (SAM) over it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

import numpy as np
import torch

# The short memory of squared gradients suits a map whose scale grows tenfold as it trains.
_SQUARE_DECAY = 0.99
SAM_RADIUS = 0.05


class Adam:
    """Adam on NumPy views of a module's parameters, each at `rate` times its `rate_factors` entry.

    `torch.optim.Adam` imports for a second on first use, longer than a small fit takes, and each
    of its steps leaves threads spinning on the cores that the simulator needs.
    """

    n_gradients = 1  # that a step takes

    def __init__(self, module: torch.nn.Module, rate: float, momentum: float = 0.9) -> None:
        factors = getattr(module, "rate_factors", {})
        trained = {name: p for name, p in module.named_parameters() if p.requires_grad}
        self.parameters = list(trained.values())
        self.moments = [np.zeros((2, *parameter.shape)) for parameter in self.parameters]
        self.n_steps, self._momentum = 0, momentum
        self._rates = [rate * factors.get(name, 1) for name in trained]

    def zero_grad(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None

    def perturbed(self) -> AbstractContextManager[None]:
        """The block in which a step's first gradient is taken."""
        return nullcontext()

    def step(self, rate_factor: float, closure: Callable[[], object]) -> None:
        """Follow the parameters' gradients. `closure` computes them again, if that is needed."""
        self.n_steps += 1
        mean_bias, square_bias = (1 - b**self.n_steps for b in (self._momentum, _SQUARE_DECAY))
        for parameter, moments, rate in zip(
            self.parameters, self.moments, self._rates, strict=True
        ):
            if parameter.grad is not None:
                (mean, square), gradient = moments, parameter.grad.numpy()
                mean += (1 - self._momentum) * (gradient - mean)
                square += (1 - _SQUARE_DECAY) * (gradient**2 - square)
                change = mean / mean_bias / (np.sqrt(square / square_bias) + 1e-8)
                parameter.detach().numpy()[...] -= rate * rate_factor * change

    @contextmanager
    def _ascended(self, direction: Sequence[np.ndarray | float]) -> Iterator[None]:
        """Within the block, the parameters are moved by `SAM_RADIUS` along `direction`."""
        length = np.sqrt(sum(np.square(part).sum() for part in direction))
        views = [parameter.detach().numpy() for parameter in self.parameters]
        kept = [view.copy() for view in views]
        for view, part in zip(views, direction, strict=True):
            view += SAM_RADIUS / (length or 1) * part
        try:
            yield
        finally:
            for view, values in zip(views, kept, strict=True):
                view[...] = values


class SAM(Adam):
    """Follows the gradient at θ + ρ·g / ‖g‖, where g is the gradient at θ (Foret et al., 2021)."""

    n_gradients = 2

    def step(self, rate_factor: float, closure: Callable[[], object]) -> None:
        with self._ascended([0.0 if p.grad is None else p.grad.numpy() for p in self.parameters]):
            closure()
        super().step(rate_factor, closure)


class MomentumSAM(Adam):
    """SAM with one gradient a step: it ascends along the running mean of the earlier ones."""

    def perturbed(self) -> AbstractContextManager[None]:
        return self._ascended([mean for mean, _ in self.moments])
