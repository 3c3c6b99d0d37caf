"""A `Study` is a finished run, fresh or from its folder."""

import warnings
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from kfs import __version__
from kfs._core.errors import InputError, listing
from kfs._deploy.destination import Destination
from kfs._models.runtime import load_tensorflow
from kfs._store import checkpoints, run_folder
from kfs._store.run_folder import Contents
from kfs._store.shipped_model import read_shipped
from kfs._study import summary
from kfs._study.findings import Findings


class Study(Findings):
    """A study holds a panel, its scores on held-out rows, and the model that reads it.

    Get one from `kfs.evaluate`, or from a run folder with `Study.load`. Print it for a summary.
    A notebook shows its report.

    Parameters
    ----------
    contents : Contents
        What a run folder holds. kfs passes it.
    identity : dict, default=None
        What the result depends on. kfs passes it.

    Examples
    --------
    >>> import kfs
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> study = kfs.evaluate(kfs.KFSRegressor(2, model="linear"), X, y, verbose=False)
    >>> study.save("diabetes")
    >>> sorted(kfs.Study.load("diabetes").selected)
    ['bmi', 's5']
    >>> figure = study.plot("score_against_size")
    >>> study.export("diabetes.onnx", interval=0.9)
    """

    def __init__(self, contents: Contents, identity: checkpoints.Identity | None = None) -> None:
        super().__init__(contents.record, contents.predictions, contents.report)
        self._contents, self._identity = contents, identity

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> "Study":
        """Open a run folder that `kfs-train` or `save` wrote, in any release.

        Parameters
        ----------
        folder : str or Path
            The run folder.

        Returns
        -------
        Study
            The finished study.
        """
        path = Path(folder)
        contents = run_folder.read_run(path, lambda: read_shipped(path)[1])
        return cls(contents, checkpoints.recorded_identity(path))

    @property
    def selected(self) -> list[str]:
        """Return the panel, most important first."""
        return list(self._record["selected"])

    @property
    def features(self) -> pd.DataFrame:
        """Return a row for each selected column, as in features.csv."""
        return self._contents.features

    @property
    def coefficients(self) -> pd.DataFrame | None:
        """Return the equation, if the model is linear."""
        return self._contents.coefficients

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Return a row for each model and metric: the mean, its 95% interval, and the
        panel's lead.
        """
        return pd.DataFrame(summary.score_rows(self._record))

    @cached_property
    def estimator(self) -> Any:
        """Return one of kfs's estimators, fitted on all the rows. None if nothing was selected."""
        from kfs._estimators.restoring import restored

        contents, is_linear = self._contents, self.coefficients is not None
        return contents.panel and restored(
            contents.card, contents.panel, self._record["seed"], is_linear
        )

    @cached_property
    def figures(self) -> dict[str, str]:
        """Return each figure of the report as the text of an SVG file, by its name."""
        return {name: getattr(each, "svg", each) for name, each in self._contents.figures().items()}

    def plot(self, name: str) -> Any:
        """Draw one of the report's figures afresh, to change it or to save it in another format.

        A study from `Study.load` has its figures only as SVG, in `figures`.

        Parameters
        ----------
        name : str
            One of the keys of `figures`.

        Returns
        -------
        matplotlib.figure.Figure
            A new figure, which pyplot doesn't manage.
        """
        drawings = self._contents.figures()
        if name not in drawings:
            raise InputError(f"There is no figure {name!r}. There are {listing(drawings, 30)}.")
        if isinstance(drawings[name], str):
            raise InputError(
                f"A loaded study has {name!r} only as SVG, in study.figures. To draw it afresh, "
                "call kfs.evaluate again with its folder, which resumes without training."
            )
        return drawings[name].figure()

    def save(self, folder: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write a run folder, like that of `kfs-train`.

        Parameters
        ----------
        folder : str or Path
            The folder, which is created if need be.
        overwrite : bool, default=False
            Replace a different run that is there.
        """
        own = {checkpoints.VERSION: __version__, "the study": checkpoints.digest(self._record)}
        with checkpoints.claim(Path(folder), self._identity or own, overwrite, warnings.warn):
            self._write(Path(folder))

    def export(
        self,
        path: str | PathLike[str],
        *,
        k: int | None = None,
        float64: bool = False,
        label_index: bool = False,
        int8: bool = False,
        inputs: str | None = None,
        interval: float | None = None,
        overwrite: bool = False,
    ) -> None:
        """Write the model as `kfs-export` does.

        Parameters
        ----------
        path : str or Path
            The file to write. A name that ends in .h gives a C header.
        k : int, default=None
            Another of the sizes that were scored, in place of the study's own.
        float64 : bool, default=False
            Take doubles, for values whose differences float32 would lose.
        label_index : bool, default=False
            Give the label as a position among the classes.
        int8 : bool, default=False
            Store a header's weights in 8 bits.
        inputs : "named" or "matrix", default=None
            An input for each column, or one matrix. None takes the first if a column is text.
        interval : float, default=None
            Add the ends of a prediction interval of this level. It needs a study's model.
        overwrite : bool, default=False
            Replace a file that isn't an unchanged export.
        """
        if (panel := self._contents.panel) is None:
            raise InputError("This study selected no column, so it has no model.")
        panels = [*self._contents.other_panels, (self._contents.card, panel)]
        card, panel = run_folder.panel_of_size(panels, panel.size if k is None else k)
        to = Destination(Path(path), overwrite, float64, label_index, int8, inputs, interval)
        from kfs._deploy.panel_file import export_panel

        export_panel(panel.model, card, to)

    def _write(self, folder: Path) -> None:
        run_folder.write_run(folder, self._contents, self._report, self.figures, self._write_model)

    def _write_model(self, path: Path) -> None:
        load_tensorflow()
        from kfs._models.keras_model import to_keras

        assert self._contents.panel is not None
        to_keras(self._contents.panel.model, is_count=self._contents.card.is_count).save(path)
