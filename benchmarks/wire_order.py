"""What seriation does to a map: the same shuffled data and seed, with and without it."""

import numpy as np
from timing import print_header, print_row

from pl_qtsne import QuantumTSNE, States, datasets


def chain_of_columns(n_rows, n_columns):
    """Each column is a noisy function of the one before it."""
    rng, columns = np.random.default_rng(0), []
    for _ in range(n_columns):
        noise = rng.standard_normal(n_rows)
        columns.append(0.8 * columns[-1] + 0.6 * noise if columns else noise)
    return np.column_stack(columns)


def shuffled(data, rng):
    if not isinstance(data, States):
        return data[:, rng.permutation(data.shape[1])]
    tensors = data.vectors.reshape(len(data), *(2,) * data.n_qubits)
    axes = rng.permutation(data.n_qubits) + 1
    return States.from_vectors(tensors.transpose(0, *axes).reshape(len(data), -1))


if __name__ == "__main__":
    heisenberg = datasets.heisenberg_chains(8, 100, random_state=0)[0]
    wine = datasets.load("wine")[0].to_numpy()
    cases = [
        ("Heisenberg chains of 8 qubits, one layer", heisenberg, {"n_layers": 1}),
        ('the same, `head="linear"`', heisenberg, {"n_layers": 1, "head": "linear"}),
        ("chain of 6 columns, one layer", chain_of_columns(150, 6), {"n_layers": 1}),
        ("wine, `seriation=True`", wine, {"seriation": True}),
    ]
    print_header("Data and model", "KL, seriated", "KL, shuffled", "Mean change", "Lower in")
    for name, data, settings in cases:
        rng, pairs = np.random.default_rng(0), []
        for seed in range(8):
            model, mixed = (
                QuantumTSNE(random_state=seed, verbose=False, **settings),
                shuffled(data, rng),
            )
            fits = (model.set_params(seriation=s).fit(mixed) for s in (model.seriation, False))
            pairs.append([fit.kl_divergence_ for fit in fits])
        on, off = np.transpose(pairs)
        change = f"{np.mean(on - off):+.3f} ± {np.std(on - off, ddof=1) / np.sqrt(len(on)):.3f}"
        print_row(
            [
                name,
                f"{np.median(on):.3f}",
                f"{np.median(off):.3f}",
                change,
                f"{(on < off).sum()} of 8",
            ]
        )
