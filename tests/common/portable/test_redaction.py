"""The values of an environment's arguments stay out of messages, and references resolve."""

import dataclasses
import hashlib
import json
import os
import stat
import sys
import traceback
import types
import urllib.parse
from pathlib import Path

import gymnasium
import pytest

from chorus import arguments, packing
from common import config as configs
from common.assembly import command_line, layers, resolving
from common.base.errors import UsageError
from common.config import reading, toml_text
from common.config.experiment import Experiment
from common.environments import factory
from common.portable import redaction, registrations, tags
from common.process import imports
from common.storage.run_folder import RunFolder
from launch.commands import sweep
from launch.results import curves, tables
from launch.sweeps import plan
from tests.support import experiments, vault_env

REFERENCE = {tags.ENV: "CHORUS_ENV_TOKEN"}
VAULT = [
    "env.kwargs.password=marker-1",
    f'env.kwargs.login={{tokens = [{{"{tags.ENV}" = "CHORUS_ENV_TOKEN"}}]}}',
    f"env.kwargs.digest='{hashlib.sha256(b'marker-2').hexdigest()}'",
]


@pytest.fixture(autouse=True)
def nothing_noted(monkeypatch):
    monkeypatch.setattr(redaction, "_names", {})
    monkeypatch.setattr(registrations, "_objects", {})
    monkeypatch.setenv("CHORUS_ENV_TOKEN", "marker-2")


def config(*assignments):
    data = layers.gather(env="Vault-v0", algorithm="dqn", assignments=assignments)
    return reading.from_data(data)


@pytest.mark.parametrize("value", ["pw", "abc", "hunter2", "a'b\"c\\d é", "one line\nand another"])
@pytest.mark.parametrize("quoted", [repr, json.dumps, lambda text: repr(text.encode())])
def test_a_value_is_found_however_it_is_quoted(value, quoted):
    tags.check({"db": [{"password": value}]})
    assert redaction.clean(f"Refused {quoted(value)}.")[-27:-2].endswith("<env.kwargs.db.password>")


def test_parts_of_values_long_numbers_and_attributes_are_found():
    tags.check({"url": "pg://me:p%40ss-word@host/db", "pin": 4815162, "size": 8, "key": "a b/c d"})
    redaction.note_object("login", types.SimpleNamespace(users=[{"token": "t0ken"}]))
    text = f"p@ss-word, 4815162, 8, {urllib.parse.quote('a b/c d', safe='')}, t0ken"
    assert (
        redaction.clean(text) == "<env.kwargs.url>, <env.kwargs.pin>, 8, <env.kwargs.key>, <login>"
    )


def test_a_traceback_keeps_its_frames_and_loses_gymnasiums_list_of_arguments():
    tags.check({"mode": "make"})
    with pytest.raises(TypeError) as raised:
        gymnasium.make("CartPole-v1", pin=4711, table={"a": {}})
    cleaned = redaction.clean("".join(traceback.format_exception(raised.value)))
    assert "in make\n" in cleaned and cleaned.endswith("environment creator for CartPole-v1\n")


@pytest.mark.parametrize(
    "text",
    [
        "[env.kwargs]\npassword = marker",
        '[env]\nkwargs = {password = "marker", a = 1',
        '[eval.env_kwargs]\nwords = [\n[1],\n"marker" "b"]',
        "[env.kwargs]\nmarker",
    ],
)
def test_a_faulty_line_among_the_arguments_is_not_shown(text):
    with pytest.raises(UsageError, match="not valid TOML") as refusal:
        toml_text.parse(text, "file")
    assert "marker" not in str(refusal.value)


@pytest.mark.parametrize(
    "words",
    [
        ["--set=env.kwargs={password = marker}"],
        ["--set=env.kwargs=marker"],
        ["--set=env.kwargs.password:marker"],
        ["--set=env.kwargs.password=[marker"],
        ['--set=env.kwargs.password={"chorus.env" = "marker"}'],
        ['--set=env.kwargs.a={"chorus.numpy" = {dtype = "int8", values = ["marker"]}}'],
        ["--set=env.kwargs.password=marker\udcff"],
        ["env.kwargs.password=marker"],
    ],
)
def test_a_faulty_flag_is_not_shown(words):
    (defined := command_line.Flags("")).add_experiment()
    with pytest.raises(UsageError) as refusal:
        reading.read_env(command_line.given(defined.parse(["--env=Vault-v0", *words])).data)
    assert "marker" not in str(refusal.value)


