import json
import os
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import pennylane as qp
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_iris

from pl_qtsne import QuantumTSNE, States, datasets, storage
from pl_qtsne.errors import FileFormatError, InputError, OutOfRangeWarning, TooLargeError
from pl_qtsne.states.exact import amplitudes_of

FRAME = load_iris(as_frame=True).data[::4]


def own_layer(weights, wires):
    qp.QubitUnitary(qp.matrix(qp.IsingXY(0.3, [0, 1])), wires=[0, 2])
    for k in wires:
        qp.CRX(2 * weights[k, 0] + weights[k, 1], wires=[k, (k + 1) % len(wires)])


def curved(x, wires):
    qp.AngleEmbedding(torch.arctan(x), wires)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.npz"
    QuantumTSNE(max_iter=2, n_layers=1, random_state=0).fit(FRAME).save(path)
    return path


def rewritten(source, target, change):
    arrays = dict(np.load(source, allow_pickle=False))
    header = json.loads(arrays["header"].item())
    change(header, arrays)
    np.savez(target, **arrays | {"header": json.dumps(header)})
    return target


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"n_layers": np.int64(4), "scale": 10, "reupload": False, "train_inputs": False},
        {"n_qubits": 3, "n_components": 3, "scale_columns": False, "train_shots": 256},
        {"n_qubits": 2, "train_circuit": False},
        {"head": "shallow", "keep_rows": True, "n_qubits": 3},
        {"n_qubits": 6, "device": "lightning.qubit", "n_layers": 1},
        {"ansatz": qp.StronglyEntanglingLayers, "encoding": qp.IQPEmbedding},
        {"ansatz": qp.SimplifiedTwoDesign, "encoding": partial(qp.AngleEmbedding, rotation="Y")},
        {"ansatz": partial(qp.BasicEntanglerLayers, rotation=qp.RY)},
        {"ansatz": own_layer, "weight_shape": (4, 2)},
        {"observables": [qp.Z(0) @ qp.X(3) - 1, qp.Hermitian(np.diag([1.0, 3]), 1), qp.Y(2)]},
    ],
)
def test_a_loaded_model_is_the_saved_one(tmp_path, settings):
    model = QuantumTSNE(max_iter=3, random_state=0, **settings).fit(FRAME)
    model.save(tmp_path / "first")
    QuantumTSNE.load(tmp_path / "first").save(tmp_path / "second")
    loaded = QuantumTSNE.load(tmp_path / "second")
    new_rows = FRAME * 1.02
    np.testing.assert_array_equal(loaded.transform(new_rows), model.transform(new_rows))
    np.testing.assert_array_equal(loaded.novelty(new_rows), model.novelty(new_rows))
    np.testing.assert_array_equal(loaded.novelty_, model.novelty_)
    np.testing.assert_allclose(loaded.qnode_(), model.qnode_(), atol=1e-12)
    for name in ("embedding_", "history_", "kl_divergence_", "shots_needed_", "feature_names_in_"):
        np.testing.assert_array_equal(getattr(loaded, name), getattr(model, name))
    np.testing.assert_allclose(loaded.fit_transform(FRAME), model.embedding_, atol=1e-6)


def test_settings_changed_after_the_fit_do_not_change_the_stored_map(tmp_path):
    model = QuantumTSNE(max_iter=2).fit(FRAME).set_params(n_layers=2, n_components=3)
    model.save(tmp_path / "model.npz")
    loaded = QuantumTSNE.load(tmp_path / "model.npz")
    assert loaded.get_params() == model.get_params()
    np.testing.assert_array_equal(loaded.transform(FRAME), model.transform(FRAME))


def test_a_function_that_cannot_be_stored_is_asked_for_and_checked(tmp_path):
    path = tmp_path / "model.npz"
    model = QuantumTSNE(encoding=curved, max_iter=2).fit(FRAME)
    model.save(path)
    with pytest.raises(FileFormatError, match=r"load\(path, encoding=curved\)"):
        QuantumTSNE.load(path)
    with pytest.raises(FileFormatError, match="another circuit"):
        QuantumTSNE.load(path, encoding=qp.AngleEmbedding)
    loaded = QuantumTSNE.load(path, encoding=curved)
    np.testing.assert_array_equal(loaded.transform(FRAME), model.transform(FRAME))


