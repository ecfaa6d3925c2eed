"""Runs a solve: factors from a method, a bound from the checker, and the status that the two support."""

import importlib
import itertools
import math
from collections.abc import Callable
from contextlib import ExitStack
from fractions import Fraction

import numpy as np

from wlra.analysis.closing import closed
from wlra.analysis.findings import FreshFindings
from wlra.check import verify as checked
from wlra.check.checker import Checker
from wlra.check.fit import Price, price
from wlra.check.root import Root
from wlra.errors import InputError, InvalidCertificate, MethodRefused
from wlra.local import descent
from wlra.model.arrays import Floats
from wlra.model.certificate import Certificate
from wlra.model.factors import Factors
from wlra.model.methods import LOCAL_SEARCHES, PROPOSERS, PROVERS
from wlra.model.problem import MAX_DENSE_CELLS, Problem
from wlra.model.proof import Parts, Proof
from wlra.model.record import Progress, Proposal, Record, Status
from wlra.model.settings import Settings
from wlra.prove.strategy import assessments, prove
from wlra.prove.task import Effort, Task
from wlra.runtime.blas import one_blas_thread
from wlra.runtime.clock import Clock
from wlra.runtime.crew import ParallelCrew

_DEFAULT_STARTS = 10
_SECONDS_AFTER_SKETCH = 1.0


def verify_problem(problem: Problem, certificate: Certificate, exact: bool = False) -> checked.Verdict:
    with ParallelCrew() as crew, one_blas_thread():
        return checked.verify(problem, certificate, exact, crew)


def solve_problem(
    problem: Problem,
    settings: Settings,
    on_progress: Callable[[Progress], None] | None = None,
    resume: Certificate | None = None,
    within: Clock | None = None,
) -> Record:
    """With `resume`, that certificate is checked first, outside the time limit, and its search carried on.

    A solve inside another one passes that one's clock as `within`.
    """
    with ExitStack() as stack:
        crew = stack.enter_context(ParallelCrew(settings.workers, settings.scheduler))
        stack.enter_context(one_blas_thread())
        checker = Checker(crew=crew, keep_ledgers=resume is not None)
        if resume is not None:
            try:
                checked.verify_with(problem, resume, checker)
            except InvalidCertificate as error:
                raise InputError(f"cannot resume from that certificate: {error}") from None
        run = _Run(problem, settings, (within or Clock()).limited(settings.time_limit), checker, on_progress, resume)
        stack.enter_context(run.clock.catching_interrupt())
        stack.enter_context(np.errstate(all="ignore"))
        return run.solve()


