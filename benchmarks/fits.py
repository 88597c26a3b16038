"""Whole fits through the estimator and the command, beside scikit-learn's t-SNE."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from sklearn.manifold import TSNE
from sklearn.preprocessing import minmax_scale
from timing import duration, median_seconds, print_header, print_row

from pl_qtsne import QuantumTSNE, datasets

FIRST_FIT = """
import time
from pl_qtsne import QuantumTSNE, datasets
rows = datasets.load("iris")[0]
start = time.perf_counter()
QuantumTSNE(random_state=0).fit(rows)
print(time.perf_counter() - start)
"""


def command(*arguments: str) -> None:
    program = Path(sys.executable).with_name("pl-qtsne")
    subprocess.run([program, *arguments], check=True, capture_output=True)


if __name__ == "__main__":
    print_header("Data", "`fit`", "`transform`", "`pl-qtsne embed`", "scikit-learn's `TSNE`")
    with tempfile.TemporaryDirectory() as folder:
        for name in datasets.LABELS:
            rows = datasets.load(name)[0].to_numpy()
            model = QuantumTSNE(random_state=0, verbose=False)
            tasks = [
                partial(model.fit, rows),
                partial(model.transform, rows),
                partial(command, "embed", name, "--out", folder, "--overwrite"),
                partial(TSNE(random_state=0).fit, minmax_scale(rows, (-1, 1))),
            ]
            times = [duration(median_seconds(task)) for task in tasks]
            print_row([f"{name}, {rows.shape[0]:,} × {rows.shape[1]}", *times])
    first = float(subprocess.check_output([sys.executable, "-c", FIRST_FIT]))
    print(f"\nThe first Iris fit of a process, with cached kernels: {duration(first)}")
    print(f"pl-qtsne --help: {duration(median_seconds(partial(command, '--help')))}")