def test_version_1_still_opens():
    model = QuantumTSNE.load(Path(__file__).with_name("model_v1.npz"))
    assert model.kl_divergence_ == pytest.approx(0.1483892)
    np.testing.assert_allclose(
        model.transform(load_iris(as_frame=True).data), model.embedding_, atol=1e-10
    )


def test_version_2_still_opens():
    model = QuantumTSNE.load(Path(__file__).with_name("model_v2.npz"))
    states = datasets.ising_chain(4, np.linspace(0.2, 2, 20))[0]
    assert list(model.wire_order_) == [1, 0, 3, 2]
    np.testing.assert_allclose(model.transform(states), model.embedding_, atol=1e-8)
    assert model.loss_landscape(states, resolution=2).kl.min() > model.kl_divergence_


def test_version_3_still_opens():
    """A warm start on every fourth wine, which rebuilds new rows from those."""
    model = QuantumTSNE.load(Path(__file__).with_name("model_v3.npz")).set_params(shots=None)
    expected = [[3.82874216, -4.53883835], [3.33351066, -4.02925413]]
    np.testing.assert_allclose(model.transform(datasets.load("wine")[0][1:3]), expected, atol=1e-6)
    assert model.strategy_ == "warm" and model.keep_rows
    assert (model.embedding_std_.shape, model.similarity_.shape) == ((45, 2), (13, 13))


@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_older_versions_say_how_to_get_a_novelty(version, tmp_path):
    QuantumTSNE.load(Path(__file__).with_name(f"model_v{version}.npz")).save(tmp_path / "again")
    model = QuantumTSNE.load(tmp_path / "again")
    assert model.novelty_ is None and model.decoder_ is None
    with pytest.raises(InputError, match="Fit it again on its training data"):
        model.novelty(FRAME)


def test_an_older_version_still_names_rows_out_of_range():
    model = QuantumTSNE.load(Path(__file__).with_name("model_v1.npz"))
    with pytest.warns(OutOfRangeWarning, match=r"1 of 3 rows .* positions 1\."):
        assert model.place(FRAME[:3].mul([1, 9, 1], axis=0)).novelty is None


def test_version_5_still_opens():
    """A fit of 60 steps and one layer with a decoder, on the 40 states below."""
    model = QuantumTSNE.load(Path(__file__).with_name("model_v5.npz"))
    states = datasets.ising_chain(5, np.linspace(0.2, 2, 40))[0]
    np.testing.assert_allclose(model.transform(states), model.embedding_, atol=1e-8)
    decoded = amplitudes_of(model.inverse_transform(model.embedding_).preparations())
    assert np.abs(np.vecdot(decoded, states.vectors)).min() ** 2 > 0.995
    assert model.novelty(States.from_vectors(np.eye(32)[[10, 21]])).min() > 0.99


@pytest.mark.parametrize("name", ["novelty.centres", "novelty.reference", "decoder.last"])
@pytest.mark.parametrize("damage", [lambda a: a[..., 1:].T, lambda a: a * np.nan])
def test_a_damaged_novelty_or_decoder_is_refused(name, damage, tmp_path):
    def change(_, arrays):
        arrays[name] = damage(arrays[name])

    path = rewritten(Path(__file__).with_name("model_v5.npz"), tmp_path / "bad.npz", change)
    with pytest.raises(FileFormatError, match="damaged"):
        QuantumTSNE.load(path)


def test_version_4_still_opens():
    """A default fit of 30 steps and one layer on every fourth wine."""
    model = QuantumTSNE.load(Path(__file__).with_name("model_v4.npz"))
    np.testing.assert_allclose(
        model.transform(datasets.load("wine")[0][1:3]),
        [[3.84391037, -0.30056359], [4.67757242, 0.7718388]],
        atol=1e-6,
    )
    assert not model.keep_rows


def test_a_model_of_an_earlier_version_can_be_saved_again(tmp_path):
    rows, model = (
        datasets.load("wine")[0],
        QuantumTSNE.load(Path(__file__).with_name("model_v3.npz")),
    )
    model.set_params(shots=None).save(tmp_path / "model.npz")
    again = QuantumTSNE.load(tmp_path / "model.npz")
    np.testing.assert_array_equal(again.transform(rows[1:3]), model.transform(rows[1:3]))


