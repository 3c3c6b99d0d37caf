"""Write models/format<N>: one of everything that users store. Never rebuild a released one."""

import os
import pickle
import shutil
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd
from common import ROOT, measure
from sklearn.datasets import load_digits

import kfs
from kfs._store.ownership import FEATURES, MODEL, PANELS, RESULT
from kfs._store.run_folder import FORMAT
from kfs.keras import Frobenius, L21m2, ProximalAdam


def finished_run() -> None:
    load_digits(as_frame=True).data.head(5).astype(int).to_csv("sample.csv", index=False)
    measure(["kfs-train", "--example", "digits", "-k", 20, "--hidden", 32, "-o", "run"])
    measure(["kfs-export", "run", "-o", "digits.onnx"])
    measure(["kfs-predict", "digits.onnx", "sample.csv", "-o", "predictions.csv"])
    shutil.rmtree("run/checkpoints")
    shutil.rmtree("run/figures")
    for path in Path("run").iterdir():
        if path.name not in (RESULT, FEATURES, MODEL, PANELS):
            path.unlink()


def made_up_table() -> pd.DataFrame:
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(60, 4)).round(3), columns=list("abcd"))
    table["site"] = rng.choice(["north", "south", "west"], 60)
    table["amount"] = (2 * table.a - table.c + 2 * (table.site == "north")).round(3)
    table["label"] = np.where(table.amount > 0.5, "sick", "well")
    table.loc[::9, "c"] = np.nan
    table.to_csv("table.csv", index=False)
    return table


def half_done_run() -> None:
    flags = ["--target", "label", "--drop", "amount", "-k", 2, "--cv", 2]
    measure(["kfs-train", "table.csv", *flags, "-o", "half-done"])
    (first_fold,) = Path("half-done/checkpoints").glob("fold1*")
    measure(["kfs-export", "half-done", "-o", "named.onnx", "--inputs", "named"])
    measure(["kfs-predict", "named.onnx", "table.csv", "-o", "named-predictions.csv"])
    shutil.rmtree("half-done/figures")
    for path in Path("half-done").rglob("*.*"):
        if path != first_fold and path.name != "run.json":
            path.unlink()


def estimators(table: pd.DataFrame) -> None:
    """Each is stored with its rows, and with what it made of them."""
    X, numbers = table.iloc[:, :5], table[list("abd")]
    small: dict[str, Any] = {"hidden_layer_sizes": 4, "random_state": 0}
    outcome = np.c_[table.b > -1, np.exp(-table.amount)]
    grades = pd.qcut(table.amount, 4, labels=False)
    stable = kfs.StabilitySelector(kfs.KFSRegressor(2, **small), n_resamples=3, random_state=0)
    cases: list[tuple[Any, pd.DataFrame, Any, str]] = [
        (kfs.KFSClassifier(3, **small), X, table.label, "predict_proba"),
        (kfs.KFSClassifier(2, **small), X, table[["a", "b"]] > 0, "predict"),
        (kfs.KFSRegressor(cv=2, **small), X, table.amount, "predict"),
        (kfs.KFSRegressor(2, family="positive", **small), X, np.exp(table.amount), "predict"),
        (kfs.KFSClassifier(2, family="ordered", **small), X, grades, "predict_proba"),
        (kfs.KFSClassifier(3, model="linear", random_state=0), X, table.label, "predict_proba"),
        (kfs.KFSSurvival(2, **small), X, outcome, "predict"),
        (kfs.OrthogonalSelector(2), numbers, table.label, "transform"),
        (stable, numbers, table.amount, "transform"),
        (kfs.UnsupervisedSelector(2, random_state=0), numbers, None, "transform"),
    ]
    stored = []
    for estimator, rows, y, method in cases:
        outputs = getattr(estimator.fit(rows, y), method)(rows)
        stored.append((estimator, list(rows), method, outputs))
    Path("estimators.pickle").write_bytes(pickle.dumps(stored))


def keras_model(table: pd.DataFrame) -> None:
    keras.utils.set_random_seed(0)
    penalty = L21m2(0.3, feature_groups={"pair": [1, 2]})
    hidden = keras.layers.Dense(4, "relu", kernel_regularizer=penalty)
    head = keras.layers.Dense(1, kernel_regularizer=Frobenius(1e-3))
    model, X = keras.Sequential([keras.Input((3,)), hidden, head]), table[list("abd")].to_numpy()
    model.compile(ProximalAdam(0.05), "mse")
    model.fit(X, table.amount, epochs=50, verbose=0)
    model.save("own.keras")
    np.savetxt("own-predictions.csv", model(X), "%.6f")


if __name__ == "__main__":
    folder = ROOT / "models" / f"format{FORMAT}"
    if folder.exists():
        raise SystemExit(f"{folder} exists. It is a fixture: raise the format, or remove it first.")
    folder.mkdir(parents=True)
    os.chdir(folder)
    finished_run()
    table = made_up_table()
    half_done_run()
    estimators(table)
    keras_model(table)
