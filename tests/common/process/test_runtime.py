import sys
import tracemalloc

import tensorflow as tf


def test_eager_tensors_leave_nothing_behind():
    variable = tf.Variable([1.0, 2.0])
    variable.numpy()
    tracemalloc.start()
    for _ in range(5000):
        variable.numpy()
    kept = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*/tensorflow/*")])
    tracemalloc.stop()
    assert len(kept.traces) < 1000  # Unplugged, each read leaves two blocks.


def test_loading_tf_agents_imports_no_simulator_and_leaves_its_suites_importable(start):
    code = (
        "import sys; from common.process import runtime; runtime.load(); "
        "assert not {'dm_control', 'mujoco'} & sys.modules.keys(); "
        "from tf_agents.environments import suite_atari"
    )
    start(sys.executable, "-c", code).ends_with(0)
