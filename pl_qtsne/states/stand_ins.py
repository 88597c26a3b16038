"""Sets with few circuit structures, for counting the cost of a set with many."""

import numpy as np

from pl_qtsne.states.base import States


def stand_ins(states: States, most_exact: int, n_groups: int) -> States:
    """As many states, with at most `n_groups` structures if there were over `most_exact`.

    The structures are sorted by their entangling gates and cut into equal groups. Each is replaced
    by the largest of its group, so that a count errs on the high side.
    """
    parts = states.preparations() if states.needs_device else []
    if len(parts) <= most_exact:
        return states
    sizes = [(sum(len(gate.wires) > 1 for gate in part.gates), len(part.gates)) for part in parts]
    rows = np.empty(len(states), dtype=int)
    for group in np.array_split(sorted(range(len(parts)), key=sizes.__getitem__), n_groups):
        rows[np.concatenate([parts[k].rows for k in group])] = parts[group[-1]].rows[0]
    return states[rows]
