"""Updates/s of Chorus and of each peer, with a preset's network, batch, ratio and environments."""

import argparse
import statistics
from typing import Any

from benchmarks import harness, peer
from common.process import machine

ROUNDS, SECONDS = 3, 8
PEERS = ("sbx", "sb3", "rllib")
# Chorus steps CartPole as one array, and the peers one by one. Asking for info makes Chorus do so.
UNVECTORISED = ("env.info_keys=[unused]",)


def sac_of_width(width: int) -> tuple[str, ...]:
    """A preset and settings that rl-tools can match: 1-step targets, and an update a step."""
    sizes = f"algorithm={{hidden_sizes = [{width}, {width}], batch_size = {2 * width}, n_step = 1}}"
    return "pendulum_sac", sizes, f"replay.samples_per_insert={2 * width}"


# The preset and its settings, what each of Chorus's rows adds to them, and the peers. RLlib is too
# far behind to need every case.
CASES: dict[str, tuple[tuple[str, ...], dict[str, tuple[str, ...]], tuple[str, ...]]] = {
    "cartpole_dqn": (("cartpole_dqn",), {"chorus": (), "chorus_unvectorised": UNVECTORISED}, PEERS),
    "pendulum_sac": (("pendulum_sac",), {"chorus": ()}, PEERS),
    **{
        f"sac_{width}": (sac_of_width(width), {"chorus": ()}, ("rltools", "sbx", "sb3"))
        for width in (64, 128)
    },
}


def fastest_threads(library: str, config: dict[str, Any]) -> int:
    """For Torch. SBX's JAX picks its own, and rl-tools has one."""

    def updates(threads: int) -> float:
        return peer.rates(library, config, threads, SECONDS / 2)["updates_per_second"]

    return 1 if library in ("sbx", "rltools") else max({1, machine.cores()}, key=updates)


def measure(case: str, asked_peers: list[str]) -> dict[str, Any]:
    (name, *settings), ours, case_peers = CASES[case]
    peers = [who for who in case_peers if who in asked_peers]
    config = harness.preset(name, *settings).to_data()
    threads = {who: fastest_threads(who, config) for who in peers}
    rounds: dict[str, list] = {who: [] for who in (*ours, *peers)}
    for _ in range(ROUNDS):
        for who, rates in rounds.items():
            if who in ours:
                rates.append(harness.rates(name, SECONDS, *settings, *harness.ENDLESS, *ours[who]))
            else:
                rates.append(peer.rates(who, config, threads[who], SECONDS))
            print(case, who, rates[-1], flush=True)
    return rounds | {"threads": threads}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    doc = "The others keep their stored results."
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES, help=doc)
    parser.add_argument("--peers", nargs="+", choices=peer.NAMES, default=list(peer.NAMES))
    asked = parser.parse_args()
    results = {case: own for case, own in harness.kept("like_for_like").items() if case in CASES}
    results |= {case: measure(case, asked.peers) for case in asked.cases}
    findings = []
    for case, rounds in results.items():
        medians = {
            who: statistics.median(each["updates_per_second"] for each in rates)
            for who, rates in rounds.items()
            if who != "threads"
        }
        findings += [
            f"{case}, {who}: {rate:.0f} updates/s; Chorus does {medians['chorus'] / rate:.2f} times"
            for who, rate in medians.items()
        ]
    harness.keep("like_for_like", results, findings)


if __name__ == "__main__":
    main()
