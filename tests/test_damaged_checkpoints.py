"""Whatever has happened to a checkpoint, the same call ends as an undisturbed one does."""

import json

import numpy as np
import pytest

from pl_qtsne import QuantumTSNE
from pl_qtsne.errors import FileFormatError

pytestmark = pytest.mark.filterwarnings("ignore::pl_qtsne.errors.ShotNoiseWarning")


@pytest.fixture
def fit(tmp_path):
    rows = np.random.default_rng(0).normal(size=(8, 2))
    model = QuantumTSNE(n_layers=1, max_iter=2, shots=32, run_dir=tmp_path, random_state=0)
    return lambda: model.fit_transform(rows)


def rewrite(path, change):
    arrays = dict(np.load(path))
    change(arrays)
    np.savez(path, **arrays)


@pytest.mark.parametrize("n_flips", [3, pytest.param(20, marks=pytest.mark.slow)])
def test_a_damaged_checkpoint_gives_the_undisturbed_map(n_flips, fit, tmp_path):
    undisturbed = fit()
    (path,) = tmp_path.glob("runs/*/checkpoint.npz")
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    contents = [b"", whole[:-1], bytes(len(whole))]
    for place in rng.integers(len(whole), size=n_flips):
        contents.append(flipped := bytearray(whole))
        flipped[place] ^= 1 << rng.integers(8)
    for content in contents:
        path.write_bytes(content)
        np.testing.assert_array_equal(fit(), undisturbed)
    path.write_bytes(whole)
    rewrite(path, lambda arrays: arrays.pop("history"))
    np.testing.assert_array_equal(fit(), undisturbed)


def test_a_newer_checkpoint_is_not_taken_for_a_damaged_one(fit, tmp_path):
    def raise_the_version(arrays):
        arrays["header"] = json.dumps(json.loads(arrays["header"].item()) | {"format_version": 99})

    fit()
    rewrite(*tmp_path.glob("runs/*/checkpoint.npz"), raise_the_version)
    with pytest.raises(FileFormatError, match="Upgrade"):
        fit()
