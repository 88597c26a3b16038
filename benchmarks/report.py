"""The CPU seconds of `write_report`, with its imports, and its free t-SNE beside scikit-learn's."""

import re
import tempfile
import time
from pathlib import Path

from sklearn.manifold import TSNE
from sklearn.preprocessing import minmax_scale

from pl_qtsne import QuantumTSNE, datasets


def main():
    print("| Data | `write_report` | Its free t-SNE's KL | scikit-learn's KL |\n|---|---|---|---|")
    for name in ("iris", "wine", "breast_cancer"):
        features, labels = datasets.load(name)
        model = QuantumTSNE(max_iter=50, random_state=0, verbose=False).fit(features)
        with tempfile.TemporaryDirectory() as folder:
            start = time.process_time()
            from pl_qtsne.report import write_report

            write_report(path := Path(folder, "report.html"), model, features, labels)
            seconds = time.process_time() - start
            (free,) = re.findall('id="free-kl">([^<]*)', path.read_text())
        theirs = TSNE(method="exact", random_state=0).fit(minmax_scale(features)).kl_divergence_
        print(f"| {name} | {seconds:.2f} | {free} | {theirs:.3f} |")


if __name__ == "__main__":
    main()
