"""Whole fits through the estimator and the command, beside openTSNE with its best thread count."""

import os
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import openTSNE
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import minmax_scale
from timing import duration, median_seconds, print_header, print_row

from pl_qtsne import QuantumTSNE, datasets
from pl_qtsne.errors import MapWarning


def command(*arguments: str) -> None:
    program = Path(sys.executable).with_name("pl-qtsne")
    subprocess.run([program, *arguments], check=True, capture_output=True)


def cells_for(name: str, folder: str) -> list[str]:
    """All the rows are fitted. For `transform`, 70% are fitted and the rest placed."""
    rows = minmax_scale(datasets.load(name)[0], (-1, 1))
    old, new = train_test_split(rows, test_size=0.3, random_state=0)
    ours = QuantumTSNE(random_state=0, verbose=False)
    peers = [openTSNE.TSNE(n_jobs=n, random_state=0) for n in {1, os.cpu_count()}]
    times = [
        median_seconds(partial(ours.fit, rows)),
        min(median_seconds(partial(peer.fit, rows)) for peer in peers),
        median_seconds(partial(ours.fit(old).transform, new)),
        min(median_seconds(partial(peer.fit(old).transform, new)) for peer in peers),
        median_seconds(partial(command, "embed", name, "--out", folder, "--overwrite")),
    ]
    return [f"{name}, {rows.shape[0]:,} × {rows.shape[1]}", *map(duration, times)]


if __name__ == "__main__":
    warnings.simplefilter("ignore", MapWarning)
    print_header("Data", "`fit`", "openTSNE's", "`transform`", "openTSNE's", "`pl-qtsne embed`")
    with tempfile.TemporaryDirectory() as out:
        for data in sys.argv[1:] or datasets.LABELS:
            print_row(cells_for(data, out))
    print(f"\npl-qtsne --help: {duration(median_seconds(partial(command, '--help')))}")
