r"""A t-SNE map drawn by a quantum circuit
======================================

t-SNE draws high-dimensional data in the plane so that neighbours stay neighbours. It moves
each point by itself, so it cannot place a point that it has not seen. *Parametric* t-SNE trains a
function from the data to the plane instead. Kawase, Mitarai and Fujii [#kawase]_ let that function
be a quantum circuit.

We write their circuit as a plain QNode, train it on the Iris flowers, and see what holds its map
back. Then ``QuantumTSNE`` does the same job in one line.

What a map must keep
--------------------

The affinity :math:`p_{ij}` is the chance that flowers :math:`i` and :math:`j` pick each other as
neighbours. It falls off as a Gaussian of their distance. Each flower's Gaussian is as wide as it
takes to cover about 30 others, a number called the perplexity. The measurements will become angles,
so we first scale each to :math:`[-1, 1]`.
"""

import matplotlib.pyplot as plt
import numpy as np
import pennylane as qp
import torch
from sklearn.preprocessing import minmax_scale

from pl_qtsne import QuantumTSNE, datasets
from pl_qtsne.nn import KLLoss, PerplexityAffinity
from pl_qtsne.report import plot_map

SEED = 0

features, species = datasets.load("iris")
x = torch.tensor(minmax_scale(features, (-1, 1)))
affinities = PerplexityAffinity(30)(x)

_, ax = plt.subplots(layout="constrained")
ax.figure.colorbar(ax.imshow(affinities.sqrt().numpy()), label="square root of the affinity")
ax.set(title="Who is whose neighbour", xlabel="flower", ylabel="flower")
plt.show()

###############################################################################
# The flowers come sorted by species, 50 of each. The first species keeps to itself, and the other
# two overlap. A good map shows the same. The species only colour our pictures: training never sees
# them.
#
# The paper's circuit
# -------------------
#
# Each measurement turns one qubit. Trainable layers of rotations and CZ gates follow, and the map's
# two coordinates are :math:`y = a\,(\langle X_1\rangle, \langle X_2\rangle)` for a fixed scale
# :math:`a`. The device ``qtsne.qubit`` is a simulator that takes all 150 flowers in one call.


@qp.qnode(qp.device("qtsne.qubit"))
def circuit(x, weights):
    for wire in range(4):
        qp.RY(-x[..., wire], wires=wire)  # the paper's Ry turns the other way
    for layer in weights:
        for half, pairs in zip(layer, ([(0, 1), (2, 3)], [(1, 2)]), strict=True):
            for wire in range(4):
                qp.RY(half[wire, 0], wires=wire)
                qp.RZ(half[wire, 1], wires=wire)
            for pair in pairs:
                qp.CZ(wires=pair)
    return qp.expval(qp.X(1)), qp.expval(qp.X(2))


weights = torch.tensor(np.random.default_rng(SEED).normal(0, 0.3, (4, 2, 4, 2)), requires_grad=True)
print(qp.draw(circuit, decimals=None)(x[0], weights[:1]))  # one of the four layers

###############################################################################
# Training
# --------
#
# The map has affinities of its own, :math:`q_{ij} \propto (1 + |y_i - y_j|^2)^{-1}`. The loss is
# the Kullback-Leibler divergence
#
# .. math:: \mathrm{KL}(P \,\|\, Q) = \sum_{i \ne j} p_{ij} \log \frac{p_{ij}}{q_{ij}},
#
# which is large when true neighbours are drawn apart. We start with :math:`a = 1`, as the paper
# does for Iris.

optimizer, loss = torch.optim.Adam([weights], lr=0.08), KLLoss()
for step in range(61):
    optimizer.zero_grad()
    points = torch.stack(circuit(x, weights), dim=1)
    kl = loss(points, affinities)
    kl.backward()
    optimizer.step()
    if step % 20 == 0:
        print(f"step {step:2}: KL = {kl.item():.3f}")

###############################################################################
# Room to spread out
# ------------------
#
# The loss stalls, and more steps would not help. An expectation value lies between -1 and 1, so no
# two points can be far apart. But :math:`q_{ij}` becomes small only at distances well above 1. The
# remedy is a larger :math:`a`. ``QuantumTSNE.paper`` is the circuit above with its training loop,
# which we check by giving its weights to our QNode.

paper = QuantumTSNE.paper(scale=10.0, random_state=SEED).fit(features)
by_our_qnode = 10 * torch.stack(circuit(x, paper.module_.weights), dim=1).detach().numpy()
print("The same points as our QNode:", np.allclose(by_our_qnode, paper.embedding_))

###############################################################################
# The default model has no scale to choose. It reads every product of :math:`X` on the four wires,
# which costs no further circuit since they all commute. A small neural network, the *head*, maps
# those readouts to the plane, and is trained with the circuit on values that have the noise of
# 1,024 shots. The data is also fed in again before each layer, which lets the map bend more.

default = QuantumTSNE(random_state=SEED).fit(features)

maps = {
    "Our QNode, a = 1": (points.detach().numpy(), kl.item()),
    "The paper's model, a = 10": (paper.embedding_, paper.kl_divergence_),
    "The default model": (default.embedding_, default.kl_divergence_),
}
_, axes = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
for ax, (name, (y, divergence)) in zip(axes, maps.items(), strict=True):
    plot_map(y, species, ax=ax).set_title(f"{name}: KL = {divergence:.2f}")
    ax.get_legend().set_visible(ax is axes[-1])
plt.show()

###############################################################################
# Compare the ranges of the axes: the KL falls as the map gains room. All three set the first
# species apart, so a glance at the colours says little about which map is the most faithful.
#
# Placing new flowers
# -------------------
#
# This is what a parametric map is for. We train on two flowers in three, and run the others through
# the trained circuit. They land among their own kind, and the training points, in grey, stay put.

is_new = np.arange(len(features)) % 3 == 0
model = QuantumTSNE(random_state=SEED).fit(features[~is_new])
placed = model.transform(features[is_new])
plot_map(placed, species[is_new], backdrop=model.embedding_).set_title("Flowers it has not seen")
plt.show()

###############################################################################
# The control
# -----------
#
# How much of this is the circuit's doing? ``train_circuit=False`` freezes it at its random start,
# and trains only the head.

frozen = QuantumTSNE(train_circuit=False, random_state=SEED).fit(features)
print(f"KL: {default.kl_divergence_:.3f} trained, {frozen.kl_divergence_:.3f} frozen")

###############################################################################
# The two are about equal: on a table that is read exactly, the head can do the work alone.
# ``docs/benchmarks.md`` compares them with shots too. A circuit is the natural choice when the data
# are quantum states, which is the subject of the next tutorial.
#
# References
# ----------
#
# .. [#kawase]
#
#     Y. Kawase, K. Mitarai and K. Fujii, "Parametric t-stochastic neighbor embedding with quantum
#     neural network", `arXiv:2202.04238 <https://arxiv.org/abs/2202.04238>`__ (2022).
