"""Updates/s of Chorus and of each peer, with a preset's network, batch, ratio and environments."""

import statistics
from typing import Any

from benchmarks import harness, peer
from common.process import machine

ROUNDS, SECONDS = 3, 8
PEERS = ("sbx", "sb3", "rllib")
# Chorus steps CartPole as one array, and the peers one by one. Asking for info makes Chorus do so.
UNVECTORISED = ("env.info_keys=[unused]",)


def fastest_threads(library: str, config: dict[str, Any]) -> int:
    """For Torch. SBX's JAX picks its own."""

    def updates(threads: int) -> float:
        return peer.rates(library, config, threads, SECONDS / 2)["updates_per_second"]

    return 1 if library == "sbx" else max({1, machine.cores()}, key=updates)


def main() -> None:
    results, findings = {}, []
    for name in harness.PRESETS:
        config = harness.preset(name).to_data()
        threads = {who: fastest_threads(who, config) for who in PEERS}
        ours = {"chorus": ()} | ({"chorus_unvectorised": UNVECTORISED} if "cart" in name else {})
        rounds: dict[str, list] = {who: [] for who in (*ours, *PEERS)}
        for _ in range(ROUNDS):
            for who, rates in rounds.items():
                if who in ours:
                    rates.append(harness.rates(name, SECONDS, *harness.ENDLESS, *ours[who]))
                else:
                    rates.append(peer.rates(who, config, threads[who], SECONDS))
                print(name, who, rates[-1], flush=True)
        medians = {
            who: statistics.median(each["updates_per_second"] for each in rates)
            for who, rates in rounds.items()
        }
        findings += [
            f"{name}, {who}: {rate:.0f} updates/s; Chorus does {medians['chorus'] / rate:.2f} times"
            for who, rate in medians.items()
        ]
        results[name] = rounds | {"threads": threads}
    harness.keep("like_for_like", results, findings)


if __name__ == "__main__":
    main()
