"""Predict from an exported model, with onnxruntime alone."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from kfs._core.errors import InputError
from kfs._core.prediction_intervals import prediction_interval
from kfs._core.targets import Survival
from kfs._deploy import shaped_rows
from kfs._deploy.plain_rows import PlainRows
from kfs._deploy.session import Inputs, Outputs, Session
from kfs._deploy.table_rows import as_matrix
from kfs._intake.in_memory import from_blocks
from kfs._intake.ranges import RangeWatch


class Predictor:
    """Predict from a model that `kfs-export` or `export` wrote, without TensorFlow.

    Rows are a frame (pandas, polars, Arrow), a mapping or a dict of frames, matched by name.
    They may also be an array or a sparse matrix, with either the model's columns in the order of
    `features` or all the columns of training. Sequences and images have those on their last axis.

    NaN is a gap, and so is a category that training never saw. Such a category gives a warning,
    and so do rows that lie far outside the training range, or have none of the panel's columns.
    A column that is blank in all of ten or more rows is refused, like a missing one.

    A predictor can be pickled, and then carries its model with it.

    Parameters
    ----------
    path : str or Path
        The ONNX file.

    Attributes
    ----------
    features : list of str
        The names of the model's inputs, in order.
    classes : list
        The labels, in the order of `predict_proba`'s columns. It is empty without classes.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from kfs import KFSClassifier, Predictor
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> KFSClassifier(4, model="linear", random_state=0).fit(X, y).export("wine.onnx")
    >>> predictor = Predictor("wine.onnx")
    >>> row = X.loc[0, predictor.features].to_dict()
    >>> predictor.predict(row).tolist()
    [0]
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
        self._session = Session(self._path.name, self._content)
        self._card = self._session.card
        has_plan = self._card.task is not None and not self._card.counts
        self._plain = (
            PlainRows(self._card, self._session.inputs["features"].dtype) if has_plan else None
        )
        self.features = list(self._card.features)
        self.classes = list(self._card.classes)

    def predict(self, rows: Any) -> Any:
        """Predict a label or a number for each row.

        Parameters
        ----------
        rows : frame, mapping, array or dict of frames
            The rows to predict, as the class describes them.

        Returns
        -------
        ndarray or dict
            A row of values for several targets. A Keras model with several outputs gives a
            dictionary of arrays, by their names.
        """
        return self._run(rows).prediction

    def predict_proba(self, rows: Any) -> np.ndarray:
        """Predict the probability of each class, or of each of several labels.

        Parameters
        ----------
        rows : frame, mapping, array or dict of frames
            The rows to predict, as the class describes them.

        Returns
        -------
        ndarray
            The probabilities, as rows × classes.
        """
        probabilities = self._run(rows).probabilities
        if probabilities is None:
            raise InputError(f"{self._path.name} gives no probabilities. Use predict.")
        return probabilities

    def predict_interval(self, rows: Any, level: float = 0.9) -> np.ndarray:
        """Predict the range in which each row's true number should lie.

        Parameters
        ----------
        rows : frame, mapping, array or dict of frames
            The rows to predict, as the class describes them.
        level : float, default=0.9
            The share of new rows that the ranges should cover.

        Returns
        -------
        ndarray
            The lower and the upper end, on a last axis after those of `predict`.
        """
        return np.stack(prediction_interval(self._card, self._run(rows).prediction, level), axis=-1)

    def predict_survival(self, rows: Any, times: ArrayLike) -> np.ndarray:
        """Predict the probability of no event up to each of `times`.

        Parameters
        ----------
        rows : frame, mapping, array or dict of frames
            The rows to predict, as the class describes them.
        times : list of float
            The times, in the units of training.

        Returns
        -------
        ndarray
            The probabilities, as rows × times.
        """
        if self._card.task != Survival.task:
            raise InputError(f"{self._path.name} is not a survival model. Use predict.")
        return self._card.survival(self._run(rows).prediction, times)

    def _run(self, rows: Any) -> Outputs:
        if self._plain and (matrix := self._plain.matrix(rows)) is not None:
            return self._session.run_checked(matrix)
        watch = RangeWatch(self._card)
        outputs = self._session.run(self._inputs(rows), watch)
        watch.refuse_blank_columns()
        if watch.n_unmeasured:
            warnings.warn(
                f"{watch.n_unmeasured:,} row(s) have none of the panel's columns, so their "
                "predictions say nothing about them.",
                stacklevel=3,
            )
        for message in watch.warnings():
            warnings.warn(message, stacklevel=3)
        return outputs

    def _inputs(self, rows: Any) -> Inputs:
        rows = from_blocks(rows, card=self._card)
        if isinstance(rows, pd.Series):
            rows = rows.to_dict()
        elif isinstance(rows, list) and rows and isinstance(rows[0], Mapping):
            rows = pd.DataFrame(rows)
        if self._session.is_named:
            return shaped_rows.named_inputs(rows, self._session)
        if not self._session.is_flat:
            return {"features": shaped_rows.channels(rows, self._session)}
        return {"features": as_matrix(rows, self._card)}
