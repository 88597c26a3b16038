r"""Seriation: which variable goes on which qubit?
==============================================

Many quantum models are chains. A shallow circuit joins only neighbouring qubits, and a matrix
product state passes each correlation along every bond between two sites. Such a model learns more
easily when related variables sit side by side, but the columns of a data set come in no particular
order. *Seriation* [#seriation]_ finds a good one from the data alone.

We recover the layout of images from their shuffled pixels, see what that does for a model, and then
order the qubits of quantum states.

Shuffled pixels
---------------

In a "bars and stripes" image, either each row or each column has one colour. We draw 2,000 such
images, and shuffle their twelve pixels in the same way for all.
"""

import matplotlib.pyplot as plt
import numpy as np
import pennylane as qp

from pl_qtsne import QuantumTSNE, States, datasets, seriate
from pl_qtsne.born import BornMachine
from pl_qtsne.report.seriation_plots import plot_seriation

rng = np.random.default_rng(0)

images = rng.choice(datasets.bars_and_stripes(4, 3), 2000)
shuffle = rng.permutation(12)
shuffled = images[:, shuffle]

_, axes = plt.subplots(2, 8, figsize=(9, 3.2), layout="constrained")
for row, name, pixels in zip(axes, ("images", "shuffled"), (images, shuffled), strict=True):
    for ax, image in zip(row, pixels[:8], strict=True):
        ax.imshow(image.reshape(4, 3), cmap="Greys", vmin=0, vmax=1)
        ax.set(xticks=[], yticks=[])
    row[0].set_ylabel(name)
plt.show()

###############################################################################
# The order from an eigenvector
# -----------------------------
#
# Let :math:`W_{ij}` be the mutual information of pixels :math:`i` and :math:`j`: how much one says
# about the other. We want positions :math:`x_i` on a line that make
#
# .. math:: \sum_{i<j} W_{ij} (x_i - x_j)^2 = x^\top L x
#
# small, where :math:`L = \mathrm{diag}(\sum_j W_{ij}) - W` is the graph's Laplacian. Searching all
# orders is hard. But if :math:`x` may be any centred unit vector, the best is the eigenvector of
# :math:`L` with the second lowest eigenvalue, the Fiedler vector. The paper sorts the sites by it.
# ``seriate`` starts there and searches on for a lower cost; ``method="spectral"`` stops there.

result = seriate(shuffled)
print("The image row of each pixel, in the order found:", shuffle[result.order] // 3)
plot_seriation(result)
plt.show()

###############################################################################
# The strong links now hug the diagonal in four blocks, which are the rows of the image. Swapping
# two whole rows changes nothing in this data. That is why three eigenvalues nearly tie, and why
# the order *of the blocks* is not stable when the data is redrawn.
#
# What the order is worth
# -----------------------
#
# A Born machine gives the image :math:`x` the probability :math:`|\psi(x)|^2`, with a matrix
# product state :math:`\psi`. Its bond dimension limits how much can pass between the left and the
# right of the chain. We train the same machine on both orders.

_, ax = plt.subplots(layout="constrained")
sizes, losses = [2, 4, 6, 8, 12], {}
for name, data in {"shuffled": shuffled, "seriated": result.apply(shuffled)}.items():
    losses[name] = [BornMachine(size, random_state=0).fit(data).kl_divergence_ for size in sizes]
    ax.plot(sizes, losses[name], "o-", label=name)
ax.set(xlabel="bond dimension", ylabel="KL from the data to the model")
ax.legend(title="Pixels")
plt.show()

###############################################################################
# The seriated machine learns the data exactly at a bond dimension where the shuffled one is still
# far off.
#
# Qubits of quantum states
# ------------------------
#
# For states, :math:`W_{ij} = S(\rho_i) + S(\rho_j) - S(\rho_{ij})` is the quantum mutual
# information. It needs only measurements of one and two qubits. We take ground states of Heisenberg
# chains with random bonds, lose track of which qubit is which, and ask for the chain back.

chains, _ = datasets.heisenberg_chains(n_qubits=8, n_states=100, random_state=0)
mix_up = rng.permutation(8)
tensors = chains.vectors.reshape(100, *[2] * 8).transpose(0, *(mix_up + 1))
states = States.from_vectors(tensors.reshape(100, -1))
by_states = seriate(states)
wire_order = QuantumTSNE(max_iter=0, random_state=0).fit(states).wire_order_
print("The true sites, as given:", mix_up)
print("in the order of seriate: ", mix_up[by_states.order])
print("on QuantumTSNE's wires:  ", mix_up[wire_order])

_, ax = plt.subplots(layout="constrained")
ax.plot(range(1, 8), by_states.initial_entanglement, "o-", label="shuffled")
ax.plot(range(1, 8), by_states.entanglement, "o-", label="seriated")
ax.set(xlabel="qubits left of the cut", ylabel="Rényi entropy of order 1/2, in nats")
ax.legend(title="Qubits")
plt.show()

###############################################################################
# A chain read backwards is as good. With the vectors at hand, the order is chosen by the
# entanglement across each cut, which sets the gates that a chip needs to prepare the states.
#
# Hamiltonians and circuits
# -------------------------
#
# No state is needed if you have the Hamiltonian: :math:`W_{ij}` is then the size of the terms on
# both qubits. For a circuit, it counts the gates. ``apply`` moves the wires to their positions.

hamiltonian = qp.Z("a") @ qp.Z("d") + qp.Z("b") @ qp.Z("c") + qp.X("d") @ qp.X("b")
by_terms = seriate(hamiltonian)
print(by_terms.ordered_names, "gives", by_terms.apply(hamiltonian))

###############################################################################
# When there is no order
# ----------------------
#
# Some order always has the lowest cost, even in noise. So ``seriate`` repeats its work on random
# halves of the data, and tells you when the result means nothing.

noise = seriate(rng.integers(2, size=(500, 8)))
print(noise)

###############################################################################
# References
# ----------
#
# .. [#seriation]
#
#     A. Acharya, M. Rudolph, J. Chen, J. Miller and A. Perdomo-Ortiz, "Qubit seriation: Improving
#     data-model alignment using spectral ordering",
#     `arXiv:2211.15978 <https://arxiv.org/abs/2211.15978>`__ (2022).
