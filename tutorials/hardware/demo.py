r"""From the simulator to IBM hardware
==================================

IBM's free plan gives ten minutes of a quantum processor a month. The textbook way to train the map
of Kawase, Mitarai and Fujii [#kawase]_, with two shifted circuits for every weight and point, takes
days. We see how a fit gets into one minute, and go through the four steps of any hardware run:
plan, set a budget, run, and resume after an interruption.

**This tutorial spends nothing and needs no account.** It runs on ``fake_fez``, a local simulation
with the qubits and error rates of the 156-qubit chip ``ibm_fez``. The last section shows the one
change that a real chip needs.

Plan
----

``plan`` counts the circuits, shots and jobs of a fit without sending any, and prices them by IBM's
formula: two seconds a job and about a quarter of a millisecond a shot, rounded up for each job.
"""

import tempfile

import matplotlib.pyplot as plt

from pl_qtsne import QuantumTSNE, datasets
from pl_qtsne.errors import BudgetError
from pl_qtsne.report import plot_layout, plot_map

DEVICE, SEED = "fake_fez", 0

features, species = datasets.load("iris")
settings = {"device": DEVICE, "shots": 1024, "random_state": SEED}

plans = {
    "textbook, 30 steps": QuantumTSNE.paper(strategy="textbook", max_iter=30, **settings),
    "from scratch, budget=600": QuantumTSNE(strategy="scratch", budget=600, **settings),
    "warm start, the default": QuantumTSNE(**settings),
}
seconds = {name: model.plan(features).qpu_seconds for name, model in plans.items()}

_, ax = plt.subplots(figsize=(7, 2.8), layout="constrained")
ax.bar_label(ax.barh(list(seconds), list(seconds.values()), log=True), fmt="{:,.0f}", padding=3)
ax.axvline(600, color="C3", linestyle="--", label="a month of the free plan")
ax.set(xlabel="QPU seconds", xlim=(1, 3e6))
ax.legend()
plt.show()

###############################################################################
# Three ideas close the gap. The gradient is a sum, so it is enough to *sample* its terms, with a
# few shots each. A four-qubit circuit leaves most of the chip idle, so many copies run side by
# side. And a circuit this small can be simulated, so the default is a *warm start*: it trains on
# the simulator, and takes only its last two steps on the device, to adapt to the device's errors.
# ``strategy="scratch"`` is for when no simulator may help.
#
# Budget
# ------
#
# ``budget`` caps the QPU seconds. A fit shrinks to its budget, and one that cannot is refused
# before it sends anything. A real chip gets nothing at all without a budget. On a fake one, the
# budget is a rehearsal of the same rules.

try:
    QuantumTSNE(budget=1, **settings).fit(features)
except BudgetError as error:
    print(error)

###############################################################################
# Run, and be interrupted
# -----------------------
#
# On a real chip a run spends most of its time in a queue, and laptops get closed. So each job and
# each step is recorded in ``run_dir``. We hold some flowers back for later, start a fit with one
# minute, and let a callback play the part of Ctrl-C in the last step on the device.

folder = tempfile.TemporaryDirectory()
is_new = features.index % 5 == 0
model = QuantumTSNE(max_iter=600, budget=60, run_dir=folder.name, **settings)
plan = model.plan(features[~is_new])
print("Planned:", plan)


def pull_the_plug(step):
    if step.iteration == 599:
        raise KeyboardInterrupt


try:
    model.set_params(callbacks=pull_the_plug).fit(features[~is_new])
except KeyboardInterrupt:
    print(f"Interrupted after {model.spent_.qpu_seconds:.1f} QPU seconds.")

###############################################################################
# Resume
# ------
#
# To resume, make the same call again, in this process or in a new one. A run is known by its data
# and settings. On a real chip, jobs that were queued or finished in the meantime are collected and
# not paid for twice.

steps = []
model.set_params(callbacks=lambda step: steps.append(step.iteration)).fit(features[~is_new])
print("Steps after resuming:", steps)
print("Used:", model.usage_)

###############################################################################
# The budget covers everything under the folder, so placing new flowers counts against it too. Each
# point now comes from 1,024 shots of a noisy circuit, and would land a little elsewhere next time.
# ``embedding_std_`` says by how much. On the right is the chip, with the circuit's first copy on
# the chain of qubits that has the least error.

placed = model.transform(features[is_new])
print(f"Spent in all: {model.spent_.qpu_seconds:.1f} of 60 QPU seconds.")
print(f"Shot noise moves a point by about {model.embedding_std_.mean():.2f} along each axis.")

_, (left, right) = plt.subplots(1, 2, figsize=(13, 5), layout="constrained")
plot_map(placed, species[is_new], backdrop=model.embedding_, ax=left)
left.set_title(f"New flowers on {DEVICE}; training KL = {model.kl_divergence_:.2f}")
plot_layout(DEVICE, qubits=model.layout_, ax=right)
plt.show()

###############################################################################
# A real chip
# -----------
#
# Save your IBM account once, outside any script that you share. Then change the device, and give a
# folder that lasts:
#
# .. code-block:: python
#
#     from qiskit_ibm_runtime import QiskitRuntimeService
#
#     QiskitRuntimeService.save_account(token="...", instance="...")
#
#     model = QuantumTSNE(device="ibm_open_plan", shots=1024, budget=60, run_dir="iris_on_ibm")
#     print(model.plan(features))
#     model.fit(features).save("iris.npz")
#
# A fake backend has no crosstalk between the copies and no drift, so expect a somewhat worse map.
# This package has been tested against a stand-in for IBM's service, and not on a real chip. So
# begin with ``pl-qtsne check --device ibm_open_plan --budget 10``, which compares the chip and its
# bill with what plans expect. ``docs/budget.md`` and ``docs/hardware.md`` have the details.

folder.cleanup()

###############################################################################
# References
# ----------
#
# .. [#kawase]
#
#     Y. Kawase, K. Mitarai and K. Fujii, "Parametric t-stochastic neighbor embedding with quantum
#     neural network", `arXiv:2202.04238 <https://arxiv.org/abs/2202.04238>`__ (2022).
