"""Score a frozen model on a labelled cohort. Nothing here trains, or imports TensorFlow."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kfs._core.card import ModelCard
from kfs._core.errors import InputError, listing
from kfs._core.held_out import HeldOut
from kfs._core.matrix import dense_blocks
from kfs._core.model import Model
from kfs._core.settings import Metric
from kfs._core.targets import (
    Classification,
    Positive,
    Reconstruction,
    Regression,
    Robust,
    Survival,
    Target,
)
from kfs._evidence.cohort import CohortEvidence
from kfs._evidence.shift import shifts
from kfs._guessing.family import in_family
from kfs._guessing.numbers import FAMILIES, choose_loss
from kfs._intake.cohort import Cohort, load_labelled
from kfs._intake.files import Files
from kfs._intake.in_memory import from_blocks, paired, table_of
from kfs._intake.options import ReadOptions
from kfs._intake.ranges import RangeWatch, Tally
from kfs._intake.roles.places import Roles
from kfs._store import ownership
from kfs._store.results import write_results
from kfs._study.findings import Findings
from kfs._study.predictions import with_ids
from kfs._study.record import cohort_record
from kfs._study.validation_model import Frozen, frozen
from kfs._study.validation_rows import Scorable, refuse_unscorable, scorable
from kfs._study.watching import watch_feed


def validate(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    by: Any = None,
    sample_weight: Any = None,
    prevalence: float | None = None,
) -> "Validation":
    """Score a frozen model on rows that it has never seen, as `kfs-validate` does.

    Without `y`, the inputs are only compared with those of training. `y`, `groups`, `by` and
    `sample_weight` may also name a column of `X`.

    Parameters
    ----------
    model : path, Predictor, Study or fitted estimator
        The model. A path is that of an ONNX file or a run folder.
    X : frame, array or dict of frames
        The rows, as `Predictor` takes them.
    y : array, series or frame, default=None
        The labels or numbers. Survival has two columns: the event, then the time.
    groups : array, default=None
        Each row's subject, whose rows stay together. Without it, kfs looks for subjects
        itself.
    by : array or frame, default=None
        Each row's site, sex or the like, for the same scores in each. A frame gives
        several.
    sample_weight : array, default=None
        A weight for each row.
    prevalence : float, default=None
        The share of the positive class where the test will be used, for the predictive
        values and the decision curve.

    Returns
    -------
    Validation
        The verdict, the scores and the shifts of the inputs.

    Examples
    --------
    >>> import kfs
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = kfs.KFSRegressor(2, model="linear", random_state=0).fit(X[:300], y[:300])
    >>> kfs.validate(model, X[300:], y[300:]).conclusion
    'signal'
    >>> kfs.validate(model, 100 * X[300:]).conclusion
    'shifted'
    """
    model = frozen(model)
    X = from_blocks(X, y, model.card)
    roles = paired(
        table_of(X, "the new cohort"), y, groups=groups, sample_weight=sample_weight, by=by
    )
    targets = tuple(place.name for place in roles.targets)
    found = validate_cohort(model, roles, ReadOptions(target=targets), (), prevalence)
    for message in found._record["warnings"]:
        warnings.warn(message, stacklevel=2)
    return found


class Validation(Findings):
    """A validation tells how a frozen model did on a cohort.

    Get one from `kfs.validate`. Print it for a summary. A notebook shows its report.

    Parameters
    ----------
    record : dict
        What result.json holds. kfs passes it.
    predictions : DataFrame
        Each scored row's truth and prediction. kfs passes it.
    report : str or callable
        The report's page. kfs passes it.

    Examples
    --------
    >>> import kfs
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = kfs.KFSRegressor(2, model="linear", random_state=0).fit(X[:300], y[:300])
    >>> found = kfs.validate(model, X[300:], y[300:])
    >>> float(found.scores.loc["r2", "value"]) > 0.3
    True
    >>> found.save("validation")
    """

    @property
    def scores(self) -> pd.DataFrame:
        """Return a row for each measure, by its name: its `value`, and its 95% `low` and `high`."""
        rows = {name: (s["value"], *s["interval"]) for name, s in self._record["scores"].items()}
        frame = pd.DataFrame.from_dict(rows, "index", float, ["value", "low", "high"])
        return frame.rename_axis("metric")

    def save(self, folder: str | PathLike[str]) -> None:
        """Write result.json, predictions.csv and report.html.

        Parameters
        ----------
        folder : str or Path
            The folder. Only an earlier validation's unchanged files are replaced.
        """
        folder = Path(folder)
        ownership.refuse_foreign_files_of_validation(folder)
        folder.mkdir(parents=True, exist_ok=True)
        tables = {ownership.PREDICTIONS: self.predictions}
        write_results(folder, self._record, self._report, tables)
        if self.predictions.empty:  # those of an earlier validation
            (folder / ownership.PREDICTIONS).unlink(missing_ok=True)


def check_prevalence(prevalence: float | None, card: ModelCard) -> None:
    if prevalence is not None and not 0 < prevalence < 1:
        raise InputError(f"The prevalence is {prevalence:g}. Give a share, such as 0.02 for 2%.")
    if prevalence is not None and len(card.classes) != 2:
        raise InputError("A prevalence needs a model of two classes. Leave it out.")


def validate_cohort(
    model: Frozen,
    source: Files | Roles,
    options: ReadOptions,
    by: Sequence[str],
    prevalence: float | None,
) -> Validation:
    """Read a cohort, from a file or from Python, and score the model on it."""
    check_prevalence(prevalence, model.card)
    cohort = load_labelled(source, options, _with_target(model.card, options), by)
    if isinstance(cohort.target, Reconstruction):
        return _of_feed(model, cohort, prevalence)
    if model.card.task is None and not model.card.classes:
        _refuse_two_classes(cohort)
    columns = np.arange(len(model.card.features))
    evidence, rows = _scored(model, scorable(cohort), columns, model.card.normalised, prevalence)
    record, id_name = cohort_record(evidence), model.card.reader.get("id") or "id"
    predictions = with_ids(*evidence.held.table(model.card), rows, cohort.ids, id_name)
    return Validation(record, predictions, partial(_report, evidence, record))


def _of_feed(model: Frozen, feed: Cohort, prevalence: float | None) -> Validation:
    if feed.by or prevalence is not None:
        raise InputError(
            f"{feed.source} lacks the target {listing(model.card.targets)}, which --by and "
            "--prevalence need. Name it with --target or --labels."
        )
    if not model.card.distributions:
        raise InputError(
            f"{feed.source} lacks the target {listing(model.card.targets)}, and {model.name} is "
            "too old to know its training rows' distribution. Give the target, or train again."
        )
    record, found = watch_feed(model.card, feed)
    return Validation(
        record, pd.DataFrame(), partial(_feed_report, model.name, model.card, record, found)
    )


def _feed_report(name: str, card: ModelCard, record: dict[str, Any], found: Any) -> str:
    from kfs._report.pages import fill

    return fill("feed.html", model=name, card=card, record=record, shifts=found)


def _with_target(card: ModelCard, options: ReadOptions) -> ModelCard:
    """A user's own Keras model doesn't know what it predicts."""
    if card.task is not None:
        return card
    if not options.target:
        raise InputError("This model doesn't know its target. Name the column with --target.")
    task = Classification.task if card.classes else Regression.task
    return replace(card, task=task, targets=",".join(options.target).split(","))


def _refuse_two_classes(cohort: Cohort) -> None:
    """One output may be a logit, which can't be told from a number that is predicted."""
    values = cohort.target.values
    if len(np.unique(values[~np.isnan(values)])) == 2:
        raise InputError(
            f"{listing(cohort.target.names)} has two values, and the model doesn't know that it "
            "predicts classes. Export it again with its two labels as --classes (classes=)."
        )


