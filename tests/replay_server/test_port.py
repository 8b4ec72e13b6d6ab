import logging
import socket

import pytest

from common.base.errors import UsageError
from replay_server import port


def test_an_unknown_interface_is_refused_with_the_real_ones():
    with pytest.raises(UsageError, match=r"no interface 'eth99'.*lo"):
        port.check_interface("eth99")


def test_a_fence_that_the_kernel_refuses_is_a_warning(caplog):
    with socket.create_server(("127.0.0.1", 0)) as listener, caplog.at_level(logging.WARNING):
        port.fence(listener.getsockname()[1], "absent0")
    assert "no authentication" in caplog.text and "cannot keep it to absent0" in caplog.text
