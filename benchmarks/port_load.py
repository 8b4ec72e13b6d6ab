"""The clients of `benchmarks.port`. It runs in either checkout, with that one's scale benchmark."""

import contextlib
import functools
import json
import sys

from benchmarks import scale
from common.process import runtime
from common.process.children import Child, call_in_child
from common.wire.messages import Addresses


def main() -> None:
    address, server_pid, writers, sampled, seconds = json.loads(sys.argv[1])
    scale.WARM_UP_SECONDS, scale.SECONDS = seconds / 2, seconds
    runtime.load()
    from benchmarks import scale_clients as clients

    works = [functools.partial(clients.learn, Addresses(address), writers, sampling=sampled)]
    works += [functools.partial(clients.write, Addresses(address), n) for n in range(writers)]
    with contextlib.ExitStack() as stack:
        for work in works:
            stack.callback(Child("chorus-benchmark", lambda _, work=work: work()).stop)
        rates = call_in_child("chorus-watch", lambda: scale._watch(address, server_pid), list)
    print(json.dumps(rates))


if __name__ == "__main__":
    main()
