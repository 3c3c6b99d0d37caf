"""This is the result of `selection_path`."""

from numbers import Real
from typing import TYPE_CHECKING, Any, Literal

import keras
import numpy as np
import pandas as pd

from kfs._core.errors import InputError
from kfs.keras._arguments import is_count
from kfs.keras._selection.scores import HeldOutScore
from kfs.keras._selection.search import Order, Refitted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BLUE, _ORANGE, _GREY = "#2563a8", "#d9730d", "#6b7280"
_PANELS_A_ROW = 3


class SelectionPath:
    """A path has a model's held-out scores as it loses features, and the model at each size.

    Get one from `selection_path`, which passes all the parameters.

    Parameters
    ----------
    ranking : Order
        The features, the most useful first.
    fits : dict
        The trained model of each size.
    smallest_as_good : int
        The size that "auto" takes.
    given : HeldOutScore
        The scores of the model that was passed in.
    given_is_fair : bool
        Whether that model never saw the held-out rows.

    Attributes
    ----------
    scores : DataFrame
        A row for each size that was trained: `n_features`, the held-out `loss` without
        regularizers, and the model's metrics.
    given : Series
        The same scores of the model that was passed in.
    smallest_as_good : int
        The size that "auto" takes.

    Examples
    --------
    >>> import numpy as np
    >>> import keras
    >>> from kfs.keras import selection_path
    >>> keras.utils.set_random_seed(0)
    >>> X = np.random.default_rng(0).normal(size=(300, 4)).astype("float32")
    >>> y = X[:, 2] - X[:, 3]
    >>> first = keras.layers.Dense(16, "relu")
    >>> model = keras.Sequential([keras.Input((4,)), first, keras.layers.Dense(1)])
    >>> model.compile(keras.optimizers.Adam(0.01), "mse")
    >>> history = model.fit(X, y, epochs=5, verbose=0)
    >>> path = selection_path(model, X, y, verbose=0)
    >>> compact, kept = path.at(2)
    >>> kept.tolist()
    [2, 3]
    """

    def __init__(
        self,
        ranking: Order,
        fits: dict[int, Refitted],
        smallest_as_good: int,
        given: HeldOutScore,
        given_is_fair: bool,
    ) -> None:
        self._ranking, self._fits, self._given_is_fair = ranking, fits, given_is_fair
        self.scores = pd.DataFrame(
            [{"n_features": size, **fits[size].score.row} for size in sorted(fits)]
        )
        self.given = pd.Series(given.row, name="given")
        self.smallest_as_good = smallest_as_good

    def at(self, k: int | Literal["auto"]) -> tuple[keras.Model, np.ndarray]:
        """Take the model of one size, without training.

        A size that `scores` lacks is cut from the next larger one, whose dropped features are
        replaced by what the others predict of them.

        Parameters
        ----------
        k : int or "auto"
            The number of features.

        Returns
        -------
        compact : keras.Model
            The smaller model. It is uncompiled, plain Keras, and loads without kfs.
        kept : ndarray
            The ascending positions of its features.
        """
        size = self.smallest_as_good if isinstance(k, str) and k == "auto" else k
        if not is_count(size, max(self._fits)) or int(size) < min(self._fits):
            raise InputError(
                f"The path has {min(self._fits):,} to {max(self._fits):,} features. "
                f"Give a whole number among those, or 'auto'. Got {k!r}."
            )
        fit = self._fits[min(each for each in self._fits if each >= int(size))]
        kept = self._ranking.kept(int(size))
        return fit.bench.compact(kept, fit.state), kept

    def plot(self) -> "Figure":
        """Draw the loss and each metric against the number of features.

        Returns
        -------
        matplotlib.figure.Figure
            A pyplot figure.
        """
        from matplotlib import pyplot, ticker

        names = [name for name, value in self.given.items() if isinstance(value, Real)]
        n_columns = min(len(names), _PANELS_A_ROW)
        n_rows = -(-len(names) // n_columns)
        size = max(4.2 * n_columns, 6.4), 3.2 * n_rows + 0.4
        figure = pyplot.figure(figsize=size, layout="constrained")
        scores, auto = self.scores.set_index("n_features"), self.smallest_as_good
        given = "given model" + ("" if self._given_is_fair else ", which may know these rows")
        for at, name in enumerate(names, start=1):
            axes = figure.add_subplot(n_rows, n_columns, at)
            axes.plot(scores[name], "o-", color=_BLUE, markersize=4, label="compact model")
            axes.axhline(self.given[name], color=_GREY, linestyle="--", label=given)
            ring: dict[str, Any] = {
                "markersize": 11,
                "markerfacecolor": "none",
                "markeredgewidth": 1.8,
            }
            axes.plot(auto, scores[name][auto], "o", color=_ORANGE, label=f'"auto": {auto}', **ring)
            axes.set(xscale="log", xlabel="Features", ylabel=f"Held-out {name}")
            axes.xaxis.set_major_locator(
                ticker.LogLocator(subs=(1, 2, 5) if scores.index[-1] < 1000 else (1,))
            )
            axes.xaxis.set_major_formatter("{x:,.0f}")
            axes.xaxis.set_minor_formatter(ticker.NullFormatter())
            axes.spines[["top", "right"]].set_visible(False)
        handles, labels = figure.axes[0].get_legend_handles_labels()
        figure.legend(handles, labels, loc="outside upper center", ncols=3, frameon=False)
        return figure

    def __repr__(self) -> str:
        return self.scores.to_string(index=False, float_format="{:.4g}".format)
