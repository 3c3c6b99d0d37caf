"""How fast kfs is. Every figure is a ratio of two timings from one run, on one thread."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import process_time
from unittest.mock import patch

import click
import keras
import numpy as np
import onnx
import onnxruntime
import tensorflow as tf
from common import ROOT, arrays, data_file, measure, print_header, print_row, seconds
from problems import folds
from selectors_compared import SELECTORS
from sklearn.datasets import load_digits

from kfs import KFSClassifier, Predictor
from kfs._core.dataset import Dataset
from kfs._core.groups import FeatureGroups
from kfs._core.settings import Settings
from kfs._core.targets import Classification
from kfs._encoding.training_set import TrainingSet
from kfs._models import loop
from kfs._models.trainer import Trainer, initial_network
from kfs.keras import Frobenius, L21m2

THESIS_MNIST = (784, 100, 50, 50, 10)
NETWORKS = [((1024, 120, 20), 32), (THESIS_MNIST, 64), (THESIS_MNIST, 256), ((784, 100, 10), 256)]
ROUNDS = 5  # the sides take turns and the fastest turn counts, as a shared machine's speed drifts
data_folder = click.argument("folder", type=click.Path(exists=True, path_type=Path))


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
def steps() -> None:
    """The training step, beside `model.fit` and beside the matrix-product rate."""
    rng, square = np.random.default_rng(0), np.ones((1500, 1500), np.float32)
    print_header("Network", "Batch", "`model.fit`", "kfs", "Ratio", "Share of the product rate")
    for sizes, batch in NETWORKS:
        X, y = (
            rng.standard_normal((20 * batch, sizes[0]), "f4"),
            rng.integers(sizes[-1], size=20 * batch),
        )
        model = _keras_network(sizes)
        pipeline = (
            tf.data.Dataset.from_tensor_slices((X, y)).batch(batch).cache().repeat(20).prefetch(2)
        )
        penalties = [L21m2(1e-3), Frobenius(1e-3)]
        sides = (
            partial(model.fit, pipeline, shuffle=False, verbose=0),
            partial(_trainer(X, y, sizes, batch).train, np.full(400, 1e-3), penalties, noise=0.3),
            partial(np.matmul, square, square),
        )
        fastest = np.min([[seconds(side) for side in sides] for _ in range(ROUNDS)], axis=0)
        theirs, ours, rate = fastest[0] / 400, fastest[1] / 400, 2 * 1500**3 / fastest[2]
        products = np.multiply(sizes[:-1], sizes[1:])
        operations = 2 * batch * (3 * products.sum() - products[0])  # the input needs no gradient
        share = f"{operations / ours / rate:.0%} of {rate / 1e9:.0f} GFLOP/s"
        times = (f"{1e6 * each:,.0f} µs" for each in (theirs, ours))
        print_row(["-".join(map(str, sizes)), batch, *times, f"{theirs / ours:.1f}×", share])


@main.command()
def pipeline() -> None:
    """What it would cost if tf.data yielded the rows of a batch, and not their numbers."""

    def of_rows(rows: loop.Rows, steps: loop.Steps) -> Callable[[], tuple[tf.Tensor, ...]]:
        parts = (rows.x, rows.y, rows.weights)
        batches = tf.data.Dataset.from_tensor_slices(tuple(steps)).map(
            lambda at, *rest: (*(tf.gather(part, at) for part in parts), *rest)
        )
        return partial(next, loop.without_tuning(batches))

    rng, penalties = np.random.default_rng(0), [L21m2(1e-3), Frobenius(1e-3)]
    print_header("Network", "Batch", "Numbers", "Rows", "Cost")
    for sizes, batch in [((25, 100, 2), 128), ((200, 100, 10), 128), ((784, 100, 10), 128)]:
        X, y = rng.standard_normal((2000, sizes[0]), "f4"), rng.integers(sizes[-1], size=2000)
        work = partial(_trainer(X, y, sizes, batch).train, np.full(100, 1e-3), penalties, noise=0.3)
        times = []
        for batches in (loop.batches, of_rows):
            loop._trace.cache_clear()
            with patch.object(loop, "batches", batches):
                times.append(seconds(work, 20, process_time) / 100)
        shown = (f"{1e6 * each:,.0f} µs" for each in times)
        print_row(["-".join(map(str, sizes)), batch, *shown, f"{times[1] / times[0] - 1:.0%}"])


def _keras_network(sizes: tuple[int, ...]) -> keras.Model:
    model = keras.Sequential([keras.Input(sizes[:1])])
    for depth, width in enumerate(sizes[1:], start=2):
        activation = "softmax" if depth == len(sizes) else "relu"
        penalty = L21m2(1e-3) if depth == 2 else Frobenius(1e-3)
        model.add(keras.layers.Dense(width, activation, kernel_regularizer=penalty))
    model.compile("adam", "sparse_categorical_crossentropy")
    return model


def _trainer(X: np.ndarray, y: np.ndarray, sizes: tuple[int, ...], batch: int) -> Trainer:
    target = Classification(y, ("y",), tuple(range(sizes[-1])))
    data, rng = Dataset(X, tuple(map(str, range(sizes[0]))), target), np.random.default_rng(0)
    settings = Settings(FeatureGroups.resolve(data.names), "accuracy", batch_size=batch)
    training, network = (
        TrainingSet.of(data, np.arange(len(y)), settings),
        initial_network(sizes[0], sizes[1:], rng),
    )
    return Trainer(training, settings, np.arange(sizes[0]), network, rng)


@main.command()
@data_folder
@click.argument("problems", nargs=-1, required=True)
@click.option("--peers", default="tree-rfe,f-test")
def selection(folder: Path, problems: tuple[str, ...], peers: str) -> None:
    """Processor time of one selection, once TensorFlow has loaded. kfs's includes its refit."""
    names, ratios = peers.split(","), []
    print_header("Data", "kfs", *names)
    for problem in problems:
        fold = next(folds(folder, problem, 0))
        ours = seconds(partial(SELECTORS["kfs"], fold), 2, process_time)
        theirs = np.array(
            [seconds(partial(SELECTORS[name], fold), 1, process_time) for name in names]
        )
        ratios.append(theirs / ours)
        print_row([problem, f"{ours:.2f} s", *(f"{t:.2f} s ({t / ours:.3g}×)" for t in theirs)])
    print_row(["Geometric mean", "", *(f"{r:.3g}×" for r in np.exp(np.log(ratios).mean(axis=0)))])


