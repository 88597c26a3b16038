"""Adam, its preconditioned form SOAP, and sharpness-aware minimisation (SAM)."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import accumulate, pairwise

import numpy as np
import torch
from scipy.linalg import eigh

from pl_qtsne._kernels.threads import one_blas_thread

# The short memory of squared gradients suits a map whose scale grows tenfold as it trains.
_SQUARE_DECAY = 0.99
SAM_RADIUS = 0.05
_SOAP_MEMORIES = 6.7, 2.9, 5.9  # in steps: of the mean, the mean square and the covariance
_FIRST_BASES, _STEPS_PER_BASIS, _LONGEST, _MOST_ROWS = (1, 3, 8), 16, 1.5, 160


class Adam:
    """Adam on NumPy views of a module's parameters, each at `rate` times its entry in `factors`.

    By default those are the module's `rate_factors`. `torch.optim.Adam` imports for a second on
    first use, and each of its steps leaves threads spinning on the cores that the simulator needs.
    """

    n_gradients = 1  # that a step takes

    def __init__(
        self,
        module: torch.nn.Module,
        rate: float,
        momentum: float = 0.9,
        factors: Mapping[str, float] | None = None,
    ) -> None:
        factors = getattr(module, "rate_factors", {}) if factors is None else factors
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
                (mean, square), gradient = self.moments[k], parameter.grad.numpy()
                mean += (1 - self._momentum) * (gradient - mean)
                size = rate * rate_factor / (1 - self._momentum**self.n_steps)
                direction = mean / self._root_mean(square, gradient, _SQUARE_DECAY)
                parameter.detach().numpy()[...] -= size * direction

    def _root_mean(self, square: np.ndarray, gradient: np.ndarray, decay: float) -> np.ndarray:
        """Update the mean `square` of the gradient, and return its root."""
        square += (1 - decay) * (gradient**2 - square)
        return np.sqrt(square / (1 - decay**self.n_steps)) + 1e-8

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
    """Nesterov's Adam in the eigenbasis of G Gᵀ, for each gradient matrix G (Vyas et al., 2024).

    The rows of a matrix belong to its inputs, which are strongly correlated, so this needs about a
    quarter of Adam's steps. The first of the `moments` has Adam's two for all parameters, in their
    bases. Each later one has a matrix's covariance and its basis.

    Args:
        stretch: Multiplies the steps over which the moments are averaged.
    """

    def __init__(
        self, module: torch.nn.Module, rate: float, factors: Mapping[str, float], stretch: float = 1
    ) -> None:
        momentum, self._square_decay, self._covariance_decay = (
            1 - 1 / (stretch * memory) for memory in _SOAP_MEMORIES
        )
        super().__init__(module, rate, momentum, factors)
        sizes = [parameter.numel() for parameter in self.parameters]
        self._flat_rates = np.repeat(self._rates, sizes).astype(np.float32)
        self._places = [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
        self._bases = {
            k: np.zeros((2, len(parameter), len(parameter)), np.float32)
            for k, parameter in enumerate(self.parameters)
            if parameter.ndim > 1 and 1 < len(parameter) <= _MOST_ROWS
        }
        self.moments = [np.zeros((2, sum(sizes)), np.float32), *self._bases.values()]

    @one_blas_thread()
    def step(self, rate_factor: float, closure: Callable[[], object]) -> None:
        self.n_steps += 1
        (mean, square), momentum = self.moments[0], self._momentum
        gradient = np.zeros_like(mean)
        for k, (parameter, place) in enumerate(zip(self.parameters, self._places, strict=True)):
            if parameter.grad is not None:
                gradient[place] = parameter.grad.numpy().ravel()
            if k in self._bases:
                self._rotate(self._bases[k], gradient[place], mean[place])
        mean += (1 - momentum) * (gradient - mean)
        steps = momentum / (1 - momentum**self.n_steps) * mean + (1 - momentum) * gradient
        steps /= self._root_mean(square, gradient, self._square_decay)
        # After a change of basis, a stale mean square would allow steps of any length.
        steps = np.minimum(np.maximum(steps, -_LONGEST), _LONGEST) * (
            rate_factor * self._flat_rates
        )
        for k, (parameter, place) in enumerate(zip(self.parameters, self._places, strict=True)):
            step, values = steps[place], parameter.detach().numpy()
            if k in self._bases:
                step = self._bases[k][1] @ step.reshape(len(values), -1)
            values -= step.reshape(values.shape)

    def _rotate(self, state: np.ndarray, gradient: np.ndarray, mean: np.ndarray) -> None:
        """Turn a flattened gradient into its basis. At times, move the basis and the `mean` too."""
        covariance, basis = state[0], state[1]
        matrix = gradient.reshape(len(basis), -1)
        covariance *= self._covariance_decay
        covariance += matrix @ matrix.T
        if self.n_steps in _FIRST_BASES or self.n_steps % _STEPS_PER_BASIS == 0:
            plain = basis @ mean.reshape(matrix.shape)
            basis[:] = eigh(covariance, driver="evd", check_finite=False)[1]
            mean[:] = (basis.T @ plain).ravel()
        matrix[:] = basis.T @ matrix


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
