"""Pong's frames/s against Stable-Baselines3, and the running learner against its bare step."""

import statistics

from benchmarks import bare, harness, peer
from common.process import machine

PRESETS = ("atari_dqn", "pong_fast")
ROUNDS, SECONDS = 3, 15
FRAMES_PER_UPDATE = 16  # In both. Actors lead or lag by the limiter's slack, so updates count.
# Training starts at once, and every action comes from the network.
STEADY = (
    "env.id=PongNoFrameskip-v4",
    "actor.initial_collect_steps=0",
    "replay.min_size=500",
    "algorithm.epsilon_start=0.01",
    *harness.ENDLESS,
)


def peer_updates(name: str, threads: int) -> float:
    config = harness.preset(name).to_data()
    return peer.rates("sb3", config, threads, SECONDS, "baselines_atari")["updates_per_second"]


def main() -> None:
    results, findings = {}, []
    for name in PRESETS:
        by_threads = {n: peer_updates(name, n) for n in {1, machine.cores()}}
        threads, rounds = max(by_threads, key=by_threads.__getitem__), []
        for index in range(ROUNDS):
            rounds.append(
                {
                    "sb3": peer_updates(name, threads) if index else by_threads[threads],
                    "running": harness.rates(name, SECONDS, *STEADY)["updates_per_second"],
                    "bare": bare.rate(SECONDS / 2, name, *STEADY),
                }
            )
            print(name, rounds[-1], flush=True)
        m = {key: statistics.median(each[key] for each in rounds) for key in rounds[0]}
        findings += [
            f"{name}: {m['running']:.1f} updates/s running, {m['bare']:.1f} bare "
            f"({m['running'] / m['bare']:.0%})",
            f"{name}: {FRAMES_PER_UPDATE * m['running']:.0f} frames/s, Stable-Baselines3 "
            f"{FRAMES_PER_UPDATE * m['sb3']:.0f} ({m['running'] / m['sb3']:.2f} times)",
        ]
        results[name] = {"updates_per_second": rounds, "sb3_by_threads": by_threads}
    harness.keep("atari_speed", results, findings)


if __name__ == "__main__":
    main()