def test_a_difference_and_a_plots_labels_show_no_value():
    old, new = config(*VAULT), config(*VAULT, "env.kwargs.password=marker-3", "env.kwargs.a=1")
    assert configs.changes(old, new) == ["env.kwargs differs in a, password"]
    runs = [curves.Run(name, each.values(), {}) for name, each in {"a": old, "b": new}.items()]
    assert list(curves.grouped(runs)) == ["dqn on Vault-v0, a", "dqn on Vault-v0, b"]


@pytest.mark.parametrize(
    "name", ["HOME", "AWS_SECRET_ACCESS_KEY", "CHORUS_KEY_FILE", "CHORUS_ENV_"]
)
@pytest.mark.parametrize("key", ["env.kwargs.a", "eval.env_kwargs.a"])
def test_a_config_can_ask_for_no_other_variable(key, name):
    with pytest.raises(UsageError, match="begins with CHORUS_ENV_"):
        config(f'{key}=[{{"{tags.ENV}" = "{name}"}}]')
    with pytest.raises(UsageError, match="begins with CHORUS_ENV_"):
        tags.decode({tags.ENV: name}, str)


@pytest.mark.parametrize("beside", [None, Path("pickled")])
def test_a_reference_from_python_resolves_at_any_depth_and_is_stored_as_it_is(beside):
    parsed = arguments.read_settings({"env.kwargs.a": {1: [(REFERENCE, beside)]}})
    sent = packing.for_call("Vault-v0", {}, parsed.objects)
    registrations.register_environments(sent)
    stored = config(*parsed.assignments)
    assert tags.decode(stored.env.kwargs, registrations.find_object) == {
        "a": {1: [("marker-2", beside)]}
    }
    assert b"marker" not in stored.to_toml().encode() + sent.to_bytes()
    assert tags.any_in(stored.env.kwargs, [tags.ENV]) == (beside is None)  # Or it is pickled.


@pytest.mark.parametrize("python", [None, sys.executable])
def test_the_process_that_makes_the_environment_reads_the_variable(python, monkeypatch, capfd):
    imports.load([vault_env.__file__] if python else [], python)
    chosen = resolving.resolve(layers.read(env="Vault-v0", assignments=VAULT), {}, 600)
    in_workers = dataclasses.replace(chosen.config.env, workers=1)
    batch = factory.make_batch(in_workers, chosen.spaces, 1, 0)
    batch.reset()
    batch.close()

    for value, words in [("marker-4", "No entry for '<env.kwargs.password>'"), (None, "not set")]:
        monkeypatch.setenv("CHORUS_ENV_TOKEN", value) if value else os.environ.pop(
            "CHORUS_ENV_TOKEN"
        )
        with pytest.raises(UsageError, match=words) as refusal:
            resolving.resolve(layers.Layers(user=[chosen.config.to_data()]), {}, 600)
        assert "CHORUS_ENV_TOKEN" in str(refusal.value) and "marker" not in str(refusal.value)
    assert "marker" not in str(capfd.readouterr())
    reading.from_data(chosen.config.to_data())  # As a learner does, which needs no variable.


@pytest.mark.parametrize(("assignments", "mode"), [(VAULT, 0o600), ([], 0o666)])
def test_a_runs_records_are_private_from_their_first_instant(
    tmp_path, monkeypatch, assignments, mode
):
    experiment = Experiment(config(*assignments), experiments.make("CartPole-v1", "dqn").spaces, {})
    modes, umask = [], os.umask(0)
    monkeypatch.setattr(os, "fsync", lambda file: modes.append(os.fstat(file).st_mode))
    monkeypatch.setattr(os, "chmod", None)
    try:
        RunFolder(tmp_path).record(experiment)
    finally:
        os.umask(umask)
    assert list(map(stat.S_IMODE, modes)) == [mode] * 3


def test_a_sweep_passes_arguments_in_files_that_are_private(tmp_path):
    out, flags = tmp_path / "out", [f"--set={each}" for each in VAULT]
    flags += ["--env=Vault-v0", "--grid=env.kwargs.fault=a,b", f"--root_dir={out}"]
    umask = os.umask(0)
    try:
        run = plan.make(out, sweep.parse(flags))[0][0]
        words = run.experiment(run.folder.root / "given.toml")
        run.record()
        tables.write_csv(out / "results.csv", [run.labels])
    finally:
        os.umask(umask)
    assert "marker" not in str([*words, *run.flags, run.name])
    files = [path for path in out.rglob("*") if path.is_file()]
    assert [stat.S_IMODE(path.stat().st_mode) for path in [out, *files]] == [0o700, *[0o600] * 3]
