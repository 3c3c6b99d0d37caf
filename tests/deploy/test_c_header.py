"""Headers are compiled, run, and compared with onnxruntime or Keras."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np
import onnxruntime
import pytest
from c_compiler import compile_and_run, in_c
from keras import layers
from support import ROOT, run

from kfs._core.card import ModelCard
from kfs._core.model import Model, Network
from kfs._core.schema import GAP, NUMERIC, Schema
from kfs._deploy.c_header import write_panel_header
from kfs._deploy.destination import Destination
from kfs._deploy.panel_file import export_panel
from kfs._deploy.precision import probe_inputs
from kfs.keras import export

pytestmark = [
    pytest.mark.skipif(not shutil.which("g++"), reason="needs gcc and g++"),
    pytest.mark.filterwarnings("ignore:No input can be dropped"),
    pytest.mark.usefixtures("workdir"),
]


def in_onnxruntime(path, rows):
    session = onnxruntime.InferenceSession(path)
    names = {output.name for output in session.get_outputs()} - {"label", "survival"}
    return session.run(list(names), {"features": rows.astype("f4")})[0]


def panel(task, widths, skip):
    """A number with a bin and a gap flag, a category of three levels, and a plain number."""
    rng = np.random.default_rng(0)
    schema = Schema(
        column=np.array([0, 0, 0, 4, 4, 4, 5]),
        level=np.array([NUMERIC, NUMERIC, GAP, 0, 1, 2, NUMERIC]),
        mean=np.array([8, 9, 0.1, 0.3, 0.3, 0.4, 5]),
        gain=np.array([0.5, 2, 3, 2, 2, 2, 1]),
        clip=np.array([[-2, -1, -9, -9, -9, -9, -np.inf], [2, 0.5, 9, 9, 9, 9, np.inf]]),
    )
    sizes = list(zip((7, *widths), widths, strict=False))
    kernels = tuple(rng.normal(size=size).astype("f4") / 3 for size in sizes)
    biases = tuple(rng.normal(size=width).astype("f4") for width in widths)
    around = rng.normal(size=(7, widths[-1])).astype("f4") if skip else None
    card = ModelCard(["a", "kind", "b"], [0, 4, 5], 6, task, categories={"kind": [*"xyz"]})
    classes = [*"pqr"] if task == "classification" else []
    return Model(task, schema, Network(kernels, biases, around)), replace(card, classes=classes)


@pytest.mark.parametrize(
    ("task", "widths", "skip", "counts"),
    [
        ("classification", (40, 9, 3), True, False),
        ("regression", (16, 2), False, True),
        ("multilabel", (3,), False, False),
    ],
)
def test_a_panel_gives_what_its_onnx_file_gives(task, widths, skip, counts):
    model, card = panel(task, widths, skip)
    if counts:
        features, positions = [*card.features, "total_counts"], [*card.positions, 6]
        card = replace(card, features=features, positions=positions, counts={"a": 0, "b": 5})
    rows = probe_inputs(model, card)
    rows[0, 1] = 7  # no such level
    export_panel(model, card, Destination(Path("m.onnx"), inputs="matrix"))
    expected = in_onnxruntime("m.onnx", rows)
    full = write_panel_header(model, card, Destination(Path("full.h")), rows)
    np.testing.assert_allclose(in_c("full", rows), expected, atol=2e-5)
    small = write_panel_header(model, card, Destination(Path("small.h"), int8=True), rows)
    assert np.abs(in_c("small", rows) - expected).max() == pytest.approx(small.difference, rel=0.02)
    assert full.difference < 1e-5 < small.difference < 0.02 * np.abs(expected).max()


def test_names_stay_text_and_two_headers_share_a_program():
    model, card = panel("classification", (3,), False)
    names = ['*/ "; int x = 1; //', "TNF-α??/\\", "a\nb%s\x001\u202e"]
    card = replace(
        card, features=names, categories={names[1]: ["", "猫", "'"]}, cutoff=0.25, positive=1
    )
    for path in ("one.h", "2nd-try.h"):
        write_panel_header(model, card, Destination(Path(path)), probe_inputs(model, card))
    source = """
        #include <stdio.h>
        #include "one.h"
        #include "one.h"
        #include "2nd-try.h"
        int main(void) {
            const char *names[] = ONE_INPUT_NAMES, *levels[] = MODEL_2ND_TRY_LEVELS_1;
            printf("%s|%s|%s|%s|%g", names[0], names[1], names[2], levels[1], ONE_CUTOFF);
            return 0;
        }
    """
    assert compile_and_run(source).decode() == f"{names[0]}|{names[1]}|a\nb%s|猫|0.25"


def test_the_command_prints_the_sizes_that_the_compiler_finds():
    folder = ROOT / "models/format1"
    printed = run(f"kfs-export {folder / 'run'} -o digits.h --int8").stdout
    flash, ram = (int(n.replace(",", "")) for n in re.findall(r"([\d,]+) bytes", printed))
    arrays = re.findall(r"static const [\w ]+ (\w+)\[", text := Path("digits.h").read_text())
    total = " + ".join(f"sizeof {name}" for name in arrays)
    source = (
        f'#include <stdio.h>\n#include "digits.h"\nint main(void) {{ printf("%zu", {total}); }}'
    )
    assert int(compile_and_run(source)) == flash
    assert f"float x[{ram // 4}];" in text and re.findall("#include.*", text) == [
        "#include <math.h>"
    ]

    run(f"kfs-export {folder / 'run'} -o digits.onnx --label-index")
    session = onnxruntime.InferenceSession("digits.onnx")
    rows = np.random.default_rng(0).uniform(size=(50, session.get_inputs()[0].shape[1]))
    labels, probabilities = session.run(None, {"features": rows.astype("f4")})
    assert labels.dtype == np.int64 and (labels == probabilities.argmax(axis=1)).all()
    np.testing.assert_allclose(in_c("digits", rows), probabilities, atol=0.05)
    for flags in ("-o x.onnx --int8", "-o x.h --float64", "-o x.h --label-index"):
        assert "header" in run(f"kfs-export {folder / 'run'} {flags}", 2).stderr


def test_a_users_dense_model_with_scaling_in_between():
    keras.utils.set_random_seed(0)
    rows = (np.random.default_rng(0).normal(size=(64, 4)) * [1, 1e3, 1e-3, 5] + 9).astype("f4")
    stack = [layers.Rescaling(2.0, -1.0), layers.Normalization(), layers.Dense(8, use_bias=False)]
    stack[1].adapt(rows * 2 - 1)
    stack += [layers.BatchNormalization(), layers.LeakyReLU(0.1), layers.Dropout(0.5)]
    for name in ("gelu", "silu", "selu", "elu", "tanh", "softplus", "leaky_relu", "softsign"):
        stack.append(layers.Dense(8, name, kernel_initializer="orthogonal"))
    stack += [layers.BatchNormalization(), layers.Dense(2, "sigmoid"), layers.Rescaling(100.0, 5.0)]
    model = keras.Sequential([keras.Input((4,)), *stack])
    for weight in (w for layer in (stack[3], stack[-3]) for w in layer.weights):
        weight.assign(np.random.default_rng(1).uniform(0.5, 1.5, weight.shape))
    stack[2].kernel.assign(stack[2].kernel * np.array([[1], [1], [0], [1]]))
    assert export(model, "mine.h").kept == (0, 1, 3)
    np.testing.assert_allclose(in_c("mine", rows[:, [0, 1, 3]]), model(rows), atol=1e-3)
    assert np.isnan(in_c("mine", np.array([[np.nan, 1, 1]]))).all()
    export(model, "mine.h", int8=True)
    np.testing.assert_allclose(in_c("mine", rows[:, [0, 1, 3]]), model(rows), atol=0.5)


@pytest.mark.parametrize(
    ("shape", "make"),
    [
        ((4, 3), lambda: layers.Conv1D(2, 2, name="odd")),
        ((3,), lambda: layers.Dense(2, "mish", name="odd")),
    ],
)
def test_another_layer_is_refused_by_name(shape, make):
    with pytest.raises(ValueError, match="Can't write layer 'odd'"):
        export(keras.Sequential([keras.Input(shape), make()]), "mine.h")
    assert not Path("mine.h").exists()
