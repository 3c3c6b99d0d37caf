"""Read the model that a run folder ships, without TensorFlow."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np

from kfs._core.card import ModelCard
from kfs._core.errors import InputError
from kfs._core.model import Model, Network
from kfs._core.schema import Schema
from kfs._store import packing, run_folder
from kfs._store.ownership import MODEL, PANELS


def read_shipped(folder: Path) -> tuple[ModelCard, Model]:
    record, card = run_folder.read_result(folder)
    assert card.task is not None
    if record["format"] <= 2:
        return card, _from_keras_file(folder / MODEL, card.task)
    stored = packing.load(folder / PANELS)
    if not stored or stored[0][0].features != card.features:
        raise InputError(f"{folder / PANELS} is missing or damaged. Run kfs-train again.")
    return card, stored[0][1].model


def _from_keras_file(path: Path, task: str) -> Model:
    """Formats 1 and 2 hold it only as Keras layers: `Encode`, then `Dense`, perhaps with a skip."""
    import h5py

    try:
        with zipfile.ZipFile(path) as archive:
            layers = json.loads(archive.read("config.json"))["config"]["layers"]
            content = io.BytesIO(archive.read("model.weights.h5"))
        kinds = [layer["class_name"] for layer in layers]
        encode = layers[kinds.index("Encode")]["config"]
        # Keras names a layer's weights for its class, and counts them from the second on.
        names = ["dense", *(f"dense_{number}" for number in range(1, kinds.count("Dense")))]
        with h5py.File(content) as file:
            kernels, biases = ([file[f"layers/{n}/vars/{at}"][()] for n in names] for at in "01")
        columns, levels, means, gains = (
            np.array(encode[key]) for key in ("source", "level", "mean", "gain")
        )
    except (OSError, KeyError, ValueError, zipfile.BadZipFile):
        raise InputError(
            f"{path} is missing, cut short, or not one that kfs-train wrote. Train again."
        ) from None
    clip, skip = encode["clip"], None
    if "Concatenate" in kinds:
        kernels[-1], skip = np.split(kernels[-1], [-len(columns)])
    limits = np.array(clip) if isinstance(clip, list) else clip or np.inf
    schema = Schema(columns, levels, means, gains, limits)
    return Model(task, schema, Network(tuple(kernels), tuple(biases), skip))
