"""From a table to a run folder, an ONNX file and predictions."""

import csv
import io
import json
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat
from support import (
    bare_session,
    noise,
    planted,
    planted_classes,
    record,
    run,
    save_table,
    start,
    trained,
)

from kfs import KFSClassifier, Predictor
from kfs.keras import L21m2, ProximalAdam


def test_the_main_job(workdir):
    X, y = planted_classes()
    X.iloc[::9, 4] = np.nan
    process = start(f"kfs-train {save_table(X, y)} --target label -k 3 --seed 4 --quiet -o run")
    stdout, stderr = process.communicate()
    assert (process.returncode, stderr) == (0, "")
    assert "c1, c4, c7" in stdout
    result = record()
    assert (result["format"], result["n_samples"], result["n_features"]) == (4, 300, 12)
    assert result["score"]["mean"] == pytest.approx(np.mean(result["score"]["folds"]))
    assert result["score"]["mean"] > 0.88
    assert list(pd.read_csv("run/features.csv").feature) == result["selected"]

    run("kfs-export run -o panel.onnx")
    outputs, metadata = bare_session("panel.onnx")
    from_keras = keras.saving.load_model("run/model.keras")(X[metadata["kfs.features"]].to_numpy())
    np.testing.assert_allclose(outputs(X)["probabilities"], from_keras, atol=1e-5)
    estimator = KFSClassifier(3, random_state=4).fit(X, y)
    np.testing.assert_allclose(estimator.predict_proba(X), from_keras, atol=1e-3)

    X[["c7", "c1", "c4"]].to_csv("new.csv", index=False)
    run("kfs-predict panel.onnx new.csv -o predictions.csv")
    assert list(pd.read_csv("predictions.csv").prediction) == list(outputs(X)["label"])

    run("kfs-export run -k 2 -o two.onnx")
    assert Predictor("two.onnx").features == ["c1", "c4"]
    assert (Predictor("two.onnx").predict(X) == y).mean() > 0.8
    assert "It has 1, 2, 3" in run("kfs-export run -k 7 -o seven.onnx", 2).stderr


def test_auto_is_nested_and_agrees_with_the_estimator(workdir):
    X, y = planted_classes(200, 8)
    savemat("table.mat", {"X": X.to_numpy(), "Y": (y == "sick").to_numpy(int)[:, None]})
    run("kfs-train table.mat --cv 3")
    (folder,) = Path("runs").iterdir()
    estimator = KFSClassifier(cv=3, random_state=0).fit(X.to_numpy(), y == "sick")
    assert set(record(folder)["selected"]) == set(estimator.get_feature_names_out())


def test_several_targets(workdir):
    X = noise(200, 8)
    X.assign(a=X.c1 + X.c2, b=X.c5 + X.c1, p=(X.c1 > 0) * 1, q=(X.c6 > 0) * 1).to_csv(
        "t.csv", index=False
    )
    numbers = trained("t.csv --target a,b --drop p,q -k 3 --cv 2", "numbers")
    labels = trained("t.csv --target p,q --drop a,b -k 2 --cv 2", "labels")
    assert (set(numbers["selected"]), numbers["task"]) == ({"c1", "c2", "c5"}, "regression")
    assert (set(labels["selected"]), labels["task"]) == ({"c1", "c6"}, "multilabel")
    assert min(numbers["score"]["mean"], labels["score"]["mean"]) > 0.95


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.text += data


def test_users_text_stays_text(workdir):
    X, number = planted()
    names = {"c1": "<script>alert(1)</script>", "c4": "=1+1", "c7": "$\\oops$ [/b]"}
    labels = np.select([number < -2, number < 0, number < 2], ["NA", "007", "猫"], "<b>")
    save_table(X.rename(columns=names), labels)
    assert (
        names["c7"]
        in run("kfs-train table.csv --target label --categorical label -k 3 --cv 2 -o run").stdout
    )
    page = Page("run/report.html")
    assert not {"script", "b>", "link"} & set(page.tags)
    assert page.tags.count("svg") == 9
    assert all(link.startswith(("#", "data:")) for link in page.links)
    assert all(text in page.text for text in (*names.values(), "猫", "<b>", "seed 0"))
    assert "'=1+1" in list(pd.read_csv("run/features.csv").feature)
    run("kfs-export run -o panel.onnx")
    rows = csv.DictReader(io.StringIO(run("kfs-predict panel.onnx table.csv").stdout))
    assert {row["prediction"] for row in rows} == {"NA", "007", "猫", "<b>"}


def test_mistakes_exit_with_2_before_tensorflow_loads(workdir):
    X, y = planted_classes(40)
    save_table(X, y)
    save_table(X, "same", "one.csv")
    save_table(X, ["odd", *["even"] * 39], "rare.csv")
    np.savez("whole.npz", X=X, y=y == "sick")
    Path("cut.npz").write_bytes(Path("whole.npz").read_bytes()[:500])
    Path("broken.keras").write_text("not a model")
    Path("mine").mkdir()
    Path("mine/notes.txt").write_text("precious")
    cases = {
        "train absent.csv --target label": "absent.csv",
        "train cut.npz": "cut.npz",
        "train table.csv --target lable": "'label'",
        "train table.csv --target label -k 13": "select 13 columns: 12 vary",
        "train table.csv --target label -k 0": "select 0 columns: 12 vary",
        "train table.csv --target label -k 2 --compare": "Leave out -k",
        "train table.csv --target label --metric r3": "Unknown metric",
        "train table.csv --target label --keep c99": "'c99'",
        "train table.csv --target label -o mine": "isn't empty",
        "train one.csv --target label": "'same'",
        "train rare.csv --target label": "'odd' has only 1",
        "export broken.keras": "not a .keras file",
        "export mine": "isn't a finished run",
    }
    script = f"""
import json, sys
from click.testing import CliRunner
from kfs._cli import export, train
for line in {list(cases)}:
    name, _, arguments = line.partition(" ")
    result = CliRunner().invoke(globals()[name].main, arguments)
    print(json.dumps([result.exit_code, result.stderr]))
assert "tensorflow" not in sys.modules
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    for words, line in zip(cases.values(), output.splitlines(), strict=True):
        status, message = json.loads(line)
        assert status == 2
        assert words in message
    assert not list(workdir.rglob("*.onnx"))
    assert [path.name for path in Path("mine").iterdir()] == ["notes.txt"]


def test_a_users_own_keras_file_exports_from_the_command_line(workdir):
    X, y = planted()
    keras.utils.set_random_seed(0)
    dense = keras.layers.Dense(1, kernel_regularizer=L21m2(0.2))
    model = keras.Sequential([keras.Input((12,)), dense])
    model.compile(ProximalAdam(0.05), "mse")
    for _ in range(150):
        model.train_on_batch(X.to_numpy(), y.to_numpy())
    model.save("mine.keras")
    Path("names.txt").write_text("\n".join(X.columns))
    assert "3 of 12" in run("kfs-export mine.keras --feature-names names.txt").stdout
    np.testing.assert_allclose(
        bare_session("mine.onnx")[0](X)["output"], model(X.values), atol=1e-5
    )
