"""Checkpoints of a fit: the weights, the optimiser and the random state before a step."""

import time
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from pl_qtsne.analysis.landscape import Trajectory
from pl_qtsne.execution.context import ExecutionContext
from pl_qtsne.runs.run import current_release
from pl_qtsne.storage import read_if_intact, remove_drafts, reporting_damage, write_archive
from pl_qtsne.training.optimizers import Adam

KIND, VERSION = "pl_qtsne checkpoint", 1
NOTHING_SPENT = "only_rehearsed"  # the note of a warm start that has not reached the device
_PATIENCE_SECONDS = 2.0  # exact values are soon computed again
_PAUSE_FACTOR = 20  # on a fast simulator, saving takes a twentieth of the time at most


class Checkpoints:
    """Saves and restores a fit, if its run has a folder, and names each step's stage in the run.

    Args:
        rng: The generator that the fit draws from.
        gradient: A gradient estimator, whose buffers are saved with the module's.
    """

    def __init__(
        self,
        context: ExecutionContext,
        module: torch.nn.Module,
        rng: np.random.Generator,
        gradient: torch.nn.Module | None = None,
        trajectory: Trajectory | None = None,
    ) -> None:
        self._run, self._rng, self._trajectory = context.run, rng, trajectory
        self._modules = {"module.": module}
        if gradient is not None:
            self._modules["module.reader."] = gradient
        folder = self._run.folder
        self._path = None if folder is None else folder / "checkpoint.npz"
        self._saves_every_step = context.provider.is_qpu_like
        self._due = time.monotonic() + _PATIENCE_SECONDS
        self._on_simulator: bool | None = None
        self._saved = self._read()

    @property
    def exists(self) -> bool:
        """Whether there is an intact checkpoint to restore."""
        return self._saved is not None

    def restore(self, optimizer: Adam) -> list[float]:
        """Put everything back as it was, and return the KL before each step that was made."""
        if self._path is None or self._saved is None:
            return []
        header, arrays = self._saved
        if "module.inputs.centre" in self._tensors():  # which release 0.3.0 did not save
            arrays.setdefault(
                "module.inputs.centre", self._tensors()["module.inputs.centre"].numpy()
            )
        if not arrays.keys() >= {"history", *self._tensors()}:
            self._report_damage()
            return []
        with reporting_damage(self._path, KIND):
            history = arrays["history"].tolist()
            for prefix, module in self._modules.items():
                state = {name: torch.tensor(arrays[prefix + name]) for name in module.state_dict()}
                module.load_state_dict(state)
            optimizer.n_steps = len(history)
            for k, moments in enumerate(optimizer.moments):
                moments[...] = arrays.get(f"moments.{k}", 0)
            self._rng.bit_generator.state = header["random_state"]
            self._run.restore(header["run"])
            if self._trajectory is not None:
                self._trajectory.restore(arrays["trajectory"], header["stride"])
        self._run.log(f"Carrying on after step {len(history):,}, from {self._path}.")
        return history

    def before_step(self, optimizer: Adam, history: list[float], on_simulator: bool) -> None:
        self._begin(f"step{len(history)}", on_simulator)
        if self._path is None or not history:
            return
        is_costly = self._saves_every_step or (len(history) == 1 and self._run.usage.jobs)
        if (is_costly and not on_simulator) or time.monotonic() >= self._due:
            self._save(optimizer, history)

    def after_steps(self, optimizer: Adam, history: list[float], stopped: bool) -> None:
        """A fit that was stopped keeps its last checkpoint, from which it could go on."""
        self._begin(f"{'stop' if stopped else 'end'}{len(history)}", False)
        # After a warm start alone, the readout that follows is the first job.
        if self._path is not None and not (self._saves_every_step or self._run.usage.jobs):
            self._path.unlink(missing_ok=True)
            with suppress(OSError):  # other runs may have theirs there
                self._path.parent.rmdir()
                self._path.parents[1].rmdir()
        elif self._path is not None and history and not stopped:
            self._save(optimizer, history)

    def _tensors(self) -> dict[str, Any]:
        states = ((prefix, module.state_dict()) for prefix, module in self._modules.items())
        return {prefix + name: state[name] for prefix, state in states for name in state}

    def _read(self) -> tuple[dict[str, Any], dict[str, np.ndarray]] | None:
        """Without a checkpoint the steps are taken again, and each finds its jobs' results."""
        if self._path is None:
            return None
        remove_drafts(self._path)
        if not self._path.exists():
            return None
        if (saved := read_if_intact(self._path, KIND, VERSION)) is None:
            self._report_damage()
        elif saved[0].get("release") != current_release() and self._run.noted(NOTHING_SPENT):
            # Such a fit is sized anew, so these weights are those of other steps and optimisers.
            self._path.unlink()
            return None
        return saved

    def _report_damage(self) -> None:
        self._run.log(
            f"{self._path} is damaged, so training starts again from its first step. No finished "
            "job is paid for again."
        )

    def _begin(self, stage: str, on_simulator: bool) -> None:
        self._run.begin(stage)
        if on_simulator != self._on_simulator:
            self._on_simulator = on_simulator
            self._run.note(NOTHING_SPENT, on_simulator and not self._run.usage.jobs)

    def _save(self, optimizer: Adam, history: list[float]) -> None:
        assert self._path is not None
        start = time.monotonic()
        header: dict[str, Any] = {
            "random_state": self._rng.bit_generator.state,
            "run": self._run.state(),
            "release": current_release(),
        }
        arrays = self._tensors() | {f"moments.{k}": m for k, m in enumerate(optimizer.moments)}
        if self._trajectory is not None:
            arrays["trajectory"], header["stride"] = self._trajectory.state()
        self._path.parent.mkdir(parents=True, exist_ok=True)
        write_archive(self._path, KIND, VERSION, header, arrays | {"history": np.array(history)})
        self._due = start + _PAUSE_FACTOR * (time.monotonic() - start)
