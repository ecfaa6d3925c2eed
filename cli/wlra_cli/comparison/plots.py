"""The figure of a comparison: for each instance the costs reached, and the landscape where there is one."""

import io
import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.patches import Circle

from wlra.model.arrays import Floats
from wlra_cli.comparison.landscape import costs_at, from_disc, has_landscape, to_disc
from wlra_cli.comparison.rows import Study
from wlra_cli.comparison.runs import HEURISTICS, SVD
from wlra_cli.output import printable

# Okabe and Ito's colours, which colour-blind readers can tell apart.
STYLES = {"als": ("#D55E00", "o"), "varpro": ("#0072B2", "s"), "svd": ("#555555", "D")}
_OTHER_STYLE = ("#009E73", "^")
_LANDSCAPE_WORK = 2e8
_INCHES_A_METHOD = 0.85


def figure_bytes(figure: Figure, suffix: str) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=suffix.lstrip(".").lower(), dpi=200)
    return file.getvalue()


def comparison_figure(studies: list[Study], methods: list[str]) -> Figure:
    panels = [
        (draw, study)
        for study in sorted(studies, key=lambda study: not has_landscape(study.problem))  # Pairs share a row.
        if any(study.runs[method].outcomes for method in methods if method in study.runs)
        for draw in ([_draw_costs, _draw_landscape] if has_landscape(study.problem) else [_draw_costs])
    ]
    columns = max(1, min(len(panels), 2 if len(panels) <= 6 else 4))
    rows = max(1, math.ceil(len(panels) / columns))
    width = max(5.2, 1 + _INCHES_A_METHOD * len(methods))
    figure = Figure(figsize=(width * columns, 4.2 * rows), layout=ConstrainedLayoutEngine(h_pad=0.12, w_pad=0.1))
    for position, (draw, study) in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, position)
        axes.spines[["top", "right"]].set_visible(False)
        draw(axes, study, [method for method in methods if method in study.runs and study.runs[method].outcomes])
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.16), ncols=3, frameon=False, fontsize="small")
    return figure


def _title(axes: Axes, study: Study, subject: str) -> None:
    name = printable(study.name)
    axes.set_title(f"{name if len(name) < 36 else '...' + name[-32:]}: {subject}", fontsize="medium", parse_math=False)


def _draw_costs(axes: Axes, study: Study, methods: list[str]) -> None:
    """One column for each method, holding its starts in order of cost."""
    floor = min((o.cost for run in study.runs.values() for o in run.outcomes if o.cost > 0), default=1.0) / 10
    others = [o.cost for method in methods if method != SVD for o in study.runs[method].outcomes]
    labels, highest = [], floor
    for position, method in enumerate(methods):
        outcomes = study.runs[method].outcomes
        costs = np.maximum(np.sort([outcome.cost for outcome in outcomes]), floor)
        offsets = np.linspace(-0.38, 0.38, len(costs)) if len(costs) > 1 else np.zeros(1)
        colour, marker = STYLES.get(method, _OTHER_STYLE)
        labels.append(f"{method}\n{sum(study.reached(outcomes))} of {len(outcomes)}")
        if method == SVD and others and _would_flatten(costs[0], others, study):
            place: dict[str, Any] = {
                "xycoords": ("data", "axes fraction"),
                "ha": "center",
                "va": "top",
                "color": colour,
            }
            arrow = {"arrowstyle": "->", "color": colour}
            axes.annotate(f"{costs[0]:.5g}\noff scale", (position, 1), (position, 0.88), arrowprops=arrow, **place)
            continue
        axes.plot(position + offsets, costs, marker, color=colour, markersize=3 if len(costs) > 1 else 6, zorder=3)
        highest = max(highest, costs[-1])

    if study.fits_exactly:
        axes.axhline(max(study.best_cost, floor), color="black", linewidth=1, label="exact fit")
    else:
        name = "proved optimum" if study.proved else "best found (not proved)"
        axes.axhline(study.best_cost, color="black", linewidth=1, label=f"{name} {study.best_cost:.6g}")
        if not study.proved and study.lower_bound > 0:
            bound = study.lower_bound
            axes.axhline(bound, color="black", linewidth=1, linestyle="--", label=f"proved bound {bound:.4g}")
    _cost_axis(axes, max(floor, study.best_cost), highest)
    axes.set_xticks(range(len(methods)), labels)
    axes.set_xlim(-0.6, len(methods) - 0.4)
    _title(axes, study, "starts that reach the " + ("optimum" if study.proved else "best cost"))


