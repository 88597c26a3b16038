"""Classical work on a network head between steps on a device, at no cost in shots."""

from typing import Any

import torch

from pl_qtsne.circuits.layered import Angles
from pl_qtsne.circuits.windows import window_sampler
from pl_qtsne.execution.device_spec import DeviceSpec
from pl_qtsne.execution.runner import Runner
from pl_qtsne.nn.circuit_function import GradientEstimator, expectations
from pl_qtsne.nn.circuit_map import CircuitMap
from pl_qtsne.training.distillation import FreeMap, Guidance, GuidedKL
from pl_qtsne.training.loop import train
from pl_qtsne.training.optimizers import Adam
from pl_qtsne.training.schedule import Schedule
from pl_qtsne.tsne.loss import SparseKL

_FIRST_STEPS, _FIRST_RATE = 400, 0.01
_LATER_STEPS, _LATER_RATE = 15, 0.001


def calibrating(gradient: GradientEstimator, layer: CircuitMap) -> GradientEstimator:
    """`gradient`, after which the head is calibrated on its values against the simulator's."""
    simulator = DeviceSpec()

    def measure(batches: list[Angles], runner: Runner, shots: int) -> torch.Tensor:
        values = gradient(batches, runner, shots)
        with torch.no_grad():
            exact = expectations(batches, simulator.runner(batches[0].structure.n_wires), None)
            measured, ideal = (layer.readout_values(v).numpy() for v in (values.detach(), exact))
            layer.network.calibrate(measured, ideal, shots)
        return values

    return measure


def refitting(
    gradient: Any, layer: CircuitMap, loss: SparseKL, start: FreeMap
) -> GradientEstimator:
    """Sampled shifts, after which the head alone takes several steps on the measured values."""
    head = _Head(layer)

    def measure(batches: list[Angles], runner: Runner, shots: int) -> torch.Tensor:
        values = gradient(batches, runner, shots)
        measured, guided = values.detach(), Guidance(_FIRST_STEPS // 3, loss.n_points)
        if gradient.n_steps > 1:
            train(head, measured, loss, Schedule(_LATER_STEPS), Adam(head, _LATER_RATE))
        else:
            layer.normalize(measured, start.y.std())
            first = GuidedKL(
                loss, loss, guided, start, lambda: head(measured).numpy(force=True), layer.rng
            )
            train(head, measured, first, Schedule(_FIRST_STEPS), Adam(head, _FIRST_RATE))
        head.zero_grad()
        head.train()
        return values

    return measure


class _Head(torch.nn.Module):
    """A layer's head by itself, on (rows, words) values to which it adds fresh shot noise."""

    def __init__(self, layer: CircuitMap) -> None:
        super().__init__()
        self.network, self.head, self._layer = layer.network, layer.head, [layer]

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        (layer,) = self._layer
        if (sampler := window_sampler(layer.readouts.words)) and layer.shots:
            values = torch.from_numpy(sampler.draw(values.numpy(), layer.shots, layer.rng))
        return layer.apply_head(values)
