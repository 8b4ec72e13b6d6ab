"""Has a release write the runs that later ones must open. Add archives; never remake one.

Usage: python tests/release/write_runs.py RELEASE/.venv/bin tests/data/release_COMMIT.tar.xz
"""

import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

FRAMES = """import gymnasium
import numpy as np


class Bars(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 255, (8, 8), np.uint8)
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.lit = int(self.np_random.integers(2))
        return np.full((8, 8), 255 * self.lit, np.uint8), {}

    def step(self, action):
        reward = float(action == self.lit)
        return self.reset()[0], reward, False, False, {}


gymnasium.register(
    "Bars-v0", lambda: gymnasium.wrappers.FrameStackObservation(Bars(), 4), max_episode_steps=5
)
"""
SHORT = "--set=stop.train_steps=64 --set=eval.episodes=2 --set=learner.xla=false"
NARROW = f"{SHORT} --set=algorithm.hidden_sizes=[8]"
RUNS = {
    "replay": f"--env=Pendulum-v1 {SHORT}",
    "preset": f"--preset=cartpole_dqn {SHORT}",
    "prioritized": f"--env=CartPole-v1 {NARROW} --set=replay.prioritized=true",
    "frames": f"--imports=bars.py --env=Bars-v0 {NARROW}",
    "recurrent": f"--env=CartPole-v1 {NARROW} --set=algorithm.lstm_size=4",
    "rollouts": f"--env=CartPole-v1 --algorithm=ppo {NARROW}",
    "dataset": f"--env=CartPole-v1 {NARROW} --set=dataset.uri=episodes",
    "prefill": f"--env=CartPole-v1 {NARROW} --set=dataset.uri=episodes --set=dataset.prefill=true",
}
BY_HAND = f"--env=CartPole-v1 {NARROW}"
SWEEP = f"--preset=cartpole_dqn {SHORT} --grid=algorithm.gamma=0.9"


def main(programs, archive):
    with tempfile.TemporaryDirectory(prefix="chorus-") as scratch:
        work = Path(scratch)

        def start(command):
            program, *words = command.split()
            return subprocess.Popen([Path(programs).resolve() / program, *words], cwd=work)

        def run(*commands):
            assert not any(each.wait() for each in list(map(start, commands)))

        (work / "bars.py").write_text(FRAMES)
        run("chorus collect --env=CartPole-v1 --policy=random --episodes=20 --output=episodes")
        for name, flags in RUNS.items():
            run(f"chorus train {flags} --root_dir={name}")
        address = "--replay_buffer_server_address=127.0.0.1:19876"
        run(
            f"chorus-replay-server {BY_HAND} --root_dir=server --port=19876 --interface=lo",
            f"chorus-learner {address} --root_dir=learner",
            f"chorus-actor {address}",
        )
        run(f"chorus sweep {SWEEP} --root_dir=sweep")
        run("chorus export --root_dir=preset --output=export")
        scores = {}
        for name in RUNS:
            flags = [f"--root_dir={name}", "--imports=bars.py", "--episodes=3", "--json"]
            command = [Path(programs).resolve() / "chorus", "eval", *flags]
            scores[name] = json.loads(subprocess.check_output(command, cwd=work))["returns"]
        notes = {"runs": RUNS, "by_hand": BY_HAND, "sweep": SWEEP, "returns": scores}
        (work / "commands.json").write_text(json.dumps(notes, indent=1))
        shutil.rmtree(work / "__pycache__", ignore_errors=True)
        for path in [*work.rglob("events.out.*"), work / "sweep" / "plot.png"]:
            path.unlink()  # The events are named for the host.
        with tarfile.open(archive, "w:xz") as file:
            for path in sorted(work.iterdir()):
                file.add(path, path.name)


if __name__ == "__main__":
    main(*sys.argv[1:])
