"""The plan of a fit: its circuits, counted on a provider that runs none."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import torch

from pl_qtsne.execution.context import ExecutionContext
from pl_qtsne.runs.usage import Cap, Plan, Usage
from pl_qtsne.training.config import TrainingConfig, with_wire_order
from pl_qtsne.training.data import TrainingData
from pl_qtsne.training.loop import take_rows
from pl_qtsne.training.strategies import Strategy


def plan_fit(
    config: TrainingConfig,
    data: TrainingData,
    context: ExecutionContext,
    with_variance: bool = True,
) -> tuple[TrainingConfig, Plan]:
    """The config, shrunk to the caps if its strategy can shrink, and the plan of that.

    Args:
        with_variance: Whether the last readout also measures the variance of the points.
    """
    plan = cache(_Planner(config, data, context, with_variance).plan)

    def within(cap: Cap, strategy: Strategy) -> Strategy:
        if cap.admits(plan(strategy)) or not cap.measure(plan(strategy)).step_seconds:
            return strategy
        return strategy.shrunk(lambda own: cap.measure(plan(own)), cap.left, config.keeps_steps)

    strategy = config.strategy
    for cap in [] if config.is_resumed else context.caps_left():
        strategy = within(cap, strategy)
    return replace(config, strategy=strategy), plan(strategy)


class _Planner:
    """Counts the measurements before training once, and then the steps of any strategy."""

    def __init__(
        self,
        config: TrainingConfig,
        data: TrainingData,
        context: ExecutionContext,
        with_variance: bool,
    ) -> None:
        counting, self._optimizer = context.counting(config.name), config.optimizer
        self._layer = layer = config.layer.build(counting)
        if order := with_wire_order(config, data, layer.device_spec).wire_order:
            layer.reorder(order.sites)
        if config.metric.uses_device(layer.device_spec):
            config.metric.geometry(layer.device_spec)
        self._x, self._n_points = layer.prepare(data.points), len(data.points)
        self._read_out = layer.settle if with_variance else torch.no_grad()(layer)
        self._run = run = counting.run
        self._before_training = run.snapshot()

    def plan(self, strategy: Strategy) -> Plan:
        """Count a step of each phase of the fit and the last readout, and multiply."""
        run = self._run
        run.roll_back(self._before_training)
        phases = [(count, n_rows) for count, n_rows in strategy.phases(self._n_points) if count]
        brief = replace(strategy, n_steps=len(phases))
        gradient = brief.gradient(self._layer, self._n_points)
        steps = [self._count_step(brief, gradient, n_rows) for _, n_rows in phases]
        before_readout = run.usage
        self._read_out(self._x)
        total = run.usage
        counted = tuple((count, step) for step, (count, _) in zip(steps, phases, strict=True))
        for count, step in counted:
            total = total.plus(step, count - 1)
        both, n_phases = sum(steps, Usage()), max(len(steps), 1)
        readout = run.usage.plus(before_readout, -1)
        return Plan(
            total,
            run.calibration,
            strategy.n_steps,
            step_seconds=both.qpu_seconds / n_phases,
            readout_seconds=readout.qpu_seconds,
            advice=strategy.advice,
            step_shots=both.shots / n_phases,
            readout_shots=readout.shots,
            readout=readout,
            optional_steps=counted if strategy.shrinks else (),
        )

    @torch.enable_grad()
    def _count_step(self, strategy: Strategy, gradient: Any, n_rows: int) -> Usage:
        """The usage of one step, without any calibration that it sets off."""
        layer, run, rows = self._layer.train(), self._run, None
        if n_rows != self._n_points:
            rows = np.linspace(0, self._n_points - 1, n_rows).astype(int)
        before = run.usage.plus(run.calibration, -1)
        for _ in range(strategy.optimizer(self._optimizer, layer, None).n_gradients):
            layer(
                take_rows(self._x, rows), *[] if gradient is None else [gradient]
            ).sum().backward()
        return run.usage.plus(run.calibration, -1).plus(before, -1)
