"""Samples a Chorus server with the stock TF-Agents `ReverbReplayBuffer`.

The server needs `--set replay.sequences_per_item=1`, and `--allow_anyone` because a stock client
cannot show the key. Its rate limiter counts these samples like the learner's, so add
`--samples_per_insert=0` to sample freely.

    python examples/stock_sampler.py --replay_buffer_server_address=localhost:8008
"""

import reverb
import tensorflow as tf
from absl import app, flags
from tf_agents.replay_buffers import reverb_replay_buffer

ADDRESS = flags.DEFINE_string("replay_buffer_server_address", None, "HOST:PORT.", required=True)
BATCH_SIZE = flags.DEFINE_integer("batch_size", 32, "Sequences to sample.")

TABLE = "uniform_table"


def main(_: list[str]) -> None:
    signature = reverb.Client(ADDRESS.value).server_info()[TABLE].signature
    length = signature.reward.shape[0]
    row_spec = tf.nest.map_structure(lambda s: tf.TensorSpec(s.shape[1:], s.dtype), signature)
    replay = reverb_replay_buffer.ReverbReplayBuffer(
        row_spec, TABLE, sequence_length=length, server_address=ADDRESS.value
    )
    dataset = replay.as_dataset(sample_batch_size=BATCH_SIZE.value, num_steps=length)
    sequences, _ = next(iter(dataset))
    print(f"observation {sequences.observation.shape}, reward {sequences.reward.shape}")
    print(f"largest reward {sequences.reward.numpy().max()}")


if __name__ == "__main__":
    app.run(main)
