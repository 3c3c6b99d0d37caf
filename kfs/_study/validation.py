"""Scoring a frozen model on a labelled cohort. Nothing here trains, or imports TensorFlow."""

import copy
import json
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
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
from kfs._core.ranges import RangeWatch, Tally
from kfs._core.settings import Metric
from kfs._core.targets import Classification, Regression, Survival, Target
from kfs._core.targets.choice import FAMILIES
from kfs._evidence.cohort import CohortEvidence
from kfs._evidence.shift import shifts
from kfs._store import ownership
from kfs._store.files import CsvWriter, without_nan
from kfs._study.validation_model import Frozen, frozen
from kfs._study.validation_rows import Scorable, from_arrays, refuse_unscorable


def validate(
    model: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    by: Any = None,
    prevalence: float | None = None,
) -> "Validation":
    """Score a frozen model on labelled rows that it has never seen, as `kfs-validate` does.

    Args:
        model: the path of an ONNX file or a run folder, a `Predictor`, a `Study`, or a fitted
            estimator.
        X: the rows, as `Predictor` takes them.
        y: their labels or numbers. For survival, two columns: the event, then the time. A row
            without any is left out.
        groups: each row's subject. Without it, kfs looks for repeated subjects in the rows.
        by: each row's site, sex or the like, for the same scores in each. A frame gives several.
        prevalence: of the positive class where the test will be used, for the predictive values
            and the decision curve.

    `y`, `groups` and `by` may also name a column of `X`.
    """
    model = frozen(model)
    check_prevalence(prevalence, model.card)
    found = validate_cohort(model, from_arrays(model.card, X, y, groups, by), prevalence)
    for message in found.evidence.warnings:
        warnings.warn(message, stacklevel=2)
    return found


class Validation:
    """How a frozen model did on a cohort. Print it for a summary; a notebook shows its report."""

    def __init__(self, evidence: CohortEvidence, ids: np.ndarray, id_name: str) -> None:
        self.evidence, self._ids, self._id_name = evidence, ids, id_name

    @property
    def verdict(self) -> list[str]:
        """The sentences that open the summary."""
        return self.evidence.verdict

    @property
    def scores(self) -> pd.DataFrame:
        """A row for each measure, by its name: its `value`, and its 95% `low` and `high`."""
        rows = {name: (each.value, *each.interval) for name, each in self.evidence.scores.items()}
        frame = pd.DataFrame.from_dict(rows, "index", columns=["value", "low", "high"])
        return frame.rename_axis("metric")

    @property
    def predictions(self) -> pd.DataFrame:
        """Each scored row's truth and prediction, as in predictions.csv."""
        return pd.DataFrame(dict(zip(*self._table(), strict=True)))

    def to_dict(self) -> dict[str, Any]:
        """What result.json holds."""
        return copy.deepcopy(self._record)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write result.json, predictions.csv and report.html. Only an earlier validation's go."""
        folder = Path(folder)
        ownership.refuse_foreign_files_of_validation(folder)
        record = json.dumps(self._record, indent=2, ensure_ascii=False) + "\n"
        texts = {ownership.REPORT: self._report, ownership.RESULT: record}
        folder.mkdir(parents=True, exist_ok=True)
        header, columns = self._table()
        with (
            ownership.recorded_path(folder / ownership.PREDICTIONS) as scratch,
            scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
        ):
            writer = CsvWriter(file)
            writer.write_header(header)
            writer.write_columns(columns)
        for name, text in texts.items():
            with ownership.recorded_path(folder / name) as scratch:
                scratch.write_text(text, encoding="utf-8", errors="backslashreplace")

    def __repr__(self) -> str:
        evidence, leading = self.evidence, self.evidence.leading
        n_rows, n_subjects = len(evidence.held), evidence.n_subjects
        subjects = f" of {n_subjects:,} subjects" * (n_subjects < n_rows)
        lines = [*self.verdict, "", f"Scores on {n_rows:,} rows{subjects}, with 95% intervals:"]
        lines += _aligned({name: each.in_full() for name, each in evidence.scores.items()})
        lines += evidence.remarks
        for column, levels in evidence.subgroups.items():
            lines += ["", f"{leading} by {column}:"]
            lines += _aligned(
                {
                    level: f"{each.scores[leading].in_full()}, n = {each.n_rows:,}"
                    for level, each in levels.items()
                }
            )
        largest = sorted(evidence.shifts.items(), key=lambda pair: -pair[1].size)[:5]
        if moves := [f"{name} {shift}" for name, shift in largest if str(shift)]:
            lines += ["", f"Largest shifts from training: {', '.join(moves)}."]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        from kfs._report.pages import in_frame

        return in_frame(self._report)

    @cached_property
    def _record(self) -> dict[str, Any]:
        return without_nan(self.evidence.to_record())

    @cached_property
    def _report(self) -> str:
        from kfs._report.pages import render_validation

        return render_validation(self.evidence)

    def _table(self) -> tuple[list[str], list[np.ndarray]]:
        header, columns = self.evidence.held.table(self.evidence.card)
        return ["id" if self._id_name in header else self._id_name, *header], [self._ids, *columns]


