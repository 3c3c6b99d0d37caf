"""What every selector shares: its columns' names, and `transform` for any kind of frame."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from kfs._checks.suspicions import suspicions
from kfs._core.dataset import Dataset
from kfs._core.errors import InputError, listing
from kfs._estimators import inputs
from kfs._readers import cells, frames, ids
from kfs._readers.columns import Column
from kfs._readers.frames import FrameMatrix


class Selector(SelectorMixin, BaseEstimator):
    # Learned from a frame. Arrays, and selectors pickled in format 1, have these defaults.
    _names: Sequence[str] = ()
    _text_columns: Collection[str] | None = None

    def transform(self, X: Any) -> Any:
        """Reduce X to the selected columns: floats with NaN for gaps, unless some are text."""
        if (frame := frames.as_pandas(X)) is None:
            return super().transform(X)
        check_is_fitted(self)
        if all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in frame.dtypes):
            return super().transform(self._checked_names(frame))
        columns = self._columns(frame, np.flatnonzero(self.get_support()))
        if _wants_frame(self):
            return frame.iloc[:, self.get_support()]
        values = {index: self._plain(column) for index, column in enumerate(columns)}
        return pd.DataFrame(values, index=range(len(frame))).infer_objects().to_numpy()

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The selected columns' names, which are also those in an exported model."""
        if input_features is None and self._names:
            return np.array(self._names, dtype=object)[self.get_support()]
        return super().get_feature_names_out(input_features)

    def _read_table(self, X: Any, kept: Collection[int] = ()) -> FrameMatrix:
        """Read the training rows, and learn their columns' names."""
        self._names, self._text_columns = (), None
        if (frame := frames.as_pandas(X)) is None:
            matrix = inputs.read_array(self, X, reset=True)
            return FrameMatrix(matrix, tuple(cells.positional_names(matrix.shape[1])))
        validate_data(self, self._checked_names(frame), skip_check_array=True)
        table = frames.frame_to_matrix(frame, kept)
        check_array(table.X, ensure_all_finite=False)  # refuses an empty frame
        self._names = () if frames.is_unnamed(frame) else table.names
        self._text_columns = set(table.categories)
        return table

    def _warn_about(self, table: FrameMatrix, data: Dataset, stacklevel: int = 3) -> None:
        """Warn of the columns that `kfs-train` would."""
        found = [f"Column {n!r} can't be selected: {why}." for n, why in table.set_aside.items()]
        if self._names and (counters := ids.row_counters(table.X)):
            names = listing(table.names[position] for position in counters)
            found.append(f"{names} may only count the rows. If so, leave it out of X.")
        # With every row as its own subject, only leaks are left to report.
        leaks = suspicions(replace(data, groups=np.arange(data.n_rows)))
        for message in found + [leak.replace("with --drop", "of X") for leak in leaks]:
            warnings.warn(message, stacklevel=stacklevel)

    def _columns(self, frame: pd.DataFrame, positions: Any) -> list[Column]:
        """These columns of a frame that is laid out like the training one."""
        validate_data(self, self._checked_names(frame), reset=False, skip_check_array=True)
        names = self._names or frames.frame_names(frame)
        return [frames.frame_column(frame, position, names[position]) for position in positions]

    def _checked_names(self, frame: pd.DataFrame) -> pd.DataFrame:
        """scikit-learn checks labels that are distinct strings. It isn't shown any others."""
        is_usual = frame.columns.is_unique and all(type(label) is str for label in frame.columns)
        is_checked = is_usual and hasattr(self, "feature_names_in_")
        if self._names and not is_checked and not frames.is_unnamed(frame):
            for ours, theirs in zip(self._names, frames.frame_names(frame), strict=False):
                if cells.loose(ours) != cells.loose(theirs):
                    raise InputError(
                        f"X has the column {theirs!r} where training had {ours!r}. "
                        "Give the same columns, in the same order."
                    )
        return frame if is_usual else frame.set_axis(range(frame.shape[1]), axis=1)

    def _plain(self, column: Column) -> np.ndarray:
        if column.name in (self._text_columns or ()) or not column.is_numeric:
            return np.where(column.values.isna(), np.nan, column.values.to_numpy(dtype=object))
        return column.numbers()


def _wants_frame(selector: Selector) -> bool:
    """scikit-learn has no public way to ask what `set_output` was told."""
    own: Mapping[str, str] = getattr(selector, "_sklearn_output_config", {})
    return own.get("transform", get_config()["transform_output"]) != "default"
