"""Put a run's evidence in sentences, which the summary, the report and result.json share."""

from typing import Literal, TypeAlias

import numpy as np

from kfs._core.errors import listing
from kfs._core.result import (
    BOOSTING,
    CHANCE,
    COVARIATES,
    FOREST,
    LASSO,
    LINEAR,
    PCA,
    RANDOM,
    TUNED_LASSO,
    baseline_rows,
)
from kfs._core.run import Run
from kfs._evidence.cohort import CohortEvidence
from kfs._study import cohort_verdict, sentences

Conclusion: TypeAlias = Literal["signal", "no signal", "confounded"]
RIVALS = {
    TUNED_LASSO: "A lasso that chooses its own size",
    FOREST: "A forest",
    BOOSTING: "Gradient boosting",
}
_UNDECIDED = ", as far as these rows can tell."


def conclusion(run: Run, test: CohortEvidence | None) -> Conclusion:
    if _predicts_without_a_panel(run):
        return "signal"
    if not run.evidence.beats_chance or _fails(test):
        return "no signal"
    if _explained_by(run):
        return "confounded"
    return "signal" if run.result.panel.size else "no signal"


def verdict(run: Run, test: CohortEvidence | None) -> list[str]:
    """Answer what a reviewer asks first. The first sentence gives the conclusion."""
    own = _cross_validated_verdict(run)
    if test is None or not (test.falls_short or test.miscalibration):
        return own
    if not _fails(test):
        return own + cohort_verdict.verdict(test)
    first = f"In cross-validation, {own[0][0].lower()}{own[0][1:]}"
    return ["The panel fails on the test cohort.", *cohort_verdict.verdict(test), first]


def _predicts_without_a_panel(run: Run) -> bool:
    """Tell whether no column passed a false discovery rate, though all of them together beat
    chance.
    """
    if run.result.panel.size or not run.settings.fdr or run.covariates or run.confounders:
        return False
    baselines, metric = run.evidence.baselines, run.evidence.ranking_metric
    trees = baselines.get(FOREST) or baselines[BOOSTING]
    return trees.scores[metric].interval[0] > baselines[CHANCE].scores[metric].mean


def _fails(test: CohortEvidence | None) -> bool:
    """A small cohort that can't tell the model from chance may still agree with its claim."""
    return test is not None and test.falls_short and cohort_verdict.conclusion(test) != "signal"


def _cross_validated_verdict(run: Run) -> list[str]:
    if run.is_unsupervised:
        return _unsupervised_verdict(run)
    own = run.leading_score
    guess = run.evidence.baselines[CHANCE].scores[own.metric].mean
    against = sentences.against_a_guess(own.metric, own.with_interval(), guess)
    if not run.result.panel.size:
        if run.settings.fdr is None:
            return ["The selector kept no column."]
        none = f"No column passes a false discovery rate of {run.settings.fdr:g}"
        if run.covariates:
            return [f"{none}, beside {listing(run.covariates)}."]
        if _predicts_without_a_panel(run):
            return [f"{none}, but the columns predict together. Choose k in place of a rate."]
        return [f"{none}, so none can be told from chance."]
    if not run.evidence.beats_chance:
        return [f"The panel can't be told from chance: {against}", *_winner(run)]
    if cause := _explained_by(run):
        return [
            f"What the panel adds to {cause} can't be told from chance.",
            f"So its score may only reflect that: {against}",
        ]
    known = [_covariates(run)] * bool(run.covariates) + [*run.confounders]
    added = [f"It adds to {' and to '.join(known)}."] if known else []
    if not own.interval[0] > guess:  # it passed another test
        follow = "the target" if run.data.time is None else "the target's ups and downs"
        added.insert(0, f"That score is uncertain, but the predictions clearly follow {follow}.")
    return [f"The panel beats chance: {against}", *added, *_at_sites(run), *_comparisons(run)]


def _at_sites(run: Run) -> list[str]:
    if not (sites := run.evidence.sites) or not np.isfinite(sites.at_new_site).all():
        return []
    low, high = sites.at_new_site
    return [f"At a new site, expect {run.evidence.ranking_metric} {low:z.2f} to {high:z.2f}."]


