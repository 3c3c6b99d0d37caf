"""The ONNX file on its own: named inputs, intervals, and a feed that is watched."""

import re
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from support import ROOT, noise, patients, record, run, trained

import kfs
from kfs import KFSRegressor, Predictor
from kfs._core.errors import InputError

pytestmark = pytest.mark.usefixtures("workdir")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    patients(600, 0).to_csv(folder / "table.csv", index=False)
    trained(f"{folder / 'table.csv'} --target outcome -k 3 --cv 2", folder / "run")
    run(f"kfs-export {folder / 'run'} -o {folder / 'panel.onnx'}")
    return folder


def snippet(language, word):
    blocks = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/deploying.md").read_text(), re.S)
    return next(block for block in blocks if word in block)


def test_a_panel_with_text_takes_raw_columns_by_name(folder):
    new = patients(50, 1)
    new.loc[:2, "smoker"], new.loc[3, "age"] = ["", "pipe", " Yes"], np.nan
    session = onnxruntime.InferenceSession(folder / "panel.onnx")
    kinds = {each.name: (each.type, each.shape) for each in session.get_inputs()}
    assert kinds["smoker"] == ("tensor(string)", ["batch", 1])
    feed = {name: new[[name]].to_numpy(object if name == "smoker" else "f4") for name in kinds}
    label, probabilities, classes = session.run(None, feed)
    with pytest.warns(UserWarning, match="pipe"):
        expected = kfs.Study.load(folder / "run").estimator.predict_proba(new)
    np.testing.assert_allclose(probabilities, expected, atol=1e-5)
    assert list(classes) == ["ill", "well"] and list(label) == list(classes[expected.argmax(1)])

    run(f"kfs-export {folder / 'run'} -o matrix.onnx --inputs matrix")
    assert [each.name for each in onnxruntime.InferenceSession("matrix.onnx").get_inputs()] == [
        "features"
    ]
    for path in ("matrix.onnx", folder / "panel.onnx"):
        np.testing.assert_allclose(Predictor(path).predict_proba(new[2:]), expected[2:], atol=1e-5)


def test_in_an_array_of_numbers_a_category_is_its_code(folder):
    predictor = Predictor(folder / "panel.onnx")
    expected = predictor.predict_proba({"age": 60, "smoker": "yes", "crp": 2})
    np.testing.assert_allclose(predictor.predict_proba(np.array([[60, 2, 2.0]])), expected)


def test_numbers_stay_a_matrix_unless_named_inputs_are_asked_for():
    X = noise(80, 3).set_axis(["prediction", "prediction_", "b"], axis=1)
    model = KFSRegressor(3, model="linear").fit(X, X.sum(axis=1))
    for inputs, names in ((None, ["features"]), ("named", ["prediction__", "prediction_", "b"])):
        model.export("m.onnx", inputs=inputs)
        assert [each.name for each in onnxruntime.InferenceSession("m.onnx").get_inputs()] == names
        np.testing.assert_allclose(Predictor("m.onnx").predict(X), model.predict(X), atol=1e-5)


@pytest.mark.parametrize("has_gaps", [False, True])
def test_a_wide_panels_file_agrees_and_stays_small(has_gaps):
    X = noise(200, 300)
    y = X.iloc[:, :9].sum(axis=1)
    X = X.mask(X > 2) if has_gaps else X
    model = KFSRegressor(300, model="linear").fit(X, y)
    model.export("m.onnx")
    new = X.mask(X < -2)
    np.testing.assert_allclose(Predictor("m.onnx").predict(new), model.predict(new), atol=1e-4)
    assert Path("m.onnx").stat().st_size < 300 * 1000


def test_the_manuals_python_service_needs_no_kfs(folder):
    blocked = "import sys; sys.modules.update(dict.fromkeys(['kfs', 'tensorflow', 'pandas']))\n"
    code = blocked + snippet("python", "def predict")
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=folder, text=True)
    assert "'label': 'ill'" in printed


@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
def test_the_manuals_node_service(folder):
    install = ["npm", "install", "--ignore-scripts", "--fetch-retries=0", "onnxruntime-node"]
    Path("package.json").write_text("{}")
    if subprocess.run(install, capture_output=True, timeout=200).returncode:
        pytest.skip("npm can't fetch onnxruntime-node")
    shutil.copy(folder / "panel.onnx", ".")
    Path("serve.mjs").write_text(snippet("js", "onnxruntime-node"))
    assert "label: 'ill'" in subprocess.check_output(["node", "serve.mjs"], text=True)


