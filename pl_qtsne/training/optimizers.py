"""Adam, its preconditioned form SOAP, and sharpness-aware minimisation (SAM)."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

import numpy as np
import torch

from pl_qtsne._kernels.threads import one_blas_thread

# The short memory of squared gradients suits a map whose scale grows tenfold as it trains.
_SQUARE_DECAY = 0.99
SAM_RADIUS = 0.05
_SOAP_DECAY, _STEPS_PER_BASIS, _LONGEST, _LARGEST_SIDE = 0.95, 20, 1.5, 160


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
        for k, (parameter, rate) in enumerate(zip(self.parameters, self._rates, strict=True)):
            if parameter.grad is not None:
                (mean, _), gradient = self.moments[k], parameter.grad.numpy()
                mean += (1 - self._momentum) * (gradient - mean)
                size = rate * rate_factor / (1 - self._momentum**self.n_steps)
                parameter.detach().numpy()[...] -= size * self._direction(k, gradient)

    def _direction(self, k: int, gradient: np.ndarray) -> np.ndarray:
        mean, square = self.moments[k]
        return self._normalized(mean, square, gradient, _SQUARE_DECAY)

    def _normalized(
        self, mean: np.ndarray, square: np.ndarray, gradient: np.ndarray, decay: float
    ) -> np.ndarray:
        """Update the mean `square` of the gradient, and divide its `mean` by the root of that."""
        square += (1 - decay) * (gradient**2 - square)
        return mean / (np.sqrt(square / (1 - decay**self.n_steps)) + 1e-8)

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


class SOAP(Adam):
    """Adam in the eigenbases of G Gᵀ and Gᵀ G, for each gradient matrix G (Vyas et al., 2024).

    A network's inputs are strongly correlated, so this needs about half of Adam's steps. After
    Adam's `moments` come the covariance and the eigenbasis of each side of each matrix.
    """

    def __init__(self, module: torch.nn.Module, rate: float, momentum: float = 0.9) -> None:
        super().__init__(module, rate, momentum)
        self.moments = [moments.astype(np.float32) for moments in self.moments]
        self._sides: list[dict[int, np.ndarray]] = []
        for parameter in self.parameters:
            sizes = parameter.flatten(1).shape if parameter.ndim > 1 else ()
            turned = {axis: n for axis, n in enumerate(sizes) if 1 < n <= _LARGEST_SIDE}
            self._sides.append({a: np.zeros((2, n, n), np.float32) for a, n in turned.items()})
            self.moments += self._sides[-1].values()

    @one_blas_thread()
    def step(self, rate_factor: float, closure: Callable[[], object]) -> None:
        super().step(rate_factor, closure)

    def _direction(self, k: int, gradient: np.ndarray) -> np.ndarray:
        if not (sides := self._sides[k]):
            return super()._direction(k, gradient)
        mean, square = self.moments[k].reshape(2, len(gradient), -1)
        matrix, n = gradient.reshape(mean.shape).astype(np.float32), self.n_steps
        is_due = n % _STEPS_PER_BASIS == 0 or (n < _STEPS_PER_BASIS and n.bit_count() == 1)
        for axis, (covariance, basis) in sides.items():
            covariance *= _SOAP_DECAY
            covariance += matrix.T @ matrix if axis else matrix @ matrix.T
            if is_due:
                basis[:] = np.linalg.eigh(covariance)[1]
            matrix, mean = (m @ basis if axis else basis.T @ m for m in (matrix, mean))
        # After a change of basis, a stale mean square would allow steps of any length.
        direction = self._normalized(mean, square, matrix, _SOAP_DECAY).clip(-_LONGEST, _LONGEST)
        for axis, (_, basis) in sides.items():
            direction = direction @ basis.T if axis else basis @ direction
        return direction.reshape(gradient.shape)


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
