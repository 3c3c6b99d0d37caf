"""Predicting from an exported model, with onnxruntime alone."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd
from scipy import sparse

from kfs._core.card import ModelCard
from kfs._core.errors import InputError, listing
from kfs._readers import cells, frames
from kfs._readers.columns import Column, codings
from kfs._readers.matching import by_name
from kfs._readers.table import ABSENT

_BATCH_VALUES = 1_000_000
# The outputs of a classifier, of other kfs models and of a user's own. Any others are ignored.
_OUTPUTS = (["label", "probabilities"], ["prediction"], ["output"])
_INPUT_TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64}


class Predictor:
    """Predicts from a model that `kfs-export` or `export` wrote. It doesn't import TensorFlow.

        predictor = Predictor("panel.onnx")
        predictor.features               # the only columns it needs
        predictor.predict(new_rows)

    Rows are a frame (pandas, polars, Arrow) or a mapping, matched by name;
    or an array or a sparse matrix, with
    either the model's columns in the order of `features` or all the columns of training.
    NaN is a gap, and so is a category that training never saw, which also gives a warning.

    It can be pickled, and then carries its model with it.

    Attributes:
        features: the names of the model's inputs, in order.
        classes: the labels, in the order of `predict_proba`'s columns. Empty without classes.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path: Path = Path(path)
        if not self._path.is_file():
            fix = " Export a run folder with kfs-export first." if self._path.is_dir() else ""
            raise InputError(f"There is no model file {path}.{fix}")
        self.__setstate__({"_path": self._path, "_content": self._path.read_bytes()})

    def __getstate__(self) -> dict[str, Any]:
        return {"_path": self._path, "_content": self._content}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._path, self._content = state["_path"], state["_content"]
        self._session, self._card = _open(self._path, self._content)
        self._dtype = _INPUT_TYPES[self._session.get_inputs()[0].type]
        self.features = list(self._card.features)
        self.classes = list(self._card.classes)

    def predict(self, rows: Any) -> np.ndarray:
        """A label or a number for each row; a row of them when there are several targets."""
        return self._run(self._matrix(rows))[0]

    def predict_proba(self, rows: Any) -> np.ndarray:
        """The probability of each class, or of each target of a multilabel model."""
        probabilities = self._run(self._matrix(rows))[1]
        if probabilities is None:
            raise InputError(f"{self._path.name} gives no probabilities. Use predict.")
        return probabilities

    def _matrix(self, rows: Any) -> np.ndarray | sparse.csr_array:
        if isinstance(rows, pd.Series):
            rows = rows.to_dict()
        if isinstance(rows, Mapping):
            rows = self._mapping_frame(rows)
        elif isinstance(rows, list) and rows and isinstance(rows[0], Mapping):
            rows = pd.DataFrame(rows)
        if (frame := frames.as_pandas(rows)) is not None:
            is_unnamed = frames.is_unnamed(frame)
            positions = self._by_position(frame.shape) if is_unnamed else self._by_name(frame)
            return self._encode(frame, positions)
        if sparse.issparse(rows):
            return sparse.csr_array(rows)[:, self._by_position(rows.shape)]
        array = np.asarray(rows)
        if array.ndim < 2:
            raise InputError(
                f"Expected rows by columns, and got shape {array.shape}. Pass one row as [row]."
            )
        array = array.reshape(len(array), -1) if array.ndim > 2 else array  # images
        chosen = array[:, self._by_position(array.shape)]
        if chosen.dtype.kind in "biuf":
            return chosen
        return self._encode(pd.DataFrame(chosen), list(range(len(self.features))))

    def _find(self, names: Sequence[str]) -> tuple[list[int], list[str]]:
        return by_name(self.features, self._card.positions, self._card.n_columns, names)

    def _mapping_frame(self, rows: Mapping[Any, Any]) -> pd.DataFrame:
        """Columns as sequences, or one row as single values. Other keys may hold anything."""
        keys = list(rows)
        found, _ = self._find(list(map(str, keys)))
        needed = {str(keys[at]): rows[keys[at]] for at in found if at != ABSENT}
        if all(np.ndim(value) == 0 for value in needed.values()):
            return pd.DataFrame([needed], columns=pd.Index(list(needed), dtype=object))
        return pd.DataFrame(needed)

    def _by_name(self, frame: pd.DataFrame) -> list[int]:
        found, respelled = self._find(frames.frame_names(frame))
        if missing := [name for name, at in zip(self.features, found, strict=True) if at == ABSENT]:
            raise InputError(
                f"The rows lack {len(missing):,} of the {len(found):,} columns needed: "
                f"{listing(missing, 20)}."
            )
        if respelled:
            message = f"Columns matched despite case or spaces: {listing(respelled)}."
            warnings.warn(message, stacklevel=4)
        return found

    def _by_position(self, shape: tuple[int, ...]) -> list[int]:
        card = self._card
        if shape[-1] == card.n_columns:
            return card.positions
        if shape[-1] == len(card.features):
            return list(range(shape[-1]))
        raise InputError(
            f"Expected the model's {len(card.features):,} columns or all {card.n_columns:,} "
            f"of training, and got {shape[-1]:,}."
        )

    def _encode(self, frame: pd.DataFrame, positions: list[int]) -> np.ndarray:
        reader, pairs = self._card.reader, zip(positions, self.features, strict=True)
        columns = [frames.frame_column(frame, *pair, reader.get("na", ())) for pair in pairs]
        if mark := reader.get("flags", {}).get("decimal"):
            columns = [_with_decimal(column, mark) for column in columns]
        return frames.encode(columns, codings(self.features, self._card.categories, reader))

    def _run(
        self, X: np.ndarray | sparse.csr_array, first_row: int = 0
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Predictions and probabilities. Messages count the rows from `first_row`."""
        n_rows, step = X.shape[0], max(1, _BATCH_VALUES // max(256, X.shape[1]))
        if n_rows == 0:  # a row of zeros gives the outputs their shapes and types
            prediction, probabilities = self._run(np.zeros((1, X.shape[1])))
            return prediction[:0], None if probabilities is None else probabilities[:0]
        names = _known_outputs(self._session)
        batches = [
            self._session.run(names, {"features": self._feed(X[at : at + step], first_row + at)})
            for at in range(0, n_rows, step)
        ]
        values, *others = map(np.concatenate, zip(*batches, strict=True))
        if others:
            return values, others[0]
        if self._card.task is None and self.classes:
            return self._classify(values.reshape(n_rows, -1))
        return (values[:, 0] if values.shape[1:] == (1,) else values), None

    def _feed(self, block: np.ndarray | sparse.csr_array, first_row: int) -> np.ndarray:
        dense = block if isinstance(block, np.ndarray) else block.toarray()
        with np.errstate(over="ignore"):
            values = np.ascontiguousarray(dense, dtype=self._dtype)
        checks = [(np.isinf(values), f"is beyond the range of {values.dtype}.")]
        if self._card.task is None:
            checks += [(np.isnan(values), "is a gap, and this model can't fill gaps. Fill it.")]
        for is_bad, problem in checks:
            if is_bad.any():
                row, column = np.argwhere(is_bad)[0]
                raise InputError(
                    f"Row {first_row + row:,}, column {self.features[column]!r}: "
                    f"{dense[row, column]} {problem}"
                )
        return values

    def _classify(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The classes that a user's own model points to."""
        labels = np.array(self.classes, dtype=object if isinstance(self.classes[0], str) else None)
        if scores.shape[1] == 1:
            if not self._gives_probabilities:
                raise InputError(
                    f"{self._path.name} has one output, and it isn't a probability. "
                    "End the model in a sigmoid, or export it without classes."
                )
            scores = np.column_stack([1 - scores, scores])
        if scores.shape[1] != len(labels):
            raise InputError(
                f"{self._path.name} has {scores.shape[1]} outputs for {len(labels)} classes."
            )
        return labels[scores.argmax(axis=1)], scores if self._gives_probabilities else None

    @cached_property
    def _gives_probabilities(self) -> bool:
        """Probed once with far-flung rows, so that the answer can't depend on the user's rows."""
        probe = np.random.default_rng(0).normal(size=(64, len(self.features)))
        probe *= np.logspace(0, 6, len(probe))[:, None]
        (outputs,) = self._session.run(["output"], {"features": probe.astype(self._dtype)})
        return not (np.abs(outputs - 0.5) > 0.5001).any()


def _with_decimal(column: Column, mark: str) -> Column:
    """Training's `--decimal` settles numbers that are still text, unless they show their own."""
    if pd.api.types.infer_dtype(column.values) != "string":
        return column
    return replace(column, decimal=cells.find_decimal(column.distinct[1]) or mark)


def _known_outputs(session: onnxruntime.InferenceSession) -> list[str]:
    present = {output.name for output in session.get_outputs()}
    return next((names for names in _OUTPUTS if present.issuperset(names)), [])


def _open(path: Path, content: bytes) -> tuple[onnxruntime.InferenceSession, ModelCard]:
    onnxruntime.disable_telemetry_events()  # Windows builds ignore ORT_DISABLE_TELEMETRY
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    try:
        # From bytes, so that the file can't point to other files for its weights.
        session = onnxruntime.InferenceSession(
            content, options, providers=["CPUExecutionProvider"], enable_fallback=False
        )
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise InputError(
            f"{path.name} can't be read as an ONNX model. Write one with kfs-export."
        ) from error
    try:
        card = ModelCard.from_metadata(session.get_modelmeta().custom_metadata_map)
        (given,) = session.get_inputs()
        is_consistent = (
            (given.name, given.shape[1:]) == ("features", [len(card.features)])
            and given.type in _INPUT_TYPES
            and len(card.positions) == len(card.features)
            and all(0 <= position < card.n_columns for position in card.positions)
            and bool(_known_outputs(session))
        )
    except InputError as error:
        raise InputError(f"{path.name} can't be used: {error}") from None
    except (TypeError, ValueError):
        is_consistent = False
    if not is_consistent:
        raise InputError(f"{path.name} doesn't match its kfs metadata. Export it again.")
    return session, card
