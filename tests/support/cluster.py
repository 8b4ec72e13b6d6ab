"""A run started by hand, each role in a folder of its own."""

import json
import re

from common.wire.connection import Connection, ServerLost
from replay_server import port
from tests.support.processes import CHEAP, SMALL, TOYS, until


class Cluster:
    def __init__(self, start, folder):
        self._start = start
        self.port = port.pick_free()
        self.address = f"127.0.0.1:{self.port}"
        self.flag = f"--replay_buffer_server_address={self.address}"
        self.server_dir, self.learner_dir = folder / "server", folder / "learner"

    def server(self, *flags, env="Paced-v0", **options):
        own = [f"--root_dir={self.server_dir}", f"--port={self.port}", "--linger_seconds=15"]
        chooses = any(re.match("--algorithm|--preset|algorithm.name", str(each)) for each in flags)
        experiment = [f"--env={env}", TOYS, *(SMALL if chooses else CHEAP)]
        return self._start(
            "chorus-replay-server", *own, "--interface=lo", *experiment, *flags, **options
        )

    def learner(self, *flags, program="chorus-learner", **options):
        own = [self.flag, f"--root_dir={self.learner_dir}", "--threads=1"]
        return self._start(program, *own, *flags, **options)

    def actor(self, *flags, task=0, **options):
        return self._start("chorus-actor", self.flag, f"--task={task}", TOYS, *flags, **options)

    def connect(self):
        def attempt():
            try:
                connection = Connection(self.address)
                return connection.info()["description"].current_size and connection
            except ServerLost:
                return None

        return until(attempt)

    def status(self):
        return json.loads(self._start("chorus", "status", self.flag, "--json").ends_with(0).output)
