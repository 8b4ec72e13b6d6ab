"""Frames/s of on-policy training on Pong, against Sample Factory.

Both sides have the Nature network with one trunk for policy and value, 8 games, rollouts of 128
steps, batches of 256 steps and 4 epochs. `ppo` is also timed with two networks.
"""

import statistics

from benchmarks import harness, peer

ROUNDS, SECONDS, GAMES, FRAMES_PER_STEP = 3, 20, 8, 4
SHARED = (
    "algorithm.convolutions=nature",
    "algorithm.hidden_sizes=[512]",
    "algorithm.normalize_observations=false",
    "algorithm.rollout_steps=128",
    "algorithm.epochs=4",
    "algorithm.learning_rate=2.5e-4",
    f"actor.num_envs={GAMES}",
)
PPO = ("algorithm.name=ppo", "algorithm.batch_size=256")
# The preset to start from, and the batch: `actor_critic` counts it in rollouts.
OURS = {
    "actor_critic": ("catch_actor_critic", "algorithm.batch_size=2"),
    "ppo": ("", *PPO),
    "ppo, two networks": ("", *PPO, "algorithm.shared_network=false"),
}
# With one thread its parts are processes that run at once. With two they take turns in one.
THEIRS = {"Sample Factory, asynchronous": 1, "Sample Factory, serial": 2}


def main() -> None:
    rounds: dict[str, list] = {who: [] for who in (*OURS, *THEIRS)}
    for _ in range(ROUNDS):
        for who, frames in rounds.items():
            if who in OURS:
                name, *own = *OURS[who], "env.id=PongNoFrameskip-v4", *SHARED, *harness.ENDLESS
                rates = harness.rates(name, SECONDS, *own)
            else:
                config = {"actor": {"num_envs": GAMES}}
                rates = peer.rates("sample_factory", config, THEIRS[who], SECONDS)
            frames.append(round(rates["updates_per_second"] * 256 / 4 * FRAMES_PER_STEP))
            print(who, frames[-1], flush=True)
    findings = [f"{who}: {statistics.median(each)} frames/s" for who, each in rounds.items()]
    harness.keep("pixel_rates", rounds, findings)


if __name__ == "__main__":
    main()
