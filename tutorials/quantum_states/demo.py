r"""Mapping quantum states
======================

A state of :math:`n` qubits has :math:`2^n` amplitudes, and a quantum computer shows none of them.
To draw a set of states in the usual way, we would need tomography of each. Kawase, Mitarai and
Fujii [#kawase]_ avoid that. The *fidelity* of two states, which one circuit measures, says who is
whose neighbour. A second circuit, run on the state itself, gives its point on the map. Our default
model passes that circuit's readouts through a small neural network.

We watch quantum annealing sort its problems, see what the fidelities cost in shots, and find a
phase transition without knowing its order parameter.

Watching an anneal
------------------

Four qubits start in :math:`|{-}{-}{-}{-}\rangle` and evolve under

.. math:: H(t) = (1 - t/\tau) \sum_i X_i + (t/\tau) \sum_{i<j} J_{ij} Z_i Z_j.

We draw 100 problems with negative couplings :math:`J_{ij}` and 100 with positive ones, and map the
200 states early and late in the anneal. Their distance is :math:`\sqrt{1 - F}`, where
:math:`F = |\langle\psi|\phi\rangle|^2`.
"""

import matplotlib.pyplot as plt
import numpy as np
import pennylane as qp

from pl_qtsne import QuantumTSNE, datasets, fidelity_matrix, overlap_qnode
from pl_qtsne.report import plot_map

SEED = 0

snapshots, _, couplings = datasets.annealing(steps=[1000, 3000], random_state=SEED)

# Only for the colours: each problem's answer, the spins of lowest energy, by trying them all.
patterns = np.array(["↑↑↑↑", "↑↑↓↓", "↑↓↑↓", "↑↓↓↑", "↑↑↑↓", "↑↑↓↑", "↑↓↑↑", "↑↓↓↓"])
spins = np.array([[1 if spin == "↑" else -1 for spin in pattern] for pattern in patterns])
answers = patterns[np.einsum("si,nij,sj->ns", spins, couplings, spins).argmin(axis=1)]
answers = np.where(np.isin(answers, patterns[:4]), answers, "three against one")

_, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for ax, (step, states) in zip(axes, snapshots.items(), strict=True):
    model = QuantumTSNE(random_state=SEED).fit(states)
    plot_map(model.embedding_, answers, ax=ax)
    ax.set_title(f"Step {step:,} of 4,000: KL = {model.kl_divergence_:.2f}")
    ax.get_legend().set_visible(ax is axes[-1])
plt.show()

###############################################################################
# The two signs part early. The problems with negative couplings stay in one group, since they all
# want the spins aligned. Positive couplings are frustrated: most such problems must choose one of
# the three ways to split four spins into two pairs. Late in the anneal the map shows a branch for
# each, although it was told none of the answers.
#
# The swap test
# -------------
#
# So far the fidelities came from the amplitudes. A device has to measure them. The swap test
# exchanges two registers under the control of one more qubit, whose mean outcome is then :math:`F`.

states = snapshots[3000]
exact = fidelity_matrix(states)

swap_test = overlap_qnode(states, "swap")
print(qp.draw(swap_test, show_matrices=False)(100, 101))
print(f"The swap test gives {swap_test(100, 101):.4f}, and the amplitudes {exact[100, 101]:.4f}.")

###############################################################################
# 200 states make 19,900 pairs. At 1,024 shots each, that is 20 million shots, or about two hours of
# an IBM chip. Most are wasted, because t-SNE only needs to know each state's *near* neighbours.
#
# Two things help. The inversion test prepares one state, undoes the other, and counts how often all
# qubits read 0. It takes half the qubits and has less noise. And ``frugal_for``, given the map's
# perplexity, looks briefly at every pair, spends the rest on likely neighbours, and fits one smooth
# model to all the shots. That takes a tenth of the shots here, and a smaller share for larger sets.


def ten_nearest(fidelities):
    return np.argsort(-fidelities + 2 * np.eye(len(fidelities)))[:, :10]


estimates = {
    "Swap, 20 million shots": fidelity_matrix(states, "swap", shots=1024, random_state=SEED),
    "Frugal inversion, 2 million shots": fidelity_matrix(
        states, "inversion", shots=1024, frugal_for=30, random_state=SEED
    ),
}
true, recalls = ten_nearest(exact), []
near = np.arange(len(states))[:, None], true

_, axes = plt.subplots(1, 2, figsize=(10, 4), sharex=True, sharey=True, layout="constrained")
for ax, (name, found) in zip(axes, estimates.items(), strict=True):
    recalls.append((ten_nearest(found)[:, :, None] == true[:, None]).any(axis=2).mean())
    ax.scatter(np.sqrt(1 - exact[near]), np.sqrt(1 - found[near]), s=4, linewidths=0)
    ax.axline((0, 0), slope=1, color="0.3", linewidth=1)
    ax.set(xlabel="true distance to a neighbour", ylabel="measured distance")
    ax.set_title(f"{name}:\nfinds {recalls[-1]:.0%} of the ten nearest neighbours")
plt.show()

###############################################################################
# Finding a phase transition
# --------------------------
#
# The ground state of the Ising chain :math:`H = -\sum_i Z_i Z_{i+1} - h \sum_i X_i` is ordered in a
# weak field and disordered in a strong one. Near the transition the state changes fastest with
# :math:`h`, so fidelities can find it although we name no order parameter.
#
# We train on every other field, and place the remaining states by running the circuit on them.
# That takes no fidelity at all: only the training needs pairs.

chains, fields = datasets.ising_chain(8)
model = QuantumTSNE(random_state=SEED).fit(chains[::2])
placed = model.transform(chains[1::2])

speed = np.sqrt(1 - np.diagonal(fidelity_matrix(chains), 1)) / np.diff(fields)
midpoints = fields.rolling(2).mean()[1:].to_numpy()
fastest = midpoints[speed.argmax()]

_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
plot_map(placed, fields[1::2], backdrop=model.embedding_, ax=left)
left.set_title("States that the map has not seen")
right.plot(midpoints, speed)
right.axvline(fastest, color="0.3", linestyle="--", linewidth=1)
right.set(title=f"The state changes fastest at h = {fastest:.2f}", xlabel="field h")
right.set_ylabel("distance moved per unit of h")
plt.show()

###############################################################################
# The map puts the new states on one curve, in the order of a field that it was never told. Its ends
# are the two phases. Be careful with the gaps along the curve, though. t-SNE gives each point a
# length scale of its own, which evens out dense and sparse regions. To *locate* the transition, go
# back to the fidelities, as on the right. The peak lies below the infinite chain's :math:`h = 1`,
# and moves towards it as the chain grows.
#
# Your own states can be amplitudes, density matrices, PennyLane or Qiskit circuits, matrix product
# states, classical shadows or plain samples. ``docs/states.md`` shows how to wrap each in
# ``States``.
#
# References
# ----------
#
# .. [#kawase]
#
#     Y. Kawase, K. Mitarai and K. Fujii, "Parametric t-stochastic neighbor embedding with quantum
#     neural network", `arXiv:2202.04238 <https://arxiv.org/abs/2202.04238>`__ (2022).
