"""`select` on each shape of model, on real tables and against peers; the C header's cost.

python tools/bench_keras.py shapes
python tools/bench_keras.py arena ARENA
python tools/bench_keras.py live ARENA
python tools/bench_keras.py weights
python tools/bench_keras.py permutation DATA
python tools/bench_keras.py time DATA
python tools/bench_keras.py header DATA
"""

import argparse
import ctypes
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from common import arrays, on_all_cores, print_header, print_row, seconds  # isort: skip

import keras
import numpy as np
import onnxruntime
import tensorflow as tf
from arena_peers import filling
from bench_ablation import select as path_columns
from bench_arena import has_classes, splits, tables, verdicts
from keras_shapes import SHAPES, part
from scipy.stats import sem
from sklearn.impute import SimpleImputer
from sklearn.metrics import balanced_accuracy_score, precision_score, r2_score, recall_score
from sklearn.model_selection import KFold, StratifiedKFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from kfs import KFSClassifier, KFSRegressor
from kfs.keras import Frobenius, L21m2, LiveInputs, export, select

SIZES = {"USPS": 25, "Isolet": 50, "MNIST": 50, "COIL20": 10, "madelon": 5}
ARENA_SIZE = 10
ARENA_TABLES = (
    *("alon-colon", "metab-gastric", "metab-plasma-sex", "mice-protein", "microbiome-cirrhosis"),
    *("sorlie-breast", "aquatic-toxicity", "communities-crime", "permeability", "tecator-fat"),
    *("lsvt-voice", "optdigits", "cell-segmentation", "musk", "spambase", "wdbc"),
)
MOST_ROWS, STEPS, REPEATS = 10_000, 2000, 5  # scikit-learn shuffles a column 5 times too
ROWS_IN_C = """
#include "panel.h"
void predict_rows(const float *rows, float *outputs, int n_rows) {
    for (int row = 0; row < n_rows; row++)
        panel_predict(rows + row * PANEL_N_INPUTS, outputs + row * PANEL_N_OUTPUTS);
}
"""