def test_the_manuals_explanation_adds_up_to_the_prediction(folder):
    pytest.importorskip("shap")
    shutil.copy(folder / "panel.onnx", ".")
    patients(200, 1).assign(age=lambda t: t.age.where(t.index > 0)).to_csv("patients.csv")
    exec(snippet("python", "import shap"), names := {})
    chance = names["predictor"].predict_proba(names["rows"][:1])[0, 0]
    assert names["shares"].sum() + names["explainer"].expected_value == pytest.approx(
        chance, abs=1e-5
    )


@pytest.mark.parametrize(
    "change",
    [
        *({}, {"age": None}, {"age": 1e4}, {"age": np.inf}, {"age": "61"}, {"smoker": "YES"}),
        {"smoker": "pipe"},
        {"smoker": 1},
        {"age": None, "crp": np.nan},
        {"age": True},
    ],
)
def test_one_row_as_a_mapping_gets_the_checks_of_a_frame(folder, change):
    predictor, row = Predictor(folder / "panel.onnx"), {"age": 61, "smoker": "yes", "crp": 2.5}

    def outcome(rows):
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                return predictor.predict_proba(rows).tolist(), [str(w.message) for w in caught]
            except InputError as error:
                return str(error)

    assert outcome(row | change) == outcome(pd.DataFrame([row | change]))


@pytest.mark.parametrize("family", ["gaussian", "positive", "count"])
def test_intervals_cover_new_rows_alike_in_python_the_command_and_the_file(family):
    rng, X = np.random.default_rng(0), noise(3600, 3)
    mean = 2.5 + 0.6 * X.c1
    y = mean + 0.5 * rng.normal(size=3600)
    y = {"gaussian": y, "positive": np.exp(y), "count": rng.poisson(np.exp(mean))}[family]
    study = kfs.evaluate(KFSRegressor(1, model="linear", family=family), X[:600], y[:600])
    study.export("m.onnx", interval=0.9)
    lower, upper = ends = Predictor("m.onnx").predict_interval(X[600:]).T
    assert np.mean((lower <= y[600:]) & (y[600:] <= upper)) == pytest.approx(0.9, abs=0.03)
    feed = {"features": X[600:][["c1"]].to_numpy("f4")}
    own = onnxruntime.InferenceSession("m.onnx").run(["lower", "upper"], feed)
    np.testing.assert_allclose(np.hstack(own).T, ends, rtol=1e-4, atol=1e-5)
    X[600:].to_csv("new.csv", index=False)
    run("kfs-predict m.onnx new.csv --interval 0.9 -o out.csv")
    np.testing.assert_allclose(pd.read_csv("out.csv")[["lower", "upper"]].T, ends, atol=1e-4)
    assert "Give a share" in run("kfs-predict m.onnx new.csv --interval 90", 2).stderr


def test_an_interval_needs_numbers_and_held_out_rows(folder):
    assert (
        "model of numbers" in run(f"kfs-export {folder / 'run'} --interval 0.9 -o a.onnx", 2).stderr
    )
    X = noise(40, 2)
    with pytest.raises(InputError, match="held-out residuals"):
        KFSRegressor(1, model="linear").fit(X, X.sum(axis=1)).export("m.onnx", interval=0.9)


BROKEN = {
    "gaps": lambda t: {"age": t.age.where(t.index % 10 == 0)},
    "blank": lambda t: {"age": np.nan},
    "zeroed": lambda t: {"crp": 0.0},
    "stuck": lambda t: {"smoker": "no"},
    "cents": lambda t: {"crp": 100 * t.crp},
    "offset": lambda t: {"age": t.age + 10},
    "a tenth": lambda t: {"crp": t.crp / 10},
}


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_feed_is_found_without_labels(folder, fault):
    feed = patients(100, 1).drop(columns="outcome")
    feed.assign(**(change := BROKEN[fault](feed))).to_csv("feed.csv", index=False)
    printed = run(f"kfs-validate {folder / 'panel.onnx'} feed.csv -o out").stdout
    assert record("out")["conclusion"] == "shifted" and repr(*change) in printed
    assert [name for name, each in record("out")["shift"].items() if each["is_shifted"]] == [
        *change
    ]


def test_clean_feeds_are_stable(folder):
    predictor = Predictor(folder / "panel.onnx")
    feeds = (patients(30 + 10 * seed, seed).drop(columns="outcome") for seed in range(1, 41))
    assert sum(kfs.validate(predictor, feed).conclusion != "stable" for feed in feeds) <= 2
