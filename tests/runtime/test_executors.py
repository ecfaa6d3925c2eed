import os
import signal
import sys
import time

import pytest

from wlra.errors import InputError
from wlra.runtime.executors import open_executor


def test_workers_have_one_blas_thread_survive_ctrl_c_and_end_with_the_block(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "4")
    with open_executor(1) as executor:
        assert executor.submit(os.getenv, "OPENBLAS_NUM_THREADS").result() == "1"
        worker = executor.submit(os.getpid).result()
        os.kill(worker, signal.SIGINT)
        os.kill(worker, signal.SIGTERM)
        assert executor.submit(os.getpid).result() == worker != os.getpid()
        executor.submit(time.sleep, 600)
    with pytest.raises(ProcessLookupError):
        os.kill(worker, 0)
    assert signal.SIGINT not in signal.pthread_sigmask(signal.SIG_BLOCK, [])


@pytest.mark.parametrize(
    ("workers", "scheduler", "message"),
    [(0, None, "at least 1"), (2, "unused", "not both"), (None, "unused", r"pip install 'dask\[distributed\]'")],
)
def test_refusals(monkeypatch, workers, scheduler, message):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=message), open_executor(workers, scheduler):
        pass


def test_a_malformed_address_is_refused():
    pytest.importorskip("distributed")
    with pytest.raises(InputError, match="unknown address scheme"), open_executor(scheduler="nonsense://"):
        pass


@pytest.mark.filterwarnings("ignore:Failed to kill subprocesses")
def test_workers_end_without_psutil_and_pgrep(monkeypatch):
    monkeypatch.setattr("loky.backend.utils.psutil", None)
    monkeypatch.setenv("PATH", "")
    with open_executor(1) as executor:
        worker = executor.submit(os.getpid).result()
        executor.submit(time.sleep, 600)
    with pytest.raises(ProcessLookupError):
        os.kill(worker, 0)
