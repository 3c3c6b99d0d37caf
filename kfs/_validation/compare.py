"""The thesis's experiment: four penalties on the same folds, each at its best strength."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import stats

from kfs._core.result import Arm, Outcome, Result, Score
from kfs._core.settings import Goal, Penalty
from kfs._validation.search import Search

ALPHA_GRID = (1e-4, 5e-4, 1e-3, 5e-3, 1e-2, 5e-2)
PENALIZED: tuple[Penalty, ...] = ("frobenius", "l21", "l21m2")
MOST_REFINEMENTS = 10
CHOSEN_ON_REPORTED_FOLDS = (
    "Each arm's alpha was chosen on the folds that are reported, as in the thesis, so these "
    "scores are optimistic. For a nested score, give --alpha A,B,... without --compare."
)
Trials = dict[tuple[Penalty, float], list[Outcome]]


def compare(search: Search, alphas: Sequence[float]) -> Result:
    """Compare the arms, then train the settings' own penalty at its best strength."""
    arms = compare_arms(search, alphas)
    result = search.by_strength([arms[search.settings.penalty].alpha])
    return replace(result, comparison=arms, warnings=(*result.warnings, CHOSEN_ON_REPORTED_FOLDS))


def compare_arms(search: Search, alphas: Sequence[float]) -> dict[str, Arm]:
    splits, metric = search.splits(), search.score([]).metric
    trials: Trials = {}

    def run(phase: str, wanted: list[tuple[Penalty, float]]) -> None:
        tasks = [
            search.fold_task(n, split, replace(search.settings, penalty=name, alpha=alpha), Goal())
            for name, alpha in wanted
            for n, split in enumerate(splits)
        ]
        outcomes = iter(search.runner.run(phase, tasks))
        trials.update({trial: [next(outcomes) for _ in splits] for trial in wanted})

    def arm(penalty: Penalty, alpha: float) -> Arm:
        outcomes = trials[penalty, alpha]
        score = Score.of(metric, (outcome.unpruned_score for outcome in outcomes))
        sparse_rate = float(np.mean([outcome.sparse_rate for outcome in outcomes]))
        return Arm(alpha, score, sparse_rate, search.score(outcomes))

    def best(penalty: Penalty) -> Arm:
        """Of equals, the first that was tried: a step has to help to be taken."""
        tried = (arm(name, alpha) for name, alpha in trials if name == penalty)
        return max(tried, key=lambda each: round(each.score.mean, 12))

    grid = sorted(set(alphas), reverse=True)
    run("Grid of alphas", [("none", 0.0), *((name, alpha) for name in PENALIZED for alpha in grid)])
    for _ in range(MOST_REFINEMENTS):
        steps = [(name, a) for name in PENALIZED for a in _next_alphas(best(name), name, trials)]
        if not steps:
            break
        run("Refining alpha", steps)

    arms = {name: best(name) for name in ("none", *PENALIZED)}
    test_to_train = float(np.mean([len(test) / len(train) for train, test in splits]))
    reference = arms["frobenius"]
    return {
        name: each
        if each is reference
        else replace(each, tests=paired_tests(each.score, reference.score, test_to_train))
        for name, each in arms.items()
    }


def paired_tests(score: Score, reference: Score, test_to_train: float) -> dict[str, float]:
    """One-sided paired t-tests that `score` is the higher; NaN if the differences don't vary.

    The corrected test allows for the overlap of the training sets (Nadeau and Bengio,
    "Inference for the Generalization Error").
    """
    differences = np.subtract(score.folds, reference.folds)
    differences = differences[np.isfinite(differences)]
    n, tests = len(differences), dict[str, float]()
    spread = differences.std(ddof=1) if n > 1 else 0.0
    for suffix, overlap in (("", 0.0), ("_corrected", test_to_train)):
        t = differences.mean() / (spread * np.sqrt(1 / n + overlap)) if spread > 1e-12 else np.nan
        tests |= {f"t{suffix}": float(t), f"p{suffix}": float(stats.t.sf(t, n - 1))}
    return tests


def _next_alphas(best: Arm, penalty: Penalty, trials: Trials) -> list[float]:
    """Steps of ±10% from the best strength, less any that lead back to one already tried."""
    tried = np.array([alpha for name, alpha in trials if name == penalty])
    steps = (float(f"{best.alpha * factor:.4g}") for factor in (1.1, 0.9))
    return [alpha for alpha in steps if not np.isclose(tried, alpha, rtol=0.02, atol=0).any()]
