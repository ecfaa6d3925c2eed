"""One model to be fitted and proved, with its best fit and its best bound so far."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from wlra.check.fit import price_fit
from wlra.check.model import MAX_SHORT_SIDE, Reduction, model_bound
from wlra.check.root import Root, is_empty
from wlra.errors import InvalidCertificate, MethodRefused
from wlra.local.models import convex, descent
from wlra.local.models.frame import Frame, ModelFit, Pair
from wlra.model.arrays import Floats
from wlra.model.factors import Factors
from wlra.model.methods import LOCAL_SEARCHES, PROVERS
from wlra.model.problem import MAX_DENSE_CELLS, Problem
from wlra.model.proof import Model, Parts
from wlra.model.settings import Settings
from wlra.prove.models.tables import bordered, inner_factors, outer_pair, plain_stand_in
from wlra.prove.models.tilt import Tilt, Tilts
from wlra.prove.strategy import prove, prover_of, refuse_if_unfit
from wlra.prove.task import FINEST_EPS, Effort, Task
from wlra.runtime.clock import Clock

CONVEX = "convex"
_CONVEX_REASON = "under a ridge, the slopes at the fit bound the cost at every rank"
_MOST_TILTS, _MOST_RIVALS, _DEFAULT_STARTS = 5, 8, 10
# The limit on |U|^2 that a rough bound usually gives, as a multiple of the best fit's.
_LIKELY_SIZE = 1.3


class ModelSearch:
    def __init__(self, problem: Problem, eps: float, clock: Clock, effort: Effort) -> None:
        self.problem, self.eps, self.clock, self.effort = problem, max(eps, FINEST_EPS), clock, effort
        self.frame, (m, n) = Frame(problem), problem.shape
        self.fit = ModelFit(np.zeros((m, 1)), np.zeros((1, n)), np.zeros(m), np.zeros(n), math.inf)
        self.proof: Model | Parts = Parts()
        self.bound, self.method = 0.0, ""
        self.on_bound: Callable[[float], None] = lambda bound: None
        self.on_cost: Callable[[float], None] = lambda cost: None
        self._starts: Iterator[ModelFit] | None = None
        self._running: tuple[Model, Task] | None = None
        self._shortfall = 0.0
        """The share of the cost that the best tilt seems to lose."""
        self._margin = max(min(self.eps, 0.01) / 50, FINEST_EPS / 10)

    @property
    def is_convex(self) -> bool:
        objective = self.problem.objective
        return objective.ridge > 0 and not objective.nonnegative and self.problem.rank >= min(self.problem.shape)

    @property
    def is_settled(self) -> bool:
        return self.bound * (1 + 0.97 * self.eps) >= self.fit.cost

    @property
    def is_over(self) -> bool:
        return self.is_settled or self.clock.expired

    def resume(self, step: Model) -> None:
        self.submit(step, prover_of(step.proof) or CONVEX)

    def run(self, settings: Settings, start: Factors | None) -> None:
        method, proving = "als" if settings.method == "als" else "varpro", settings.method not in LOCAL_SEARCHES
        provers = [settings.method] if settings.method in PROVERS else PROVERS
        if settings.method in PROVERS:
            self._refuse_if_unfit(settings.method)
        if start:
            pair = self.frame.entered(ModelFit(*start, math.inf))
            if not self.problem.objective.nonnegative or min(start.U.min(), start.V.min()) >= 0:
                self.accept(self.frame.fit(pair))
            if not self.is_convex:
                self.descend_from(pair, method)
        if self.is_convex:
            self.solve_convex(self.clock, proving=proving)
            return
        self.restart((settings.starts or (1 if proving or start else _DEFAULT_STARTS)) - bool(start), 1.0, method)
        if proving and not price_fit(self.problem, self.factors()).exact_fit:
            self.prove(provers, self.proof if isinstance(self.proof, Model) else None)

    def factors(self) -> Factors:
        """With as many components as were asked for."""
        U, V, rows, columns, _ = self.fit
        spare = 0 if self.problem.rank_is_free else self.problem.rank - len(V)
        return Factors(np.pad(U, [(0, 0), (0, spare)]), np.pad(V, [(0, spare), (0, 0)]), rows, columns)

    def _refuse_if_unfit(self, prover: str) -> None:
        if self.is_convex:
            raise MethodRefused(f"with the rank free, there is nothing for {prover} to do; use the method auto")
        refuse_if_unfit(Root(plain_stand_in(self.problem)).instance, prover)

    def accept(self, fit: ModelFit) -> bool:
        """Keep the fit if it is the best. Says whether it is clearly better."""
        is_better = fit.cost < self.fit.cost / (1 + 0.05 * self.eps)
        if fit.cost < self.fit.cost * (1 - 1e-12):
            self.fit = fit
            self.on_cost(fit.cost)
        self.effort.on_step("local search")
        return is_better

    def descend_from(self, pair: Pair, method: str = "varpro") -> bool:
        return self.accept(descent.descend(self.frame, pair, self.clock, method))

    def restart(self, count: int, share: float = 1.0, method: str = "varpro") -> bool:
        clock, improved = self.clock.trial(share), False
        rank = self.problem.rank if self.problem.objective.nonnegative else min(self.problem.rank, *self.problem.shape)
        self._starts = self._starts or descent.starts(self.frame, rank, method, self.effort.seed, self.clock)
        for fit in itertools.islice(self._starts, count):
            improved |= self.accept(fit)
            if clock.expired or self.is_settled or fit.cost <= 1e-26 * self.frame.energy:
                break
        return improved

    def submit(self, step: Model, method: str) -> None:
        bound = model_bound(self.problem, step, self.effort.checker)
        if bound >= self.bound:
            self.bound, self.method, self.proof = bound, method if bound else "", step
            self.on_bound(bound)

    def solve_convex(self, clock: Clock, *, proving: bool = True) -> None:
        """With the rank free. At a lower rank, its fits are too wide, but its bound holds."""
        frame, (m, _) = self.frame, self.frame.shape
        if proving and m > MAX_SHORT_SIDE:
            self.effort.obstacles.append(f"a ridge is proved only up to {MAX_SHORT_SIDE:,} lines on the short side")
            proving = False
        check_seconds = proving * (4e-7 * len(frame.rows) + 1e-7 * m**2 + 2.5e-10 * m**3)
        clock = clock.limited(max(clock.remaining - check_seconds, 0.5 * clock.remaining))
        start, best = frame.entered(self.fit) if self.fit.cost < math.inf else None, None
        for found in convex.rounds(frame, start, self.effort.seed, clock):
            if self.is_convex:
                self.accept(frame.fit(found.pair))
            best = found if best is None or found.bound > best.bound else best
            # Half of eps is kept for the estimate of the norm, which is from below.
            if best.bound * (1 + 0.5 * self.eps) >= found.pair.cost:
                best = found if found.bound * (1 + 0.5 * self.eps) >= found.pair.cost else best
                if not proving or self._submit_slopes(best, attempts=2):
                    return
        if proving and best and self.clock.remaining + 1 > check_seconds:
            self._submit_slopes(best, attempts=5 if self.clock.remaining > 5 * check_seconds else 1)
        elif proving:
            self.effort.obstacles.append("checking the bound would not fit the time limit")

    def _submit_slopes(self, found: convex.Round, attempts: int) -> bool:
        self.effort.tried[CONVEX] = _CONVEX_REASON
        self.effort.on_step(CONVEX)
        step, slack = bordered(self.frame, found.pair), 10 * self._margin
        for _ in range(attempts):
            multiple = convex.best_multiple(self.frame, found.pair, found.slopes, found.norm * (1 + slack))[0]
            with suppress(InvalidCertificate):
                tilt = self.frame.given_slopes(found.slopes * multiple)
                self.submit(replace(step, row_border=None, column_border=None, tilt=tilt), CONVEX)
                return self.is_settled or not self.is_convex
            slack *= 10
        return False

    def prove(self, provers: Sequence[str], resumed: Model | None = None) -> None:
        """At a fixed rank: tilt the table at the best fit, and prove that. Begin again if a better fit turns up."""
        objective, (m, n) = self.problem.objective, self.frame.shape
        if (m + 1) * (n + m + 1) > MAX_DENSE_CELLS or (objective.ridge and m > MAX_SHORT_SIDE):
            if objective.ridge:
                self.solve_convex(self.clock)
            self.effort.obstacles.append(
                f"the provers need the dense table, which would pass {MAX_DENSE_CELLS:,} cells"
            )
            self.restart(9)
            return
        cost = self.fit.cost
        self.restart(6 if objective.ridge or objective.nonnegative else 0, 0.08)
        for attempt in range(_MOST_TILTS):
            # The stored trees are about the stored table, so that one is kept while its fit stands.
            keeps = resumed and not (attempt or is_empty(resumed.proof)) and self.fit.cost * (1 + self.eps) > cost
            cost = self.fit.cost
            with suppress(InvalidCertificate, np.linalg.LinAlgError):
                if not self.is_over and (step := resumed if keeps else self._tilted(provers)):
                    if self._shortfall > self.eps and not attempt and self._prepare_for_a_gap():
                        continue
                    self._prove_table(step, provers)
            if not self.is_over and self.fit.cost == cost:
                self.restart(10, 0.3)
            if self.is_over or self.fit.cost > cost / (1 + 0.05 * self.eps):
                break
        if self._shortfall > self.eps and not self.is_settled:
            self.effort.notes.append(self._why_open())

    def _prepare_for_a_gap(self) -> bool:
        """No table will show a better fit, so local search must. Says whether it did."""
        if self.problem.objective.ridge:
            self.solve_convex(self.clock.trial(0.1))
        return self.restart(40, 0.3)

    def _why_open(self) -> str:
        objective = self.problem.objective
        if objective.nonnegative and objective.offsets and not objective.ridge:
            return "No bound is known for non-negative factors beside offsets, so this one ignores the signs."
        lost = " and ".join(["the ridge"] * (objective.ridge > 0) + ["the signs"] * objective.nonnegative)
        return f"The proof puts a linear term in place of {lost}. That loses too much here for the gap to close."

    def _tilted(self, provers: Sequence[str]) -> Model | None:
        """The step that promises most, by local search on its table. None if that search finds a better fit."""
        frame, objective, cost = self.frame, self.problem.objective, self.fit.cost
        pair, clock = frame.priced(frame.entered(self.fit)), self.clock.trial(0.3)
        if not (objective.ridge or objective.nonnegative):
            return bordered(frame, pair)
        tilts, penalty = Tilts(frame, pair, self._margin, clock), objective.ridge * 2 * np.square(self.fit.U).sum()
        best, promise = None, -math.inf

        def consider(tilt: Tilt | None) -> Floats:
            nonlocal best, promise
            promised, rival = self._promise(self._step(pair, tilt, _LIKELY_SIZE * np.square(self.fit.U).sum()), clock)
            if promised > promise:
                best, promise = tilt, promised
            return rival

        def is_decided() -> bool:
            return promise * (1 + 0.5 * self.eps) >= cost or self.fit.cost < cost / (1 + 0.05 * self.eps)

        for _ in range(_MOST_RIVALS if objective.ridge else 1):
            tilts.charge(consider(tilts.stationary()))
            if is_decided() or promise < cost - 0.5 * penalty or clock.expired:
                break
        for tilt in () if is_decided() else tilts.cautious():
            consider(tilt)
        if self.fit.cost < cost / (1 + 0.05 * self.eps):
            return None
        self._shortfall = 1 - promise / cost
        if best is None or not best.excess.size:
            return self._step(pair, best, 0.0)
        # The pads must grow with the largest U that could still win, which a rough bound on the misfit limits.
        rough = bordered(frame, pair)
        task, _, _ = self._inner_task(rough, self.clock.trial(0.2))
        task.eps = min(max(0.15 * penalty / (cost - penalty + 1e-300), self.eps), 1.0)
        prove(task, provers)
        rough = replace(rough, proof=task.proof)
        self.submit(rough, task.method)
        size = (cost - model_bound(self.problem, rough, self.effort.checker)) / (2 * objective.ridge)
        return replace(self._step(pair, best, size), rough=rough)

    def _step(self, pair: Pair, tilt: Tilt | None, size: float) -> Model:
        frame = self.frame
        if tilt is None:
            return bordered(frame, pair)
        raised = None if tilt.raised is None else frame.given_slopes(tilt.raised)
        step = replace(bordered(frame, pair, tilt.excess.shape[1]), tilt=frame.given_slopes(tilt.values), raised=raised)
        pads = tilt.excess * math.sqrt(size * self.problem.objective.ridge / frame.ridge) if tilt.excess.size else None
        return step if pads is None else replace(step, pads=pads, size=float(size))

    def _promise(self, step: Model, clock: Clock) -> tuple[float, Floats]:
        """What the step would prove if local search has solved its table; and that fit, on the observed cells."""
        task, reduction, root = self._inner_task(step, clock)
        task.restart(5, 0.3)
        U, V, frame = task.fit.U, np.ldexp(task.fit.V, root.value_power), self.frame
        promised, rival = reduction.bound(root.in_given_units(task.fit.cost)), outer_pair(frame, self.fit, step, U, V)
        if promised * (1 + 0.5 * self.eps) < self.fit.cost:
            self.descend_from(rival)
        return promised, frame.values - frame.residual(rival)

    def _inner_task(self, step: Model, clock: Clock) -> tuple[Task, Reduction, Root]:
        reduction = Reduction(self.problem, step)
        root = Root(reduction.table())
        U, V = inner_factors(self.frame, self.fit, step, root.instance.rank)
        task = Task(root.instance, self.eps, clock, self.effort, U, np.ldexp(V, -root.value_power))
        task.descend_from(U)
        return task, reduction, root

    def _prove_table(self, step: Model, provers: Sequence[str]) -> None:
        task, reduction, root = self._inner_task(step, self.clock.share(0.97))
        inner_cost = root.in_given_units(task.fit.cost)
        # The table's bound need only be as close as the whole one.
        room = reduction.bound(inner_cost) - self.fit.cost / (1 + 0.96 * self.eps)
        room = room if room > 0.1 * self.eps * self.fit.cost else self.eps * self.fit.cost
        task.eps = max(room / max(inner_cost - room, 1e-3 * room), FINEST_EPS)
        if step.pads is None:
            task.on_bound = lambda bound: self.on_bound(reduction.bound(root.in_given_units(bound)))
        start, self._running = task.fit, (step, task)
        if inner_cost > room:
            prove(task, provers)
        self.conclusion()
        if task.fit.cost < start.cost and not self.is_settled:
            self.descend_from(
                outer_pair(self.frame, self.fit, step, task.fit.U, np.ldexp(task.fit.V, root.value_power))
            )

    def conclusion(self) -> tuple[Model | Parts, float, str]:
        """The best proof, its bound and its prover, counting what has been shown of the table so far."""
        if self._running:
            (step, task), self._running = self._running, None
            self.submit(replace(step, proof=task.proof), task.method or CONVEX)
        return self.proof, self.bound, self.method
