"""How soon a run goes on after each role comes back, and how soon each role obeys SIGTERM."""

import signal
import time

from benchmarks import by_hand, harness

SETTINGS = [
    "stop.eval_return=none",
    "stop.env_steps=none",
    "checkpoint.interval_seconds=5",
    "checkpoint.replay_interval_seconds=5",
]
# The server stays away long enough for gRPC's own reconnection back-off to grow.
AWAY_SECONDS = {"server": 60, "learner": 5, "actor-0": 5}


def main() -> None:
    found: dict[str, float] = {}
    with by_hand.started(SETTINGS) as run:
        run.seconds_to_go_on()

        def terminate(role: str, label: str) -> None:
            began = time.monotonic()
            assert run.stop(role, signal.SIGTERM) == 128 + signal.SIGTERM
            found[f"{role} exits on SIGTERM{label}"] = round(time.monotonic() - began, 1)

        for role, away in AWAY_SECONDS.items():
            run.stop(role)
            time.sleep(away)
            run.start(role)
            found[f"goes on after {role} is killed"] = run.seconds_to_go_on()
            run.processes[role].send_signal(signal.SIGSTOP)
            time.sleep(away)
            run.processes[role].send_signal(signal.SIGCONT)
            found[f"goes on after {role} is frozen"] = run.seconds_to_go_on()
            terminate(role, "")
            run.start(role)
            run.seconds_to_go_on()
        run.processes["server"].send_signal(signal.SIGSTOP)
        for role in ("actor-0", "learner"):
            terminate(role, ", blocked on a frozen server")
    harness.keep("recovery", {}, [f"{name}: {seconds} s" for name, seconds in found.items()])


if __name__ == "__main__":
    main()
