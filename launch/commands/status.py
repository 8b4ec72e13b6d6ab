"""Shows how a live run is doing: its tables, rates and actors, and which side holds it back.

Usage: chorus status (--replay_buffer_server_address=HOST:PORT | --root_dir=DIR) [--json]
"""

import json
from collections.abc import Sequence

from absl import flags

from common.assembly import command_line
from common.base.errors import ChorusError, UsageError
from common.process import runtime
from common.wire import key


def run(arguments: Sequence[str]) -> None:
    defined = command_line.Flags(__doc__)
    defined.add_address(required=False)
    defined.add_root_dir("The folder of the run, or of its server.", required=False)
    defined.add(flags.DEFINE_bool, "json", False, "Print one JSON object.")
    f = defined.parse(arguments)
    if (f.replay_buffer_server_address is None) == (f.root_dir is None):
        raise UsageError("Give either --replay_buffer_server_address=HOST:PORT or --root_dir=DIR.")
    folder = command_line.run_folder(f.root_dir) if f.root_dir is not None else None
    server = folder.noted_server() if folder else (f.replay_buffer_server_address, "")
    if server is None:
        raise UsageError(
            f"No server has run in {f.root_dir}. Check it, or give --replay_buffer_server_address."
        )
    address = command_line.address(server[0])
    key.load()

    runtime.load()
    from common.wire.connection import ServerLost
    from launch.diagnostics import server_status

    try:
        status = server_status.take(address, instance=server[1])
    except ServerLost:
        summary = folder.read_summary() if folder else None
        last = (
            f" The run's last status is `{summary.status}`; see {folder.show(folder.summary)}."
            if folder and summary
            else ""
        )
        raise ChorusError(f"No replay server of this run answers at {address}.{last}") from None
    print(json.dumps(status) if f.json else server_status.as_text(status))
