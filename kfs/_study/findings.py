"""A study and a validation each have one record, from which the rest is read."""

import copy
import html
from collections.abc import Callable
from functools import cached_property
from typing import Any

import pandas as pd

from kfs._core.errors import printable
from kfs._study import summary


class Findings:
    """Hold a verdict, with the scores and the predictions behind it."""

    def __init__(
        self, record: dict[str, Any], predictions: pd.DataFrame, report: str | Callable[[], str]
    ) -> None:
        self._record, self._predictions, self._draw = record, predictions, report

    @property
    def verdict(self) -> list[str]:
        """Return the sentences that open the summary."""
        return summary.verdict_of(self._record)

    @property
    def conclusion(self) -> str | None:
        """Return the verdict in a word or two, such as "signal". Run formats 1 and 2 have None."""
        return self._record.get("conclusion")

    @property
    def predictions(self) -> pd.DataFrame:
        """Return each scored row's truth and prediction, as in predictions.csv."""
        return self._predictions

    def to_dict(self) -> dict[str, Any]:
        """Return what result.json holds.

        Returns
        -------
        dict
            A copy of the record, in JSON's own types.
        """
        return copy.deepcopy(self._record)

    def __repr__(self) -> str:
        return printable("\n".join(summary.lines(self._record)))

    def _repr_html_(self) -> str:
        from kfs._report.pages import in_frame

        return in_frame(self._report or f"<pre>{html.escape(repr(self))}</pre>")

    @cached_property
    def _report(self) -> str:
        return self._draw() if callable(self._draw) else self._draw
