"""The experiments of the qubit-seriation paper, at sizes of our own. docs/born.md gives reasons."""

from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from typing import NamedTuple

import numpy as np

from pl_qtsne.born import BornMachine, random_mps
from pl_qtsne.born.samples import distribution, entropy
from pl_qtsne.datasets.bitstrings import bars_and_stripes, random_ising_tree
from pl_qtsne.parallel import parallel_map
from pl_qtsne.seriation import best_order, laplacian, mutual_information

IMAGE_SHAPE = 4, 3
N_SITES = 12
N_SAMPLES = 1000
BOND_DIMENSIONS = 2, 4, 8
N_STEPS = 200
MARGIN = 0.01
SAMPLE_COUNTS = 10, 30, 100, 300, 1000, 3000, 10_000, 30_000
ORDERS = "seriated", "random"


class Family(NamedTuple):
    """A family of distributions.

    Attributes:
        draw: Gives that many samples of a new member of the family. It must pickle.
        n_vectors: The multiplicity of λ₁. The gap that matters is the one above these.
        whole: The training set, where the family has one member and it can be listed.
    """

    name: str
    draw: Callable[[int, np.random.Generator], np.ndarray]
    n_vectors: int = 1
    whole: np.ndarray | None = None


def _of_a_random_mps(n_samples: int, rng: np.random.Generator) -> np.ndarray:
    return random_mps(N_SITES, 4, rng).sample(n_samples, rng)


def _of_an_ising_tree(n_samples: int, rng: np.random.Generator) -> np.ndarray:
    return random_ising_tree(N_SITES, rng).sample(n_samples, rng)


def _of_the_images(n_samples: int, rng: np.random.Generator) -> np.ndarray:
    return rng.choice(_IMAGES, n_samples)


_IMAGES = bars_and_stripes(*IMAGE_SHAPE)
DATA_SETS = (
    Family("random MPS", _of_a_random_mps),
    Family("Ising trees", _of_an_ising_tree),
    # Any exchange of an image's rows is a symmetry.
    Family("bars and stripes", _of_the_images, IMAGE_SHAPE[0] - 1, _IMAGES),
)


class Trials(NamedTuple):
    """Born machines trained on one data set, in each of `ORDERS`.

    Attributes:
        curves: KL, indexed by order, trial, bond dimension and step.
        entropies: Of each trial's samples. KL plus this is the negative log-likelihood.
    """

    curves: np.ndarray
    entropies: np.ndarray

    @property
    def kl(self) -> np.ndarray:
        return self.curves[..., -1]

    @property
    def nll(self) -> np.ndarray:
        return self.kl + self.entropies[:, None]


def trial_samples(data: Family, trial: int, seed: int) -> tuple[np.ndarray, np.ndarray, int]:
    """A training set, the same with its columns shuffled, and a seed for the models' starts."""
    rng = _trial_generator(data, trial, seed)
    samples = data.draw(N_SAMPLES, rng) if data.whole is None else data.whole
    return samples, rng.permutation(samples, axis=1), int(rng.integers(2**32))


def training_curves(samples: np.ndarray, starts: int, n_steps: int = N_STEPS) -> np.ndarray:
    """KL by bond dimension and step. A fit that stops early keeps its last value."""
    models = [BornMachine(size, max_iter=n_steps, random_state=starts) for size in BOND_DIMENSIONS]
    histories = [model.fit(samples).history_ for model in models]
    return np.array([np.pad(kl, (0, n_steps + 1 - len(kl)), mode="edge") for kl in histories])


def seriated(samples: np.ndarray, method: str = "spectral") -> np.ndarray:
    """The samples with their columns in the order that the method finds."""
    return samples[:, best_order(mutual_information(samples), method=method)]


def compare_orders(
    data: Family,
    n_trials: int,
    seed: int,
    done: Callable[[int], None],
    executor: Executor | None = None,
) -> Trials:
    """Fig. 2. Seriation sees only the shuffled samples, and both orders get the same starts."""
    curves = np.empty((len(ORDERS), n_trials, len(BOND_DIMENSIONS), N_STEPS + 1))
    entropies = np.empty(n_trials)
    for trial, found in enumerate(
        parallel_map(partial(_trial, data, seed), range(n_trials), executor)
    ):
        curves[:, trial], entropies[trial] = found
        done(trial + 1)
    return Trials(curves, entropies)


def better(loss: np.ndarray, rival: np.ndarray) -> np.ndarray:
    """The paper's test: where `loss` is below `rival` by more than 1%."""
    return loss < (1 - MARGIN) * rival


def spectra(data: Family, n_trials: int, seed: int, executor: Executor | None = None) -> np.ndarray:
    """Fig. 4. The Laplacian's eigenvalues, by trial and by the number of samples."""
    return np.array([*parallel_map(partial(_spectrum, data, seed), range(n_trials), executor)])


def _trial(data: Family, seed: int, trial: int) -> tuple[list[np.ndarray], float]:
    _, shuffled, starts = trial_samples(data, trial, seed)
    curves = [training_curves(samples, starts) for samples in (seriated(shuffled), shuffled)]
    return curves, entropy(distribution(shuffled)[1])


def _spectrum(data: Family, seed: int, trial: int) -> np.ndarray:
    samples = data.draw(max(SAMPLE_COUNTS), _trial_generator(data, trial, seed))
    laplacians = [laplacian(mutual_information(samples[:n])) for n in SAMPLE_COUNTS]
    return np.linalg.eigvalsh(laplacians).clip(min=0)


def _trial_generator(data: Family, trial: int, seed: int) -> np.random.Generator:
    """A trial's own stream, so that a short run is the start of a long one."""
    return np.random.default_rng([seed, trial, *data.name.encode()])
