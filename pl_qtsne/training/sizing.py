"""Shrinking a fit until its count of QPU seconds fits the budget."""

from collections.abc import Callable

from pl_qtsne.runs.run import ROUNDING
from pl_qtsne.runs.usage import Plan
from pl_qtsne.training.recipe import Recipe

_MAX_SHARE_OF_JOBS = 0.4  # of the seconds for training; the rest buys shots
_FEWEST_STEPS = 10
_SLACK = 0.97


def sized(
    full: Recipe, plan_of: Callable[[Recipe], Plan], seconds: float, keeps_steps: bool
) -> Recipe:
    """The full recipe if it fits into `seconds`, else a smaller one that does, else the smallest.

    A smaller one leaves enough for one more readout of as many rows, with its calibration.

    Args:
        keeps_steps: Whether the user has set their number.
    """
    plan = plan_of(full)
    if plan.total.qpu_seconds <= seconds + ROUNDING / 2 or not plan.step_seconds:
        return full
    fixed = plan.total.qpu_seconds - full.n_steps * plan.step_seconds
    spare = _SLACK * (seconds - plan.readout_seconds - plan.calibration.qpu_seconds) - fixed
    if full.strategy != "scratch":
        # Steps with fewer shots would undo what the simulator has trained for all of them.
        n_steps = max(0, int(spare / plan.step_seconds))
        return full._replace(n_steps=n_steps, n_rehearsed=full.n_rehearsed + full.n_steps - n_steps)

    least = full._replace(shots=full.base_shots)
    cheapest = plan_of(least).step_seconds
    n_extra = (full.shots - least.shots) // full.base_shots
    per_base = (plan.step_seconds - cheapest) / n_extra if n_extra else 0.0
    n_steps = full.n_steps
    if not keeps_steps:
        job_seconds = max(cheapest - per_base, 1e-9)
        most = min(_MAX_SHARE_OF_JOBS * spare / job_seconds, spare / cheapest, full.n_steps)
        n_steps = int(max(most, min(spare / plan.step_seconds, full.n_steps), _FEWEST_STEPS))
    extra = min(n_extra, int((spare / n_steps - cheapest) / per_base)) if per_base > 0 else 0
    # Shifts are made on whole rows, so the cost is not quite linear in the shots.
    for multiple in range(1 + extra, 1, -1):
        recipe = full._replace(n_steps=n_steps, shots=multiple * full.base_shots)
        if n_steps * plan_of(recipe).step_seconds <= spare / _SLACK:
            return recipe
    return least._replace(n_steps=n_steps)