def _report(evidence: CohortEvidence, record: dict[str, Any]) -> str:
    from kfs._report.pages import render_validation

    return render_validation(evidence, record)


def validate_test(
    card: ModelCard,
    model: Model,
    checked: Scorable,
    metric: Metric,
    prevalence: float | None = None,
) -> tuple[CohortEvidence, np.ndarray]:
    """Score the cohort of `--test`, which has the columns of training. Also give the rows used."""
    final = Frozen("the final model", card, lambda rows, _: model.predict(rows))
    return _scored(final, checked, model.columns, lambda rows: rows, prevalence, metric)


def _scored(
    model: Frozen,
    checked: Scorable,
    columns: np.ndarray,
    normalised: Callable[[np.ndarray], np.ndarray],
    prevalence: float | None = None,
    metric: Metric | None = None,
) -> tuple[CohortEvidence, np.ndarray]:
    """Return the evidence, and the rows that it is of."""
    card, cohort, rows = model.card, checked.cohort, checked.rows
    watch, tally = RangeWatch(card), Tally(card.columns, card.categories)
    outputs, is_measured, n_read = [], [], 0
    for block in dense_blocks(cohort.X, rows, columns):
        outputs.append(model.outputs(block, n_read + 1))
        values, n_read = normalised(block), n_read + len(block)
        watch.add_normalised(values)
        tally.add(values)
        is_measured.append(~card.is_unmeasured(values))
    these = f"The rows of {cohort.source}"
    watch.refuse_blank_columns(these)
    found = [*cohort.warnings, *checked.warnings, *watch.warnings(these)]
    if watch.n_unmeasured:
        found.append(
            f"{watch.n_unmeasured:,} of the {len(rows):,} rows in {cohort.source} have none of the "
            "panel's columns, so they are left out."
        )
    is_kept = np.concatenate(is_measured)
    rows, predicted = rows[is_kept], np.concatenate(outputs)[is_kept]
    refuse_unscorable(cohort, rows)
    held = _held_out(model, checked, rows, predicted)
    held, is_usable, far = _without_outliers(
        held, card, rows + 1 if cohort.ids is None else cohort.ids[rows]
    )
    rows, found = rows[is_usable], [*found, *far]
    n_subjects = len(rows) if held.subjects is None else len(np.unique(held.subjects))
    evidence = CohortEvidence(
        model.name,
        cohort.source,
        card,
        held,
        shifts(card, tally.distributions(card), watch.shares_outside(), n_subjects),
        {column: texts[rows] for column, texts in cohort.by.items()},
        prevalence,
        metric,
        [*cohort.notes, *checked.notes],
        found,
    )
    return evidence, rows


