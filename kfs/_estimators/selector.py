"""Every selector has its columns' names, and `transform` for any kind of frame."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from kfs._core.errors import InputError, listing
from kfs._core.targets import Reconstruction
from kfs._estimators import inputs
from kfs._intake import cells, frames
from kfs._intake.columns import Coding, Column
from kfs._intake.in_memory import encoded, from_blocks, load_in_memory, paired, table_of
from kfs._intake.load import Loaded
from kfs._intake.options import ReadOptions


class Selector(SelectorMixin, BaseEstimator):
    # Learned from a frame. Arrays, and selectors pickled in format 1, have these defaults.
    _names: Sequence[str] = ()
    _text_columns: Collection[str] | None = None
    _finds_by_name = False

    def transform(self, X: Any) -> Any:
        """Reduce X to the selected columns.

        Parameters
        ----------
        X : array, sparse matrix or frame
            The rows, with the columns of training.

        Returns
        -------
        ndarray
            Floats with NaN for gaps, unless some columns are text.
        """
        if (frame := frames.as_pandas(from_blocks(X, card=getattr(self, "_card", None)))) is None:
            return super().transform(X)
        check_is_fitted(self)
        is_plain = all(isinstance(d, np.dtype) and d.kind in "iuf" for d in frame.dtypes)
        if is_plain and not self._finds_by_name:
            return super().transform(self._checked_names(frame))
        if _wants_frame(self):
            return frame.iloc[:, self._places(frame, self.get_support(True))]
        columns = self._columns(frame, self.get_support(True))
        values = {index: self._plain(column) for index, column in enumerate(columns)}
        return pd.DataFrame(values, index=range(len(frame))).infer_objects().to_numpy()

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the selected columns, as an exported model does.

        Parameters
        ----------
        input_features : list of str, default=None
            The names of all the columns, if training had none.

        Returns
        -------
        ndarray
            The names, in the table's order.
        """
        if input_features is None and self._names:
            return np.array(self._names, dtype=object)[self.get_support()]
        return super().get_feature_names_out(input_features)

    def _learn_names(self, X: Any) -> Any:
        """Learn the training columns' names. Return X as a pandas frame, or as a checked array."""
        self._names, self._text_columns, self._finds_by_name = (), None, False
        if (frame := frames.as_pandas(X)) is None:
            return inputs.read_array(self, X, reset=True)
        validate_data(self, self._checked_names(frame), skip_check_array=True)
        check_array(np.empty(frame.shape, bool))  # refuses an empty frame
        self._names = () if frames.is_unnamed(frame) else frames.frame_names(frame)
        return frame

    def _load(self, X: Any, y: Any, options: ReadOptions, **facts: Any) -> Loaded:
        """Read the training rows as `kfs-train` reads a file. X is from `_learn_names`."""
        if y is None and options.task != Reconstruction.task:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        if X.shape[0] < 2:
            raise InputError("There is only 1 sample. Selection needs more rows.")
        loaded = load_in_memory(paired(table_of(X), y, **facts), options)
        self._text_columns = set(loaded.dataset.categories)
        return loaded

    def _warn_of(self, loaded: Loaded) -> None:
        for name, why in loaded.set_aside.items():
            warnings.warn(f"Column {name!r} can't be selected: {why}.", stacklevel=3)
        for note in (*loaded.target_notes, *loaded.warnings):
            warnings.warn(note, stacklevel=3)

    def _columns(self, frame: pd.DataFrame, positions: Any) -> list[Column]:
        """Return these of the training columns."""
        places = zip(self._places(frame, positions), positions, strict=True)
        names = self._names or frames.frame_names(frame)
        return [frames.frame_column(frame, place, names[position]) for place, position in places]

    def _encoded(self, frame: pd.DataFrame, positions: Any, coded: Sequence[Coding]) -> Any:
        """Return these of the training columns as training read them."""
        return encoded(table_of(frame), list(self._places(frame, positions)), coded)

    def _places(self, frame: pd.DataFrame, positions: Any) -> Any:
        """Return where the frame has them. As in scikit-learn, it must be laid out as in
        training.
        """
        if not self._finds_by_name or frames.is_unnamed(frame):
            validate_data(self, self._checked_names(frame), reset=False, skip_check_array=True)
            return positions
        found = {name: place for place, name in enumerate(frames.frame_names(frame))}
        if lacking := [self._names[at] for at in positions if self._names[at] not in found]:
            raise InputError(f"X lacks the columns {listing(lacking)}. Add them.")
        return [found[self._names[at]] for at in positions]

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
