r"""A phase diagram, and back
=========================

Given only ground states and the couplings that they belong to, can we draw the phase diagram, name
each phase's order parameter, and prepare a state at any point of it? We do so for the cluster-Ising
chain, whose phases include one that no single spin reveals:

.. math:: H = -\sum_i Z_{i-1} X_i Z_{i+1} - h_1 \sum_i X_i - h_2 \sum_i X_i X_{i+1}.

Phases and boundaries
---------------------

``find_phases`` looks for the lines across which the state changes fastest. It works on the
fidelities, and chooses the number of phases itself. The map [#kawase]_ is there for our eyes.
"""

import matplotlib.pyplot as plt
import numpy as np

from pl_qtsne import QuantumTSNE, States, datasets, find_phases
from pl_qtsne.report import plot_map, plot_phases

SEED, N_QUBITS = 0, 9

states, fields = datasets.cluster_ising_chain(N_QUBITS, random_state=SEED)
phases = find_phases(states, fields)
model = QuantumTSNE(decoder=True, random_state=SEED).fit(states)

plot_phases(phases, model.embedding_)
plt.show()

###############################################################################
# Order parameters
# ----------------
#
# Each phase gets a short list of observables. Half of the states choose them, and the other half
# gives the score: the share of the observable's variance that being in the phase explains.

print(phases)

middle = phases.labels[np.hypot(fields["h1"], fields["h2"]).argmin()]
order = next(found for found in phases.order_parameters if found.phase == middle)
print("The phase of small fields is marked by", order.observable)

###############################################################################
# Strangers
# ---------
#
# A map gives every state a place, even one that belongs to no phase. We flip the sign of one qubit
# in ten new ground states. ``novelty`` is the share of ordinary states that are less unusual.

new, _ = datasets.cluster_ising_chain(N_QUBITS, fields[:10] + 0.02)
spoilt = States.from_vectors(new.vectors * np.tile(np.repeat([1, -1], 8), 2**N_QUBITS // 16))
ordinary, strange = model.novelty(new), model.novelty(spoilt)
print(
    f"Novelty: up to {ordinary.max():.2f} as they are, and from {strange.min():.3f} with a Z error"
)

###############################################################################
# The way back
# ------------
#
# The decoder turns any point of the map into a shallow circuit. We follow a cut through the diagram
# that the model has never seen, and measure the order parameter on the circuits that come back.

h2 = np.linspace(-1.5, 1.5, 25)
cut, _ = datasets.cluster_ising_chain(N_QUBITS, np.c_[np.full(25, 0.5), h2])
points = model.transform(cut)
circuits = model.inverse_transform(points)
print(circuits.n_two_qubit_gates, "two-qubit gates in each circuit")
true, decoded = cut.expval(order.observable), circuits.expval(order.observable)

_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
plot_map(points, h2, backdrop=model.embedding_, path=True, ax=left).set_title("The cut at h1 = 0.5")
right.plot(h2, true, label="ground states")
right.plot(h2, decoded, "o", label="decoded from the map")
right.set(xlabel="h2", ylabel=order.name)
right.legend()
plt.show()

###############################################################################
# Two numbers hold the state here because the family has only two parameters. With more, expect a
# lower ``model.decoder_.score``.
#
# The same calls take matrix product states. ``find_phases`` and ``novelty`` also take shadows and
# a lab's shots, and ``pl-qtsne phases`` does the first part from a file.
#
# References
# ----------
#
# .. [#kawase]
#
#     Y. Kawase, K. Mitarai and K. Fujii, "Parametric t-stochastic neighbor embedding with quantum
#     neural network", `arXiv:2202.04238 <https://arxiv.org/abs/2202.04238>`__ (2022).