def _without_outliers(
    held: HeldOut, card: ModelCard, names: np.ndarray
) -> tuple[HeldOut, np.ndarray, list[str]]:
    """Leave out the values that can't belong, as the claim did. Also mask the rows, and say so."""
    target, every = held.target, np.arange(len(held))
    if not isinstance(target, Regression):
        return held, np.ones(len(held), bool), []
    x = held.outputs - held.outputs.mean(axis=0)  # what the model foresees is no typing error
    x /= x.std(axis=0).clip(1e-30)
    is_logged = card.family == Positive.family and not (held.truth <= 0).any()
    family = Positive.family if is_logged else Robust.family
    bounded = choose_loss(replace(target, values=held.truth), every, family, x.__getitem__)
    is_usable = bounded.is_usable(every)
    notes = [note.replace("of training and ", "") for note in bounded.family_notes(names)]
    return replace(held, truth=bounded.inliers).take(is_usable), is_usable, notes


def _held_out(model: Frozen, checked: Scorable, rows: np.ndarray, outputs: np.ndarray) -> HeldOut:
    card, cohort = model.card, checked.cohort
    target = _as_trained(cohort.target, card, rows)
    if outputs.shape[1] != target.n_outputs:
        raise InputError(
            f"{model.name} has {outputs.shape[1]:,} output(s), which don't match the target "
            f"{listing(target.names)} of {cohort.source}."
        )
    held = HeldOut.of(replace(cohort, target=target), rows, outputs)
    if card.cutoff is not None:
        return replace(held, cutoffs=np.full(len(rows), card.cutoff))
    if not isinstance(target, Survival):
        return held
    risks, horizons = outputs[:, 0], tuple(card.horizons)
    survival = card.survival(risks, horizons) if horizons else None
    return replace(
        held, horizons=horizons, survival=survival, is_high_risk=risks > np.median(risks)
    )


def _as_trained(target: Target, card: ModelCard, rows: np.ndarray) -> Target:
    """Give the target the model's positive class, and its family, whose metric is the one that it
    claims.
    """
    if isinstance(target, Regression) and card.family:
        return FAMILIES[card.family](target.values, target.names)
    if isinstance(target, Classification) and len(target.classes) == 2:
        positive = target.likely_positive if card.positive is None else card.positive
        target = replace(target, positive=positive)
    return in_family(target, rows, card.family) if card.family else target
