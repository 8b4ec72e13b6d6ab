import signal
import sys

import psutil
import pytest

from tests.support.processes import until

# The child shares its parent's process group, so the kernel's rule for orphaned groups, which
# would thaw it, never applies.
PARENT = """
import sys, time
from common.process.children import Child

def work(_pipe):
    try:
        print("working", flush=True)
        time.sleep(1000)
    finally:
        print("saved", flush=True)

Child("chorus-child", work, graceful=sys.argv[1] == "True")
time.sleep(1000)
"""


@pytest.mark.parametrize("graceful", [True, False])
def test_a_frozen_child_ends_with_its_parent(start, graceful):
    parent = start(sys.executable, "-c", PARENT, graceful)
    parent.says("working")
    child = parent.child("chorus-child")
    child.send_signal(signal.SIGSTOP)
    until(lambda: child.status() == psutil.STATUS_STOPPED)
    parent.kill()
    until(lambda: not parent.family(), parent.family)
    assert ("saved" in parent.output) == graceful
