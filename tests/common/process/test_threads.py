import pytest

from common.process.threads import Background
from tests.support.processes import until


def test_a_threads_failure_reaches_whoever_checks_on_it():
    thread = Background("failing", lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        until(thread.check)
