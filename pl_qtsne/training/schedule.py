"""The schedule of a fit: each step's learning rate, its exaggeration, and where it runs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

_WARM_UP, _COOL_DOWN = 0.05, 0.5  # the parts of a run in which the rate rises and falls
_EXAGGERATION, _EXAGGERATED_STEPS = 4.0, 100
_WINDOW, _LEAST_GAIN = 75, 0.01  # steps, and the share by which their mean KL must fall
_LAST_STEPS = 200
_TUNING_RATE = 0.1


class ScheduledStep(NamedTuple):
    """The settings of one step. `rate` is a share of the highest learning rate."""

    iteration: int
    rate: float
    exaggeration: float = 1.0
    on_simulator: bool = False


class Schedule(NamedTuple):
    """`n_warm_steps` on the simulator, and then `n_steps` on the device.

    Args:
        exaggerates: Whether the attraction starts four times as strong (early exaggeration).
        stops: Whether the rate falls early, and the run ends, once the KL has ceased to fall.
    """

    n_steps: int
    n_warm_steps: int = 0
    exaggerates: bool = False
    stops: bool = False

    def steps(self, history: list[float]) -> Iterator[ScheduledStep]:
        """All the steps from the first. The caller adds each step's KL to `history` as it goes."""
        planned = end = self.n_warm_steps or self.n_steps
        cooling, iteration = _COOL_DOWN * planned, 0
        exaggerated = planned // 4 if self.exaggerates else 0
        if self.stops:
            exaggerated = min(exaggerated, _EXAGGERATED_STEPS)
        while iteration < end:
            may_stop = self.stops and exaggerated + 2 * _WINDOW <= iteration < end - cooling
            if may_stop and iteration % _WINDOW == 0 and _is_level(history[:iteration]):
                cooling = min(cooling, _LAST_STEPS)
                end = iteration + int(cooling)
            rate = min(1.0, (iteration + 1) / (_WARM_UP * planned), (end - iteration) / cooling)
            strength = max(0.0, 1 - iteration / exaggerated) if exaggerated else 0.0
            yield ScheduledStep(
                iteration, rate, 1 + (_EXAGGERATION - 1) * strength, self.n_warm_steps > 0
            )
            iteration += 1
        for step in range(self.n_steps if self.n_warm_steps else 0):
            yield ScheduledStep(end + step, _TUNING_RATE * (1 - step / self.n_steps))


def _is_level(history: list[float]) -> bool:
    earlier, later = np.reshape(history[-2 * _WINDOW :], (2, _WINDOW)).mean(axis=1)
    return later > (1 - _LEAST_GAIN) * earlier