@main.command()
@data_folder
def commands(folder: Path) -> None:
    """A whole `kfs-train`, on every core, beside `import tensorflow`."""
    runs = {f"--example digits -k {k}": ["--example", "digits", "-k", k] for k in ("20", "auto")}
    runs["USPS.npz -k 25"] = [str(data_file(folder, "USPS")), "-k", "25"]
    rounds = [
        [measure(["python", "-c", "import tensorflow"]), *map(_whole_run, runs.values())]
        for _ in range(3)
    ]
    medians = np.median(rounds, axis=0)
    print_header("Command", "Time", "× the import", "Cores busy")
    for title, (wall, processor, _) in zip(["import tensorflow", *runs], medians, strict=True):
        ratios = (f"{ratio:.1f}" for ratio in (wall / medians[0, 0], processor / wall))
        print_row([f"`{title}`", f"{wall:.1f} s", *ratios])


def _whole_run(arguments: list[str]) -> tuple[float, float, float]:
    with tempfile.TemporaryDirectory() as run:
        return measure(["kfs-train", *arguments, "--quiet", "-o", run])


@main.command()
@click.argument("checkout", type=click.Path(exists=True, path_type=Path))
@data_folder
@click.argument("tables", nargs=-1, required=True)
@click.option("--rounds", default=3)
def against(checkout: Path, folder: Path, tables: tuple[str, ...], rounds: int) -> None:
    """Time `kfs-train` without flags beside that of another CHECKOUT of kfs, on every core.

    Each of TABLES is the name of a data set in the folder, or FILE:TARGET. Times are medians.
    """
    print_header(
        "Table", "Other", "This", "Ratio", "Of processor time", "Cores busy", "× the import"
    )
    for table in tables:
        name, _, target = table.partition(":")
        path = (folder / name if target else data_file(folder, name)).resolve()
        arguments, times = [str(path), *(["--target", target] if target else [])], []
        for _ in range(rounds):
            times.append([measure(["python", "-c", "import tensorflow"])])
            for code in (checkout.resolve(), ROOT):
                with patch.dict(os.environ, PYTHONPATH=str(code)):
                    times[-1].append(_whole_run(arguments))
        importing, theirs, ours = np.median(times, axis=0)[:, :2]
        print_row(
            [
                table,
                *(f"{wall:.1f} s" for wall, _ in (theirs, ours)),
                *(f"{ratio:.2f}" for ratio in ours / theirs),
                f"{ours[1] / ours[0]:.2f}",
                f"{ours[0] / importing[0]:.1f}",
            ]
        )


