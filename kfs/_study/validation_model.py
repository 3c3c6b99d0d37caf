"""Turn a frozen model, from wherever a user has it, into one thing that maps rows to outputs."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kfs._core.card import ModelCard
from kfs._core.errors import InputError
from kfs._core.model import Model
from kfs._core.targets import Reconstruction
from kfs._deploy.predictor import Predictor
from kfs._intake.ranges import RangeWatch
from kfs._store.shipped_model import read_shipped


@dataclass(frozen=True)
class Frozen:
    name: str
    card: ModelCard
    # From rows of the card's features, and the first one's number, to a row of outputs each.
    outputs: Callable[[np.ndarray, int], np.ndarray]


def frozen(model: Any) -> Frozen:
    """Take an ONNX file, a run folder, a `Predictor`, a `Study` or a fitted estimator."""
    if isinstance(model, str | os.PathLike):
        model = Path(model)
        if model.is_dir():
            return _labelled(_of_model(model.resolve().name, *read_shipped(model)))
        model = Predictor(model)
    if isinstance(model, Predictor):
        return _labelled(_of_file(model))
    name = type(model).__name__
    for holder in ("estimator_", "estimator"):  # of a selector around it, and of a study
        model = model if hasattr(model, "_card") else getattr(model, holder, model)
    if not hasattr(model, "_card"):
        raise InputError(
            f"This {name} has no fitted kfs model. Pass a fitted KFSClassifier, KFSRegressor or "
            "KFSSurvival, a Study, a Predictor, an ONNX file or a run folder."
        )
    return _labelled(_of_model(name, model._card, model._model))


def _of_model(name: str, card: ModelCard, model: Model) -> Frozen:
    def outputs(rows: np.ndarray, _: int) -> np.ndarray:
        return model.predict(card.normalised(rows.astype(float)))

    return Frozen(name, card, outputs)


def _of_file(predictor: Predictor) -> Frozen:
    session, name = predictor._session, predictor._path.name
    if session.is_named or not session.is_flat:
        raise InputError(f"{name} doesn't take one row of a table, so kfs can't validate it.")

    def outputs(rows: np.ndarray, first_row: int) -> np.ndarray:
        found = session.run({"features": rows}, RangeWatch(session.card), first_row)
        values = found.prediction if found.probabilities is None else found.probabilities
        if isinstance(values, dict) or (session.card.classes and found.probabilities is None):
            raise InputError(f"To be validated, {name} needs one output: probabilities or numbers.")
        return values.reshape(len(rows), -1)

    return Frozen(name, session.card, outputs)


def _labelled(model: Frozen) -> Frozen:
    if model.card.task == Reconstruction.task:
        raise InputError(
            f"{model.name} has no target to compare with. To score it on other rows, give them to "
            "kfs-train as --test."
        )
    return model
