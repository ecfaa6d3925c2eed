"""Spread the runs of a comparison over an executor, and gather them as they finish."""

from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, as_completed
from dataclasses import replace

import numpy as np

from wlra.model.settings import Settings
from wlra_cli.comparison.rows import Study
from wlra_cli.comparison.runs import HEURISTICS, Run, run

REFERENCE = "auto"
STARTS_PER_TASK = 50


def with_reference(methods: list[str]) -> list[str]:
    """Every sweep runs the reference method, listed or not, since ratios and success rates need its bound."""
    return list(dict.fromkeys([REFERENCE, *methods]))


def sweep(
    studies: list[Study], methods: list[str], settings: Settings, executor: Executor
) -> Iterator[tuple[Study, str]]:
    """Fill in each study's runs, yielding each as it finishes. Costs do not depend on the number of workers."""
    waiting = [(study, method) for study in studies for method in with_reference(methods)]
    tasks = [
        [_submit(executor, study, method, share) for share in _shares(method, settings)] for study, method in waiting
    ]
    owner = {future: position for position, futures in enumerate(tasks) for future in futures}
    for future in as_completed(owner):
        (study, method), futures = waiting[owner[future]], tasks[owner[future]]
        if method not in study.runs and all(part.done() for part in futures):
            study.runs[method] = _merged([_result(part) for part in futures])
            yield study, method


def _shares(method: str, settings: Settings) -> list[Settings]:
    """Cut a heuristic's starts, and its time limit, into tasks with seeds of their own."""
    if method not in HEURISTICS:
        return [settings]
    total = settings.starts or STARTS_PER_TASK
    counts = [min(STARTS_PER_TASK, total - done) for done in range(0, total, STARTS_PER_TASK)]
    seeds = np.random.SeedSequence(settings.seed).generate_state(len(counts)).tolist()
    return [
        replace(settings, starts=count, seed=seed, time_limit=settings.time_limit * count / total)
        for count, seed in zip(counts, seeds, strict=True)
    ]


def _submit(executor: Executor, study: Study, method: str, settings: Settings) -> Future[Run]:
    try:
        return executor.submit(run, study.problem, method, settings)
    except BrokenExecutor as error:
        failed: Future[Run] = Future()
        failed.set_exception(error)
        return failed


def _result(future: Future[Run]) -> Run:
    try:
        return future.result()
    except Exception as error:  # A crash or a lost worker costs its own rows, not the finished ones.
        return Run(status="failed", note=" ".join(f"{type(error).__name__}: {error}".split()))


def _merged(parts: list[Run]) -> Run:
    stopped_early = next((part for part in parts if part.status != "unproved"), parts[0])
    outcomes = [outcome for part in parts for outcome in part.outcomes]
    return replace(stopped_early, outcomes=outcomes, seconds=sum(part.seconds for part in parts))