def remarks(run: Run) -> list[str]:
    """Return the other findings, and what is needed to read the scores rightly."""
    evidence, found = run.evidence, []
    if not run.card.features:
        return _size_remarks(run)
    if run.is_unsupervised:
        worst = list(run.worst_rebuilt.items())[:3]
        found = [f"Rebuilt worst: {', '.join(f'{n} ({max(s, 0):.0%})' for n, s in worst)}."]
    found += _confounder_remarks(run) + _class_remarks(run)
    if "rmse" in (measures := evidence.measures):
        rmse, mae = measures["rmse"].in_full(), measures["mae"].in_full()
        found.append(f"Errors, in the target's units: RMSE {rmse}, mean absolute {mae}.")
    found += sentences.calibration_remarks(measures) if evidence.beats_chance else []
    if evidence.hazard_ratio:
        found.append(f"Hazard ratio {evidence.hazard_ratio}, of the higher-risk half to the lower.")
    found += _size_remarks(run)
    most, n_trained = baseline_rows(run.data), run.data.n_rows - len(run.result.folds[-1].rows)
    if most < n_trained and LASSO in evidence.baselines:
        who = "lassos and the forest" if FOREST in evidence.baselines else "lassos"
        found.append(f"The {who} trained on {most:,} rows, which holds them back.")
    return found


def _confounder_remarks(run: Run) -> list[str]:
    names = [name for name in run.data.annotations if repr(name) in run.confounders]
    if not names:
        return []
    way_out = run.source.spelling.drop(names)
    return [f"The panel had to add to {listing(names)}. {way_out} overrules that."]


def _class_remarks(run: Run) -> list[str]:
    if not (rates := run.evidence.rates):
        return []
    measures, prevalence = run.evidence.measures, run.settings.prevalence
    where = f" at a prevalence of {100 * prevalence:g}%" if prevalence else ""
    return [
        sentences.positive_class(run.positive, run.card.cutoff),
        f"Sensitivity {rates['sensitivity']}. Specificity {rates['specificity']}.",
        f"Predictive values{where}: positive {measures['ppv']}, negative {measures['npv']}.",
    ]


def _explained_by(run: Run) -> str:
    """Return what the panel adds nothing to, if anything."""
    adds = run.adds_to_confounders or bool(run.confounders)
    if run.covariates and not (adds and run.evidence.beats(COVARIATES)):
        return f"{_covariates(run)},"
    return "" if run.adds_to_confounders else " and ".join(run.confounders)


def _covariates(run: Run) -> str:
    return f"the covariates, {listing(run.covariates)}"


def _comparisons(run: Run) -> list[str]:
    evidence, lasso = run.evidence, "a lasso with as many columns"
    found = [f"It beats {lasso}." if evidence.beats(LASSO) else _standing(run, LASSO, lasso)]
    if LINEAR in evidence.baselines and not evidence.beats(LINEAR):
        found.append(_standing(run, LINEAR, "a linear model on the same columns"))
    if sum(sentence.endswith(_UNDECIDED) for sentence in found) > 1:
        found[1] = found[1].replace(_UNDECIDED, " too.")
    return found + _winner(run)


def _winner(run: Run) -> list[str]:
    """Name the best baseline that may use any number of columns, if it is clearly better."""
    evidence = run.evidence
    leads = {
        name: baseline.differences[evidence.metric].mean
        for name, baseline in evidence.baselines.items()
        if name in RIVALS and evidence.loses_to(name)
    }
    if not leads:
        return []
    best = min(leads, key=leads.__getitem__)
    size = run.result.baseline_size(best)
    return [f"{RIVALS[best]} is better, by {-leads[best]:.3f}, with {size:,} columns."]


def _standing(run: Run, name: str, rival: str) -> str:
    """Describe a baseline that the panel doesn't beat."""
    evidence, rival = run.evidence, rival.capitalize()
    lead = evidence.baselines[name].differences[evidence.metric].mean
    if evidence.loses_to(name) and round(lead, 3) < 0:
        return f"{rival} is better, by {-lead:.3f}."
    if round(lead, 3) < 0:
        return f"{rival} is ahead by {-lead:.3f}, which may be chance."
    return f"{rival} is as good{_UNDECIDED}"


def _unsupervised_verdict(run: Run) -> list[str]:
    own, baselines = run.result.score, run.evidence.baselines
    random, pca = (baselines[name].scores[own.metric].mean for name in (RANDOM, PCA))
    standing = "beats" if run.evidence.beats_chance else "is no better than"
    return [
        f"The panel explains {own.mean:z.1%} of the held-out variance, "
        f"and {standing} random columns ({random:z.1%}).",
        f"PCA with as many components, which needs every column, explains {pca:z.1%}.",
    ]


def _size_remarks(run: Run) -> list[str]:
    sizes = [fold.size for fold in run.result.folds]
    if set(sizes) == {run.result.panel.size}:
        return []
    shown = ", ".join(map(str, sizes)) if len(sizes) <= 10 else f"{min(sizes)} to {max(sizes)}"
    return [f"To keep the score honest, each fold chose its own k: {shown}."]
