"""How long `read_data` takes for a table of 100,000 rows and 50 columns, beside pandas."""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from pl_qtsne import read_data

FORMS = {
    "6 digits": ({"float_format": "%.6g"}, {}),
    "17 digits": ({}, {}),
    "6 digits, `;` and decimal commas": ({"float_format": "%.6g"}, {"sep": ";", "decimal": ","}),
}


def seconds(read):
    start = time.process_time()
    read()
    return time.process_time() - start


def main():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(100_000, 50))).add_prefix("c")
    print("| CSV file | MB | `read_data` | `pandas.read_csv`, told the format |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for name, (digits, marks) in FORMS.items():
            frame.to_csv(path, index=False, **digits, **marks)
            ours = seconds(partial(read_data, path))
            theirs = seconds(partial(pd.read_csv, path, float_precision="round_trip", **marks))
            print(f"| {name} | {path.stat().st_size / 1e6:.0f} | {ours:.1f} s | {theirs:.1f} s |")


if __name__ == "__main__":
    main()