def timed(work: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    start = time.process_time()
    return work(*arguments, **options), time.process_time() - start


def fit(model: keras.Model, X: Any, y: Any, steps: int) -> keras.Model:
    batches = tf.data.Dataset.from_tensor_slices((tuple(X) if isinstance(X, list) else X, y))
    batches = batches.cache().shuffle(MOST_ROWS, seed=0).repeat().batch(128)
    model.fit(batches, steps_per_epoch=steps, shuffle=False, verbose=0)
    return model


def shapes(seeds: int) -> None:
    print_header("Model", "Found", "R² on new rows", "Parameters", "Seconds", "ONNX differs by")
    for name, build in SHAPES.items():
        results = []
        for seed in range(seeds):
            keras.utils.clear_session()
            keras.utils.set_random_seed(seed)
            model, X, y, planted = build(np.random.default_rng(seed), 2000)
            (X, y), (new_X, new_y) = (
                keras.tree.map_structure(lambda values, rows=rows: values[rows], (X, y))
                for rows in (slice(1000), slice(1000, None))
            )
            (compact, kept), spent = timed(select, fit(model, X, y, 160), X, y, 3, verbose=0)
            guess = compact.predict_on_batch(part(new_X, kept))
            pairs = zip(*map(keras.tree.flatten, (new_y, guess)), strict=True)
            score = np.mean([r2_score(a.ravel(), b.ravel()) for a, b in pairs])
            results.append((kept.tolist() == planted, score, spent))
        with tempfile.TemporaryDirectory() as folder:
            difference = export(compact, Path(folder, "m.onnx")).difference
        found, score, spent = np.mean(results, axis=0)
        sizes = f"{model.count_params():,} → {compact.count_params():,}"
        share = f"{round(found * seeds)} of {seeds}"
        print_row([name, share, f"{score:.2f}", sizes, f"{spent:.1f}", f"{difference:.0e}"])


def live_columns(X: np.ndarray, y: np.ndarray, alpha: float) -> tuple[np.ndarray, int]:
    """Return the columns that plain `fit` keeps, and their count's largest rise in an epoch."""
    keras.utils.clear_session()
    keras.utils.set_random_seed(0)
    first = keras.layers.Dense(64, "relu", kernel_regularizer=L21m2(alpha))
    head = (y.max() + 1, "softmax") if has_classes(y) else (1,)
    last = keras.layers.Dense(*head, kernel_regularizer=Frobenius(1e-3))
    model = keras.Sequential([keras.Input(X.shape[1:]), first, last])
    model.compile(
        keras.optimizers.Adam(0.003), "sparse_categorical_crossentropy" if has_classes(y) else "mse"
    )
    y = y if has_classes(y) else (y - y.mean()) / y.std()
    history = model.fit(
        X, y, batch_size=64, epochs=30, callbacks=[LiveInputs(ARENA_SIZE)], verbose=0
    )
    return np.flatnonzero(first.kernel.numpy().any(axis=1)), np.diff(
        history.history["live_inputs"]
    ).max()


def live_scores(
    X: np.ndarray, y: np.ndarray, seed: int, alphas: list[float]
) -> tuple[np.ndarray, int]:
    """Return the judges' scores for the estimators and for each α, and the largest rise."""
    folds, answers, rises = splits(y, 5, seed)[: 3 if len(y) <= 500 else 1], [], list[int]()
    for train, test in folds:
        scaled = make_pipeline(filling(), StandardScaler()).fit_transform(X[train])
        panels = [path_columns(X[train], y[train], [ARENA_SIZE])[ARENA_SIZE]]
        for alpha in alphas:
            kept, rise = live_columns(scaled.astype("f4"), y[train], alpha)
            panels, rises = [*panels, kept], [*rises, rise]
        answers.append([verdicts(X[train][:, at], y[train], X[test][:, at]) for at in panels])
    truth = np.concatenate([y[test] for _, test in folds])
    metric = partial(balanced_accuracy_score if has_classes(y) else r2_score, truth)
    return 100 * np.apply_along_axis(metric, 2, np.dstack(answers)).clip(0).mean(axis=1), max(rises)


def live(folder: Path, seed: int, alphas: list[float]) -> None:
    """Have the arena's judges score the columns of `LiveInputs` and of the estimators."""
    rows, rises = [], []
    print_header("Table", "The estimators", *(f"α = {alpha:g}" for alpha in alphas))
    cases = {name: (X, y, seed, alphas) for name, _, X, y in tables(folder)}
    for name, (scores, rise) in zip(cases, on_all_cores(live_scores, cases.values()), strict=True):
        rows.append(scores)
        rises.append(rise)
        print_row([name, *(f"{each:.1f}" for each in scores)])
    leads = (np.array(rows)[:, 1:] - np.array(rows)[:, :1]).T
    print_row(
        ["Mean", f"{np.mean(rows, 0)[0]:.1f}", *(f"{d.mean():+.1f} ± {sem(d):.1f}" for d in leads)]
    )
    print(f"\nThe count rose by at most {max(rises)} in an epoch.")


def two_layers(n_columns: int, y: np.ndarray) -> keras.Model:
    last = keras.layers.Dense(y.max() + 1, "softmax") if has_classes(y) else keras.layers.Dense(1)
    hidden = [keras.layers.Dense(width, "relu") for width in (64, 32)]
    model = keras.Sequential([keras.Input((n_columns,)), *hidden, last])
    loss = "sparse_categorical_crossentropy" if has_classes(y) else "mse"
    model.compile("adam", loss, steps_per_execution=100)
    return model


def stopped_early(X: np.ndarray, y: np.ndarray, seed: int) -> keras.Model:
    X, held_X, y, held_y = train_test_split(X, y, test_size=0.2, random_state=seed)
    model = two_layers(X.shape[1], y)
    loss = keras.losses.get(model.loss)
    held_loss = tf.function(lambda: tf.reduce_mean(loss(held_y[:, None], model(held_X))))
    # As `validation_data` would, whose new iterators take longer than these epochs.
    scoring = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda _, logs: logs.update(val_loss=float(held_loss()))
    )
    stopping = keras.callbacks.EarlyStopping(patience=10, restore_best_weights=True)
    batches = tf.data.Dataset.from_tensor_slices((X, y)).shuffle(len(X)).batch(32)
    model.compile("adam", model.loss, steps_per_execution=len(batches))
    options = {"steps_per_epoch": len(batches), "shuffle": False, "verbose": 0}
    model.fit(batches.repeat(), epochs=200, callbacks=[scoring, stopping], **options)
    return model


