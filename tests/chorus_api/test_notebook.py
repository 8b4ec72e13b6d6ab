"""Chorus in a real Jupyter kernel."""

import contextlib
import json
import sys

import pytest
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

from tests.support import other_packages
from tests.support.processes import PATIENCE, summary

pytestmark = pytest.mark.slow

DEFINE = """
import chorus, gymnasium as gym, numpy as np

class Stocks(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def __init__(self, df):
        self.df = df

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), float(self.df.sum()), True, False, {}

gym.register("stocks-v0", Stocks)
frame, rows = np.arange(4.0), []
own = {"algorithm.hidden_sizes": [8], "learner.xla": False, "stop.env_steps": None}
own["algorithm.recipe"] = "classic"

def train(**more):
    more |= {"root_dir": "run", "settings": own}
    return chorus.train(lambda: gym.make("stocks-v0", df=frame), **more)
"""
GO_ON = """
result = train(callback=lambda row: rows.append(row) or "eval_return" not in row)
score = chorus.evaluate("run", lambda: gym.make("stocks-v0", df=2 * frame), episodes=2)
action = result.load_policy()([0.0])
print("Got", result.status, rows[-1]["eval_return"], score.mean_return, action in (0, 1))
"""


@pytest.fixture
def kernel(tmp_path):
    """With the newer typing-extensions that installing ipykernel brings."""
    variables = other_packages.as_if_installed("typing_extensions", tmp_path / "newer")
    variables["IPYTHONDIR"] = str(tmp_path / "ipython")
    command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    (tmp_path / "own").mkdir()
    (tmp_path / "own" / "kernel.json").write_text(json.dumps({"argv": command, "env": variables}))
    specs = KernelSpecManager(kernel_dirs=[str(tmp_path)])
    manager = KernelManager(kernel_name="own", kernel_spec_manager=specs)
    manager.start_kernel(cwd=str(tmp_path))
    client = manager.client()
    with contextlib.ExitStack() as stack:
        stack.callback(manager.shutdown_kernel, now=True)
        stack.callback(client.stop_channels)
        client.start_channels()
        client.wait_for_ready(PATIENCE)
        yield manager, client


def test_a_cell_shows_progress_and_an_interrupt_saves_the_run(kernel, tmp_path):
    manager, client = kernel

    def cell(code, interrupt_at=None):
        shown = []

        def show(message):
            shown.append(message["content"].get("text", ""))
            if (
                interrupt_at
                and interrupt_at in shown[-1]
                and interrupt_at not in "".join(shown[:-1])
            ):
                manager.interrupt_kernel()

        reply = client.execute_interactive(code, output_hook=show, timeout=PATIENCE)["content"]
        return reply.get("ename", reply["status"]), "".join(shown) + reply.get("evalue", "")

    assert cell(DEFINE) == ("ok", "")
    ending, shown = cell("train()", interrupt_at="| updates")
    assert ending == "KeyboardInterrupt" and "Stopped and saved" in shown, shown
    assert summary(tmp_path / "run")["status"] == "stopped"
    ending, shown = cell(GO_ON)
    assert ending == "ok" and "Resuming" in shown and "Got stopped 6.0 12.0 True" in shown, shown
    assert "unmaintained" not in shown
