"""The check of a resumed certificate. Workers check a long tree's moves while the search goes on from its end."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from wlra.check.checker import Checker
from wlra.check.verify import reweighted, verify_with
from wlra.errors import InputError, InvalidCertificate
from wlra.model.certificate import Certificate
from wlra.model.problem import Problem
from wlra.model.record import Progress, Record
from wlra.prove.task import NOTHING, Proved
from wlra.runtime.backstop import attempt
from wlra.runtime.clock import Clock
from wlra.solver.outcome import Priced, record_of
from wlra.solver.run import OnProgress, Run

_STAGE = "checking the old proof"
# After Ctrl-C, a check that is nearly done may still save the bound.
_GRACE_SECONDS = 0.4


class Resumption:
    def __init__(self, problem: Problem, certificate: Certificate, checker: Checker, on_progress: OnProgress) -> None:
        self._certificate, self._checker, watch = certificate, checker, Clock()
        if on_progress:
            on_progress(Progress(_STAGE, 0.0, 0, 0.0, math.inf))
        checker.may_postpone = True
        with _as_bad_input():
            attempt(watch, partial(verify_with, problem, certificate, checker))  # So that Ctrl-C is heard.
            self.problem = reweighted(problem, certificate)
        checker.may_postpone, self._seconds = False, watch.elapsed

    def record_of(self, run: Run, priced: Priced, proved: Proved) -> Record:
        watch = Clock()
        with _as_bad_input():
            is_checked = not self._checker.owed or attempt(watch, partial(self._finish, run, watch))
        if not is_checked:
            proved = NOTHING
            run.effort.obstacles[:] = ["the check of the resumed certificate was interrupted"]
        waited = watch.elapsed
        record = record_of(run, priced, proved)
        details = record.details | {"resume_check_seconds": self._seconds + waited}
        return replace(record, seconds=record.seconds - waited, details=details)

    def _finish(self, run: Run, watch: Clock) -> bool:
        """From the end, since the workers go from the beginning."""
        try:
            while self._checker.owed:
                if watch.interrupted and watch.elapsed >= _GRACE_SECONDS:
                    return False
                run.report(_STAGE)
                self._checker.owed[-1]()
                self._checker.owed.pop()
        except InvalidCertificate:
            # Another machine's proof may need the second try that only a whole check makes.
            verify_with(self.problem, self._certificate, Checker(self._checker.crew))
        return True


@contextmanager
def _as_bad_input() -> Iterator[None]:
    try:
        yield
    except InvalidCertificate as error:
        raise InputError(f"cannot resume from that certificate: {error}") from None
