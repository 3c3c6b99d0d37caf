"""A run's evidence in sentences, which the summary, the report and result.json share."""

from kfs._core.errors import listing
from kfs._core.result import CHANCE, COVARIATES, FOREST, LASSO, PCA, RANDOM, baseline_rows
from kfs._core.run import Run


def verdict(run: Run) -> list[str]:
    """What a reviewer asks first, with the answer about chance as the first sentence."""
    if run.is_unsupervised:
        return _unsupervised_verdict(run)
    evidence, by_name = run.evidence, {score.metric: score for score in run.result.scores}
    metric = evidence.ranking_metric
    guess = evidence.baselines[CHANCE].scores[metric].mean
    against = f"{metric} {by_name[metric].with_interval()}, against {guess:.3f}."
    if not run.result.panel.size:
        none = f"No column passes a false discovery rate of {run.settings.fdr:g}"
        if run.covariates:
            return [f"{none}, beside {listing(run.covariates)}."]
        return [f"{none}, so none can be told from chance."]
    if not evidence.beats_chance:
        return [f"The panel can't be told from chance: {against}"]
    sentences, covariates = [f"The panel beats chance: {against}"], listing(run.covariates)
    if covariates and evidence.beats(COVARIATES):
        sentences.append(f"It adds to the covariates, {covariates}.")
    elif covariates:  # then beating chance may be their doing alone
        sentences = [
            f"What the panel adds to the covariates, {covariates}, can't be told from chance.",
            f"With them, the model has {against}",
        ]
    lasso = "A lasso with as many columns"
    if evidence.beats(LASSO):
        sentences.append("It beats a lasso with as many columns.")
    elif evidence.loses_to(LASSO):
        sentences.append(f"{lasso} is as good, and in fact better.")
    else:
        sentences.append(f"{lasso} is as good, as far as these rows can tell.")
    if evidence.loses_to(FOREST):
        sentences.append("A forest on all the columns is better.")
    return sentences


def remarks(run: Run) -> list[str]:
    """The other findings, and what is needed to read the scores rightly."""
    evidence, result, found = run.evidence, run.result, []
    if not run.card.features:
        return _size_remarks(run)
    if run.is_unsupervised:
        worst = list(run.worst_rebuilt.items())[:3]
        found = [f"Rebuilt worst: {', '.join(f'{n} ({max(s, 0):.0%})' for n, s in worst)}."]
        return found + (_size_remarks(run) if run.settings.chooses_size else [])
    if evidence.sensitivity and evidence.specificity:
        cutoff = "0.5" if run.card.cutoff is None else f"{run.card.cutoff:.3g}"
        found.append(f"The positive class is {listing([run.positive])}, at a cut-off of {cutoff}.")
        found.append(f"Sensitivity {evidence.sensitivity}.")
        found.append(f"Specificity {evidence.specificity}.")
    if result.fold_cutoffs:
        found.append("Each fold set its own cut-off for these two. The other scores use 0.5.")
    if (slope := evidence.calibration) and evidence.beats_chance:
        low, high = slope.interval
        reading = "too extreme" if high < 1 else "too cautious" if low > 1 else ""
        found.append(f"Calibration slope {slope}{reading and f': probabilities are {reading}'}.")
    if evidence.hazard_ratio:
        found.append(f"Hazard ratio {evidence.hazard_ratio}, of the higher-risk half to the lower.")
    if run.settings.chooses_size or run.settings.fdr:
        found += _size_remarks(run)
    if (most := baseline_rows(run.data)) < run.data.n_rows - len(result.folds[-1].rows):
        found.append(f"The lasso and the forest trained on {most:,} rows, which holds them back.")
    return found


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
    sizes, size = [fold.size for fold in run.result.folds], run.result.panel.size
    found = [f"The score is nested: each fold chose its own k ({', '.join(map(str, sizes))})."]
    if size and set(sizes) != {size}:
        own = [point.score for point in run.result.curve if point.size == size]
        found.append(
            f"So it isn't the score of the shipped size, {size}"
            + (f", which has {own[0].metric} {own[0].mean:.3f} on the curve." if own else ".")
        )
    return found
