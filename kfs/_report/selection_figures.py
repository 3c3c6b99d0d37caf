"""Draw what was selected: the curve, the path and the pixel map."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from kfs._core.evidence import Estimate, SiteScores
from kfs._core.matrix import read, sample_rows
from kfs._core.result import PCA, RANDOM
from kfs._core.run import Run
from kfs._evidence.metrics import by_chance
from kfs._report.drawing import BLUE, GREY, ORANGE, Drawing, log_scale, short

NAMED_PATHS, DRAWN_PATHS, DRAWN_SITES = 8, 60, 40
_RIVALS = {PCA: ("PCA, from every column", "--"), RANDOM: ("random columns", ":")}


def score_curve(run: Run, against_cost: bool = False) -> Drawing:
    result = run.result
    x = [point.cost if against_cost else point.size for point in result.curve]
    means = np.array([point.score.mean for point in result.curve])
    spreads = np.array([point.score.std for point in result.curve])

    def draw(axes: Axes) -> None:
        axes.fill_between(x, means - spreads, means + spreads, color=BLUE, alpha=0.15, lw=0)
        kind = "linear models" if run.is_unsupervised else "quick fits"
        axes.plot(x, means, "o-", color=BLUE, ms=3, label=f"{kind}, ± spread")
        for name in result.curve[0].baselines:
            label, style = _RIVALS[name]
            scores = [point.baselines[name].mean for point in result.curve]
            axes.plot(x, scores, color=GREY, ls=style, lw=1.2, label=label)
        if not run.is_unsupervised:
            axes.axhline(
                result.whole_scores[0].mean, color=GREY, ls="--", lw=1, label=run.baseline_name
            )
        chosen = result.panel.cost if against_cost else result.panel.size
        score = result.score
        axes.errorbar(chosen, score.mean, score.std, fmt="D", color=ORANGE, label="this panel")
        axes.set_ylabel(score.metric)
        axes.legend(loc="best")
        if against_cost:
            axes.set_xlabel("cost of the panel")
        else:
            _size_axis(axes, [point.size for point in result.curve])

    return Drawing(draw)


def deciding_curve(run: Run) -> Drawing:
    curve, size = run.result.choice, run.result.panel.size
    sizes = [point.size for point in curve]

    def draw(above: Axes, below: Axes) -> None:
        means = [point.deciding.mean for point in curve]
        above.plot(sizes, means, "o-", color=BLUE, ms=3, label="quick fits on inner folds")
        above.set_ylim(above.get_ylim())  # the charge would take the axis far down
        nets = [point.net for point in curve]
        above.plot(sizes, nets, color=GREY, ls="--", lw=1.2, label="less a charge for each column")
        above.axvline(size, color=ORANGE, lw=1.2, label=f"chosen: {size}")
        above.set_ylabel(curve[0].deciding.metric)
        above.legend(loc="best")
        below.vlines(sizes, 0, [point.weight for point in curve], color=BLUE, lw=5)
        below.axvline(size, color=ORANGE, lw=1.2)
        below.set(ylabel="weight", ylim=(0, None))
        _size_axis(below, sizes)

    return Drawing(draw, heights=(3, 1))


def forest_plot(sites: SiteScores, metric: str) -> Drawing:
    """Show each site's score with its interval, the pooled score, and the range for a new site."""
    by_size = sorted(sites.by_site.items(), key=lambda pair: -pair[1].n_rows)[:DRAWN_SITES]
    lines = [
        (f"{short(name, 22)} (n = {each.n_rows:,})", each.scores[metric], "s", BLUE)
        for name, each in by_size
    ]
    lines += [("pooled", sites.pooled, "D", ORANGE)]
    if np.isfinite(sites.at_new_site).all():
        lines += [("a new site", Estimate(np.nan, sites.at_new_site), "", ORANGE)]

    def draw(axes: Axes) -> None:
        for place, (_, estimate, marker, color) in enumerate(lines):
            axes.plot(
                estimate.interval,
                [-place] * 2,
                color=color,
                lw=1.3 if marker else 4,
                alpha=1 if marker else 0.5,
            )
            axes.plot(estimate.value, -place, marker=marker, color=color)
        axes.axvline(by_chance(metric), color=GREY, ls="--", lw=1)
        axes.set_yticks(-np.arange(len(lines)), [name for name, *_ in lines])
        axes.set(xlabel=f"{metric}, with 95% intervals", ylim=(0.4 - len(lines), 0.6))
        axes.set_xlim(left=max(axes.get_xlim()[0], -1))  # a share explained has no lower end

    return Drawing(draw, height=0.8 + 0.27 * len(lines))


