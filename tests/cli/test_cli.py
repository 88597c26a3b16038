import subprocess
import sys
from pathlib import Path

import matplotlib.image
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from pl_qtsne import QuantumTSNE, datasets
from pl_qtsne.backends.config import shipped_configs

PENGUINS = Path(__file__).parents[3] / "shared/data/penguins/penguins.csv"


@pytest.fixture
def flowers():
    features, species = datasets.load("iris")
    frame = features.set_axis(["a", "b", "c", "d"], axis=1).assign(species=species)[::3]
    frame = frame.reset_index(drop=True)
    frame.loc[[1, 49], "c"] = np.nan
    frame.to_csv("flowers.csv", index=False)
    return frame


def points_in(folder):
    return pd.read_csv(f"{folder}/embedding.csv")


def test_embed_iris_writes_the_estimators_map(run, iris_model):
    assert "KL divergence 0.1" in run("embed iris --out out --seed 0")
    written = points_in("out")
    assert list(written) == ["x", "y", "species", "novelty"]
    np.testing.assert_allclose(written["novelty"], iris_model.novelty_, rtol=1e-12)
    np.testing.assert_allclose(written[["x", "y"]], iris_model.embedding_, rtol=1e-12)
    np.testing.assert_array_equal(
        QuantumTSNE.load("out/model.npz").embedding_, iris_model.embedding_
    )
    assert matplotlib.image.imread("out/map.png").std() > 0.01


@pytest.mark.skipif(not PENGUINS.exists(), reason="the penguins table is not part of the project")
def test_embed_penguins(run):
    Path("penguins.csv").write_bytes(PENGUINS.read_bytes())
    output = run("embed penguins.csv --label species --out all --steps 1")
    assert "can split the map: 'year'" in output
    output = run("embed penguins.csv --label species --exclude year --out out --seed 0")
    assert "year" not in output
    assert "(2 of 344, counting data rows from 1): 4, 272." in output
    written = points_in("out")
    assert list(written["species"]) == list(pd.read_csv(PENGUINS)["species"])
    mapped = written.dropna()
    assert cross_val_score(KNeighborsClassifier(), mapped[["x", "y"]], mapped.species).mean() > 0.95


def test_output_rows_stay_aligned_and_transform_matches_columns_by_name(run, flowers):
    output = run("embed flowers.csv --label species --out out --steps 5")
    assert "Columns used (4): 'a', 'b', 'c', 'd'." in output
    assert "from 1): 2, 50." in output
    first = points_in("out")
    assert list(first["x"].isna()) == list(flowers["c"].isna())

    shuffled = flowers[["d", "species", "b", "a", "c"]].assign(extra=3.5).rename(columns=str.upper)
    shuffled[::-1].to_csv("new.csv", index=False, sep=";")
    run("transform out/model.npz new.csv --out again")
    np.testing.assert_allclose(points_in("again")[["x", "y"]][::-1], first[["x", "y"]], atol=1e-12)


def test_transform_takes_other_names_only_when_told(run, flowers):
    run("embed flowers.csv --out out --steps 2")
    flowers.rename(columns={"a": "first"}).to_csv("new.csv", index=False)
    assert "no column is named 'a'" in run("transform out new.csv --out again", code=1)
    assert "takes 4 columns" in run("transform out new.csv --out again --columns b,c", code=1)
    assert "in that order" in run("transform out new.csv --out again --columns first,b,c,d")
    np.testing.assert_allclose(
        *(points_in(own)[["x", "y"]] for own in ("again", "out")), atol=1e-12
    )


@pytest.mark.filterwarnings("default::pl_qtsne.errors.OutOfRangeWarning")
def test_transform_scores_and_marks_strangers(run, flowers, iris_model, monkeypatch):
    saved = []
    monkeypatch.setattr("pl_qtsne.cli.jobs.save_figure", lambda figure, _: saved.append(figure))
    iris_model.save("model.npz")
    flowers.loc[7, ["a", "b", "c", "d"]] = 4.5, 4.3, 6.5, 0.2  # each within its column's range
    flowers.to_csv("new.csv", index=False)
    run("transform model.npz new.csv --label species --out new")
    written = points_in("new")
    assert list(written) == ["x", "y", "species", "novelty"]
    assert list(np.flatnonzero(written["novelty"] > 0.99)) == [7]
    assert list(written["novelty"].isna()) == list(flowers["c"].isna())
    np.testing.assert_allclose(saved[0].axes[0].lines[0].get_xydata(), written.loc[[7], ["x", "y"]])


