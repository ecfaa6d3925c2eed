"""Runs a solve: factors from a method, a bound from the checker, and the status that the two support."""

import importlib
import itertools
import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from fractions import Fraction
from functools import partial

import numpy as np

from wlra.analysis.closing import closed
from wlra.analysis.findings import FreshFindings
from wlra.analysis.outliers.filter import filtered
from wlra.check import verify as checked
from wlra.check.checker import Checker
from wlra.check.export import export, put_to_referee
from wlra.check.fit import Price, price, price_fit, pricing_seconds
from wlra.check.root import Root
from wlra.errors import InputError, InvalidCertificate
from wlra.local import descent
from wlra.local.descent import Fit
from wlra.local.models import descent as model_descent
from wlra.local.models.frame import Frame, ModelFit
from wlra.local.multistart import Multistart
from wlra.model.arrays import Floats
from wlra.model.certificate import Certificate
from wlra.model.factors import Factors
from wlra.model.methods import DEFAULT_STARTS, LOCAL_SEARCHES, PROPOSERS, PROVERS
from wlra.model.problem import MAX_DENSE_CELLS, Problem
from wlra.model.proof import Parts, Proof, RootProof
from wlra.model.record import Progress, Proposal, Record, Status
from wlra.model.settings import Settings
from wlra.prove.models import search as models
from wlra.prove.models.task import ModelTask
from wlra.prove.strategy import assessments, prove, refuse_if_unfit
from wlra.prove.task import Effort, Task
from wlra.runtime.backstop import attempt
from wlra.runtime.blas import one_blas_thread
from wlra.runtime.clock import Clock
from wlra.runtime.crew import ParallelCrew

_SECONDS_AFTER_SKETCH = 1.0
_FOR_FILTER = 0.6
_NO_TIME_FOR_BASIS = "U and V are not in the usual orthogonal basis, since there was no time left to find it."

_Found = tuple[tuple[Factors, Price, list[str]], RootProof, float, str]
"""The final factors with their price and remarks; then the proof, its bound and its prover."""


def verify_problem(problem: Problem, certificate: Certificate, exact: bool = False) -> checked.Verdict:
    with ParallelCrew() as crew, one_blas_thread():
        checker = Checker(crew)
        if exact:
            put_to_referee(export(problem, certificate, checker))
        return checked.verify_with(problem, certificate, checker)


def export_problem(problem: Problem, certificate: Certificate) -> str:
    with ParallelCrew() as crew, one_blas_thread():
        return export(problem, certificate, Checker(crew))


def solve_problem(
    problem: Problem,
    settings: Settings,
    on_progress: Callable[[Progress], None] | None = None,
    resume: Certificate | None = None,
    within: Clock | None = None,
    start: Factors | None = None,
) -> Record:
    """With `resume`, that certificate is checked first, outside the time limit, and its search carried on.

    A solve inside another one passes that one's clock as `within`.
    """
    if start is not None and (resume is not None or settings.method in PROPOSERS):
        raise InputError(f"a start cannot go with {'resume' if resume else f'the method {settings.method}'}")
    with ExitStack() as stack:
        crew = stack.enter_context(ParallelCrew(settings.workers, settings.scheduler))
        stack.enter_context(one_blas_thread())
        checker = Checker(crew=crew, keep_ledgers=resume is not None)
        checking = Clock()
        if resume is not None:
            if on_progress:
                on_progress(Progress("checking the old proof", 0.0, 0, 0.0, math.inf))
            try:
                attempt(Clock(), partial(checked.verify_with, problem, resume, checker))  # So that Ctrl-C is heard.
                problem = checked.reweighted(problem, resume)
            except InvalidCertificate as error:
                raise InputError(f"cannot resume from that certificate: {error}") from None
        uncounted = {"resume_check_seconds": checking.elapsed} if resume else {}
        clock, notes = (within or Clock()).limited(settings.time_limit), []
        stack.enter_context(clock.catching_interrupt())
        stack.enter_context(np.errstate(all="ignore"))
        if settings.outliers and resume is None:
            fit = partial(_filtering_fit, settings.seed, on_progress, clock)
            row_weights, start, notes = filtered(problem, settings, start, fit, clock.trial(_FOR_FILTER))
            problem = replace(problem, row_weights=row_weights)
        elif settings.outliers and problem.row_weights is None:
            raise InputError("cannot resume with outliers from a certificate that was made without")
        before = clock.elapsed, clock.compile_seconds
        run = _Run(problem, settings, clock, checker, on_progress, resume, start)
        stack.enter_context(run.clock.announcing_compilation(lambda: run.report("compiling")))
        record = run.solve()
        return replace(
            record,
            details=record.details | uncounted,
            notes=(*notes, *record.notes),
            seconds=record.seconds + before[0],
            compile_seconds=record.compile_seconds + before[1],
        )