def _would_flatten(cost: float, others: list[float], study: Study) -> bool:
    """Whether an axis that reached `cost` would hide the differences among the others."""
    spread = max(others) - study.best_cost
    return cost - study.best_cost > 5 * spread > 5 * study.eps * study.best_cost and not study.fits_exactly


def _cost_axis(axes: Axes, lowest: float, highest: float) -> None:
    axes.set_ylabel("cost")
    if highest > 20 * lowest:
        axes.set_yscale("log")
    elif highest < 1.001 * lowest:  # Do not magnify rounding errors into a spread.
        axes.set_ylim(min(axes.get_ylim()[0], 0.99 * lowest), 1.01 * lowest)


def _draw_landscape(axes: Axes, study: Study, methods: list[str]) -> None:
    on_curve = min(study.problem.shape) == 2
    samples = int(_LANDSCAPE_WORK / len(study.problem.values))
    (_draw_curve if on_curve else _draw_surface)(axes, study, samples)

    def positions(directions: list[Floats | None], costs: list[float]) -> Floats:
        points = np.array(directions)
        if on_curve:
            return np.array([np.degrees(np.arctan2(points[:, 1], points[:, 0])) % 180, costs])
        return to_disc(points).T

    for size, method in zip((10, 6), HEURISTICS, strict=True):
        if method in methods:
            costs, _, directions = zip(*study.runs[method].outcomes, strict=True)
            colour, marker = STYLES[method]
            style: dict[str, Any] = {
                "markersize": size,
                "markerfacecolor": "none",
                "markeredgewidth": 1.2,
                "clip_on": False,
            }
            axes.plot(*positions(list(directions), list(costs)), marker, color=colour, label=f"{method} ends", **style)
    best = min((outcome for run in study.runs.values() for outcome in run.outcomes), key=lambda outcome: outcome.cost)
    label = "optimum" if study.proved else "best found"
    axes.plot(*positions([best.direction], [best.cost]), "k+", markersize=15, label=label, clip_on=False)
    _title(axes, study, "cost of each subspace")


def _draw_curve(axes: Axes, study: Study, samples: int) -> None:
    # Extreme weights make valleys narrower than any grid, so the ends of the starts are sampled too.
    ends = np.array([outcome.direction for run in study.runs.values() for outcome in run.outcomes])
    angles = np.linspace(0, np.pi, np.clip(samples, 90, 1441))
    angles = np.union1d(angles, np.round(np.arctan2(ends[:, 1], ends[:, 0]) % np.pi, 9))
    costs = costs_at(study.problem, np.column_stack([np.cos(angles), np.sin(angles)]))
    axes.plot(np.degrees(angles), costs, color="#555555", linewidth=1.2)
    axes.set(xlim=(0, 180), xticks=range(0, 181, 45), xlabel="angle of the subspace (degrees)", ylabel="cost")
    if costs.max() > 20 * costs.min() and not study.fits_exactly:
        axes.set_yscale("log")


def _draw_surface(axes: Axes, study: Study, samples: int) -> None:
    steps = int(np.clip(math.sqrt(samples / 2), 20, 150))
    radii, angles = np.meshgrid(np.linspace(0, 1, steps), np.linspace(0, 2 * np.pi, 4 * steps + 1))
    x, y = radii * np.cos(angles), radii * np.sin(angles)
    costs = costs_at(study.problem, from_disc(np.column_stack([x.ravel(), y.ravel()]))).reshape(x.shape)
    # Bands at quantiles show every valley, however uneven the costs.
    levels = np.unique(np.quantile(costs, np.linspace(0, 1, 17) ** 1.5))
    if len(levels) > 1:
        ranks = np.interp(costs, levels, np.arange(len(levels)))
        bands = axes.contourf(x, y, ranks, np.arange(len(levels)), cmap="Greys", vmin=-1, vmax=1.5 * len(levels))
        axes.contour(x, y, ranks, np.arange(len(levels)), colors="#666666", linewidths=0.3)
        bar = axes.figure.colorbar(bands, ax=axes, label="cost", shrink=0.9)
        spellings = ([f"{level:.{digits}g}" for level in levels[::2]] for digits in range(5, 18))
        labels = next(labels for labels in spellings if len(set(labels)) == len(labels))
        bar.set_ticks(range(0, len(levels), 2), labels=labels)
    axes.add_patch(Circle((0, 0), 1, fill=False, linewidth=0.8))
    vector = "direction" if study.problem.rank == 1 else "normal"
    axes.set(aspect="equal", xlim=(-1.04, 1.04), ylim=(-1.04, 1.04), xticks=[], yticks=[])
    axes.set_xlabel(f"{vector} of the subspace on the half sphere;\nopposite points of the rim are the same")
    axes.spines[:].set_visible(False)
