"""One loss and gradient, through our torch layers and through a plain QNode, beside the peers."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pennylane as qp
import torch
from timing import duration, median_seconds, print_header, print_row

from pl_qtsne.circuits import paper_layer, ry_encoding
from pl_qtsne.nn import KLLoss, QuantumEmbedding

LAYERS = 4
# Name, qubits, points, ansatz and whether the data is uploaded before every layer.
WORKLOADS = [
    ("paper", 4, 150, paper_layer, False),
    ("paper", 8, 1000, paper_layer, False),
    ("paper", 12, 40, paper_layer, False),
    ("paper, re-uploading", 5, 37, paper_layer, True),
    ("StronglyEntanglingLayers, re-uploading", 7, 300, qp.StronglyEntanglingLayers, True),
]
PEERS = {"default.qubit": "backprop", "lightning.qubit": "adjoint"}


def plain_kl(y: torch.Tensor, p: torch.Tensor) -> torch.Tensor:
    """Eq. 3 in plain torch, less its constant term, so that the peers do no needless work."""
    squares = (y * y).sum(dim=1)
    spacing = 1 + squares[:, None] + squares - 2 * y @ y.T
    return (p * spacing.log()).sum() + ((1 / spacing).sum() - len(y)).log()


def compare(name: str, n_qubits: int, n_points: int, ansatz: Any, reupload: bool) -> None:
    rng = np.random.default_rng(0)
    x = torch.tensor(rng.uniform(-1, 1, (n_points, n_qubits)))
    upper = np.triu(rng.random((n_points, n_points)), 1)
    p = torch.tensor((upper + upper.T) / (2 * upper.sum()))
    observables = [qp.X(n_qubits // 2 - 1), qp.X(n_qubits // 2)]
    layer = QuantumEmbedding(
        n_qubits,
        n_qubits=n_qubits,
        n_layers=LAYERS,
        ansatz=ansatz,
        observables=observables,
        reupload=reupload,
        train_inputs=False,
        scale=1.0,
        random_state=0,
    )
    loss = KLLoss()

    def circuit() -> list[Any]:
        for k, weights in enumerate(layer.weights):
            if reupload or k == 0:
                ry_encoding(x, wires=range(n_qubits))
            ansatz(weights, wires=range(n_qubits))
        return [qp.expval(observable) for observable in observables]

    def through_layers() -> torch.Tensor:
        return torch.autograd.grad(loss(layer(x), p), layer.weights)[0]

    def through_qnode(device: str, method: str) -> Callable[[], torch.Tensor]:
        qnode = qp.QNode(circuit, qp.device(device, wires=n_qubits), diff_method=method)
        return lambda: torch.autograd.grad(plain_kl(torch.stack(qnode(), 1), p), layer.weights)[0]

    tasks = [through_layers, through_qnode("qtsne.qubit", "adjoint")]
    tasks += [through_qnode(*peer) for peer in PEERS.items()]
    ours = through_layers()
    for task in tasks[1:]:  # lightning.qubit hands torch its results in single precision
        torch.testing.assert_close(task(), ours, rtol=0, atol=1e-5 * ours.abs().max().item())
    times = [median_seconds(task) for task in tasks]
    ratio = f"{min(times[2:]) / times[0]:.0f}×"
    print_row([name, f"{n_qubits} × {n_points:,}", *map(duration, times), ratio])


if __name__ == "__main__":
    ours = ["our layers", "QNode on `qtsne.qubit`"]
    peers = [f"`{peer}`" for peer in PEERS]
    print_header("Circuit", "Qubits × points", *ours, *peers, "faster peer ÷ our layers")
    for workload in WORKLOADS:
        compare(*workload)
