"""Pictures of a fit, and of a scan over ranks."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from wlra.files.instance import Instance
from wlra.result import Result
from wlra.tasks.ranks import RankTrial
from wlra_cli.output import printable

_MOST_POINTS = 20_000
_MOST_PIXELS = 400
_MOST_TICKS = 20


def fit_figure(instance: Instance, result: Result) -> Figure:
    """The fit against the data, and the weighted residuals by cell and as a histogram."""
    problem = instance.problem
    fitted = np.einsum("ek,ke->e", result.U[problem.rows], result.V[:, problem.columns])
    residuals = problem.weights * (problem.values - fitted)
    if instance.column_means is not None:
        fitted += instance.column_means[problem.columns]
    figure = Figure(figsize=(14, 4.6), layout="constrained")
    figure.suptitle(f"Rank {problem.rank}: cost {result.cost:.7g}, {result.status}")
    against, by_cell, spread = figure.subplots(1, 3)

    shown = np.random.default_rng(0).permutation(len(fitted))[:_MOST_POINTS]
    observed = instance.uncentered.values
    against.axline((observed[0], observed[0]), slope=1, color="grey", linewidth=0.8)
    if problem.shape[1] <= 10:
        groups = [shown[problem.columns[shown] == column] for column in range(problem.shape[1])]
        marks = [against.scatter(observed[group], fitted[group], s=8, alpha=0.6) for group in groups]
        names = problem.column_labels or [f"column {column + 1}" for column in range(problem.shape[1])]
        against.legend(marks, [_literal(name) for name in names], fontsize="small")
    else:
        against.scatter(observed[shown], fitted[shown], s=4, alpha=0.4, rasterized=True)
    sampled = f" ({len(shown):,} cells drawn at random)" * (len(shown) < len(fitted))
    against.set(title=f"Fit{sampled}", xlabel="observed", ylabel="fitted")

    _draw_residuals(figure, by_cell, instance, residuals)
    reach = np.abs(residuals).max() or 1.0
    spread.hist(residuals, bins=np.linspace(-reach, reach, 62), log=True)
    spread.set(title="Weighted residuals", xlabel="W * (observed - fitted)", ylabel="cells")
    return figure


def _draw_residuals(figure: Figure, axes: Any, instance: Instance, residuals: np.ndarray) -> None:
    """Where cells share a pixel it shows the largest, so an outlier is never averaged away."""
    problem = instance.problem
    m, n = problem.shape
    image = np.full((min(m, _MOST_PIXELS), min(n, _MOST_PIXELS)), np.nan)
    order = np.argsort(np.abs(residuals))
    rows, columns = problem.rows[order].astype(np.int64), problem.columns[order].astype(np.int64)
    image[rows * len(image) // m, columns * image.shape[1] // n] = residuals[order]
    reach = np.nanquantile(np.abs(image), 0.99) or 1.0
    colours = colormaps["RdBu_r"].with_extremes(bad="0.6")
    extent = (0.5, n + 0.5, m + 0.5, 0.5)
    drawn = axes.imshow(image, colours, vmin=-reach, vmax=reach, aspect="auto", interpolation="nearest", extent=extent)
    figure.colorbar(drawn, ax=axes, extend="both")
    axes.set_title("Weighted residuals by cell (grey: missing)")
    for axis, count, labels in ((axes.xaxis, n, problem.column_labels), (axes.yaxis, m, problem.row_labels)):
        ticks = range(0, count, -(-count // _MOST_TICKS))
        axis.set_ticks([at + 1 for at in ticks], [_literal(labels[at]) if labels else at + 1 for at in ticks])
    axes.tick_params(axis="x", labelrotation=90)
    axes.tick_params(labelsize="small")


def ranks_figure(trials: list[RankTrial]) -> Figure:
    figure = Figure(figsize=(10, 4), layout="constrained")
    proved, estimated = figure.subplots(1, 2, sharex=True)
    ranks = [trial.rank for trial in trials]
    proved.plot(ranks, [trial.result.cost for trial in trials], "o-", label="cost")
    proved.plot(ranks, [trial.result.lower_bound for trial in trials], "x--", label="proved lower bound")
    proved.set(title="Cost of the fit", xlabel="rank", xticks=ranks[:: -(-len(ranks) // _MOST_TICKS)])
    for name in ("rms", "median"):
        estimated.plot(ranks, [getattr(trial.held_out, name, np.nan) for trial in trials], "o-", label=name)
    estimated.set(title="Weighted error on held-out cells", xlabel="rank")
    if any(trial.held_out and trial.held_out.median > 0 for trial in trials):
        estimated.set_yscale("log")
    proved.legend()
    estimated.legend()
    return figure


def _literal(label: str) -> str:
    """Keep matplotlib from reading a label as a formula."""
    return printable(label)[:24].replace("$", r"\$")
