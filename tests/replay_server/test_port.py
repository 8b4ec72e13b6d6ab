import pytest

from common.base.errors import UsageError
from replay_server import port


def test_an_unknown_interface_is_refused_with_the_real_ones():
    with pytest.raises(UsageError, match=r"no interface 'eth99'.*lo"):
        port.check_interface("eth99")


def test_an_interface_that_the_kernel_refuses_stops_the_server():
    with pytest.raises(UsageError, match="cannot be opened"):
        port.listen(0, "absent0")