@main.command()
@data_folder
def inference(folder: Path) -> None:
    """The exported MNIST model with 50 columns, beside one with all that vary."""
    X, y = (values[:3000] for values in arrays(folder, "MNIST"))
    options, times = onnxruntime.SessionOptions(), []
    options.intra_op_num_threads = 1
    for k in (50, int(np.count_nonzero(np.ptp(X, axis=0)))):
        model = KFSClassifier(k, random_state=0).fit(X, y)
        with tempfile.TemporaryDirectory() as scratch:
            model.export(f"{scratch}/model.onnx")
            session = onnxruntime.InferenceSession(f"{scratch}/model.onnx", options)
        batch = {"features": np.ascontiguousarray(model.transform(X[:1024]))}
        times.append(seconds(partial(session.run, None, batch), 200))
        print(f"{k} inputs: {1e3 * times[-1]:.2f} ms for 1,024 rows")
    print(f"Ratio: {times[1] / times[0]:.1f}×")


@main.command()
def serving() -> None:
    """Time the demo's model beside its bare layers, and `Predictor` beside onnxruntime."""
    X, y = load_digits(return_X_y=True, as_frame=True)
    model, options = KFSClassifier(20, random_state=0).fit(X, y), onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    rows = X[model.get_feature_names_out()].to_numpy(np.float32)[:1024].copy()
    with tempfile.TemporaryDirectory() as scratch:
        model.export(path := f"{scratch}/model.onnx")
        predictor, whole = Predictor(path), onnxruntime.InferenceSession(path, options)
        model._model = replace(model._model, fallback=None)  # which reads the raw columns
        model.export(path)
        graph = onnx.shape_inference.infer_shapes(onnx.load(path))
    encoded = [node for node in graph.graph.node if node.op_type == "Clip"][-1].output[0]
    layers = onnx.utils.Extractor(graph).extract_model([encoded], ["label", "probabilities"])
    bare = onnxruntime.InferenceSession(layers.SerializeToString(), options)
    inputs = np.random.default_rng(0).random((len(rows), bare.get_inputs()[0].shape[1]), "f4")
    mapping = dict(zip(predictor.features, rows[0].tolist(), strict=True))
    one_row = partial(whole.run, None, {"features": rows[:1]})
    pairs = {
        "1,024 rows, against the bare layers": (
            partial(whole.run, None, {"features": rows}),
            partial(bare.run, None, {encoded: inputs}),
        ),
        "`Predictor` on a mapping, against onnxruntime": (
            partial(predictor.predict, mapping),
            one_row,
        ),
        "`Predictor` on an array, against onnxruntime": (
            partial(predictor.predict, rows[:1]),
            one_row,
        ),
    }
    print_header("Work", "Time", "The other's", "Ratio")
    for title, both in pairs.items():
        ours, theirs = np.min([[seconds(each, 100) for each in both] for _ in range(ROUNDS)], 0)
        print_row(
            [title, f"{1e6 * ours:,.0f} µs", f"{1e6 * theirs:,.0f} µs", f"{ours / theirs:.2f}"]
        )


if __name__ == "__main__":
    main()
