"""Solving, verifying and exporting, each with its workers and its clock."""

import math
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import numpy as np

from wlra.analysis.outliers.filter import filtered
from wlra.check import verify as checked
from wlra.check.checker import Checker
from wlra.check.export import export, put_to_referee
from wlra.errors import InputError
from wlra.model.certificate import Certificate
from wlra.model.factors import Factors
from wlra.model.methods import PROPOSERS
from wlra.model.problem import Problem
from wlra.model.record import Progress, Record
from wlra.model.settings import Settings
from wlra.prove.models import search as models
from wlra.prove.models.task import ModelTask
from wlra.prove.task import Proved
from wlra.runtime.backstop import attempt, brief_steps
from wlra.runtime.blas import one_blas_thread
from wlra.runtime.clock import Clock
from wlra.runtime.crew import ParallelCrew
from wlra.solver.outcome import Priced, record_of, tidied
from wlra.solver.plain import PlainCourse
from wlra.solver.resuming import Resumption
from wlra.solver.run import OnProgress, Run

_FOR_FILTER = 0.6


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
    on_progress: OnProgress = None,
    resume: Certificate | None = None,
    within: Clock | None = None,
    start: Factors | None = None,
) -> Record:
    """With `resume`, that certificate is checked, outside the time limit, and its search carried on.

    A solve inside another one passes that one's clock as `within`.
    """
    if start is not None and (resume is not None or settings.method in PROPOSERS):
        raise InputError(f"a start cannot go with {'resume' if resume else f'the method {settings.method}'}")
    with ExitStack() as stack:
        crew = stack.enter_context(ParallelCrew(settings.workers, settings.scheduler))
        stack.enter_context(one_blas_thread())
        checker = Checker(crew=crew, keep_ledgers=resume is not None)
        resumed = Resumption(problem, resume, checker, on_progress) if resume else None
        problem = resumed.problem if resumed else problem
        clock, notes = (within or Clock()).limited(settings.time_limit), list[str]()
        stack.enter_context(clock.catching_interrupt())
        stack.enter_context(np.errstate(all="ignore"))
        stack.enter_context(brief_steps(_is_tiny(problem, settings)))
        if settings.outliers and resume is None:
            fit = partial(_filtering_fit, settings.seed, on_progress, clock)
            row_weights, start, notes = filtered(problem, settings, start, fit, clock.trial(_FOR_FILTER))
            problem = replace(problem, row_weights=row_weights)
        elif settings.outliers and problem.row_weights is None:
            raise InputError("cannot resume with outliers from a certificate that was made without")
        elif resume is not None and resume.row_weights is not None and not settings.outliers:
            raise InputError("that certificate is for rows that the filter lowered; give outliers to resume it")
        run = Run(problem, settings, clock, checker, on_progress, resume, start)
        run.notes = notes
        stack.enter_context(run.clock.announcing_compilation(lambda: run.report("compiling")))
        _ = problem.digest  # On a large table this takes time, which is better spent before the limit than after.
        outcome = PlainCourse(run, solve_problem).follow() if problem.objective.is_plain else _follow_model(run)
        with brief_steps(False):
            return resumed.record_of(run, *outcome) if resumed else record_of(run, *outcome)


def _is_tiny(problem: Problem, settings: Settings) -> bool:
    is_small = min(problem.shape) <= 6 and math.prod(problem.shape) <= 1000
    return is_small and problem.objective.is_plain and settings.method not in PROPOSERS


def _filtering_fit(
    seed: int,
    on_progress: OnProgress,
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


def _follow_model(run: Run) -> tuple[Priced, Proved]:
    task, resume = ModelTask(run.problem, run.settings.eps, run.clock, run.effort), run.resume
    task.on_bound, task.on_cost, run.starts = run.show_bound, run.show_cost, lambda: task.starts
    start = Factors(resume.U, resume.V, *resume.offsets()) if resume else run.start
    if resume:
        models.resume(task, resume.proof)
    attempt(run.clock, lambda: models.search(task, run.settings, start))
    proved = task.conclusion()
    return tidied(run, task.factors()), proved
