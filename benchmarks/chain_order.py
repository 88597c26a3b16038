"""How well, and how fast, shuffled pure states get their chain back. Times are CPU seconds."""

import logging
import time

import numpy as np
from tenpy.algorithms import dmrg
from tenpy.models.tf_ising import TFIChain
from tenpy.networks.mps import MPS
from timing import duration, print_header, print_row

from pl_qtsne import States, datasets
from pl_qtsne.loading.order import chain_order, ordered_mps

N_SITES = 64


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def ising_ground_state(field):
    model = TFIChain({"L": N_SITES, "g": field, "bc_MPS": "finite", "conserve": "parity"})
    state = MPS.from_product_state(model.lat.mps_sites(), ["up"] * N_SITES, unit_cell_width=N_SITES)
    dmrg.run(state, model, {"trunc_params": {"chi_max": 12}, "max_sweeps": 2, "mixer": False})
    return state


def vectors(rng):
    chains, rows = datasets.heisenberg_chains(12, 20, random_state=1)[0], []
    for k in range(len(chains)):
        states = chains[k].permuted(shuffle := rng.permutation(12))
        order, seconds = timed(chain_order, states)
        orders = (order, np.argsort(shuffle), range(12))
        rows.append([*(ordered_mps(states, each, 4)[1][0] for each in orders), seconds])
    *lost, seconds = np.median(rows, axis=0)
    print_header("Median weight lost at bond 4: found order", "True chain", "Shuffled", "Search")
    print_row([*(f"{weight:.4f}" for weight in lost), duration(seconds)])


def long_chains(rng):
    chains = States.from_mps([ising_ground_state(field) for field in (0.6, 1.2, 1.6)])
    half, whole = np.arange(N_SITES // 2), rng.permutation(N_SITES)
    shuffles = [
        ("in blocks of 8", 32, np.concatenate([k + rng.permutation(8) for k in range(0, 64, 8)])),
        ("folded", 32, np.c_[half, N_SITES - 1 - half].ravel()),
        ("wholly", 32, whole),
        ("wholly", 64, whole),
    ]
    print_header("Shuffled", "Bond", "Lost in shuffling", "Links found of 63", "Search", "Each MPS")
    for name, bond, shuffle in shuffles:
        tensors, lost = ordered_mps(chains, shuffle, bond)
        order, search = timed(chain_order, states := States.from_mps(tensors))
        moving = timed(ordered_mps, states, order, bond, 1e-4)[1] / len(states)
        links = np.sum(np.abs(np.diff(shuffle[order])) == 1)
        print_row([name, bond, f"{lost.max():.2f}", links, duration(search), duration(moving)])


if __name__ == "__main__":
    logging.getLogger("tenpy").setLevel(logging.ERROR)
    vectors(np.random.default_rng(1))
    long_chains(np.random.default_rng(1))