def rebuilt_columns(run: Run) -> Drawing:
    shares = np.clip(list(run.worst_rebuilt.values()), 0, 1)

    def draw(axes: Axes) -> None:
        axes.hist(shares, 20, range=(0, 1), color=BLUE, rwidth=0.9)
        axes.set(xlabel="share of a column's variance explained", ylabel="columns")
        axes.locator_params("y", integer=True)

    return Drawing(draw)


def path(run: Run) -> Drawing:
    """Return each selected column's importance, in every panel that holds it."""
    panels, chosen = run.result.other_panels, run.result.panel
    sizes = [panel.size for panel in panels]
    shares = [dict(zip(p.model.columns, p.importance, strict=True)) for p in panels]

    def draw(axes: Axes) -> None:
        lines, names = [], []
        for rank, column in enumerate(each.column for each in run.features[:DRAWN_PATHS]):
            # Beside the panel's average column, since every share grows as the panel shrinks.
            values = [share.get(column, np.nan) * len(share) for share in shares]
            if rank < NAMED_PATHS:
                lines += axes.plot(sizes, values, ".-", lw=1.3, ms=4, zorder=3)
                names.append(short(run.data.names[column], 18))
            else:
                axes.plot(sizes, values, color="#cbd0d8", lw=0.7)
        axes.axvline(chosen.size, color=GREY, ls=":", lw=1)
        if axes.get_ylim()[1] > 20:
            log_scale(axes, "y")
        axes.set_ylabel("importance (1 = the panel's average)")
        # A label that starts with an underscore would be hidden.
        axes.legend(lines, [f" {name}" for name in names], loc="upper left", bbox_to_anchor=(1, 1))
        _size_axis(axes, sizes)

    return Drawing(draw)


def pixel_map(run: Run, shape: tuple[int, int] | None) -> Drawing | None:
    """Return the selected pixels over the mean image, if the rows are images."""
    data, n_columns = run.data, len(run.data.names)
    side = round(n_columns**0.5)
    if (shape is None and (side < 8 or side**2 != n_columns)) or data.categories:
        return None
    if shape is not None and shape[0] * shape[1] != n_columns:
        return None
    rows = sample_rows(data.n_rows, 300, np.random.default_rng(0))
    images = np.nan_to_num(read(data.X, rows, np.arange(n_columns)))
    images = images.reshape(len(rows), *(shape or (side, side)))
    if shape is None and not _is_smooth(images):
        return None
    mean = images.mean(axis=0)
    down, across = np.unravel_index(run.result.panel.model.columns, mean.shape)
    if shape is None and run.source.name.lower().endswith(".mat"):  # MATLAB flattens by column
        mean, down, across = mean.T, across, down

    def draw(axes: Axes) -> None:
        axes.imshow(mean, cmap="gray", interpolation="none")
        width = 150 / max(mean.shape)
        axes.scatter(across, down, max(width**2, 4), ORANGE, marker="s", linewidths=0, alpha=0.85)
        axes.set_axis_off()

    return Drawing(draw)


def _is_smooth(images: np.ndarray) -> bool:
    """Tell whether neighbours are alike in both directions, as pixels are and other columns
    aren't.
    """
    spread = images.std(axis=0)
    z = (images - images.mean(axis=0)) / np.where(spread > 0, spread, 1)
    neighbours = min(np.mean(z[:, 1:] * z[:, :-1]), np.mean(z[:, :, 1:] * z[:, :, :-1]))
    far_apart = np.mean(z * np.roll(z, z.shape[1] // 3, axis=(1, 2)))
    return bool(neighbours > far_apart + 0.25)


def _size_axis(axes: Axes, sizes: list[int]) -> None:
    ticks = [size for size in (1, 2, 5, 10, 20, 50, 100, 200, 500) if size in sizes] or sizes
    axes.set_xscale("log")
    axes.set_xticks(ticks, [str(tick) for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlabel("size of the panel, k")