def arena_folds(X: np.ndarray, y: np.ndarray, seed: int) -> Iterator[tuple[np.ndarray, ...]]:
    """Filled and standardised. Of four folds, as many as give 150 test rows."""
    folds = (StratifiedKFold if has_classes(y) else KFold)(4, shuffle=True, random_state=seed)
    for train, test in islice(folds.split(X, y), -(-600 // len(y))):
        scaling = make_pipeline(SimpleImputer(strategy="median"), StandardScaler()).fit(X[train])
        target = y if has_classes(y) else (y - y[train].mean()) / y[train].std()
        rows = (scaling.transform(X[each]).astype("f4") for each in (train, test))
        yield *rows, target[train], target[test]


def points(y: np.ndarray, predicted: np.ndarray) -> float:
    return 100 * (balanced_accuracy_score if has_classes(y) else r2_score)(y, predicted)


def arena_fold(X: np.ndarray, new_X: np.ndarray, y: np.ndarray, seed: int) -> list[np.ndarray]:
    """The predictions of the three networks, then of the two judges on each set of columns."""
    keras.utils.clear_session()
    keras.utils.set_random_seed(seed)
    model = two_layers(X.shape[1], y)
    batches = tf.data.Dataset.from_tensor_slices((X, y)).shuffle(len(X)).batch(32).repeat(30)
    model.fit(batches, shuffle=False, verbose=0)
    compact, kept = select(model, X, y, ARENA_SIZE, random_state=seed, verbose=0)
    kind = KFSClassifier if has_classes(y) else KFSRegressor
    theirs = kind(ARENA_SIZE, random_state=seed).fit(X, y).get_support()
    afresh = stopped_early(X[:, kept], y, seed)
    outputs = map(np.array, (model(new_X), compact(new_X[:, kept]), afresh(new_X[:, kept])))
    return [
        *(each.argmax(axis=1) if has_classes(y) else each[:, 0] for each in outputs),
        *(
            each
            for columns in (kept, theirs)
            for each in verdicts(X[:, columns], y, new_X[:, columns])
        ),
    ]


def arena(folder: Path, seed: int) -> None:
    print_header("Table", "Given", "Compact", "Afresh", "`select`'s columns", "The estimators'")
    lines: list[list[Any]] = []
    for name, _, table, target in tables(folder):
        if name in ARENA_TABLES:
            folds = list(arena_folds(table, target, seed))
            truth = np.concatenate([new_y for *_, new_y in folds])
            predicted = np.hstack([arena_fold(X, new_X, y, seed) for X, new_X, y, _ in folds])
            scores = [points(truth, each) for each in predicted]
            lines.append([*scores[:3], np.mean(scores[3:5]), np.mean(scores[5:])])
            print_row([name, *(f"{value:.1f}" for value in lines[-1])])
    print_row(["Mean", *(f"{value:.1f}" for value in np.mean(lines, axis=0))])
    _, compact, afresh, ours, theirs = np.transpose(lines)
    for name, lead in (("The compact model", compact - afresh), ("Its columns", ours - theirs)):
        print(f"{name}: {lead.mean():+.1f} ± {sem(lead):.1f}, at worst {lead.min():+.1f}")


def weights(seed: int) -> None:
    """A rare class, and a model that was trained to find it."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(24_000, 20)).astype("f4")
    y = (X[:, :3].sum(axis=1) + 1.2 * rng.normal(size=len(X)) > 3.4).astype(int)
    X, new_X, y, new_y = train_test_split(X, y, train_size=4000, random_state=seed)
    given = dict(enumerate(0.5 * len(y) / np.bincount(y)))
    keras.utils.set_random_seed(seed)
    model = two_layers(20, y)
    model.fit(X, y, epochs=5, class_weight=given, verbose=0)
    results = {"Given": (model, np.arange(20))}
    for name, value in (("with", given), ("without", None)):
        results[f"Compact, {name} `class_weight`"] = select(
            model, X, y, 3, class_weight=value, verbose=0
        )
    print_header("Model", "Recall", "Precision")
    for name, (each, kept) in results.items():
        found = np.argmax(each(new_X[:, kept]), axis=1)
        print_row(
            [name, *(f"{score(new_y, found):.2f}" for score in (recall_score, precision_score))]
        )


def network(X: np.ndarray, y: np.ndarray) -> keras.Model:
    spread = np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
    model = keras.Sequential(
        [
            keras.Input(X.shape[1:]),
            keras.layers.Normalization(mean=X.mean(axis=0), variance=spread**2),
            keras.layers.Dense(128, "relu"),
            keras.layers.Dropout(0.2),
            keras.layers.Dense(64, "relu"),
            keras.layers.Dense(int(y.max()) + 1, "softmax"),
        ]
    )
    optimizer = keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(3e-3, STEPS))
    model.compile(optimizer, "sparse_categorical_crossentropy", steps_per_execution=100)
    return fit(model, X, y, STEPS)


def by_permutation(
    model: keras.Model, X: np.ndarray, y: np.ndarray, held_out: np.ndarray, k: int
) -> tuple[keras.Model, np.ndarray]:
    """Keep the columns whose shuffling raises the held-out loss most, and train again."""
    loss = keras.losses.SparseCategoricalCrossentropy()
    compiled = tf.function(lambda rows: loss(y[held_out], model(rows)))
    rng, rows, rises = np.random.default_rng(0), X[held_out], np.zeros(X.shape[1])
    for column, values in enumerate(rows.T.copy()):
        for _ in range(REPEATS):
            rows[:, column] = rng.permutation(values)
            rises[column] += float(compiled(rows))
        rows[:, column] = values
    kept = np.sort(np.argsort(-rises)[:k])
    return network(X[:, kept], y), kept


def split(folder: Path, name: str, seed: int) -> list[np.ndarray]:
    X, y = arrays(folder, name)
    rows = np.random.default_rng(0).permutation(len(X))[:MOST_ROWS]
    return train_test_split(X[rows], y[rows], test_size=0.2, stratify=y[rows], random_state=seed)


def permutation(folder: Path, names: list[str], seeds: int) -> None:
    print_header(
        "Data", "k", "All columns", "`select`", "Permutation", "`select`, s", "Permutation, s"
    )
    for name in names:
        results = []
        for seed in range(seeds):
            keras.utils.clear_session()
            keras.utils.set_random_seed(seed)
            X, new_X, y, new_y = split(folder, name, seed)
            held_out, seen = np.split(np.arange(len(X)), [len(X) // 5])
            model = network(X[seen], y[seen])
            ours, our_time = timed(select, model, X, y, SIZES[name], verbose=0)
            theirs, their_time = timed(by_permutation, model, X, y, held_out, SIZES[name])
            scores = [
                100 * np.mean(np.argmax(each(new_X[:, kept]), axis=1) == new_y)
                for each, kept in ((model, slice(None)), ours, theirs)
            ]
            results.append([*scores, our_time, their_time])
        print_row([name, SIZES[name], *(f"{value:.1f}" for value in np.mean(results, axis=0))])


def on_mnist(folder: Path) -> None:
    X, y = arrays(folder, "MNIST")
    keras.utils.set_random_seed(0)
    model = network(X[:50_000], y[:50_000])
    (compact, kept), spent = timed(select, model, X[:50_000], y[:50_000], 50, verbose=0)
    accuracy = 100 * np.mean(np.argmax(compact(X[50_000:, kept]), axis=1) == y[50_000:])
    print(f"50 of 50,000 × {X.shape[1]}: {spent:.1f} processor seconds, accuracy {accuracy:.2f}")


def header(folder: Path) -> None:
    X, new_X, y, new_y = split(folder, "USPS", 0)
    estimator = KFSClassifier(SIZES["USPS"], random_state=0).fit(X, y)
    rows = np.ascontiguousarray(estimator.transform(new_X), "f4")
    outputs = np.zeros((len(rows), y.max() + 1), "f4")
    print_header("File", "Accuracy", "On the device, bytes", "Microseconds a row")

    def report(name: str, size: int, predict_all: Callable[[], object]) -> None:
        spent = seconds(predict_all, 7, time.process_time) / len(rows)
        accuracy = 100 * np.mean(outputs.argmax(axis=1) == new_y)
        print_row([name, f"{accuracy:.2f}", f"{size:,}", f"{1e6 * spent:.1f}"])

    with tempfile.TemporaryDirectory() as scratch:
        estimator.export(path := Path(scratch, "panel.onnx"))
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(path, options)
        feeds = [{"features": row[None]} for row in rows]
        outputs[:] = session.run(["probabilities"], {"features": rows})[0]
        report(
            "ONNX", path.stat().st_size, lambda: [session.run(["probabilities"], f) for f in feeds]
        )
        for name, int8 in (("Header", False), ("Header, `--int8`", True)):
            estimator.export(Path(scratch, "panel.h"), int8=int8)
            library, size = compiled(Path(scratch), f"panel{int8:d}")
            pointers = [ctypes.c_void_p(each.ctypes.data) for each in (rows, outputs)]
            report(name, size, partial(library.predict_rows, *pointers, len(rows)))


def compiled(folder: Path, name: str) -> tuple[ctypes.CDLL, int]:
    """The header as a library, and the bytes of its code and constants."""
    (folder / "rows.c").write_text(ROWS_IN_C)
    for command in ("gcc -O2 -fPIC -c rows.c", f"gcc -shared rows.o -lm -o {name}.so"):
        subprocess.run(command.split(), cwd=folder, check=True)
    sizes = subprocess.check_output(["size", "rows.o"], cwd=folder, text=True)
    return ctypes.CDLL(str(folder / f"{name}.so")), int(sizes.splitlines()[1].split()[3])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "part", choices=["shapes", "arena", "live", "weights", "permutation", "time", "header"]
    )
    parser.add_argument("data", type=Path, nargs="?", help="the folder of data sets")
    parser.add_argument("--sets", default=",".join(SIZES))
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0, help="for arena and weights")
    parser.add_argument("--alphas", default="1e-3", help="for live")
    given = parser.parse_args()
    warnings.filterwarnings("ignore", "Can't cut")
    tf.get_logger().setLevel("ERROR")  # each new model counts as a retracing
    if given.part == "shapes":
        shapes(given.seeds)
    elif given.part == "weights":
        weights(given.seed)
    elif given.data is None:
        parser.error(f"{given.part} needs the folder of data sets")
    elif given.part == "arena":
        arena(given.data, given.seed)
    elif given.part == "live":
        live(given.data, given.seed, [*map(float, given.alphas.split(","))])
    elif given.part == "time":
        on_mnist(given.data)
    elif given.part == "permutation":
        permutation(given.data, given.sets.split(","), given.seeds)
    else:
        header(given.data)


if __name__ == "__main__":
    main()