def test_a_model_of_an_older_format_writes_no_novelty(run):
    Path("old.npz").write_bytes((Path(__file__).parents[1] / "io/model_v4.npz").read_bytes())
    model = QuantumTSNE.load("old.npz")
    names = getattr(model, "feature_names_in_", list("abcdefgh")[: model.n_features_in_])
    rows = [model._map.scaler.lowest, model._map.scaler.highest]
    pd.DataFrame(rows, columns=names).to_csv("new.csv", index=False)
    assert "gives no novelty" in run("transform old.npz new.csv --out new")
    assert list(points_in("new")) == ["x", "y"]


def test_the_printed_seed_repeats_the_run(run):
    seed = run("embed wine --out first --steps 2").split("--seed ")[1].split(".")[0]
    run(f"embed wine --out second --steps 2 --seed {seed}")
    pd.testing.assert_frame_equal(points_in("first"), points_in("second"))


@pytest.mark.filterwarnings("default::pl_qtsne.errors.ShotNoiseWarning")
def test_transform_with_few_shots_warns_and_follows_its_seed(run):
    run("embed iris --out out --steps 50 --seed 0")
    for folder, seed in [("a", 1), ("b", 1), ("c", 2)]:
        output = run(f"transform out iris --out {folder} --shots 16 --seed {seed}")
        assert "Warning: This model needs" in output
    assert points_in("a").equals(points_in("b"))
    assert not points_in("a").equals(points_in("c"))


@pytest.mark.parametrize(("dimensions", "names"), [(1, ["x"]), (3, ["x", "y", "z"])])
def test_other_dimensions_and_the_papers_model(run, flowers, dimensions, names):
    run(f"embed flowers.csv --out out --steps 2 --dimensions {dimensions} --paper --scale 10")
    assert (list(points_in("out")), len(points_in("out"))) == ([*names, "novelty"], len(flowers))
    model = QuantumTSNE.load("out/model.npz")
    assert (model.optimizer, model.scale, model.n_layers) == ("sam", 10, 4)


def test_labels_stay_text_in_the_csv(run, flowers):
    labels = ["=1+1", "@cmd", "-2.5", "a;=2", "007"] * 10
    flowers.assign(x=labels).to_csv("odd.csv", index=False)
    run("embed odd.csv --label x --out out --steps 1")
    written = pd.read_csv("out/embedding.csv", dtype=str)
    assert list(written["x_label"][:5]) == ["'=1+1", "'@cmd", "-2.5", "a;=2", "007"]
    assert '"a;=2"' in Path("out/embedding.csv").read_text()


def test_an_earlier_result_is_replaced_only_when_asked(run):
    run("embed iris --out out --steps 1")
    earlier = {file: file.read_bytes() for file in Path("out").iterdir()}
    assert "--overwrite" in run("embed iris --out out --steps 2", code=1)
    assert "--overwrite" in run("transform out iris --out out", code=1)
    run("embed iris --out out --perplexity 500 --overwrite", code=1)
    assert {file: file.read_bytes() for file in Path("out").iterdir()} == earlier
    run("embed iris --out out --steps 2 --overwrite")
    assert all(file.read_bytes() != content for file, content in earlier.items() if content)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("embed irys --out out", "neither a file nor a built-in data set"),
        ("embed iris --out flowers.csv/out", "must be a folder"),
        ("embed iris --out out --label kind", "no column is named 'kind'"),
        ("embed iris --out out --device defualt.qubit", "Did you mean 'default.qubit'"),
        ("embed iris --out out --device qiskit.remote", "nothing was sent"),
        ("embed iris --out out --qubits 7000", "n_qubits must be"),
        ("embed flowers.csv --out out --separator ab", "one character"),
        ("transform none.npz iris --out out", "none.npz: No such file"),
        ("transform flowers.csv iris --out out", "is not a pl_qtsne model"),
    ],
)
def test_a_mistake_gets_one_sentence_and_writes_nothing(run, flowers, command, message):
    last_line = run(command, code=1).splitlines()[-1]
    assert last_line.startswith("Error: ")
    assert message in last_line
    assert not Path("out").exists()


def test_a_model_too_wide_to_simulate_leaves_no_result(run):
    assert "fewer qubits" in run("embed iris --out out --qubits 70 --layers 40", code=1)
    assert {file.name for file in Path().glob("out/*")} <= {"journal.log", ".lock"}


@pytest.mark.parametrize("arguments", [["--help"], ["embed", "--help"]])
def test_help_imports_nothing_heavy(arguments):
    command = [sys.executable, "-X", "importtime", "-c", "from pl_qtsne.cli.app import app; app()"]
    result = subprocess.run([*command, *arguments], capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "pennylane", "qiskit", "numba", "numpy"}


def test_every_config_and_plugin_is_listed(run):
    first_words = {line.split()[0] for line in run("devices").split("\n") if line.strip()}
    assert {*shipped_configs(), "qtsne.qubit", "qtsne.qiskit", "default.qubit"} <= first_words
