"""Score each site while it is held out, and pool them as a meta-analysis with random effects does.

This is Steyerberg and Harrell's internal-external cross-validation.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from kfs._core.dataset import Sites
from kfs._core.evidence import UNDEFINED, Estimate, SiteScores, Subgroup
from kfs._core.held_out import HeldOut
from kfs._core.result import NO_INTERVAL, Interval
from kfs._evidence.cohort import fixed_scores
from kfs._evidence.intervals import quantile
from kfs._evidence.metrics import by_chance


def site_scores(
    held: HeldOut, rows: np.ndarray, sites: Sites, prevalence: float | None
) -> SiteScores:
    """`rows` says where those of `held` are in the table."""
    held, by_site = replace(held, is_cross_validated=False), {}
    for code, name in enumerate(sites.names):
        own = held.take(sites.codes[rows] == code)
        by_site[name] = Subgroup(len(own), fixed_scores(own, (), prevalence))
    metric = held.target.ranking_metric
    estimates = [each.scores[metric] for each in by_site.values()]
    return SiteScores(by_site, *pool(estimates, is_share=by_chance(metric) > 0))


def pool(estimates: Sequence[Estimate], is_share: bool) -> tuple[Estimate, Interval]:
    """Return the pooled score, and the range for a new site, which takes three sites.

    A share such as an AUC is pooled as its logit. A share explained has no lower end, and is
    pooled as the logarithm of what it leaves.
    """
    from statsmodels.stats.meta_analysis import combine_effects

    def back(values: np.ndarray) -> list[float]:
        return (expit(values) if is_share else 1 - np.exp(-values)).tolist()

    stored = np.array([(each.value, *each.interval) for each in estimates]).clip(max=0.999)
    value, low, high = (logit(stored.clip(0.001)) if is_share else -np.log1p(-stored)).T
    is_known = np.isfinite(value) & (high > low)
    if (count := int(is_known.sum())) < 2:
        return UNDEFINED, NO_INTERVAL
    value, variance = value[is_known], np.square((high - low)[is_known] / (2 * 1.96))
    found = combine_effects(value, variance)  # by Paule and Mandel's method
    mean, error = found.mean_effect_re, max(found.sd_eff_w_re, found.sd_eff_w_re_hksj)
    ends = back(mean + np.array([0, -1, 1]) * quantile(count - 1) * error)
    pooled = Estimate(ends[0], (ends[1], ends[2]))
    if count < 3:
        return pooled, NO_INTERVAL
    lowest, highest = back(
        mean + np.array([-1, 1]) * quantile(count - 2) * np.sqrt(max(found.tau2, 0) + error**2)
    )
    return pooled, (lowest, highest)