def _filtering_fit(
    seed: int,
    on_progress: Callable[[Progress], None] | None,
    whole: Clock,
    problem: Problem,
    clock: Clock,
    start: Factors | None,
) -> Factors:
    if on_progress:
        on_progress(Progress("filtering outliers", whole.elapsed, 0, 0.0, math.inf))
    # With few cells missing, sweeps reach the same fit far sooner than Newton's method.
    method = "als" if len(problem.values) > 0.7 * math.prod(problem.shape) else "varpro"
    local = Settings(eps=1e-3, time_limit=math.inf, method=method, seed=seed, starts=1, workers=1)
    return solve_problem(problem, local, within=clock, start=start).factors


def _closing_seconds(problem: Problem) -> float:
    return 2 * pricing_seconds(problem) + 1.5e-9 * sum(problem.shape) * problem.rank**2


class _Run:
    def __init__(
        self,
        problem: Problem,
        settings: Settings,
        clock: Clock,
        checker: Checker,
        on_progress: Callable[[Progress], None] | None,
        resume: Certificate | None,
        start: Factors | None,
    ) -> None:
        self._whole = clock
        closing = _closing_seconds(problem)
        kept = closing if closing < clock.remaining / 2 else pricing_seconds(problem)
        self.clock = clock.limited(max(clock.remaining - kept, clock.remaining / 4))
        """Ends early enough for the last fit to be tidied and priced."""
        self._problem, self._settings, self._on_progress, self._resume = problem, settings, on_progress, resume
        self._effort = Effort(
            checker, settings.seed, self._on_step, resumed=[resume.proof] if resume else [], polish=settings.polish
        )
        self._shown_bound, self._shown_cost, self._start = 0.0, math.inf, start
        (m, n), k = problem.shape, problem.rank * problem.objective.is_plain
        self._proposal = Proposal(np.zeros((m, k)), np.zeros((k, n)))
        """The best so far, which stands if a step is abandoned."""
        self._starts: Multistart[Fit] | None = None
        self._model: ModelTask | None = None

    def _on_step(self, stage: str) -> None:
        self.report(stage)
        if starts := (self._model.starts if self._model else self._starts):
            starts.catch_up_if_due()

    def _show_start(self, best: Fit) -> None:
        self._show_cost(best.cost)
        self.report("local search")

    def report(self, stage: str) -> None:
        if self._on_progress:
            self._on_progress(
                Progress(stage, self.clock.elapsed, self._effort.nodes, self._shown_bound, self._shown_cost)
            )

    def solve(self) -> Record:
        problem, method = self._problem, self._settings.method
        digest = problem.digest
        (fit, priced, remarks), proof, bound, prover = (
            self._solve_plain() if problem.objective.is_plain else self._solve_model()
        )
        U, V, proposal = fit.U, fit.V, self._proposal
        # The claim stays a little under the grant, since another machine's check rounds differently.
        bound *= 1 - max(min(self._settings.eps / 100, 1e-6), 1e-11, min(priced.rounding, 1))
        status = self._status(priced, bound)

        reason, details, notes = "it was asked for", proposal.details, [*proposal.notes, *self._effort.notes, *remarks]
        if not bound and status is not Status.EXACT_FIT:
            notes.append(f"There is no bound above 0: {self._why_no_bound(status)}.")
        if method == "auto":
            tried, details = self._effort.tried, details | {"tried": list(self._effort.tried)}
            if status is Status.EXACT_FIT:
                method, reason = "varpro", "local search fits the data exactly, so there is nothing to prove"
            elif prover:
                method, reason = prover, tried.get(prover, "it gave the best bound")
            else:
                method, reason = "varpro", "no prover gave a bound"
        certificate = Certificate(digest, problem.rank, bound, priced.cost, U, V, proof)
        certificate = replace(
            certificate,
            objective=problem.objective,
            row_offsets=fit.row_offsets if problem.objective.has_row_offsets else None,
            column_offsets=fit.column_offsets if problem.objective.has_column_offsets else None,
            row_weights=problem.row_weights,
        )
        return Record(
            U=U.copy(),
            V=V.copy(),
            cost=priced.cost,
            lower_bound=bound,
            status=status,
            method=method,
            reason=reason,
            certificate=certificate.sealed(),
            convention=problem.convention,
            findings=FreshFindings(problem, fit),
            eps=self._settings.eps,
            seed=int(self._settings.seed),
            seconds=self.clock.elapsed,
            compile_seconds=self.clock.compile_seconds,
            nodes=self._effort.nodes,
            details=details,
            notes=tuple(dict.fromkeys(notes)),
            row_labels=problem.row_labels,
            column_labels=problem.column_labels,
        )

    def _solve_plain(self) -> _Found:
        method = self._settings.method
        can_prove = method not in LOCAL_SEARCHES and (self._problem.fits_dense or method != "auto")
        attempt(self.clock, lambda: self._propose(can_prove))
        first = self._proposal
        closing = _, priced, _ = self._closed(Factors.plain(first.U, first.V))
        if not can_prove or priced.exact_fit or (self.clock.expired and not self._resume):
            return closing, Parts(), 0.0, ""
        self._effort.cost_rounding = min(priced.rounding, 0.01)
        U, V, proof, bound, prover = self._prove(first.U, first.V)
        return closing if U is first.U else self._closed(Factors.plain(U, V)), proof, bound, prover

    def _solve_model(self) -> _Found:
        problem, settings, resume = self._problem, self._settings, self._resume
        task = self._model = ModelTask(problem, settings.eps, self.clock, self._effort)
        task.on_bound, task.on_cost = self._show_bound, self._show_cost
        start = Factors(resume.U, resume.V, *resume.offsets()) if resume else self._start
        if resume:
            models.resume(task, resume.proof)
        attempt(self.clock, lambda: models.search(task, settings, start))
        proved = task.conclusion()
        return self._closed(task.factors()), *proved

    def _show_bound(self, bound: float) -> None:
        self._shown_bound = max(self._shown_bound, bound)

    def _show_cost(self, cost: float) -> None:
        self._shown_cost = min(self._shown_cost, cost)

    def _closed(self, fit: Factors) -> tuple[Factors, Price, list[str]]:
        seconds = _closing_seconds(self._problem)
        # An abandoned step may still hold the compiler.
        is_urgent = self.clock.interrupted and (seconds > 1.5 or self.clock.compile_seconds > 0)
        if is_urgent or seconds > max(self._whole.seconds * 1.1 + 1 - self._whole.elapsed, 1.5):
            priced, remarks = price_fit(self._problem, fit), [_NO_TIME_FOR_BASIS]
        else:
            fit, priced, remarks = closed(self._problem, fit, self._settings.eps, partial(price_fit, self._problem))
        return fit, priced._replace(exact_fit=priced.exact_fit and self._is_at_bottom(fit, priced.cost)), remarks

    def _is_at_bottom(self, fit: Factors, cost: float) -> bool:
        """Ten right digits in every cell can still cost much under huge weights, and a descent may gain it."""
        problem = self._problem

        def lowest() -> float:
            if problem.objective.is_plain:
                return descent.descend(problem, fit.U, self.clock).cost
            frame = Frame(problem)
            return model_descent.descend(frame, frame.entered(ModelFit(*fit, cost)), self.clock).cost

        if not descent.is_real_gain(problem, cost, 0.0):
            return True
        after = None if self.clock.expired else attempt(self.clock, lowest)
        return after is not None and not (self.clock.expired or descent.is_real_gain(problem, cost, after))

    def _why_no_bound(self, status: Status) -> str:
        if self._settings.method in LOCAL_SEARCHES:
            return "local search proves nothing; the method auto does"
        if not self._problem.fits_dense and self._problem.objective.is_plain:
            return f"the provers need the dense table, which would pass {MAX_DENSE_CELLS:,} cells"
        if self._effort.obstacles:
            return "; ".join(dict.fromkeys(self._effort.obstacles))
        if status is not Status.UNPROVED:
            return "the search was stopped before it had one"
        if not self._effort.tried:
            return "the cells are few enough, or the cost small enough, for an exact fit to be a limit of fits"
        return f"the bounds of {', '.join(self._effort.tried)} are too weak for this table"

    def _status(self, priced: Price, bound: float) -> Status:
        if priced.exact_fit:
            return Status.EXACT_FIT
        allowed = Fraction(bound) * (1 + Fraction(self._settings.eps))
        if math.isfinite(priced.at_most) and Fraction(priced.at_most) <= allowed:
            return Status.OPTIMAL
        if self.clock.interrupted:
            return Status.INTERRUPTED
        return Status.TIME_LIMIT if self.clock.cut_short else Status.UNPROVED

    def _propose(self, will_prove: bool) -> None:
        problem, settings = self._problem, self._settings
        (m, n), k = problem.shape, problem.rank
        if settings.method in PROVERS:
            refuse_if_unfit(Root(problem).instance, settings.method)
        if settings.method in PROPOSERS and k < min(m, n):
            module = importlib.import_module(PROPOSERS[settings.method])
            inner = {"solve": solve_problem} if settings.method == "sketch" else {}
            self._proposal = proposal = module.propose(problem, settings, self.clock, **inner)
            if settings.polish:
                fit = descent.descend(problem, proposal.U, self.clock)
                if fit.cost < price(problem, proposal.U, proposal.V).cost:
                    self._proposal = replace(proposal, U=fit.U, V=fit.V)
        elif self._resume:
            self._proposal = Proposal(self._resume.U.copy(), self._resume.V.copy())
        elif settings.method == "kernel" and not settings.polish and k < min(m, n):
            self._proposal = Proposal(np.eye(m, k), np.zeros((k, n)))
        else:
            self._search_locally(settings.starts or (1 if will_prove or self._start else DEFAULT_STARTS))

    def _search_locally(self, count: int) -> None:
        problem, method = self._problem, "als" if self._settings.method == "als" else "varpro"
        fits = descent.starts(problem, method, self._settings.seed, self.clock)
        if start := self._start:
            self._proposal = Proposal(start.U, start.V)
            given = Fit(start.U, start.V, price(problem, start.U, start.V).cost)
            first = min(descent.descend(problem, start.U, self.clock, method), given, key=lambda fit: fit.cost)
            fits = itertools.chain([first], fits)
        owed = count if self._settings.starts else DEFAULT_STARTS
        self._starts = Multistart(fits, owed, self.clock, self._show_start)
        for fit in itertools.islice(self._starts, count):
            if fit is self._starts.best:
                self._proposal = Proposal(fit.U, fit.V)
                is_tiny = fit.cost <= 1e-19 * descent.energy(problem)
                if is_tiny and (count == 1 or price(problem, fit.U, fit.V).exact_fit):
                    break

    def _prove(self, U: Floats, V: Floats) -> tuple[Floats, Floats, Proof, float, str]:
        settings = self._settings
        if not (prepared := self._task(U, V) if self._resume else attempt(self.clock, lambda: self._task(U, V))):
            return U, V, Parts(), 0.0, ""
        root, task = prepared
        start = task.fit
        if settings.method == "sketch":
            attempt(self.clock, lambda: self._bound_sketch(task))
        else:
            attempt(self.clock, lambda: prove(task, [settings.method] if settings.method in PROVERS else PROVERS))
        fit, proof = task.fit, task.proof
        if fit is not start and settings.method not in PROPOSERS:
            U, V = fit.U, np.ldexp(fit.V, root.value_power)
        if self._starts and not task.is_settled:
            if self.clock.remaining:
                attempt(self.clock, self._starts.catch_up)
            if (best := self._starts.best) and best.cost < root.in_given_units(fit.cost) * (1 - 1e-9):
                U, V = best.U, best.V
        return U, V, proof, root.lower_bound(proof, self._effort.checker), task.method

    def _bound_sketch(self, task: Task) -> None:
        """The sketch is for instances where most searches are out of reach. It gets the quick bound, and its twin."""
        sketched = task.fit
        task.clock = self.clock.limited(_SECONDS_AFTER_SKETCH).trial(1.0)
        prove(task, ["spectral"], quickly=True)
        task.clock = self.clock
        if not task.is_over and all(piece["gram"].applies for piece in assessments(task.instance)):
            task.descend_from(sketched.U)
            # The bound need be no finer than a small part of the ratio that it proves.
            task.eps = max(task.eps, min(sketched.cost / max(task.fit.cost, 1e-300) - 1, 1.0) / 20)
            prove(task, ["gram"])

    def _task(self, U: Floats, V: Floats) -> tuple[Root, Task]:
        root = Root(self._problem)
        task = Task(root.instance, self._settings.eps, self.clock, self._effort, U, np.ldexp(V, -root.value_power))
        self._shown_cost = root.in_given_units(task.fit.cost)
        task.on_bound = lambda bound: self._show_bound(root.in_given_units(bound))
        task.on_cost = lambda cost: self._show_cost(root.in_given_units(cost))
        if self._starts:
            task.starts = ((fit.U, np.ldexp(fit.V, -root.value_power)) for fit in self._starts)
        return root, task
