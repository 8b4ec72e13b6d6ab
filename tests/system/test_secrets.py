"""Passwords among an environment's arguments, looked for in all that a run leaves and shows."""

import contextlib
import hashlib
import json
import stat
import time
import zlib

import psutil

import chorus
from tests.support.processes import CHEAP, PATIENCE

PASSWORD, HELD_OUT, TOKEN = "marker-in-kwargs", "marker-in-eval", "marker-in-variable"
VARIABLES = {"CHORUS_ENV_TOKEN": TOKEN}
KWARGS = {
    "password": PASSWORD,
    "login": {"tokens": [{"chorus.env": "CHORUS_ENV_TOKEN"}]},
    "digest": hashlib.sha256(TOKEN.encode()).hexdigest(),
}
SETTINGS = dict(each.split("=") for each in CHEAP[1::2]) | {
    "env.kwargs": KWARGS,
    "eval.env_kwargs.password": HELD_OUT,
    "env.slow": False,
    "stop.train_steps": 40,
}
SCRIPT = """
import json, os, pytest, chorus
from tests.support.vault_env import Vault

os.umask(0)
settings, fault = json.load(open("settings.json")), ""

def make(**kwargs):
    return Vault(fault=fault, **kwargs)

def train(**more):
    return chorus.train(make, root_dir="out/run", settings=settings, **more)

train()
chorus.evaluate("out/run", episodes=9, settings={"env.kwargs.password": settings["env.kwargs"]["password"]})

fault = "always"
kept = open("out/run/registered.pickle", "rb").read()
with pytest.raises(chorus.ChorusError, match="Chorus/make-v0 has changed.*accept_changes=True"):
    train()
assert open("out/run/registered.pickle", "rb").read() == kept

for name in ("config.toml", "run.json", "registered.pickle", "logs/actor-0.log"):
    os.chmod(f"out/run/{name}", 0o644)  # As an earlier release left them.
settings["stop.train_steps"] = 10**9
with pytest.raises(chorus.ChorusError, match="Lost the session of '<e") as failure:
    train(accept_changes=True)
print(failure.value)
"""  # noqa: E501


def command_lines(command):
    """Of every process that it has, until it ends."""
    seen, end = set(), time.monotonic() + PATIENCE
    while command.status is None and time.monotonic() < end:
        for process in command.family():
            with contextlib.suppress(psutil.Error):
                seen.add(" ".join(process.cmdline()))
        time.sleep(0.1)
    return "\n".join(seen)


def contents(path):
    with contextlib.suppress(zlib.error):  # Reverb's checkpoints.
        return zlib.decompress(path.read_bytes())
    return path.read_bytes()


def test_no_password_is_shown_exported_or_left_open(start, tmp_path):
    (tmp_path / "settings.json").write_text(json.dumps(SETTINGS))
    script = start("python", SCRIPT, env=VARIABLES)
    processes = command_lines(script)
    script.ends_with(0, "Resuming")
    assert "chorus-actor" in processes and " train " in processes and " eval " in processes
    export = start("chorus", "export", "--root_dir=out/run", "--output=out/policy", "--onnx")
    export.ends_with(0)
    assert "marker" not in processes + script.output + export.output

    files = {path: contents(path) for path in (tmp_path / "out").rglob("*") if path.is_file()}
    run = tmp_path / "out" / "run"
    assert b"Entering with '<env.kwargs.password>'" in files[run / "logs" / "actor-0.log"]
    assert b"<$CHORUS_ENV_TOKEN>" in files[run / "logs" / "actor-0.log"]
    assert not [path for path, content in files.items() if TOKEN.encode() in content]
    holders = [path for path, content in files.items() if b"marker" in content]
    records = {"config.toml", "run.json", "experiment.json", "owner.json", "chunks.tfrecord"}
    assert {"config.toml", "owner.json"} <= {path.name for path in holders} <= records
    private = [*holders, *run.glob("checkpoints/replay/*/chunks*"), run / "registered.pickle"]
    assert {stat.S_IMODE(path.stat().st_mode) for path in private} == {0o600}

    # The export names the arguments, and one in the format before it still loads.
    file = tmp_path / "out" / "policy" / "policy.json"
    described = json.loads(file.read_text())
    assert (described["format"], described.pop("env_kwarg_names")) == (2, sorted(KWARGS))
    action = chorus.load_policy(file.parent)([0.0])
    file.write_text(json.dumps(described | {"format": 1, "env_kwargs": {"password": "old"}}))
    assert chorus.load_policy(file.parent)([0.0]) == action


def test_a_password_that_was_typed_leaves_the_process_table(start):
    code = """
import psutil, sys
from common.assembly import command_line
sys.argv[1:] = ["--set", "env.kwargs.a=marker", "--set=eval.env_kwargs={b='marker'}", "--seed=1"]
command_line.run(lambda _: print(psutil.Process().cmdline()))"""
    output = start("python", code).ends_with(0, "env.kwargs.a=", "--seed=1").output
    assert "marker" not in output
