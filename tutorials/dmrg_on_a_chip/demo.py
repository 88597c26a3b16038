r"""DMRG states on a chip
=====================

A general state of 64 qubits takes more gates than any chip will ever run. A ground state of a chain
is far from general: little entanglement crosses each cut, which is why DMRG finds it. The same fact
gives it a short circuit [#ran]_, but only if the qubits stand in the order of the chain.

We take 40 ground states whose sites were shuffled, find the order again [#seriation]_, turn them
into circuits, measure those on a model of an IBM chip within one QPU minute, and map the phases.
This tutorial needs ``pip install physics-tenpy``.

Ground states in the wrong order
--------------------------------

The Ising chain :math:`H = -\sum_i X_i X_{i+1} - h \sum_i Z_i` is ordered for :math:`h < 1`. Each
DMRG run starts from the last one's result. We then shuffle the sites within each block of four, as
an unlucky numbering of a lattice would. A shuffle of all 64 would leave no MPS of a usable size.
"""

import logging

import matplotlib.pyplot as plt
import numpy as np
from tenpy import MPS, TFIChain, TwoSiteDMRGEngine

from pl_qtsne import QuantumTSNE, States, collect_shadows, compile_states, seriate
from pl_qtsne.report import plot_map

SEED, N_SITES = 0, 64
logging.getLogger("tenpy").setLevel(logging.ERROR)

fields, rng = np.linspace(1.8, 0.2, 40), np.random.default_rng(SEED)
shuffle = np.concatenate([first + rng.permutation(4) for first in range(0, N_SITES, 4)])
sweeps = {"trunc_params": {"chi_max": 8, "svd_min": 1e-5}, "max_sweeps": 0, "max_trunc_err": 1}

psi, chains = None, []
for field in fields:
    ising = TFIChain({"L": N_SITES, "g": field, "conserve": "parity"})
    psi = psi or MPS.from_lat_product_state(ising.lat, [["up"]])
    TwoSiteDMRGEngine(psi, ising, dict(sweeps)).run()
    chains.append(psi.copy())
    chains[-1].permute_sites(shuffle, None, {"chi_max": 64, "svd_min": 1e-5})

states = States.from_mps(chains)
print(states)

###############################################################################
# Seriate, and load
# -----------------
#
# ``seriate`` finds the chain from the states alone. ``compile_states`` then gives all of them one
# sequence of gates, with its own angles for each. As a control, we allow the same number of gates
# in the shuffled order.

order = seriate(states).order
print("The first twelve sites along the chain:", order[:12])

loaded = compile_states(states, max_two_qubit_gates=126, seriation=order)
control = compile_states(states[::4], max_two_qubit_gates=126, seriation=False)

plt.plot(fields, loaded.fidelities, "o", label="seriated")
plt.plot(fields[::4], control.fidelities, "s", label="shuffled")
plt.xlabel("field h")
plt.ylabel("fidelity of the circuit")
plt.title(f"{N_SITES} qubits, with {loaded.n_two_qubit_gates} two-qubit gates")
plt.legend()
plt.show()

###############################################################################
# Two gates for each bond hold the states well, and least so at the transition, where they are most
# entangled. In the shuffled order, the same gates miss even the disordered states.
#
# Measure once, and map
# ---------------------
#
# ``collect_shadows`` runs each circuit in a few Pauli bases. The map is then trained on the
# measured correlators, with no further shots. ``fake_fez`` simulates that chip's errors here. With
# ``device="ibm_open_plan"``, the same call would go to IBM.

shadows = collect_shadows(loaded, "fake_fez", budget=60, random_state=SEED)
print(shadows.usage)

model = QuantumTSNE(random_state=SEED).fit(shadows)
phases = np.where(fields < 1, "ordered", "disordered")

_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
plot_map(model.embedding_, fields, ax=left).set_title("By the field")
plot_map(model.embedding_, phases, ax=right).set_title("By the infinite chain's phase")
plt.show()

###############################################################################
# The states lie in the order of their field, and the phases are apart. Do not read the
# transition off the gap: the circuits are least faithful just there. ``find_phases`` locates it.
#
# All of this is also one call, ``QuantumTSNE(device="fake_fez", budget=60).fit(states)``. It picks
# the number of gates by the chip's errors, and prints what truncation and noise each leave of the
# fidelity. A fake chip has no noise on waiting qubits, so expect less signal from a real one.
#
# References
# ----------
#
# .. [#ran]
#
#     S.-J. Ran, "Encoding of matrix product states into quantum circuits of one- and two-qubit
#     gates", `arXiv:1908.07958 <https://arxiv.org/abs/1908.07958>`__ (2020).
#
# .. [#seriation]
#
#     A. Acharya, M. Rudolph, J. Chen, J. Miller and A. Perdomo-Ortiz, "Qubit seriation: Improving
#     data-model alignment using spectral ordering",
#     `arXiv:2211.15978 <https://arxiv.org/abs/2211.15978>`__ (2022).
