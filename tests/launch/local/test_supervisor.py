import json
import signal
import time

from common.storage.run_folder import RunFolder
from learner import checkpoints
from tests.support.processes import (
    CHEAP,
    ENDLESS,
    TOYS,
    assert_rows_go_forward,
    sets,
    summary,
    train_steps,
    trains_on,
    until,
)

TRAIN = ["chorus", "train", "--root_dir=run", *CHEAP, *ENDLESS]


def test_every_killed_child_is_restarted(start, tmp_path):
    often = sets("checkpoint.interval_seconds=0.5", "publish.interval_seconds=2")
    command, run = start(*TRAIN, "--env=Paced-v0", TOYS, *often), tmp_path / "run"
    trains_on(run)
    for count, title in enumerate(
        ["replay-server", "learner", "actor", "evaluator", "publisher"], 1
    ):
        command.child(f"chorus-{title}").kill()
        until(
            lambda count=count: command.output.count("Restarting") == count, lambda: command.output
        )
        trains_on(run, 100)
    assert len(command.family()) == 6
    assert_rows_go_forward(run)


def test_a_child_that_keeps_dying_ends_the_run_with_the_cause(start, tmp_path):
    fault = sets("env.kwargs={fault = 'crash', signal = 11}")
    command = start(*TRAIN, "--env=Numbered-v0", TOYS, *fault)
    command.ends_with(
        1, "in 0.5 s", "in 1 s", "actor-0 failed 3 times in a row", "SIGSEGV", "actor-0.log"
    )
    assert not command.family()
    if (tmp_path / "run" / "summary.json").exists():  # The learner may not have begun.
        found = summary(tmp_path / "run")
        assert found["status"] == "failed" and "SIGSEGV" in found["reason"]


def test_a_stop_waits_for_a_publisher_that_is_behind(start, tmp_path):
    command, run = start(*TRAIN, "--env=Paced-v0", TOYS), tmp_path / "run"
    trains_on(run)
    publisher = command.child("chorus-publisher")
    publisher.suspend()
    command.send(signal.SIGINT)
    command.says("Waiting for chorus-learner")
    publisher.resume()
    command.ends_with(130, "Stopped and saved")
    kept = RunFolder(run).policy_checkpoints.numbers()
    assert (kept[0], kept[-1]) == (0, summary(run)["train_steps"])


def never_finish_saving():
    checkpoints.save = lambda *_: time.sleep(10_000)


def test_a_second_ctrl_c_says_what_a_third_would_cost(start, tmp_path):
    command = start(*TRAIN, "--env=Paced-v0", TOYS, first=never_finish_saving)
    trains_on(tmp_path / "run")

    def press():
        command.send(signal.SIGINT)
        return "Gave up on the save of chorus-learner" in command.output

    until(lambda: command.status is not None or press())
    output = command.ends_with(130).output
    assert output.index("Ctrl-C again") < output.index("Gave up") and "and saved" not in output


def test_a_killed_launcher_leaves_no_orphan_and_loses_nothing(start, tmp_path):
    command, run = (
        start(*TRAIN, "--env=Paced-v0", TOYS, *sets("env.step_timeout_seconds=60")),
        tmp_path / "run",
    )
    trains_on(run)
    command.child("chorus-actor").send_signal(signal.SIGSTOP)
    reached = train_steps(run)
    command.kill()
    until(lambda: not command.family(), command.family)
    assert summary(run)["train_steps"] >= reached


def test_status_shows_the_run_and_its_bottleneck(start, tmp_path):
    def status(*flags):
        return start("chorus", "status", "--root_dir=run", *flags)

    def says(*phrases):
        output = status().ends_with(0).output
        return all(phrase in output for phrase in phrases)

    command = start(
        *TRAIN, "--env=Numbered-v0", TOYS, "--num_actors=2", *sets("env.kwargs.delay=0.03")
    )
    trains_on(tmp_path / "run", 20)

    def look():
        found = json.loads(status("--json").ends_with(0).output)
        return len(found["actors"]) == 3 and found["env_steps_per_second"] > 0 and found

    found = until(look)
    assert found["learner"] == "running"
    roles = [(each["task"], each["role"]) for each in found["actors"]]
    assert roles == [(0, "collect"), (0, "evaluate"), (1, "collect")]
    assert min(found[key] for key in ("train_steps", "env_steps", "replay_size")) > 0
    actors = [command.child(f"chorus-actor --task={task}") for task in range(2)]
    for actor in actors:  # Only actors that stand still are slower than the learner on any machine.
        actor.suspend()
    until(lambda: says("bottleneck   the actors"))
    for actor in actors:
        actor.resume()
    command.send(signal.SIGTERM)
    command.ends_with(143)
    status().ends_with(1, "No replay server of this run answers", "stopped")

    slow_learner = sets("env.kwargs.delay=0.03", "replay.samples_per_insert=20000")
    start(*TRAIN, "--env=Numbered-v0", TOYS, *slow_learner)
    trains_on(tmp_path / "run", 100)
    until(lambda: says("bottleneck   the learner", "uniform_table", "task 0 (collect)"))