class _Run:
    def __init__(
        self,
        problem: Problem,
        settings: Settings,
        clock: Clock,
        checker: Checker,
        on_progress: Callable[[Progress], None] | None,
        resume: Certificate | None,
    ) -> None:
        self.clock = clock
        self._problem, self._settings, self._on_progress, self._resume = problem, settings, on_progress, resume
        self._effort = Effort(
            checker, settings.seed, self._report, resumed=[resume.proof] if resume else [], polish=settings.polish
        )
        self._shown_bound, self._shown_cost = 0.0, math.inf

    def _report(self, stage: str) -> None:
        if self._on_progress:
            self._on_progress(
                Progress(stage, self.clock.elapsed, self._effort.nodes, self._shown_bound, self._shown_cost)
            )

    def solve(self) -> Record:
        problem, method = self._problem, self._settings.method
        if method in PROVERS:
            self._refuse_if_unfit(method)
        can_prove = method not in LOCAL_SEARCHES and (problem.fits_dense or method != "auto")
        proposal = self._propose(can_prove)
        fit, priced, remarks = self._closed(proposal.U, proposal.V)
        proof: Proof = Parts()
        bound, prover = 0.0, ""
        if can_prove and not priced.exact_fit:
            self._effort.cost_rounding = min(priced.rounding, 0.01)
            U, V, proof, bound, prover = self._prove(proposal.U, proposal.V)
            if U is not proposal.U:
                fit, priced, remarks = self._closed(U, V)
        U, V = fit.U, fit.V
        # The claim stays a little under the grant, since another machine's check rounds differently.
        bound *= 1 - max(min(self._settings.eps / 100, 1e-6), 1e-11, priced.rounding)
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
        certificate = Certificate(problem.digest, problem.rank, bound, priced.cost, U, V, proof)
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
            nodes=self._effort.nodes,
            details=details,
            notes=tuple(dict.fromkeys(notes)),
            row_labels=problem.row_labels,
            column_labels=problem.column_labels,
        )

    def _closed(self, U: Floats, V: Floats) -> tuple[Factors, Price, list[str]]:
        problem = self._problem
        return closed(problem, Factors.plain(U, V), self._settings.eps, lambda fit: price(problem, fit.U, fit.V))

    def _refuse_if_unfit(self, prover: str) -> None:
        pieces = assessments(Root(self._problem).instance, [prover])
        if pieces and not pieces[-1][prover].applies:
            raise MethodRefused(f"{pieces[-1][prover].reason}; use the method auto")

    def _why_no_bound(self, status: Status) -> str:
        if self._settings.method in LOCAL_SEARCHES:
            return "local search proves nothing; the method auto does"
        if not self._problem.fits_dense:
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
        # Stages stop a little early, to leave time for their check.
        out_of_time = self.clock.expired or self.clock.elapsed > 0.88 * self._settings.time_limit
        return Status.TIME_LIMIT if out_of_time else Status.UNPROVED

    def _propose(self, will_prove: bool) -> Proposal:
        problem, settings = self._problem, self._settings
        (m, n), k = problem.shape, problem.rank
        if settings.method in PROPOSERS and k < min(m, n):
            module = importlib.import_module(PROPOSERS[settings.method])
            inner = {"solve": solve_problem} if settings.method == "sketch" else {}
            proposal: Proposal = module.propose(problem, settings, self.clock, **inner)
            if not settings.polish:
                return proposal
            fit = descent.descend(problem, proposal.U, self.clock)
            if fit.cost >= price(problem, proposal.U, proposal.V).cost:
                return proposal
            return Proposal(fit.U, fit.V, proposal.details, proposal.notes)
        if self._resume:
            return Proposal(self._resume.U.copy(), self._resume.V.copy())
        if settings.method == "kernel" and not settings.polish and k < min(m, n):
            return Proposal(np.eye(m, k), np.zeros((k, n)))
        return self._search_locally(settings.starts or (1 if will_prove else _DEFAULT_STARTS))

    def _search_locally(self, count: int) -> Proposal:
        problem, method = self._problem, "als" if self._settings.method == "als" else "varpro"
        energy = float(np.square(problem.weights * problem.values).sum())
        best = None
        for fit in itertools.islice(descent.starts(problem, method, self._settings.seed, self.clock), count):
            if best is None or fit.cost < best.cost:
                best, self._shown_cost = fit, fit.cost
                if fit.cost <= 1e-19 * energy and price(problem, fit.U, fit.V).exact_fit:
                    break
            self._report("local search")
        assert best is not None
        return Proposal(best.U, best.V)

    def _prove(self, U: Floats, V: Floats) -> tuple[Floats, Floats, Proof, float, str]:
        settings, root = self._settings, Root(self._problem)
        task = Task(root.instance, settings.eps, self.clock, self._effort, U, np.ldexp(V, -root.value_power))
        start, self._shown_cost = task.fit, root.in_given_units(task.fit.cost)

        def show_bound(bound: float) -> None:
            self._shown_bound = max(self._shown_bound, root.in_given_units(bound))

        def show_cost(cost: float) -> None:
            self._shown_cost = min(self._shown_cost, root.in_given_units(cost))

        task.on_bound, task.on_cost = show_bound, show_cost
        if settings.method == "sketch":
            # The sketch is for instances where a search is out of reach, so it gets only the quick bounds.
            task.clock = self.clock.limited(_SECONDS_AFTER_SKETCH)
            prove(task, ["spectral"], quickly=True)
        else:
            prove(task, [settings.method] if settings.method in PROVERS else PROVERS)
        if task.fit is not start and settings.method not in PROPOSERS:
            U, V = task.fit.U, np.ldexp(task.fit.V, root.value_power)
        return U, V, task.proof, root.lower_bound(task.proof, self._effort.checker), task.method