def check_prevalence(prevalence: float | None, card: ModelCard) -> None:
    if prevalence is not None and not 0 < prevalence < 1:
        raise InputError(f"The prevalence is {prevalence:g}. Give a share, such as 0.02 for 2%.")
    if prevalence is not None and len(card.classes) != 2:
        raise InputError("A prevalence needs a model of two classes. Leave it out.")


def validate_cohort(model: Frozen, scorable: Scorable, prevalence: float | None) -> Validation:
    """The cohort's columns are the model's features."""
    columns = np.arange(len(model.card.features))
    return _validated(model, scorable, columns, model.card.normalised, prevalence=prevalence)


def validate_test(
    card: ModelCard,
    model: Model,
    scorable: Scorable,
    metric: Metric,
    prevalence: float | None = None,
) -> Validation:
    """For `kfs-train --test`, whose cohort has the columns of training, with counts normalised."""
    final = Frozen("the final model", card, lambda rows, _: model.predict(rows))
    return _validated(final, scorable, model.columns, lambda rows: rows, prevalence, metric)


def _validated(
    model: Frozen,
    scorable: Scorable,
    columns: np.ndarray,
    normalised: Callable[[np.ndarray], np.ndarray],
    prevalence: float | None = None,
    metric: Metric | None = None,
) -> Validation:
    card, cohort, rows = model.card, scorable.cohort, scorable.rows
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
    found = [*cohort.warnings, *scorable.warnings, *filter(None, [watch.warning(these)])]
    if watch.n_unmeasured:
        found.append(
            f"{watch.n_unmeasured:,} of the {len(rows):,} rows in {cohort.source} have none of the "
            "panel's columns, so they are left out."
        )
    is_kept = np.concatenate(is_measured)
    rows = rows[is_kept]
    refuse_unscorable(cohort, rows)
    held = _held_out(model, scorable, rows, np.concatenate(outputs)[is_kept])
    n_subjects = len(rows) if held.subjects is None else len(np.unique(held.subjects))
    evidence = CohortEvidence(
        model.name,
        cohort.source,
        card,
        held,
        shifts(card, tally.distributions(), watch.shares_outside(), n_subjects),
        {column: texts[rows] for column, texts in cohort.by.items()},
        prevalence,
        metric,
        [*cohort.notes, *scorable.notes],
        found,
    )
    if cohort.ids is None:
        return Validation(evidence, rows + 1, "row")
    return Validation(evidence, cohort.ids[rows], card.reader.get("id") or "id")


def _held_out(model: Frozen, scorable: Scorable, rows: np.ndarray, outputs: np.ndarray) -> HeldOut:
    card, cohort = model.card, scorable.cohort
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
    """With the model's positive class, and its family, whose metric is the one that it claims."""
    if isinstance(target, Regression) and card.family:
        return FAMILIES[card.family](target.values, target.names)  # no row is taken for an outlier
    if isinstance(target, Classification) and len(target.classes) == 2:
        positive = target.likely_positive if card.positive is None else card.positive
        target = replace(target, positive=positive)
    return target.with_family(rows, card.family) if card.family else target


def _aligned(rows: dict[str, str]) -> list[str]:
    width = max(map(len, rows))
    return [f"  {name:{width}}  {text}" for name, text in rows.items()]
