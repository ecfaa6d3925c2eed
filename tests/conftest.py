import signal

import pytest

from wlra.runtime import timeline


@pytest.fixture(scope="session", autouse=True)
def work_time():
    """Every time limit in the suite is a budget of work, so no outcome depends on the machine's speed or load."""
    with timeline.using(timeline.WorkTime()) as counted:
        yield counted


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_is_heard():
    """A shell starts its background jobs with Ctrl-C ignored."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def wall_time():
    with timeline.using(timeline.WallTime()) as real:
        yield real
