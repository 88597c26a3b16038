r"""Your own ansatz in your own torch loop
======================================

``QuantumTSNE`` decides the loss and the training for you. When those are what you want to study,
take its three parts from ``pl_qtsne.nn``: the affinities, the circuit and the loss are ordinary
torch modules.

We design an ansatz, put a classical layer in front of it, and train the two with a loss that the
estimator does not offer: t-SNE's [#kawase]_, plus a term for the few labels that we know. Then we
ask what the entangling gates contributed.

The data
--------

178 wines have 13 chemical measurements each, and come from three cultivars. We hold out 30% of
them, and pretend to know the cultivar of only five training wines of each kind.
"""

import matplotlib.pyplot as plt
import numpy as np
import pennylane as qp
import torch
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import MinMaxScaler

from pl_qtsne import datasets
from pl_qtsne.nn import KLLoss, PerplexityAffinity, QuantumEmbedding
from pl_qtsne.report import plot_map

SEED = 0

features, cultivars = datasets.load("wine")
train, test, train_labels, test_labels = train_test_split(
    features, cultivars, test_size=0.3, stratify=cultivars, random_state=SEED
)
scaler = MinMaxScaler((-1, 1)).fit(train)
x_train, x_test = torch.tensor(scaler.transform(train)), torch.tensor(scaler.transform(test))

affinities = PerplexityAffinity(30)(x_train)
classes = train_labels.factorize()[0]
known = np.concatenate([np.flatnonzero(classes == k)[:5] for k in range(3)])

###############################################################################
# The ansatz
# ----------
#
# An ansatz is a PennyLane function for *one layer*, which takes that layer's weights and the wires.
# Ours turns each qubit, and then couples the qubits in a ring. ``QuantumEmbedding`` traces the
# function once, and from then on only angles move. It repeats the layer, encodes the input before
# each repeat, and maps :math:`\langle X\rangle` of all wires to the plane.


def turns(weights, wires):
    for k, wire in enumerate(wires):
        qp.RY(weights[k, 0], wires=wire)
        qp.RZ(weights[k, 1], wires=wire)


def ring(weights, wires):
    turns(weights, wires)
    for k, wire in enumerate(wires):
        qp.CRX(weights[k, 2], wires=[wire, wires[(k + 1) % len(wires)]])


def embedding(ansatz, **keywords):
    options = {"n_layers": 3, "weight_shape": (4, 3), "random_state": SEED}
    return QuantumEmbedding(n_features=4, ansatz=ansatz, **options, **keywords)


qp.draw_mpl(ring, style="pennylane")(np.zeros((4, 3)), range(4))
plt.show()

###############################################################################
# A new gate deserves a check. ``default.qubit`` is slower but plainly right, so we let both
# simulators differentiate the same layer.

gradients = []
for device in ("qtsne.qubit", "default.qubit"):
    layer = embedding(ring, device=device)
    layer(x_train[:8, :4]).square().sum().backward()
    gradients.append(layer.weights.grad)
print("The gradients agree:", torch.allclose(*gradients))

###############################################################################
# The loop
# --------
#
# Thirteen columns do not fit on four qubits, so a linear layer mixes them first. Angles are
# periodic, and the ``Tanh`` keeps distant wines from wrapping round onto each other. Gradients flow
# through the circuit into that layer as they would through any other module.
#
# The second term of the loss asks a linear classifier to tell the known wines apart *on the map*.


def trained(ansatz):
    torch.manual_seed(SEED)
    mix, classifier = torch.nn.Linear(13, 4).double(), torch.nn.Linear(2, 3).double()
    model = torch.nn.Sequential(mix, torch.nn.Tanh(), embedding(ansatz))
    optimizer = torch.optim.Adam([*model.parameters(), *classifier.parameters()], lr=0.05)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 400)
    divergence, history = KLLoss(), []
    for _ in range(400):
        optimizer.zero_grad()
        points = model(x_train)
        kl = divergence(points, affinities)
        guesses = classifier(points[known])
        mislabelling = torch.nn.functional.cross_entropy(guesses, torch.tensor(classes[known]))
        (kl + 0.2 * mislabelling).backward()
        optimizer.step()
        schedule.step()
        history.append(kl.item())
    return model, history


###############################################################################
# Always run the control
# ----------------------
#
# A good map does not show that the ansatz is good, since the classical layers may have done the
# work. So we also train the same model without its ring. Its qubits never meet, and a laptop could
# simulate a million of them.

_, (curves, *panels) = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
accuracies = {}
for ax, (name, ansatz) in zip(
    panels, {"Ring": ring, "No entanglement": turns}.items(), strict=True
):
    model, history = trained(ansatz)
    with torch.no_grad():
        seen, placed = model(x_train).numpy(), model(x_test).numpy()
    accuracies[name] = KNeighborsClassifier().fit(seen, train_labels).score(placed, test_labels)
    curves.plot(history, label=f"{name}: {history[-1]:.3f}")
    plot_map(placed, test_labels, backdrop=seen, ax=ax)
    ax.set_title(f"{name}:\n{accuracies[name]:.0%} of new wines among their own kind")
    ax.get_legend().set_visible(ax is panels[-1])
curves.set(xlabel="step", ylabel="KL")
curves.legend(title="Final KL")
plt.show()

###############################################################################
# The two reach about the same KL, as they often do on tables. Before you credit a difference in
# accuracy to the gates, repeat both with several seeds: one wine is two percentage points.
#
# From here, ``StateEmbedding`` is the same layer for quantum states. Both take ``device`` and
# ``shots``, and then differentiate by each gate's parameter-shift rule. If the estimator's loop
# will do after all, use ``QuantumTSNE(ansatz=ring, weight_shape=(4, 3), n_qubits=4)``.
#
# References
# ----------
#
# .. [#kawase]
#
#     Y. Kawase, K. Mitarai and K. Fujii, "Parametric t-stochastic neighbor embedding with quantum
#     neural network", `arXiv:2202.04238 <https://arxiv.org/abs/2202.04238>`__ (2022).