@pytest.mark.filterwarnings("ignore::pl_qtsne.errors.OutlierWarning")
@pytest.mark.parametrize("n_columns", [3, 12])
@pytest.mark.parametrize("keep_rows", [False, True])
def test_only_keep_rows_puts_a_cell_of_the_data_into_the_file(n_columns, keep_rows, tmp_path):
    rows = np.random.default_rng(0).normal(50, 7, (60, n_columns))
    rows[4] *= 100
    QuantumTSNE(max_iter=3, keep_rows=keep_rows).fit(rows).save(tmp_path / "model.npz")
    arrays = [a for a in np.load(tmp_path / "model.npz").values() if a.dtype.kind == "f"]
    stored = np.concatenate([array.ravel() for array in arrays])
    assert np.isin(rows, stored).all() == np.isin(rows, stored).any() == keep_rows
    assert (stored[np.isfinite(stored)].max() > 1000) == keep_rows  # nor a trace of the wild row


def test_a_loaded_model_never_points_at_a_paid_device(saved, tmp_path):
    model = QuantumTSNE.load(saved).set_params(device="qiskit.remote", assume_local=True)
    model.save(tmp_path / "own.npz")
    edited = rewritten(
        saved, tmp_path / "edited.npz", lambda h, _: h["settings"].update(device="qiskit.remote")
    )
    for path in (tmp_path / "own.npz", edited):
        loaded = QuantumTSNE.load(path)
        assert (loaded.device, loaded.assume_local) == ("qtsne.qubit", False)


def test_a_failed_save_keeps_the_earlier_file(saved, tmp_path, monkeypatch):
    def disk_full(_):
        raise OSError("no space")

    path = tmp_path / "model.npz"
    path.write_bytes(b"earlier")
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="no space"):
        QuantumTSNE.load(saved).save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"earlier"]


@given(st.floats(0, 1, exclude_max=True), st.booleans())
def test_a_cut_or_flipped_file_is_refused_or_unharmed(saved, place, cut):
    raw = bytearray(saved.read_bytes())
    position = int(place * len(raw))
    raw[position] ^= 0x55
    damaged = saved.with_name("damaged.npz")
    damaged.write_bytes(raw[:position] if cut else raw)
    try:
        points = QuantumTSNE.load(damaged).transform(FRAME)
    except (FileFormatError, TooLargeError) as error:
        assert "damaged.npz" in str(error)
    else:
        np.testing.assert_array_equal(points, QuantumTSNE.load(saved).transform(FRAME))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda h, a: h.update(format_version=99), "version 99.*Upgrade"),
        (lambda h, a: h.update(format="other"), "not a pl_qtsne model"),
        (lambda h, a: h.pop("trained"), "damaged"),
        (lambda h, a: h["ansatz"]["gates"][0].update(name="device"), "'device' is no gate"),
        (lambda h, a: h["ansatz"]["gates"][0].update(wires=[9]), "damaged"),
        (lambda h, a: h["ansatz"]["gates"][0].update(wires=[0, 1]), "damaged"),
        (lambda h, a: a.pop("module.head"), "damaged"),
        (lambda h, a: a.pop("embedding"), "'embedding' is missing"),
        (lambda h, a: a["module.head"].fill(np.nan), "not finite"),
        (lambda h, a: a["scaler.unit"].fill(0), "damaged"),
        (lambda h, a: a.update({"scaler.lowest": np.zeros(1)}), "do not fit together"),
        (lambda h, a: a.update({"history": np.array([print])}), "damaged"),
    ],
)
def test_an_inconsistent_file_is_refused(saved, tmp_path, change, message):
    with pytest.raises(FileFormatError, match=message):
        QuantumTSNE.load(rewritten(saved, tmp_path / "changed.npz", change))


def test_a_file_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "MAX_ARCHIVE_BYTES", 10**6)
    with zipfile.ZipFile(tmp_path / "big.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.npy", bytes(2 * 10**6))
    with pytest.raises(TooLargeError, match="unpacks to"):
        QuantumTSNE.load(tmp_path / "big.npz")
